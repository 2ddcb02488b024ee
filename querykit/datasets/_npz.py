"""Arrays saved with `numpy.savez`."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from querykit._inputs.errors import nearest, refuse_rows
from querykit._inputs.types import Array
from querykit.datasets import _limits
from querykit.datasets._dataset import Dataset, from_splits
from querykit.datasets._labels import read_labels
from querykit.datasets._options import Options

_CHANNELS = (1, 3, 4)


def load_npz(paths: Sequence[Path], options: Options, target: str) -> Dataset:
    """Load `X` and `y`, with `X_test` and `y_test` from the same file or from a second one."""
    path, arrays = paths[0], _read(paths[0])
    label = [options.label] if options.label else ["y", "y_train"]
    splits = [_split(arrays, ["X", "X_train"], label, path, target)]
    if len(paths) > 1:
        label = [options.label] if options.label else ["y_test", "y"]
        splits.append(_split(_read(paths[1]), ["X_test", "X"], label, paths[1], target))
    elif {"x_test", "y_test"} & {key.lower() for key in arrays}:
        label = [f"{options.label or 'y'}_test", "y_test"]
        splits.append(_split(arrays, ["X_test"], label, path, target))
    X, y, names = [rows for rows, _ in splits], [labels for _, labels in splits], None
    if target == "classification":
        y = read_labels([each.tolist() for each in y], path, exact=options.exact_labels)
    elif y[0].shape[1:] != y[-1].shape[1:]:
        raise ValueError(
            f"{path}: the training labels have shape {y[0].shape}, and the test labels "
            f"{y[-1].shape}. Save both with the same columns."
        )
    elif y[0].ndim == 2 and (names := arrays.get("label_names")) is not None:
        names = names.astype(str)
        if names.shape != y[0].shape[1:] or len(set(names)) < len(names):
            raise ValueError(f"{path}: label_names must hold {y[0].shape[1]} different names.")
    if (X[-1].shape[1:], X[-1].dtype == np.uint8) != (X[0].shape[1:], X[0].dtype == np.uint8):
        raise ValueError(
            f"{path}: a training row is {X[0].dtype} of shape {X[0].shape[1:]}, but a test row is "
            f"{X[-1].dtype} of shape {X[-1].shape[1:]}. Save both in the same form."
        )
    ids = None if options.id is None else _one_per_row(arrays, [options.id], len(X[0]), path)
    ids = None if ids is None else ids.astype(str)
    return from_splits(path.stem, X, y, ids, target=target, label_names=names)


def _read(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            n_bytes = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not a whole .npz file. Save it with numpy.savez.") from error
    _limits.check_size(path, n_bytes, _limits.MAX_LOADED_BYTES, "Use a sample of the rows.")
    try:
        with np.load(path, allow_pickle=False) as file:
            return {key: np.asarray(file[key]) for key in file}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is damaged or holds pickled objects, which could run code ({error}). "
            "Save it again with plain arrays, such as y.astype(str)."
        ) from error


def _find(arrays: dict[str, Array], names: Sequence[str], path: Path) -> tuple[str, Array]:
    for name in names:
        for key in sorted(arrays, key=lambda key: key != name):
            if key.lower() == name.lower():
                return key, arrays[key]
    raise ValueError(
        f"{path} has no array {names[0]!r}.{nearest(names[0], arrays)} "
        "Save it with numpy.savez(path, X=X, y=y)."
    )


def _one_per_row(arrays: dict[str, Array], names: Sequence[str], n: int, path: Path) -> Array:
    key, values = _find(arrays, names, path)
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{path}: {key!r} has shape {values.shape}, for {n:,} rows. Save one value per row; "
            "for one-hot labels, that is y.argmax(axis=1). For several a row, set task to "
            '"multilabel" or "regress".'
        )
    return values.ravel()


def _split(
    arrays: dict[str, Array], rows: Sequence[str], label: Sequence[str], path: Path, target: str
) -> tuple[Array, Array]:
    key, X = _find(arrays, rows, path)
    if X.dtype.kind not in "biuf" or X.ndim < 2 or X.size == 0:
        raise ValueError(
            f"{path}: {key!r} is {X.dtype} of shape {X.shape}. Save numbers of shape "
            "(rows, features), or uint8 images. Text belongs in a CSV file."
        )
    if X.dtype.kind == "f":
        infinite = np.isinf(X).reshape(len(X), -1).any(axis=1)
        refuse_rows(infinite, f"{path}: {key!r} is infinite", "Use NaN for a missing value.")
    if target == "classification":
        y = _one_per_row(arrays, label, len(X), path)
        labels = np.strings.strip(y.astype(str))
        absent = np.isnan(y) if y.dtype.kind == "f" else labels == ""
        refuse_rows(absent, f"{path}: the label is missing", "Save only the labelled rows.")
    else:
        labels = _numbers(*_find(arrays, label, path), len(X), path, target)
    if X.dtype == np.uint8 and X.ndim in (3, 4):
        X = _channels_first(X, path)
    return X.astype(np.float32) if X.dtype == bool else X, labels


def _numbers(key: str, y: Array, n: int, path: Path, target: str) -> Array:
    """Return the values of a regression, or a 0/1 matrix."""
    is_values = target == "regression"
    if y.dtype.kind not in "biuf" or y.ndim not in (2, 2 - is_values) or len(y) != n or not y.size:
        wanted = "one or more numbers per row" if is_values else "a 0/1 matrix (rows, labels)"
        raise ValueError(
            f"{path}: {key!r} is {y.dtype} of shape {y.shape}, for {n:,} rows. Save {wanted}."
        )
    columns = y.reshape(n, -1)
    problem = f"{path}: {key!r} is missing or infinite"
    refuse_rows(~np.isfinite(columns).all(axis=1), problem, "Save only the labelled rows.")
    if is_values:
        return (y.ravel() if y.size == n else y).astype(np.float64)
    is_other = ~np.isin(y, (0, 1)).all(axis=1)
    refuse_rows(is_other, f"{path}: {key!r} is not 0 or 1", 'For numbers, set task="regress".')
    return y.astype(np.int8)


def _channels_first(images: Array, path: Path) -> Array:
    if images.ndim == 3:
        return images[:, None]
    first, last = images.shape[1], images.shape[3]
    if first == last and first in _CHANNELS:
        raise ValueError(
            f"{path}: in images of shape {images.shape[1:]} the channels could come first or "
            "last. Save each image as one flat row."
        )
    is_last = (last not in _CHANNELS, last) < (first not in _CHANNELS, first)
    return np.ascontiguousarray(np.moveaxis(images, 3, 1)) if is_last else images
