"""The logger, and the errors that several layers raise."""

import difflib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from querykit._inputs.types import Array, Indices

logger = logging.getLogger("querykit")

OF_LABELED = " of the labelled data"
_ROWS_SHOWN = 10
_NAMES_SHOWN = 30


class BadRowsError(ValueError):
    """Some rows hold values that cannot be used; `rows` has their positions."""

    def __init__(self, problem: str, rows: Indices, remedy: str) -> None:
        super().__init__(problem, rows, remedy)
        self.problem, self.rows, self.remedy = problem, rows, remedy

    @property
    def is_labeled(self) -> bool:
        """Whether the positions count among the labelled rows, not in the pool."""
        return self.problem.endswith(OF_LABELED)

    def at(self, rows: Indices) -> "BadRowsError":
        """Return the same error for other positions."""
        return BadRowsError(self.problem, rows, self.remedy)

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.rows[:_ROWS_SHOWN]))
        hidden = len(self.rows) - _ROWS_SHOWN
        more = f" and {hidden:,} more" if hidden > 0 else ""
        noun = "row" if len(self.rows) == 1 else "rows"
        return f"{self.problem} in {noun} {shown}{more}. {self.remedy}"


class NoFeaturesError(ValueError):
    """There is nothing to measure distances on."""


def refuse_rows(bad: Array | np.bool_, problem: str, remedy: str) -> None:
    """Raise for the rows that the mask `bad` marks, if any."""
    if bad.any():
        raise BadRowsError(problem, np.flatnonzero(bad), remedy)


@contextmanager
def rows_at(pool: Indices, labeled: Indices | None = None) -> Iterator[None]:
    """Report the block's bad rows by their positions in the whole that they were taken from."""
    try:
        yield
    except BadRowsError as error:
        positions = labeled if error.is_labeled else pool
        raise (error if positions is None else error.at(positions[error.rows])) from None


@contextmanager
def unchanged_on_error(owner: object) -> Iterator[None]:
    """Give `owner` its former attributes back if the block raises. Their content is not copied."""
    before = dict(vars(owner))
    try:
        yield
    except BaseException:
        owner.__dict__ = before
        raise


def nearest(word: object, choices: Iterable[object]) -> str:
    """Return a sentence, after a space, with the choice that `word` misspells, or with all."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    for match in difflib.get_close_matches(str(word).casefold(), names, n=1):
        return f" Did you mean {names[match]!r}?"
    shown = ", ".join(map(repr, list(names.values())[:_NAMES_SHOWN]))
    return f" Choose from {shown}{', …' if len(names) > _NAMES_SHOWN else '.'}"


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Name the extra to install when an import inside the block fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs querykit's '{extra}' extra ({error}). "
            f'In the querykit folder, run: pip install ".[{extra}]"'
        ) from error
