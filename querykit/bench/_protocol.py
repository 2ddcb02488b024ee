"""The rules that all arms share: sizes, budgets and metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from querykit._inputs.params import budget_to_count, check_budget, is_count
from querykit.bench._scoring import ERRORS
from querykit.bench._settings import check_keys, check_name, keywords_of
from querykit.models._estimator import FineTuning

_DEFAULT_BATCH = 20
_DEFAULT_ROUNDS = 10
_DEFAULT_TEST_SIZE = 0.25
MAX_ROUNDS = 100_000
_USUAL_METRICS = {"regression": ("rmse", "mae"), "multilabel": ("f1_micro", "f1_macro")}


class _Default(str):
    """Tells a metric that nobody chose from the same word that a user gave."""

    __slots__ = ()


DEFAULT_SCORING = _Default("accuracy")


def is_whole(value: Any) -> bool:
    """Tell whether `value` is 0 or a count."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0


@dataclass(frozen=True)
class Protocol:
    """The parameters of :func:`querykit.bench.run` that have these names."""

    initial: float | None = None
    batch: float | None = None
    rounds: int | None = None
    schedule: Sequence[float] | None = None
    unit: str = "labels"
    test_size: float | None = None
    pool_size: float | None = None
    stratify: bool = False
    scoring: Any = DEFAULT_SCORING
    pos_label: Any = None
    fine_tuning: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        check_name(self.unit, ("labels", "bits"), "unit")
        for name in ("initial", "batch", "test_size", "pool_size"):
            value = getattr(self, name)
            if value is not None and not (name == "initial" and is_whole(value)):
                check_budget(value, name)
        if self.rounds is not None and not (is_whole(self.rounds) and self.rounds <= MAX_ROUNDS):
            raise ValueError(
                f"rounds must be an integer from 0 to {MAX_ROUNDS:,}, not {self.rounds!r}."
            )
        if not isinstance(self.stratify, bool):
            raise ValueError(f"stratify must be true or false, not {self.stratify!r}.")
        if self.schedule is not None:
            self._check_schedule(self.schedule)
        if self.unit == "bits" and not (is_count(self.batch) and is_count(self.initial)):
            raise ValueError(
                'With unit = "bits", give initial as a count of free labels and batch as a whole '
                "number of bits per round."
            )
        if not isinstance(self.fine_tuning, Mapping | None):
            raise ValueError(f"fine_tuning must be a table of settings, not {self.fine_tuning!r}.")
        check_keys(self.fine_tuning or {}, keywords_of(FineTuning), "fine_tuning")
        for scorer in self.scorers.values():
            if not callable(scorer):
                check_name(scorer, [*ERRORS, *get_scorer_names()], "scoring")

    def for_target(self, target: str, name: str) -> "Protocol":
        """Return the rules for a data set with this kind of target, or refuse them."""
        usual = _USUAL_METRICS.get(target)
        for_classes = {
            "stratify": self.stratify,
            "pos_label": self.pos_label is not None,
            'unit = "bits"': self.unit == "bits",
        }
        for key in filter(for_classes.get, for_classes if usual else ()):
            raise ValueError(
                f"{key} needs one class per row, and {name} is a {target} set. Leave it out."
            )
        is_open = isinstance(self.scoring, _Default)
        return replace(self, scoring=usual or "accuracy") if is_open else self

    def _check_schedule(self, schedule: Any) -> None:
        if (self.initial, self.batch, self.rounds) != (None, None, None):
            raise ValueError("schedule replaces initial, batch and rounds: give one or the others.")
        if np.ndim(schedule) != 1 or not len(schedule):
            raise ValueError(f"schedule must be a list of label totals, not {schedule!r}.")
        for total in schedule:
            if not is_whole(total):
                check_budget(total, "Each entry of schedule")

    @property
    def scorers(self) -> dict[str, Any]:
        """The metrics by name. The first is the one that arms are compared on."""
        scoring = self.scoring
        if not isinstance(scoring, Mapping):
            listed = scoring if isinstance(scoring, list | tuple) else [scoring]
            names = [str(getattr(f, "__name__", None) or f).partition(" at 0x")[0] for f in listed]
            scoring = dict(zip(names, listed, strict=True))
            if len(scoring) < len(listed):
                raise ValueError("Two metrics in scoring have one name. Name them in a dict.")
        if not scoring:
            raise ValueError('scoring needs at least one metric, such as "accuracy".')
        return dict(scoring)

    def sizes(self, n_rows: int, n_test_rows: int | None) -> tuple[int, int]:
        """Return the sizes of the pool and the test set. `n_test_rows` counts a given one."""
        if n_test_rows is None:
            n_test = _at_most(self.test_size or _DEFAULT_TEST_SIZE, n_rows, "test_size")
            if n_test == n_rows:
                raise ValueError(f"test_size leaves none of the {n_rows:,} rows for the pool.")
            n_rows -= n_test
        else:
            n_test = _at_most(self.test_size or n_test_rows, n_test_rows, "test_size")
        return _at_most(self.pool_size or n_rows, n_rows, "pool_size"), n_test

    def totals(self, n_pool: int) -> list[int]:
        """Return the first labels, and then the total after each round: of labels, or of bits."""

        def count(budget: float) -> int:
            return int(budget) if is_whole(budget) else budget_to_count(budget, n_pool)

        if self.schedule is not None:
            totals = [count(total) for total in self.schedule]
        else:
            batch = count(self.batch or _DEFAULT_BATCH)
            first = batch if self.initial is None else count(self.initial)
            rounds = _DEFAULT_ROUNDS if self.rounds is None else self.rounds
            start = first if self.unit == "labels" else 0
            totals = [first, *(start + batch * done for done in range(1, rounds + 1))]
        labels = totals if self.unit == "labels" else totals[:1]
        if not labels[-1] or any(after <= before for before, after in pairwise(labels)):
            raise ValueError(f"The number of labels must grow in every round, and goes {labels}.")
        if labels[-1] > n_pool:
            raise ValueError(
                f"The study needs {labels[-1]:,} labels, and its pool has {n_pool:,} rows. "
                "Lower initial, batch or rounds, or end the schedule earlier."
            )
        return totals


def _at_most(size: float, available: int, name: str) -> int:
    if size > available:
        raise ValueError(f"{name} is {size:,}, and only {available:,} rows are there to draw from.")
    return budget_to_count(size, available)
