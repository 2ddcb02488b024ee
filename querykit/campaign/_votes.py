"""What several people have answered to one question, and how well they agree."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from statistics import median, variance
from typing import Any

from querykit.campaign._file import CLASSIFY, MULTILABEL, REGRESS

#: Each person's answer, the latest last. None stands for whoever gave no name.
ByPerson = Mapping[str | None, Any]


@dataclass(frozen=True, slots=True)
class Votes:
    """The answers to one question."""

    #: The answers that count, which are those since the question was last settled.
    standing: ByPerson = field(default_factory=dict)
    #: Everyone's own answer, which a settlement neither adds to nor overrules.
    opinions: ByPerson = field(default_factory=dict)
    #: Whoever settled it, if anyone did.
    settled_by: tuple[str | None, ...] = ()
    task: str = CLASSIFY

    @property
    def answer(self) -> Any:
        """The settled answer, else the majority's, else the latest of those that tie.

        Of several labels, each is decided in that way by itself. Of numbers, the median counts.
        """
        if self.settled_by:
            return self.standing[self.settled_by[0]]
        answers = list(self.standing.values())
        if len(answers) > 1 and self.task == REGRESS:
            return median(answers)
        if len(answers) > 1 and self.task == MULTILABEL:
            counts, half = Counter(name for each in answers for name in each), len(answers) / 2
            return frozenset(n for n in counts if counts[n] + (n in answers[-1]) / 2 > half)
        return max(reversed(answers), key=answers.count, default=None)

    @property
    def is_conflict(self) -> bool:
        return len(set(self.standing.values())) > 1

    def with_answer(self, person: str | None, answer: Any, *, settles: bool) -> "Votes":
        if settles:
            return Votes({person: answer}, self.opinions, (person,), self.task)
        standing, opinions = (_without(each, person) for each in (self.standing, self.opinions))
        own = {person: answer}
        return replace(self, standing=standing | own, opinions=opinions | own)

    def without(self, person: str | None) -> "Votes":
        standing, opinions = (_without(each, person) for each in (self.standing, self.opinions))
        if person in self.settled_by:
            return Votes(opinions, opinions, task=self.task)
        return replace(self, standing=standing, opinions=opinions)

    def renamed(self, old: Any, new: Any) -> "Votes":
        standing, opinions = (
            {person: with_new_name(answer, old, new) for person, answer in each.items()}
            for each in (self.standing, self.opinions)
        )
        return replace(self, standing=standing, opinions=opinions)


def with_new_name(answer: Any, old: Any, new: Any) -> Any:
    """Return a class, or a set of classes, after one was renamed."""
    if isinstance(answer, frozenset):
        return answer - {old} | {new} if old in answer else answer
    return new if answer == old else answer


def _without(answers: ByPerson, person: str | None) -> dict[str | None, Any]:
    return {other: answer for other, answer in answers.items() if other != person}


def agreement(votes: Iterable[Votes]) -> tuple[float | None, int]:
    """Return Krippendorff's alpha, and the number of questions that it rests on.

    Two numbers differ by their squared distance, and two sets by the classes that only one has.
    """
    shared = [each for each in votes if len(each.opinions) > 1]
    units = [list(each.opinions.values()) for each in shared]
    every = [answer for unit in units for answer in unit]

    def disagreement(answers: list[Any]) -> float:
        """Sum the differences of all pairs, over one less than the number of answers."""
        n, task = len(answers), shared[0].task
        if task == REGRESS:
            return float(2 * n * variance(answers))
        names = chain(*answers) if task == MULTILABEL else answers
        return sum(count * (n - count) for count in Counter(names).values()) / (n - 1)

    # With one answer throughout, agreement cannot be told from chance.
    alpha = 1 - sum(map(disagreement, units)) / disagreement(every) if len({*every}) > 1 else None
    return alpha, len(units)
