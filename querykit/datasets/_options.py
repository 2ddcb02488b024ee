"""The keywords of `load_file`, which often come from a study file and so may hold anything."""

from collections.abc import Sequence
from dataclasses import dataclass

from querykit._inputs.errors import nearest
from querykit._inputs.params import is_count

Names = str | Sequence[str] | None
_TARGETS = {"classify": "classification", "multilabel": "multilabel", "regress": "regression"}


def target_of_task(task: object) -> str:
    """Return the kind of target that a task's name stands for."""
    if not isinstance(task, str) or task not in _TARGETS:
        raise ValueError(f"Unknown task {task!r}.{nearest(task, _TARGETS)}")
    return _TARGETS[task]


@dataclass
class Options:
    """Checked keywords; see `load_file`."""

    label: str | None = None
    id: str | None = None
    text: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    skip_lines: int = 0
    quoted: bool = True
    drop_unlabeled: bool = False
    exact_labels: bool = False
    image_size: tuple[int, int] | None = None
    sheet: str | None = None
    #: The table awaits its labels, so it may have one column, short lines and unnamed columns.
    is_raw: bool = False

    def __post_init__(self) -> None:
        for key in ("text", "categorical", "drop", "missing"):
            value = getattr(self, key)
            names = () if value is None else [value] if isinstance(value, str) else value
            are_names = isinstance(names, Sequence) and all(isinstance(n, str) for n in names)
            self._require(key, are_names, "a list of strings in quotes")
            setattr(self, key, tuple(names))
        if (size := self.image_size) is not None:
            sides = size if isinstance(size, Sequence) else [size, size]
            is_size = len(sides) == 2 and all(map(is_count, sides))
            self._require("image_size", is_size, "a number of pixels or [height, width]")
            self.image_size = sides[0], sides[1]
        for key in ("label", "id", "encoding", "sheet"):
            self._require(key, isinstance(getattr(self, key), str | None), "a name in quotes")
        for key in ("quoted", "drop_unlabeled", "exact_labels"):
            self._require(key, isinstance(getattr(self, key), bool), "true or false")
        self._require("decimal", self.decimal in (None, ".", ","), '"." or ","')
        is_lines = type(self.skip_lines) is int and self.skip_lines >= 0
        self._require("skip_lines", is_lines, "a number of lines")
        mark = self.separator
        is_mark = mark is None or (isinstance(mark, str) and len(mark) == 1 and mark not in '"\r\n')
        self._require("separator", is_mark, r'one character, such as ";" or "\t"')

    def _require(self, key: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{key} must be {wanted}, not {getattr(self, key)!r}.")
