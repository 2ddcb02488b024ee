"""Follow the epochs of one fit: keep its late weights, and catch skorch's silent failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping
from torch.nn.modules.batchnorm import _BatchNorm

from querykit._inputs.errors import BadRowsError
from querykit._inputs.types import Rows
from querykit.measures._uncertainty import check_proba
from querykit.models._snapshots import Snapshots
from querykit.models._window import LateEpochs, window_length, window_start
from querykit.nn._batches import TrainingLoader
from querykit.nn._epochs import EpochWeights
from querykit.nn._inference import Forward
from querykit.nn._modules import hooked, modules_of, n_bytes
from querykit.nn._training import overridden


class Recording:
    """The snapshots of one fit. Copying weights draws no random numbers and runs no module."""

    def __init__(self, net: NeuralNet, n_epochs: int, window: float, memory_limit: int) -> None:
        start = window_start(window, n_epochs)
        may_end_earlier = any(
            isinstance(callback, EarlyStopping) or getattr(callback, "load_best", False)
            for _, callback in net.callbacks_
        )
        self._window = window
        self._skipped = 0 if may_end_earlier else start
        if isinstance(window, LateEpochs):
            trained = {
                name: each for name, each in net.get_all_learnable_params() if each.requires_grad
            }
            size = n_bytes(trained) + n_bytes(dict(modules_of(net).named_buffers()))
            if size * (n_epochs - self._skipped) > memory_limit:
                self._skipped = n_epochs
        self._epochs = EpochWeights(memory_limit)

    def after_epoch(self, net: NeuralNet, epoch: int) -> None:
        """Take note of the weights after this fit's `epoch`, counted from 1."""
        if epoch > self._skipped:
            self._add(net)

    def _add(self, net: NeuralNet) -> None:
        n_epochs = self._skipped + len(self._epochs.snapshots) + 1
        self._epochs.add(modules_of(net))
        self._skipped = n_epochs - len(self._epochs.snapshots)

    def finish(self, net: NeuralNet) -> tuple[Snapshots, int]:
        """Return the window that ends at the weights that predict, and the epochs up to them."""
        if (final := self._epochs.last_with(modules_of(net))) is None:
            # Early stopping ends the last epoch before later callbacks hear of it.
            self._add(net)
        else:
            self._epochs.snapshots.keep(slice(final + 1))
        snapshots = self._epochs.snapshots
        n_epochs = self._skipped + len(snapshots)
        snapshots.keep(slice(-window_length(self._window, n_epochs), None))
        return snapshots, n_epochs


class FitMonitor(Callback):  # type: ignore[misc]
    """Checks the net on a `sample` of rows, shapes its batches, counts and records its epochs."""

    def __init__(
        self, net: NeuralNet, sample: Rows, n_outputs: int | None, recording: Recording | None
    ) -> None:
        self._warm_start = net.warm_start
        self._sample = sample
        self._n_outputs = n_outputs
        self._recording = recording
        self._epochs_done = 0
        self.loader = TrainingLoader(net.iterator_train, net.module_, hasattr(net, "min_steps"))

    def __reduce__(self) -> tuple[Any, ...]:
        # A checkpoint that pickles the net in mid-fit must not take querykit along.
        return Callback, ()

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        """Check the module as the user's callbacks have left it."""
        # It was only set to get past fit's initialisation.
        net.warm_start = self._warm_start
        forward = Forward(net, self._sample)
        with hooked(forward.module, (_BatchNorm,), self._note_batch_norm):
            proba = forward.proba()
        # The outputs of a regressor, or for several labels, are no distribution over classes.
        if self._n_outputs is None:
            return
        try:
            check_proba(proba)
        except BadRowsError as error:
            raise ValueError(
                f"{error.problem} came out of the net before training. {error.remedy}"
            ) from None
        if proba.shape[1] < self._n_outputs:
            raise ValueError(
                f"The labels need {self._n_outputs} outputs, but the module has {proba.shape[1]}. "
                "Give it one for each class that may appear, or list them in the net's classes=."
            )

    def _note_batch_norm(self, layer: _BatchNorm, features: torch.Tensor) -> None:
        self.loader.needs_two_rows |= features.shape[2:].numel() == 1

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self._epochs_done += 1
        if self._recording is not None:
            self._recording.after_epoch(net, self._epochs_done)

    @contextmanager
    def attached(self, net: NeuralNet, n_epochs: int, **settings: Any) -> Iterator[None]:
        """Follow the block's fit, with `settings`, and raise an interrupt that skorch swallowed."""
        with overridden(net, callbacks_=[*net.callbacks_, ("querykit", self)], **settings):
            try:
                yield
            except KeyError as error:
                if net.train_split is None and "valid_" in str(error):
                    error.add_note("To hold labels out, give the net train_split=ValidSplit(0.2).")
                raise
            callbacks = dict(net.callbacks_).values()
        if self not in callbacks and self._recording is not None:
            raise ValueError(
                "The trajectory is lost: set_params rebuilt the net's callbacks during the "
                "fit. Set the attribute on the callback itself."
            )
        stopped_early = any(
            isinstance(each, EarlyStopping) and each.misses_ >= each.patience for each in callbacks
        )
        if self in callbacks and self._epochs_done < n_epochs and not stopped_early:
            raise KeyboardInterrupt(
                f"Training was interrupted after {self._epochs_done} of {n_epochs} epochs, and is "
                "discarded. To stop early on purpose, use skorch's EarlyStopping."
            )
