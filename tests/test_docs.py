"""The manual is whole: its links lead somewhere, it names all that is public, and a test runs each example."""

import ast
import inspect
import re
from pathlib import Path

import headrace as hr
import tomllib
from doc_examples.pages import PAGES, ROOT, anchors, blocks, prose
from support import cli

# The blocks that no test runs as printed, by how they start.
NOT_RUN = {
    "make ": "it would build, and run the tests or the benchmarks, from inside a test",
    "pip ": "it builds the engine and needs a registry: tests/optional/test_release.py installs the package",
}


def links(page):
    """The file and the anchor of each link into the repository."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_links_and_anchors_resolve():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in (*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *(ROOT / "bench").rglob("README.md"))
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert [page.name for page in PAGES[1:] if page not in listed] == []


def test_the_code_points_to_pages_that_exist():
    files = (
        file for folder in ("bench", "cmd", "examples", "internal", "python") for file in (ROOT / folder).rglob("*")
    )
    texts = (file.read_text() for file in files if file.suffix in (".go", ".py"))
    named = {page for text in texts for page in re.findall(r"\bdocs/[\w/-]+\.md", text)}
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_extras_that_pages_install_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    lists = (found for page in PAGES for found in re.findall(r"headrace\[([\w,]+)\]", page.read_text()))
    assert {"torch"} < set(",".join(lists).split(",")) <= set(extras) and unmentioned(extras) == []


def blocks_that_tests_name():
    """The section, and the number if there is one, in each call of a method of `manual`."""
    for path in Path(__file__).parent.rglob("test_docs*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            method = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if method in ("manual.run", "manual.source", "manual.serving"):
                yield tuple(map(ast.literal_eval, call.args))
            elif method == "manual.train":
                yield from ((call.args[0].value, number) for number in (0, 1))


def test_every_block_is_run_or_listed():
    named = set(blocks_that_tests_name())
    left = [block for block in blocks() if not named & {(block.section,), (block.section, block.number)}]
    assert [(block.section, block.number) for block in left if not block.code.startswith(tuple(NOT_RUN))] == []
    assert [block.section for block in left if re.search(r"^headrace ", block.code, re.MULTILINE)] == []
    assert [start for start in NOT_RUN if not any(block.code.startswith(start) for block in left)] == []


def unmentioned(names):
    """Only code counts, so that a name is not found as a word of a sentence."""
    spans = [span for page in PAGES for span in re.findall(r"`([^`]+)`", prose(page))]
    words = set(re.findall(r"--[\w-]+|\w+", " ".join([*spans, *(block.code for block in blocks())])))
    return sorted(set(names) - words)


def test_every_public_name_and_argument_is_mentioned():
    public = {name: getattr(hr, name) for name in hr.__all__}
    for owner in (hr.Dataset, hr.Loader, hr.Writer):
        public |= {f"{owner.__name__}.{name}": value for name, value in inspect.getmembers(owner) if name[0] != "_"}
    names = [name.rpartition(".")[2] for name in public]
    for name, value in public.items():
        if callable(value) and name not in ("Dataset", "BlobFile", "Error"):  # users make none of these
            parameters = inspect.signature(value).parameters.values()
            names += [each.name for each in parameters if each.kind != each.VAR_KEYWORD and each.name != "self"]
    assert len(names) > 100 and unmentioned(names) == []


def test_every_adapter_and_its_arguments_are_mentioned():
    """From their source, as the frameworks are not installed."""
    names = []
    for path in (ROOT / "python/headrace/integrations").glob("[a-z]*.py"):
        names.append(path.stem)
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name[0] != "_":
                names.append(node.name)
                functions = [node, *(each for each in node.body if getattr(each, "name", "") == "__init__")]
                for function in (each for each in functions if isinstance(each, ast.FunctionDef)):
                    names += [each.arg for each in (*function.args.args, *function.args.kwonlyargs)]
    assert len(names) > 30 and unmentioned(set(names) - {"self"}) == []


def commands_and_flags(*command):
    text = cli(*command, "--help").stdout
    yield from re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.MULTILINE)
    listed = text.partition("Available Commands:")[2].partition("Flags:")[0]
    for name in set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) - {"help", "completion"}:
        yield name
        yield from commands_and_flags(*command, name)


def test_every_command_and_flag_is_mentioned():
    names = set(commands_and_flags())
    assert {"warm", "--shuffle"} < names and unmentioned(names) == []
