"""Tell labels that were read as classes, and that look like numbers or like several labels."""

import numpy as np

from querykit._inputs.errors import logger
from querykit._inputs.targets import look_measured
from querykit.datasets._header import fold
from querykit.datasets._numbers import readings

#: Fewer whole numbers than this pass for classes, however far apart they are.
_MANY_NUMBERS = 10


def measurements_in(cells: list[str]) -> tuple[int, bool]:
    """Count the different numbers, if all labels are numbers and more varied than most classes.

    Also tell whether they are plainly measurements, and not perhaps the codes of many classes.
    """
    found = {cell: list(readings(cell).values()) for cell in set(cells)}
    if not cells or not all(found.values()):
        return 0, False
    numbers = {each[0] for each in found.values()}
    n, is_varied = len(numbers), len(numbers) > min(len(cells) / 2, 5 * _MANY_NUMBERS)
    if not all(number.is_integer() for number in numbers):
        return n * is_varied, n > len(cells) / 2
    if n < _MANY_NUMBERS:
        return 0, False
    if look_measured(np.array([found[cell][0] for cell in cells])):
        return n, n > len(cells) / 2
    has_gaps = max(numbers) - min(numbers) >= n
    return n * (is_varied and has_gaps), False


def are_sets(cells: list[str]) -> bool:
    """Tell labels with semicolons between names that other labels have in another place.

    Classes such as "bank; card" and "bank; loan" keep each name in one place.
    """
    lists = [[fold(name) for name in cell.split(";")] for cell in set(cells)]
    places = {(name, place) for names in lists for place, name in enumerate(names)}
    alone = {names[0] for names in lists if len(names) == 1}
    has_moved = len({name for name, _ in places}) < len(places)
    return has_moved or any(len(names) > 1 and names[0] in alone for names in lists)


def warn_of_other_task(cells: list[str], where: object) -> None:
    """Name the task that a table's labels seem to be meant for."""
    if measurements_in(cells)[0]:
        what, example, task = "numbers to predict", cells[0], "regress"
    elif are_sets(cells):
        what, example, task = "several labels", next(c for c in cells if ";" in c), "multilabel"
    else:
        return
    logger.warning(
        "%s: labels such as %r are read as %d classes, one for each row. If they are %s, set "
        'task="%s" beside the path. If they are classes, set task="classify".',
        *(where, example, len(set(cells)), what, task),
    )
