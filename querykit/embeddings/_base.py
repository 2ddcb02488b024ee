"""What the embedders share: finding the model, the cache and the progress bar."""

import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from querykit._compat import Versioned
from querykit._devices import is_missing
from querykit._inputs.blocks import progress_bar
from querykit._inputs.errors import needs_extra
from querykit._inputs.types import Array
from querykit.embeddings._cache import Cache, default_folder, open_cache

#: An interrupted run loses at most so much work.
_STORE_SECONDS = 2
_NO_BAR = {"disable": True}


@dataclass(eq=False, repr=False)
class Embedder(Versioned, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns each distinct item into a vector once, and keeps that on the disk."""

    model: str | os.PathLike[str]
    _: KW_ONLY
    cache: bool | str | os.PathLike[str] | None = True
    device: Any = None
    progress: bool | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # transformers also takes a GPU's number, and "auto".
        is_named = str(self.device).startswith(("cuda", "mps", "xpu"))
        if is_named and is_missing(self.device):
            warnings.warn(
                f"There is no {self.device} here, so this {type(self).__name__} will choose a "
                "device itself.",
                stacklevel=2,
            )
            self.device = None

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Return the embedder, which has nothing to learn."""
        return self

    def transform(self, X: Any) -> Array:
        """Return a float32 row of length 1 for each item of a list, Series or single column."""
        items = as_items(X, type(self).__name__)
        model = self._model_for(items)
        if (version := version_of(model)) is None:
            self._net(model)
            version = version_of(model)
        folder = default_folder() if self.cache is True else Path(self.cache or "").expanduser()
        identity = " ".join([type(self).__name__, version or model, *self._variant])
        with open_cache(folder if self.cache else None, identity) as cache:
            keys = self._keys(items, cache)
            vectors = {key: cache.get(key) for key in keys}
            missing = {key: item for key, item in zip(keys, items, strict=True) if not vectors[key]}
            if missing:
                vectors |= self._embed_missing(model, missing, cache)
        content = bytearray().join(vectors[key] or b"" for key in keys)
        return np.frombuffer(content, "<f4").reshape(len(keys), -1)

    def _embed_missing(
        self, model: str, missing: dict[bytes, Any], cache: Cache
    ) -> dict[bytes, bytes]:
        net, keys = self._net(model), list(missing)
        done: dict[bytes, bytes] = {}
        unstored, stored_at = done.copy(), time.monotonic()
        try:
            with progress_bar("Embedding", len(keys), self.progress) as advance:
                for places, vectors in self._batches(net, list(missing.values())):
                    if not np.isfinite(vectors).all():
                        raise ValueError(f"The model {model!r} gives NaN. Use another model.")
                    lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
                    for at, row in zip(places, (vectors / lengths).astype("<f4"), strict=True):
                        done[keys[at]] = unstored[keys[at]] = row.tobytes()
                    if time.monotonic() > stored_at + _STORE_SECONDS:
                        cache.store(unstored)
                        unstored, stored_at = {}, time.monotonic()
                    advance(len(places))
        finally:
            cache.store(unstored)
        return done

    def _net(self, model: str) -> Any:
        """Return the loaded model, without a trip to the hub if it has been downloaded."""
        try:
            if (version := version_of(model)) is not None and self._has_settings(model):
                # Its download may have been interrupted.
                with suppress(OSError, ValueError), _without_loading_bar():
                    return self._load(model, version, self.device, *self._variant)
            return self._load(model, None, self.device, *self._variant)
        except (OSError, ValueError) as error:
            raise OSError(
                f"Cannot load the model {model!r}. Name a model on the Hugging Face hub and check "
                "the connection, or name a folder that holds one. The cause: "
                f"{str(error).strip().splitlines()[0]}"
            ) from error

    @property
    def _variant(self) -> tuple[str, ...]:
        """What changes the vectors besides the model. `_load` gets it too."""
        return ()

    @staticmethod
    def _has_settings(model: str) -> bool:
        """Tell whether the files are here whose absence the loader would not report."""
        return True

    def _model_for(self, items: list[Any]) -> str:
        return os.path.expanduser(self.model)

    @staticmethod
    def _load(model: str, version: str | None, device: Any, *variant: str) -> Any:
        """Return the net. A `version` says that its files are on this machine."""
        raise NotImplementedError

    def _keys(self, items: list[Any], cache: Cache) -> list[bytes]:
        """Check the items, and return a hash of each one's content."""
        raise NotImplementedError

    def _batches(self, net: Any, items: list[Any]) -> Iterator[tuple[list[int], Array]]:
        """Yield the places of some items and their vectors, until all are done."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags


def as_items(X: Any, name: str) -> list[Any]:
    shape = getattr(X, "shape", ())
    if shape[1:] == (1,):
        X = np.asarray(X, object)[:, 0]
    elif len(shape) == 2 or isinstance(X, str | os.PathLike) or not hasattr(X, "__iter__"):
        found = f"a table of {shape[1]} columns" if shape else f"one {type(X).__name__}"
        raise ValueError(f"{name} takes a list or one column, and this is {found}.")
    if not (items := X.to_pylist() if hasattr(X, "to_pylist") else list(X)):
        raise ValueError(f"{name} needs at least one item, and X is empty.")
    return items


@contextmanager
def _without_loading_bar() -> Iterator[None]:
    with needs_extra("embed", "A pretrained model"):
        from transformers.utils import logging
    former = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | _NO_BAR))
    try:
        yield
    finally:
        logging.set_tqdm_hook(former)


def version_of(model: str) -> str | None:
    """Return a text that changes with the model's weights, or None if they are not here yet."""
    if os.path.isdir(model):
        files = sorted(file for file in Path(model).rglob("[!.]*") if file.is_file())
        return repr([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    with needs_extra("embed", "A pretrained model"):
        from huggingface_hub import try_to_load_from_cache
    for name in ("config.json", "modules.json"):
        try:
            found = try_to_load_from_cache(model, name)
        except ValueError:
            return None
        if isinstance(found, str):
            # The folder is named after the model's commit.
            return f"{model} {Path(found).parent.name}"
    return None
