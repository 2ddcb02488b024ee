"""One measured number as a person types it, in any country's notation."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True)
class Notation:
    """What is known of the marks in a column, to read a number like 1,234 or 1.234 by."""

    #: The decimal mark that the user has named.
    named: str | None = None
    #: The marks that some cell has plainly before decimals, plainly between thousands, or either.
    decimals: frozenset[str] = frozenset()
    thousands: frozenset[str] = frozenset()
    unclear: frozenset[str] = frozenset()
    has_semicolons: bool = False

    @classmethod
    def of(cls, cells: Iterable[str], named: str | None, *, has_semicolons: bool = False) -> Self:
        decimals, thousands, unclear = set[str](), set[str](), set[str]()
        for cell in set(cells):
            found, marks = readings(cell), set(_plain(cell)) & set(_PATTERNS)
            if len(found) == 1:
                decimals |= marks & set(found)
                thousands |= marks - set(found)
            elif found:
                unclear |= marks
        return cls(
            named, frozenset(decimals), frozenset(thousands), frozenset(unclear), has_semicolons
        )

    def decimal_for(self, mark: str, named: str | None) -> str | None:
        """Return the decimal mark by which to read 1,234 or 1.234, or None if it may be either."""
        if named is None:
            shows_commas = "," in self.decimals or "." in self.thousands
            may_group = shows_commas or (self.has_semicolons and not self.decimals | self.thousands)
            return None if mark == "," or may_group else mark
        if mark == named:
            return mark
        if mark in self.decimals:
            # Both marks stand before decimals here, unless the named one is not used at all.
            return mark if named in self.decimals | self.unclear else None
        # Beside labels with three decimals, 22.358 may well be one more, pasted from a program.
        is_doubtful = mark == "." and "," in self.unclear and "." not in self.thousands
        return None if is_doubtful else named


def read_number(cell: str, notation: Notation | None = None) -> float:
    """Return the finite number in a cell, which is one of a column with that `notation`."""
    found, notation = readings(cell), notation or Notation()
    if not found:
        raise ValueError(_why_not(cell))
    number = next(iter(found.values()))
    if len(set(found.values())) > 1:
        mark = "," if "," in _plain(cell) else "."
        if (decimal := notation.decimal_for(mark, notation.named)) is None:
            raise ValueError(_how_to_decide(cell, mark, notation))
        number = found[decimal]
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


def _how_to_decide(cell: str, mark: str, notation: Notation) -> str:
    """Offer only a decimal mark with which the whole column can be read."""
    texts = {decimal: number_text(number) for decimal, number in readings(cell).items()}
    small, large = texts[mark], texts["." if mark == "," else ","]
    options = [
        f'decimal="{named}" to read it as {text}'
        for named, text in texts.items()
        if notation.decimal_for(mark, named) == named
        and all(notation.decimal_for(each, named) for each in notation.unclear)
    ]
    advice = f", or set {' or '.join(options)}" if options else ""
    return f"{cell!r} may be {small} or {large}. Write {_plain(cell)}0 or {large}{advice}."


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
