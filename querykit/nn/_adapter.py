"""The adapters of skorch nets: any labels, any rows, a trajectory and an embedding."""

import copy
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from skorch import NeuralNet
from torch import nn

from querykit._inputs.blocks import map_blocks
from querykit._inputs.errors import NoFeaturesError, logger
from querykit._inputs.labels import as_labels, narrow
from querykit._inputs.lazy import is_dataset, is_pair
from querykit._inputs.params import make_rng
from querykit._inputs.rows import are_texts, is_lazy, lazily, n_rows, row_width, take, to_numpy
from querykit._inputs.targets import is_multilabel
from querykit._inputs.tokens import IDS
from querykit._inputs.types import Array, Rows
from querykit.measures._disagreement import DEFAULT_PASSES
from querykit.measures._stages import MIN_EPOCHS
from querykit.measures._values import streamed_std
from querykit.models._estimator import EstimatorAdapter, FineTuning, FitOptions
from querykit.models._multilabel import per_label
from querykit.models._snapshots import Snapshots
from querykit.models._window import LateEpochs, window_length, window_start
from querykit.nn._classes import Classes, assign_outputs, could_be_outputs
from querykit.nn._dropout import DropoutMasks, before_training, has_dropout_layer
from querykit.nn._fine_tuning import fine_tune
from querykit.nn._inference import Forward, loads_plainly, net_input, training_on_logits
from querykit.nn._modules import evaluating, has_weights, modules_of, replicate
from querykit.nn._monitor import FitMonitor, Recording
from querykit.nn._perturbations import as_steps, perturbed
from querykit.nn._precision import PRECISION
from querykit.nn._semi_supervised import SemiSupervisedNet
from querykit.nn._sources import RowSource
from querykit.nn._training import (
    check_outputs_are_known,
    copied_modules,
    device_of,
    overridden,
    seeded,
    shallow_copy,
    trained_parts,
    validation_split,
    weights_restored_on_error,
)
from querykit.nn._transformers import is_pretrained, label_names, models_in, name_outputs

_BINARY_LOSSES = (nn.BCEWithLogitsLoss, nn.BCELoss)
_LABEL_LOSSES = (*_BINARY_LOSSES, nn.MultiLabelSoftMarginLoss)
_VALUE_LOSSES = (nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss, nn.PoissonNLLLoss)
#: Threads share torch's random stream, which perturbations draw from.
_RNG_LOCK = threading.Lock()
_VIEW_BLOCK = 256
#: Texts, and rows that have yet to be read, are predicted in blocks of so many rows or values.
_MOST_READ_ROWS, _MOST_READ = 8192, 2**24


def _has_criterion(net: NeuralNet, *kinds: type) -> bool:
    criterion = net.criterion
    return issubclass(criterion if isinstance(criterion, type) else type(criterion), kinds)


def net_adapter(net: NeuralNet) -> EstimatorAdapter:
    """Return the adapter for a net. One whose task cannot be told is used just as it is."""
    if isinstance(net, SemiSupervisedNet):
        return SemiSupervisedAdapter(net)
    if isinstance(net, ClassifierMixin) or _has_criterion(net, nn.CrossEntropyLoss):
        is_for_labels = _has_criterion(net, *_LABEL_LOSSES) and _last_width(net) > 1
        return OutputsAdapter(net) if is_for_labels else NetAdapter(net)
    is_known = isinstance(net, RegressorMixin) or _has_criterion(
        net, *_VALUE_LOSSES, *_LABEL_LOSSES
    )
    return OutputsAdapter(net) if is_known else EstimatorAdapter(net)


def _is_left_to_skorch(net: NeuralNet, X: Rows) -> bool:
    """Tell a Dataset that the net loads in its own way, or whose rows are several inputs."""
    if not is_dataset(X):
        return False
    item = X[0] if hasattr(X, "__len__") and len(X) and loads_plainly(net) else []
    return isinstance(item[0] if is_pair(item) else item, list | tuple)


def _last_width(net: NeuralNet) -> int:
    """Count the outputs of a trained net's last linear layer."""
    parts = net.module_.modules() if net.initialized_ else ()
    return [0, *(part.out_features for part in parts if isinstance(part, nn.Linear))][-1]


