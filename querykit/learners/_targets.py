"""The kind of target that a learner is taught, and the checks that its labels pass."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from querykit._inputs.errors import logger, refuse_rows
from querykit._inputs.labels import as_labels, check_one_kind, concat_labels, is_missing, narrow
from querykit._inputs.rows import column_names, n_rows, to_numpy
from querykit._inputs.targets import (
    LabelFormat,
    as_values,
    check_width,
    guess_target,
    in_order,
    is_multilabel,
    look_measured,
)
from querykit._inputs.types import Array, Rows
from querykit.models._adapter import ModelAdapter, overrides
from querykit.models._estimator import EstimatorAdapter
from querykit.models._pipeline import PipelineAdapter

_REMEDIES = {
    "classification": "Use a classifier.",
    "multilabel": "Use OneVsRestClassifier(classifier), a forest, PoolClassifier, or a net with "
    "criterion=torch.nn.BCEWithLogitsLoss.",
    "regression": "Use a regressor.",
}
_NAMES = {
    "classification": "one class a row",
    "multilabel": "several labels a row",
    "regression": "numbers",
}
#: With so many labels for each distinct one, they are classes for good.
_SETTLED_LABELS, _SETTLED_REPEATS = 20, 4
_MANY_CLASSES = 15
_FRACTION = re.compile(r"\s*-?\d*[.,]\d+\s*")


@dataclass(frozen=True)
class Targets:
    """What is known of a learner's labels, beyond their values."""

    kind: str | None = None
    #: For several labels a row. Outputs with other classes than 0 and 1 have none.
    format: LabelFormat | None = None
    #: The names of a regressor's several targets, if they came in a table.
    columns: list[Any] | None = None

    def shown_by(
        self, old: Any, y: Any, model: EstimatorAdapter | None, *, is_declared: bool
    ) -> Self:
        """Return these targets with the kind that the labels `y` show, after the `old`.

        `model` is None if the learner chooses one to suit the labels.
        """
        if is_declared or self.kind in ("multilabel", "regression"):
            if self.kind != "multilabel" and _ndim(y) < 2 and is_multilabel(y):
                check_same_target(self.kind, "multilabel")
            return self
        kind = _target_for_default(old, y) if model is None else model.target_of(y)
        if kind == "multilabel" and _ndim(old) == 1:
            check_same_target(self.kind, kind)
        return replace(self, kind=kind)

    def read(self, y: Any, n: int, *, flatten: bool, takes_any: bool) -> tuple[Self, Any]:
        """Return what is known with the labels `y` of `n` rows, and a checked copy of those.

        With `takes_any`, several outputs may have other classes than 0 and 1.
        """
        is_flat = n == 1 and _ndim(y) == 1 and len(y) > 1 and to_numpy(y).dtype.kind in "biuf"
        has_sets = self.format is not None and self.format.row_type is not None
        if is_flat and self.kind in ("multilabel", "regression") and not has_sets:
            # The targets of a single row. Those in a Series have names.
            y = y.to_frame().T if hasattr(y, "to_frame") else to_numpy(y)[None]
        if has_sets and n == 1 and isinstance(y, list | tuple) and _are_names(y):
            y = [y]
        if has_sets and (sparse.issparse(y) or isinstance(y, np.ndarray)) and y.ndim == 2:
            _check_columns_are_named(self.format, y)
        if self.kind == "regression":
            y = in_order(y, self.columns)
            names = column_names(y) if hasattr(y, "columns") and y.shape[1] > 1 else None
            values = as_values(y, n)
            is_plain = not sparse.issparse(y) and to_numpy(y).dtype.kind in "biuf"
            stored = as_labels(y, n, flatten=False) if is_plain else values
            return replace(self, columns=self.columns or names), stored
        is_other = takes_any and not has_sets and _ndim(y) == 2 and not is_multilabel(y)
        if self.kind == "multilabel" and not is_other:
            label_format = LabelFormat.of(y) if self.format is None else self.format.widened(y)
            labels = label_format.stored(y)
            as_labels(np.zeros(labels.shape[0]), n)
            return replace(self, format=label_format), labels
        labels = as_labels(y, n, flatten=flatten)
        refuse_rows(
            is_missing(labels).any(axis=tuple(range(1, labels.ndim))),
            "Missing labels (None or NaN)",
            "Teach only the rows that have a label.",
        )
        check_one_kind(labels)
        is_nested = labels.ndim == 1 and is_multilabel(labels)
        return replace(self, format=None), labels if is_nested else narrow(labels)

    def naming(self, classes: list[Any] | None, stored: Any = None) -> Self:
        """Return these targets with no other names than `classes` and those in `stored` sets."""
        row_type = frozenset if self.format is None else self.format.row_type
        if self.kind != "multilabel" or not classes or row_type is None:
            return self
        sets = [set(classes), *(() if stored is None else stored)]
        return replace(self, format=LabelFormat(np.zeros(0, object), row_type).widened(sets))

    def joined(self, old: Any, new: Any) -> Any:
        """Return the stored labels, followed by some that have been read."""
        if sparse.issparse(new):
            return type(new)(sparse.vstack([old, new]))
        if self.format is not None and self.format.row_type is not None:
            return np.concatenate([old, new])
        if self.kind == "regression" and max(np.ndim(old), new.ndim) == 2:
            check_width(to_numpy(old)[:1].size, new[:1].size, "targets")
        return concat_labels(old, new)

    def encoded(self, y: Any) -> Any:
        """Return stored labels as a model takes them."""
        if self.format is not None:
            return self.format.encode(y)
        return y.astype(np.float64) if self.kind == "regression" else y

    def for_fit(self, y: Any) -> Any:
        """Do `encoded`, but leave floats and dense matrices in the type that the user chose."""
        is_ready = y.dtype.kind == "f" if self.format is None else self.format.is_dense
        return y if is_ready else self.encoded(y)

    def for_score(self, y: Any) -> Any:
        """Return true labels with the columns that the estimator was trained on."""
        if self.format is None or not self.format.is_dense:
            return in_order(y, self.columns)
        return y if isinstance(y, np.ndarray) and y.ndim == 2 else self.format.stored(y)

    def differ_from(self, fitted: LabelFormat | None) -> bool:
        """Tell whether several labels have other columns than those of a fit."""
        own = self.format
        return bool(own and fitted and own.names.tolist() != fitted.names.tolist())


