"""The things that a study compares."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from querykit import measures, strategies
from querykit._inputs.errors import NoFeaturesError, logger
from querykit.base import Batch, Query, QueryStrategy
from querykit.bench._identity import changed_params, describe
from querykit.bench._settings import ImportPath, as_table, call, check_keys, check_name, keywords_of
from querykit.learners import OneBitLearner

_ONE_BIT = OneBitLearner.__name__
_ARM_KEYS = ("label", "model", "per_round")
#: What the runner itself decides.
_RESERVED = (
    *("estimator", "n_instances", "missing_label"),
    *("X_pool", "budget", "classes", "X_training", "y_training"),
)


@dataclass(frozen=True)
class Arm:
    """A strategy under a label."""

    label: str
    #: A strategy, a function or an `ImportPath`. None leaves it to the `OneBitLearner`.
    source: Any
    #: Replaces or amends the study's model.
    model: Any = None
    #: Parameters with one value per round, of which the last repeats.
    per_round: Mapping[str, list[Any]] = field(default_factory=dict)
    #: The settings of the `OneBitLearner`, if the arm asks yes/no questions.
    one_bit: Mapping[str, Any] | None = None
    #: Whether it goes on with runs that the first rule of AutoQuery began.
    has_first_rule: bool = False

    def strategy(self) -> Any:
        """Return a strategy that shares no state with any other run."""
        if self.has_first_rule:
            return _FirstAutoQuery(**self.source.get_params(deep=False))
        if not isinstance(self.source, ImportPath):
            return copy.deepcopy(self.source)
        found, settings = self.source.load(), self.source.settings
        if isinstance(found, type):
            return call(found, settings, self.label)
        return partial(found, **settings) if settings else copy.deepcopy(found)

    def by_round(self) -> Iterator[Any]:
        """Yield the strategy with the parameters of each round that `per_round` lists."""
        for number in range(max(map(len, self.per_round.values()), default=1)):
            strategy = self.strategy()
            is_ours = isinstance(strategy, QueryStrategy)
            yield strategy.set_params(**self.params(number + 1)) if is_ours else strategy

    def params(self, number: int) -> dict[str, Any]:
        """Return the parameters for a round, counted from 1."""
        return {key: values[: max(number, 1)][-1] for key, values in self.per_round.items()}

    def resuming(self, stored: Any) -> "Arm":
        """Return the arm that matches runs whose description is `stored`."""
        then = stored.get("strategy")
        is_first = isinstance(then, dict) and then.get("class") == "querykit.AutoQuery"
        if type(self.source) is not strategies.AutoQuery or not is_first or "rule" in then:
            return self
        logger.warning(
            "The runs of %r were begun with an earlier rule of AutoQuery, so the others use it "
            "too. For today's rule, add AutoQuery under another label, or use a new folder.",
            self.label,
        )
        return replace(self, has_first_rule=True)

    def describe(self) -> Any:
        if self.has_first_rule:
            found = replace(self, has_first_rule=False).describe()
            del found["strategy"]["rule"]
            return found
        parts = {"strategy": self.strategy(), "per_round": self.per_round, "one_bit": self.one_bit}
        return describe({key: part for key, part in parts.items() if part not in (None, {})})


class _FirstAutoQuery(strategies.AutoQuery):
    """The rule of the studies whose description of AutoQuery names none."""

    def select(self, query: Query) -> Batch:
        herding = strategies.UncertaintyHerding(metric="normalized", power="auto", max_rows="auto")
        try:
            return herding.select(query)
        except NoFeaturesError:
            return super().select(query)


def needs_trajectory(strategy: Any) -> bool:
    """Tell a strategy of ours that reads the epochs."""
    return isinstance(strategy, QueryStrategy) and strategy._needs_trajectory()


def parse_arms(entries: Any, baseline: str | None, folder: Path) -> tuple[list[Arm], str]:
    """Return the arms and the baseline's label. Random sampling is added where it is needed."""
    if isinstance(entries, Mapping) and not isinstance(entries.get("name"), str):
        arms = [replace(_arm(each, folder), label=str(key)) for key, each in entries.items()]
    elif isinstance(entries, list | tuple):
        arms = [_arm(each, folder) for each in entries]
    else:
        arms = [_arm(entries, folder)]
    if not arms:
        raise ValueError('strategies is empty. List at least one, such as "KCenter".')
    if baseline is None:
        if not any(map(_is_random, arms)):
            arms.insert(0, _arm("RandomQuery", folder))
        baseline = next(filter(_is_random, arms)).label
    labels = [arm.label for arm in arms]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"Two strategies are called {label!r}. Give each a label of its own.")
    check_name(baseline, labels, "baseline")
    return arms, baseline


