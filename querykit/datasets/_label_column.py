"""A table's column of numbers to predict, or of several labels a row."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from querykit.datasets._columns import filled, read_column
from querykit.datasets._label_cells import set_text
from querykit.datasets._numbers import Notation, read_number, readings, stand_ins
from querykit.datasets._options import Options
from querykit.datasets._sheet import Sheet


def typed_cells(sheet: Sheet, column: str) -> pd.Series:
    """Return a column as text. A file's own lists and numbers get a text with only that meaning."""

    def text(cell: Any) -> Any:
        if isinstance(cell, list | np.ndarray):
            if not all(isinstance(name, str | Integral) for name in cell):
                return cell
            return set_text(filter(None, (str(name).strip() for name in cell)), quote_all=True)
        if isinstance(cell, float | np.floating) and cell == cell:
            return str(cell) + "0" * (len(set(readings(str(cell)).values())) > 1)
        return cell

    cells = sheet.cells[column]
    texts = pd.Series(map(text, cells.to_numpy()), cells.index, object, column)
    if (is_nested := texts.map(lambda cell: isinstance(cell, list | np.ndarray | dict))).any():
        sheet.refuse(cells[is_nested], "is no list of labels", "List names or whole numbers.")
    return replace(sheet, cells=texts.to_frame()).text(column)


def notation_of(sheet: Sheet, column: str, options: Options) -> Notation:
    """Return how a column's numbers are written. A file's own numbers are in no notation."""
    typed = (cell for cell in sheet.cells[column].tolist() if isinstance(cell, str))
    typed = (cell for cell in typed if cell.strip() not in options.missing)
    return Notation.of(typed, options.decimal, has_semicolons=sheet.points_may_group)


def number_column(sheet: Sheet, column: str, options: Options) -> pd.Series:
    """Return a column as floats, with NaN for a cell that has no value."""
    if pd.api.types.is_numeric_dtype(sheet.cells[column]):
        return read_column([(sheet, column)], "number", options)[0]
    cells = filled(typed_cells(sheet, column), options)
    words, numbers = cells.unique(), {}
    notation = notation_of(sheet, column, options)
    for word in words:
        try:
            numbers[word] = read_number(word, notation)
        except ValueError as error:
            place = f"{sheet.unit} {cells.index[cells == word][0]}, column {column!r}"
            raise ValueError(f"{sheet.path}, {place}: {error}") from None
    values = cells.astype(object).map(numbers).astype("float64").reindex(sheet.cells.index)
    return values.mask(values.isin(stand_ins(options.missing)))
