"""Read a study from TOML."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from querykit import datasets
from querykit._inputs.rows import take
from querykit.bench._arms import parse_arms
from querykit.bench._model_spec import linear_model, merge_model
from querykit.bench._protocol import Protocol
from querykit.bench._settings import check_keys, check_name, keywords_of
from querykit.bench._study import Study, Task, as_seeds
from querykit.datasets._formats import FORMATS

DEFAULT_SEEDS = 10
DEFAULT_STUDY = Path(__file__).with_name("digits.toml")
_MAX_BYTES = 2**20
#: Every study has this key, whatever its file is called.
_STRATEGIES_KEY = re.compile(rb"""(?m)^[^\w\n]*strategies["']?\s*[=.\]]""")
_RULES = [field.name for field in fields(Protocol)]
_OF_DATA = ("name", "title", "model", "source", "classes", *_RULES)
_STEPS = ("initial", "batch", "rounds")
_REQUIRED = {"data": '{ name = "digits" }', "strategies": '["RandomQuery", "KCenter"]'}
_WHOLE_STUDY = ("strategies", "seeds", "baseline")
_HINTS = {
    "\u201c\u201d\u2018\u2019": " It has curly quotes, and TOML needs straight ones.",
    "\\": " Write a Windows path with / or in 'single quotes'.",
    "\u00a0": " It has non-breaking spaces, and TOML needs plain ones.",
}


def read_study(path: Path) -> Study:
    """Return a file's study, checked and with its data loaded."""
    if not path.exists():
        raise FileNotFoundError(f"There is no study file {path}.")
    if path.is_dir():
        raise ValueError(_not_a_study(path))
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if path.suffix.lower() != ".toml" and not _STRATEGIES_KEY.search(content):
        raise ValueError(_not_a_study(path))
    if len(content) > _MAX_BYTES:
        raise ValueError(f"{path} is over 1 MB, so it is no study. A study file names its data.")
    try:
        source = path.read_text("utf-8-sig")
        table = tomllib.loads(source)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = next((hint for marks, hint in _HINTS.items() if set(marks) & set(source)), "")
        raise ValueError(f"{path} is not valid TOML: {error}.{hint}") from error
    if "task" in table:
        raise ValueError('task belongs to a file: put it in data = { path = "...", task = "..." }.')
    check_keys(table, ["data", "model", *_WHOLE_STUDY, *_RULES], path.name)
    entries = table.get("data", [])
    entries = entries if isinstance(entries, list) else [entries]
    entries = [_data_table(entry) for entry in entries]
    for key, example in _REQUIRED.items():
        if not table.get(key):
            raise ValueError(f"{path} needs a line such as: {key} = {example}")
    folder = path.resolve().parent
    # All that can be checked without the data comes before the loading.
    arms, baseline = parse_arms(table["strategies"], table.get("baseline"), folder)
    seeds = as_seeds(table.get("seeds", DEFAULT_SEEDS))
    protocols = [_protocol(table, entry) for entry in entries]
    tasks = [_task(e, rules, folder) for e, rules in zip(entries, protocols, strict=True)]
    models = [
        merge_model(table.get("model", linear_model(task.target)), entry.get("model"))
        for task, entry in zip(tasks, entries, strict=True)
    ]
    return Study(dict(zip(tasks, models, strict=True)), arms, baseline, seeds, folder, source)


def _not_a_study(path: Path) -> str:
    if (path / "study.json").is_file():
        return f"{path} holds results. Give the study's TOML file, or run: querykit report {path}"
    first, data = "To compare strategies on it,", path.absolute()
    if path.is_file() and path.suffix.lower() not in FORMATS:
        first, data = "If it holds a table, save that as CSV. Then", data.with_suffix(".csv")
    label = "" if data.is_dir() or data.suffix.lower() == ".npz" else ', label = "LABEL_COLUMN"'
    return (
        f"{path} is not a study, which is a TOML file that names the data. {first} save these "
        "lines as study.toml, and give that file instead:\n"
        f"data = {{ path = {json.dumps(data.as_posix(), ensure_ascii=False)}{label} }}\n"
        f"strategies = {_REQUIRED['strategies']}"
    )


def _data_table(entry: Any, own: Sequence[str] = _OF_DATA) -> dict[str, Any]:
    if isinstance(entry, str):
        entry = {"name": entry}
    if not isinstance(entry, Mapping):
        raise ValueError(f'data must be {{ name = "..." }} or {{ path = "..." }}, not {entry!r}.')
    for key in entry.keys() & _WHOLE_STUDY:
        raise ValueError(f"{key} belongs to the whole study: put it above the first [table].")
    check_keys(entry, [*own, *keywords_of(datasets.load_file)], "data")
    if ("name" in entry) == ("path" in entry):
        raise ValueError("data needs either the name of a known data set or the path of a file.")
    if "name" in entry:
        check_keys(entry, own, "data that has a name and no path")
    for key in entry.keys() & {"name", "title", "path", "test_path"}:
        if not isinstance(entry[key], str):
            raise ValueError(f"The {key} in data must be a text in quotes, not {entry[key]!r}.")
    if not isinstance(entry.get("classes", []), list):
        raise ValueError(f"classes must be a list of labels, not {entry['classes']!r}.")
    source = {"source": _data_table(entry["source"], ["name"])} if "source" in entry else {}
    return {**entry, **source}


def _protocol(table: dict[str, Any], entry: dict[str, Any]) -> Protocol:
    # A data set's own budget replaces the study's, in whichever of the two ways each is written.
    replaced = _STEPS if "schedule" in entry else ("schedule",) * bool(entry.keys() & _STEPS)
    settings = {**{key: table[key] for key in table.keys() - replaced}, **entry}
    return Protocol(**{key: settings[key] for key in _RULES if key in settings})


def _task(entry: dict[str, Any], protocol: Protocol, folder: Path) -> Task:
    data = _load(entry, folder, entry.get("classes"))
    if "source" not in entry:
        return Task(data, protocol)
    source = _load(entry["source"], folder, entry.get("classes"))
    name = entry.get("title", f"{source.name} to {data.name}")
    return Task(replace(data, name=name), protocol, source)


def _load(entry: dict[str, Any], folder: Path, classes: list[Any] | None) -> datasets.Dataset:
    """Load a data set, and keep the rows of `classes` if they are given."""
    if "name" in entry:
        data = datasets.load(entry["name"])
    else:
        settings = {key: entry[key] for key in keywords_of(datasets.load_file) if key in entry}
        for key in settings.keys() & {"path", "test_path"}:
            settings[key] = folder / Path(settings[key]).expanduser()
        data = datasets.load_file(**settings)
    data = replace(data, name=entry.get("title", data.name))
    if classes is None:
        return data
    if data.target != "classification":
        raise ValueError(f"{data.name} is a {data.target} set, so it has no classes to keep.")
    for label in classes:
        check_name(label, np.unique(data.y).tolist(), f"class of {data.name}")
    kept: dict[str, Any] = {}
    for y, names in ((data.y, ("X", "y", "ids")), (data.y_test, ("X_test", "y_test"))):
        rows = np.flatnonzero(np.isin([] if y is None else y, classes))
        parts = {name: getattr(data, name) for name in names}
        kept |= {name: take(part, rows) for name, part in parts.items() if part is not None}
    return replace(data, **kept)
