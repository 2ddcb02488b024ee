"""Tell numbers, dates, categories and free text apart, and read each without guessing."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from querykit.datasets._cells import DATE, read_date
from querykit.datasets._options import Options
from querykit.datasets._sheet import Sheet

Kind = Literal["number", "date", "category", "text"]

_MANY_VALUES = 50
_MANY_WORDS = 3
_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "."]
_SPACES = " \u00a0\u202f'\u2019"
#: The marks between thousands, for each decimal mark.
_GROUPING = {".": _SPACES + ",", ",": _SPACES + "."}
_AMOUNT = "[-+\u2212]?[.,]?[0-9]+(?:[.," + _SPACES + "][0-9]+)*"
_CURRENCY = "[$€£¥₹]"
_WITH_UNIT = f"-?{_CURRENCY} ?{_AMOUNT}|{_AMOUNT}[ \u00a0]?[^-0-9 .,][^0-9 ]{{0,7}}"
_CLOCK = "(?:(?:T|,? )[0-9]{1,2}:[0-9]{2}[-+:.0-9APMapmZ ]*)?"
# A month in another language makes a date too, which is then refused.
_ANY_DATE = f"(?:{DATE}|[0-9]{{1,2}}[- ][A-Za-z]{{3,9}}[- ](?:[0-9]{{2}}){{1,2}}){_CLOCK}"


def infer_kind(sheet: Sheet, column: str, options: Options) -> Kind:
    """Judge a column by its own cells, and by nothing else."""
    dtype = sheet.cells[column].dtype
    if isinstance(dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(dtype):
        return "category"
    if pd.api.types.is_numeric_dtype(dtype):
        return "number"
    counts = filled(sheet.text(column), options).value_counts()
    values = counts.index
    if counts.empty:
        return "number"
    if values.str.fullmatch("[0-9]+").all() and values.str.match("0[0-9]").any():
        return "category"
    if counts[_matches(values, _ANY_DATE)].sum() > counts.sum() / 2:
        return "date"
    if _mostly_numbers(counts):
        return "number"
    signs_of_text = [
        len(counts) > _MANY_VALUES,
        len(counts) > counts.sum() / 2,
        (values.str.count(r"\s+") + 1).to_numpy(float).mean() >= _MANY_WORDS,
    ]
    return "text" if sum(signs_of_text) >= 2 else "category"


def read_column(
    sources: Sequence[tuple[Sheet, str]], kind: Kind, options: Options
) -> list[pd.Series]:
    """Return one column of each table, all with the same dtype."""
    if kind == "number":
        return [_read_numbers(sheet, column, options) for sheet, column in sources]
    if kind == "date":
        return _read_dates(sources, options)
    parts = [sheet.text(column) for sheet, column in sources]
    parts = [part.mask(part.isin(options.missing), "") for part in parts]
    if kind == "text":
        return [part.astype("string") for part in parts]
    if all(part.str.lower().isin(["true", "false", ""]).all() for part in parts):
        parts = [part.str.lower() for part in parts]
    categories = sorted({value for part in parts for value in part.unique()} - {""})
    dtype = pd.CategoricalDtype(categories)
    return [part.astype(object).where(part.ne("").astype(bool)).astype(dtype) for part in parts]


def filled(cells: pd.Series, options: Options) -> pd.Series:
    """Return the cells that would not count as missing among numbers."""
    return cells[~(cells.str.lower().isin(_MISSING) | cells.isin(options.missing))]


def _mostly_numbers(counts: pd.Series) -> bool:
    """Tell whether most cells, or most values, are numbers in some notation."""
    values = counts.index.to_series()
    plain = _matches(values, f"{_AMOUNT}|{_pattern('.')}|{_pattern(',')}")
    # Versions and IP addresses have several points, but not between groups of three.
    plain &= ~_matches(values, r"[0-9]+(?:\.[0-9]+)*\.[0-9]{1,2}(?:\.[0-9]+)+")
    # One unit throughout marks an amount; "1st", "2nd" and "3rd" are categories.
    amounts = values[~plain & _matches(values, _WITH_UNIT)]
    units = amounts.str.replace(f"[-+0-9.,{_SPACES}]", "", regex=True)
    if units.duplicated().any():
        plain |= values.isin(amounts[units == units.mode()[0]])
    return bool(counts[plain].sum() > counts.sum() / 2 or plain.mean() > 1 / 2)


def _read_numbers(sheet: Sheet, column: str, options: Options) -> pd.Series:
    """Return a column as float64, refusing any cell that is neither a number nor missing."""
    cells = sheet.cells[column]
    if pd.api.types.is_numeric_dtype(cells):
        numbers = cells.astype("float64")
    else:
        # The numbers of a workbook or of JSON are in no notation.
        own = cells[[type(cell) is float for cell in cells]] if cells.dtype == object else cells[:0]
        cells = filled(sheet.text(column), options).str.replace("\u2212", "-")
        is_own = cells.index.isin(own.index)
        numbers = _parse(cells[~is_own], sheet, options).reindex(sheet.cells.index)
        numbers.loc[cells.index[is_own]] = own.loc[cells.index[is_own]].to_numpy(np.float64)
    # A stand-in such as -999 may be written -999.0.
    numbers = numbers.mask(numbers.isin(pd.to_numeric(list(options.missing), errors="coerce")))
    if (infinite := np.isinf(numbers)).any():
        bad = cells.loc[numbers.index[infinite]]
        sheet.refuse(bad, "is not finite", "Write a finite number, or leave the cell empty.")
    return numbers


def _read_dates(sources: Sequence[tuple[Sheet, str]], options: Options) -> list[pd.Series]:
    """Return a column of each table as days since 1970."""
    columns = [filled(sheet.text(column), options) for sheet, column in sources]
    written = [cells.str.replace(f"{_CLOCK}$", "", regex=True) for cells in columns]
    distinct = set().union(*(days.unique() for days in written))
    # One date such as 31/01/2024 shows the order of day and month for the whole column.
    readings = [{day: read_date(day, day_first=each) for day in distinct} for each in (True, False)]
    n_unread = [list(reading.values()).count(None) for reading in readings]
    best, other = readings[::-1] if n_unread[1] < n_unread[0] else readings
    problem, parts = "is not a date of the form 2024-01-31", []
    for (sheet, column), cells, days in zip(sources, columns, written, strict=True):
        remedy = f"Write dates that way, or list {column!r} in categorical or drop."
        iso = days.map(best).astype(cells.dtype)
        times = cells.str.replace(f"^{DATE},?", "", regex=True)
        dates = pd.to_datetime(iso + times, format="mixed", utc=True, errors="coerce")
        if dates.isna().any():
            why = "nor a real one with a four-digit year in the order of the column's other dates"
            sheet.refuse(cells[dates.isna()], f"{problem}, {why}", remedy)
        if n_unread[0] == n_unread[1] and (is_unclear := days.map(other) != days.map(best)).any():
            why = "and is ambiguous: it may be day first or month first"
            sheet.refuse(cells[is_unclear], f"{problem}, {why}", remedy)
        elapsed = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / np.timedelta64(1, "D")
        parts.append(elapsed.astype("float64").reindex(sheet.cells.index))
    return parts


def _matches(cells: pd.Series, pattern: str) -> pd.Series:
    # pandas 2.2 anchors "a|b" as "^a|b$", which takes "1st" for a number.
    return cells.str.fullmatch(f"(?:{pattern})")


def _pattern(decimal: str | None) -> str:
    """Match a number. Thousands may be grouped only once the decimal mark is known."""
    whole = "[0-9]+"
    if decimal:
        whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_GROUPING[decimal]}][0-9]{{3}})+)"
    mark = f"[{decimal or '.'}]"
    return f"[-+]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf)"


def _parse(cells: pd.Series, sheet: Sheet, options: Options) -> pd.Series:
    if not (valid := _matches(cells, _pattern(options.decimal))).all():
        _refuse_words(cells[~valid], sheet, options)
    if options.decimal:
        cells = cells.str.replace(f"[{_GROUPING[options.decimal]}]", "", regex=True)
        cells = cells.str.replace(",", ".")
    elif sheet.points_may_group:
        pointed = cells[cells.str.contains(".", regex=False)]
        if len(pointed) and _matches(pointed, r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}").all():
            remedy = 'Set decimal="." if the point marks decimals, or decimal="," if thousands.'
            sheet.refuse(pointed, "is ambiguous in a file with semicolons", remedy)
    return cells.astype("float64")


def _refuse_words(bad: pd.Series, sheet: Sheet, options: Options) -> None:
    if _matches(bad.iloc[:1], f"{_pattern('.')}|{_pattern(',')}").all():
        if options.decimal:
            problem = f'is not a number with decimal="{options.decimal}"'
            sheet.refuse(bad, problem, "Write all numbers one way, and set decimal to match.")
        sheet.refuse(
            bad,
            "has a decimal comma or a thousands separator",
            'Set decimal="," for numbers like 1.234,5 or decimal="." for 1,234.5. '
            f"If these are codes, set categorical=[{bad.name!r}].",
        )
    sheet.refuse(
        bad,
        "is not a plain number, in a column of numbers",
        f"Write digits without words or units, count it as empty with "
        f"missing=[{bad.iloc[0][:60]!r}], or list {bad.name!r} in categorical, text or drop.",
    )
