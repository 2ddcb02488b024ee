"""Run one arm with one seed, with the runner as the labeller."""

import copy
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from querykit import measures
from querykit._inputs.rows import copy_rows, n_rows, take, to_numpy
from querykit._inputs.types import Array, Estimator, Indices, Rows
from querykit.base import ScoreStrategy
from querykit.bench._arms import needs_trajectory
from querykit.bench._features import is_images
from querykit.bench._isolation import (
    collected_warnings,
    interrupts_kept,
    limited_threads,
    seeded_globals,
)
from querykit.bench._model_spec import Problem
from querykit.bench._record import Record
from querykit.bench._scoring import evaluate
from querykit.bench._study import Task, Trial
from querykit.learners import LowBudgetLearner, OneBitLearner
from querykit.models._pipeline import adapter_of, model_of
from querykit.models._semi import takes_unlabeled
from querykit.models._stepped import SteppedAdapter
from querykit.strategies import RandomQuery, VibrationQuery
from querykit.strategies._measures import resolve_measure

_MAX_WARNINGS = 20
#: How much of one query the report's close-up shows. None of it feeds back into a run.
_PROBED_ROWS = 1000
_TRAJECTORIES = 3
_IMAGES = 32
_IMAGE_SIDE = 64


def run_trial(trial: Trial, n_threads: int) -> Record:
    """Return the record of a whole run, or of its failure. Only an interrupt is raised."""
    try:
        with collected_warnings() as found:
            # First, since it may import torch, which the limits and the seed must then reach.
            with limited_threads(n_threads):
                simulation = _Simulation(trial)
            with limited_threads(n_threads), seeded_globals(trial.seed):
                simulation.run()
    except (Exception, SystemExit) as error:  # noqa: BLE001
        message = f"{type(error).__name__}: {error}"
        return Record(*trial.key, error=message, traceback=traceback.format_exc())
    simulation.record.warnings = list(dict.fromkeys(found))[:_MAX_WARNINGS]
    return simulation.record