def _is_random(arm: Arm) -> bool:
    is_plain = arm.one_bit is None and arm.model in (None, {})
    return is_plain and isinstance(arm.source, strategies.RandomQuery)


def _arm(entry: Any, folder: Path) -> Arm:
    if isinstance(entry, type):
        raise ValueError(f"Give a strategy with its parentheses: {entry.__name__}().")
    arm = Arm(_label_of(entry), entry) if callable(entry) else _named_arm(entry, folder)
    strategy = arm.strategy()
    if isinstance(strategy, QueryStrategy):
        check_keys(arm.per_round, set(strategy.get_params()) - set(_RESERVED), "per_round")
        for each in arm.by_round():
            each._check_params()
    return arm


def _named_arm(entry: Any, folder: Path) -> Arm:
    name, settings = as_table(entry, "strategy")
    label, model, per_round = (settings.pop(key, None) for key in _ARM_KEYS)
    per_round = {} if per_round is None else per_round
    if not isinstance(per_round, Mapping) or not all(
        isinstance(values, list) and values for values in per_round.values()
    ):
        raise ValueError(f"per_round holds lists, as in {{ alpha = [0.8, 0.2] }}, not {per_round}.")
    if label is None:
        label = label_with(name.rpartition(":")[2], {**settings, **per_round})
    if not (isinstance(label, str) and label.strip()):
        raise ValueError(f"The label of {name} must be a text, not {label!r}.")
    arm = Arm(label, None, model=model, per_round=per_round)
    if ":" in name:
        return replace(arm, source=ImportPath(name, folder, settings))
    check_name(name, [*strategies.__all__, _ONE_BIT], "strategy")
    kind = OneBitLearner if name == _ONE_BIT else getattr(strategies, name)
    known = [key for key in keywords_of(kind) if key not in _RESERVED]
    check_keys(settings, [*known, *_ARM_KEYS], name)
    if name != _ONE_BIT:
        return replace(arm, source=kind(**with_measure(settings)))
    if "query_strategy" in settings:
        arm = replace(arm, source=_arm(settings.pop("query_strategy"), folder).source)
    return replace(arm, one_bit=settings)


def with_measure(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turn ``measure = { name = "vibration", mu = 2 }`` into that function with its settings."""
    if not isinstance(settings.get("measure"), Mapping):
        return dict(settings)
    name, keywords = as_table(settings["measure"], "measure")
    known = {each: getattr(measures, each) for each in measures.__all__}
    adjustable = [each for each in known if getattr(known[each], "__kwdefaults__", None)]
    check_name(name, adjustable, "measure with settings")
    check_keys(keywords, known[name].__kwdefaults__, f"the measure {name!r}")
    return {**settings, "measure": partial(known[name], **keywords)}


def _label_of(strategy: Any) -> str:
    if isinstance(strategy, partial):
        return label_with(_label_of(strategy.func), strategy.keywords)
    if hasattr(strategy, "get_params"):
        settings = changed_params(strategy)
        shown = {key: settings[key] for key in settings if key not in (*_RESERVED, "random_state")}
        return label_with(type(strategy).__name__, shown)
    return str(getattr(strategy, "__name__", type(strategy).__name__))


def label_with(name: str, settings: Mapping[str, Any]) -> str:
    shown = [
        f"{key}={_label_of(value) if callable(value) else value}" for key, value in settings.items()
    ]
    return f"{name}({', '.join(shown)})" if shown else name
