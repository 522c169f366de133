"""Tables as one self-contained HTML page, or as Markdown."""

from collections.abc import Iterable
from html import escape

from lowtide_lab.evaluation.reports.results import Table

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2b31; max-width: 70rem; margin: 2rem auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .4rem .8rem; border-bottom: 1px solid #d9e0e3 }
svg { width: 100%; height: auto }
"""


def html_page(title: str, paragraphs: Iterable[str], tables: dict[str, Table], svg: str = "") -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell.replace('`', ''))}</{tag}>" for cell in cells) + "</tr>"

    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>",
        *(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs),
        svg,
    ]
    for name, (header, rows) in tables.items():
        parts += [
            f"<h2>{escape(name)}</h2><table>",
            row(header, "th"),
            *(row(r, "td") for r in rows),
            "</table>",
        ]
    return "\n".join(parts) + "</html>\n"


def markdown(tables: dict[str, Table]) -> str:
    def row(cells: list[str]) -> str:
        plain = (" ".join(escape(cell, quote=False).replace("|", "/").split()) for cell in cells)
        return f"| {' | '.join(plain)} |\n"

    return "\n".join(
        f"### {name}\n\n{row(header)}{'|---' * len(header)}|\n{''.join(map(row, rows))}"
        for name, (header, rows) in tables.items()
    )