def _check_columns_are_named(label_format: Any, matrix: Any) -> None:
    names = label_format.names.tolist()
    if matrix.dtype.kind in "biuf" and names != list(range(len(names))):
        raise ValueError(
            "The learner holds sets of names, and a matrix does not say which name each column "
            "has. Give sets again, or a DataFrame whose columns are the names."
        )


def _are_names(y: Any) -> bool:
    return all(isinstance(name, str) for name in y)


def _ndim(y: Any) -> int:
    """Count the axes of labels in any form."""
    return int((y if sparse.issparse(y) else to_numpy(y)).ndim)


def check_model_takes(model: EstimatorAdapter, target: str | None) -> None:
    """Refuse a model that cannot be trained on a kind of target."""
    if target is not None and model.targets and target not in model.targets:
        raise ValueError(f"{model._name()} cannot learn {_NAMES[target]}. {_REMEDIES[target]}")


def check_outputs(model: PipelineAdapter, labels: LabelFormat, row: Rows, resume: bool) -> None:
    """Refuse to go on from a fit that was made elsewhere, if its outputs are not the labels."""
    own = model.estimator
    refits = isinstance(own, ModelAdapter) and overrides(own, "fit")
    goes_on = model.last.keeps_fit or model.last.is_warm or (resume and model.last.resumes)
    if refits or not goes_on or model.is_untrained or not model.is_fitted():
        return
    n_outputs = np.prod(model.last.predict(model.transform(row)).shape)
    if n_outputs != len(labels.names):
        raise ValueError(
            f"This {model._name()} was fitted on {n_outputs} labels, and these rows have "
            f"{len(labels.names)}, so its outputs cannot be matched to them. Teach a 0/1 matrix "
            "with a column for each output."
        )


def check_same_target(before: str | None, now: str | None) -> None:
    """Refuse labels of another kind than those that a learner holds."""
    if None not in (before, now) and before != now:
        raise ValueError(
            f"The learner holds {_NAMES[str(before)]}, and cannot take {_NAMES[str(now)]} too. "
            "Give all labels in one way, or start a new learner."
            + " For several labels a row, give sets from the first row on."
            * (now == "multilabel")
        )


def _may_be_measured(numbers: Array) -> bool:
    """Tell whole numbers that seldom repeat, and are not the codes 0, 1, 2, ... or 1, 2, 3, ..."""
    distinct = np.unique(numbers)
    are_codes = distinct[0] >= 0 and distinct[-1] <= len(distinct)
    is_varied = len(distinct) >= max(_MANY_CLASSES, numbers.size / _SETTLED_REPEATS)
    return look_measured(numbers) or (is_varied and not are_codes)


def _are_written_numbers(labels: Array) -> bool:
    return labels.size > 1 and all(_FRACTION.fullmatch(str(label)) for label in labels.flat)


def _target_for_default(old: Array | None, y: Any) -> str:
    """Return the kind of target for a learner that was given no model, and has only classes yet."""
    guess = guess_target(y)
    labels = np.array(to_numpy(y), ndmin=1) if guess != "multilabel" else np.zeros(0, str)
    if old is None and labels.dtype.kind in "UO" and _are_written_numbers(labels):
        logger.warning(
            "These texts are taken for classes. If they are numbers, convert them first."
        )
    if labels.dtype.kind not in "iuf" or (old is not None and old.dtype.kind not in "iuf"):
        return guess
    if labels.shape[1:] > (1,) and not (labels % 1).any():
        logger.warning(
            "These rows of whole numbers are taken for several measurements. If they are labels, "
            'give sets or a matrix of 0 and 1. Otherwise give the learner target="regression".'
        )
    numbers = labels.ravel() if old is None else np.r_[old.ravel(), labels.ravel()]
    if old is None or not (guess == "regression" or guess_target(numbers) == "regression"):
        was_told = old is not None and _may_be_measured(old)
        if guess == "classification" and _may_be_measured(numbers) and not was_told:
            logger.warning(
                "These whole numbers are taken for classes. If they are measurements, give the "
                'learner target="regression", and if not, target="classification".'
            )
        return guess
    if n_rows(old) >= max(_SETTLED_LABELS, _SETTLED_REPEATS * len(np.unique(old))):
        if (numbers % 1 > 0).any():
            raise ValueError(
                f"The labels so far are classes, and {numbers[numbers % 1 > 0][0]} is a fraction. "
                'If all are measurements, start a learner with target="regression".'
            )
        return "classification"
    logger.warning(
        "The labels now look like measurements, so the learner goes on with a regressor. "
        'Say which they are with target="regression" or target="classification".'
    )
    return "regression"
