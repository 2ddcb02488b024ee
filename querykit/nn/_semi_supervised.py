"""The base of nets that train on labelled and unlabelled rows together."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from skorch.dataset import unpack_data
from torch.utils.data import DataLoader

from querykit._inputs.errors import logger
from querykit._inputs.params import check_count, is_count, is_fraction, make_rng
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Rows
from querykit.nn._any_label import AnyLabelNet
from querykit.nn._batches import as_input
from querykit.nn._domains import training_batch_norms
from querykit.nn._inference import Forward
from querykit.nn._modules import float_dtype
from querykit.nn._monitor import FitMonitor, Recording
from querykit.nn._sources import DatasetRows, MixedBatch, MixedBatches, RowSource
from querykit.nn._targets import Targets, split_labeled
from querykit.nn._training import copied_modules, device_of, seeded


@dataclass
class Run:
    """One fit, as its steps see it. The tensors are on the net's device, with an entry per row."""

    batches: MixedBatches
    n_epochs: int
    outputs: torch.Tensor
    weights: torch.Tensor | None
    ruled_out: torch.Tensor | None
    #: The two halves of the split, under the names that callbacks expect.
    datasets: dict[str, Any]
    steps_done: int = 0


class SemiSupervisedNet(AnyLabelNet):
    """Looks after batches, epochs and seeds. A subclass writes ``train_step_single``."""

    _semi_supervised = _uses_unlabeled = True
    n_steps_ = 0
    #: How far training has come. The history keeps these, for a net that resumes from files.
    _progress: tuple[str, ...] = ("n_steps_",)

    def __init__(
        self,
        module: Any,
        *,
        criterion: Any = torch.nn.CrossEntropyLoss,
        train_split: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(module, criterion=criterion, train_split=train_split, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        # skorch would refuse a perturbation that is a torch module, as kornia's are.
        if name == "perturb":
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def _check_settings(self) -> None:
        if not (is_count(self.batch_size) and self.batch_size > 1):
            raise ValueError(
                "batch_size counts labelled and unlabelled rows together, so it must be an integer "
                f"of at least 2, not {self.batch_size!r}."
            )
        if not (is_fraction(self.labeled_share) and self.labeled_share < 1):
            raise ValueError(
                f"labeled_share must lie strictly between 0 and 1, not {self.labeled_share!r}."
            )
        if not (self.steps_per_epoch is None or is_count(self.steps_per_epoch)):
            raise ValueError(
                "steps_per_epoch must be an integer of at least 1, or None for one pass over the "
                f"unlabelled rows, not {self.steps_per_epoch!r}."
            )
        if self.lr_schedule not in (None, "cosine"):
            raise ValueError(
                f'lr_schedule must be None or "cosine", not {self.lr_schedule!r}. For any other, '
                "use skorch's LRScheduler callback."
            )
        if self.iterator_train is not DataLoader:
            raise ValueError(
                f"{type(self).__name__} mixes its own batches, and cannot use iterator_train. "
                "To load rows your own way, pass a Dataset as X."
            )
        if isinstance(self.criterion_, torch.nn.NLLLoss):
            raise ValueError(
                "The module must return logits, which NLLLoss does not take. Use CrossEntropyLoss."
            )

    def initialize(self) -> Self:
        """Start anew from `random_state`, on a copy of a module that was given as an instance."""
        seed = int(self._rng().integers(2**63))
        with seeded(self, seed), copied_modules(self):
            super().initialize()
        return self

    def initialize_module(self) -> Self:
        """Build the module, and forget what was known of the last one."""
        with copied_modules(self):
            super().initialize_module()
        self.outputs_, self.n_steps_, self.is_loaded_ = None, 0, False
        return self

    def _rng(self, *keys: int) -> Generator:
        # With no seed of its own, the net follows torch.manual_seed, as any skorch net does.
        seed = int(torch.randint(2**62, ())) if self.random_state is None else self.random_state
        return make_rng(seed, *keys)

    def load_params(self, *args: Any, **kwargs: Any) -> None:
        """Load as skorch does. With its history, training goes on from where it stood."""
        super().load_params(*args, **kwargs)
        self.is_loaded_ = True
        for batch in self.history[-1]["batches"] if self.history else ():
            self.__dict__.update(batch.get("progress", {}))

    def fit(
        self,
        X: Rows,
        y: Any = None,
        *,
        unlabeled_weight: Any = None,
        negative_labels: tuple[Any, Any] | None = None,
        **fit_params: Any,
    ) -> Self:
        """Train on labelled and unlabelled rows. With no unlabelled ones, training is supervised.

        Parameters
        ----------
        X : array-like, sparse matrix, tensor or Dataset
            All the rows. A Dataset yields rows, or tuples that begin with one.
        y : array-like of shape (n_rows,)
            Labels of any type. `missing_label`, None and NaN mark the unlabelled rows. It may be
            left out for a Dataset of (row, label) pairs.
        unlabeled_weight : array-like of shape (n_rows,), optional
            A factor on each unlabelled row's loss. The entries of labelled rows are ignored.
        negative_labels : (positions, labels), optional
            Row ``positions[i]`` is not of class ``labels[i]``. A row may be listed many times.
        **fit_params
            ``epochs`` replaces `max_epochs` for this fit. The rest go to the module's ``forward``.
        """
        if not (self.warm_start and self.initialized_):
            self.initialize()
        return self.partial_fit(
            X, y, unlabeled_weight=unlabeled_weight, negative_labels=negative_labels, **fit_params
        )

    def partial_fit(
        self,
        X: Rows,
        y: Any = None,
        classes: Any = None,
        *,
        unlabeled_weight: Any = None,
        negative_labels: tuple[Any, Any] | None = None,
        _recording: Recording | None = None,
        **fit_params: Any,
    ) -> Self:
        """Go on training. The arguments are those of :meth:`fit`; `classes` is ignored."""
        if not self.initialized_:
            self.initialize()
        self.check_training_readiness()
        self._check_settings()
        n_epochs = fit_params.pop("epochs", None)
        n_epochs = self.max_epochs if n_epochs is None else n_epochs
        check_count(n_epochs, "max_epochs")
        if "sample_weight" in fit_params:
            raise ValueError(
                f"{type(self).__name__} takes no sample_weight. Weight the unlabelled rows with "
                "unlabeled_weight, and the classes with criterion__weight."
            )
        rng = self._rng(self.n_steps_, 1)
        with seeded(self, int(rng.integers(2**63))):
            rows = self._rows(X, reset=not self.n_steps_)
            source = RowSource(
                rows, self.get_params_for("iterator_train"), float_dtype(self.module_)
            )
            if y is None and isinstance(source.X, DatasetRows):
                y = source.X.labels()
            targets = Targets(y, len(source), self._marker, unlabeled_weight, negative_labels)
            sample = source.subset(targets.labeled[:2])
            run = self._plan(source, targets, n_epochs, rng)
            assert self.outputs_ is not None
            monitor = FitMonitor(self, sample, int(self.outputs_.outputs.max()) + 1, _recording)
            if isinstance(y, list | tuple):
                # skorch cannot read a list of tensors, or of numpy's numbers.
                y = [each.tolist() if hasattr(each, "tolist") else each for each in y]
            # So that a step may send its batch to self.device.
            place = {"device": device_of(self)} if self.device is None else {}
            with monitor.attached(self, n_epochs, **place):
                super().partial_fit(X, y, _run=run, **fit_params)
            self._check_finite(torch.from_numpy(Forward(self, sample).proba()).sum())
            self._after_fit(source, targets)
        return self

    def _after_fit(self, source: RowSource, targets: Targets) -> None:
        """Look at the trained net."""

    def _plan(self, source: RowSource, targets: Targets, n_epochs: int, rng: Generator) -> Run:
        n_outputs = self._count_outputs(source)
        named = (
            [targets.labels, targets.negative_labels]
            if len(targets.negative_rows)
            else [targets.labels]
        )
        classes = self._assign_outputs(np.concatenate(named), n_outputs)
        outputs = np.zeros(targets.n, dtype=np.int64)
        outputs[targets.labeled] = classes.encode(targets.labels)
        labels = np.zeros(targets.n, dtype=targets.labels.dtype)
        labels[targets.labeled] = targets.labels
        ruled_out = targets.ruled_out(classes, n_outputs)
        negative = np.flatnonzero([] if ruled_out is None else ruled_out.any(axis=1))
        labeled, train, valid = split_labeled(self, source, targets)
        groups = [labeled, negative, targets.unlabeled]
        batches = MixedBatches(self, source, labels, groups, int(rng.integers(2**63)))
        n_drawn = n_epochs * len(batches) * batches.sizes[0]
        if self.steps_per_epoch is None and n_drawn < len(labeled):
            logger.warning(
                "An epoch is one pass over the %d unlabelled rows, so this fit will not see all %d "
                "labelled ones. Set steps_per_epoch.",
                len(targets.unlabeled),
                len(labeled),
            )
        self.outputs_, self.steps_per_epoch_ = classes, len(batches)
        weights = None if targets.weights is None else self._tensor(targets.weights)
        mask = None if ruled_out is None else self._tensor(ruled_out)
        datasets = {"dataset_train": train, "dataset_valid": valid}
        return Run(batches, n_epochs, self._tensor(outputs), weights, mask, datasets)

    def fit_loop(
        self, X: Rows, y: Any = None, *, _run: Run, _routing_method: str = "fit", **fit_params: Any
    ) -> Self:
        """Run the epochs that :meth:`partial_fit` has planned."""
        valid, dtype = _run.datasets["dataset_valid"], float_dtype(self.module_)
        for _ in range(_run.n_epochs):
            self.notify("on_epoch_begin", **_run.datasets)
            self._train_epoch(_run, **fit_params)
            progress = {name: getattr(self, name) for name in self._progress}
            self.history.record_batch("progress", progress)
            if valid is not None:
                pairs = map(unpack_data, self.get_iterator(valid, training=False))
                # The user's own labels, which are what predict returns.
                batches = ((as_input(rows, dtype), to_numpy(labels)) for rows, labels in pairs)
                self.run_single_epoch(batches, False, "valid", self.validation_step, **fit_params)
            self.notify("on_epoch_end", **_run.datasets)
        return self

    def _train_epoch(self, run: Run, **fit_params: Any) -> None:
        if sum(run.batches.sizes) == 1 and training_batch_norms(self.module_):
            raise ValueError(
                "BatchNorm cannot train on one row. Raise batch_size or labeled_share."
            )
        self.run_single_epoch(run.batches, True, "train", self.train_step, _run=run, **fit_params)

    def train_step(self, batch: MixedBatch, **fit_params: Any) -> Any:
        """Take one step of the optimiser."""
        run: Run = fit_params["_run"]
        # Scaled for one step only, so that set_params and schedulers still own the rates.
        rates = [(group, group["lr"]) for group in self.optimizer_.param_groups if self.lr_schedule]
        for group, rate in rates:
            done = run.steps_done / (run.n_epochs * len(run.batches))
            group["lr"] = rate * ((1 + math.cos(math.pi * done)) / 2)
        try:
            step = super().train_step(batch, **fit_params)
        finally:
            for group, rate in rates:
                group["lr"] = rate
        run.steps_done += 1
        # Past skorch's __setattr__, which is slow beside a small net's step.
        self.__dict__["n_steps_"] = self.n_steps_ + 1
        return step

    def _check_finite(self, loss: torch.Tensor) -> None:
        if not math.isfinite(value := loss.item()):
            raise ValueError(
                f"The loss became {value} in epoch {len(self.history)}. Look for NaN or infinite "
                "values in X, scale the features, or lower lr."
            )
