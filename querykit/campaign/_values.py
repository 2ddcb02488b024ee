"""An answer of any task, to and from text: a class, a number, or a set of classes."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from querykit.campaign._classes import Classes
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS
from querykit.campaign._pool import as_list
from querykit.datasets._label_cells import (
    ALL_MARKS,
    FIRM_MARKS,
    NONE,
    as_literal,
    says_none,
    set_text,
    sets_in,
    spans,
    unquoted,
)
from querykit.datasets._numbers import Notation, number_text, read_number
from querykit.learners._one_bit_questions import plain

#: The label that skips a row, unless it is a class.
SKIP = "skip"
_MOST_MARKS_IN_NAME = 8


def read_answer(cell: str, classes: Classes, notation: Notation | None = None) -> Any:
    """Return the answer in a cell or in typed text."""
    if classes.task == REGRESS:
        return read_number(cell, notation)
    return _read_set(cell, classes) if classes.task == MULTILABEL else classes.from_cell(cell)


def read_typed(text: str, classes: Classes) -> Any:
    """Return the answer that a person has typed, where no option names the decimal mark."""
    return _typed_number(text) if classes.task == REGRESS else read_answer(text.strip(), classes)


def _typed_number(text: str) -> float:
    try:
        return read_number(text.strip())
    except ValueError as error:
        raise ValueError(re.sub(", or set decimal=.*", ".", str(error))) from None


def is_readable(cell: str, classes: Classes) -> bool:
    """Tell whether a cell holds an answer."""
    with suppress(ValueError):
        return read_answer(cell, classes, Notation(".")) is not None
    return False


def answer_text(answer: Any, task: str, decimal: str = ".") -> str:
    """Return an answer as text that `read_answer` reads back."""
    if task == REGRESS:
        return number_text(answer, decimal)
    if task == MULTILABEL:
        return set_text(sorted(answer))
    return str(answer)


def checked_answer(value: Any, classes: Classes) -> Any:
    """Return the answer that a program gave."""
    if classes.task == REGRESS:
        return _checked_number(value)
    if classes.task == CLASSIFY:
        return classes.from_value(value)
    if isinstance(value, str):
        if not classes.declared:
            classes.meet(name for name in names_in([value]) if not classes.matches(name))
        return _read_set(value, classes)
    names = as_list(list(value) if isinstance(value, set | frozenset) else value, "A row's labels")
    return frozenset(map(classes.from_value, names))


def one_for_each(labels: Any, classes: Classes, *, is_one_row: bool) -> list[Any]:
    """Return a program's labels as a list with an entry for each row."""
    if classes.task != MULTILABEL:
        if classes.task == CLASSIFY and _are_several(labels):
            raise ValueError(
                "This campaign takes one class for each row, in a flat list. For several, start "
                'it with task="multilabel".'
            )
        return as_list(labels, "labels")
    if isinstance(labels, Mapping):
        raise ValueError("labels must be a list with a set of classes for each id, not a dict.")
    if isinstance(labels, set | frozenset) or not _is_list(labels):
        return [labels]
    if is_one_row and _are_marks_by_name(labels):
        labels = labels.to_frame().T
    if sparse.issparse(labels) or len(getattr(labels, "shape", ())) == 2:
        return _sets_of(labels, classes)
    rows = [plain(each) for each in labels]
    if is_one_row and not any(isinstance(each, set | frozenset) or _is_list(each) for each in rows):
        rows = rows if len(rows) == 1 else [rows]
    return _sets_of(rows, classes) if _are_flags(rows, classes) else rows


def names_in(cells: Iterable[str]) -> list[str]:
    """Return the names in cells of several labels, where no classes are known to go by."""
    return list(dict.fromkeys(name for names in sets_in(cells).values() for name in names))


def _checked_number(value: Any) -> float:
    if isinstance(value, str):
        return _typed_number(value)
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise ValueError(f"{value!r} is not a number. This campaign takes one number for each row.")
    with suppress(OverflowError):
        if math.isfinite(value):
            return float(value) + 0.0
    raise ValueError(f"{value!r} is no finite number. Pass None to leave a row without a value.")


def _is_list(value: Any) -> bool:
    return not isinstance(value, str | bytes) and hasattr(plain(value), "__iter__")


def _are_several(labels: Any) -> bool:
    if isinstance(labels, set | frozenset):
        return False
    if len(getattr(labels, "shape", ())) == 2:
        return bool(labels.shape[1] > 1)
    is_listed = isinstance(labels, list | tuple) or getattr(labels, "dtype", None) == np.dtype("O")
    return is_listed and any(isinstance(each, set | frozenset | list) for each in labels)


