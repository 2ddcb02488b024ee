"""The adapter of a model's last step: an estimator, and what querykit knows of its latest fit."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier, MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from querykit._inputs.labels import as_labels, narrow
from querykit._inputs.params import is_count
from querykit._inputs.rows import n_rows, take, to_numpy
from querykit._inputs.targets import are_probabilities, guess_target, is_multilabel
from querykit._inputs.types import Array, Estimator, Rows
from querykit.measures._values import streamed_std
from querykit.models._adapter import NEEDS, ModelAdapter, refusal
from querykit.models._ensembles import (
    MAY_BE_GAUSSIAN,
    ensemble_members,
    ensemble_values,
    is_ensemble,
    summing_to_1,
)
from querykit.models._multilabel import label_answers, label_models, shows_multilabel
from querykit.models._snapshots import DEFAULT_MEMORY_LIMIT
from querykit.models._window import DEFAULT_WINDOW, window_length, window_start


@dataclass(frozen=True)
class FitOptions:
    """How to train, beyond the estimator's own settings."""

    #: The epochs to keep as a trajectory, if any.
    window: float | None = None
    memory_limit: int = DEFAULT_MEMORY_LIMIT
    #: Let a net go on from its present weights, as with ``warm_start``.
    resume: bool = False
    #: Do without skorch's default validation split.
    use_all_labels: bool = False
    #: Seed for a net, which has no ``random_state`` of its own.
    seed: int | None = None
    #: For a semi-supervised estimator: None and NaN mark unlabelled rows, and -1 is a label.
    only_blanks_are_missing: bool = False
    #: The kind of target, where the owner of the labels knows it.
    target: str | None = None
    #: The columns of several labels differ from those of the present fit, so it cannot go on.
    has_new_columns: bool = False


@dataclass(frozen=True)
class FineTuning:
    """The parameters of :class:`LowBudgetLearner` that have these names."""

    max_epochs: int
    lr: float
    decay_every: int
    batch_size: int
    weight_decay: float

    def __post_init__(self) -> None:
        for name in ("max_epochs", "decay_every", "batch_size"):
            if not is_count(value := getattr(self, name)):
                raise ValueError(f"{name} must be an integer of at least 1, not {value!r}.")
        for name in ("lr", "weight_decay"):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) < inf):
                raise ValueError(f"{name} must be a number of at least 0, not {value!r}.")


