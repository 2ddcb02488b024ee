"""Mean Teacher: train a student to agree with the moving average of itself."""

import math
from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import nn

from querykit._inputs.types import Rows, Seed
from querykit.nn._inference import first_output
from querykit.nn._modules import replicate
from querykit.nn._perturbations import Perturbations, as_steps, check_number, perturbed
from querykit.nn._semi_supervised import Run, SemiSupervisedNet
from querykit.nn._sources import MixedBatch


class MeanTeacherClassifier(SemiSupervisedNet):
    """A skorch classifier that also learns from unlabelled rows.

    A student is trained on the labelled rows, and to agree with a teacher on separately perturbed
    copies of the unlabelled ones. The teacher is a moving average of the student, and predicts.

    Parameters
    ----------
    module : torch module, class or instance
        Returns one logit per class. An instance is copied, not trained.
    perturb : callable or list of callables
        Each takes a batch tensor, on the net's device, and returns a randomly changed one.
    consistency_weight : float, default=10.0
        Weight of the squared difference between the student's and the teacher's probabilities,
        averaged over rows and classes. 0 gives supervised training with the same perturbations,
        steps and labelled rows, and skips the unlabelled ones.
    rampup : float, default=0.3
        The share of `max_epochs` over which that weight rises from almost 0. A warm start goes
        on from where it stands.
    ema_decay : float, default=0.99
        How much of itself the teacher keeps at each step. Early on it keeps less: after t steps,
        at most t / (t + 9).
    labeled_share : float, default=0.25
        The share of `batch_size` that is labelled. Labelled rows repeat as often as that takes.
    steps_per_epoch : int, optional
        The default is one pass over the unlabelled rows, or over the labelled ones if they are all.
    lr_schedule : {None, "cosine"}, default=None
        "cosine" lowers the learning rate to 0 over the steps of each fit.
    missing_label : object, default=-1
        Marks an unlabelled row, as None and NaN do, unless it is listed in `classes`.
    random_state : int, RandomState or Generator, optional
        Seed for the initial weights, batches, perturbations and dropout. Without one, they follow
        ``torch.manual_seed``.
    **kwargs
        Those of ``skorch.NeuralNetClassifier``, such as `max_epochs`, `batch_size`, `lr`,
        `optimizer`, `classes`, `callbacks`, `warm_start` and `device`. Here `criterion` defaults
        to ``CrossEntropyLoss``, and `train_split`, which splits the labelled rows, to None.

    Attributes
    ----------
    module_ : torch module
        The teacher. If a callback or ``load_params`` changes its weights, the student takes them
        over before the next epoch.
    student_ : torch module
        The module that the optimiser trains.
    classes_ : ndarray of shape (n_classes,)
        The label of each probability column.
    n_steps_ : int
        The steps taken since the weights were initialised.
    steps_per_epoch_ : int
        The length of the latest fit's epochs.

    References
    ----------
    Tarvainen and Valpola, "Mean teachers are better role models", 2017.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from querykit.nn import GaussianNoise
    >>> X, truth = make_blobs(200, centers=[[-3, 0], [3, 0]], random_state=0)
    >>> y = truth.copy()
    >>> y[10:] = -1
    >>> net = MeanTeacherClassifier(
    ...     torch.nn.Linear(2, 2), perturb=GaussianNoise(0.5), lr=0.5, random_state=0, verbose=0
    ... )
    >>> net.fit(X, y).score(X, truth) > 0.9
    True
    """

    #: Left out of trajectories, which follow the model that predicts.
    _training_only = ("student_",)
    _progress = ("n_steps_", "ramp_")

    def __init__(
        self,
        module: Any,
        *,
        perturb: Perturbations,
        consistency_weight: float = 10.0,
        rampup: float = 0.3,
        ema_decay: float = 0.99,
        labeled_share: float = 0.25,
        steps_per_epoch: int | None = None,
        lr_schedule: str | None = None,
        missing_label: Any = -1,
        random_state: Seed = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(module, **kwargs)
        self.labeled_share = labeled_share
        self.steps_per_epoch = steps_per_epoch
        self.lr_schedule = lr_schedule
        self.missing_label = missing_label
        self.random_state = random_state
        self.perturb = perturb
        self.consistency_weight = consistency_weight
        self.rampup = rampup
        self.ema_decay = ema_decay

    def _check_settings(self) -> None:
        super()._check_settings()
        as_steps(self.perturb)
        check_number(self, "consistency_weight")
        check_number(self, "rampup", 1, "from 0 to 1, a share of max_epochs")
        check_number(self, "ema_decay", math.nextafter(1, 0), "from 0 up to, but not including, 1")

    def initialize_module(self) -> Self:
        """Build the teacher, and the student as a copy of it."""
        super().initialize_module()
        self.student_ = replicate(self.module_)
        self.ramp_ = 0.0
        self.checksum_: bytes | None = None
        self.flags_ = [weight.requires_grad for weight in self.module_.parameters()]
        return self

    def get_all_learnable_params(self) -> Iterator[tuple[str, torch.nn.Parameter]]:
        """Yield the student's parameters, and the criterion's."""
        yield from self.student_.named_parameters()
        if isinstance(self.criterion_, torch.nn.Module):
            yield from self.criterion_.named_parameters()

    @property
    def _uses_unlabeled(self) -> bool:  # type: ignore[override]
        return self.consistency_weight > 0

    def _sync_student(self) -> None:
        """Pass on what users and callbacks, which know only ``module_``, have done to it."""
        teacher, student = self.module_, self.student_
        if (found := checksum(teacher)) != self.checksum_:
            student.load_state_dict(teacher.state_dict())
        flags = [weight.requires_grad for weight in teacher.parameters()]
        # Only changes, since skorch's Freezer acts on the student.
        for weight, now, before in zip(student.parameters(), flags, self.flags_, strict=True):
            if now != before:
                weight.requires_grad_(now)
        self.checksum_, self.flags_ = found, flags

    def fit_loop(self, X: Rows, y: Any = None, **fit_params: Any) -> Self:
        """Run the epochs, from the teacher's weights if something has replaced them."""
        # Before the first epoch's callbacks, such as Initializer, work on the student.
        self._sync_student()
        return super().fit_loop(X, y, **fit_params)

    def _train_epoch(self, run: Run, **fit_params: Any) -> None:
        self._sync_student()
        self._set_training(False)
        average = MovingAverage(self.module_, self.student_)
        super()._train_epoch(run, _average=average, **fit_params)
        self.checksum_ = checksum(self.module_)

    def train_step(self, batch: MixedBatch, **fit_params: Any) -> Any:
        """Train the student on a batch, and move the teacher towards it."""
        average: MovingAverage = fit_params.pop("_average")
        decay = min(self.ema_decay, self.n_steps_ / (self.n_steps_ + 9))
        step = super().train_step(batch, **fit_params)
        average.update(decay)
        if batch.sizes[2]:
            n_steps = self.rampup * self.max_epochs * len(fit_params["_run"].batches)
            self.__dict__["ramp_"] = min(1.0, self.ramp_ + 1 / max(n_steps, 1))
        return step

    def train_step_single(self, batch: MixedBatch, *, _run: Run, **fit_params: Any) -> Any:
        """Compute the student's loss and its gradients."""
        if self.module_.training or not self.student_.training:
            self._set_training(True)
            self.module_.eval()
        n_labeled, n_negative, n_unlabeled = batch.sizes
        start = n_labeled + n_negative
        rows, where = batch.rows.to(self.device), batch.positions.to(self.device)
        steps = as_steps(self.perturb)
        if n_unlabeled:
            with torch.no_grad():
                # A copy, since a perturbation or the module may work in place.
                view = perturbed(rows[start:].clone(), steps)
                targets = first_output(self.module_(view, **fit_params))
        logits = first_output(self.student_(perturbed(rows, steps), **fit_params))
        labeled, negative, unlabeled = logits.split_with_sizes(batch.sizes)
        loss = self.get_loss(labeled, _run.outputs[where[:n_labeled]], X=batch[0], training=True)
        if _run.ruled_out is not None:
            penalty = _negative_loss(negative, _run.ruled_out[where[n_labeled:start]])
            loss = loss + _run.batches.negative_per_labeled * penalty
        if n_unlabeled:
            gap = _consistency_loss(unlabeled, targets, _run, where[start:])
            left = 1 - self.ramp_ if self.rampup else 0
            weight = self.consistency_weight * math.exp(-5 * left**2)
            loss = torch.add(loss, gap, alpha=weight)
            self.history.record_batch("consistency_weight", weight)
        self._check_finite(loss)
        loss.backward()
        return {"loss": loss, "y_pred": labeled}


def _negative_loss(logits: torch.Tensor, ruled_out: torch.Tensor) -> torch.Tensor:
    """Return the mean of -log of the probability of the classes that are still allowed."""
    allowed = logits.masked_fill(ruled_out, -math.inf)
    return (logits.logsumexp(dim=1) - allowed.logsumexp(dim=1)).mean()


def _consistency_loss(
    student: torch.Tensor, teacher: torch.Tensor, run: Run, where: torch.Tensor
) -> torch.Tensor:
    if run.ruled_out is not None:
        teacher = teacher.masked_fill(run.ruled_out[where], -math.inf)
    proba, target = student.softmax(dim=1), teacher.softmax(dim=1)
    if run.weights is None:
        return torch.nn.functional.mse_loss(proba, target)
    return ((proba - target).square() * run.weights[where, None]).mean()


class MovingAverage:
    """The matching tensors of two copies of a module, for many updates.

    Parameters and float buffers, such as BatchNorm's statistics, are averaged. Other buffers,
    such as counters, are copied.
    """

    def __init__(self, average: nn.Module, source: nn.Module) -> None:
        self._averages = [weight.detach() for weight in average.parameters()]
        self._sources = [weight.detach() for weight in source.parameters()]
        # By name, since a forward pass may put a new tensor in a buffer's place.
        self._buffers = [
            (mine, theirs, name)
            for mine, theirs in zip(average.modules(), source.modules(), strict=True)
            for name, _ in theirs.named_buffers(recurse=False)
        ]

    def update(self, decay: float) -> None:
        """Keep `decay` of the average, and take the rest from the source."""
        averages, sources = list(self._averages), list(self._sources)
        for mine, theirs, name in self._buffers:
            old, new = getattr(mine, name), getattr(theirs, name).detach()
            if old is None or old.shape != new.shape:
                setattr(mine, name, new.clone())
            # Averaging would turn the infinities of an attention mask into NaN.
            elif new.is_floating_point() and (name.startswith("running_") or new.isfinite().all()):
                averages.append(old)
                sources.append(new)
            else:
                old.copy_(new)
        torch._foreach_lerp_(averages, sources, 1 - decay)


def checksum(module: nn.Module) -> bytes:
    """Return a value that changes when the module's parameters do."""
    sums = [weight.detach().float().sum() for weight in module.parameters()]
    return torch.stack(sums).cpu().numpy().tobytes()
