"""What an engineer says of each fault, as a binary matrix of faults x attributes."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jfault.data.facts import fold
from jfault.data.recording import NORMAL, UNKNOWN
from jfault.errors import InputError

_YES = {"1", "yes", "y", "true", "x", "✓", "✔"}
_NOTHING = {"", "no", "false", "none", "n/a", "#n/a", "nan", "-", "\N{EN DASH}", "\N{EM DASH}", "?"}
_NO = _NOTHING | {"0", "n"}
# The headers of a column that names the faults, best first, and of columns that are only for people to read.
_NAMING = ("fault", "label", "class", "fault name", "name", "fault id", "id", "no", "number", "#")
_REMARKS = ("description", "note", "notes", "comment", "comments", "remark", "remarks")


def _tidy(cell: Any) -> str:
    """One spelling of a cell: lower case, single spaces, and 1 for 1.0."""
    text = "" if cell is None or cell != cell else fold(cell).removesuffix(".")
    return f"{float(text.replace(',', '.')):.15g}" if re.fullmatch(r"\d+([.,]0+|(\.\d+)?e[+-]\d+)", text) else text


def _key(name: str) -> str:
    """What is left of a name without case, the kind of gap between words, or leading zeros."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"(?<=\S)[\s_-]+", " ", _tidy(name)))


@dataclass(frozen=True, eq=False)
class Descriptions:
    """Which fault has which attribute.

    Attributes:
        faults: their names.
        attributes: a yes/no column's header, or ``"header: word"`` for each word of a worded column.
        matrix: faults x attributes, boolean.
    """

    faults: tuple[str, ...]
    attributes: tuple[str, ...]
    matrix: np.ndarray

    def __post_init__(self) -> None:
        matrix = np.asarray(self.matrix)
        if matrix.shape != (len(self.faults), len(self.attributes)) or not np.isin(matrix, (0, 1)).all():
            raise InputError(
                f"the descriptions need a matrix of 0 and 1 with {len(self.faults)} rows, one per fault, "
                f"and {len(self.attributes)} columns, one per attribute"
            )
        for what, names in ("fault", self.faults), ("attribute", self.attributes):
            keys = [_key(name) for name in names]
            if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
                raise InputError(f"the descriptions have the {what} {twice[-1]!r} more than once")
        if UNKNOWN in map(_key, self.faults):
            raise InputError(f"{UNKNOWN!r} is a verdict and cannot be a described fault; rename it")
        object.__setattr__(self, "matrix", matrix.astype(bool))

    def only(self, faults: Sequence[str]) -> Descriptions:
        """The descriptions of those faults."""
        return replace(self, faults=tuple(faults), matrix=self.matrix[[self.faults.index(name) for name in faults]])

    def named_as(self, labels: Sequence[str]) -> Descriptions:
        """With the faults spelt as those labels are: ``Hot feed`` as ``hot_feed``, or ``1`` as ``fault01``."""
        spelling = {_key(label): label for label in (NORMAL, *labels)}
        names = self.faults
        if not any(spelling.get(_key(name), NORMAL) != NORMAL for name in names):
            names = _renumbered(names, [label for label in labels if label != NORMAL])
        return replace(self, faults=tuple(name if name in labels else spelling.get(_key(name), name) for name in names))

    def updated(self, newer: Descriptions) -> Descriptions:
        """With the faults of ``newer`` added, or replaced where they are here already."""
        faults = tuple(dict.fromkeys(self.faults + newer.faults))
        names: dict[str, str] = {}
        for name in self.attributes + newer.attributes:
            names.setdefault(_key(name), name)
        matrix = np.zeros((len(faults), len(names)), bool)
        for part in self, newer:
            rows = [faults.index(name) for name in part.faults]
            matrix[rows] = False
            matrix[np.ix_(rows, [list(names).index(_key(name)) for name in part.attributes])] = part.matrix
        return Descriptions(faults, tuple(names.values()), matrix)


def _renumbered(names: tuple[str, ...], labels: Sequence[str]) -> tuple[str, ...]:
    """Names that are one word and a number, in the form of labels that are another word and a number."""

    def parts(texts: Sequence[str]) -> list[tuple[str, ...]]:
        found = [m.groups() for text in texts if (m := re.fullmatch(r"(\D*)(\d+)(\D*)", text))]
        return found if len(found) == len(texts) and len({(a, b) for a, _, b in found}) == 1 else []

    faults = [name for name in names if _key(name) != NORMAL]
    mine, theirs = parts(faults), parts(labels)
    if not mine or not theirs:
        return names
    (before, _, after), width = theirs[0], min(len(number) for _, number, _ in theirs)
    new = {name: f"{before}{int(number):0{width}d}{after}" for name, (_, number, _) in zip(faults, mine, strict=True)}
    return tuple(new.get(name, name) for name in names)


