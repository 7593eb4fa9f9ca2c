"""Tables as text, Markdown, LaTeX or CSV. Labels stay text in each."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from typing import Any, Literal

from rich.cells import cell_len

TEXT_WIDTH = 110
LATEX_WIDTH, LATEX_ROWS = 100, 40  # letters and rows that fit a page 6.5 inches wide


@dataclass(frozen=True, slots=True)
class Cell:
    text: str
    mark: Literal["", "best", "tied"] = ""
    gaps: bool = False  # some of its seeds failed or are missing


@dataclass(slots=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[Cell]]
    labels: int = 1  # that many columns on the left are words; the rest are numbers
    notes: list[str] = field(default_factory=list)
    best: str = "lowest"

    def key(self, best: str, tied: str) -> list[str]:
        """The notes, after a line on what the marks in use mean, given their names in one format."""
        cells = [cell for row in self.rows for cell in row]
        marks, gaps = {cell.mark for cell in cells}, any(cell.gaps for cell in cells)
        parts = [
            f"{best} {self.best} mean{' of those with every seed' * gaps}" * ("best" in marks),
            f"{tied} not shown to be worse (paired range test, 5% over all variants)" * ("tied" in marks),
            "† lacks seeds, so takes no mark" * gaps,
        ]
        return [f"{'; '.join(filter(None, parts))}."] * any(parts) + self.notes


def one_line(text: str) -> str:
    """Without line breaks, or anything else that would steer a terminal."""
    return text if text.isprintable() else re.sub(r"\s*[\x00-\x1f\x7f-\x9f]+\s*", " ", text)


def padded(cell: str, width: int, right: bool) -> str:
    space = " " * (width - cell_len(cell))
    return space + cell if right else cell + space


def _blocks(table: Table, widths: Sequence[int], room: int) -> list[list[int]]:
    """The columns in groups that fit side by side. Each group repeats the labels."""
    labels = list(range(table.labels))
    blocks = [labels.copy()]
    for column in range(table.labels, len(widths)):
        if len(blocks[-1]) > table.labels and sum(widths[i] + 2 for i in [*blocks[-1], column]) > room:
            blocks.append(labels.copy())
        blocks[-1].append(column)
    return blocks


def text(table: Table, room: int = TEXT_WIDTH) -> str:
    marked = {i for row in table.rows for i, cell in enumerate(row) if cell.mark or cell.gaps}

    def shown(column: int, cell: Cell) -> str:
        sign = "†" if cell.gaps else {"best": "*", "tied": "~", "": " "}[cell.mark]
        return one_line(cell.text) + f" {sign}" * (column in marked)

    rows = [[shown(*each) for each in enumerate(row)] for row in [[*map(Cell, table.header)], *table.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    parts = [
        "\n".join(
            "  ".join(padded(row[i], widths[i], i >= table.labels) for i in block).rstrip() for row in rows
        )
        for block in _blocks(table, widths, room)
    ]
    notes = "\n".join(map(one_line, table.key("*", "~")))
    return "\n\n".join(filter(None, [one_line(table.title), *parts, notes]))


def _markdown_text(words: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(words))


def markdown(table: Table) -> str:
    def shown(cell: Cell) -> str:
        stars = {"best": "**", "tied": "*", "": ""}[cell.mark]
        return stars + _markdown_text(cell.text) + stars + " †" * cell.gaps

    alignment = [":--" if i < table.labels else "--:" for i in range(len(table.header))]
    rows = [[*map(_markdown_text, table.header)], alignment, *([*map(shown, row)] for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = " ".join(map(_markdown_text, table.key("Bold:", "italic:")))
    return "\n\n".join(filter(None, [_markdown_text(table.title), body, notes]))


_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{chr(ord("α") + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "omicron"},
    **{
        unicodedata.lookup(f"GREEK CAPITAL LETTER {name.replace('Lambda', 'Lamda')}"): f"$\\{name}$"
        for name in ("Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega")
    },
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    # After the line break that ends a row, a bracket or a star would be read as its argument.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "–": "--",
    "×": r"$\times$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}


def _latex_text(words: str) -> str:
    words = re.sub(r"-(?=-)", "-\0", one_line(words))  # two hyphens would become a dash
    words = "".join(_LATEX.get(sign, sign) for sign in words).replace("\0", "{}")
    return re.sub(r"(?:^|(?<=[ (]))-(?=\d)", "$-$", words)


def latex(table: Table) -> str:
    """Needs the booktabs package. A table too wide for a page is split, and so is one too long."""
    if len(table.rows) > LATEX_ROWS:
        pages = (table.rows[start : start + LATEX_ROWS] for start in range(0, len(table.rows), LATEX_ROWS))
        titles = chain([table.title], repeat(f"{table.title} (continued)"))
        return "\n\n".join(latex(replace(table, title=next(titles), rows=rows)) for rows in pages)

    def shown(cell: Cell) -> str:
        words = _latex_text(cell.text + "†" * cell.gaps)
        return {"best": rf"\textbf{{{words}}}", "tied": rf"\underline{{{words}}}", "": words}[cell.mark]

    rows = [[*map(Cell, table.header)], *table.rows]
    widths = [max(len(cell.text) for cell in column) for column in zip(*rows, strict=True)]
    caption = " ".join([f"{table.title}.", *table.key("Bold:", "underlined:")])
    tabulars = []
    for block in _blocks(table, widths, LATEX_WIDTH):
        header, *body = (" & ".join(shown(row[i]) for i in block) + r" \\" for row in rows)
        columns = "".join("l" if i < table.labels else "r" for i in block)
        lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
        tabulars.append("\n".join([*lines, r"\end{tabular}"]))
    opening = [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex_text(caption)}}}"]
    return "\n".join([*opening, "\n\\par\\medskip\n".join(tabulars), r"\end{table}"])


WRITERS: dict[str, Callable[[Table], str]] = {"text": text, "markdown": markdown, "latex": latex}


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """Numbers in full. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def safe(cell: Any) -> Any:
        if isinstance(cell, str) and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")):
            return f"'{cell}"
        return None if isinstance(cell, float) and math.isnan(cell) else cell

    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(safe, row) for row in rows)
    return lines.getvalue()
