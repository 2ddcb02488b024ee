"""Read torch tensors on any device, and lists of them, without importing torch."""

import sys
from collections.abc import Mapping
from typing import Any

from querykit._inputs.types import Estimator, Rows

#: Their estimators read rows through numpy. Anybody else's may want a tensor where it is.
_NUMPY_LIBRARIES = ("sklearn", "querykit", "imblearn", "lightgbm", "xgboost", "catboost")


def _tensors(X: Any) -> list[Any]:
    """Return `X` if it is a tensor, or those among its items, or among those of its first."""
    if (torch := sys.modules.get("torch")) is None:
        return []
    if isinstance(X, torch.Tensor):
        return [X]
    if not (isinstance(X, list | tuple) and X):
        return []
    if any(issubclass(kind, torch.Tensor) for kind in set(map(type, X))):
        return [item for item in X if isinstance(item, torch.Tensor)]
    return _tensors(X[0])


def without_tensors(X: Any) -> Any:
    """Return `X` with an array in the place of each tensor, and a number for a 0-d one."""
    if not _tensors(X):
        return X
    if isinstance(X, list | tuple):
        return [without_tensors(item) for item in X]
    # numpy has no bfloat16.
    return (X.float() if _is_bfloat16(X) else X).numpy(force=True)[()]


def _is_bfloat16(tensor: Any) -> bool:
    return str(tensor.dtype) == "torch.bfloat16"


def for_numpy(X: Rows) -> Rows:
    """Return rows that numpy can read. Those that it can read already stay as they are."""
    if type(X) is dict:
        return {key: for_numpy(part) for key, part in X.items()}
    are_readable = (t.is_cpu and not (t.requires_grad or _is_bfloat16(t)) for t in _tensors(X))
    return X if all(are_readable) else without_tensors(X)


def for_estimator(X: Rows, estimator: Estimator) -> Rows:
    """Return the rows as the first step of `estimator` can read them."""
    if str(getattr(X, "dtype", "")) == "torch.bfloat16":
        return without_tensors(X)
    may_hold_tensors = isinstance(X, Mapping) or _tensors(X)
    return for_numpy(X) if may_hold_tensors and _reads_numpy(estimator) else X


def _reads_numpy(estimator: Estimator) -> bool:
    settings = getattr(estimator, "__dict__", {})
    library = type(estimator).__module__.partition(".")[0]
    # A net of ours, a committee and a FunctionTransformer hand the rows on to the user's code.
    hands_on = "module" in settings or "learners" in settings or settings.get("func")
    if library not in _NUMPY_LIBRARIES or hands_on:
        return False
    steps = (step for _, step in settings.get("steps", ()) if hasattr(step, "fit"))
    inner = next(steps, settings.get("estimator"))
    return inner is None or _reads_numpy(inner)
