"""The screens of `querykit label` for a number, and for several labels a row."""

from typing import Any

from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings

from querykit.campaign._campaign import Campaign
from querykit.campaign._file import MULTILABEL, REGRESS
from querykit.campaign._queue import Turn
from querykit.cli._keyboard import Keyboard

#: The entry in the list for a row to which no class applies.
_NONE = frozenset[Any]()
_NONE_TEXT = "none of them"


def keyboard_for(campaign: Campaign, by: str, purpose: str, n: int | None) -> Keyboard:
    """Return the screen for a campaign's task."""
    kinds = {REGRESS: NumberKeyboard, MULTILABEL: LabelsKeyboard}
    return kinds.get(campaign._log.task, Keyboard)(campaign, by, purpose, n)


class NumberKeyboard(Keyboard):
    """Takes a typed number. An arrow key fills in the model's, or the one under review."""

    _prompt = "Number: "
    _help = "Enter store   Tab skip   Ctrl-Z undo   {}Ctrl-C quit"

    def _take_highlighted(self) -> None:
        if not self._input.text.strip():
            self._note = "Type a number first, or press Tab to skip the row."
            return
        try:
            number = self._queue.read(self._input.text)
        except ValueError as error:
            self._note = str(error)
        else:
            self._answer(number)

    def _take_typed(self) -> None:
        self._note = "These rows take numbers, so there are no classes to add."

    def _move(self, step: int) -> None:
        if (number := self._offered()) is not None:
            self._input.text = self._text(number)
            self._input.cursor_position = len(self._input.text)

    def _offered(self) -> Any:
        turn = self._turn
        return turn and (turn.suggestion if turn.label is None else turn.label)

    def _choices(self) -> StyleAndTextTuples:
        if self._turn is None or (number := self._offered()) is None:
            return [("ansibrightblack", " Type a number, such as 3.5 or 3,5.")]
        whose = "The model suggests" if self._turn.label is None else "The label so far is"
        return [("", f" {whose} {self._text(number)}. The down arrow fills it in.")]


class LabelsKeyboard(Keyboard):
    """Lets a person tick any classes, or "none of them", and stores those on Enter."""

    _prompt = "Labels: "
    _help = "1-9/Space tick  Enter store  Tab skip  Ctrl-Z undo  Ctrl-N new  {}Ctrl-C quit"
    _most_listed = Keyboard._most_listed + 1
    _ticked: frozenset[Any] = frozenset()

    def _keys(self) -> KeyBindings:
        keys = super()._keys()
        # After a first letter, a space is part of a name.
        is_key = Condition(lambda: self._turn is not None and not self._input.text)
        keys.add(" ", filter=is_key)(lambda _: self._guarded(self._tick_highlighted))
        return keys

    def _show(self, turn: Turn | None) -> None:
        label = turn and turn.label
        self._ticked = frozenset() if label is None else frozenset(label or [_NONE])
        super()._show(turn)

    def _take(self, label: Any, *, is_new: bool = False) -> None:
        assert self._turn is not None
        if is_new:
            label = self._queue.add_class(label)
            self._turn.classes.setdefault(label, None)
            self._ticked -= {label}
        others = self._ticked & {_NONE} if label == _NONE else self._ticked - {_NONE}
        self._ticked, self._input.text = others ^ {label}, ""
        self._note = f"Ticked: {self._text(self._ticked - {_NONE})}" if self._ticked else ""

    def _tick_highlighted(self) -> None:
        super()._take_highlighted()

    def _take_highlighted(self) -> None:
        if self._input.text.strip():
            self._tick_highlighted()
        elif self._ticked:
            self._answer(self._ticked - {_NONE})
        else:
            self._note = f'Tick some classes or "{_NONE_TEXT}" first, or press Tab to skip the row.'

    def _matches(self) -> list[Any]:
        found, typed = super()._matches(), self._input.text.casefold().strip()
        return found + [_NONE] * _NONE_TEXT.startswith(typed) if typed else [_NONE, *found]

    def _number_keys(self) -> dict[str, Any]:
        keys = super()._number_keys()
        return {"0": _NONE} | keys if keys else {}

    def _n_listed(self) -> int:
        return super()._n_listed() + 1

    def _line(self, label: Any) -> str:
        mark = "x" if label in self._ticked else " "
        return f" [{mark}] {f'({_NONE_TEXT})' if label == _NONE else label} "
