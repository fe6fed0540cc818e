"""Draws docs/speed.svg from the tables of docs/benchmarks.md, so that each figure is written once."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"
CHART = PAGE.with_name("speed.svg")

# Each panel shows the first table of a section, if the page has that section.
_PANELS = {
    "Image bytes": "JPEGs of 88 KB as bytes, a second",
    "Text": "Rows of 600 bytes as text, a second",
    "Decoding": "JPEGs decoded and cropped to 224², a second",
    "The ImageNet recipe": "JPEGs through the ImageNet recipe, a second",
}
_WIDTH, _LABELS, _BARS, _ROW = 430, 175, 180, 20


def _speeds(section: str) -> list[tuple[str, int]]:
    """Headrace's first row, then the peers from the fastest down."""
    table = next(paragraph for paragraph in section.split("\n\n") if paragraph.lstrip().startswith("|"))
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:]] for line in table.strip().splitlines())
    column = next(at for at, title in enumerate(header) if title.endswith("/s"))
    (_, ours), *others = ((row[0].replace("`", ""), int(row[column].replace(",", ""))) for row in rows)
    peers = [(name, speed) for name, speed in others if not name.startswith(("Headrace", "Limit"))]
    return [("Headrace", ours), *sorted(peers, key=lambda peer: -peer[1])]


def _panel(title: str, speeds: list[tuple[str, int]], x: int, y: int) -> Iterator[str]:
    yield f'<text x="{x + 12}" y="{y}" font-weight="bold">{title}</text>'
    for name, speed in speeds:
        y += _ROW
        length = round(_BARS * speed / max(speed for _, speed in speeds))
        colour = "#0b6bcb" if name == "Headrace" else "#8a939d"
        yield f'<text x="{x + _LABELS - 8}" y="{y}" text-anchor="end">{escape(name, quote=False)}</text>'
        yield f'<rect x="{x + _LABELS}" y="{y - 12}" width="{length}" height="15" fill="{colour}"/>'
        yield f'<text x="{x + _LABELS + length + 6}" y="{y}">{speed:,}</text>'


def draw(page: str) -> str:
    sections = dict(section.split("\n", 1) for section in page.split("\n## ")[1:])
    panels = [(title, _speeds(sections[name])) for name, title in _PANELS.items() if name in sections]
    height = _ROW * (max(len(speeds) for _, speeds in panels) + 2)
    shapes = [
        shape
        for number, panel in enumerate(panels)
        for shape in _panel(*panel, number % 2 * _WIDTH, number // 2 * height + _ROW + 4)
    ]
    size = f'width="{2 * _WIDTH}" height="{(len(panels) + 1) // 2 * height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text("utf-8")), "utf-8")
