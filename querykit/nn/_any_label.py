"""A skorch classifier that takes rows in any container, and labels of any type."""

from typing import Any

import numpy as np
import torch
from skorch import NeuralNetClassifier
from skorch.utils import to_tensor
from torch.utils.data import Dataset

from querykit._inputs.errors import logger
from querykit._inputs.labels import accuracy_where_labeled, is_missing
from querykit._inputs.rows import check_features, to_numpy
from querykit._inputs.types import Array, Rows
from querykit.measures._uncertainty import check_proba
from querykit.nn._classes import Classes, assign_outputs, could_be_outputs
from querykit.nn._inference import Forward, first_output, net_input
from querykit.nn._modules import float_dtype
from querykit.nn._sources import DatasetRows, RowSource
from querykit.nn._training import PortableNet, check_outputs_are_known, device_of


class AnyLabelNet(PortableNet, NeuralNetClassifier):  # type: ignore[misc]
    """Matches labels to the module's outputs, and predicts in labels. A subclass trains."""

    _output_proba = NeuralNetClassifier.predict_proba

    missing_label: Any
    # skorch takes any attribute for a parameter, unless its name ends in an underscore.
    #: None until a fit has seen labels.
    outputs_: Classes | None = None
    #: Whether the weights came from ``load_params``, and whether ``save_params`` has warned.
    is_loaded_ = has_warned_ = False

    @property
    def _marker(self) -> Any:
        # If it was declared a class, that leaves None and NaN.
        declared = to_numpy([] if self.classes is None else self.classes)
        return None if is_missing(declared, self.missing_label).any() else self.missing_label

    def _rows(self, X: Rows, *, reset: bool = False) -> Rows:
        self.check_is_fitted()
        if isinstance(X, Dataset):
            return DatasetRows(X, float_dtype(self.module_))
        if hasattr(X, "columns") or reset:
            check_features(self, X, reset=reset)
        return net_input(self, X)

    def _count_outputs(self, source: RowSource) -> int:
        rows = next(source.batches([np.zeros(2, dtype=np.intp)]))
        # On the module itself, so that lazy layers take their shapes.
        self._set_training(False)
        with torch.no_grad():
            logits = first_output(self.infer(rows))
        if logits.ndim != 2 or logits.shape[1] < 2:
            raise ValueError(
                "The module must return one logit per row and class, also for two classes. For 2 "
                f"rows it returned shape {tuple(logits.shape)}."
            )
        return int(logits.shape[1])

    def _assign_outputs(self, labels: Array, n_outputs: int) -> Classes:
        if self.classes is None:
            classes = assign_outputs(labels, self._known(labels, n_outputs), lambda: n_outputs)
            check_outputs_are_known(self, classes, encodes_labels=True)
        else:
            classes = Classes.in_order(to_numpy(self.classes))
            if len(classes.as_dict()) < len(classes.labels):
                raise ValueError(f"classes={self.classes!r} repeats a label. List each once.")
        if classes.outputs.max() >= n_outputs:
            raise ValueError(
                f"The labels need {classes.outputs.max() + 1} outputs, but the module has "
                f"{n_outputs}. Give it one for each class, and mark unlabelled rows with "
                f"{self._marker!r}, or pass them to a learner as X_unlabeled."
            )
        if len(classes.labels) < 2:
            raise ValueError(
                f"The labels hold one class, {classes.labels.tolist()}, and training needs two. If "
                f"{self.missing_label!r} is the other, set missing_label=None."
            )
        return classes

    def _known(self, labels: Array, n_outputs: int) -> Classes | None:
        """Return the classes that the weights already stand for."""
        if self.outputs_ is not None or not self.is_loaded_:
            return self.outputs_
        if not (could_be_outputs(labels) and labels.max() < n_outputs):
            raise ValueError(
                "Loaded weights do not say which output stands for which label. List the saved "
                "net's classes_ in this one's classes=."
            )
        return Classes.in_order(np.arange(n_outputs))

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        """Save as skorch does. Unlike a pickle, the files do not hold the labels."""
        known = self.outputs_
        if self.classes is None and known and not (known.is_identity or self.has_warned_):
            self.has_warned_ = True
            logger.warning(
                "save_params does not store the labels. Give a new net that loads these files "
                "classes=%s, or it will predict output numbers.",
                known.labels[np.argsort(known.outputs)].tolist(),
            )
        super().save_params(*args, **kwargs)

    def _tensor(self, values: Array) -> torch.Tensor:
        dtype = float_dtype(self.module_) if values.dtype.kind == "f" else None
        return torch.from_numpy(values).to(dtype=dtype).to(device_of(self))

    def infer(self, x: Any, **fit_params: Any) -> Any:
        """Pass a batch through the module, wherever that is."""
        if self.device is None:
            x = to_tensor(x, device_of(self))
        return super().infer(x, **fit_params)

    def get_loss(self, y_pred: Any, y_true: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the criterion's loss. An array holds labels, and a tensor their outputs."""
        if isinstance(y_true, np.ndarray) and self.outputs_ is not None:
            y_true = self._tensor(self.outputs_.encode(y_true.ravel()))
        return self.criterion_(first_output(y_pred), y_true)

    @property
    def classes_(self) -> Array:
        """The label of each column of :meth:`predict_proba`."""
        if self.outputs_ is not None:
            return self.outputs_.labels
        if self.classes is None:
            raise AttributeError(f"{type(self).__name__} has no classes_ before it is fitted.")
        return to_numpy(self.classes)

    def predict_proba(self, X: Rows) -> Array:
        """Return each row's probabilities, with one column per entry of :attr:`classes_`."""
        proba = Forward(self, self._rows(X)).proba()
        return proba if self.outputs_ is None else self.outputs_.columns_of(proba)

    def predict(self, X: Rows) -> Array:
        """Return each row's most probable label."""
        best: Array = check_proba(self.predict_proba(X)).argmax(axis=1)
        # After initialize and load_params, only the outputs are known.
        return self.classes_[best] if hasattr(self, "classes_") else best

    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        is_class = is_missing(getattr(self, "classes_", np.zeros(0)), self.missing_label).any()
        marker = None if is_class else self.missing_label
        return accuracy_where_labeled(self.predict(X), y, marker, sample_weight)
