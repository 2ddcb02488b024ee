"""The public face of a campaign."""

import hashlib
import os
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from querykit._inputs.errors import logger, needs_extra
from querykit._inputs.params import budget_to_count, check_budget, check_recall, check_share
from querykit._inputs.rows import take
from querykit._inputs.types import Array, Rows
from querykit.campaign._answers import (
    Answer,
    checked_person,
    events_for,
    given_answers,
    warn_of_far_numbers,
)
from querykit.campaign._audits import audit_findings
from querykit.campaign._choosing import DEFAULT_ROWS, check_purpose
from querykit.campaign._classes import (
    add_classes,
    checked_classes,
    declare_classes,
    rename_class,
)
from querykit.campaign._event_log import EventLog
from querykit.campaign._export import SUGGESTION, excel_sheet, lines_for, shown_columns, table_of
from querykit.campaign._file import (
    AUDIT,
    CLASSIFY,
    REGRESS,
    REVIEW,
    SEARCH,
    TRAIN,
    File,
    stored_settings,
    transaction,
)
from querykit.campaign._import import LABEL, is_workbook, read_answers, read_lines
from querykit.campaign._own_labels import name_columns
from querykit.campaign._pool import POSITIONS, Pool, as_list
from querykit.campaign._rounds import Rounds
from querykit.campaign._search import declare_search, search_findings
from querykit.campaign._status import FIGURE, SAMPLE_SIZE, Sample, Status, status_of
from querykit.campaign._task import settle_task
from querykit.campaign.connectors._csv import Column, csv_bytes
from querykit.datasets._csv import SEPARATORS
from querykit.datasets._options import Options
from querykit.datasets._writing import write_whole
from querykit.learners import Question
from querykit.learners._base import Learner
from querykit.strategies import RelevanceQuery

_STORED = "The answers are stored. Call campaign.refit() to train on them."
INTACT = "The file is intact. To open it without training, say refit=False."


