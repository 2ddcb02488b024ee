"""The built-in nets, from their settings in a study."""

from collections.abc import Iterable, Mapping
from typing import Any

from querykit import nn
from querykit._inputs.types import Estimator
from querykit.bench._settings import as_table, check_keys, check_name, keywords_of
from querykit.nn._presets import MODULES, OPTIMIZERS, SUPERVISED

_DEFAULTS = {"optimizer": "adam", "lr": 0.003, "max_epochs": 30, "batch_size": 32, "device": "cpu"}
_OF_OPTIMIZER = ("momentum", "nesterov", "weight_decay")
_NOT_SETTINGS = {"module", "missing_label", "criterion", "train_split"}
_PERTURBATIONS = [name for name in nn.__all__ if name.startswith(("Gaussian", "Random"))]
_TRAININGS: dict[str, type] = {
    "mean_teacher": nn.MeanTeacherClassifier,
    "codial": nn.CoDIALClassifier,
    "autodial": nn.AutoDIALClassifier,
}


def make_net(
    name: str,
    settings: Mapping[str, Any],
    n_inputs: int,
    n_classes: int,
    other: Iterable[str] = (),
    target: str = "classification",
) -> Estimator:
    """Return an unfitted net. `other` are valid keys that the caller has dealt with."""
    settings = {**_DEFAULTS, **settings}
    training = settings.pop("training", "supervised")
    check_name(training, ("supervised", *_TRAININGS), "training")
    if training != "supervised" and target != "classification":
        raise ValueError(f'training = "{training}" needs one class per row, not a {target} set.')
    module = MODULES[name]
    first, second, *of_module = keywords_of(module)
    of_training = {
        key: {each for base in kind.__mro__[:2] for each in keywords_of(base)} - _NOT_SETTINGS
        for key, kind in _TRAININGS.items()
    }
    of_any = sorted(set().union(*of_training.values()))
    known = [*_DEFAULTS, "training", *of_module, *_OF_OPTIMIZER, *of_any, *other]
    check_keys(settings, known, f"the model {name!r}")
    check_name(settings["optimizer"], OPTIMIZERS, "optimizer")
    optimizer = settings["optimizer"] = OPTIMIZERS[settings["optimizer"]]
    if isinstance(settings.get("hidden"), int) and name == "mlp":
        settings["hidden"] = [settings["hidden"]]
    of_optimizer = [key for key in _OF_OPTIMIZER if key in settings]
    check_keys(of_optimizer, keywords_of(optimizer), f"a model trained by {optimizer.__name__}")
    settings |= {first: n_inputs, second: n_classes}
    for part, keys in {"optimizer": _OF_OPTIMIZER, "module": keywords_of(module)}.items():
        settings |= {f"{part}__{key}": settings.pop(key) for key in keys if key in settings}
    for key in sorted((settings.keys() & of_any) - of_training.get(training, set())):
        owner = next(each for each in of_training if key in of_training[each])
        raise ValueError(f'{key} is a setting of training = "{owner}".')
    if "perturb" not in settings and training in ("mean_teacher", "codial"):
        raise ValueError(f'{training} needs, for instance, perturb = ["GaussianNoise"].')
    if training != "supervised":
        steps = settings.get("perturb", [])
        steps = steps if isinstance(steps, list) else [steps]
        settings["perturb"] = [_perturbation(step) for step in steps]
    return _TRAININGS.get(training, SUPERVISED[target])(module, verbose=0, **settings)


def _perturbation(entry: Any) -> Any:
    if callable(entry):
        return entry
    name, settings = as_table(entry, "perturbation")
    check_name(name, _PERTURBATIONS, "perturbation")
    check_keys(settings, keywords_of(getattr(nn, name)), name)
    return getattr(nn, name)(**settings)
