"""A column with several right arms in a row: lists, or text such as `a, b`, `a|b` or `['a', 'b']`."""

import ast
import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import chain

import numpy as np

from banditsweep.datasets.reading.grid import Column, Grid, Lists, show
from banditsweep.errors import InputError

USUAL, UNUSUAL = "|;,", "\n/+ "  # the latter separate only where `separator` says so
_BRACKETS = re.compile(r"[\[({](.*)[\])}]", re.DOTALL)
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*["]""")
SAMPLE = 5_000  # distinct cells, by which a `correct_arm` is judged
NONE = r"^([\[\](){}\s,;|]*|set\(\))$"


def tags_of(grid: Grid, column: Column, separator: str) -> list[list[str]]:
    """Those of each of the column's values."""
    texts = _texts(column)
    if (lists := _bracketed(texts, separator)) is not None:
        return lists
    if separator:
        return _split(texts, separator)
    found = [mark for mark in USUAL if any(mark in text for text in texts)]
    found = found or [mark for mark in UNUSUAL if _recombine(_split(texts, mark), column.counts)][:1]
    lists = _split(texts, found[0] if found else USUAL[0])
    if len(found) > 1:
        doubt = f"other cells have {found[0]!r}, so either could separate arms or be part of a name"
    elif found and found[0] in UNUSUAL:
        doubt = f"{found[0]!r} could separate arms or be part of a name"
    elif found == [","] and not (_recombine(lists, column.counts) and _are_separable(lists, column.counts)):
        doubt = "some parts hardly occur apart, so a comma could be part of a name"
    else:
        return lists
    index = column.first(np.array([found[-1] in text for text in texts]))
    raise InputError(
        f"{grid.at(column, index or 0)}, and {doubt}. Say what separates arms, as in separator = "
        f'{json.dumps(found[0])}; to keep names whole, use correct_arm or separator = "|".'
    )


def several(column: Column) -> tuple[bool, str]:
    """Whether a `correct_arm` column surely lists several arms; and a cell that may, if there is one."""
    if isinstance(column, Lists):
        return True, show(column.cell(0))
    counts = column.counts[:SAMPLE]
    texts = [] if column.typed else _texts(column, SAMPLE)
    lists = _bracketed(texts, "")
    if lists is not None and not any(text[0] + text[-1] in ("(]", "[)") for text in texts if text):  # bins
        for text in (text for text, tags in zip(texts, lists, strict=True) if len(tags) > 1):
            return _recombine(lists, counts), show(text)
    for mark in USUAL + UNUSUAL if lists is None else "":
        lists = _split(texts, mark)
        varies = len({len(tags) for tags in lists if tags}) > 1
        recombines = varies and _recombine(lists, counts)
        if example := next((text for text in texts if mark in text and (recombines or mark in USUAL)), ""):
            are_decimals = all(re.fullmatch(r"(-?\d+(,\d+)?)?", text) for text in texts)
            if mark != " " or max(map(len, lists)) > 2:  # "red" beside "dark red" is too usual to mention
                return recombines and mark in USUAL and not are_decimals, show(example)
    return False, ""


def _texts(column: Column, most: int | None = None) -> list[str]:
    """Without those of rows that were skipped."""
    texts, counts = column.text[:most].to_pylist(), column.counts[:most]
    return [text if count else "" for text, count in zip(texts, counts, strict=True)]


def _split(texts: list[str], mark: str) -> list[list[str]]:
    return [[tag for part in text.split(mark) if (tag := part.strip())] for text in texts]


def _bracketed(texts: list[str], separator: str) -> list[list[str]] | None:
    """Lists as Python, numpy, JSON and SQL write them; None unless every cell is one."""
    if not all(_BRACKETS.fullmatch(text) for text in texts if text):
        return None
    insides = [text[1:-1].strip() for text in texts]
    if all(_QUOTED.search(inside) for inside in insides if inside) and not separator:
        return [[tag for each in _QUOTED.findall(inside) if (tag := _unquoted(each))] for inside in insides]
    are_numbers = all(re.fullmatch(r"[-\d.\s]*", inside) for inside in insides)
    mark = separator or next(
        (m for m in USUAL if any(m in each for each in insides)), " " * are_numbers or ","
    )
    return [[tag.strip("'\"") for tag in tags] for tags in _split(insides, mark)]


def _unquoted(text: str) -> str:
    with suppress(ValueError, SyntaxError):
        return (json.loads if text[0] == '"' else ast.literal_eval)(text).strip()
    return text[1:-1]


def _recombine(lists: list[list[str]], counts: np.ndarray) -> bool:
    """Whether, in half of the rows with several parts, each part also occurs in other company."""
    cells = Counter(chain(*set(map(frozenset, lists))))
    votes = [
        count if all(cells[tag] > 1 for tag in tags) else -count
        for tags, count in zip(lists, counts, strict=True)
        if len(tags) > 1
    ]
    return bool(votes and sum(votes) >= 0)


def _are_separable(lists: list[list[str]], counts: np.ndarray) -> bool:
    """Not where two parts only ever occur together, as those of "Food, drink" do, in five rows or more."""
    cells = defaultdict(list)
    for place, tags in enumerate(lists):
        for tag in set(tags):
            cells[tag].append(place)
    recurring = [tuple(places) for places in cells.values() if counts[places].sum() >= 5]
    return len(set(recurring)) == len(recurring)
