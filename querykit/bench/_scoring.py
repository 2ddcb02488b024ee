"""Score a learner on the test rows, also while it has not met every class."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils.metaestimators import available_if

from querykit._inputs.rows import n_rows
from querykit._inputs.types import Array, Rows
from querykit.bench._settings import check_name

#: The metrics of which less is better. scikit-learn's own names stand for their negatives.
ERRORS = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
#: The model's methods that each metric reads, in order of preference.
_OF_RANKS = {
    "average_precision": ("decision_function", "predict_proba"),
    "roc_auc": ("predict_proba", "decision_function"),
}
#: The metrics whose value depends on which class is positive.
_ONE_SIDED = ("f1", "precision", "recall", "jaccard", "average_precision")


class _OverAllClasses(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A learner with one column per class of the data, as scorers expect."""

    def __init__(self, learner: Any, classes: Array) -> None:
        self.learner = learner
        self.classes = self.classes_ = classes

    def predict(self, X: Rows) -> Any:
        return self.learner.predict(X)

    @available_if(lambda self: hasattr(self.learner, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Rows) -> Array:
        return self._widen(self.learner.predict_proba(X), 0.0)

    @available_if(lambda self: hasattr(self.learner, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Rows) -> Array:
        is_untrained = len(self.learner.classes_) == 1
        values = np.zeros((n_rows(X), 1)) if is_untrained else self.learner.decision_function(X)
        if values.ndim == 1:
            values = np.column_stack([-values, values])
        values = self._widen(values, values.min() - 1)
        return values[:, 1] if len(self.classes) == 2 else values

    def _widen(self, columns: Array, fill: float) -> Array:
        wide = np.full((len(columns), len(self.classes)), fill, dtype=columns.dtype)
        wide[:, np.searchsorted(self.classes, self.learner.classes_)] = columns
        return wide


class _OverAllLabels(_OverAllClasses):
    """A multi-label learner. Scorers would take two labels for two classes, and drop a column."""

    def __init__(self, learner: Any, classes: Array) -> None:
        super().__init__(learner, classes)
        self.classes_ = np.tile([0, 1], (len(classes), 1))

    @available_if(lambda self: hasattr(self.learner, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Rows) -> Any:
        return self.learner.decision_function(X)

    def _widen(self, columns: Array, fill: float) -> Array:
        return columns


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A learner that scorers take for a regressor, whatever tags its model has."""

    def __init__(self, learner: Any) -> None:
        self.learner = learner

    def predict(self, X: Rows, **params: Any) -> Any:
        return self.learner.predict(X, **params)


def scorers_for(
    scoring: Mapping[str, Any], target: str, classes: Array, pos_label: Any
) -> tuple[dict[str, Any], str]:
    """Return scorers that take these classes, and a sentence on how they treat them."""
    labels = classes.tolist()
    names = [each for each in scoring.values() if isinstance(each, str)]
    if target != "regression":
        for name in ERRORS.keys() & names:
            raise ValueError(
                f"{name} scores numbers, and this is a {target} set. Choose another metric, or "
                'set task="regress" if the labels are numbers.'
            )
    if target != "classification":
        scorers = {k: _plain_scorer(v) if isinstance(v, str) else v for k, v in scoring.items()}
        is_macro = any(name.endswith("_macro") or name in _ONE_SIDED for name in names)
        note = "A macro average is over all labels. One that no test row has counts as 0."
        return scorers, note if is_macro else ""
    one_sided = [name for name in names if name in _ONE_SIDED]
    if pos_label is not None:
        check_name(pos_label, labels, "pos_label")
        if len(labels) > 2 or not one_sided:
            raise ValueError(
                f"pos_label needs two classes, and one of {list(_ONE_SIDED)} as scoring. "
                f"This study has {len(labels)} classes and scores {list(scoring)}: leave it out."
            )
    elif len(labels) == 2:
        # scikit-learn's default is 1, also where the other class is 2.
        pos_label = labels[0] if labels[0] == 1 else labels[1]
    scorers = {
        key: _scorer(each, labels, pos_label) if isinstance(each, str) else each
        for key, each in scoring.items()
    }
    if len(labels) == 2:
        note = f"The positive class of {', '.join(one_sided)} is {pos_label!r}."
    else:
        one_sided += ["roc_auc"] * ("roc_auc" in names)
        note = f"For {', '.join(one_sided)}, each class is positive in turn, and the mean is taken."
    return scorers, note if one_sided else ""


def _plain_scorer(name: str) -> Any:
    """Return a scorer of numbers, or of several labels per row."""
    if name in ERRORS:
        return metrics.make_scorer(ERRORS[name])
    base, _, average = name.partition("_")
    if base not in _ONE_SIDED:
        return metrics.get_scorer(name)
    # With few labels some are never predicted, which is no reason for a warning.
    options = {"average": average or "macro", "zero_division": 0, "pos_label": None}
    return metrics.make_scorer(getattr(metrics, f"{base}_score"), **options)


def _scorer(name: str, labels: list[Any], pos_label: Any) -> Any:
    if len(labels) > 2:
        if name in _OF_RANKS:
            metric = partial(_each_class_in_turn, getattr(metrics, f"{name}_score"))
            return metrics.make_scorer(metric, response_method=_OF_RANKS[name])
        return metrics.get_scorer(f"{name}_macro" if name in _ONE_SIDED else name)
    if name == "neg_brier_score":
        # Either class gives the same value, but text labels need one named.
        options = {"response_method": "predict_proba", "pos_label": labels[1]}
        return metrics.make_scorer(metrics.brier_score_loss, greater_is_better=False, **options)
    if name in _ONE_SIDED:
        metric, method = getattr(metrics, f"{name}_score"), _OF_RANKS.get(name, "predict")
        return metrics.make_scorer(metric, response_method=method, pos_label=pos_label)
    return metrics.get_scorer(name)


def _each_class_in_turn(metric: Any, y: Array, scores: Array) -> Any:
    return np.mean([metric(y == c, each) for c, each in zip(np.unique(y), scores.T, strict=True)])


def evaluate(
    learner: Any, scorers: Mapping[str, Any], target: str, classes: Array, X: Rows, y: Array
) -> dict[str, float]:
    """Return the first metric as ``score``, and each other as ``score_NAME``."""
    wrap = _OverAllLabels if target == "multilabel" else _OverAllClasses
    model = _Regressor(learner) if target == "regression" else wrap(learner, classes)
    scores: dict[str, float] = {}
    for name, scorer in scorers.items():
        value = float(scorer(model, X, y))
        if not np.isfinite(value):
            raise ValueError(f"The metric {name} is {value} on these test rows.")
        scores[f"score_{name}" if scores else "score"] = value
    return scores


def check_metric(name: str, scorer: Any, classes: Array, present: Array, where: str) -> None:
    """Try a scorer on a blind model, and on test rows that hold the classes in `present`."""
    model, y = DummyClassifier().fit(classes[:, None], classes), np.repeat(present, 2)
    try:
        with warnings.catch_warnings(action="ignore"):
            evaluate(model, {name: scorer}, "classification", classes, y[:, None], y)
    except ValueError as error:
        absent = np.setdiff1d(classes, present).tolist()
        remedy = (
            f"Its test rows lack the classes {absent[:5]}: raise test_size, or merge rare classes."
            if absent
            else 'Use a metric that takes these labels, such as "f1" or "balanced_accuracy".'
        )
        raise ValueError(f"{name} cannot score {where}. {remedy} ({error})") from None


def check_plain_metric(name: str, scorer: Any, target: str, y: Array, where: str) -> None:
    """Try a scorer on a blind model, and on test rows with numbers or with several labels."""
    rows, is_values = np.zeros((len(y), 1)), target == "regression"
    # A whole number could pass for a class.
    model = DummyRegressor(strategy="constant", constant=np.abs(y[0]) + np.pi)
    model = (model if is_values else DummyClassifier()).fit(rows, y)
    try:
        with warnings.catch_warnings(action="ignore"):
            evaluate(model, {name: scorer}, target, np.arange(y[0].size), rows, y)
    except (ValueError, AttributeError) as error:
        usual = '"rmse", "mae" or "r2"' if is_values else '"f1_micro" or "f1_macro"'
        raise ValueError(f"{name} cannot score {where}. Use {usual}. ({error})") from None
