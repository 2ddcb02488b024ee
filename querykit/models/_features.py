"""Which features distances are measured on, also before the model can be trained."""

import sys
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_selection import SelectorMixin, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from querykit._inputs.errors import logger
from querykit._inputs.lazy import is_instance
from querykit._inputs.params import make_rng
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Estimator, Rows
from querykit.models._committee import CommitteeAdapter
from querykit.models._estimator import EstimatorAdapter
from querykit.models._pipeline import PipelineAdapter
from querykit.models._tables import TableEncoder, cell_kind

_SAMPLED_ROWS = 5000
_WRAPPER_DEPTH = 4


def feature_model(model: PipelineAdapter, pool: Rows, prefers_columns: bool) -> PipelineAdapter:
    """Return a model whose ``embed`` gives numbers for the rows of `pool`, where that can be."""
    while isinstance(model.last, CommitteeAdapter) and not model.is_untrained:
        first = model.last.first
        model = replace(first, transformers=model.transformers + first.transformers)
    prefers_columns = prefers_columns and not model.last.is_pretrained
    if model.last.embeds and not (prefers_columns and model.offers("net")):
        return model
    kind = cell_kind(model.transform(take(pool, slice(1))))
    if model.last.embeds and kind != "f":
        return model
    steps = model.transformers
    if kind in "OUS":
        n = n_rows(pool)
        sample = np.sort(make_rng(0).choice(n, min(n, _SAMPLED_ROWS), replace=False))
        rows = model.transform(take(pool, sample))
        # Cells such as lists are no categories, and are refused where distances are measured.
        with suppress(TypeError):
            steps = [*steps, TableEncoder(rows)]
    return PipelineAdapter(steps, EstimatorAdapter(None), is_untrained=True)


def warn_of_raw_rows(who: str, model: PipelineAdapter, pool: Rows, likes_tables: bool) -> None:
    """Say so if distances are about to be measured on the input of a net, and not inside it."""
    last = model.last
    if last.embeds or isinstance(last, CommitteeAdapter):
        return
    has_net = "torch" in sys.modules and _holds_module(last.estimator, _WRAPPER_DEPTH)
    if not has_net and (model.transformers or len(getattr(pool, "shape", ())) == 2):
        return
    row = model.transform(take(pool, slice(1)))
    is_image = len(getattr(row, "shape", ())) > 2
    if is_image or (has_net and not (likes_tables and cell_kind(row) == "f")):
        logger.warning(
            "%s measures distances on the rows that go into %s, such as raw pixels, since that "
            "model offers no features. Give the strategy embed=, a function from rows to "
            "features, or use the torch module itself as the model.",
            who,
            last._name(),
        )


def _holds_module(value: Any, depth: int) -> bool:
    if is_instance(value, "torch.nn", "Module"):
        return True
    if depth == 0 or isinstance(value, type | ModuleType):
        return False
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    # The members of an ensemble are alike, and a list may also be data.
    some = parts[:3] if isinstance(parts, list | tuple) else parts
    return any(_holds_module(part, depth - 1) for part in some)


def transforms_without_labels(model: PipelineAdapter) -> bool:
    """Tell whether every transformer is known to need no labels."""
    # A pool model that has its kernels has read the pool through them.
    return model.last.has_kernel or all(map(_needs_no_labels, model.transformers))


def _needs_no_labels(step: Estimator) -> bool:
    if isinstance(step, FrozenEstimator):
        return True
    # The tag's default is "not required", so only scikit-learn's word counts, and ours.
    is_trusted = type(step).__module__.startswith(("sklearn.", "querykit.embeddings."))
    if not is_trusted or get_tags(step).target_tags.required:
        return False
    # Selectors that score features against y carry that default too.
    if isinstance(step, SelectorMixin) and not isinstance(step, VarianceThreshold):
        return False
    parts: dict[str, Any] = step.get_params()
    return all(_needs_no_labels(part) for part in parts.values() if hasattr(part, "fit"))


def unsupervised(model: PipelineAdapter, X: Rows) -> PipelineAdapter:
    """Return a model that only embeds, by clones of the transformers fitted on `X`."""
    steps = [clone(step) for step in model.transformers]
    X = model.protect(X)
    for step in steps:
        # Left unseeded, a randomised step would draw from numpy's global state.
        unseeded = [
            name
            for name, value in step.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        if isinstance(step, FrozenEstimator):
            X = step.transform(X)
        else:
            X = step.set_params(**dict.fromkeys(unseeded, 0)).fit_transform(X)
    return PipelineAdapter(steps, model.last.before_fit(), is_untrained=True)