@contextmanager
def _timed(row: dict[str, Any], column: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    row[column] += time.perf_counter() - start


class Split(NamedTuple):
    """A seed's split, as the model receives it."""

    #: The row of the data that each row of the pool is.
    origin: Indices
    X: Rows
    y: Array
    X_test: Rows
    y_test: Array
    #: The source's rows in a transfer study.
    X_source: Rows
    #: The latest model that was adapted on this split, under the runs that may share it.
    adapted: dict[Any, Any]


#: Arms of one seed follow each other, so each process keeps the latest split.
split_cache: dict[Any, Split] = {}


def _split_of(trial: Trial) -> Split:
    """Draw the split, and fit the model's features on its pool."""
    task, features = trial.task, trial.spec.features
    key = (task.token, features, trial.seed)
    if (found := split_cache.get(key)) is None:
        split_cache.clear()
        pool, test = task.split(trial.seed)
        source = None if task.source is None else task.source[0]
        rows = take(task.X, pool), take(task.X_test, test), source
        X, X_test, source = features.prepare_all(*rows)
        found = split_cache[key] = Split(
            pool, X, task.y[pool], X_test, task.y_test[test], source, {}
        )
    return found


class Pool:
    """The unlabelled rows. The last ones fill the gaps, so that no round copies a large array."""

    def __init__(self, X: Rows) -> None:
        self._X = X
        #: An own copy: a strategy that writes to it cannot harm another arm.
        self.rows: Rows = copy_rows(X)
        #: Where each of `rows` is in `X`.
        self.positions: Indices = np.arange(n_rows(X))

    def remove(self, chosen: Indices) -> Indices:
        """Take out some of `rows`, and return where they are in `X`."""
        removed = self.positions[chosen]
        n_left = len(self.positions) - len(chosen)
        gaps = np.sort(chosen[chosen < n_left])
        fillers = np.setdiff1d(np.arange(n_left, len(self.positions)), chosen)
        self.positions[gaps] = self.positions[fillers]
        self.positions = self.positions[:n_left]
        if isinstance(self._X, np.ndarray):
            self.rows[gaps] = self.rows[fillers]
            self.rows = self.rows[:n_left]
        else:
            self.rows = take(self._X, self.positions)
        return removed


class _Simulation:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.task, self.data = trial, trial.task, _split_of(trial)
        self.record = Record(*trial.key)
        #: The labels of the rows that were picked, in that order.
        self._read: list[Any] = []
        shape = tuple(getattr(self.data.X, "shape", ())[1:])
        self.problem = Problem(shape, len(self.task.classes), trial.seed)
        trial.spec.make(self.problem)
        trial.arm.strategy()

    def run(self) -> None:
        if self.task.protocol.unit == "bits":
            self._run_one_bit()
        elif self.task.source is not None:
            self._run_transfer(self.task.source[1])
        else:
            self._run_rounds()

    def _model(self) -> Estimator:
        with seeded_globals(self.trial.seed):
            return self.trial.spec.make(self.problem)

    def _run_rounds(self) -> None:
        data, seed, totals = self.data, self.trial.seed, self.task.totals
        model, arm = self._model(), self.trial.arm
        # The learner records what its own strategy needs, and a query may then use less.
        strategy = next(filter(needs_trajectory, arm.by_round()), arm.strategy())
        learners = [self.task.learner(model, strategy, seed)]
        if needs_trajectory(strategy) and isinstance(adapter_of(model), SteppedAdapter):
            # Recording a trajectory replaces the model's own fit by partial_fit, so the arm is
            # scored on a second model that is trained like those of the other arms.
            learners.append(self.task.learner(self._model(), RandomQuery(), seed))
        pool, is_semi = Pool(data.X), takes_unlabeled(model)
        for number, total in enumerate(totals):
            if not total:
                continue
            with self._round(number) as row:
                chosen = np.arange(total)
                if number:
                    chosen = self._query(learners[0], pool, row, total - totals[number - 1])
                picked = pool.remove(chosen)
                self._record_picks(number, picked)
                self._read += data.y[picked].tolist()
                extra = {"X_unlabeled": pool.rows} if is_semi else {}
                X, y = take(data.X, picked), data.y[picked]
                for learner in learners:
                    with self._fitting(row):
                        learner.teach(X, y, **extra)
                self._score(learners[-1], row)

    def _run_transfer(self, y_source: Array) -> None:
        """Spend each budget in one shot, on the same adapted model."""
        data, key, strategy = self.data, self.trial.group, self.trial.arm.strategy()
        # A learner records what its strategy needs.
        recorder = VibrationQuery() if self.trial.is_recorded else RandomQuery()
        with self._round(0) as row:
            if key not in data.adapted:
                fine_tuning = self.task.protocol.fine_tuning or {}
                settings = {"random_state": self.trial.seed, **fine_tuning}
                with self._fitting(row):
                    adapted = LowBudgetLearner(self._model(), recorder, **settings)
                    adapted.adapt(data.X_source, y_source, data.X)
                data.adapted.clear()
                data.adapted[key] = adapted
            self._score(data.adapted[key], row)
        for number, total in enumerate(self.task.totals[1:], 1):
            with self._round(number) as row:
                learner = copy.copy(data.adapted[key]).set_params(query_strategy=strategy)
                picked = self._query(learner, Pool(data.X), row, total)
                self._record_picks(number, picked)
                with self._fitting(row):
                    learner.teach(take(data.X, picked), data.y[picked])
                self._score(learner, row)

    def _query(self, learner: Any, pool: Pool, row: dict[str, Any], k: int) -> Indices:
        number, totals = row["round"], self.task.totals
        params = self.trial.arm.params(number)
        with _timed(row, "query_time"):
            found = learner.query(pool.rows, n_instances=k, **params)[0]
        chosen: Indices = np.atleast_1d(found) % len(pool.positions)
        if len(chosen) != k:
            raise ValueError(f"The strategy was asked for {k} rows, and chose {len(chosen)}.")
        if self.trial.is_probed and number == len(totals) - 1:
            rows = self.data.origin[pool.positions[chosen]]
            self.record.probe = _thumbnails(self.task, rows)
            try:
                with seeded_globals(0):
                    self.record.probe |= self._probe(learner, pool, chosen, params)
            except ValueError as error:
                # The strategy itself may need nothing of what failed, so its scores stand.
                warnings.warn(f"The report has no close-up of this run: {error}", stacklevel=1)
        return chosen

    def _probe(self, learner: Any, pool: Pool, chosen: Indices, params: Any) -> dict[str, Array]:
        """Return the scores of the chosen rows and a sample of the pool, and some trajectories."""
        model, target = model_of(learner), self.task.target
        strategy = self.trial.arm.strategy()
        is_own, is_values = isinstance(strategy, ScoreStrategy), target == "regression"
        has_scores = (is_own or model.offers("std")) if is_values else model.offers("proba")
        if not (model.is_ready(pool.rows) and has_scores):
            return {}
        # The pool is in random order.
        n = min(_PROBED_ROWS, len(pool.positions))
        rows = take(pool.rows, np.concatenate([np.arange(n), chosen[:_PROBED_ROWS]]))
        default, name = ("std", "standard deviation") if is_values else ("entropy", "entropy")
        measure = strategy.set_params(**params)._scorer() if is_own else resolve_measure(default)
        with model.scoring(is_threaded=False) as scorer:
            readings = measure.read(scorer, rows)
            has_stages = measure.need == "trajectory" and target == "classification"
            stages = list(scorer.stages(take(rows, slice(n)))) if has_stages else []
        scores = measure.scores(readings)
        found = {
            "measure": np.array("the strategy's measure" if is_own else name),
            "pool_scores": scores[:n],
            "chosen_scores": scores[n:],
        }
        predicted = np.asarray(learner.predict(take(rows, slice(n))))
        y = self.data.y[pool.positions[:n]]
        if target == "classification":
            found["is_right"] = predicted == y
        else:
            errors = np.abs(predicted.reshape(n, -1) - y.reshape(n, -1))
            found["errors"] = errors.mean(axis=1) if is_values else errors.sum(axis=1)
        if stages:
            trajectory = np.stack([*stages[1:], stages[0]])
            order = np.argsort(measures.vibration(trajectory))
            extremes = np.union1d(order[:_TRAJECTORIES], order[-_TRAJECTORIES:])
            found["trajectory"] = trajectory[:, extremes]
        return found

    def _run_one_bit(self) -> None:
        data, arm, (first, *budgets) = self.data, self.trial.arm, self.task.totals
        settings = {"full_share": 1.0} if arm.one_bit is None else arm.one_bit
        with self._round(0) as row:
            with self._fitting(row):
                learner = OneBitLearner(
                    self._model(),
                    take(data.X, slice(first, None)),
                    budget=0,
                    classes=self.task.classes,
                    X_training=take(data.X, slice(first)),
                    y_training=data.y[:first],
                    query_strategy=arm.strategy(),
                    **{"random_state": self.trial.seed, **settings},
                )
            self._record_picks(0, np.arange(first), guess=[None] * first)
            self._score(learner, row, bits=0, bits_spent=0.0)
        for number, budget in enumerate(budgets, 1):
            with self._round(number) as row:
                # What a round cannot spend on a whole question goes to the next.
                learner.budget = budget
                with _timed(row, "query_time"):
                    questions = learner.ask()
                picked = first + np.array([each.index for each in questions], dtype=int)
                guesses = [each.guess for each in questions]
                answers = [
                    label if guess is None else bool(label == guess)
                    for label, guess in zip(data.y[picked], guesses, strict=True)
                ]
                with self._fitting(row):
                    learner.tell(questions, answers)
                texts = [None if guess is None else str(guess) for guess in guesses]
                self._record_picks(number, picked, guess=texts)
                self._score(learner, row, bits=budget, bits_spent=float(learner.bits_spent))

    @contextmanager
    def _round(self, number: int) -> Iterator[dict[str, Any]]:
        row = {"round": number, "fit_time": 0.0, "query_time": 0.0, "score_time": 0.0}
        with interrupts_kept():
            yield row
        self.record.rounds.append(row)

    @contextmanager
    def _fitting(self, row: dict[str, Any]) -> Iterator[None]:
        """Time a fit, and keep it from depending on what the strategy has drawn."""
        seed = np.random.SeedSequence([self.trial.seed, row["round"]]).generate_state(1)[0]
        with seeded_globals(int(seed)), _timed(row, "fit_time"):
            yield

    def _score(self, learner: Any, row: dict[str, Any], **more: float) -> None:
        task, data = self.task, self.data
        with _timed(row, "score_time"):
            test = data.X_test, data.y_test
            scores = evaluate(learner, task.scorers, task.target, task.classes, *test)
            if row["round"] == len(task.totals) - 1 and task.target != "regression":
                self._count_classes(np.asarray(learner.predict(data.X_test)))
        n_labels = 0 if learner.y_training is None else len(learner.y_training)
        row.update(n_labels=n_labels, **more, **scores)

    def _count_classes(self, predicted: Array) -> None:
        data, read = self.data, np.array(self._read, self.data.y.dtype)
        is_matrix = self.task.target == "multilabel"

        def has(y: Array, label: Any) -> Array:
            return np.asarray(y[:, label] == 1 if is_matrix else y.ravel() == label)

        for label in self.task.classes.tolist():
            is_given, belongs = has(predicted, label), has(data.y_test, label)
            masks = {"pool": has(data.y, label), "test": belongs, "given": is_given}
            counts = {k: int(v.sum()) for k, v in (masks | {"right": is_given & belongs}).items()}
            is_search = len(read) and not is_matrix
            found = {"found_at": (np.flatnonzero(read == label) + 1).tolist()} if is_search else {}
            name = self.task.label_names[label] if is_matrix else label
            self.record.classes[str(name)] = counts | found

    def _record_picks(self, number: int, picked: Indices, **more: list[Any]) -> None:
        rows, ids = self.data.origin[picked], self.task.ids
        named = {} if ids is None else {"id": [str(each) for each in take(ids, rows)]}
        self.record.picks.append({"round": number, "index": rows.tolist(), **named, **more})


def _thumbnails(task: Task, rows: Indices) -> dict[str, Array]:
    """Return small copies of the first of `rows`, if they are pictures."""
    X = task.X
    if not is_images(X) or X.shape[1] not in (1, 3):
        return {}
    step = -(-max(X.shape[2:]) // _IMAGE_SIDE)
    images = to_numpy(take(X, rows[:_IMAGES]))[..., ::step, ::step]
    return {"images": images, "image_labels": task.as_text(rows[:_IMAGES])}
