"""One measured number as a person types it, in any country's notation."""

import math
import re
import unicodedata
from collections.abc import Iterable

from querykit.datasets._cells import DATE, DIGITS, spellings

_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\uff0c\u2019", "---+.,'")
_SHOWN = 11
_NOT_FINITE = re.compile(r"(?i)[-+]?(nan|inf|infinity|∞)")
_WITH_UNIT = re.compile(r"[-+]?([^-+\d\s.,(=]{1,3})? ?[-+]?[\d.,' ]*\d ?([^-+\d\s.,][^\d]{0,11})?")
# As a spreadsheet shows 3.5 or 3/5 once it has taken them for the third of May.
_DATE = re.compile(
    rf"{DATE}( .*)?|\d{{1,2}}(-|\. )[^\W\d]{{3,4}}\.?|[^\W\d]{{3,4}}-\d\d|\d+:\d\d.*|\d\d\.\d\d\."
)


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}([{grouping} '])[0-9]{{3}}(?:\1[0-9]{{3}})*"
    plain = rf"(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return re.compile(rf"[-+]?(?:{grouped}(?:[{decimal}][0-9]+)?|{plain})")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(cell: str) -> dict[str, float]:
    """Return the number in a cell for each decimal mark with which it is one."""
    text = _plain(cell)
    return {
        mark: float(re.sub(rf"[^-+0-9eE{mark}]", "", text).replace(",", "."))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def points_may_group(cells: Iterable[str], *, has_semicolons: bool) -> bool:
    """Tell whether 1.234 may be over a thousand among these cells.

    That takes a sign of a country with decimal commas: one in a cell, or else semicolons between
    the cells and no point that is plainly a decimal mark.
    """
    marks = {mark for found in map(readings, set(cells)) if len(found) == 1 for mark in found}
    return "," in marks or (has_semicolons and not marks)


def read_number(cell: str, decimal: str | None = None, *, may_group: bool = False) -> float:
    """Return the finite number in a cell.

    Only `decimal` decides 1,234. It has to decide 1.234 too if points `may_group`.
    """
    found = readings(cell)
    if not found:
        raise ValueError(_why_not(cell))
    if len(set(found.values())) > 1 and decimal is None and ("," in _plain(cell) or may_group):
        small, large = map(number_text, sorted(found.values(), key=abs))
        raise ValueError(
            f"{cell!r} may be {small} or {large}. Write {_plain(cell)}0 or {large}, or name the "
            'decimal mark with decimal="," or decimal=".".'
        )
    number = found.get(decimal or ".", next(iter(found.values())))
    if not math.isfinite(number):
        raise ValueError(f"{cell!r} is too large. Write a finite number.")
    # Without the sign of -0.
    return number + 0.0


def stand_ins(missing: Iterable[str]) -> set[float]:
    """Return the numbers that mark a missing value, since -999 may be written -999.0."""
    return {found["."] for found in map(readings, missing) if "." in found}


def number_text(number: float, decimal: str = ".") -> str:
    """Return the shortest text that reads back as exactly this number."""
    text = repr(float(number) + 0.0).removesuffix(".0").replace(".", decimal)
    return text + "0" * (decimal == "," and len(set(readings(text).values())) > 1)


def is_rewritten(number: float, cell: str, decimal: str | None = None) -> bool:
    """Tell whether a cell is `number` as it went out, or as a spreadsheet has saved it since."""
    # 1234 never goes out as 1,234, but 1,2340 may come back so, unless the mark is a point.
    numbers = readings(cell)
    found = min(numbers.values(), key=abs, default=None)
    found = numbers.get(".", found) if decimal == "." else found
    shorter = [f"{number:.{digits}g}" for digits in range(DIGITS, 0, -1)]
    # Excel saves a CSV file with the characters that it shows, with or without the sign.
    widths = {_SHOWN, _SHOWN + (number < 0)}
    shown = [next(text for text in shorter if len(text) <= width) for width in widths]
    # LibreOffice writes at most 20 decimals.
    return found in (number, round(number, 20) or number, *map(float, [shorter[0], *shown]))


def _plain(cell: str) -> str:
    text = " ".join(spellings(cell.strip())[0].translate(_SIGNS).split())
    # Not NFKC, which would make 102 of 10².
    return text if text.isascii() else "".join(str(unicodedata.decimal(c, c)) for c in text)


def _why_not(cell: str) -> str:
    text = _plain(cell)
    if _NOT_FINITE.fullmatch(text):
        return f"{cell!r} is no finite number. Leave the cell empty if there is no value."
    if _DATE.fullmatch(text):
        return (
            f"{cell!r} is a date or a time. A spreadsheet may have made it of a number such as "
            "3.5: format the column as text, and type the number again."
        )
    if "%" in text:
        return f"{cell!r} is a percentage. Write 5% as 5 or as 0.05, the same way in all rows."
    if (found := _WITH_UNIT.fullmatch(text)) and (unit := found[1] or found[2]):
        return f"{cell!r} is not a plain number. Leave out {unit!r}, and use one unit in all rows."
    return f"{cell!r} is not a number. Write one, such as 3.5 or 3,5."
