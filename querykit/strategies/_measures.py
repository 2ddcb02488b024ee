"""Measures as strategies use them: what to ask of the model, chunk by chunk."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from querykit import measures
from querykit._inputs.errors import nearest
from querykit._inputs.params import check_count, make_rng
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array, Rows, Scores
from querykit._query import MARGIN, Measure, model_margin
from querykit.measures._disagreement import (
    DEFAULT_PASSES,
    Members,
    streamed_bald,
    streamed_consensus_entropy,
    streamed_max_disagreement,
    streamed_vote_entropy,
)
from querykit.measures._labels import check_combine, check_label_proba, staged_label_vibration
from querykit.measures._stages import Stages, mean_proba
from querykit.measures._uncertainty import check_proba
from querykit.measures._values import per_row, staged_value_vibration, streamed_std
from querykit.measures._vibration import check_vibration_params, fuse, staged_both, staged_vibration
from querykit.models._pipeline import PipelineAdapter

MeasureLike: TypeAlias = "str | Callable[..., Any] | Consistency"
#: What each source of disagreement needs. A module may call dropout as a function, which only
#: a pass shows, so any net is tried if dropout is asked for by name.
_SOURCES: dict[str, str | tuple[str, ...]] = {
    "auto": ("members", "dropout", "trajectory"),
    "members": "members",
    "dropout": "net",
    "trajectory": "trajectory",
}


@dataclass(frozen=True)
class Consistency:
    """A strategy's `measure`: :func:`~querykit.measures.consistency` over random perturbations.

    ``measure="consistency"`` stands for ``Consistency()``. The model must be a skorch net, or a
    Pipeline that ends in one.

    Parameters
    ----------
    perturb : callable or list of callables, optional
        From a batch tensor to a batch tensor. The default is the net's own `perturb`.
    n_views : int, default=10
        How many perturbed copies of each row are predicted, beside the row itself.
    random_state : int, default=0
        Seed for the perturbations.
    """

    perturb: Any = None
    n_views: int = 10
    random_state: int = 0

    def __post_init__(self) -> None:
        check_count(self.n_views, "n_views")

    def _read(self, model: PipelineAdapter, rows: Rows) -> Array:
        seed = int(make_rng(self.random_state).integers(2**63))
        views = model.last.perturbed_proba(model.transform(rows), self.perturb, self.n_views, seed)
        return measures.consistency(views)


def disagreement(
    function: Callable[[Members], Scores],
    source: str = "auto",
    n_passes: int = DEFAULT_PASSES,
    seed: int = 0,
    *,
    votes: bool = False,
) -> Measure:
    """Return a function of the members, dropout passes or epochs. :class:`Bald` explains these.

    With `votes`, members are asked to ``predict``, which need not give their likeliest class.
    """
    members = partial(_members, source, n_passes, seed, votes)
    need = _need_of(source, n_passes)
    return Measure(lambda model, rows: function(partial(members, model, rows)), need)


def _need_of(source: str, n_passes: int) -> str | tuple[str, ...]:
    if not (isinstance(source, str) and source in _SOURCES):
        raise ValueError(f"source cannot be {source!r}.{nearest(source, _SOURCES)}")
    check_count(n_passes, "n_passes", least=2)
    return _SOURCES[source]


def _members(
    source: str, n_passes: int, seed: int, votes: bool, model: Any, rows: Rows
) -> Iterable[Array]:
    found = source if source != "auto" else next(filter(model.offers, _SOURCES[source]))
    if found == "members" and model.target == "regression":
        yield from model.member_predict(rows)
    elif found == "members":
        yield from model.member_proba(rows, votes=votes)
    elif found == "dropout":
        yield from model.last.dropout_passes(model.transform(rows), n_passes, seed)
    else:
        yield from model.stages(rows)


def _of_proba(function: Callable[[Array], Scores]) -> Measure:
    return Measure(lambda model, rows: function(model.predict_proba(rows)))


def _serving(**by_target: Measure) -> Measure:
    """Return the measure that reads a model by the one given for its kind of target."""
    return Measure(
        lambda model, rows: by_target[model.target].read(model, rows),
        next(iter(by_target.values())).need,
        targets=frozenset(by_target),
        regression_need=by_target["regression"].need if "regression" in by_target else None,
    )


def _spread(source: str = "auto", n_passes: int = DEFAULT_PASSES, seed: int = 0) -> Measure:
    def read(model: PipelineAdapter, rows: Rows) -> Scores:
        return per_row(
            streamed_std(_members(source, n_passes, seed, False, model, rows)), model.scales
        )

    return Measure(read, _need_of(source, n_passes))


def _std() -> Measure:
    spread = _spread()

    def read(model: PipelineAdapter, rows: Rows) -> Scores:
        if not model.offers("std"):
            return spread.read(model, rows)
        std = model.predict_std(rows)
        # Some models give one deviation for all outputs.
        return per_row(std, model.scales if std.ndim > 1 else None)

    return Measure(read, ("std", *spread.need))


def _label_entropy(combine: str = "mean") -> Measure:
    check_combine(combine)
    return _of_proba(partial(measures.label_entropy, combine=combine))


def _margin(bounded: bool = False, combine: str = "mean") -> Measure:
    check_combine(combine)
    return Measure(partial(model_margin, bounded=bounded, combine=combine), MARGIN)


def _label_vibration(mu: float, n_frequencies: int | None, combine: str = "mean") -> Measure:
    check_vibration_params(mu, n_frequencies)
    check_combine(combine)
    return _of_stages(lambda stages: staged_label_vibration(stages, mu, n_frequencies, combine))


def _value_vibration(n_frequencies: int | None) -> Measure:
    check_vibration_params(0, n_frequencies)

    def read(model: PipelineAdapter, rows: Rows) -> Scores:
        return per_row(staged_value_vibration(model.stages(rows), n_frequencies), model.scales)

    return Measure(read, "trajectory")


def _of_stages(function: Callable[[Stages], Array], **pool_wide: Any) -> Measure:
    return Measure(lambda model, rows: function(model.stages(rows)), "trajectory", **pool_wide)


def _vibration(mu: float, n_frequencies: int | None, flips: bool = False) -> Measure:
    check_vibration_params(mu, n_frequencies)
    return _of_stages(partial(staged_vibration, mu=mu, n_frequencies=n_frequencies, flips=flips))


def _fused(mu: float, n_frequencies: int | None, alpha: float) -> Measure:
    check_vibration_params(mu, n_frequencies, alpha)
    return _of_stages(
        partial(staged_both, mu=mu, n_frequencies=n_frequencies),
        summarise=lambda readings: np.stack([readings.min(axis=0), readings.max(axis=0)]),
        finish=lambda readings, ends: fuse(readings, ends, alpha),
    )


def _users_own(function: Callable[..., Any]) -> Measure:
    """Show the function the whole pool at once, since it may compare rows with each other."""
    try:
        reads_epochs = list(inspect.signature(function).parameters)[:1] == ["trajectory"]
    except ValueError:
        # Some compiled functions publish no signature.
        reads_epochs = False

    def read(model: PipelineAdapter, rows: Rows) -> Array:
        check = check_label_proba if model.target == "multilabel" else check_proba
        if not reads_epochs:
            return check(model.predict_proba(rows))
        return np.stack(list(map(check, model.staged_predict_proba(rows))), axis=1)

    def finish(readings: Array, summary: None) -> Scores:
        scores = to_numpy(function(readings.swapaxes(0, 1) if reads_epochs else readings.copy()))
        if scores.shape != (len(readings),):
            raise ValueError(
                f"A measure must return one score per row, and this one returned shape "
                f"{scores.shape} for {len(readings)} rows."
            )
        return scores.astype(np.float64)

    need = "trajectory" if reads_epochs else "proba"
    return Measure(read, need, finish, targets=frozenset({"classification", "multilabel"}))


#: For each function of `measures`, what builds its chunked form from its keyword arguments.
_BUILDERS: dict[str, Callable[..., Measure]] = {
    # The entropy of a normal distribution grows with its standard deviation alone.
    "entropy": lambda: _serving(
        classification=_of_proba(measures.entropy), multilabel=_label_entropy(), regression=_std()
    ),
    "margin": lambda bounded: _serving(classification=_margin(bounded), multilabel=_margin()),
    "least_confidence": lambda: _serving(
        classification=_of_proba(measures.least_confidence),
        multilabel=_of_proba(lambda proba: measures.label_margin(proba) / 2),
    ),
    "consistency": lambda: Measure(Consistency()._read),
    "vibration": lambda mu, n_frequencies: _serving(
        classification=_vibration(mu, n_frequencies),
        multilabel=_label_vibration(mu, n_frequencies),
        regression=_value_vibration(n_frequencies),
    ),
    "flip_vibration": partial(_vibration, flips=True),
    "fused_vibration": _fused,
    "mean_margin": partial(_of_stages, lambda stages: measures.margin(mean_proba(stages))),
    "mean_least_confidence": partial(
        _of_stages, lambda stages: measures.least_confidence(mean_proba(stages))
    ),
    "vote_entropy": partial(disagreement, streamed_vote_entropy, votes=True),
    "consensus_entropy": partial(disagreement, streamed_consensus_entropy),
    "max_disagreement": partial(disagreement, streamed_max_disagreement),
    "bald": partial(disagreement, streamed_bald),
    "label_entropy": lambda **settings: _serving(multilabel=_label_entropy(**settings)),
    "label_margin": lambda **settings: _serving(multilabel=_margin(**settings)),
    "label_vibration": lambda **settings: _serving(multilabel=_label_vibration(**settings)),
    "spread": lambda **settings: _serving(regression=_spread(**settings)),
    "value_vibration": lambda **settings: _serving(regression=_value_vibration(**settings)),
    # The model gives this one itself, so `measures` has no function for it.
    "std": lambda: _serving(regression=_std()),
}
_HIGHEST_LABEL = {f"max_{name}": f"label_{name}" for name in ("entropy", "margin", "vibration")}


def resolve_measure(measure: MeasureLike, *, as_weight: bool = False, **settings: Any) -> Measure:
    """Return the measure for a name, a function of `measures` (or its partial), or any callable.

    `as_weight` asks for the form that rows are weighted or drawn by.
    """
    if isinstance(measure, Consistency):
        return Measure(measure._read)
    if isinstance(measure, str) and measure in _HIGHEST_LABEL:
        return resolve_measure(_HIGHEST_LABEL[measure], combine="max")
    if isinstance(measure, str) and measure in _BUILDERS:
        defaults = getattr(getattr(measures, measure, None), "__kwdefaults__", None) or {}
        bounded = {"bounded": as_weight} if measure == "margin" else {}
        return _BUILDERS[measure](**{**defaults, **settings, **bounded})
    if not callable(measure):
        hint = nearest(measure, _BUILDERS | _HIGHEST_LABEL)
        raise ValueError(f"measure must be a function or a measure's name, not {measure!r}.{hint}")
    function, keywords = measure, {}
    if isinstance(measure, partial) and not measure.args:
        function, keywords = measure.func, measure.keywords
    name = getattr(function, "__name__", "")
    if name in _BUILDERS and function is getattr(measures, name, None):
        return resolve_measure(name, as_weight=as_weight, **keywords)
    return _users_own(measure)
