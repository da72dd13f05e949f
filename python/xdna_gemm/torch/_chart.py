"""Tables of percentages as bars, in SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from xml.etree import ElementTree

# In pixels. The font is monospaced, so that a name's width is known.
FONT, CHARACTER, ROW, MARGIN, BAR, COLUMN = 12, 7.3, 18, 20, 150, 220
COLOURS = "#0072b2", "#d55e00", "#8c8c8c"

Table = Mapping[str, Sequence[float]]


def bar_chart(title: str, notes: Sequence[str], columns: Sequence[str], tables: Mapping[str, Table]) -> bytes:
    """In each table, a column's bars are scaled to its largest."""
    svg = ElementTree.Element("svg", {"font-family": "monospace", "font-size": str(FONT)})
    ElementTree.SubElement(svg, "title").text = title
    ElementTree.SubElement(svg, "rect", width="100%", height="100%", fill="white")

    def add(tag: str, **attributes: object) -> ElementTree.Element:
        named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
        return ElementTree.SubElement(svg, tag, named)

    def write(x: float, y: float, words: str, **style: object) -> None:
        # XML cannot hold a control character, even escaped.
        add("text", x=round(x), y=y, **style).text = words if words.isprintable() else ascii(words)

    longest = max(len(name) for heading, table in tables.items() for name in (heading, *table))
    lefts = [round(2 * MARGIN + longest * CHARACTER) + index * COLUMN for index in range(len(columns))]
    y = MARGIN + ROW
    write(MARGIN, y - ROW / 2, title, font_size=ROW, font_weight="bold")
    for note in notes:
        y += ROW
        write(MARGIN, y, note)
    for heading, table in tables.items():
        y += 2 * ROW
        for x, words in zip([MARGIN, *lefts], [heading, *columns], strict=True):
            write(x, y, words, font_weight="bold")
        largest = [max(column) or 1 for column in zip(*table.values(), strict=True)]
        for name, values in table.items():
            y += ROW
            write(MARGIN, y, name)
            for x, value, full, colour in zip(lefts, values, largest, COLOURS, strict=True):
                length = round(BAR * value / full, 1)
                add("rect", x=x, y=y - FONT + 2, width=length, height=FONT, fill=colour)
                write(x + length + CHARACTER, y, f"{value:.2%}")
    svg.attrib.update(
        xmlns="http://www.w3.org/2000/svg", width=str(lefts[-1] + COLUMN), height=str(y + MARGIN)
    )
    picture: bytes = ElementTree.tostring(svg, encoding="utf-8")
    return picture
