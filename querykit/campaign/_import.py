"""Turn a spreadsheet's lines into answers, or say which lines cannot be trusted."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from querykit._inputs.errors import needs_extra
from querykit.campaign._answers import Answer, is_second_opinion
from querykit.campaign._classes import Classes, check_one_class_each, guess_classes
from querykit.campaign._event_log import EventLog
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS
from querykit.campaign._ids import row_of_cell, stands_for
from querykit.campaign._values import SKIP, is_readable, names_in, read_answer
from querykit.datasets._cells import printable
from querykit.datasets._csv import open_csv
from querykit.datasets._header import fold
from querykit.datasets._limits import check_size
from querykit.datasets._numbers import Notation, is_rewritten
from querykit.datasets._options import Options
from querykit.learners import Question
from querykit.learners._one_bit_questions import VERDICTS

ID, GUESS, LABEL, CHECK = COLUMNS = ("id", "guess", "label", "check")
#: The column of the finished table that says where each label came from.
LABEL_SOURCE = "label_source"
MAX_BYTES = 100 * 10**6
_CODE = re.compile("q[0-9a-f]{12}")
_PROBLEMS_SHOWN = 10
_ONE_CELL = 'If a spreadsheet shows each line in one cell, export with separator=";" or ","'


class Line(NamedTuple):
    """The trimmed cells of a line. `guess` is None if the file has no such column."""

    number: int
    id: str
    label: str
    guess: str | None = None
    check: str = ""
    notation: Notation = Notation()


def is_workbook(path: Path) -> bool:
    """Tell an Excel file from a text file, and refuse the other formats of spreadsheets."""
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f"querykit does not read the format of {path}. Use .xlsx or .csv.")
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_lines(
    path: Path, options: Options, *, with_guesses: bool, is_excel: bool = False
) -> list[Line]:
    """Return the lines below the header."""
    remedy = "Split it, or delete all columns but id, guess, label and check."
    check_size(path, path.stat().st_size, MAX_BYTES, remedy)
    if not is_excel:
        with open_csv(path, [ID, LABEL], options, f". {_ONE_CELL}", pad=True) as (mark, rows):
            return _lines(rows, mark, path, with_guesses, options.decimal)
    with needs_extra("cli", "Reading an Excel file"):
        from querykit.datasets._excel import open_excel
    with open_excel(path, [ID, LABEL], options) as values:
        return _lines(values, None, path, with_guesses, options.decimal)


def _lines(
    rows: Iterator[tuple[int, list[Any]]],
    separator: str | None,
    path: Path,
    with_guesses: bool,
    decimal: str | None,
) -> list[Line]:
    number, header = next(rows, (1, []))
    names = list(map(fold, header := list(map(_text, header))))
    if ID not in names or LABEL not in names:
        if LABEL_SOURCE in names:
            raise _finished_table(path)
        raise ValueError(
            f"{path} has no header with the columns {ID!r} and {LABEL!r}: it starts with "
            f"{(separator or ',').join(header)[:80]!r}. Put those names at the top."
            + (f" Save it as CSV. {_ONE_CELL}." if separator else "")
        )
    for name in (name for name in COLUMNS if names.count(name) > 1):
        raise ValueError(
            f"{path}, line {number}: {names.count(name)} columns are named {name!r}. "
            "Give that name to exactly one."
        )
    wanted = [name for name in COLUMNS if name in names and (with_guesses or name != GUESS)]
    places = {name: slice(at := names.index(name), at + 1) for name in wanted}
    lines, typed = [], {}
    for number, row in rows:
        cells: dict[str, Any] = {
            k: "".join(map(_text, row[at])).strip() for k, at in places.items()
        }
        # A workbook's own numbers are in no notation.
        is_number = any(isinstance(cell, float) for cell in row[places[LABEL]])
        lines.append(Line(number, **cells, notation=Notation(".")))
        if not is_number:
            typed[len(lines) - 1] = cells[LABEL]
    notation = Notation.of(typed.values(), decimal, has_semicolons=separator == ";")
    for at in typed:
        lines[at] = lines[at]._replace(notation=notation)
    if LABEL_SOURCE in names and not any(_CODE.fullmatch(fold(line.check)) for line in lines):
        raise _finished_table(path)
    # Files that were joined end to end repeat the header.
    return [line for line in lines if not (line.label.lower() == LABEL and fold(line.id) == ID)]


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _finished_table(path: Path) -> ValueError:
    return ValueError(
        f"{path} is a finished table, whose labels are mostly a model's and would be stored as a "
        "person's. To correct labels, write the labelled rows to a sheet."
    )


def read_answers(
    lines: list[Line], log: EventLog, classes: Classes, path: Path, by: str | None
) -> tuple[list[Answer], list[int]]:
    """Return the answers, and the lines that are passed over."""
    lines = [line for line in lines if line.label or _is_answer(line.check, classes)]
    if not classes.labels and log.task != REGRESS:
        cells = [line.label for line in lines if fold(line.label) not in ("", SKIP)]
        cells = names_in(cells) if log.task == MULTILABEL else cells
        labels = guess_classes(cells, path, as_text=classes.are_texts)
        if not log.is_task_certain:
            check_one_class_each(cells, f"Nothing was imported. The label column of {path}")
        classes = Classes(labels, declared=False, task=log.task)
    found: dict[tuple[Question, str | None], tuple[Line, Answer]] = {}
    problems = []
    for line in lines:
        try:
            answer = _answer_in(line, log, classes, printable(path.name), by)
            first, other = found.setdefault((answer.question, answer.person), (line, answer))
            if other.value != answer.value:
                raise ValueError(
                    f"the id {log.pool.id_of(answer.question.index)!r} has {line.label!r} here and "
                    f"{first.label!r} on line {first.number}. Keep one of them."
                )
        except ValueError as error:
            problems.append(f"{path}, line {line.number}: {error}")
            if len(problems) == _PROBLEMS_SHOWN:
                problems.append("Later lines were not checked.")
                break
    if problems:
        raise ValueError("\n".join(["Nothing was imported.", *problems]))
    answers, outdated = [], []
    for line, answer in found.values():
        votes = log.votes_on(answer.question)
        was_skipped = None in log.former.get(answer.question, ()) or log.is_overlap(answer.code)
        was_skipped = was_skipped or log.is_review(answer.code)
        is_late_skip = bool(votes.standing) and not was_skipped
        is_known = answer.value in (votes.answer, votes.standing.get(answer.person))
        if not is_outdated(log, answer):
            answers.append(answer)
        elif is_late_skip if answer.value is None else not is_known:
            outdated.append(line.number)
    if by is not None and _lacked_a_name(log, answers):
        answers = [each._replace(claims=True) for each in answers]
    return answers, outdated


def _lacked_a_name(log: EventLog, answers: list[Answer]) -> bool:
    """Tell whether just these answers were stored before, from this file and without a name."""
    return all(
        (last := log.last_from(each.question, each.code, each.source)) is not None
        and last.person in (None, each.source)
        and (votes := log.votes_on(each.question)).standing.get(last.person) == each.value
        and not votes.settled_by
        for each in answers
        if each.value is not None
    )


def _answer_in(line: Line, log: EventLog, classes: Classes, source: str, by: str | None) -> Answer:
    if not line.label:
        raise ValueError(f"{line.check!r} stands under check. Move it to the label column.")
    question = (_checked_question if line.check else _unchecked_question)(line, log, classes)

    def read(classes: Classes) -> Any:
        if question.guess is not None:
            return classes.verdict(line.label)
        return read_answer(line.label, classes, line.notation)

    is_skip = line.label.casefold() == SKIP and not classes.matches(line.label)
    if not (code := fold(line.check)):
        return Answer(question, None if is_skip else read(classes), by, source)
    issued_at, issued = log.checks[code]
    if is_skip:
        value = None
    elif log.task == CLASSIFY:
        value = _renamed_since(log, issued_at, line.label)
        value = read(classes) if value is None else value
    elif log.task == MULTILABEL:
        value = read(_as_at(log, issued_at, classes))
    else:
        is_unchanged = issued.answer is not None and is_rewritten(
            issued.answer, line.label, line.notation.named
        )
        value = issued.answer if is_unchanged else read(classes)
    last = log.last_from(question, code, source)
    # A second opinion is another person's, even if nobody says whose.
    person = by or (last and last.person) or issued.person
    person = person or (source if log.is_overlap(code) else None)
    # Of two reviewers with copies of one sheet, the second does not overrule the first.
    is_contested = _settlers_since(log, question, issued_at) not in ((), (person,))
    is_correction = (issued.kind == "show" and issued.purpose is None) or log.is_review(code)
    return Answer(question, value, person, source, code, is_correction and not is_contested)


def _renamed_since(log: EventLog, number: int, cell: str) -> Any:
    """Return what became of a class, since its name may be another class's by now."""
    label = None
    for old, new in ((old, new) for at, old, new in log.renamings if at > number):
        if label == old or (label is None and fold(cell) == fold(str(old))):
            label = new
    return label


