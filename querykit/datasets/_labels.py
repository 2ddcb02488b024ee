"""Labels as people write them, turned into classes or into a 0/1 matrix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from querykit._inputs.types import Array

# "1.0" is how pandas saves an integer column that once had a gap. "007" is a code.
INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+)?")
_MANY_CLASSES = 50


def read_labels(splits: Sequence[Sequence[str]], source: Path, *, exact: bool) -> list[Array]:
    """Return the training labels, and the test labels if given: all integers or all strings."""
    written = {label for split in splits for label in split}
    names = {label: unicodedata.normalize("NFC", label.strip()) for label in written}
    are_integers = all(INTEGER.fullmatch(name) for name in names.values())
    if are_integers:
        names = {label: name.partition(".")[0] for label, name in names.items()}
    splits = [[names[label] for label in split] for split in splits]
    train, classes = splits[0], set(splits[0])
    if len(classes) < 2:
        raise ValueError(
            f"{source}: every label is {train[0]!r}. Add rows of a second class, or check "
            "which column or folder holds the labels."
        )
    if len(classes) > max(_MANY_CLASSES, 0.9 * len(train)):
        raise ValueError(
            f"{source} has {len(classes):,} different labels in {len(train):,} rows, so they "
            'are ids or measurements. Use labels that name classes, or set task="regress" for '
            'numbers or task="multilabel" for cells such as "a;b".'
        )
    for test in splits[1:]:
        if classes.isdisjoint(test):
            raise ValueError(
                f"{source}: no test label, such as {test[0]!r}, is among the training labels, "
                f"such as {train[0]!r}. Name the classes alike in both."
            )
    if not exact:
        _check_spellings((label for split in splits for label in split), source)
    return [np.array(split, np.int64 if are_integers else str) for split in splits]


def read_label_sets(
    splits: Sequence[Sequence[set[str]]], source: Path, *, exact: bool
) -> tuple[list[Array], Array]:
    """Return a 0/1 matrix for each split, and the sorted names of the columns."""
    train, *test = (set[str]().union(*split) for split in splits)
    if not train:
        raise ValueError(f"{source}: no row has a label. Check which column holds the labels.")
    if len(train) > max(_MANY_CLASSES, 0.9 * sum(map(len, splits[0]))):
        raise ValueError(
            f"{source} has {len(train):,} different labels in {len(splits[0]):,} rows, and few "
            'occur twice. Check which column holds the labels, and separate them with ";".'
        )
    if any(train.isdisjoint(names) for names in test):
        raise ValueError(
            f"{source}: no test label is among the training labels, such as {min(train)!r}. "
            "Name the labels alike in both."
        )
    if not exact:
        _check_spellings((name for split in splits for row in split for name in row), source)
    binarizer = MultiLabelBinarizer().fit([train, *test])
    matrices = [binarizer.transform(split).astype(np.int8) for split in splits]
    return matrices, binarizer.classes_.astype(str)


def _check_spellings(labels: Iterable[str], source: Path) -> None:
    counts = Counter(labels)
    spellings: dict[str, str] = {}
    for label, count in counts.most_common():
        key = "".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        if (usual := spellings.setdefault(key, label)) != label:
            raise ValueError(
                f"{source}: the labels {usual!r} ({counts[usual]:,}x) and {label!r} ({count:,}x) "
                "differ only in case, spaces, letter width or a final full stop. Spell them "
                "alike, or set exact_labels to true if they are two classes."
            )
