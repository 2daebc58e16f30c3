"""Turns a DataFrame into a model's inputs, as mlbuild's src/torch/table/encoding.cpp and column.cpp do."""

import csv
import datetime
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .cells import (
    category_name,
    find_name,
    key_of_name,
    name_key,
    parse_date,
    parse_number,
    parse_plain,
    spells_missing,
    trim,
)

Readings = tuple[float | None, float | None]
"""A cell under the usual convention and under the other: a decimal comma, or the day first."""

CONVENTIONS = {"number": ("decimal", ".", ","), "date": ("date_order", "month_first", "day_first")}


class Cell(NamedTuple):
    text: str
    number: float | None = None
    """For a cell that came as a number, whose spelling is lost."""
    is_null: bool = False
    """Whether the cell came as NaN or None, which pandas also makes of text such as NA."""


def cell_of(value: Any) -> Cell:
    if isinstance(value, bytes):
        value = value.decode()
    if not pd.api.types.is_scalar(value):
        raise ValueError(f"a cell must be one value, not {type(value).__name__}")
    if pd.isna(value):
        return Cell("", is_null=True)
    if isinstance(value, datetime.date):
        return Cell(value.isoformat())
    if isinstance(value, str):
        return Cell(trim(value))
    text = str(value)
    number = parse_plain(text)
    return Cell(text if number is None else text.removesuffix(".0"), number)


def readings_of(text: str, kind: str) -> Readings:
    parse = parse_date if kind == "date" else parse_number
    return parse(text, False), parse(text, True)


def evidence_of(cells: Iterable[Readings]) -> tuple[int, int]:
    """How many cells can be read under only the usual convention, and under only the other."""
    lacks = [(usual is None, other is None) for usual, other in cells]
    return lacks.count((False, True)), lacks.count((True, False))


def place(row: int, name: str) -> str:
    return f'row {row + 1}, column "{name}"'


@dataclass
class Table:
    columns: dict[str, list[Cell]]
    """By the model's names for them."""
    missing: list[str]
    not_missing: list[str]
    match_case: bool | None
    match_spelling: bool
    params: Mapping[str, Any]

    def is_missing(self, cell: Cell) -> bool:
        if cell.number is not None:
            return any(parse_plain(text) == cell.number for text in self.missing)
        return spells_missing(cell.text) or cell.text in self.missing

    def category_key(self, text: str) -> str:
        return key_of_name(category_name(text, self.match_case, self.match_spelling), self.match_case)

    def follows_other(self, name: str, kind: str, readings: list[Readings]) -> bool:
        param, usual_name, other_name = CONVENTIONS[kind]
        if declared := self.params.get(param):
            return bool(declared == other_name)
        usual, other = evidence_of(readings)
        open_rows = [row for row, pair in enumerate(readings) if None not in pair and pair[0] != pair[1]]
        if usual + other > 0 or not open_rows:
            return other > usual
        everything = (cell.text for cells in self.columns.values() for cell in cells)
        usual, other = evidence_of(readings_of(text, kind) for text in everything)
        if (usual > 0) != (other > 0):
            return other > 0
        text = self.columns[name][open_rows[0]].text
        if kind == "number" and "," not in text:
            return False
        raise ValueError(
            f'{place(open_rows[0], name)}: "{text}" can be read in two ways; '
            f'set the param {param} to "{usual_name}" or "{other_name}"'
        )

    def numbers(self, name: str, kind: str) -> list[float | None]:
        cells = self.columns[name]
        readings: list[Readings] = []
        for cell in cells:
            if self.is_missing(cell):
                readings.append((None, None))
            elif kind == "number" and cell.number is not None:
                readings.append((cell.number, cell.number))
            else:
                readings.append(readings_of(cell.text, kind))
        follows_other = self.follows_other(name, kind, readings)
        values = [other if follows_other else usual for usual, other in readings]
        for row, cell in enumerate(cells):
            if values[row] is not None or self.is_missing(cell):
                continue
            if readings[row] == (None, None):
                raise ValueError(f'{place(row, name)}: "{cell.text}" is not a {kind}')
            convention = "order of day and month" if kind == "date" else "decimal mark"
            raise ValueError(f'{place(row, name)}: "{cell.text}" has another {convention} than its column')
        return values


