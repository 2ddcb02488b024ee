"""What a committee does to its members, beyond calling their methods."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from querykit._inputs.concat import concat
from querykit._inputs.labels import concat_labels
from querykit._inputs.params import make_rng
from querykit._inputs.rows import take, to_numpy
from querykit._inputs.types import Array, Rows, Seed
from querykit.learners._active import ActiveLearner
from querykit.models._committee import NOT_MULTILABEL, SoleClassAdapter
from querykit.models._pipeline import PipelineAdapter, split_pipeline
from querykit.models._rollback import rolled_back_on_error
from querykit.strategies import VibrationQuery


def checked_members(learners: Any, target: str) -> list[ActiveLearner]:
    """Return the learners as a list, and refuse any that could not form a committee."""
    if not (isinstance(learners, list | tuple) and len(learners) > 1):
        raise ValueError(f"A committee needs a list of at least two learners, not {learners!r}.")
    for member in learners:
        if not isinstance(member, ActiveLearner):
            raise ValueError(
                "A committee's members are querykit's ActiveLearner, not "
                f"{type(member).__module__}.{type(member).__name__}. Pass "
                "querykit.ActiveLearner(estimator) for each."
            )
        adapter = member._model().last
        if target == "classification" and not adapter.is_classifier:
            raise ValueError(
                f"A committee votes on classes, and {adapter._name()} is no classifier. For "
                "regressors, use CommitteeRegressor."
            )
        if (
            target == "regression"
            and adapter.is_classifier
            and member.estimator is not member._default
        ):
            raise ValueError(
                f"A CommitteeRegressor averages numbers, and {adapter._name()} is a classifier. "
                "For classifiers, use Committee."
            )
    if len({id(split_pipeline(member.estimator)[1]) for member in learners}) < len(learners):
        raise ValueError(
            "Two members share one estimator, so they could never disagree. Give each its own, "
            "for example with sklearn.base.clone."
        )
    for member in learners if target == "regression" else ():
        member._set_target(target)
    return learners if isinstance(learners, list) else list(learners)


def voting_model(member: ActiveLearner) -> PipelineAdapter:
    """Return the model that the member predicts with."""
    model, sole = member._model(), member._sole_class
    return model if sole is None else PipelineAdapter([], SoleClassAdapter(sole, model.last))


def is_unrecorded(member: ActiveLearner) -> bool:
    """Tell a member that trained on its labels without keeping a trajectory."""
    if member.X_training is None or not member._has_model():
        return False
    try:
        next(member._model().stages(take(member.X_training, slice(0, 1))))
    except ValueError:
        return True
    return False


@contextmanager
def training_together(
    members: list[ActiveLearner], seed: Seed, *, records: bool, resume: bool = False
) -> Iterator[None]:
    """Let the members train as a committee's. If the block raises, all are put back as they were.

    For that long, they have seeds that differ and, if `records`, a strategy that reads epochs.
    """
    with ExitStack() as stack:
        own = [(member.query_strategy, member.random_state) for member in members]
        for member in members:
            stack.enter_context(rolled_back_on_error(member))
            stack.enter_context(member._model().last.weights_kept(resume))
        for member, lent in zip(members, _seeds([state for _, state in own], seed), strict=True):
            member.random_state = lent
            if records:
                member.query_strategy = VibrationQuery()
        yield
        for member, settings in zip(members, own, strict=True):
            member.query_strategy, member.random_state = settings


def _seeds(own: list[Seed], shared: Seed) -> Iterator[Seed]:
    for place, seed in enumerate(own):
        if seed is None and shared is not None:
            yield int(make_rng(shared, place).integers(2**63))
        elif isinstance(seed, Integral) and seed in own[:place]:
            # Equal seeds would draw equal bootstrap samples and equal initial weights.
            yield int(make_rng(seed, place).integers(2**63))
        else:
            yield seed


def union(parts: list[tuple[Rows, Array]]) -> tuple[Rows, Array]:
    """Return each labelled row as often as it occurs in the part that has it most."""
    if any(sparse.issparse(labels) for _, labels in parts):
        raise ValueError(NOT_MULTILABEL)
    X = reduce(concat, [rows for rows, _ in parts])
    y = reduce(concat_labels, [labels for _, labels in parts])
    keys = list(zip(_keys(X), _keys(y), strict=True))
    first: dict[Hashable, int] = {}
    start = 0
    for _, labels in parts:
        seen: Counter[Hashable] = Counter()
        for place in range(start, start + len(labels)):
            seen[keys[place]] += 1
            first.setdefault((keys[place], seen[keys[place]]), place)
        start += len(labels)
    places = np.fromiter(first.values(), np.intp)
    return take(X, places), y[places]


def _keys(X: Rows) -> list[Hashable]:
    """Return a value for each row that equal rows share."""
    if sparse.issparse(X):
        lists = X.tolil()
        return list(zip(map(tuple, lists.rows), map(tuple, lists.data), strict=True))
    if isinstance(X, Mapping):
        return list(zip(*map(_keys, X.values()), strict=True))
    rows = map(to_numpy, X if isinstance(X, list | tuple) else to_numpy(X))
    return [repr(row.tolist()) if row.dtype == object else row.tobytes() for row in rows]
