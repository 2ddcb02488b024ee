"""A whole study, checked before anything trains: its data sets, arms and seeds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from querykit._inputs.labels import check_one_kind
from querykit._inputs.params import is_count
from querykit._inputs.rows import check_same_names, take
from querykit._inputs.types import Array, Estimator, Indices, Rows
from querykit.base import QueryStrategy
from querykit.bench._arms import Arm, needs_trajectory
from querykit.bench._features import is_images
from querykit.bench._identity import describe, fingerprint
from querykit.bench._isolation import seeded_globals
from querykit.bench._labels import checked
from querykit.bench._model_spec import ModelSpec, Problem, merge_model, model_spec
from querykit.bench._protocol import Protocol, is_whole
from querykit.bench._record import Key
from querykit.bench._scoring import ERRORS, check_metric, check_plain_metric, scorers_for
from querykit.datasets import Dataset
from querykit.learners import ActiveLearner, LowBudgetLearner
from querykit.learners._low_budget import check_is_tunable
from querykit.models._pipeline import model_of

MAX_SEEDS = 10_000
_LARGEST_SEED = 2**32 - 1
_ALWAYS_SCORED = {
    "classification": ["accuracy"],
    "multilabel": ["f1_micro", "f1_macro"],
    "regression": list(ERRORS),
}


class Task:
    """One data set, and the rules for it. With a `source`, the data are the target."""

    def __init__(self, data: Dataset, protocol: Protocol, source: Dataset | None = None) -> None:
        data = checked(data)
        self.name, self.ids, self.target = data.name, data.ids, data.target
        self.protocol = protocol = protocol.for_target(self.target, self.name)
        #: Workers outlive a study, so they key what they keep by this, which no other study has.
        self.token = uuid4()
        self.X, self.y = data.X, data.y
        self.X_test, self.y_test, self.n_test_rows = self.X, self.y, None
        if data.y_test is not None:
            self.X_test, self.y_test, self.n_test_rows = data.X_test, data.y_test, len(data.y_test)
            check_same_names(self.X, self.X_test)
        #: What a model has one output for: the classes, or else the columns of `y`.
        self.classes: Array = np.arange(self.y[:1].size)
        if self.target == "classification":
            self.classes = np.union1d(self.y, self.y_test)
        self.label_names = self.classes if data.label_names is None else data.label_names
        self._check_variety()
        self.n_pool, self.n_test = protocol.sizes(len(self.y), self.n_test_rows)
        self.totals = protocol.totals(self.n_pool)
        given = () if data.X_test is None else (self.X_test, self.y_test)
        ids = () if self.ids is None else (np.asarray(self.ids, dtype=str),)
        # The results by label are stored under these names.
        names = (self.label_names,) if self.target == "multilabel" else ()
        self.fingerprint = fingerprint(dict(enumerate((self.X, self.y, *given, *ids, *names))))
        self.source: tuple[Rows, Array] | None = None
        if source is not None:
            self._take_source(source)
        elif protocol.fine_tuning is not None:
            raise ValueError(f"fine_tuning is for a transfer study, and {self.name} has no source.")
        self.scorers, self.note = scorers_for(
            protocol.scorers, self.target, self.classes, protocol.pos_label
        )

    def _check_variety(self) -> None:
        if self.target == "multilabel" and len(self.classes) < 2:
            raise ValueError(
                f"A multi-label study needs two labels or more, and {self.name!r} has "
                f'{len(self.classes)}. One label makes two classes: use task="classify".'
            )
        if (self.y == self.y[0]).all():
            what = {"classification": "classes", "regression": "values"}.get(self.target)
            raise ValueError(
                f"A study needs two {what or 'sets of labels'} or more, and {self.name!r} has one."
            )

    def _take_source(self, source: Dataset) -> None:
        for kind in {self.target, source.target} - {"classification"}:
            raise ValueError(
                f"A transfer study needs one class per row, not a {kind} set. Leave the source out."
            )
        source = checked(Dataset(source.name, source.X, source.y), "y_source")
        self.source = X, y = source.X, source.y
        if self.protocol.unit != "labels" or self.protocol.stratify:
            raise ValueError(
                "A transfer study has no first labels to stratify, and spends no bits."
            )
        LowBudgetLearner(None, **self.protocol.fine_tuning or {})._plan()
        check_one_kind(y, self.y)
        if len(absent := np.setdiff1d(self.classes, y)):
            raise ValueError(
                f"The source of {self.name} lacks the classes {absent[:10].tolist()}. Give both "
                "the same labels, or list the shared ones in classes."
            )
        self.classes = np.unique(y)
        self.totals = [0, *filter(None, self.totals)]
        self.fingerprint = fingerprint({"target": self.fingerprint, "X": X, "y": y})

    def split(self, seed: int) -> tuple[Indices, Indices]:
        """Draw a seed's pool, which is shuffled and starts with the first labels, and test rows."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(self.y))
        if self.n_test_rows is None:
            test, order = order[: self.n_test], order[self.n_test :]
        else:
            test = rng.permutation(self.n_test_rows)[: self.n_test]
        pool = order[: self.n_pool]
        if self.protocol.stratify:
            # The classes take turns, so the first rows of each come before the second of any.
            turns = pd.Series(pool).groupby(self.y[pool]).cumcount()
            is_first = (turns.rank(method="first") <= self.totals[0]).to_numpy()
            pool = np.concatenate([pool[is_first], pool[~is_first]])
        return pool, np.sort(test)

    def learner(self, model: Estimator, strategy: Any, seed: int) -> ActiveLearner:
        """Return a learner that knows the kind of target before its first label."""
        if self.target == "classification":
            return ActiveLearner(model, strategy, random_state=seed)
        return ActiveLearner(model, strategy, random_state=seed, target=self.target)

    def as_text(self, rows: Indices) -> Array:
        """Return the labels of some rows for a reader."""
        if self.target == "classification":
            return self.y[rows].astype(str)
        y = self.y[rows].reshape(len(rows), -1)
        if self.target == "regression":
            return np.array([";".join(f"{value:.3g}" for value in row) for row in y])
        return np.array([";".join(self.label_names[row == 1]) for row in y])

    def check_metrics(self, seeds: Sequence[int]) -> None:
        """Refuse a metric that no model could be scored on, with some seed's test rows."""
        named = self.protocol.scorers.items()
        safe = _ALWAYS_SCORED[self.target]
        names = [name for name, each in named if isinstance(each, str) and each not in safe]
        tried = set()
        for seed in seeds if names else ():
            y, where = self.y_test[self.split(seed)[1]], f"{self.name} with seed {seed}"
            if self.target != "classification":
                for name in names:
                    check_plain_metric(name, self.scorers[name], self.target, y, where)
            elif tuple(present := np.unique(y)) not in tried:
                tried.add(tuple(present))
                for name in names:
                    check_metric(name, self.scorers[name], self.classes, present, where)

    def describe(self) -> dict[str, Any]:
        protocol, n = self.protocol, len(self.classes)
        is_classes = self.target == "classification"
        return {
            "data": self.fingerprint,
            **({"classes": n} if is_classes else {"target": self.target, "outputs": n}),
            "pool_size": self.n_pool,
            "test_size": self.n_test,
            "unit": protocol.unit,
            "budgets": self.totals,
            "stratify": protocol.stratify,
            "scoring": describe(list(protocol.scorers.items())),
            **({} if protocol.pos_label is None else {"pos_label": describe(protocol.pos_label)}),
            **({} if self.source is None else {"fine_tuning": dict(protocol.fine_tuning or {})}),
        }


