"""Open the pickles of earlier releases, which name modules and attributes that have moved."""

import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from querykit._devices import finish_loading, with_fallback

PICKLE_FORMAT = 2
#: For each module of an earlier release, where the names that a pickle may hold are now.
MOVED = {
    "models._head": {"Head": "models._estimator:EstimatorAdapter"},
    "models._model": {"Model": "models._pipeline:PipelineAdapter"},
    "models._coded": {"CodedHead": "models._coded:CodedAdapter"},
    "models._stepped": {"SteppedHead": "models._stepped:SteppedAdapter"},
    "models._window": {"Brief": "models._window:LateEpochs"},
    "models._consensus": {
        "ConsensusHead": "models._committee:CommitteeAdapter",
        "SoleClassHead": "models._committee:SoleClassAdapter",
    },
    "learners": {"VibrationSelfTraining": "semi_supervised:VibrationSelfTraining"},
    "learners._self_training": {"VibrationSelfTraining": "semi_supervised:VibrationSelfTraining"},
    "nn._head": {
        "NetHead": "nn._adapter:NetAdapter",
        "SemiSupervisedHead": "nn._adapter:SemiSupervisedAdapter",
    },
    "_inputs.stored": {
        name: f"_inputs.lazy:{name}" for name in ("_Items", "_LazyFrame", "_StoredArray")
    },
    "selection._cloud": {"Frame": "selection._centred:Centring"},
    "selection._sphere": {"Sphere": "selection._features:Normalizer"},
    "strategies._base": {"QueryStrategy": "base:QueryStrategy"},
    "strategies._auto": {
        "_doubt": "strategies._auto:uncertainty",
        "_zeros": "_query:zeros",
    },
    "strategies._covering": {"_gains": "_compat:_herding_gains"},
}
#: Each of these sets its own ``__getattr__`` to :func:`moved`.
_STILL_THERE = {
    "learners",
    "models._coded",
    "models._stepped",
    "models._window",
    "strategies._auto",
}
_RENAMED_ATTRIBUTES = {"_head": "_adapter", "_stand_in": "_feature_model"}
_RENAMED_IN_MODEL = {"head": "last", "is_void": "is_untrained"}


def moved(module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` that finds the module's former names."""

    def find(name: str) -> Any:
        place = MOVED[module.removeprefix("querykit.")].get(name)
        if place is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"querykit.{place}")

    return find


def add_moved_modules() -> None:
    """Let the modules that are gone be imported. Their names are looked up on first use."""
    for name in MOVED.keys() - _STILL_THERE:
        module = sys.modules[f"querykit.{name}"] = ModuleType(f"querykit.{name}")
        vars(module)["__getattr__"] = moved(module.__name__)


class Versioned:
    """Writes the format's version into a pickle, and loads an older one, or one from a GPU."""

    def _read(self) -> None:
        """Stand for a method that format 1 holds in a fitted herding strategy."""

    def __getstate__(self) -> dict[str, Any]:
        return with_fallback({**vars(self), "_format": PICKLE_FORMAT}, self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format", 1)
        if version > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version}, and this querykit "
                f"reads up to format {PICKLE_FORMAT}. Upgrade querykit."
            )
        vars(self).update(_from_format_1(state) if version == 1 else state)
        finish_loading(self)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    names = _RENAMED_IN_MODEL if "is_void" in state else _RENAMED_ATTRIBUTES
    summary = state.get("_summary")
    if isinstance(summary, partial) and summary.func is _herding_gains:
        herd, read = summary.args
        state["_summary"] = herd, read.args[0] if isinstance(read, partial) else None
    return {names.get(name, name): value for name, value in state.items()}


def _herding_gains() -> None:
    """Mark the summary of a fitted herding strategy in format 1."""