def _as_at(log: EventLog, number: int, classes: Classes) -> Classes:
    """Return the classes, with each name that was given up after an event meaning what it did."""
    since = [old for at, old, _ in log.renamings if at > number]
    return classes.with_names({old: _renamed_since(log, number, str(old)) for old in since})


def _settlers_since(log: EventLog, question: Question, number: int) -> tuple[str | None, ...]:
    """Return who settled a question, if its label has changed since an event."""
    return log.votes_on(question).settled_by if log.changed_at.get(question, 0) > number else ()


def _is_answer(cell: str, classes: Classes) -> bool:
    if classes.task != CLASSIFY:
        return is_readable(cell, classes)
    return fold(cell) in VERDICTS or bool(classes.matches(cell))


def _checked_question(line: Line, log: EventLog, classes: Classes) -> Question:
    """Return the question that a line was exported for, if its cells still agree with that."""
    question = log.by_code.get(fold(line.check))
    if question is None:
        raise ValueError(
            f"the check {line.check!r} is not from this campaign. If the line does belong here "
            "and its id is right, empty that cell."
        )
    id_ = log.pool.id_of(question.index)
    if line.id and not stands_for(line.id, id_):
        raise ValueError(
            f"the id is {line.id!r}, but by its check this line was exported as {id_!r}. If a "
            "spreadsheet rewrote the id, restore it or empty that cell. If only some columns "
            "were sorted, undo that."
        )
    guess = question.guess
    if line.guess and not (guess in classes.matches(line.guess) or stands_for(line.guess, guess)):
        asked = "for the label" if guess is None else f"about {guess!r}"
        raise ValueError(
            f"the guess is {line.guess!r}, but by its check this line asked {asked}. Restore it, "
            "and answer in the label column."
        )
    return question


