"""Several models behind one adapter, which answers with their mean."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from querykit._inputs.labels import check_one_kind
from querykit._inputs.rows import n_rows, take, to_numpy
from querykit._inputs.types import Array, Estimator, Rows
from querykit.measures._stages import mean_proba
from querykit.models._adapter import reason
from querykit.models._ensembles import proba_or_votes, widened
from querykit.models._estimator import EstimatorAdapter
from querykit.models._pipeline import PipelineAdapter

NOT_MULTILABEL = (
    "Each member of a Committee must predict one label per row. For several, use an ActiveLearner."
)


class SoleClassAdapter(EstimatorAdapter):
    """Stands for a member whose labels hold one class, by the dummy that it predicts with."""

    def __init__(self, dummy: Estimator, untrained: EstimatorAdapter) -> None:
        super().__init__(dummy)
        self._untrained = untrained

    def offers(self, need: str) -> bool:
        return self._untrained.offers(need) if need == "trajectory" else super().offers(need)

    def _why_not(self, need: str) -> str | None:
        return self._untrained._why_not(need)

    def _name(self) -> str:
        return self._untrained._name()

    def predict(self, X: Rows, **params: Any) -> Array:
        return np.repeat(self.classes_, n_rows(X))


class CommitteeAdapter(EstimatorAdapter):
    """A committee. A class that a member does not know has probability 0 for that member."""

    predicts = True
    targets: tuple[str, ...] = ("classification",)

    def __init__(self, committee: Estimator, models: list[PipelineAdapter]) -> None:
        super().__init__(committee)
        self._models = models
        self._trained = [each for each in models if not isinstance(each.last, SoleClassAdapter)]
        #: The member whose features stand for the committee's.
        self.first = (self._trained or models)[0]
        self.embeds = self.first.embeds

    def is_fitted(self) -> bool:
        return any(model.is_fitted() for model in self._models)

    @property
    def classes_(self) -> Any:
        known = [model.classes_ for model in self._models]
        if any(each is None for each in known):
            return None
        known = [np.asarray(each) for each in known]
        check_one_kind(*known)
        return np.unique(np.concatenate(known))

    def offers(self, need: str) -> bool:
        if need == "trajectory":
            return all(model.offers(need) for model in self._models)
        return need in ("proba", "features", "members", "fit")

    def _why_not(self, need: str) -> str | None:
        if need == "net":
            return 'one net, not a committee. Use source="members", or query one member.'
        lacking = [model for model in self._models if not model.offers(need)]
        return reason(need, lacking[0]) if need == "trajectory" and lacking else None

    def member_proba(self, X: Rows, *, votes: bool = False, **params: Any) -> Iterator[Array]:
        classes = self._classes_given(X)
        for model in self._models:
            known, asks_votes = np.asarray(model.classes_), votes or not model.offers("proba")
            proba = proba_or_votes(model.last, model.transform(X), known, asks_votes, **params)
            yield widened(model.one_per_row(proba, X), known, classes)

    def predict_proba(self, X: Rows, **params: Any) -> Array:
        return np.ascontiguousarray(mean_proba(self.member_proba(X, **params)))

    def predict(self, X: Rows, **params: Any) -> Any:
        best = self.predict_proba(X, **params).argmax(axis=1)
        return self.classes_[best]

    @contextmanager
    def scoring(self, is_threaded: bool) -> Iterator[EstimatorAdapter]:
        with ExitStack() as stack:
            models = [stack.enter_context(model.scoring(is_threaded)) for model in self._models]
            yield type(self)(self.estimator, models)

    def embed(self, X: Rows) -> Rows:
        return self.first.embed(X)

    def perturbed_proba(self, X: Rows, perturb: Any, n_views: int, seed: int) -> list[Array]:
        views = [
            model.last.perturbed_proba(model.transform(X), perturb, n_views, seed)
            for model in self._trained
        ]
        return list(self._means(views, X, n_views + 1))

    def stages(self, X: Rows) -> Iterator[Array]:
        """Yield the members' mean for as many of their last epochs as all have recorded."""
        row = take(X, slice(0, 1))
        lengths = [sum(1 for _ in model.stages(row)) for model in self._trained]
        shortest, series = min(lengths), []
        for model, length in zip(self._trained, lengths, strict=True):
            stages = model.stages(X)
            series.append(chain([next(stages)], islice(stages, length - shortest, None)))
        return self._means(series, X, shortest)

    def _means(self, series: Iterable[Iterable[Array]], X: Rows, length: int) -> Iterator[Array]:
        """Yield the mean over all members at each step of the trained members' `series`."""
        classes, of_trained = self._classes_given(X), iter(series)
        sure = np.ones((n_rows(X), 1))
        of_all = [
            repeat(sure, length) if isinstance(model.last, SoleClassAdapter) else next(of_trained)
            for model in self._models
        ]
        for step in zip(*of_all, strict=True):
            yield mean_proba(
                widened(proba, np.asarray(model.classes_), classes)
                for proba, model in zip(step, self._models, strict=True)
            )

    def _classes_given(self, X: Rows) -> Array:
        for model in self._models:
            if model.target == "multilabel":
                raise ValueError(NOT_MULTILABEL)
            if model.classes_ is None and model.last.translates:
                # A net that was trained elsewhere shows its classes by answering.
                model.predict_proba(take(X, slice(0, 1)))
            if model.classes_ is None:
                raise ValueError(
                    f"A committee matches its members by label, and {model._name()} has no "
                    "classes_. Set that attribute in its fit."
                )
        classes: Array = self.classes_
        return classes


class RegressorsAdapter(CommitteeAdapter):
    """A committee of regressors."""

    targets = ("regression",)
    classes_ = None
    has_own_std = False

    def offers(self, need: str) -> bool:
        return need == "std" or (need != "proba" and super().offers(need))

    def member_predict(self, X: Rows, **params: Any) -> Iterator[Array]:
        return _alike(model.last.predict(model.transform(X), **params) for model in self._models)

    def predict(self, X: Rows, **params: Any) -> Any:
        return np.mean(list(self.member_predict(X, **params)), axis=0)

    def _means(self, series: Iterable[Iterable[Array]], X: Rows, length: int) -> Iterator[Array]:
        return (np.mean(list(_alike(step)), axis=0) for step in zip(*series, strict=True))


def _alike(predictions: Iterable[Any]) -> Iterator[Array]:
    """Yield the members' values in one shape, which is flat for one output."""
    shape = None
    for values in map(to_numpy, predictions):
        flat = values[:, 0] if values.shape[1:] == (1,) else values
        if flat.shape != (shape := shape or flat.shape):
            raise ValueError(
                f"The members predict arrays of shape {shape} and {flat.shape}. Teach them all the "
                "same targets."
            )
        yield flat
