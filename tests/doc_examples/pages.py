"""The manual's pages, headings and code blocks."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]+)|^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    section: str  # such as "docs/python.md#filter"
    number: int  # in its section
    language: str
    code: str


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")


def anchors(page):
    return {anchor(found[1]) for found in _HEADING_OR_BLOCK.finditer(page.read_text()) if found[1]}


def prose(page):
    return _HEADING_OR_BLOCK.sub(lambda found: found[1] or "", page.read_text())


def blocks():
    """All code. A block with no language is a listing or an output, unless it holds a command."""
    found, section = [], ""
    for page in PAGES:
        for heading, language, code in _HEADING_OR_BLOCK.findall(page.read_text()):
            if heading:
                section = f"{page.relative_to(ROOT)}#{anchor(heading)}"
            elif language not in ("", "text") or re.search(r"^headrace |\bhr\.", code, re.MULTILINE):
                found.append(Block(section, sum(block.section == section for block in found), language, code))
    return found
