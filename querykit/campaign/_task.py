"""What a campaign's answers are: one class, several, or a number. File and learner must agree."""

from typing import Any

from querykit.campaign._classes import HOW_TO_KEEP
from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS, SEARCH, File
from querykit.datasets._options import target_of_task

TASKS = (CLASSIFY, MULTILABEL, REGRESS, SEARCH)
_HOLDS = {CLASSIFY: "one class", MULTILABEL: "several labels", REGRESS: "a number"}


def settle_task(file: File, given: Any, target: str | None) -> None:
    """Store the task that was `given`, or else the one that the learner's `target` shows."""
    if given is not None and given not in TASKS:
        raise ValueError(
            f'task must be "classify", "multilabel", "regress" or "search", not {given!r}.'
        )
    asked = CLASSIFY if given == SEARCH else given
    shown = next((task for task in _HOLDS if target_of_task(task) == target), None)
    if shown == CLASSIFY and (asked or file.task) != CLASSIFY:
        # A committee shows that until it is told otherwise. If it cannot be, it refuses later.
        shown = None
    if asked and shown and asked != shown:
        raise ValueError(
            f'task="{given}" takes {_HOLDS[asked]} for each row, and this learner predicts '
            f'{_HOLDS[shown]}. Use another model, or set task="{shown}".'
        )
    wanted, stored = asked or shown, file.task
    if wanted is None:
        return
    if wanted == stored:
        if file.is_blank or given == CLASSIFY:
            file.set("task", wanted)
        return
    has_answers = any(event.kind == "answer" for _, _, event in file.events(0))
    # Only the user's word changes a task that is on record, and only until the first answer.
    is_free = not has_answers and (asked or not (file.get("task") or file.get(SEARCH)))
    if not (is_free or (wanted == shown == REGRESS and _holds_measurements(file))):
        cause = f'task="{given}" takes' if asked else "this learner predicts"
        remedy = "Leave out the task" if asked and not shown else "Open it with a learner for that"
        raise ValueError(
            f'{file.path} holds {_HOLDS[stored]} for each row (the task "{stored}"), and {cause} '
            f"{_HOLDS[wanted]}. {remedy}, or start a new campaign in another file."
            + f" {HOW_TO_KEEP}"
            * (has_answers and stored == CLASSIFY)
        )
    if wanted != CLASSIFY and file.get("kind") != "labels":
        raise ValueError(f'task="{wanted}" needs full labels, so use an ActiveLearner.')
    file.set_task(wanted)


def _holds_measurements(file: File) -> bool:
    """Tell a file that a regressor was trained on, in a release that knew no tasks."""
    if file.get("task") or file.get(SEARCH):
        return False
    values = [event.answer for _, _, event in file.events(0) if event.kind == "answer"]
    values += [value for each in file.rounds(1) for value in file.predictions(each)]
    # A classifier of integers has predicted nothing but integers.
    kinds = {type(value) for value in values if value is not None}
    return float in kinds and kinds <= {int, float}