class Campaign(Rounds):
    """A learner, a pool and one SQLite file that keeps every question and answer.

    It creates the file, or resumes from it. Whatever a call stores is on the disk before the model
    is trained, and several processes may share the file. There is nothing to close.

    Parameters
    ----------
    path : str or Path
        The campaign's file.
    learner : ActiveLearner, Committee, OneBitLearner or LowBudgetLearner
        It is taught the stored answers that it lacks, and keeps the rows it has from elsewhere.
    X : array-like, sparse matrix, DataFrame, list, tensor or dict
        The whole pool, labelled rows included. It is read once to tell it from another pool.
    ids : array-like of int or of str, optional
        A lasting name for each row; the default is its position, also in a DataFrame. Pass
        ``ids=X.index`` to use the index. With ids, the pool may come back reordered, grown or
        with rows deleted.
        Without, rows may only be appended.
    classes : array-like, optional
        The valid labels, which the file remembers. A later list replaces it.
    task : {"classify", "multilabel", "regress", "search"}, optional
        Whether a row gets one class, any number of the classes, or a number.
        A search asks for the rows that most likely belong to one class, whatever the learner's
        strategy is, and :meth:`status` says how many may be left. See :doc:`/rare_rows`. The file
        remembers this and the next two. The default is the task that the learner shows, such as
        "regress" for a regressor, or else "classify".
    positive : label, optional
        The class that a search is for. Not needed if it is "relevant", "yes", 1 or the like.
    words : str, optional
        A few words for a search among texts to start from.
    check_rows : bool, default=True
        If False, rows whose values have changed are accepted under their ids from now on, as
        after a change of features.
    refit : bool, default=True
        If False, do not train yet, for instance to read the labels only.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from querykit import ActiveLearner, RandomQuery
    >>> X, y = load_iris(return_X_y=True)
    >>> folder = tempfile.TemporaryDirectory()
    >>> def resume():
    ...     learner = ActiveLearner(GaussianNB(), RandomQuery(), random_state=0)
    ...     return Campaign(f"{folder.name}/labels.db", learner, X, classes=[0, 1, 2])
    >>> asked = resume().ask(30)
    >>> resume().answer(asked[:20], y[asked[:20]])
    20
    >>> campaign = resume()
    >>> len(campaign.learner.y_training), len(campaign.status().pending)
    (20, 10)
    >>> folder.cleanup()
    """

    #: Between the cells of a CSV file, unless the user says otherwise.
    _separator = ","
    #: False for a campaign from Python that a command has opened, without its rows and its model.
    _has_rows = True
    _how_to_audit = 'label the rows of ask(200, purpose="audit").'

    def __init__(
        self,
        path: str | os.PathLike[str],
        learner: Any,
        X: Rows,
        *,
        ids: Any = None,
        classes: Any = None,
        task: str | None = None,
        positive: Any = None,
        words: str | None = None,
        check_rows: bool = True,
        refit: bool = True,
    ) -> None:
        path = Path(path).resolve()
        # Refuses a foreign or damaged file before the pool is read.
        stored_settings(path)
        self._start(path, learner, Pool(X, ids), classes, check_rows, task, positive, words)
        self._refit_if(refit, INTACT)

    def _start(
        self,
        path: Path,
        learner: Any,
        pool: Pool,
        classes: Any = None,
        check_rows: bool = True,
        task: str | None = None,
        positive: Any = None,
        words: str | None = None,
    ) -> None:
        if not isinstance(learner, Learner):
            raise ValueError(
                "A campaign needs one of querykit's learners, such as ActiveLearner(estimator), "
                f"and {type(learner).__name__} is none."
            )
        self._learner, self._has_guesses = learner, learner._kind == "bits"
        # This reads the pool, so it comes before the lock that other processes would wait for.
        self._log = EventLog(pool, path)
        declared = learner._join(self._log, None if classes is None else checked_classes(classes))
        name_columns(learner, declared, self._log)
        with transaction(path, write=True, create=True) as file:
            if file.is_blank:
                file.create()
                if pool.ids_look_like_index:
                    logger.warning(POSITIONS)
                file.set("kind", learner._kind)
            file.migrate()
            if file.get("kind") != learner._kind:
                wanted = "a learner of full labels" if self._has_guesses else "a OneBitLearner"
                raise ValueError(f"{path} was started with {wanted}. Open it with one.")
            settle_task(file, task, getattr(learner, "target_", None) if self._has_rows else None)
            self._register(file, check_rows)
            if file.get("sample") is None:
                size = min(len(pool), SAMPLE_SIZE)
                sample = np.random.default_rng(0).choice(len(pool), size, replace=False)
                file.set("sample", pool.ids[np.sort(sample)].tolist())
            if (
                task is None
                and self._log.task == REGRESS
                and not isinstance((declared or [""])[0], str)
            ):
                # Before there were tasks, this was how a regressor's ratings came from a sheet.
                logger.warning("The learner predicts numbers, so classes is passed over.")
                declared = None
            declare_classes(file, self._log, declared, self._learners_classes())
            if self._has_rows and self._log.task != CLASSIFY:
                try:
                    self._declare_target(file)
                except ValueError as error:
                    raise ValueError(f'The task of {path} is "{file.task}". {error}') from error
            own = learner.query_strategy
            if task == SEARCH and positive is None and isinstance(own, RelevanceQuery):
                positive = None if own.positive == 1 else own.positive
            declare_search(file, self._log, self._classes(file), task, positive, words)
            self._sample = Sample(pool.X, np.array(pool.rows_of(file.get("sample")), np.intp))
        self._store_learners_answers()
        #: The hashes of the files that this opening has imported.
        self._imported: set[bytes] = set()

    def _register(self, file: File, check_rows: bool) -> None:
        """Tie the pool to the file, and read its events."""
        log = self._log
        if file.get("source") is not None:
            raise ValueError(
                f"{log.path} reads its rows from a file. Open it with campaign.FileCampaign, which "
                "takes a learner too."
            )
        log.pool.register(file, check_rows=check_rows)
        if self._has_guesses:
            for id_ in file.ids_with_events().intersection(log.pool.ids[len(log.pool) :].tolist()):
                raise ValueError(
                    f"The pool has no row with the id {id_!r}, on which {log.path} has spent bits. "
                    "Put that row back."
                )
        log.catch_up(file)

    def ask(
        self,
        n: float | None = None,
        *,
        purpose: str = TRAIN,
        overlap: float = 0,
        by: str | None = None,
        **query_kwargs: Any,
    ) -> Array:
        """Choose rows to label. They are pending until answered, skipped or released.

        The model is first trained on any answers that it lacks, also another process's. If it
        needs more labels than there are, the batch is chosen without it, with a warning.

        Parameters
        ----------
        n : int or float, optional
            A count, or a share of the open rows; the default is the strategy's own. For a
            :class:`OneBitLearner`, the bits to spend.
        purpose : {"train", "audit", "review"}, default="train"
            "audit" draws rows from whose labels :meth:`status` estimates the accuracy. They go out
            without the model's guess, and are never trained on. "review" takes the labelled rows
            whose labels are most likely wrong. The defaults of `n` are then 200 and 20. See
            :doc:`/accuracy`.
        overlap : float, default=0
            The share of the batch to take from the rows that another person has or has answered.
            Their two answers show how well people agree.
        by : str, optional
            Whom the batch is for. A sheet's answers are stored under that name.
        **query_kwargs
            Passed to the learner's ``query``. ``strategy`` is another strategy for this batch.

        Returns
        -------
        ids : ndarray
            Best first. Fewer than `n`, or none, once the pool or the bits run out.
        """
        log, by, n_again = self._log, checked_person(by), 0
        if isinstance(overlap, bool) or not (isinstance(overlap, Real) and 0 <= overlap <= 1):
            raise ValueError(f"overlap must be a share from 0 to 1, such as 0.2, not {overlap!r}.")
        check_purpose(purpose, query_kwargs)
        n = DEFAULT_ROWS.get(purpose) if n is None else n
        if overlap and purpose == REVIEW:
            raise ValueError("A review is a second opinion already, so leave out the overlap.")
        if overlap:
            self._refuse_bits("overlap")
            check_budget(n, "n")
            with self._open():
                n = n if n and n >= 1 else budget_to_count(n, max(1, np.sum(~log.is_closed)))
            n_again = max(1, round(overlap * n))
        return log.pool.ids[self._ask(n, query_kwargs, n_again, by, purpose=purpose)]

    def answer(
        self,
        ids: Any,
        labels: Any,
        by: str | None = None,
        *,
        guesses: Any = None,
        settle: bool | None = None,
        refit: bool = True,
    ) -> int:
        """Store labels, all or none, and then train. If training fails, they stay stored.

        The rows need not have been asked for. A person's second label for a row corrects their
        first, and :meth:`history` keeps both. Different people's labels may be a conflict.

        Parameters
        ----------
        ids : id or array-like of ids
        labels : label or array-like of labels
            One for each id. None, NaN or blank text leaves a row as it is. A yes/no question
            takes True, False, "yes" or "no". For the task "multilabel", each is a set of classes,
            which is empty for none of them, or all are a 0/1 matrix with a column for each class.
        by : str, optional
            Who gave these answers.
        guesses : label or array-like of labels, optional
            The class that each yes or no is about, with None for a full label. The default is
            each row's latest question.
        settle : bool, optional
            Whether these labels overrule all earlier answers. By default they do if `by` is None,
            or if the row is out for review.
        refit : bool, default=True
            If False, leave the training to :meth:`refit` or the next :meth:`ask`.

        Returns
        -------
        int
            How many answers were new or corrected.
        """
        log, by = self._log, checked_person(by)
        with self._open(write=True) as file:
            answers = []
            for question, value in given_answers(
                log, self._classes(file), ids, labels, guesses
            ).items():
                is_owners = by is None and any(log.votes_on(question).standing)
                is_owners = is_owners or question.index in log.reviews
                answers.append(
                    Answer(question, value, by, settles=is_owners if settle is None else settle)
                )
            file.append(events := events_for(self.learner, log, answers))
        self._refit_if(refit)
        return len(events)

    def withdraw(self, ids: Any, by: str | None = None, *, refit: bool = True) -> int:
        """Take back the labels of rows, which can then be asked for again.

        With `by`, only that person's answers are taken back. :meth:`history` keeps them all.
        Returns the number of rows that lost an answer. `refit` is as in :meth:`answer`.
        """
        log, by = self._log, checked_person(by)
        self._refuse_bits("withdraw")
        with self._open(write=True) as file:
            votes = {each: log.votes_on(each) for each in map(Question, log.pool.rows_of(ids))}
            people = {key: {*each.standing, *each.opinions} for key, each in votes.items()}
            asked = [key for key, names in people.items() if (by in names if by else names)]
            file.append(log.event("withdraw", each, person=by) for each in asked)
        self._refit_if(refit)
        return len(asked)

    def add_classes(self, classes: Any) -> None:
        """Add a class, a list of them, or a dict from classes to descriptions.

        From then on only the listed classes are valid labels.
        """
        self._refuse_bits("add_classes")
        with self._open(write=True) as file:
            add_classes(file, self._classes(file), classes)

    def rename_class(self, old: Any, new: Any, *, refit: bool = True) -> None:
        """Rename a class in all answers. Sheets that are still out may use either name."""
        self._rename([old], new, False, refit)

    def merge_classes(self, classes: Any, into: Any, *, refit: bool = True) -> None:
        """Give the rows of one or more classes to the class `into`, which may be new."""
        self._rename(as_list(classes, "classes"), into, True, refit)

    def skip(self, ids: Any) -> None:
        """Set aside rows that cannot be labelled. They are not asked for until released."""
        log = self._log
        with self._open(write=True) as file:
            rows, labels = log.pool.rows_of(ids), self._labels()
            for row in (row for row in rows if row in labels and row not in log.reviews):
                raise ValueError(
                    f"The id {log.pool.id_of(row)!r} has the label {labels[row]!r}, so it cannot "
                    "be skipped. To correct the label, call answer."
                )
            skips = [Answer(log.pending.get(row) or log.question(row, None), None) for row in rows]
            file.append(events_for(self.learner, self._log, skips))

    def release(self, ids: Any = None) -> None:
        """Return pending or skipped rows to the pool; by default, every process's pending rows.

        An answer that comes for one of them later is still taken.
        """
        log = self._log
        with self._open(write=True) as file:
            pending = log.awaited
            rows = dict.fromkeys(pending if ids is None else log.pool.rows_of(ids))
            waiting = pending | log.skipped
            file.append(log.event("release", waiting[row]) for row in rows if row in waiting)

    def export_file(
        self,
        path: str | os.PathLike[str],
        ids: Any = None,
        *,
        show: Any = None,
        by: str | None = None,
        for_correction: bool = False,
        suggest: bool = True,
        separator: str | None = None,
        overwrite: bool = False,
    ) -> int:
        """Write a sheet for a labeller, who fills in its ``label`` column. Return its row count.

        Parameters
        ----------
        path : str or Path
            A .csv or .tsv file, or an .xlsx file, which has a drop-down of the classes.
        ids : array-like of ids, optional
            The default is all pending rows. A labelled row goes out for correction: with its
            label, or with everyone's answers if they conflict. Other rows are left out.
        show : column names, or rows, optional
            What the labeller sees: some of the pool's columns, or a list, Series, DataFrame or
            dict of columns with an entry for each row of the pool. The default is the rows
            themselves, if they are text, a table or at most 50 numbers.
        by : str, optional
            Whom the sheet is for, as in :meth:`ask`.
        for_correction : bool, default=False
            Write labelled rows only, also those that await a second person. By default all.
        suggest : bool, default=True
            Add the model's likeliest class, if it has one, as the column ``suggestion``.
        separator : {",", ";", "\\t", "|"}, optional
        overwrite : bool, default=False
            Also replace a file that holds labels which are not stored, or that is no export.
        """
        path, log = Path(path).resolve(), self._log
        with self._open():
            default = list(self._labels() if for_correction else log.awaited)
        rows = default if ids is None else log.pool.rows_of(ids)
        if separator is None and not is_workbook(path):
            separator = "\t" if path.suffix.lower() == ".tsv" else self._separator
        self._check_sheet(path, overwrite)
        return self._export(
            path, rows, show, checked_person(by), for_correction, suggest, separator
        )

    def export_csv(
        self,
        path: str | os.PathLike[str],
        ids: Any = None,
        *,
        show: Any = None,
        separator: str = ",",
        overwrite: bool = False,
    ) -> None:
        """Do :meth:`export_file` as CSV under any name, and without suggestions.

        If some of the `ids` are pending, only those are written.
        """
        path, log = Path(path).resolve(), self._log
        with self._open():
            rows, awaited = log.open_codes if ids is None else log.pool.rows_of(ids), log.awaited
        pending = [row for row in rows if row in awaited]
        self._check_replaceable(path, overwrite, is_excel=False)
        self._export(path, pending or list(rows), show, None, False, False, separator or "none")

    def import_file(
        self,
        path: str | os.PathLike[str],
        by: str | None = None,
        *,
        encoding: str = "utf-8",
        decimal: str | None = None,
        refit: bool = True,
    ) -> int:
        """Store the labels of a CSV or .xlsx sheet, all or none, and then train.

        It needs the columns ``id`` and ``label``, and may have at most 100 MB. An empty label
        leaves its row pending, and "skip" skips it. A label that its giver has since corrected is
        passed over, so that an old file undoes nothing. `by` says who filled in the sheet, and
        `refit` is as in :meth:`answer`. Returns how many answers were new, corrected or skips.

        Several labels share a cell, as in ``a; b``, and ``(none)`` says that no class applies. A
        number may have a decimal point or comma. One like ``1,234`` is refused, unless `decimal`
        is "." or ",". A mark that another label has before its decimals never marks thousands.
        """
        path, options = Path(path), Options(encoding=encoding, decimal=decimal)
        return self._import(path, checked_person(by), options, is_workbook(path), refit)

    def import_csv(
        self, path: str | os.PathLike[str], *, encoding: str = "utf-8", refit: bool = True
    ) -> int:
        """Do :meth:`import_file` for a CSV file of any name."""
        return self._import(Path(path), None, Options(encoding=encoding), False, refit)

    def refit(self) -> None:
        """Train the learner on the stored answers, unless it knows them all."""
        self._train()

    def rows(self, ids: Any) -> Rows:
        """Return the pool's rows with these ids."""
        pool = self._log.pool
        rows = pool.rows_of(ids)
        for row in (row for row in rows if row >= len(pool)):
            raise ValueError(f"The row with the id {pool.id_of(row)!r} is no longer in the pool.")
        return take(pool.X, np.array(rows, np.intp))

    def labels(self) -> Any:
        """Return a pandas Series from id to label, in the order of labelling.

        It ends with the labels of any rows that were deleted from the pool.
        """
        pd = _pandas()
        with self._open():
            labels = self._labels() | self._log.labels_of_deleted()
        index = pd.Index(self._log.pool.ids[list(labels)], name="id")
        return pd.Series(list(labels.values()), index, name="label")

    def predictions(self) -> Any:
        """Return a pandas DataFrame with a label for every row of the pool, by id.

        ``label_source`` says whether the ``label`` is a "person"'s or the "model"'s.
        ``confidence`` is the model's probability, or the share of the answers that agree.

        Several labels are a frozenset, and their ``confidence`` is for the whole set. Numbers have
        ``uncertainty`` instead: the model's standard deviation, or that of several people's
        answers. It is NaN where there is neither.
        """
        _pandas()
        from querykit.campaign._results import predictions

        log, has_trained = self._log, self._train()
        known = {row: (label, log.votes_on(Question(row))) for row, label in self._labels().items()}
        if len(known) < len(log.pool):
            self._check_model(has_trained)
        return predictions(self.learner, log.X, log.pool.ids[: len(log.pool)], known, log.task)

    def conflicts(self) -> Any:
        """Return a pandas DataFrame of the answers on which people disagree, one on each line.

        Its columns are ``id``, ``by``, ``answer``, ``source`` (the file that it came from), and
        ``label``, the answer that trains for now. To settle a conflict, call :meth:`answer`.
        """
        log, lines = self._log, []
        with self._open():
            for question, votes in log.votes.items():
                id_ = log.pool.id_of(question.index)
                for person, answer in votes.standing.items() if votes.is_conflict else ():
                    sources = [each.source for each in log.given[question] if each.person == person]
                    lines.append((id_, person, answer, sources[-1], votes.answer))
        return _pandas().DataFrame(lines, columns=["id", "by", "answer", "source", "label"])

    def history(self) -> Any:
        """Return a pandas DataFrame of every event, oldest first.

        Its columns are ``time`` (UTC), ``event``, ``id``, ``guess``, ``answer``, ``by`` and
        ``source``. :doc:`/campaign_reference` lists the events.
        """
        pd = _pandas()
        with self._open() as file:
            lines = [(time, *e[:4], e.person, e.source) for _, time, e in file.events(0)]
        columns = ["time", "event", "id", "guess", "answer", "by", "source"]
        table = pd.DataFrame(lines, columns=columns, dtype=object)
        times = pd.to_datetime(table["time"], utc=True)
        return table.assign(time=times, id=table["id"].infer_objects())

    def status(self, *, precision: float = 0.95, recall: float = 0.95) -> Status:
        """Return the counts, what is pending, the accuracy, and whether to stop.

        Once audit rows are answered, this trains the model on any answers that it lacks.

        Parameters
        ----------
        precision : float, default=0.95
            How often the model's labels must be right, from the status's ``min_confidence`` on.
        recall : float, default=0.95
            The share of the relevant rows that a search is to find.
        """
        check_share(precision, "precision", 0.95)
        check_recall(recall)
        status, log = self._progress(recall), self._log
        found, what = dict[str, Any](), FIGURE[log.task]
        if not log.audit_answers:
            is_out = not log.audited.isdisjoint(log.pending)
            first = "" if len(log.answers) > 1 else "label some rows to train on, and then "
            why = f"To learn it, {first}{self._how_to_audit}"
            why = "The audit's rows await their labels." if is_out else why
            is_of_note = not self._has_guesses and status.n_relevant is None
            found["notes"] = [f"The {what} is unknown. {why}"] * is_of_note
        elif not self._has_rows:
            found["notes"] = [f"The {what} needs the model. Call status() in Python for it."]
        elif not self._has_model(self._train()):
            found["notes"] = [f"The {what} is unknown, since there is no model. Label more rows."]
        else:
            # The log is left as it is, since it must show what this model was taught.
            with transaction(log.path) as file:
                design = file.get(AUDIT)
            found = audit_findings(design, log, self.learner, precision)
        found["notes"] = status.notes + found["notes"]
        return replace(status, precision=precision, **found)

    def write_report(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, **targets: float
    ) -> None:
        """Write one HTML page with the accuracy, each class's results, progress and agreement.

        Without `overwrite`, it replaces only an earlier report. The `targets` are :meth:`status`'s.
        """
        with needs_extra("cli", "A campaign's report"):
            from querykit._pages import check_replaceable
            from querykit.campaign._report import history_of, report_page
        self._check_target(path := Path(path).expanduser().resolve())
        check_replaceable(path, overwrite)
        status = self.status(**targets)
        with transaction(self._log.path) as file:
            search = self._search(file)
            history = history_of(file, self._log, status, search and search[1])
        page = report_page(log=self._log, learner=self.learner, status=status, **history)
        write_whole(path, page.encode())

    def _progress(self, recall: float = 0.95) -> Status:
        """Return as much of the status as needs no model."""
        with self._open() as file:
            status, search = status_of(file, self._log, self._labels()), self._search(file)
        found = {} if search is None else search_findings(*search, self._log, recall)
        return replace(status, recall=recall, **found)

    def _rename(self, classes: list[Any], new: Any, merge: bool, refit: bool) -> None:
        self._refuse_bits("Changing the classes")
        with self._open(write=True) as file:
            for old in classes:
                rename_class(file, self._classes(file), old, new, merge=merge)
        self._refit_if(refit)

    def _shown(self, rows: list[int], show: Any) -> list[Column]:
        return shown_columns(self._log.pool, rows, show)

    def _photos(self, rows: list[int]) -> list[str]:
        """Return the paths of rows that are photos."""
        return []

    def _export(
        self,
        path: Path,
        rows: list[int],
        show: Any,
        by: str | None,
        for_correction: bool,
        suggest: bool,
        separator: str | None,
    ) -> int:
        """Write a CSV file, or an Excel file if there is no separator."""
        if separator not in [*SEPARATORS, None]:
            raise ValueError(f"separator must be one of {list(SEPARATORS)}, not {separator!r}.")
        log = self._log
        with self._open() as file:
            lines, new = lines_for(
                log, list(dict.fromkeys(rows)), by, for_correction=for_correction
            )
            classes = self._classes(file)
        shown = self._shown(rows := list(lines), show)
        best = self._suggestions(rows) if suggest and not self._has_guesses else []
        # A spreadsheet that splits at semicolons would make a date of 3.5.
        decimal = "," if separator == ";" else "."
        table = table_of(log, lines, shown, best, decimal, with_guesses=self._has_guesses)
        if separator is None:
            content = excel_sheet(
                table, classes, self._photos(rows), with_guesses=self._has_guesses
            )
        else:
            numbers = [LABEL, SUGGESTION, "answers"] * (log.task == REGRESS)
            content = csv_bytes(table, separator, numbers=numbers)
        if new:
            with self._open(write=True) as file:
                file.append(new)
        write_whole(path, content)
        return len(lines)

    def _import(
        self, path: Path, by: str | None, options: Options, is_excel: bool, refit: bool
    ) -> int:
        log, content = self._log, hash_of(path)
        lines = read_lines(path, options, with_guesses=self._has_guesses, is_excel=is_excel)
        with self._open(write=True) as file:
            answers, outdated = read_answers(lines, log, self._classes(file), path, by)
            file.append(events := events_for(self.learner, log, answers))
            warn_of_far_numbers(log, events, path)
            replaced = [
                each
                for each in answers
                if not (by or each.settles or each.value is None)
                and log.votes_on(each.question).standing.get(each.person) not in (None, each.value)
            ]
        self._imported.add(content)
        if replaced:
            logger.warning(
                "%s changed %d stored labels, such as that of the id %r. To keep both answers when "
                'a second person labels the same rows, name them, as in by="Anna".',
                *(path, len(replaced), log.pool.id_of(replaced[0].question.index)),
            )
        if outdated:
            logger.warning(
                "%s, line %d is passed over (%d such in all): its label was corrected or withdrawn "
                "later, or it skips a row that has a label. To change the stored label, export the "
                "row again for correction.",
                *(path, outdated[0], len(outdated)),
            )
        if lines and not any(line.label for line in lines):
            logger.warning("%s has nothing in its label column, so nothing was imported.", path)
        self._refit_if(refit)
        return len(events)

    def _refit_if(self, wanted: bool, note: str = _STORED) -> None:
        try:
            if wanted:
                self.refit()
        except BaseException as error:
            error.add_note(note)
            raise

    def _check_target(self, path: Path) -> None:
        """Refuse to write to a place that the campaign reads from."""
        if path.is_file() and path.samefile(self._log.path):
            raise ValueError(f"{path} is the campaign's own file. Export to another.")

    def _check_sheet(self, path: Path, overwrite: bool) -> None:
        self._check_target(path)
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            raise ValueError(f"{path} must end in .csv, .tsv or .xlsx.")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}.")
        self._check_replaceable(path, overwrite, is_excel=is_workbook(path))

    def _check_replaceable(self, path: Path, overwrite: bool, *, is_excel: bool) -> None:
        """Refuse to replace a file unless the campaign has all that it says."""
        self._check_target(path)
        if overwrite or not path.is_file() or not path.stat().st_size:
            return
        if hash_of(path) in self._imported:
            return
        remedy = "Import it first, export to another name, or say overwrite=True."
        try:
            lines = read_lines(path, Options(), with_guesses=self._has_guesses, is_excel=is_excel)
            with self._open() as file:
                answers, _ = read_answers(lines, self._log, self._classes(file), path, None)
                n_unstored = len(events_for(self.learner, self._log, answers))
        except ValueError as error:
            raise FileExistsError(f"{path} exists, and may hold labels. {remedy}") from error
        if n_unstored:
            raise FileExistsError(f"{path} holds {n_unstored} labels that are not stored. {remedy}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._log.path}: {len(self._log.pool):,} rows>"


def hash_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _pandas() -> Any:
    with needs_extra("pandas", "A table of a campaign's labels"):
        import pandas
    return pandas
