"""Every strategy for a module that is trained in a loop of the user's own."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import nn

from querykit._compat import Versioned
from querykit._inputs.errors import logger
from querykit._inputs.rows import indexable, take, to_numpy
from querykit._inputs.types import Array, Rows
from querykit.measures._stages import MIN_EPOCHS
from querykit.models._adapter import ModelAdapter, overrides
from querykit.models._custom import CustomAdapter
from querykit.models._estimator import EstimatorAdapter, FitOptions
from querykit.models._snapshots import DEFAULT_MEMORY_LIMIT
from querykit.models._window import DEFAULT_WINDOW, check_window, window_length
from querykit.nn._adapter import NetAdapter, OutputsAdapter
from querykit.nn._bare import around
from querykit.nn._classes import could_be_outputs
from querykit.nn._epochs import EpochWeights
from querykit.nn._modules import modules_of
from querykit.nn._transformers import label_names

#: As many as a learner keeps for the default strategy.
_AVERAGED_EPOCHS = 8


class RecorderAdapter(CustomAdapter):
    """Asks a :class:`Recorder` for what only a net has, too."""

    def offers(self, need: str) -> bool:
        return bool(self.estimator.offers(need))

    def _why_not(self, need: str) -> str | None:
        return None

    def train(self, X: Rows, y: Array, options: FitOptions, **params: Any) -> EstimatorAdapter:
        adapter = super().train(X, y, options, **params)
        if self.estimator.classes_ is None and self.target == "classification":
            self.estimator.classes_ = label_names(self.estimator.module, y)
        # The module shows its outputs by answering.
        self.estimator.predict_proba(take(X, slice(2)))
        if self.target == "classification":
            known = adapter.classes_.tolist()
            for label in (label for label in np.unique(y).tolist() if label not in known):
                raise ValueError(
                    f"No output stands for the label {label!r}. List the label of each of the "
                    "module's outputs in the recorder's classes=."
                )
        return adapter

    @contextmanager
    def scoring(self, is_threaded: bool) -> Iterator[EstimatorAdapter]:
        recorder = copy.copy(self.estimator)
        if recorder._net is None:
            yield self
            return
        with recorder._net.scoring(is_threaded) as recorder._net:
            yield RecorderAdapter(recorder)
        self.estimator._net._n_outputs = recorder._net._n_outputs

    def dropout_passes(self, X: Rows, n_passes: int, seed: int) -> Iterator[Array]:
        return map(self._sorted, self.estimator._started().dropout_passes(X, n_passes, seed))

    def perturbed_proba(self, X: Rows, perturb: Any, n_views: int, seed: int) -> list[Array]:
        views = self.estimator._started().perturbed_proba(X, perturb, n_views, seed)
        return list(map(self._sorted, views))

    @property
    def has_late_epochs(self) -> bool:
        return self.estimator._last_recorded() is not None

    def late_epochs(self, X: Rows) -> Iterator[Array]:
        last = self.estimator._last_recorded()
        return self._replay(X, range(last + 1)[-_AVERAGED_EPOCHS:])

    def stages(self, X: Rows) -> Iterator[Array]:
        *others, last = self.estimator._trajectory()
        return self._replay(X, [last, *others])

    def _replay(self, X: Rows, positions: Sequence[int]) -> Iterator[Array]:
        return map(self._sorted, self.estimator._replay(X, positions))


class Recorder(ModelAdapter, Versioned):
    """Give every strategy to a torch module that you train yourself.

    Call :meth:`record` after each epoch, and pass the recorder wherever an estimator would go. It
    predicts with the module itself, on the module's device, and never changes it. To let a learner
    run your loop, subclass it and write ``fit``. :doc:`/own_loop` shows both.

    Parameters
    ----------
    module : torch.nn.Module, optional
        It returns logits, probabilities or, for regression, the values. Models from
        ``transformers`` work too. A subclass may leave it out, and call :meth:`start` in ``fit``.
    classes : array-like, optional
        The label of each output. By default output 3 is label 3, or the name that a model from
        ``transformers`` has for it in ``id2label``.
    target : {"classification", "multilabel", "regression"}, default="classification"
    window : float or int, default=0.5
        The last epochs to keep: a share of those recorded, rounded up, or a count.
    memory_limit : int, default=2**30
        Bytes of weights to keep in main memory. The rest go to a temporary file.
    batch_size : int, default=64
        The rows that the module predicts at once.
    tokenizer : tokenizer, optional
        For a text model, in place of the one that was saved with it.
    """

    _adapter_type = RecorderAdapter
    _net: NetAdapter | None = None
    # For a subclass whose constructor does not call this one.
    window, memory_limit, batch_size, tokenizer = DEFAULT_WINDOW, DEFAULT_MEMORY_LIMIT, 64, None

    def __init__(
        self,
        module: nn.Module | None = None,
        *,
        classes: Any = None,
        target: str | None = None,
        window: float = DEFAULT_WINDOW,
        memory_limit: int = DEFAULT_MEMORY_LIMIT,
        batch_size: int = 64,
        tokenizer: Any = None,
    ) -> None:
        check_window(window)
        if classes is not None:
            self.classes_ = to_numpy(classes)
        self.target, self.window, self.memory_limit = target or self.target, window, memory_limit
        self.batch_size, self.tokenizer = batch_size, tokenizer
        if module is not None:
            self.start(module)
        elif not overrides(self, "fit"):
            raise TypeError("Recorder needs the module that you train: Recorder(module).")

    def start(self, module: nn.Module) -> None:
        """Follow this module from now on, and forget the epochs so far."""
        net = around(
            module,
            self.target,
            tokenizer=self.tokenizer,
            iterator_valid__batch_size=self.batch_size,
        )
        self._net = NetAdapter(net) if self.target == "classification" else OutputsAdapter(net)
        vars(self._net)["_target"] = self.target
        self._epochs, self._n_epochs = EpochWeights(self.memory_limit), 0

    def record(self) -> None:
        """Keep the weights that train, as they are now. Call it at the end of each epoch."""
        module = modules_of(self._started().estimator)
        if self._n_epochs == 1 and self._epochs.last_with(module) is not None:
            logger.warning(
                "The module's weights have not changed since the last record(). Give the recorder "
                "the very module that you train, and not a copy."
            )
        self._epochs.add(module)
        self._n_epochs += 1
        self._epochs.snapshots.keep(slice(-window_length(self.window, self._n_epochs), None))

    @property
    def module(self) -> nn.Module:
        """The module that predicts."""
        module: nn.Module = self._started().estimator.module_
        return module

    def _started(self) -> NetAdapter:
        if self._net is None:
            raise ValueError(f"{self._name()} has no module yet. Call self.start(module) in fit.")
        return self._net

    def offers(self, need: str) -> bool:
        if self._net is not None:
            return self._net.offers(need) and (need != "proba" or self.target != "regression")
        return need not in ("decision", "members")

    def is_fitted(self) -> bool:
        return self._net is not None and not overrides(self, "fit")

    def predict_proba(self, X: Rows) -> Array:
        return self._started().predict_proba(indexable(X))

    def predict(self, X: Rows) -> Any:
        return self.predict_proba(X) if self.target == "regression" else super().predict(X)

    def predict_std(self, X: Rows) -> Array:
        return self._started().predict_std(indexable(X))

    def embed(self, X: Rows) -> Rows:
        return self._started().embed(indexable(X))

    def staged_predict_proba(self, X: Rows) -> Iterator[Array]:
        return self._replay(indexable(X), self._trajectory())

    staged_predict = staged_predict_proba

    def _replay(self, X: Rows, positions: Sequence[int]) -> Iterator[Array]:
        return self._started().replay(X, self._epochs.snapshots, positions)

    def _last_recorded(self) -> int | None:
        """Return the snapshot that has the present weights. A loop may end on its best epoch."""
        module = modules_of(self._started().estimator)
        return self._epochs.last_with(module)

    def _trajectory(self) -> range:
        last = self._last_recorded()
        if last is None and self._n_epochs:
            raise ValueError(
                "The module's weights are those of no recorded epoch. Call record() after each "
                "epoch, the last one too. If you load the best epoch at the end, set window=1.0."
            )
        epoch = None if last is None else self._n_epochs - len(self._epochs.snapshots) + last + 1
        if epoch is not None and epoch < min(MIN_EPOCHS, self._n_epochs):
            raise ValueError(
                f"The module has the weights of epoch {epoch} again, and a trajectory needs "
                f"{MIN_EPOCHS} epochs up to those. Keep the last epoch's weights, or use a "
                "strategy that needs no trajectory."
            )
        if last is None or last + 1 < MIN_EPOCHS:
            raise ValueError(
                f"A trajectory needs at least {MIN_EPOCHS} epochs. record() was called "
                f"{self._n_epochs} times, and a window of {self.window} holds "
                f"{0 if last is None else last + 1} of them up to the present weights. Call it "
                "after each epoch, train for more epochs, or keep them all with window=1.0."
            )
        return range(last + 1)

    def _column_labels(self) -> Array | None:
        labels = super()._column_labels()
        if self.target != "classification" or self.classes_ is not None or self._net is None:
            return labels
        # Known once the module has answered.
        outputs: Array | None = self._net.classes_
        if labels is None or outputs is None:
            return outputs if labels is None else labels
        return outputs if could_be_outputs(labels) and labels.max() < len(outputs) else labels