def _are_marks_by_name(labels: Any) -> bool:
    """Tell one row of a DataFrame of 0 and 1, which has the classes in its index."""
    if not hasattr(labels, "to_frame") or labels.dtype.kind not in "biuf":
        return False
    return all(isinstance(name, str) for name in labels.index) and len(labels) > 1


def _are_flags(rows: list[Any], classes: Classes) -> bool:
    """Tell lists of 0 and 1, with a place for each class, from lists of classes."""
    if not rows or not all(_is_list(row) and not isinstance(row, set | frozenset) for row in rows):
        return False
    rows = [as_list(row, "A row's labels") for row in rows]
    width = len(classes.labels) if classes.declared else len(rows[0])
    if width < 2 or any(len(row) != width or any(c not in (0, 1) for c in row) for row in rows):
        return False
    if set(classes.labels) <= {0, 1} and all(sorted(row) == [0, 1] for row in rows):
        raise ValueError(
            f"{rows[0]} may be the classes 0 and 1, or a mark for each class. Pass sets of "
            "classes, or a 2-D array of marks."
        )
    return True


def _sets_of(matrix: Any, classes: Classes) -> list[Any]:
    """Return the classes that each row of a 0/1 matrix marks, or None for a row of NaN."""
    names = [plain(name) for name in getattr(matrix, "columns", ())]
    try:
        # pandas' own missing value is no float.
        matrix = matrix.astype("Float64").astype(float) if names else matrix
        marks = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)
    except (TypeError, ValueError):
        marks = np.full((1, 1), 2.0)
    is_blank_row = np.isnan(marks).all(axis=1)
    if not np.isin(marks[~is_blank_row], (0, 1)).all():
        raise ValueError(
            "A matrix of labels must hold only 0 and 1, with a column for each class. To name the "
            "classes of each row, pass a list of sets."
        )
    if names in ([], list(range(marks.shape[1]))):
        names = list(classes.labels) if classes.declared else list(range(marks.shape[1]))
        if len(names) != marks.shape[1]:
            raise ValueError(
                f"The labels have {marks.shape[1]} columns, and there are {len(names)} classes. "
                "Give each class a column, in their order, or pass a list of sets."
            )
    elif classes.declared:
        names = [classes.from_value(name) for name in names]
        for label in (label for label in classes.labels if label not in names):
            raise ValueError(f"The labels have no column for the class {label!r}. Add one.")
    return [
        None if blank else {names[at] for at in np.flatnonzero(row)}
        for row, blank in zip(marks, is_blank_row, strict=True)
    ]


def _read_set(cell: str, classes: Classes) -> frozenset[Any]:
    if not _is_name(cell, classes):
        if says_none(cell):
            return frozenset()
        if (listed := as_literal(cell)) is not None:
            return frozenset(map(classes.from_text, listed))
    cell = cell[1:] if cell.startswith("'") and not classes.matches(cell) else cell
    names = [cell[start:end].strip() for start, end in spans(cell, FIRM_MARKS)]
    if not all(_is_name(name, classes) for name in names):
        names = _longest_names(cell, classes)
    if not names:
        raise ValueError(f"{cell!r} names no class. Write {NONE} if none of them applies.")
    for name in (name for name in names if not _is_name(name, classes)):
        if says_none(name) or name.casefold() == SKIP:
            raise ValueError(f"{cell!r} has {name!r} beside other words. Keep one or the other.")
    # Quotes say what an apostrophe does: that the name is exactly this.
    exact = ("'" + unquoted(name) if _is_quoted(name, classes) else name for name in names)
    return frozenset(map(classes.from_cell, exact))


def _is_quoted(name: str, classes: Classes) -> bool:
    return name != unquoted(name) and _is_name(name, classes)


def _longest_names(cell: str, classes: Classes) -> list[str]:
    """Cut a cell at every mark that is not inside the name of a class."""
    parts, names = spans(cell, ALL_MARKS), []
    while parts:
        texts = [cell[parts[0][0] : end].strip() for _, end in parts[: _MOST_MARKS_IN_NAME + 1]]
        last = max((at for at, text in enumerate(texts) if _is_name(text, classes)), default=0)
        names.append(texts[last])
        del parts[: last + 1]
    return names


def _is_name(text: str, classes: Classes) -> bool:
    if text.casefold() == NONE:
        return False
    # "1,0" is two classes, and not the number one.
    return bool(classes.matches(unquoted(text), as_numbers="," not in text))
