"""What all learners share: how they query their strategy, and how a campaign talks to them."""

import inspect
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from querykit._inputs.errors import BadRowsError
from querykit._inputs.lazy import LazyRows, is_instance
from querykit._inputs.params import budget_to_count, check_budget, make_rng
from querykit._inputs.rows import check_same_names, lazily, loaded, n_rows, subset, take
from querykit._inputs.targets import LabelFormat, is_multilabel
from querykit._inputs.types import Array, Rows, Seed
from querykit.base import QueryStrategy
from querykit.learners._answers import Answers
from querykit.learners._modal import ask_function
from querykit.learners._one_bit_questions import Question
from querykit.models._custom import CustomAdapter
from querykit.models._pipeline import ModelOwner, PipelineAdapter
from querykit.strategies import AutoQuery

_FEW_LABELS = 100
_NOT_CURED = re.compile(
    "contains (NaN|infinity)|could not convert|Invalid parameter|label type|Negative values"
    "|unexpected argument|array with dim|solver does not support|at least two dimensions"
)
_WRAPPERS: dict[Any, str] = {
    "multilabel": "OneVsRestClassifier",
    "regression": "MultiOutputRegressor",
}
_ASKS_FOR_LABELS = re.compile("too few|not enough|more labels", re.IGNORECASE)


