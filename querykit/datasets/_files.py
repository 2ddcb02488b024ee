"""Users' own files."""

import os
from collections.abc import Sequence
from typing import Any

from querykit._inputs.errors import needs_extra
from querykit.datasets._dataset import Dataset
from querykit.datasets._formats import FOLDER, NPZ, check_options, existing, format_of
from querykit.datasets._label_kinds import warn_of_other_task
from querykit.datasets._npz import load_npz
from querykit.datasets._options import Names, Options, target_of_task


def load_file(
    path: str | os.PathLike[str],
    *,
    label: Names = None,
    task: str | None = None,
    id: str | None = None,
    test_path: str | os.PathLike[str] | None = None,
    text: Names = None,
    categorical: Names = None,
    drop: Names = None,
    image_size: int | Sequence[int] | None = None,
    missing: Names = None,
    drop_unlabeled: bool = False,
    exact_labels: bool = False,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    skip_lines: int = 0,
    quoted: bool = True,
    sheet: str | None = None,
) -> Dataset:
    """Load a table, an ``.npz`` file, or a folder with a folder of images per class.

    :doc:`/datasets` has an example.

    Parameters
    ----------
    path : str or path
        The file or folder. Its extension decides how it is read. A table is a CSV, TSV, Excel,
        Parquet or JSON Lines file.
    label : str or list of str, optional
        The column to predict; required for a table. In an ``.npz``, an array other than ``y``.
        A list names a table's columns of 0 and 1, or the outputs of a regression.
    task : {"classify", "multilabel", "regress"}, optional
        Whether a row has one class, any number of labels (as in ``a;b``), or a number. The default
        is one class, with a warning if a table's labels look like one of the others.
    id : str, optional
        The column, or array, that names the rows. It is never a feature, and neither is a column
        called "id" or an unnamed first one.
    test_path : str or path, optional
        The test split, in the same format.
    text, categorical, drop : list of str, optional
        Columns to read as free text, to read as categories, and to leave out.
    image_size : int or [height, width], optional
        Resize every image. Required if their sizes differ.
    missing : list of str, optional
        Further cell values that mean "missing", in any column.
    drop_unlabeled : bool, default=False
        Leave out a table's rows that have no label, which are otherwise an error.
    exact_labels : bool, default=False
        Accept labels such as "a" and "A" as two classes, which is otherwise an error.
    decimal : {".", ","}, optional
        The decimal mark. Once it is given, thousands may be grouped.
    separator : str, optional
        By default, whichever of comma, semicolon, tab and "|" the header uses.
    encoding : str, optional
        By default UTF-8.
    skip_lines : int, default=0
        The number of lines above the header. A title or a ``sep=`` line is skipped without it.
    quoted : bool, default=True
        If false, quotes in a CSV or TSV file are ordinary characters.
    sheet : str, optional
        The worksheet of an Excel file, if several have a table.

    Raises
    ------
    FileNotFoundError
        If a path does not exist.
    ValueError
        If the data are malformed, ambiguous or too large. The message names the remedy.
    """
    keywords = {k: v for k, v in locals().items() if k not in ("path", "test_path", "task")}
    target = target_of_task("classify" if task is None else task)
    labels: list[Any] = [] if label is None else [label]
    labels = list(label) if isinstance(label, list | tuple) else labels
    if not all(isinstance(each, str) for each in labels):
        raise ValueError(f"label must be a name in quotes, or a list of names, not {label!r}.")
    keywords["label"] = labels[0] if labels else None
    options = Options(**keywords)
    paths = [existing("path", path)]
    form = format_of(paths[0])
    if test_path is not None:
        paths.append(existing("test_path", test_path))
        if format_of(paths[1]) != form:
            raise ValueError(f"{paths[0]} is {form}, so test_path must be one too: {paths[1]}.")
    check_options(form, options)
    if form == FOLDER and target != "classification":
        raise ValueError(f"{FOLDER.capitalize()} gives each image one class. Leave task out.")
    if len(labels) > 1 and (form == NPZ or target == "classification"):
        raise ValueError(
            "label must be a name in quotes. A list is for the columns of a table, with "
            'task="multilabel" or task="regress".'
        )
    try:
        if form == NPZ:
            return load_npz(paths, options, target)
        if form == FOLDER:
            with needs_extra("bench", "Reading images"):
                from querykit.datasets._folders import load_folder
            return load_folder(paths, options)
        with needs_extra("bench", "Reading a table"):
            from querykit.datasets._tables import load_table
        data = load_table(paths, options, target, labels)
        if task is None:
            warn_of_other_task(list(map(str, data.y.tolist())), paths[0])
        return data
    except PermissionError as error:
        raise ValueError(
            f"{error.filename} may not be read. Check its permissions, and close any program "
            "that has it open."
        ) from error