class NetAdapter(EstimatorAdapter):
    """A skorch classifier, with what querykit knows of its latest fit."""

    embeds = translates = predicts = records_freely = resumes = True
    #: None for a net that was trained elsewhere: every output is then a class.
    _classes: Classes | None = None
    _n_outputs: int | None = None
    _snapshots: Snapshots | None = None
    _n_epochs = 0
    _bulk = False
    _is_threaded = False
    _precision: Any = None

    @property
    def classes_(self) -> Any:
        known = self._classes or self._declared_classes()
        if known is not None:
            return known.labels
        # skorch's own classes_ leaves out a class that the latest y lacked.
        return None if self._n_outputs is None else np.arange(self._n_outputs)

    def offers(self, need: str) -> bool:
        if need == "dropout":
            return has_dropout_layer(self.estimator)
        return need in ("proba", "features", "trajectory", "net", "fit")

    @property
    def targets(self) -> tuple[str, ...]:
        is_for_classes = _has_criterion(self.estimator, nn.CrossEntropyLoss, nn.NLLLoss)
        return ("classification",) if is_for_classes else ("classification", "multilabel")

    @property
    def takes_one_hot(self) -> bool:
        return not _has_criterion(self.estimator, *_LABEL_LOSSES)

    def _declared_classes(self) -> Classes | None:
        declared = getattr(self.estimator, "classes", None)
        return None if declared is None else Classes.in_order(declared)

    def predict_proba(self, X: Rows) -> Array:  # type: ignore[override]
        # A module may keep state during a pass, so threads cannot share one.
        if _is_left_to_skorch(self.estimator, X) or not (is_lazy(X := lazily(X)) or are_texts(X)):
            return self._proba(self._forward(X, own_module=self._is_threaded))
        size = min(_MOST_READ_ROWS, _MOST_READ // max(1, row_width(X)))
        return map_blocks(
            lambda block: self._proba(self._forward(take(X, block), own_module=self._is_threaded)),
            n_rows(X),
            size,
        )

    def _forward(self, X: Rows, **options: Any) -> Forward:
        return Forward(self.estimator, X, bulk=self._bulk, precision=self._precision, **options)

    def _proba(self, forward: Forward) -> Array:
        proba = forward.proba()
        self._n_outputs = proba.shape[-1]
        return proba if self._classes is None else self._classes.columns_of(proba)

    def _overrides(self, method: str) -> bool:
        origin = getattr(getattr(type(self.estimator), method, None), "__module__", "skorch.")
        return not origin.startswith(("skorch.", "sklearn."))

    def score(self, X: Rows, y: Any, **params: Any) -> Any:
        if not self._overrides("score"):
            return super().score(X, y, **params)
        labels = narrow(as_labels(y, n_rows(X)))
        targets = labels if self._classes is None else self._classes.encode(labels)
        return Forward(self.estimator, X).call("score", targets, **params)

    def predict(self, X: Rows) -> Any:  # type: ignore[override]
        if self._overrides("predict"):
            outputs = Forward(self.estimator, X).call("predict")
            return outputs if self._classes is None else self._classes.decode(outputs)
        proba = self.predict_proba(X)
        threshold = getattr(self.estimator, "threshold", None)
        best = proba.argmax(axis=1) if threshold is None else (proba[:, 1] > threshold).astype(int)
        return self.classes_[best]

    @contextmanager
    def scoring(self, is_threaded: bool) -> Iterator[EstimatorAdapter]:
        adapter = copy.copy(self)
        adapter._bulk, adapter._is_threaded, adapter._precision = True, is_threaded, PRECISION.get()
        # Threads restore torch's random stream in any order, so this has the last word.
        with evaluating(modules_of(self.estimator)):
            yield adapter
        self._n_outputs = adapter._n_outputs

    def embed(self, X: Rows) -> Rows:
        return self._forward(X, own_module=True).penultimate()

    @property
    def is_pretrained(self) -> bool:  # type: ignore[override]
        net = self.estimator
        return is_pretrained(net.module_ if net.initialized_ else net.module)

    def before_fit(self) -> EstimatorAdapter:
        if not self.is_pretrained:
            return super().before_fit()
        return NetAdapter(before_training(self.estimator, self.estimator.device))

    def perturbed_proba(self, X: Rows, perturb: Any, n_views: int, seed: int) -> list[Array]:
        net = self.estimator
        steps = as_steps(getattr(net, "perturb", ()) if perturb is None else perturb)
        if not steps:
            raise ValueError(
                f"Consistency needs a perturbation, and this {self._name()} has none. Use "
                "measure=nn.Consistency(perturb)."
            )
        source = RowSource(net_input(net, X), {})
        blocks = np.array_split(np.arange(len(source)), -(-len(source) // _VIEW_BLOCK))

        def view() -> Array:
            batches = (perturbed(rows.to(device_of(net)), steps) for rows in source.batches(blocks))
            return np.concatenate([self.predict_proba(rows) for rows in batches])

        with _RNG_LOCK, seeded(net, seed):
            return [self.predict_proba(X), *(view() for _ in range(n_views))]

    def dropout_passes(self, X: Rows, n_passes: int, seed: int) -> Iterator[Array]:
        """Yield the probabilities under each of `n_passes` draws of the dropout masks."""
        forward = self._forward(X, own_module=True, repeats=True)
        models = models_in(self.estimator.module_)
        for_tokens = any(model.main_input_name == IDS for model in models)
        for number in range(n_passes):
            forward.each_batch_in(masks := DropoutMasks(seed, number, for_tokens=for_tokens))
            proba = self._proba(forward)
            if not masks.has_dropped:
                raise ValueError(
                    f"This {self._name()} ran no dropout, so all its passes would agree. Put "
                    'torch.nn.Dropout in its forward pass, or use Bald(source="trajectory").'
                )
            yield proba

    def _starts_warm(self, resume: bool) -> bool:
        return bool(self.estimator.initialized_ and (self.estimator.warm_start or resume))

    def weights_kept(self, resume: bool) -> AbstractContextManager[None]:
        is_warm = self._starts_warm(resume)
        return weights_restored_on_error(self.estimator) if is_warm else nullcontext()

    @contextmanager
    def _recorded(self, n_epochs: int, options: FitOptions) -> Iterator[Recording | None]:
        """Keep the late epochs of the block's fit, if the options ask for them."""
        net, window = self.estimator, options.window
        if window is None:
            yield None
        else:
            yield (recording := Recording(net, n_epochs, window, options.memory_limit))
            self._snapshots, self._n_epochs = recording.finish(net)

    def _encoded(self, y: Array) -> Any:
        """Return the labels as the criterion takes them."""
        net, classes = self.estimator, self._classes
        targets = y if classes is None else classes.encode(y)
        takes_floats = classes is None or _has_criterion(net, *_BINARY_LOSSES)
        return net_input(net, targets.astype(np.float64)) if takes_floats else targets

    def fine_tuned(self, X: Rows, y: Array, plan: FineTuning, options: FitOptions) -> Self:
        """Return the adapter of a copy of the net that was trained further on these rows."""
        net, adapter = self.estimator, copy.copy(self)
        trained = replicate(trained_parts(net))
        adapter.estimator = shallow_copy(net, history_=copy.deepcopy(net.history), **trained)
        adapter._snapshots = None
        # Too few epochs for a trajectory are no reason to refuse labels.
        if not options.window or window_length(options.window, plan.max_epochs) < MIN_EPOCHS:
            options = replace(options, window=None)
        with adapter._recorded(plan.max_epochs, options) as recording:
            seed = int(make_rng(options.seed).integers(2**63))
            fine_tune(adapter.estimator, X, self._encoded(y), plan, seed, recording)
        return adapter

    def stages(self, X: Rows) -> Iterator[Array]:
        if isinstance(self.window, LateEpochs) or not self.has_late_epochs:
            raise self.no_trajectory()
        # Early stopping may have left too few epochs.
        window_start(self.window, self._n_epochs)
        return self.late_epochs(X)

    @property
    def has_late_epochs(self) -> bool:
        snapshots = self._snapshots
        return snapshots is not None and has_weights(modules_of(self.estimator), snapshots[-1])

    def late_epochs(self, X: Rows) -> Iterator[Array]:
        snapshots = self._snapshots
        assert snapshots is not None
        return self.replay(X, snapshots, snapshots.last_first())

    def replay(self, X: Rows, snapshots: Snapshots, positions: Sequence[int]) -> Iterator[Array]:
        """Yield the probabilities under the weights of each of some snapshots."""
        forward = None
        for position in positions:
            weights = snapshots[position]
            forward = forward or self._forward(X, own_module=True, loads=weights, repeats=True)
            forward.load(weights)
            yield self._proba(forward)

    def train(self, X: Rows, y: Array, options: FitOptions, **fit_params: Any) -> EstimatorAdapter:
        net = self.estimator
        adapter, is_warm = self._next(y, options), self._starts_warm(options.resume)
        with seeded(net, options.seed), self.weights_kept(options.resume):
            if not is_warm:
                with copied_modules(net):
                    net.initialize()
            X = net_input(net, X)
            targets, n_outputs = adapter._prepared(X, y, self if is_warm else None)
            n_epochs = fit_params.get("epochs") or net.max_epochs
            with adapter._recorded(n_epochs, options) as recording:
                monitor = FitMonitor(net, take(X, slice(2)), n_outputs, recording)
                split = validation_split(
                    net, y, use_all_labels=options.use_all_labels, has_classes=bool(n_outputs)
                )
                with (
                    monitor.attached(
                        net,
                        n_epochs,
                        warm_start=True,
                        iterator_train=monitor.loader,
                        train_split=split,
                    ),
                    training_on_logits(net),
                ):
                    net.fit(X, targets, **fit_params)
        if adapter.is_regressor and not np.isfinite(adapter.predict_proba(take(X, slice(2)))).all():
            logger.warning(
                "This %s diverged, and predicts NaN. Scale its rows and targets, or lower its lr.",
                self._name(),
            )
        return adapter

    def _next(self, y: Array, options: FitOptions) -> "NetAdapter":
        """Return the adapter of a coming fit."""
        target = options.target or self.target_of(y)
        if target != "multilabel" and self.is_classifier:
            return NetAdapter(self.estimator, options.window)
        adapter = OutputsAdapter(self.estimator, options.window)
        adapter._target = target
        return adapter

    def _prepared(self, X: Rows, y: Array, warm: "NetAdapter | None") -> tuple[Any, int | None]:
        """Return the targets of a fit, and how many outputs its classes need."""
        # One-hot targets are in the net's own terms already.
        if y.ndim > 1:
            return self._encoded(y), y.shape[1]
        self._classes = self._declared_classes() or (warm or self)._assign(X, y, warm is not None)
        name_outputs(self.estimator.module_, self._classes.as_dict())
        return self._encoded(y), int(self._classes.outputs.max()) + 1

    def _assign(self, X: Rows, y: Array, is_warm: bool) -> Classes:
        def n_outputs() -> int:
            return int(Forward(self.estimator, take(X, slice(2))).proba().shape[-1])

        known = self._classes if is_warm else None
        if known is None and (names := label_names(self.estimator.module_, y)) is not None:
            return Classes(np.sort(names), np.argsort(names))
        if is_warm and known is None and could_be_outputs(y) and y.max() < n_outputs():
            # Trained elsewhere, so it knows classes that these labels may not show.
            known = Classes.in_order(np.arange(n_outputs()))
        classes = assign_outputs(y, known, n_outputs)
        check_outputs_are_known(self.estimator, classes)
        return classes


class OutputsAdapter(NetAdapter):
    """A net whose outputs stand alone: each is a number, or the probability of a label."""

    #: The kind of target of querykit's latest fit, and the shape of one row's target.
    _target: str | None = None
    _shape: tuple[int, ...] | None = None

    @property
    def targets(self) -> tuple[str, ...]:
        net = self.estimator
        if isinstance(net, ClassifierMixin):
            return "multilabel", "classification"
        # skorch's regressors have predict_proba, and may be trained on soft labels.
        if _has_criterion(net, *_LABEL_LOSSES):
            return "multilabel", "regression", "classification"
        return "regression", "classification", "multilabel"

    @property
    def fitted_targets(self) -> tuple[str, ...]:
        return self.targets if self._target is None else (self._target,)

    def target_of(self, y: Any, marker: Any = None) -> str | None:
        target = super().target_of(y, marker)
        if isinstance(self.estimator, ClassifierMixin) or self.targets[0] == "regression":
            return target
        # Shares, or a single output, under a binary loss are trained as they are.
        return "multilabel" if is_multilabel(y, marker) else "regression"

    @property
    def is_regressor(self) -> bool:
        return self.target == "regression"

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.estimator, ClassifierMixin)

    @property
    def splits_labels(self) -> bool:  # type: ignore[override]
        net = self.estimator
        is_auto = net.predict_nonlinearity == "auto" and not self._overrides("predict_proba")
        return is_auto and self.target == "multilabel" and _has_criterion(net, *_BINARY_LOSSES)

    def offers(self, need: str) -> bool:
        return (
            self.is_regressor and self.offers("dropout") if need == "std" else super().offers(need)
        )

    def embed(self, X: Rows) -> Rows:
        """Return the last hidden layer, or the rows themselves if the outputs come from none."""
        try:
            return super().embed(X)
        except NoFeaturesError:
            return X

    def predict_std(self, X: Rows) -> Array:
        return streamed_std(self.dropout_passes(X, DEFAULT_PASSES, 0))

    @property
    def classes_(self) -> Any:
        return super().classes_ if self.target == "multilabel" else None

    def _proba(self, forward: Forward) -> Array:
        outputs = forward.proba()
        if self.target == "multilabel":
            is_logit = _has_criterion(self.estimator, nn.MultiLabelSoftMarginLoss)
            outputs = per_label(expit(outputs) if is_logit else outputs, None)
            outputs = outputs if self._shape is None else outputs[:, : self._shape[0]]
            self._n_outputs = outputs.shape[1]
        elif self._shape is not None and outputs[:1].size == math.prod(self._shape):
            outputs = outputs.reshape(len(outputs), *self._shape)
        return outputs

    def predict(self, X: Rows) -> Any:  # type: ignore[override]
        if self._overrides("predict"):
            return Forward(self.estimator, X).call("predict")
        outputs = self.predict_proba(X)
        return (outputs > 0.5).astype(np.int8) if self.target == "multilabel" else outputs

    def score(self, X: Rows, y: Any, **params: Any) -> Any:
        if self._overrides("score"):
            return Forward(self.estimator, X).call("score", y, **params)
        metric = accuracy_score if self.target == "multilabel" else r2_score
        return metric(to_numpy(y), self.predict(X), **params)

    def _prepared(self, X: Rows, y: Array, warm: NetAdapter | None) -> tuple[Any, None]:
        net, self._shape = self.estimator, y.shape[1:]
        shape = Forward(net, take(X, slice(2))).output_shape()
        n_outputs, n_targets = math.prod(shape), math.prod(self._shape)
        if self._target == "multilabel" and n_outputs > n_targets:
            # The spare outputs await labels that have yet to occur.
            y = np.pad(y, ((0, 0), (0, n_outputs - n_targets)))
        elif n_outputs == n_targets:
            # torch would broadcast (n,) against (n, 1), and train every row on every target.
            y = y.reshape(len(y), *shape)
        elif _has_criterion(net, *_VALUE_LOSSES, *_LABEL_LOSSES) and not self._overrides(
            "get_loss"
        ):
            raise ValueError(
                f"The targets need {n_targets} outputs, but the module has {n_outputs}. Give it "
                "one for each."
            )
        is_coded = y.dtype.kind in "iu" and not _has_criterion(net, *_VALUE_LOSSES, *_LABEL_LOSSES)
        as_given = is_coded and self._target == "classification"
        return y if as_given else net_input(net, y.astype(np.float64)), None


class SemiSupervisedAdapter(NetAdapter):
    """One of our own nets, which looks after its labels, rows and batches itself."""

    targets = ("classification",)

    @property
    def _classes(self) -> Classes | None:  # type: ignore[override]
        classes: Classes | None = self.estimator.outputs_
        return classes

    def predict(self, X: Rows) -> Any:  # type: ignore[override]
        return self.estimator.predict(X)

    def score(self, X: Rows, y: Any, **params: Any) -> Any:
        return self.estimator.score(X, y, **params)

    def train(self, X: Rows, y: Array, options: FitOptions, **fit_params: Any) -> EstimatorAdapter:
        net = self.estimator
        seed = options.seed if net.random_state is None else net.random_state
        marker = None if options.only_blanks_are_missing else net.missing_label
        settings = overridden(net, random_state=seed, missing_label=marker)
        with settings, self.weights_kept(options.resume):
            if not self._starts_warm(options.resume):
                net.initialize()
            adapter = SemiSupervisedAdapter(net, options.window)
            n_epochs = fit_params.get("epochs") or net.max_epochs
            with adapter._recorded(n_epochs, options) as recording:
                net.partial_fit(X, y, _recording=recording, **fit_params)
        return adapter