class Learner(ModelOwner):
    """Owns a model and its labels, and asks a strategy which rows to label next."""

    query_strategy: Callable[..., Any] | None
    random_state: Seed
    X_training: Rows
    y_training: Any

    #: Stored in a campaign's file, since full labels and bits do not mix.
    _kind = "labels"
    _way_to_labels = (
        "Store labels with teach(X, y, refit=False), and ask for more with "
        "query(pool, strategy=RandomQuery())."
    )

    @property
    def target_(self) -> str | None:
        """The kind of target."""
        return "classification"

    def _set_target(self, target: str, classes: list[Any] | None = None) -> None:
        """Declare the kind of target, and any names of several labels, or refuse it."""
        if target != self.target_:
            raise ValueError(
                f"{type(self).__name__} serves {self.target_}, not {target}. Use an ActiveLearner."
            )

    # A campaign calls the next six methods and `predict`, whatever its learner is.

    def _join(self, log: Answers, classes: list[Any] | None) -> list[Any] | None:
        """Refuse a pool or classes that do not suit. Return the classes to declare, if any."""
        check_same_names(self.X_training, log.X)
        return classes

    def _known_labels(self) -> list[Any]:
        """Return the labels that the learner knows of by itself."""
        model = self._model().last
        parts = (self.y_training, model.classes_ if model.is_fitted() else None)
        labels = (np.ravel(part).tolist() for part in parts if part is not None)
        return list(dict.fromkeys(label for part in labels for label in part))

    def _labels_from(self, log: Answers, new: dict[Question, Any]) -> dict[int, Any]:
        """Return each row's label with the `new` answers, or refuse those."""
        if any(question.guess is not None for question in new):
            raise ValueError("Only a campaign with a OneBitLearner takes answers to guesses.")
        return {question.index: label for question, label in (log.answers | new).items()}

    def _follow(self, log: Answers) -> dict[Question, Any]:
        """Take in what needs no training. Return any answers that only the learner has."""
        return {}

    def _learn(self, log: Answers) -> None:
        """Replace the labels of the pool's rows by the log's, and train unless they are those."""
        if not log.are_known(self):
            log.teach(self, **self._options_for(log))

    def _propose(
        self, log: Answers, amount: Any, params: dict[str, Any], model_free: bool
    ) -> list[Question]:
        """Return the next questions, and change nothing."""
        rows = np.flatnonzero(~log.is_closed)
        if amount is not None:
            check_budget(amount, "n")
            # The last batch of a pool is short as a matter of course.
            count = len(rows) and budget_to_count(min(amount, len(rows)), len(rows))
            params = {"n_instances": count, **params}
        if not len(rows):
            return []
        asked: Any = Untrained(self, *log.all_labeled(self)) if model_free else self
        try:
            chosen = asked.query(subset(log.X, rows), **params)[0]
        except BadRowsError as error:
            raise (error if error.is_labeled else error.at(rows[error.rows])) from None
        return [Question(row) for row in rows[np.ravel(chosen)].tolist()]

    def _options_for(self, log: Answers) -> dict[str, Any]:
        """Return the keywords of a `teach` in a campaign."""
        return {}

    def _rng(self) -> np.random.Generator:
        """Return a generator that differs between rounds, and is the same for a clone."""
        return make_rng(
            self.random_state, 0 if self.y_training is None else n_rows(self.y_training)
        )

    def _prepare(self, X: Rows) -> None:
        """Get ready to predict on these rows."""

    def _show_pool(self, pool: Rows) -> None:
        """Let a model that learns from the pool read it."""

    def _strategy(self) -> Callable[..., Any]:
        return checked_strategy(self.query_strategy)

    def _window(self, model: PipelineAdapter | None = None) -> float | None:
        """Return the epochs that the strategy needs recorded, and refuse an unsuitable model."""
        strategy = self._strategy()
        if not isinstance(strategy, QueryStrategy):
            return None
        return strategy._window_for(model or self._model())

    def _strategy_for(self, params: dict[str, Any]) -> Callable[..., Any]:
        """Return the strategy of one query, and take any that was given out of its `params`."""
        own = self._strategy()
        if "strategy" not in params or "strategy" in inspect.signature(own).parameters:
            return own
        given = params.pop("strategy")
        return own if given is None else checked_strategy(given)

    def _query(
        self,
        pool: Rows,
        args: tuple[Any, ...],
        params: dict[str, Any],
        return_metrics: bool,
        rng: Callable[[], np.random.Generator] | None = None,
    ) -> tuple[Any, ...]:
        """Do ``query``. A seeded learner seeds a strategy that is not, from `rng` or its own."""
        is_own, given = "strategy" not in params, pool
        strategy = self._strategy_for(params)
        self._show_pool(pool)
        if not isinstance(strategy, QueryStrategy):
            self._prepare(pool)
            # A function gets the user's own container, and would not know a view of ours.
            if isinstance(pool, LazyRows):
                pool = loaded(pool, "A query strategy that is a function")
            with self._failure_explained():
                indices, scores = ask_function(strategy, self, pool, args, params, return_metrics)
        else:
            # So a model that cannot train yet leaves a way to more labels.
            if is_own or strategy._needs_fit(self._model()):
                self._prepare(pool)
            if strategy.random_state is None and self.random_state is not None:
                params.setdefault("random_state", int((rng or self._rng)().integers(2**63)))
            pool = lazily(pool)
            with self._failure_explained():
                indices, scores = strategy(self, pool, *args, **params)
        # skorch's view of a Dataset gives a view again.
        is_view = isinstance(pool, LazyRows) and is_instance(given, "skorch.helper", "SliceDataset")
        rows = given[indices] if is_view else take(pool, indices)
        return (indices, rows, scores) if return_metrics else (indices, rows)

    @contextmanager
    def _failure_explained(self) -> Iterator[None]:
        """Tell a model that trained on too few labels to predict, as k-neighbours can."""
        try:
            yield
        except ValueError:
            X, model = self.X_training, self._model()
            if X is not None and model.is_ready(X) and hasattr(model.estimator, "predict"):
                with few_labels_explained(self.y_training, self._way_to_labels, model.target):
                    model.predict(take(X, slice(1)))
            raise


