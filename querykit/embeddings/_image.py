"""Photos to vectors, with any image model that transformers loads."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from querykit._inputs.errors import needs_extra
from querykit._inputs.rows import to_numpy
from querykit._inputs.types import Array
from querykit.embeddings._base import Embedder
from querykit.embeddings._cache import Cache, key_of

DEFAULT = "facebook/dinov2-small"
_CPU_BATCH, _GPU_BATCH = 8, 64
#: Larger photos are shrunk to this shorter side first, so that a batch takes little memory.
_SIDE = 512


@dataclass(eq=False, repr=False)
class ImageEmbedder(Embedder):
    """Turn photos into vectors, so that photos of like things lie close together.

    It takes paths, Pillow images, or uint8 arrays with the channels first or last. A photo is
    turned upright by its EXIF tag. See :doc:`/embeddings`.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        A model on the Hugging Face hub, or a folder that holds one.
    cache, device, progress
        As for :class:`TextEmbedder`.
    """

    model: str | os.PathLike[str] = DEFAULT

    def _keys(self, items: list[Any], cache: Cache) -> list[bytes]:
        keys, new = [], {}
        for item in items:
            if not isinstance(item, str | os.PathLike):
                image = _decoded(item)
                keys.append(hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest())
                continue
            # So that a file is read again only once it has changed.
            stat = os.stat(item)
            name = key_of(
                repr([os.path.abspath(item), stat.st_size, stat.st_mtime_ns, stat.st_ino])
            )
            if (key := cache.get(name)) is None:
                with open(item, "rb") as file:
                    key = new[name] = hashlib.file_digest(file, "sha256").digest()
            keys.append(key)
        cache.store(new)
        return keys

    @staticmethod
    @lru_cache(maxsize=2)
    def _load(model: str, version: str | None, device: Any, *variant: str) -> Any:
        with needs_extra("embed", "A pretrained model"):
            from transformers import AutoImageProcessor, AutoModel, pipeline
        where = {"local_files_only": version is not None}
        processor = AutoImageProcessor.from_pretrained(model, **where)
        net = AutoModel.from_pretrained(model, **where).float().requires_grad_(False)
        # A pipeline moves the net to the best device.
        return pipeline("image-feature-extraction", net, image_processor=processor, device=device)

    def _batches(self, net: Any, items: list[Any]) -> Iterator[tuple[list[int], Array]]:
        size = _CPU_BATCH if net.device.type == "cpu" else _GPU_BATCH
        # CLIP and its kin have a tower for texts too.
        forward = getattr(net.model, "get_image_features", net.model)
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
            for start in range(0, len(items), size):
                images = list(threads.map(_decoded, items[start : start + size]))
                output = forward(**net.image_processor(images, return_tensors="pt").to(net.device))
                yield list(range(start, start + len(images))), _pooled(output, net.model)


def _pooled(output: Any, model: Any) -> Array:
    # A classifier's checkpoint of ViT has no weights for the pooler, which then holds noise.
    has_dense_pooler = hasattr(getattr(model, "pooler", None), "dense")
    vectors = getattr(output, "pooler_output", None)
    if vectors is None or has_dense_pooler:
        vectors = output.last_hidden_state[:, 0] if hasattr(output, "keys") else output
    return np.asarray(vectors.flatten(1).cpu())


def _decoded(item: Any) -> Any:
    with needs_extra("embed", "Reading photos"):
        from PIL import Image

        from querykit.datasets._photos import opened, upright
    if isinstance(item, str | os.PathLike):
        with opened(Path(item)) as file:
            image = upright(file, side=_SIDE // 2)
    elif isinstance(item, Image.Image):
        image = upright(item.copy())
    else:
        image = upright(Image.fromarray(_pixels(to_numpy(item))))
    factor = min(image.size) // _SIDE
    return image.reduce(factor) if factor > 1 else image


def _pixels(array: Array) -> Array:
    if array.ndim == 3 and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)
    if array.dtype != np.uint8 or array.ndim not in (2, 3) or array.shape[2:] > (4,):
        raise ValueError(
            "ImageEmbedder takes paths, Pillow images, or uint8 arrays of one image each, not "
            f"{array.dtype} of shape {array.shape}."
        )
    return array[..., 0] if array.shape[2:] == (1,) else array
