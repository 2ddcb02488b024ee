"""Write columns as a CSV file that a spreadsheet opens without running any of it."""

import csv
import io
from collections.abc import Container
from itertools import repeat
from numbers import Number
from typing import Any

from querykit._inputs.labels import is_blank
from querykit.datasets._cells import as_number, escape_cell

Column = tuple[str, list[Any]]


def csv_bytes(
    columns: list[Column], separator: str, *, is_final: bool = False, numbers: Container[str] = ()
) -> bytes:
    """Return the file. If it `is_final` and will not be imported, only formulas are escaped.

    The same goes for the columns that hold `numbers` as text.
    """
    text = io.StringIO()
    # All text is quoted, or a program that splits at another mark might find a formula.
    writer = csv.writer(text, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    names = [escape_cell(name) for name, _ in columns]
    # But not a plain first name: LibreOffice overlooks a quote after the byte-order mark.
    if names[0].replace(" ", "_").isidentifier():
        text.write(names.pop(0) + separator)
    writer.writerow(names)
    cells = (map(_cell, cells, repeat(is_final or name in numbers)) for name, cells in columns)
    writer.writerows(zip(*cells, strict=True))
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return text.getvalue().encode("utf-8-sig", errors="replace")


def text_of(value: Any) -> str:
    """Return a value as text, which is empty for None and NaN."""
    return "" if not hasattr(value, "__len__") and is_blank(value) else str(value)


def _cell(value: Any, is_final: bool) -> Any:
    text = text_of(value)
    # Not -inf, which a spreadsheet would run as a formula.
    if as_number(text) is not None and (is_final or isinstance(value, Number)):
        return value
    return text if is_final and text.startswith("'") else escape_cell(text)