@dataclass(eq=False)
class Untrained(Learner):
    """Queries for a learner whose model cannot be trained on its labels yet."""

    learner: Learner
    X_training: Rows
    y_training: Any

    def query(self, X_pool: Rows, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        self.query_strategy = self.learner._strategy_for(kwargs)
        self.random_state = self.learner.random_state
        if not isinstance(self.query_strategy, QueryStrategy):
            # A function would call the model.
            self.query_strategy, kwargs = AutoQuery(), {"n_instances": kwargs.get("n_instances")}
        return self._query(X_pool, args, kwargs, False)

    def _model(self) -> PipelineAdapter:
        return replace(self.learner._model(), is_untrained=True)


def checked_strategy(strategy: Any) -> Callable[..., Any]:
    """Return a learner's ``query_strategy``, ready to call."""
    if isinstance(strategy, type) or not callable(strategy):
        raise ValueError(
            "query_strategy must be a strategy object, such as TopRank() with its "
            f"parentheses, or a function, not {strategy!r}."
        )
    if isinstance(strategy, partial) and isinstance(strategy.func, QueryStrategy):
        # modAL's way to preset n_instances.
        strategy = strategy.func._with(**strategy.keywords)
    checked: Callable[..., Any] = strategy
    return checked


@contextmanager
def few_labels_explained(y: Array, remedy: str, target: str | None = None) -> Iterator[None]:
    """Add the remedy to an error of the model's that more labels may cure.

    Libraries have no exception for this. So it is any ValueError from outside querykit while a
    class has few labels, unless it is about the settings or the cells. An adapter's own code must
    say that it lacks labels. Such an error gets the attribute ``model_message``, with its own text.
    """
    try:
        yield
    except ValueError as error:
        if "y should be a 1d array" in str(error) and target in _WRAPPERS:
            error.args = (f"{error}\nFor several outputs, wrap the model in {_WRAPPERS[target]}.",)
            raise
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        is_other = isinstance(error, TypeError) or bool(_NOT_CURED.search(str(error)))
        in_adapter = any(isinstance(each.f_locals.get("self"), CustomAdapter) for each in frames)
        if in_adapter and not _is_in("sklearn", frames[-1]):
            is_other = not _ASKS_FOR_LABELS.search(str(error))
        fewest, of_what = _fewest(y, target)
        is_other |= any(_is_in(name, frames[-1]) for name in ("querykit", "torch", "transformers"))
        if not (is_other or fewest > _FEW_LABELS):
            vars(error)["model_message"] = message = str(error).strip()
            error.args = (
                f"{message}\nThe model may need more labels: {of_what} has "
                f"{fewest}. {remedy} A Campaign does so by itself.",
            )
        raise


def _fewest(y: Any, target: str | None) -> tuple[int, str]:
    """Count the labels of whatever has the fewest, and name that."""
    if target == "regression":
        return n_rows(y), "it"
    if target == "multilabel" and is_multilabel(y):
        counts = np.ravel(LabelFormat.of(y).encode(y).sum(axis=0))
        return int(counts[counts > 0].min(initial=n_rows(y))), "the rarest label"
    return min(
        Counter(x for x in np.ravel(y).tolist() if x is not None).values()
    ), "the rarest class"


def _is_in(package: str, frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(f"{package}.")


def warn_of_forgetting(model: PipelineAdapter, y: Array, resume: bool = False) -> None:
    """Warn if a fit is about to discard training that was done outside the learner."""
    if model.last.forgets(resume, y) and not model.is_untrained:
        callers = traceback.walk_stack(inspect.currentframe())
        is_ours = [_is_in("querykit", frame) for frame, _ in callers]
        warnings.warn(
            f"This {model._name()} was fitted before the learner got it, and will now be trained "
            f"afresh on the learner's {n_rows(y)} labels alone. To keep what it knows, give the "
            "learner its rows as X_training= and y_training=, or set warm_start=True on a net, "
            "MLPClassifier or SGDClassifier that knows every class, and teach with only_new=True. "
            "To start afresh on purpose, pass clone(model).",
            stacklevel=[*is_ours, False].index(False) + 1,
        )