def _unchecked_question(line: Line, log: EventLog, classes: Classes) -> Question:
    row = row_of_cell(line.id, log.pool, log.pending)
    if log.pool.is_numbered and row not in log.code_of:
        raise ValueError(
            f"nobody was asked about the id {line.id!r}, which is querykit's own number for a row "
            'and may not be yours. To take labels from your table, name their column: label="NAME".'
        )
    if line.guess is None and log.pending.get(row, Question(row)).guess is not None:
        raise ValueError(
            "this row awaits a yes or no, and the file does not say to which guess. Keep the "
            "exported guess or check column."
        )
    return log.question(row, classes.from_cell(line.guess) if line.guess else None)


def is_outdated(log: EventLog, answer: Answer) -> bool:
    """Tell whether an answer that may have been read before says what was overruled since."""
    question, row, code = answer.question, answer.question.index, answer.code
    if answer.value is None:
        if log.is_review(code):
            return row not in log.reviews
        if is_second_opinion(log, question, code):
            return row not in log.overlaps
        is_newest = row in log.pending and code == log.code_of[row]
        is_superseded = log.pending.get(row, question) != question
        was_skipped = None in log.former.get(question, ())
        return question in log.votes or is_superseded or (was_skipped and not is_newest)
    if code is not None:
        asked_at, asked = log.checks[code]
        if asked.answer == answer.value:
            # The label that went out for correction, and was left as it was.
            return True
        if asked_at > log.changed_at.get(question, 0):
            return False
        if not answer.settles and answer.person in _settlers_since(log, question, asked_at):
            return True
    return any(
        given.person == answer.person or not (answer.person or log.is_overlap(given.code))
        for given in log.given.get(question, ())
        if given.answer == answer.value
    )