@dataclass(frozen=True)
class Trial:
    """All that one run needs."""

    task: Task
    arm: Arm
    spec: ModelSpec
    seed: int
    #: Whether to keep what the report's close-up plots show.
    is_probed: bool
    #: Equal for the runs that can share one adapted model, and for no others.
    group: tuple[str, str, int]
    #: Whether a run of that group needs a trajectory.
    is_recorded: bool

    @property
    def key(self) -> Key:
        return Key(self.task.name, self.arm.label, self.seed)


@dataclass
class Study:
    """Every arm on every task, with every seed."""

    #: Each task, and its model.
    tasks: dict[Task, Any]
    arms: Sequence[Arm]
    baseline: str
    seeds: list[int]
    folder: Path
    #: The text of the study's file.
    source: str | None = None

    def __post_init__(self) -> None:
        tasks, arms = self.tasks, self.arms
        if len({task.name for task in tasks}) < len(tasks):
            raise ValueError("Two data sets have one name. Give each a title of its own.")
        if len(kinds := {task.target: task.name for task in tasks}) > 1:
            found = " and ".join(f"{name} is a {kind} set" for kind, name in kinds.items())
            raise ValueError(
                f"The data sets of a study must have one kind of target, but {found}. Their "
                "scores cannot be compared: write one study for each kind."
            )
        if len({(task.protocol.unit, *task.protocol.scorers) for task in tasks}) > 1:
            raise ValueError("All data sets of a study must have the same unit and scoring.")
        self._specs: dict[tuple[str, str], ModelSpec] = {}
        self._models: dict[str, dict[str, Any]] = {arm.label: {} for arm in arms}
        self._summaries: dict[str, dict[str, str]] = {task.name: {} for task in tasks}
        for task, model in tasks.items():
            task.check_metrics(self.seeds)
            for arm in arms:
                self._add(task, arm, merge_model(model, arm.model))

    def _add(self, task: Task, arm: Arm, model: Any) -> None:
        if arm.one_bit is not None and task.target != "classification":
            raise ValueError(f"{arm.label} asks about classes, and {task.name} has none. Drop it.")
        if arm.one_bit is not None and task.protocol.unit != "bits":
            raise ValueError(f'{arm.label} spends bits, so the study needs unit = "bits".')
        if arm.per_round and task.protocol.unit == "bits":
            raise ValueError(f'The per_round of {arm.label} does not go with unit = "bits".')
        with seeded_globals(0):
            spec = model_spec(model, task.X, task.target, self.folder)
        self._specs[task.name, arm.label] = spec
        # A table's width is known only once its features are fitted; any will do for a check.
        shape: tuple[int, ...] = (2,)
        if is_images(task.X) or spec.features.form == "raw":
            row = take(task.X, slice(1))
            first = None if task.source is None else take(task.source[0], slice(1))
            shape = getattr(spec.features.prepare_all(row, row, first)[0], "shape", ())[1:]
        problem = Problem(shape, len(task.classes), 0)
        with seeded_globals(0):
            made = spec.make(problem)
            if task.source is not None:
                check_is_tunable(made)
            self._models[arm.label][task.name] = spec.describe(problem)
            _check_serves(task, arm, partial(spec.make, problem))
        self._summaries[task.name][arm.label] = spec.summary(task.X)

    def describe(self) -> dict[str, Any]:
        """Return the study as JSON."""
        return {
            "source": self.source,
            "baseline": self.baseline,
            "seeds": self.seeds,
            "datasets": {task.name: task.describe() for task in self.tasks},
            "notes": {task.name: task.note for task in self.tasks},
            "models": self._summaries,
            "strategies": {
                arm.label: {**arm.describe(), "model": self._models[arm.label]} for arm in self.arms
            },
        }

    def trials(self) -> Iterator[Trial]:
        """Yield the runs, with those that share a split side by side."""
        recorded = {arm.label for arm in self.arms if any(map(needs_trajectory, arm.by_round()))}
        for seed, task, arm in product(self.seeds, self.tasks, self.arms):
            spec = self._specs[task.name, arm.label]
            peers = [a for a in self.arms if _same(a.model, arm.model)] if task.source else [arm]
            group = (task.name, peers[0].label, seed)
            records = any(each.label in recorded for each in peers)
            yield Trial(task, arm, spec, seed, seed == self.seeds[0], group, records)


