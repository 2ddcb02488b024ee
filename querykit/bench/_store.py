"""A study's folder. Each file appears whole or not at all; docs/bench.md has the format."""

import hashlib
import io
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from querykit import __version__
from querykit._inputs.errors import logger
from querykit.bench._record import Key, Record
from querykit.datasets._writing import write_whole, writing

FORMAT_VERSION = 2
MANIFEST = "study.json"
_RESTORE = "Restore it, or use another folder."
_OUTPUTS = ("results.csv", "picks.csv", "report.html", "runs")
_PACKAGES = ("numpy", "scipy", "scikit-learn", "pandas", "torch", "skorch")
_PEERS = ("scikit-activeml", "modAL-python")


def new_manifest(study: dict[str, Any]) -> dict[str, Any]:
    """Return what is stored about a study."""
    versions = {"querykit": __version__, "python": platform.python_version()}
    for name in (*_PACKAGES, *_PEERS):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    # Version 2 adds the other kinds of target, whose errors an older reader would rank backwards.
    version = 2 if any("target" in each for each in study["datasets"].values()) else 1
    return {"format_version": version, "versions": [versions], **study}


def keys_of(manifest: dict[str, Any]) -> list[Key]:
    """Return the runs that a study consists of."""
    runs = product(manifest["datasets"], manifest["strategies"], manifest["seeds"])
    return [Key(*run) for run in runs]


class Store:
    """Reads and writes one folder."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system frees the lock when its process dies."""
        if self.folder.is_file():
            raise ValueError(f"{self.folder} is a file, and results need a folder.")
        with writing(self.folder, is_folder=True):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                held = FileLock(self.folder / ".lock").acquire(timeout=0)
            except Timeout:
                raise ValueError(f"Another run is writing to {self.folder}. Wait for it.") from None
        with held:
            yield

    def read(self) -> tuple[dict[str, Any], dict[Key, Record]]:
        """Return the manifest and the records."""
        path = self.folder / MANIFEST
        if not path.is_file():
            raise FileNotFoundError(f"{self.folder} holds no study: it has no {MANIFEST}.")
        manifest = _read_json(path, _RESTORE)
        version = manifest.get("format_version")
        if version not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"{path} has format version {version}, and this querykit reads up to version "
                f"{FORMAT_VERSION}. Upgrade querykit, or use another folder."
            )
        stored = [key for key in keys_of(manifest) if self._path(key).exists()]
        return manifest, {key: self._record(key) for key in stored}

    def is_format_1(self) -> bool:
        """Tell a folder that holds a study of classes."""
        path = self.folder / MANIFEST
        return path.is_file() and _read_json(path, _RESTORE).get("format_version") == 1

    def begun_arms(self) -> dict[str, Any]:
        """Return the description of each arm that has a finished run, by its label."""
        if not (self.folder / MANIFEST).exists():
            return {}
        manifest, records = self.read()
        labels = {key.strategy for key, record in records.items() if record.error is None}
        return {label: manifest["strategies"][label] for label in labels}

    def begin(self, manifest: dict[str, Any]) -> dict[Key, Record]:
        """Start or extend the folder's study, and return the runs that it has finished."""
        done: dict[Key, Record] = {}
        if (self.folder / MANIFEST).exists():
            old, records = self.read()
            done = {key: record for key, record in records.items() if record.error is None}
            self._check_continues(old, manifest, done)
            for key in records.keys() - done.keys():
                self._path(key).unlink()
            if done:
                (now,) = manifest["versions"]
                if now not in old["versions"]:
                    logger.warning("%s was begun with other package versions.", self.folder)
                manifest["versions"] = old["versions"] + [now] * (now not in old["versions"])
        elif found := [name for name in _OUTPUTS if (self.folder / name).exists()]:
            raise ValueError(
                f"{self.folder} has a {found[0]} but no {MANIFEST}. Use another folder, so that "
                "nothing is overwritten."
            )
        write_whole(self.folder / MANIFEST, json.dumps(manifest, indent=1).encode())
        (self.folder / "runs").mkdir(exist_ok=True)
        return done

    def _check_continues(
        self, old: dict[str, Any], new: dict[str, Any], done: dict[Key, Record]
    ) -> None:
        """Refuse any change that bears on a finished run."""

        def settled(manifest: dict[str, Any]) -> dict[str, Any]:
            arms = manifest["strategies"]
            return {
                "datasets": manifest["datasets"],
                "strategies": {key.strategy: arms.get(key.strategy) for key in done},
                "seeds": {key.seed: key.seed in manifest["seeds"] or None for key in done},
            }

        change = next(_differences(settled(old), settled(new), ()), None) if done else None
        if change:
            if " > weights was " in change:
                change += (
                    ". A module instance brings its own weights: pass its class, or call "
                    "torch.manual_seed before you build it"
                )
            if change.endswith(" > rule was added"):
                change += ", since AutoQuery now chooses by another rule"
            raise ValueError(
                f"{self.folder} holds a different study: {change}. Only seeds and strategies can "
                "be added to it. Undo the change, or use another folder."
            )

    def save(self, record: Record) -> None:
        """Store a run."""
        fields, path = dict(vars(record)), self._path(record.key)
        if probe := fields.pop("probe"):
            packed = io.BytesIO()
            np.savez(packed, allow_pickle=False, **probe)
            write_whole(path.with_suffix(".npz"), packed.getvalue())
        # Last, since it is what marks the run as done.
        write_whole(path, json.dumps({**fields, "has_probe": bool(probe)}).encode())

    def _record(self, key: Key) -> Record:
        path = self._path(key)
        fields = _read_json(path, "Delete it, and the study's command will run it again.")
        has_probe, arrays = fields.pop("has_probe"), path.with_suffix(".npz")
        if has_probe and arrays.exists():
            with np.load(arrays) as probe:
                fields["probe"] = dict(probe)
        return Record(**fields)

    def _path(self, key: Key) -> Path:
        # Labels may hold any character, and differ only in case.
        name = hashlib.sha256(json.dumps([key.dataset, key.strategy]).encode()).hexdigest()[:16]
        return self.folder / "runs" / f"{name}-{key.seed}.json"


def _read_json(path: Path, remedy: str) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged ({error}). {remedy}") from None


def _differences(old: Any, new: Any, where: tuple[Any, ...]) -> Iterator[str]:
    name = " > ".join(map(str, where))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), (*where, key))
    elif old != new and (old is None or new is None):
        yield f"{name} was {'added' if old is None else 'removed'}"
    elif old != new:
        yield f"{name} was {old!r} and is now {new!r}"