def encode_numbers(table: Table, column: Mapping[str, Any]) -> Any:
    values = np.array(table.numbers(column["name"], column["type"]), np.float64)
    absent = np.isnan(values)
    with np.errstate(over="ignore"):
        scaled = np.where(absent, 0, (values - column["mean"]) / column["scale"]).astype(np.float32)
    outliers = np.flatnonzero(~np.isfinite(scaled))
    if len(outliers) > 0:
        where = place(outliers[0], column["name"])
        raise ValueError(f"{where}: {values[outliers[0]]} is too far from the training values")
    return np.stack([scaled, absent] if column["marks_missing"] else [scaled], axis=1)


def is_null_to_pandas(text: str) -> bool:
    return bool(pd.read_csv(io.StringIO(f"name\n{text}"), quoting=csv.QUOTE_NONE).isna().any(axis=None))


def encode_categories(table: Table, column: Mapping[str, Any]) -> Any:
    cells = table.columns[column["name"]]
    by_key = {key_of_name(name, table.match_case): index for index, name in enumerate(column["categories"])}
    # pandas reads the postcode 02134 as the number 2134.
    by_value: dict[float | None, list[str]] = {}
    for key in by_key:
        by_value.setdefault(parse_plain(key), []).append(key)
    read_as_null = [
        text for text in table.not_missing if table.category_key(text) in by_key and is_null_to_pandas(text)
    ]

    inputs = np.zeros((len(cells), len(column["categories"])), np.float32)
    for row, cell in enumerate(cells):
        if cell.is_null and read_as_null:
            keys = ["", *read_as_null]
        elif table.is_missing(cell) and cell.text not in table.not_missing:
            keys = [""]
        elif cell.number is not None and cell.number in by_value:
            keys = by_value[cell.number]
        else:
            keys = [table.category_key(cell.text)]
        if len(keys) > 1:
            raise ValueError(
                f'{place(row, column["name"])}: the cell could be "{keys[0]}" or "{keys[1]}"; '
                "use read_csv(..., dtype=str, keep_default_na=False), or send strings"
            )
        if keys[0] in by_key:
            inputs[row, by_key[keys[0]]] = 1
    return inputs


def frame_of(data: Any) -> Any:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        is_one_row = all(np.ndim(value) == 0 for value in data.values())
        return pd.DataFrame(
            {name: np.atleast_1d(cell) for name, cell in data.items()} if is_one_row else data
        )
    if isinstance(data, list | np.ndarray) and all(isinstance(row, Mapping) for row in data):
        return pd.DataFrame(list(data))
    raise ValueError("give the rows as a DataFrame, or in another form that names their columns")


def read_columns(frame: Any, preprocessing: Mapping[str, Any]) -> dict[str, list[Cell]]:
    used = [column["name"] for column in preprocessing["columns"]]
    known = used + preprocessing["ignored_columns"]
    columns: dict[str, list[Cell]] = {}
    for position, (name, series) in enumerate(frame.items()):
        key = find_name(known, str(name))
        is_row_numbers = position == 0 and key is None and name_key(str(name)) in ("", "unnamed:_0")
        if is_row_numbers:
            continue
        if key is None:
            raise ValueError(
                f'column "{name}" was not in the training data; the columns in use are {", ".join(used)}'
            )
        if key in columns:
            raise ValueError(f'two columns are named "{name}"')
        columns[key] = [cell_of(value) for value in series.array]
    for name in used:
        if name not in columns:
            raise ValueError(f'the column "{name}" of the training data is absent')
    return columns


def encode_rows(data: Any, preprocessing: Mapping[str, Any], params: Mapping[str, Any]) -> Any:
    """A row of floats for each row of the data."""
    for param, *choices in CONVENTIONS.values():
        if params.get(param) and params[param] not in choices:
            raise ValueError(f'the param {param} must be "{choices[0]}" or "{choices[1]}"')
    table = Table(
        read_columns(frame_of(data), preprocessing),
        preprocessing["missing"],
        preprocessing.get("not_missing", []),
        preprocessing.get("match_case"),
        preprocessing.get("match_spelling", False),
        params,
    )
    parts = [
        encode_categories(table, column) if column["type"] == "category" else encode_numbers(table, column)
        for column in preprocessing["columns"]
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)
