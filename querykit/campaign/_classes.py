"""Labels and yes/no answers as people give them, turned into what the file stores."""

import copy
import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from querykit._inputs.errors import logger, nearest
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS, Event, File
from querykit.campaign._pool import as_list
from querykit.datasets._cells import GROUPING, as_number, may_become, possible_dates, spellings
from querykit.datasets._header import fold
from querykit.datasets._label_cells import NONE, NONE_WORDS
from querykit.datasets._label_kinds import are_sets, measurements_in
from querykit.datasets._labels import INTEGER
from querykit.datasets._numbers import readings
from querykit.learners._one_bit_questions import VERDICTS, plain

HOW_TO_ADD = "To add a class, call add_classes, or list all of them in classes=."
FOR_NUMBERS = 'To label rows with numbers, start the campaign with task="regress".'
_FOR_SETS = 'To give a row several labels, start the campaign with task="multilabel".'
#: How the labels of a campaign with the wrong task get into a new one.
HOW_TO_KEEP = "To keep the labels, pass the old one's labels() and their index to its answer."
_KINDS = {str: "text", bool: "True or False", int: "a number", float: "a number"}


def checked_classes(classes: Any) -> list[Any]:
    """Return the `classes` that a user passed, in their order."""
    is_set = isinstance(classes, set | frozenset)
    labels = as_list(sorted(classes, key=str) if is_set else classes, "classes")
    for label in labels:
        _check_label(label, labels[0])
    if len(set(labels)) < 2:
        raise ValueError(f"classes must list at least two labels, not {classes!r}.")
    return list(dict.fromkeys(labels))


def _check_label(label: Any, other: Any) -> None:
    """Refuse a label that the file cannot hold, or that is of another kind than `other`."""
    is_infinite = isinstance(label, float) and not math.isfinite(label)
    if type(label) not in _KINDS or is_infinite or not str(label).strip():
        raise ValueError(f"A label must be text, a finite number or a bool, not {label!r}.")
    if _KINDS[type(label)] != _KINDS.get(type(other)):
        raise ValueError(
            f"The label {label!r} is {_KINDS[type(label)]}, unlike {other!r}. Use one type for "
            "all labels, the learner's included."
        )


def check_one_class_each(cells: list[str], where: str) -> None:
    """Refuse the first labels of a campaign without classes, if they are meant for another task."""
    listing = 'If each is one class, list the classes, or set task="classify".'
    n_numbers, is_plain = measurements_in(cells)
    if n_numbers:
        if is_plain:
            problem = f"{where} holds numbers, such as {cells[0]!r}."
            raise ValueError(f"{problem} {FOR_NUMBERS} {listing}")
        # They may well be the codes of many classes.
        logger.warning(
            "The %d different numbers are taken for classes. If they are measurements, start a "
            'new campaign with task="regress". %s',
            *(n_numbers, HOW_TO_KEEP),
        )
    if are_sets(cells):
        example = next(cell for cell in cells if ";" in cell)
        raise ValueError(f"{where} holds lists, such as {example!r}. {_FOR_SETS} {listing}")


def guess_classes(cells: Iterable[str], path: Path, *, as_text: bool = False) -> list[Any]:
    """Return the classes of a first file, where none are known: integers, or else its words."""
    words: dict[str, str] = {}
    for cell in cells:
        words.setdefault(_normalized(spellings(cell)[0]), spellings(cell)[0])
    if as_text:
        return list(words.values())
    if all(INTEGER.fullmatch(word) for word in words.values()):
        return [int(word.partition(".")[0]) for word in words.values()]
    for word in words.values():
        if not word.isdigit() and as_number(word) is not None and not INTEGER.fullmatch(word):
            raise ValueError(
                f"Nothing was imported. In {path}, the label {word!r} may be text or a number. "
                f"{FOR_NUMBERS} If it is a class, open the campaign with classes=."
            )
    return list(words.values())


