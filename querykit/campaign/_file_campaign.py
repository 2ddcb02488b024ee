"""A campaign that reads the user's own table or folder, and brings its own model."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from querykit._inputs.errors import logger, nearest
from querykit.campaign._answers import Answer, events_for, warn_of_far_numbers
from querykit.campaign._campaign import INTACT, Campaign, hash_of
from querykit.campaign._classes import (
    FOR_NUMBERS,
    Classes,
    add_classes,
    check_one_class_each,
    classes_among,
    guess_classes,
)
from querykit.campaign._file import (
    AUDIT,
    CLASSIFY,
    MULTILABEL,
    REGRESS,
    SEARCH,
    File,
    is_campaign,
    remove_if_blank,
    stored_settings,
    transaction,
)
from querykit.campaign._pool import Pool, as_list
from querykit.campaign._results import copy_photos, format_for, predictions, table_bytes
from querykit.campaign._search import add_search_classes
from querykit.campaign._source import OF_FORMAT, Source, open_source, relative
from querykit.campaign._source_learner import SourceLearner
from querykit.campaign._status import Status
from querykit.campaign._values import is_readable, names_in, read_answer
from querykit.campaign.connectors._csv import Column
from querykit.datasets._formats import FOLDER, existing
from querykit.datasets._label_column import notation_of
from querykit.datasets._numbers import readings, stand_ins
from querykit.datasets._options import Options
from querykit.datasets._writing import write_whole
from querykit.learners import ActiveLearner, Question
from querykit.strategies import RandomQuery

SUFFIX = ".querykit"
_NOT_FOR_RAW = ("drop_unlabeled", "exact_labels", "image_size", "is_raw")
_KEYWORDS = [each.name for each in fields(Options) if each.name not in _NOT_FOR_RAW]
#: In a column of labels, unless they are listed as classes.
_NO_LABEL = ("?", "-", "na", "n/a", "#n/a", "nan", "null", "todo")
_MANY_CLASSES = 50
_COLUMNS_HINTED = 3

PathLike = str | os.PathLike[str]


class FileCampaign(Campaign):
    """A :class:`~querykit.Campaign` on a table of texts or numbers, or on a folder of photos.

    The campaign's file remembers where the data are and how to read them, so later the file's name
    is enough. The data are never changed. The commands of :doc:`/commands` use this class.

    Parameters
    ----------
    data : str or Path
        A CSV, TSV, .xlsx, Parquet, JSON Lines or RIS file, a folder of photos, or a campaign.
    out : str or Path, optional
        The campaign's file, which is created or resumed. The default is the name of `data` with
        the extension ``.querykit``.
    classes : list of str, or dict from str to str, optional
        The classes, perhaps with a description of each. They are added to any in the file.
    task, positive, words : optional
        As in :class:`~querykit.Campaign`. A search's default classes are "relevant" and
        "irrelevant", and its default features for texts are "tfidf".
    text : str or list of str, optional
        The columns that hold the texts, where that is not obvious.
    id : str, optional
        The column that names the rows. The default is a column called "id" or a first one like
        "ticket_id", or else numbers that follow the rows' content.
    label : str, optional
        A column that holds the labels so far.
    features : str, optional
        A pretrained model's name or folder, "tfidf" to compare texts by their words, or "table"
        to learn from numbers and categories.
    show : str or list of str, optional
        Further columns for the labeller to see.
    learner : learner, optional
        In place of the pool model. It gets a Series of texts, a DataFrame or a list of paths.
    check_rows : bool, default=True
        If False, keep the labels even if most labelled rows have changed under their ids.
    refit : bool, default=True
        If False, load no model until one is needed.
    **options
        `drop`, `categorical`, `missing`, `decimal`, `separator`, `encoding`, `skip_lines`, `quoted`
        and `sheet`, as in :func:`~querykit.datasets.load_file`.
    """

    def __init__(
        self,
        data: PathLike,
        out: PathLike | None = None,
        *,
        classes: Any = None,
        task: str | None = None,
        positive: Any = None,
        words: str | None = None,
        features: PathLike | None = None,
        show: Any = None,
        learner: Any = None,
        check_rows: bool = True,
        refit: bool = True,
        **options: Any,
    ) -> None:
        for key in options.keys() - set(_KEYWORDS):
            raise TypeError(f"FileCampaign has no keyword {key!r}.{nearest(key, _KEYWORDS)}")
        path = existing("data", data).resolve()
        is_own_file = path.suffix == SUFFIX or is_campaign(path)
        home = path if is_own_file else Path(out or _default_out(path)).expanduser().resolve()
        if not is_own_file and home == path:
            raise ValueError(f"{home} holds the data. Name another file for the campaign.")
        if is_own_file and out is not None and Path(out).resolve() != home:
            raise ValueError(f"{path} is a campaign already. To start one, name its data.")
        settings = stored_settings(home)
        if settings and "source" not in settings:
            raise ValueError(
                f"{home} was started from Python, and does not know where its rows are. Open it "
                "there, with Campaign."
            )
        self._how_to_audit = f"run: querykit label {shlex.quote(home.name)} --audit"
        if features is not None and Path(features).expanduser().is_dir():
            features = relative(Path(features).expanduser().resolve(), home)
        given = {key: value for key, value in options.items() if value is not None}
        given |= {"features": features and str(features), "show": show}
        stored = settings.get("source", {})
        if is_own_file:
            source = open_source(home, stored, given)
        else:
            source = Source(path, home, stored, given, is_search=task == SEARCH)
        self._starts_search, self._positive = (
            task == SEARCH,
            None if positive is None else str(positive),
        )
        if words is not None and not source.is_text:
            raise ValueError(
                "Only a search among texts starts from words. Label a few relevant rows."
            )
        self._source, self._new_classes = source, _as_texts(classes)
        self._takes_label_column = "label" in given and given["label"] != stored.get(
            "options", {}
        ).get("label")
        self._default = None if learner is not None else SourceLearner(source, home)
        if source.form != FOLDER and source.sheet.points_may_group:
            self._separator = ";"
        own = learner if self._default is None else self._default.learner
        try:
            self._start(home, own, source.pool, None, check_rows, task, self._positive, words)
        except ValueError:
            remove_if_blank(home)
            raise
        self._refit_if(refit, INTACT)

    @property
    def path(self) -> Path:
        """The campaign's file."""
        return self._log.path

    def export_predictions(
        self,
        path: PathLike,
        *,
        data: PathLike | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> Any:
        """Write the user's rows with the three columns of :meth:`predictions`, and return those.

        Parameters
        ----------
        path : str or Path
            A .csv, .tsv, .xlsx, .parquet or .jsonl file. For photos it may be a new folder, into
            which they are copied by class.
        data : str or Path, optional
            Other rows for the model to label, with the same columns, or other photos.
        overwrite : bool, default=False
            Also replace a file that is no earlier result, or that was edited since.
        **options
            How to read `data`: `encoding`, `separator`, `skip_lines`, `quoted` and `sheet`.
        """
        given = {key: value for key, value in options.items() if value is not None}
        for key in given.keys() - set(OF_FORMAT if data else ()):
            raise ValueError(f"{key} does not apply here. It can only say how to read other data.")
        path = Path(path).expanduser().resolve()
        with self._open() as file:
            source = self._source if data is None else Source(data, None, file.get("source"), given)
            written = file.get("results") or {}
        is_folder = source.form == FOLDER and (path.is_dir() or not path.suffix)
        task = self._log.task
        if is_folder and task == REGRESS:
            raise ValueError("Photos cannot be sorted by a number. Name a .csv or .xlsx file.")
        self._check_target(path)
        _check_apart(path, source, is_folder)
        if is_folder and path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise FileExistsError(f"{path} is not empty. Name a new folder for the sorted photos.")
        if not is_folder:
            format_for(path)
        name = relative(path, self.path)
        is_foreign = (
            path.is_file() and path.stat().st_size and hash_of(path).hex() != written.get(name)
        )
        if is_foreign and not overwrite:
            raise FileExistsError(
                f"{path} exists, and may hold someone's work. Choose another name, or say "
                "overwrite=True."
            )
        if data is None:
            results = self.predictions()
        else:
            self._check_model(self._train())
            results = predictions(self.learner, source.X, source.pool.ids, {}, task)
        self._warn_of_unknown_classes(results)
        if is_folder:
            copy_photos(source.X, source.path, results["label"].tolist(), path)
            return results
        own = source.columns(as_numbers=path.suffix.lower() not in (".csv", ".tsv"))
        separator = self._separator if data is None else ",;"[source.has_decimal_commas]
        write_whole(
            path, table_bytes(path, own, results, task, separator, source.has_decimal_commas)
        )
        with self._open(write=True) as file:
            file.set("results", (file.get("results") or {}) | {name: hash_of(path).hex()})
        return results

    def _progress(self, recall: float = 0.95) -> Status:
        return replace(super()._progress(recall), source=str(self._source))

    def _warn_of_unknown_classes(self, results: Any) -> None:
        if (results["label_source"] == "model").any() and self._log.task != REGRESS:
            if self._log.task == MULTILABEL:
                known = classes_among(self._log.answers.values(), MULTILABEL)
            else:
                known = np.asarray(self.learner.classes_).tolist()
            if unknown := [each for each in self._progress().counts if each not in known]:
                logger.warning("The model cannot predict %s, of which no row has a label.", unknown)

    def _register(self, file: File, check_rows: bool) -> None:
        log, source = self._log, self._source
        if source.starts_over:
            file.add_rows(np.arange(0), np.arange(0), replace=True)
            for name in ("sample", AUDIT):
                file.set(name, None)
        is_new = file.get("source") is None
        file.set("source", source.settings)
        changed = log.pool.register(file, check_rows=False).tolist()
        log.catch_up(file)
        asked = {*log.pending, *(question.index for question in log.all_answers)}
        if ids := [log.pool.id_of(row) for row in changed if row in asked]:
            what = f"{len(ids):,} of the {len(asked):,} rows that were asked about or labelled"
            what += f" have changed in {source.path.name}, such as the id {ids[0]!r}."
            if check_rows and len(ids) > max(2, len(asked) / 2):
                raise ValueError(f"{what} If their labels still hold, say check_rows=False.")
            logger.warning("%s Their labels are kept. Withdraw any that no longer hold.", what)
        classes = self._classes(file)
        # A command that is run again does not bring back a class that was renamed meanwhile.
        add_classes(
            file, classes, {k: v for k, v in self._new_classes.items() if k not in classes.renamed}
        )
        if self._starts_search and not self._classes(file).labels:
            cells = [] if source.label_column is None else source.label_cells().unique()
            words = [word for word in cells if word.casefold() not in _NO_LABEL]
            add_search_classes(file, self._classes(file), self._positive, words)
        if source.label_column is not None:
            self._take_label_column(file)
        elif is_new and (column := source.column_like_labels(file.get("classes") or [])):
            logger.warning('To take the labels in the column %r, set label="%s".', column, column)
        elif is_new and log.task == REGRESS:
            for column in source.mostly_empty_columns()[:_COLUMNS_HINTED]:
                logger.warning(
                    "The column %r is mostly empty, and the model learns from it. If it holds the "
                    'measurements so far, run this again and set label="%s".',
                    *(column, column),
                )

    def _take_label_column(self, file: File) -> None:
        """Store what is new in the data's own column of labels, as the answers of one person."""
        log, source, classes = self._log, self._source, self._classes(file)
        cells, person = source.label_cells(log.task), f"column {source.label_column}"
        words = [w for w in cells.unique() if w.casefold() not in _NO_LABEL or classes.matches(w)]
        if self._takes_label_column and not self._new_classes and log.task != REGRESS:
            self._add_classes_of(file, cells[cells.isin(words)].tolist(), len(cells), person)
            classes = self._classes(file)
        labels, notation = {}, notation_of(source.sheet, str(source.label_column), source.options)
        for word in words:
            try:
                labels[word] = (
                    classes.from_text(word)
                    if log.task == CLASSIFY
                    else read_answer(word, classes, notation)
                )
            except ValueError as error:
                place = source.sheet.cells.index[cells.index[cells == word][0]]
                problem = f"{source.path}, {source.sheet.unit} {place}, {person}: {error}"
                if self._takes_label_column:
                    raise ValueError(problem) from None
                logger.warning("Passed over: %s", problem)
        if log.task == REGRESS:
            absent = stand_ins(source.options.missing)
            labels = {word: number for word, number in labels.items() if number not in absent}
        answers = []
        for row, word in cells.items():
            # With the word, since its class may have been renamed and the name used again.
            said = [e.source for e in log.given.get(Question(row), ()) if e.person == person]
            origin = f"the cell {labels.get(word) if log.task == REGRESS else word!r}"
            if word in labels and said[-1:] != [origin]:
                answers.append(Answer(Question(row), labels[word], person, origin))
        file.append(events := events_for(self.learner, log, answers))
        warn_of_far_numbers(log, events, f"The {person}")

    def _add_classes_of(self, file: File, cells: list[str], n_rows: int, column: str) -> None:
        """Declare the classes that the cells of a label column name."""
        classes, words = self._classes(file), list(dict.fromkeys(cells))
        if classes.task == MULTILABEL:
            words = names_in(word for word in words if not is_readable(word, classes))
            n_rows += sum(cell.count(";") + cell.count(",") + cell.count("|") for cell in cells)
        if len(words) > max(_MANY_CLASSES, 0.9 * n_rows):
            raise ValueError(
                f"The {column} has {len(words):,} different values in {len(cells):,} rows, so "
                "they are ids or measurements. Name a column of classes."
                + f" {FOR_NUMBERS}"
                * all(map(readings, words))
            )
        if not (classes.labels or self._log.is_task_certain or self._starts_search):
            check_one_class_each(cells, f"The {column}")
        new = [word for word in words if not classes.matches(word)]
        add_classes(file, classes, sorted(guess_classes(new, self._source.path, as_text=True)))

    def _declare_target(self, file: File) -> bool:
        # The default learner gets its model only when it is first trained.
        is_waiting = self._default is not None and not self._default.has_model
        return is_waiting or super()._declare_target(file)

    def _classes(self, file: File) -> Classes:
        classes = super()._classes(file)
        classes.are_texts = True
        return classes

    def _train(self) -> bool:
        if self._default is not None:
            with self._open() as file:
                classes, descriptions = file.get("classes") or [], file.get("descriptions") or []
                search = self._search(file)
            if search is None:
                self._default.prepare(classes, dict(descriptions), self._log.task)
            else:
                self._default.prepare_search(search[1])
        return super()._train()

    def _shown(self, rows: list[int], show: Any) -> list[Column]:
        if self._source.form == FOLDER and show is None:
            return []
        is_named = show is None or isinstance(show, str) or len(show) != len(self._log.pool)
        return self._source.shown(rows, show) if is_named else super()._shown(rows, show)

    def _photos(self, rows: list[int]) -> list[str]:
        return [self._source.X[row] for row in rows if self._source.form == FOLDER]

    def _check_target(self, path: Path) -> None:
        super()._check_target(path)
        _check_apart(path, self._source, False)


def open_any(path: PathLike) -> Campaign:
    """Open a campaign's file without training. One from Python can then only count and store."""
    home = existing("FILE", path).resolve()
    if not (home.suffix == SUFFIX or is_campaign(home)):
        known = _default_out(home)
        raise ValueError(
            f"{home} is not a campaign's file. "
            + (f"Did you mean {known.name}?" if known.exists() else "Start one with querykit init.")
        )
    settings = stored_settings(home)
    if "source" in settings or settings.get("kind") != "labels":
        return FileCampaign(home, refit=False)
    with transaction(home) as file:
        ids, digests = zip(*file.pool(), strict=True)
    every = [id_ for block in ids for id_ in block]
    campaign = Campaign.__new__(Campaign)
    learner = ActiveLearner(DummyClassifier(), RandomQuery())
    campaign._has_rows = False
    campaign._start(home, learner, Pool(np.zeros(len(every)), every, np.concatenate(digests)))
    return campaign


def _default_out(data: Path) -> Path:
    name = data.name if data.is_dir() else Path(data.name.removesuffix(".gz")).stem
    return data.with_name(name + SUFFIX)


def _as_texts(classes: Any) -> dict[str, str]:
    if isinstance(classes, Mapping):
        return {str(name).strip(): text for name, text in classes.items()}
    listed = sorted(classes, key=str) if isinstance(classes, set | frozenset) else classes
    return {
        str(name).strip(): "" for name in ([] if classes is None else as_list(listed, "classes"))
    }


def _check_apart(path: Path, source: Source, is_folder: bool) -> None:
    if path.exists() and path.samefile(source.path):
        raise ValueError(
            f"{path} holds your data, which querykit never changes. Name another place."
        )
    if is_folder and path.is_relative_to(source.path):
        raise ValueError(f"{path} is inside {source.path}, where the copies would count as photos.")
