"""The loop behind a campaign: read the file, train the learner, and choose the next rows."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from querykit._inputs.errors import logger
from querykit._inputs.rows import n_rows, take
from querykit._inputs.types import Array
from querykit.campaign._answers import rows_to_overlap
from querykit.campaign._audits import audit_order, extended
from querykit.campaign._choosing import Chosen, first_of, rows_to_review, rows_to_train
from querykit.campaign._classes import Classes, classes_among
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import (
    AUDIT,
    CLASSIFY,
    MULTILABEL,
    OVERLAP,
    REGRESS,
    REVIEW,
    SEARCH,
    TRAIN,
    File,
    transaction,
)
from querykit.campaign._own_labels import follow_classes, names_held
from querykit.campaign._predicting import predict_rows, probabilities, rounded
from querykit.campaign._search import positive_of, strategy_for
from querykit.campaign._status import Sample, record_round
from querykit.datasets._options import target_of_task
from querykit.learners import Question
from querykit.learners._answers import label_names
from querykit.learners._base import Learner


class Rounds:
    """Keeps a learner in step with a campaign's file. `Campaign` adds all that users call."""

    _learner: Learner
    _log: EventLog
    _sample: Sample
    #: Whether the questions are of yes or no.
    _has_guesses: bool

    @property
    def learner(self) -> Any:
        """The learner that was passed."""
        return self._learner

    @property
    def task(self) -> str:
        """The task: "classify", "multilabel", "regress" or "search"."""
        with transaction(self._log.path) as file:
            return SEARCH if file.get(SEARCH) else file.task

    @contextmanager
    def _open(self, *, write: bool = False) -> Iterator[File]:
        """Yield the file in a transaction, with the event log up to date."""
        with transaction(self._log.path, write=write) as file:
            self._log.catch_up(file)
            yield file
        if write:
            # Only what was committed enters the log.
            with transaction(self._log.path) as file:
                self._log.catch_up(file)
        self._learner._follow(self._log)

    def _classes(self, file: File) -> Classes:
        """Return the classes that were declared, or else those met so far."""
        declared, task = file.get("classes"), self._log.task
        if declared is not None:
            return Classes(declared, declared=True, renamed=file.get("renamed"), task=task)
        met = [*self._log.all_answers.values(), *self._log.labels_of_deleted().values()]
        labels = [*classes_among(met, task), *self._learners_classes()]
        return Classes(labels, declared=False, task=task)

    def _learners_classes(self) -> list[Any]:
        """Return the classes that the learner knows of by itself."""
        if self._log.task == CLASSIFY:
            return self._learner._known_labels()
        return names_held(self.learner) if self._log.task == MULTILABEL else []

    def _declare_target(self, file: File) -> bool:
        """Tell the learner what its labels are, and return whether there is anything to predict."""
        task, labels = self._log.task, list(self._classes(file).labels)
        if task == MULTILABEL:
            self.learner._set_target(target_of_task(task), labels or None)
            return bool(labels)
        if task == REGRESS and np.shape(self.learner.y_training)[1:] > (1,):
            raise ValueError(
                "A campaign takes one number for each row, and this learner was taught several. "
                "Give each number a learner and a campaign of its own."
            )
        if task == REGRESS or (self._log.answers and getattr(self.learner, "target_", 0) is None):
            self.learner._set_target(target_of_task(task))
        return True

    def _labels(self) -> dict[int, Any]:
        if self._log.audit_answers:
            return {each.index: label for each, label in self._log.all_answers.items()}
        return self._learner._labels_from(self._log, {})

    def _search(self, file: File) -> tuple[dict[str, Any], Any] | None:
        """Return the settings of a search and the class that it is for, if this is one."""
        search = file.get(SEARCH)
        return search and (search, positive_of(search, self._classes(file)))

    def _refuse_bits(self, what: str) -> None:
        if self._has_guesses:
            raise ValueError(
                f"{what} does not apply to yes/no questions, whose answers build on each other. To "
                "correct one, call answer."
            )

    def _ask(
        self,
        n: Any,
        params: dict[str, Any],
        n_again: int = 0,
        by: str | None = None,
        source: str | None = None,
        purpose: str = TRAIN,
    ) -> list[int]:
        """Make `n` rows pending, of which `n_again` are for a second opinion, and return them."""
        log, origin = self._log, {"person": by, "source": source}
        while True:
            has_trained = self._train()
            again = rows_to_overlap(log, n_again, by) if n_again else []
            n_new = n - len(again) if again else n
            # The query runs unlocked, since it may be slow and answers must not wait for it.
            new = {} if again and not n_new else self._choose(n_new, params, has_trained, purpose)
            rows, proposed_at = [question.index for question in new], log.last_event
            with self._open(write=True) as file:
                # Another process may have taken these rows meanwhile, or spent their bits.
                is_spent = self._has_guesses and log.last_event != proposed_at
                if is_spent or not all(log.is_due(row, purpose) for row in rows):
                    continue
                for question, audit_rows in new.items():
                    file.append(log.asking(question, audit_rows, purpose, **origin))
                file.append(log.event("ask", Question(r), purpose=OVERLAP, **origin) for r in again)
            return rows + again

    def _choose(self, n: Any, params: dict[str, Any], has_trained: bool, purpose: str) -> Chosen:
        """Return the next questions, and make none of them pending."""
        log, learner = self._log, self._learner
        if purpose == REVIEW:
            self._refuse_bits("A review")
            if log.answers and log.task != CLASSIFY:
                self._check_model(has_trained)
            rows = rows_to_review(log, learner, self._has_model(has_trained))
            return first_of(rows, n)
        if purpose == AUDIT:
            self._refuse_bits("An audit")
            order = self._audit_order(self._has_model(has_trained))
            return first_of(order[~log.is_closed[order]], n)
        with transaction(log.path) as file:
            if search := self._search(file):
                params = {"strategy": strategy_for(*search, learner.query_strategy)} | params
        if log.audited:
            n = (params := dict(params)).pop("n_instances", n)

        def propose(view: EventLog, n: Any) -> list[Question]:
            try:
                return learner._propose(view, n, dict(params), not has_trained)
            except ValueError as error:
                _excuse(error)
                return learner._propose(view, n, dict(params), True)

        return rows_to_train(log, propose, n)

    def _audit_order(self, has_model: bool) -> Array:
        """Return the order in which the audit draws rows, once every row has its place in it."""
        while True:
            with self._open() as file:
                stored = file.get(AUDIT) or []
            if (design := extended(stored, self._log, self._learner, has_model)) is stored:
                return audit_order(design, self._log)
            with self._open(write=True) as file:
                # Another process may have been faster.
                if len(file.get(AUDIT) or []) == len(stored):
                    file.set(AUDIT, design)

    def _has_model(self, has_trained: bool) -> bool:
        """Tell whether the model can predict, which for one class a row takes two classes."""
        if self._log.task != CLASSIFY:
            # A model that was fitted elsewhere has no names for its columns of labels.
            has_names = self._log.task == REGRESS or self.learner.y_training is not None
            return has_trained and has_names and bool(self.learner.__sklearn_is_fitted__())
        with suppress(AttributeError):
            # A committee has None until every member can predict.
            classes = self.learner.classes_ if has_trained else None
            return classes is not None and len(classes) > 1
        return False

    def _check_model(self, has_trained: bool) -> None:
        if not self._has_model(has_trained):
            is_classify = self._log.task == CLASSIFY
            needs = "labels of at least two classes" if is_classify else "more answers"
            raise ValueError(
                f"The model cannot predict yet. It needs {needs}, and has "
                f"{len(self._log.answers)} labels to train on. Label more rows first."
            )

    def _rows_to_guess(self, rows: list[int]) -> list[int]:
        # A guess would sway an audit, and say little of a row that was trained on or ranked first.
        log, is_search = self._log, self.task == SEARCH
        return [r for r in rows if not (is_search or r in log.audited or r in log.reviews)]

    def _suggestions(self, rows: list[int]) -> list[Any]:
        """Return the answer that the model suggests for each row, or None."""
        log, found = self._log, {}
        if log.task == CLASSIFY:
            return [next(iter(each), None) for each in self._guesses(rows)]
        with suppress(ValueError):
            self._check_model(bool(shown := self._rows_to_guess(rows)))
            labels = predict_rows(self.learner, log.X, np.array(shown, np.intp), log.task)[0]
            found = dict(zip(shown, labels, strict=True))
        if log.task == REGRESS:
            answers = list(log.answers.values())
            span = max(answers, default=0) - min(answers, default=0)
            found = {row: rounded(value, span) for row, value in found.items()}
        return [found.get(row) for row in rows]

    def _guesses(self, rows: list[int]) -> list[dict[Any, float]]:
        """Return each row's classes with their probabilities, the likeliest first, if known."""
        log, found, shown = self._log, dict[int, dict[Any, float]](), self._rows_to_guess(rows)
        has_guesses = shown and log.task != REGRESS and hasattr(self._learner, "predict_proba")
        with suppress(ValueError):
            self._check_model(bool(has_guesses))
            proba = probabilities(self.learner, take(log.X, np.array(shown, np.intp)))
            classes = label_names(self.learner).tolist()
            for row, each in zip(shown, proba.tolist(), strict=True):
                found[row] = dict(sorted(zip(classes, each, strict=True), key=lambda p: -p[1]))
        return [found.get(row, {}) for row in rows]

    def _store_learners_answers(self) -> None:
        log = self._log
        if self._learner._follow(log):
            with self._open(write=True) as file:
                told = self._learner._follow(log).items()
                file.append([log.event("answer", each, answer=answer) for each, answer in told])

    def _train(self) -> bool:
        """Do :meth:`refit`, and tell whether the model could take the labels."""
        log = self._log
        self._store_learners_answers()
        with self._open() as file:
            latest, is_search = file.rounds(1), file.get(SEARCH) is not None
            if not self._declare_target(file):
                return False
            classes = self._classes(file) if log.task == MULTILABEL else None
        try:
            if classes is not None:
                follow_classes(self.learner, classes, log)
            self._learner._learn(log)
        except ValueError as error:
            _excuse(error)
            return False
        is_noted = is_search or log.last_answer <= (latest[0].last_event if latest else 0)
        if is_noted or self._learner.y_training is None or not n_rows(self._learner.y_training):
            return True
        try:
            predicted = self._sample.predict(self._learner)
        except ValueError as error:
            # The sample is fixed, so one bad row in it would stop the campaign even once skipped.
            logger.warning("status() will lack this round: the model cannot predict. %s", error)
            return True
        # The log is left as it is, since it must show what this model was taught.
        with transaction(log.path, write=True) as file:
            record_round(file, log, predicted)
        return True


def _excuse(error: ValueError) -> None:
    """Warn of a model's error that more labels may cure, and raise any other."""
    if not hasattr(error, "model_message"):
        raise error
    logger.warning(
        "The model fails on the labels so far, and may need more of a class. The answers are "
        "stored, and batches are model-free until it works. Its error: %s",
        error.model_message,
    )