def _encoded(header: str, cells: Sequence[str], known: Sequence[str]) -> dict[str, list[bool]]:
    """A column's attributes. A cell of a worded column may list several words."""
    values = set(cells)
    was_worded = any(_key(name).startswith(_key(header) + ": ") for name in known)
    if values <= _YES | _NO and not {"x", "y"} <= values and not was_worded:
        return {header: [cell in _YES for cell in cells]}
    if "yes" in values or (values & {"0", "1"} and any(re.fullmatch(r"0[.,]\d+|[lo]", value) for value in values)):
        odd = ", ".join(map(repr, sorted(values - _YES - _NO)))
        warnings.warn(f"the column {header!r} has {odd} beside yes or no, so each value is a word", stacklevel=1)
    words = [[_key(word) for word in re.split(r"[;|]|(?<!\d),|,(?!\d)", cell)] for cell in cells]
    every = dict.fromkeys(word for cell in words for word in cell if word not in _NOTHING)
    return {f"{header}: {word}": [word in cell for cell in words] for word in every}


def from_table(
    header: Sequence[Any], rows: Sequence[Sequence[Any]], labels: Sequence[str] = (), known: Sequence[str] = ()
) -> Descriptions:
    """Encode a table that has a row per fault.

    The faults are named by the column that holds the most ``labels``; among equals, by one headed ``fault`` or so,
    or else the first. ``known`` are attributes from before, whose worded columns stay worded.
    """
    headers = [_tidy(name) for name in header]
    rows = rows[:-1] if rows and _tidy(rows[-1][0]) in ("total", "sum") else rows
    if not rows or len(headers) < 2:
        raise InputError("the descriptions need a header, a row per fault, and a column beside the faults' names")
    columns = [[_tidy(cell) for cell in column] for column in zip(*rows, strict=True)]
    wanted = {_key(label) for label in labels}

    def merit(i: int) -> tuple[int, int]:
        keys, name = {_key(cell) for cell in columns[i]}, _key(headers[i])
        naming = len(_NAMING) - _NAMING.index(name) if name in _NAMING else 0
        return len(wanted & keys) if naming or i == 0 or len(keys) == len(rows) > 2 else 0, naming

    naming = max(range(len(headers)), key=merit)
    if "" in columns[naming]:
        raise InputError(f"row {columns[naming].index('') + 1} of the descriptions does not name its fault")
    others = [i for i in range(len(headers)) if i != naming and (headers[i] or any(columns[i]))]
    encoded: dict[str, list[bool]] = {}
    ignored = [_REMARKS + (_NAMING if len(set(column)) == len(rows) else ()) for column in columns]
    for i in [i for i in others if _key(headers[i]) not in ignored[i]] or others:
        if not headers[i] or headers.count(headers[i]) > 1:
            raise InputError(f"column {i + 1} of the descriptions needs a header of its own, not {headers[i]!r}")
        encoded |= _encoded(headers[i], columns[i], known)
    faults = tuple(" ".join(str(row[naming]).split()) for row in rows)
    return Descriptions(faults, tuple(encoded), np.array(list(encoded.values())).reshape(-1, len(faults)).T)


def read_descriptions(source: Any, labels: Sequence[str] = (), known: Sequence[str] = ()) -> Descriptions:
    """Descriptions from a table's path, a DataFrame, or ``{fault: {header: value}}``; see `from_table` for the rest.

    The faults are spelt as in ``labels``. A row for ``normal`` is left out, since that is the absence of a fault.
    """
    if isinstance(source, str | os.PathLike):
        from jfault.data.sheets import read_sheet

        header, rows, _ = read_sheet(source)
        try:
            source = from_table(header, rows, labels, known)
        except InputError as error:
            raise InputError(f"{os.fspath(source)}: {error}") from None
    elif isinstance(source, Mapping) and all(isinstance(row, Mapping) for row in source.values()):
        header = list(dict.fromkeys(name for row in source.values() for name in row))
        table = [[fault, *map(row.get, header)] for fault, row in source.items()]
        source = from_table(["fault", *header], table, labels, known)
    elif hasattr(source, "itertuples"):
        cells = source.astype(object).where(source.notna(), None).itertuples()
        source = from_table([source.index.name or "id", *source.columns], list(cells), labels, known)
    elif not isinstance(source, Descriptions):
        raise InputError("the descriptions must be a table's path, a DataFrame, or {fault: {header: value}}")
    named = source.named_as(labels)
    return named.only([name for name in named.faults if name != NORMAL])