def _check_serves(task: Task, arm: Arm, make: Callable[[], Estimator]) -> None:
    """Refuse a strategy or a model that cannot serve the task's kind of target."""
    is_by_class = task.target == "classification" and "accuracy" in task.protocol.scorers.values()
    if is_by_class and model_of(make()).last.target == "regression":
        raise ValueError(
            f"The model of {arm.label} is a regressor, and the labels of {task.name} were read as "
            'classes. Set task="regress" if they are numbers, or use a classifier.'
        )
    for strategy in arm.by_round():
        is_ours = isinstance(strategy, QueryStrategy)
        # With classes, a model that does not suit a strategy fails that arm, and the others go on.
        if task.target != "classification" or (
            is_ours and task.target not in strategy.requirements().targets
        ):
            try:
                task.learner(make(), strategy, 0)._set_target(task.target)
            except (ValueError, TypeError) as error:
                raise ValueError(
                    f"{arm.label} cannot run on {task.name}, a {task.target} set. {error}"
                ) from error


def _same(model: Any, other: Any) -> bool:
    # Equality alone would take the count 1 for the share 1.0.
    return model is other or (repr(model) == repr(other) and model == other)


def as_seeds(seeds: Any) -> list[int]:
    """Return the seeds that a count or a list stands for."""
    listed = range(seeds) if is_count(seeds) else seeds
    if not (
        isinstance(listed, list | tuple | range | np.ndarray)
        and 0 < len(listed) <= MAX_SEEDS
        and all(is_whole(seed) and seed <= _LARGEST_SEED for seed in listed)
        and len(set(listed)) == len(listed)
    ):
        raise ValueError(
            f"seeds must be a count of at most {MAX_SEEDS:,}, or a list of distinct integers from "
            f"0 to 2**32 - 1, not {seeds!r}."
        )
    return [int(seed) for seed in listed]