class EstimatorAdapter(ModelAdapter):
    """An ordinary estimator. Subclasses make up for what other kinds of model lack."""

    #: Whether :meth:`embed` differs from the input.
    embeds = False
    #: Whether every fit must go through :meth:`train`, which translates the labels.
    translates = False
    #: Whether predictions must go through the adapter too.
    predicts = False
    #: Whether recording epochs leaves the training as it would have been.
    records_freely = False
    #: Whether it is frozen, or a user's adapter, whose own ``fit`` decides what to keep.
    keeps_fit = False
    #: Whether it is a pool model that has read a pool, and whether it needs no label to predict.
    has_kernel = knows_classes = False
    #: Whether its own ``predict_proba`` has shape (n, 2, L), as that of skorch has for L labels.
    splits_labels = False
    #: Whether its features mean something before any fit, and more than the rows do.
    is_pretrained = False

    def __init__(self, estimator: Estimator, window: float | None = None) -> None:
        self.estimator = estimator
        self.window = DEFAULT_WINDOW if window is None else window

    def _name(self) -> str:
        return type(self.estimator).__name__

    def offers(self, need: str) -> bool:
        estimator = self.estimator
        if need == "members":
            return is_ensemble(estimator)
        if need == "std":
            return self.has_own_std or (self.is_regressor and self.offers("members"))
        if need in ("proba", "decision") and self._has_one_per_label:
            estimator = label_models(estimator)[0]
        elif need == "decision" and type(estimator) is MultiOutputClassifier:
            estimator = estimator.estimator
        method = (NEEDS[need].for_values if self.is_regressor else None) or NEEDS[need].method
        return need in ("features", "fit") or (method is not None and hasattr(estimator, method))

    @property
    def is_regressor(self) -> bool:
        estimator = self.estimator
        if isinstance(estimator, RegressorMixin | ClassifierMixin):
            return isinstance(estimator, RegressorMixin)
        if hasattr(estimator, "learner_list"):
            # modAL's committees have no mixin.
            return not hasattr(estimator, "vote_proba")
        return isinstance(estimator, BaseEstimator) and is_regressor(estimator)

    @property
    def is_classifier(self) -> bool:
        estimator = self.estimator
        return not self.is_regressor and (
            isinstance(estimator, ClassifierMixin) or any(map(self.offers, ("proba", "decision")))
        )

    @property
    def targets(self) -> tuple[str, ...]:
        """The kinds of target that it is known to take, the usual one first."""
        estimator = self.estimator
        if not self.is_classifier:
            return ("regression",) if self.is_regressor else ()
        if isinstance(estimator, MultiOutputClassifier | ClassifierChain):
            return ("multilabel",)
        # Only scikit-learn's own tags are kept up, and a wrapper's do not follow the model inside.
        is_known = type(estimator).__module__.startswith("sklearn.")
        if is_known and not (hasattr(estimator, "estimator") or hasattr(estimator, "estimators")):
            tags = get_tags(estimator)
            if not (tags.target_tags.multi_output or tags.classifier_tags.multi_label):
                return ("classification",)
        return "classification", "multilabel"

    @property
    def fitted_targets(self) -> tuple[str, ...]:
        """Those of `targets` that its present fit, if any, may be of."""
        if not (self.is_classifier and len(self.targets) > 1 and self.is_fitted()):
            return self.targets
        return ("multilabel",) if shows_multilabel(self.estimator) else self.targets[:1]

    @property
    def target(self) -> str | None:
        return next(iter(self.fitted_targets), None)

    def target_of(self, y: Any, marker: Any = None) -> str | None:
        """Return the kind of target that these labels are for this model, if that can be told."""
        targets = self.targets
        if not targets:
            # It may take sets, sequences or rows of integers as they are.
            if sparse.issparse(y):
                return "multilabel"
            is_whole = to_numpy(y).dtype.kind in "iu"
            return None if is_whole or guess_target(y, marker) != "regression" else "regression"
        has_names = sparse.issparse(y) or (is_multilabel(y) and to_numpy(y).dtype == object)
        if targets[0] == "regression":
            if "multilabel" in targets and has_names:
                return "multilabel"
            is_soft = "classification" in targets and are_probabilities(y)
            return "classification" if is_soft else "regression"
        if has_names or targets == ("multilabel",):
            return "multilabel"
        if "multilabel" not in targets or to_numpy(y).shape[1:] in ((), (1,)):
            return "classification" if not is_multilabel(y, marker) or self.embeds else "multilabel"
        return "classification" if self.takes_one_hot and are_probabilities(y) else "multilabel"

    @property
    def takes_one_hot(self) -> bool:
        """Whether rows of labels that add up to 1 may stand for one class each, as in Keras."""
        return not type(self.estimator).__module__.startswith(("sklearn.", "xgboost.", "querykit."))

    @property
    def has_prior(self) -> bool:
        """Whether it answers before any fit, which says nothing about the rows."""
        processes = sys.modules.get("sklearn.gaussian_process")
        return processes is not None and isinstance(
            self.estimator, processes.GaussianProcessRegressor
        )

    def _why_not(self, need: str) -> str | None:
        wrappers = (OneVsRestClassifier, MultiOutputClassifier, ClassifierChain)
        if need != "proba" or not isinstance(self.estimator, wrappers):
            return None
        return (
            f'probabilities, and {self._name()} has no predict_proba. Use measure="margin", which '
            "works on a decision_function, or wrap the classifier inside it in "
            "CalibratedClassifierCV."
        )

    def is_fitted(self) -> bool:
        """Tell whether the estimator shows signs of a fit. One that keeps no state shows none."""
        is_plain = isinstance(self.estimator, BaseEstimator) and hasattr(self.estimator, "fit")
        if self.has_prior or not is_plain:
            return any(name.endswith("_") for name in getattr(self.estimator, "__dict__", ()))
        try:
            check_is_fitted(self.estimator)
        except NotFittedError:
            return False
        return True

    @property
    def classes_(self) -> Any:
        return getattr(self.estimator, "classes_", None)

    @property
    def is_warm(self) -> bool:
        """Whether the next fit goes on from the present one."""
        is_set = getattr(self.estimator, "warm_start", False) is True and not self.keeps_fit
        return is_set and not isinstance(self.estimator, FrozenEstimator) and self.is_fitted()

    @property
    def resumes(self) -> bool:
        """Whether a fit with ``resume`` does so."""
        return self.is_warm

    def forgets(self, resume: bool, y: Array | None = None) -> bool:
        """Tell whether the next fit, on the labels `y`, discards a present one."""
        goes_on = (self.is_warm or (resume and self.resumes)) and (y is None or self.can_go_on(y))
        if goes_on or self.keeps_fit or not self.is_fitted():
            return False
        # A stateless estimator's clone looks fitted too.
        return not EstimatorAdapter(clone(self.estimator, safe=False)).is_fitted()

    def can_go_on(self, y: Array) -> bool:
        """Tell whether a warm start, if there is one, can take the classes of `y`."""
        is_bound = self.is_warm and y.ndim == 1 and self.classes_ is not None
        return not is_bound or self.translates or set(y.tolist()) == set(self.classes_)

    def train(self, X: Rows, y: Array, options: FitOptions, **params: Any) -> "EstimatorAdapter":
        """Train the estimator in place, and return the adapter that describes it now."""
        self.estimator.fit(X, y, **params)
        return type(self)(self.estimator, options.window)

    def before_fit(self) -> "EstimatorAdapter":
        """Return what gives the features while there are no labels to train on."""
        return EstimatorAdapter(None)

    def weights_kept(self, resume: bool) -> AbstractContextManager[None]:
        """If the block raises, undo what its fits changed inside the estimator's attributes."""
        return nullcontext()

    @contextmanager
    def scoring(self, is_threaded: bool) -> Iterator["EstimatorAdapter"]:
        """Yield an adapter to score a pool with, from several threads if `is_threaded`."""
        yield self

    def predict_proba(self, X: Rows, **params: Any) -> Any:
        if self._has_one_per_label and not params:
            return label_answers(self.estimator, "predict_proba", X)
        proba = self.estimator.predict_proba(X, **params)
        return summing_to_1(proba) if isinstance(self.estimator, MAY_BE_GAUSSIAN) else proba

    def decision_function(self, X: Rows) -> Any:
        if self._has_one_per_label:
            return label_answers(self.estimator, "decision_function", X)
        return self.estimator.decision_function(X)

    @property
    def _has_one_per_label(self) -> bool:
        is_plain = type(self.estimator) in (OneVsRestClassifier, MultiOutputClassifier)
        return is_plain and shows_multilabel(self.estimator)

    def predict(self, X: Rows, **params: Any) -> Any:
        return self.estimator.predict(X, **params)

    def score(self, X: Rows, y: Any, **params: Any) -> Any:
        if self.is_regressor:
            return r2_score(to_numpy(y), self.predict(X), **params)
        return accuracy_score(narrow(as_labels(y, n_rows(X))), self.predict(X), **params)

    def member_proba(self, X: Rows, *, votes: bool = False) -> Iterator[Array]:
        """Yield each member's probabilities or, if `votes`, 1 for the class that it predicts."""
        return ensemble_members(self.estimator, X, votes=votes)

    @property
    def has_own_std(self) -> bool:
        """Whether its ``predict`` takes ``return_std``, or that of its model for each output."""
        estimator = self.estimator
        inner = estimator.estimator if isinstance(estimator, MultiOutputRegressor) else estimator
        predict = getattr(inner, "predict", None)
        return inspect.ismethod(predict) and "return_std" in inspect.signature(predict).parameters

    def predict_std(self, X: Rows) -> Array:
        if not self.has_own_std:
            return streamed_std(self.member_predict(X))
        if isinstance(self.estimator, MultiOutputRegressor):
            each = [model.predict(X, return_std=True)[1] for model in self.estimator.estimators_]
            return np.column_stack(each)
        return to_numpy(self.estimator.predict(X, return_std=True)[1])

    def member_predict(self, X: Rows) -> Iterator[Array]:
        return ensemble_values(self.estimator, X)

    def perturbed_proba(self, X: Rows, perturb: Any, n_views: int, seed: int) -> list[Array]:
        """Return the probabilities of the rows, and of `n_views` perturbed copies of them."""
        raise refusal("Consistency", "net", self)

    @property
    def has_late_epochs(self) -> bool:
        """Whether :meth:`late_epochs` has anything to give."""
        return EstimatorAdapter.offers(self, "trajectory")

    @property
    def _output_method(self) -> str:
        """What a trajectory follows: the probabilities, or a regressor's values."""
        return "predict" if self.is_regressor else "predict_proba"

    def _all_epochs(self, X: Rows) -> Iterator[Array]:
        # Boosting's regressors yield one array, which they go on adding to.
        return map(np.array, getattr(self.estimator, f"staged_{self._output_method}")(X))

    def late_epochs(self, X: Rows) -> Iterator[Array]:
        """Yield the probabilities after the late epochs that there are, however few."""
        n_epochs = self._count_epochs(X)
        start = n_epochs - window_length(self.window, n_epochs)
        return islice(self._all_epochs(X), start, None)

    def stages(self, X: Rows) -> Iterator[Array]:
        """Yield the probabilities after the last epoch, then after the window's other epochs."""
        n_epochs = self._count_epochs(X)
        start = window_start(self.window, n_epochs)
        yield getattr(self.estimator, self._output_method)(X)
        yield from islice(self._all_epochs(X), start, n_epochs - 1)

    def _count_epochs(self, X: Rows) -> int:
        return sum(1 for _ in self._all_epochs(take(X, slice(0, 1))))

    def no_trajectory(self) -> ValueError:
        """Return the error for a model whose present weights were reached unrecorded."""
        return ValueError(
            f"This {self._name()} has no trajectory: its latest epochs were not recorded. To "
            "record them, set learner.query_strategy to this strategy and call learner.refit() "
            "(or a LowBudgetLearner's adapt)"
            + ("." if self.is_regressor else ", or train it inside TrajectoryClassifier(model).")
        )