class Classes:
    """The known classes. Unless they are `declared`, `answer` may bring new ones.

    `renamed` pairs former names with today's, so that a sheet that is still out keeps its meaning.
    The `task` says whether an answer is one of the classes, a set of them, or a number instead.
    """

    #: Whether the classes of a first file stay text even if they look like numbers.
    are_texts = False

    def __init__(
        self, labels: Iterable[Any], *, declared: bool, renamed: Any = None, task: str = CLASSIFY
    ) -> None:
        self.declared, self.task = declared, task
        self.labels: dict[Any, Any] = {label: label for label in labels}
        self.renamed = {old: new for old, new in renamed or () if old not in self.labels}
        self._index()

    def meet(self, labels: Iterable[Any]) -> None:
        """Know further classes, without storing them."""
        for label in list(labels):
            self.from_value(label)
        self._index()

    def with_names(self, names: dict[Any, Any]) -> "Classes":
        """Return the classes with further `names` for them, which go before today's."""
        if not names:
            return self
        twin = copy.copy(self)
        twin.renamed = self.renamed | names
        twin._index()
        return twin

    def _index(self) -> None:
        self._by_text = {str(name): label for name, label in (self.labels | self.renamed).items()}
        self._alike: dict[str, list[Any]] = {}
        self._numeric: dict[Decimal | None, list[Any]] = {}
        for text, label in self._by_text.items():
            if label not in (alike := self._alike.setdefault(_normalized(text), [])):
                alike.append(label)
            if (number := as_number(text)) is not None:
                self._numeric.setdefault(number, []).append(label)

    def from_value(self, value: Any) -> Any:
        """Return the class that a program gave."""
        is_fraction = isinstance(value, float) and math.isfinite(value) and not value.is_integer()
        if is_fraction and not self.declared and all(map(_is_no_fraction, self.labels)):
            raise ValueError(f"{value!r} is not a class. {FOR_NUMBERS} If it is one, set classes=.")
        value = str(value) if self.are_texts else value
        first = next(iter(self.labels), value)
        if isinstance(value, str) and self.declared:
            return self.from_text(value)
        _check_label(value, first)
        value = self.renamed.get(value, value)
        if value not in self.labels:
            if self.declared:
                raise self._unknown(value)
            # pandas turns a column of integers into floats once it has a gap.
            is_whole = type(first) is int and isinstance(value, float) and value.is_integer()
            self.labels[value] = int(value) if is_whole else value
        return self.labels[value]

    def from_cell(self, cell: str) -> Any:
        """Return the class in a spreadsheet's cell, unless it may have been typed as another."""
        label = self.from_text(cell)
        if (number := as_number(cell)) is None:
            return label
        # "1,000" is one or a thousand.
        whole = GROUPING.sub("", cell)
        for other in self._numeric.get(number, []) + self._numeric.get(as_number(whole), []):
            if other != label and (str(other) == whole or may_become(str(other), cell)):
                raise ValueError(
                    f"{cell!r} may be {label!r} or {other!r}, since spreadsheets rewrite numbers. "
                    "Put an apostrophe before the exact label; in a spreadsheet, type two."
                )
        return label

    def from_text(self, cell: str) -> Any:
        """Return the class that a person typed."""
        found = self.matches(cell)
        if len(found) > 1:
            raise ValueError(f"{cell!r} may be {found[0]!r} or {found[1]!r}. Spell it exactly.")
        if not found:
            raise self._unknown(cell)
        return found[0]

    def matches(self, cell: str, *, as_numbers: bool = True) -> list[Any]:
        """Return the classes that `cell` may stand for, by the strictest reading that has any."""
        for text in spellings(cell):
            if text in self._by_text:
                return [self._by_text[text]]
        for text in spellings(cell):
            if _normalized(text) in self._alike:
                return self._alike[_normalized(text)]
        return self._numeric.get(as_number(cell), []) if as_numbers else []

    def verdict(self, answer: Any) -> bool:
        """Return the answer to a yes/no question."""
        if isinstance(answer, bool):
            return answer
        if isinstance(answer, str) and _normalized(answer) in VERDICTS:
            is_class = any(isinstance(label, str) for label in self.matches(answer))
            if not is_class:
                return VERDICTS[_normalized(answer)]
            raise ValueError(f"{answer!r} is a class, so it is no yes or no. Answer True or False.")
        raise ValueError(f'{answer!r} does not answer a yes/no question. Answer "yes" or "no".')

    def _unknown(self, label: Any) -> ValueError:
        hint, parts = HOW_TO_ADD, re.split("[;,|]", str(label))
        if self.task == CLASSIFY and parts[1:] and all(self.matches(p.strip()) for p in parts):
            hint += f" {_FOR_SETS}"
        elif self.task == CLASSIFY and readings(str(label)):
            hint += f" {FOR_NUMBERS}"
        elif self.task == MULTILABEL and difflib.get_close_matches(fold(str(label)), NONE_WORDS):
            hint = f"Write {NONE} if no class applies. {hint}"
        return ValueError(f"{label!r} is not a class.{nearest(label, self.labels)} {hint}")


