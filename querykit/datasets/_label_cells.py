"""Several labels in one cell, as people type them and as querykit writes them."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from querykit._inputs.labels import is_blank
from querykit.datasets._cells import spellings

#: The empty set as it is written, and as it may be typed unless a label has that name.
NONE = "(none)"
NONE_WORDS = (NONE, "none", "none of them", "(none of them)", "none of these")
#: The marks that always separate names, and with them those that a name may hold.
FIRM_MARKS = ";\uff1b\n\r"
ALL_MARKS = FIRM_MARKS + ",|\uff0c\u3001"
_QUOTED = r'\s*"((?:[^"]|"")+)"\s*'


def set_text(labels: Iterable[Any], *, quote_all: bool = False) -> str:
    """Return the cell for some labels. With `quote_all`, it can be read without knowing them."""

    def text(name: str) -> str:
        is_plain = not re.search(f"[{FIRM_MARKS}]|^[\"']", name) and name.casefold() != NONE
        return name if is_plain and not quote_all else '"' + name.replace('"', '""') + '"'

    return "; ".join(text(str(label)) for label in labels) or NONE


def sets_in(cells: Iterable[str], *, exact: bool = False) -> dict[str, list[str]]:
    """Return the names in each cell, where no classes are known to go by.

    If `exact`, a name may hold a comma, be the word "none", or look like a list.
    """
    texts = {cell: spellings(cell)[0] for cell in cells}
    parts = {cell: _parts(text, FIRM_MARKS) for cell, text in texts.items()}
    if not exact:
        for cell, text in texts.items():
            if (listed := as_literal(text)) is not None:
                parts[cell] = [set_text([name], quote_all=True) for name in listed if name]
        known = {unquoted(part).casefold() for each in parts.values() for part in each}
        has_semicolons = any(";" in text for text in texts.values())

        def split(part: str) -> list[str]:
            names = _parts(part, ALL_MARKS)
            # Where semicolons separate, a comma is part of a name, unless it joins other names.
            is_list = not has_semicolons or all(unquoted(n).casefold() in known for n in names)
            return names if is_list else [part]

        parts = {cell: [n for part in each for n in split(part)] for cell, each in parts.items()}
        meant = {unquoted(n) for cell, each in parts.items() if not says_none(cell) for n in each}
        parts |= {cell: [] for cell in parts if says_none(cell) and cell not in meant}
    no_names = [NONE] if exact else [word for word in NONE_WORDS if word.startswith("(")]
    return {
        cell: list(filter(None, (unquoted(n) for n in each if n.casefold() not in no_names)))
        for cell, each in parts.items()
    }


def spans(cell: str, marks: str) -> list[tuple[int, int]]:
    """Return where the parts between the marks are. Quotes keep a part whole."""
    found = re.finditer(f"{_QUOTED}(?=[{marks}]|$)|[^{marks}]+", cell)
    return [each.span() for each in found if not is_blank(each[0])]


def _parts(cell: str, marks: str) -> list[str]:
    return [cell[start:end].strip() for start, end in spans(cell, marks)]


def unquoted(text: str) -> str:
    found = re.fullmatch(_QUOTED, text)
    return found[1].replace('""', '"') if found else text.strip()


def says_none(cell: str) -> bool:
    return " ".join(cell.casefold().split()) in NONE_WORDS


def as_literal(cell: str) -> list[str] | None:
    """Return the names in a list or a set as pandas and JSON write them: ['a', 'b']."""
    text = re.sub(r"^(?:frozen)?set\((.*)\)$", lambda found: found[1] or "[]", cell)
    if text[:1] + text[-1:] in ("[]", "{}"):
        # numpy leaves out the commas, and Python would join the names.
        text = re.sub(r"""(?<=['"])\s+(?=['"])""", ",", text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            names = ast.literal_eval(text)
            if not isinstance(names, dict) and all(type(each) in (str, int) for each in names):
                return [str(each).strip() for each in names]
    return None
