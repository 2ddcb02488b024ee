"""The data sets of the vibration paper's studies that need preparing.

    python benchmarks/studies/vibration_data.py

writes them to ``build/data``. CIFAR-10's images become the features of a frozen DINOv2. If you stop
the script, the next run goes on from the last thousand images that it stored.
"""

import shutil
from pathlib import Path

import numpy as np
import torch
from derived import FOLDER, MAKERS, in_batches

from querykit import datasets

#: Seven by seven of DINOv2's patches. At five by five, its features are far worse.
SIDE = 98
N_TRAIN, N_TEST, CHUNK = 10_000, 4_000, 1000


def dinov2(images: np.ndarray) -> np.ndarray:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("facebook/dinov2-small")
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def embed(images: np.ndarray) -> torch.Tensor:
        pixels = (torch.tensor(images) / 255 - mean) / std
        return model(torch.nn.functional.interpolate(pixels, SIDE, mode="bilinear")).pooler_output

    return in_batches(embed, images)


def embedded(images: np.ndarray, folder: Path) -> np.ndarray:
    """Return the images' features. Each chunk is kept in `folder`, and computed only once."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {start: folder / f"{start}.npy" for start in range(0, len(images), CHUNK)}
    for start, path in paths.items():
        if not path.exists():
            np.save(folder / "unfinished.npy", dinov2(images[start : start + CHUNK]))
            (folder / "unfinished.npy").replace(path)
    return np.vstack([np.load(path) for path in paths.values()])


def save(name: str, arrays: dict[str, np.ndarray]) -> None:
    np.savez(FOLDER / "unfinished.npz", **arrays)
    (FOLDER / "unfinished.npz").replace(FOLDER / f"{name}.npz")


def cifar10() -> None:
    """Write the set that results are reported on, and one without its test images for tuning."""
    data, rng, chunks = (
        datasets.load("cifar10"),
        np.random.default_rng(0),
        FOLDER / "cifar10_chunks",
    )
    rows, test = rng.permutation(len(data.y))[:N_TRAIN], rng.permutation(len(data.y_test))[:N_TEST]
    train = {"X": embedded(data.X[rows], chunks / "train"), "y": data.y[rows]}
    save("cifar10_tuning", train)
    X_test = embedded(data.X_test[test], chunks / "test")
    save("cifar10_features", {**train, "X_test": X_test, "y_test": data.y_test[test]})
    shutil.rmtree(chunks)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in ("dna", "vehicle"):
        save(name, MAKERS[name]())
    if not (FOLDER / "cifar10_features.npz").exists():
        cifar10()
