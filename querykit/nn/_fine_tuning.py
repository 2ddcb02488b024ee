"""Fine-tune a trained net on a few rows, with its BatchNorm statistics held."""

import math

import numpy as np
import torch
from skorch import NeuralNet
from torch.nn.modules.batchnorm import _BatchNorm

from querykit._inputs.types import Array, Rows
from querykit.models._estimator import FineTuning
from querykit.nn._batches import is_numeric, model_batch
from querykit.nn._inference import net_input, training_on_logits
from querykit.nn._modules import float_dtype
from querykit.nn._monitor import Recording
from querykit.nn._training import device_of, seeded
from querykit.nn._transformers import token_counts


def fine_tune(
    net: NeuralNet,
    X: Rows,
    outputs: Array,
    plan: FineTuning,
    seed: int,
    recording: Recording | None,
) -> None:
    """Train the module that predicts, in place, towards each row's output."""
    module, X, device = net.module_, net_input(net, X), device_of(net)
    if not is_numeric(X):
        raise ValueError(
            "Fine-tuning takes numbers, and X holds text or rows of different lengths. Pass an "
            "array, tensor, DataFrame, sparse matrix, Dataset or a dict of these."
        )
    dtype, lengths = float_dtype(module), token_counts(module, X)
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, plan.lr, weight_decay=plan.weight_decay)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, plan.decay_every, gamma=0.1)
    rng, n_batches = np.random.default_rng(seed), math.ceil(len(outputs) / plan.batch_size)
    module.train()
    for layer in module.modules():
        # A few rows, chosen for being unusual, are no sample of the domain.
        if isinstance(layer, _BatchNorm):
            layer.eval()
    with seeded(net, seed), torch.enable_grad(), training_on_logits(net):
        for epoch in range(1, plan.max_epochs + 1):
            for where in np.array_split(rng.permutation(len(outputs)), n_batches):
                rows = model_batch(X, where, dtype, lengths)
                optimizer.zero_grad()
                truth = torch.from_numpy(outputs[where]).to(device)
                loss = net.get_loss(net.infer(rows), truth, X=rows, training=True)
                if not math.isfinite(value := loss.item()):
                    raise ValueError(
                        f"The loss became {value} in epoch {epoch} of fine-tuning. Look for NaN or "
                        "infinite values in the rows, or lower lr."
                    )
                loss.backward()
                optimizer.step()
            schedule.step()
            if recording is not None:
                recording.after_epoch(net, epoch)
    optimizer.zero_grad()
    module.eval()