def classes_among(answers: Iterable[Any], task: str) -> list[Any]:
    """Return the classes that some answers name."""
    if task == MULTILABEL:
        return sorted({name for answer in answers for name in answer})
    return [] if task == REGRESS else list(answers)


def refuse_numbers(task: str) -> None:
    if task == REGRESS:
        raise ValueError(
            'This campaign labels rows with numbers (the task "regress"), so it has no classes.'
        )


def declare_classes(
    file: File, log: EventLog, declared: list[Any] | None, known: list[Any]
) -> None:
    """Store the `declared` classes, if they fit the answers and the learner's `known` labels."""
    answers = log.all_answers.items()
    questions = [*log.answers, *log.pending.values()]
    used = {answer for each, answer in answers if each.guess is None}
    used |= set(log.labels_of_deleted().values())
    used = set(classes_among(used, log.task))
    used |= {each.guess for each in questions if each.guess is not None}
    if declared is not None:
        refuse_numbers(log.task)
        for label in used.difference(declared):
            raise ValueError(
                f"{log.path} has the label {label!r}, which classes lacks. Add it to the "
                "list, or correct those labels first."
            )
        _store(file, declared, dict(file.get("renamed") or []))
    valid = Classes(file.get("classes") or [], declared=True)
    for label in known:
        for stored in islice(valid.labels or used, 1):
            _check_label(label, stored)
        if label not in valid.labels and (alike := valid.matches(str(label))):
            raise ValueError(
                f"The learner has the label {label!r} and the campaign {alike[0]!r}, which "
                "the model would take for two classes. Spell them alike."
            )


def add_classes(file: File, classes: Classes, new: Any) -> None:
    """Declare the classes so far, and the `new` ones."""
    labels, descriptions = list(classes.labels), dict(file.get("descriptions") or [])
    for label in (new_labels := as_list(list(new) if isinstance(new, Mapping) else new, "classes")):
        refuse_numbers(classes.task)
        name = str(label).strip() if classes.are_texts or isinstance(label, str) else label
        _check_label(name, [*labels, name][0])
        # "Bug" beside "bug" is a slip of the hand.
        alike = (each for each in labels if _normalized(str(each)) == _normalized(str(name)))
        if (name := name if name in labels else next(alike, name)) not in labels:
            labels.append(name)
        if isinstance(new, Mapping) and new[label]:
            descriptions[name] = str(new[label])
    if len(new_labels):
        _store(file, labels, classes.renamed)
    if descriptions:
        file.set("descriptions", list(descriptions.items()))


def rename_class(file: File, classes: Classes, old: Any, new: Any, *, merge: bool) -> None:
    """Give a class another name, which only with `merge` may be that of another class."""
    refuse_numbers(classes.task)
    old = classes.from_text(str(old))
    _check_label(new := str(new) if classes.are_texts else plain(new), old)
    others = [label for label in classes.labels if label != old]
    taken = Classes(others, declared=True).matches(str(new))
    if classes.task == MULTILABEL and not taken and fold(str(new)) in NONE_WORDS:
        raise ValueError(
            f"{new!r} says that no class applies, so {old!r} cannot become it. To take {old!r} "
            "off its rows, write the labelled rows to a sheet."
        )
    if taken and not merge:
        raise ValueError(f"{taken[0]!r} is a class already. To join the two, merge them.")
    new = taken[0] if taken else new.strip() if isinstance(new, str) else new
    if new == old:
        return
    renamed = {key: new if each == old else each for key, each in classes.renamed.items()}
    labels = dict.fromkeys(new if each == old else each for each in classes.labels)
    _store(file, list(labels), renamed | {old: new})
    descriptions = dict(file.get("descriptions") or [])
    if old in descriptions:
        descriptions[new] = f"{descriptions.get(new, '')} {descriptions.pop(old)}".strip()
        file.set("descriptions", list(descriptions.items()))
    file.append([Event("rename", "", guess=old, answer=new)])


def _store(file: File, labels: list[Any], renamed: dict[Any, Any]) -> None:
    file.set("classes", labels)
    pairs = [[old, new] for old, new in renamed.items() if old not in labels and new in labels]
    if pairs or file.get("renamed"):
        file.set("renamed", pairs)


def _is_no_fraction(label: Any) -> bool:
    return all(number.is_integer() for number in readings(str(label)).values())


def _normalized(text: str) -> str:
    if len(dates := possible_dates(text)) == 1:
        return dates.pop()
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
