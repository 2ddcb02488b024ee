"""Ways to make a study's model: a copy of an estimator, a user's factory or a built-in one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from querykit._inputs.types import Estimator, Rows
from querykit.bench._arms import label_with, with_measure
from querykit.bench._features import Features, has_text, is_images
from querykit.bench._identity import changed_params, describe
from querykit.bench._settings import ImportPath, as_table, call, check_keys, check_name, keywords_of
from querykit.models import ModelAdapter, PoolClassifier, PoolRegressor
from querykit.models._pipeline import is_net, split_pipeline
from querykit.models._semi import trained_parts
from querykit.semi_supervised import VibrationSelfTraining

#: The form of the rows that each built-in model takes.
_BUILT_IN = {"logistic": "vectors", "ridge": "vectors", "mlp": "dense", "pool": "raw"}
_BUILT_IN |= dict.fromkeys(["cnn", "wrn-28-2", "resnet-18"], "images")
_SIZES = ("image_size", "text_components")
_COMMON = ("features", "self_training", *_SIZES)


@dataclass(frozen=True)
class Problem:
    """What a model may know before it has seen a label."""

    input_shape: tuple[int, ...]
    #: Or the number of labels, or of a regression's outputs.
    n_classes: int
    random_state: int


@dataclass(frozen=True)
class ModelSpec:
    """Makes unfitted models."""

    #: The user's estimator, or the model's table in a study file.
    given: Any
    build: Callable[[Problem], Estimator]
    features: Features = field(default_factory=Features)
    self_training: Mapping[str, Any] | None = None
    is_factory: bool = False

    def make(self, problem: Problem) -> Estimator:
        """Return a model in which every ``random_state`` that was left open is the seed."""
        model = self.build(problem)
        if self.self_training is not None:
            model = VibrationSelfTraining(model, **self.self_training)
        if isinstance(model, ModelAdapter):
            return model
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        return model.set_params(**dict.fromkeys(unseeded, problem.random_state))

    def summary(self, X: Rows) -> str:
        """Name the model and its features for a reader."""
        if isinstance(self.given, Mapping):
            own = {k: v for k, v in self.given.items() if k not in ("name", "features", *_SIZES)}
            name = label_with(self.given["name"], own)
        else:
            steps, last = split_pipeline(self.given)
            name = ", then ".join(type(step).__name__ for step in [*steps, last])
            settings = changed_params(last) if hasattr(last, "get_params") else {}
            name = label_with(name, {k: v for k, v in settings.items() if np.isscalar(v)})
        return f"Model: {name}. Features: {self.features.summary(X)}."

    def describe(self, problem: Problem) -> Any:
        """Return JSON that changes when the model does."""
        made = {"makes": describe(self.build(problem))} if self.is_factory else {}
        return {**describe(self.given), **made}


def linear_model(target: str) -> str:
    """Name the default model for a kind of target."""
    return "ridge" if target == "regression" else "logistic"


def _built_in(name: str, settings: Mapping[str, Any], target: str, problem: Problem) -> Estimator:
    def made(kind: type, **defaults: Any) -> Estimator:
        check_keys(settings, [*keywords_of(kind), *_COMMON], f"the model {name!r}")
        return kind(**{**defaults, **settings})

    if name in ("logistic", "ridge") and name != linear_model(target):
        raise ValueError(
            f'The model "{name}" does not suit a {target} set. Use "{linear_model(target)}", or '
            "set task to say what the labels are."
        )
    if name == "ridge":
        return made(Ridge)
    if name == "logistic":
        model = made(LogisticRegression, max_iter=1000)
        return OneVsRestClassifier(model) if target == "multilabel" else model
    if name == "pool" and target == "regression":
        return made(PoolRegressor)
    if name == "pool":
        # Every label of a study is a class, -1 too.
        return made(PoolClassifier, missing_label=None)
    from querykit.bench._nets import make_net

    return make_net(name, settings, problem.input_shape[0], problem.n_classes, _COMMON, target)


def _from_factory(path: ImportPath, problem: Problem) -> Estimator:
    factory = path.load()
    known = {key: value for key, value in vars(problem).items() if key in keywords_of(factory)}
    return _unfitted(call(factory, {**known, **path.settings}, path.path))


def _unfitted(estimator: Any) -> Estimator:
    is_model = all(hasattr(estimator, m) for m in ("fit", "get_params"))
    if isinstance(estimator, type) or not (is_model or isinstance(estimator, ModelAdapter)):
        raise ValueError(
            "The model must be a scikit-learn estimator, Pipeline or skorch net, such as "
            f"LogisticRegression() with its parentheses, not {estimator!r}."
        )
    for part in filter(is_net, trained_parts(estimator)):
        if getattr(part, "history_", None) and hasattr(type(part.module), "state_dict"):
            raise ValueError(
                "This net has been trained, and its module is an instance, so each run would start "
                "from weights that may have seen the hidden labels and the test rows. Make a new "
                "net, with the module's class or with an instance that has not seen these rows."
            )
    return clone(estimator)


def model_spec(model: Any, X: Rows, target: str, folder: Path) -> ModelSpec:
    """Return the spec for an estimator, or for a model as a study file gives it."""
    if hasattr(model, "fit"):
        estimator = _unfitted(model)
        return ModelSpec(estimator, lambda problem: clone(estimator))
    name, given = as_table(model, "model")
    settings = {key: value for key, value in given.items() if key not in _COMMON}
    self_training = given.get("self_training")
    if not isinstance(self_training, Mapping | None):
        raise ValueError("self_training must be a table of settings, which may be empty: {}.")
    if self_training is not None and target != "classification":
        raise ValueError(f"self_training needs one class per row, not a {target} set. Drop it.")
    if self_training is not None:
        check_keys(self_training, keywords_of(VibrationSelfTraining), "self_training")
        self_training = with_measure(self_training)
    if is_factory := ":" in name:
        build, form = partial(_from_factory, ImportPath(name, folder, settings)), "raw"
        if "features" not in given and is_images(X):
            form = "images" if is_net(build(Problem(X.shape[1:], 2, 0))) else "vectors"
    else:
        check_name(name, _BUILT_IN, "model")
        build, form = partial(_built_in, name, settings, target), _BUILT_IN[name]
        if form == "raw" and (is_images(X) or has_text(X)):
            form = "vectors"
    features = Features(given.get("features", form), **{k: given[k] for k in _SIZES if k in given})
    if (features.form == "images" or features.image_size) and not is_images(X):
        raise ValueError(
            "This model needs images of shape (rows, channels, height, width), and the data "
            f'are not. Use model = "pool", "mlp" or "{linear_model(target)}", without image_size.'
        )
    return ModelSpec({"name": name, **given}, build, features, self_training, is_factory)


def merge_model(model: Any, change: Any) -> Any:
    """Return `change`, unless it is a table without a name: that one amends `model`."""
    if change is None:
        return model
    if not isinstance(change, Mapping) or "name" in change:
        return change
    if hasattr(model, "fit"):
        return clone(model).set_params(**change)
    name, settings = as_table(model, "model")
    return {"name": name, **settings, **change}
