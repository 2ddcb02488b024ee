"""The screen of `querykit label`: one row, its likeliest classes, and a line to type on."""

import asyncio
import io
import os
import sys
import textwrap
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.utils import get_cwidth

from querykit.campaign._campaign import Campaign
from querykit.campaign._queue import Queue, Turn, choose_ahead
from querykit.campaign._values import answer_text
from querykit.campaign.connectors._csv import text_of
from querykit.datasets._cells import printable
from querykit.datasets._photos import thumbnail

_LISTED, _LETTERS_SHOWN = 9, 32_000
#: The lines that are neither the row's nor a class's.
_FRAME_LINES = 5


class Keyboard:
    """Shows a campaign's rows one at a time, and stores each answer. This one takes a class."""

    _prompt = "Class: "
    _help = "Tab skip   Ctrl-Z undo   Ctrl-N new class   {}Ctrl-C quit"
    _most_listed = _LISTED

    def __init__(self, campaign: Campaign, by: str, purpose: str, n: int | None) -> None:
        self._campaign, self._queue = campaign, Queue(campaign, by, purpose, n)
        self._turn: Turn | None = None
        #: The highlighted class, which only typing or an arrow key sets, and the first line shown.
        self._place: int | None = None
        self._scroll, self._note, self._drawn = 0, "", ({}, [])  # type: ignore[var-annotated]
        self._input = Buffer(multiline=False, on_text_changed=lambda _: self._highlight_first())

    def run(self) -> None:
        """Go on until the person quits, or no row is open."""
        queue = self._queue
        turn = queue.next()
        if turn is None and not queue.is_finished:
            choose_ahead(self._campaign, queue.purpose)
            turn = queue.next()
        if turn is None:
            return
        self._app = app = self._application()
        self._show(turn)

        def start() -> None:
            loop = asyncio.get_running_loop()

            def on_change() -> None:
                if not loop.is_closed():
                    loop.call_soon_threadsafe(self._guarded, self._resume)

            # After the first screen, which the thread would delay.
            loop.call_later(0.05, queue.start, on_change)

        # Warnings and progress bars would be written across the screen.
        with redirect_stderr(held := io.StringIO()):
            try:
                app.run(pre_run=start)
            finally:
                queue.close()
        print(*dict.fromkeys(held.getvalue().splitlines(True)), sep="", end="", file=sys.stderr)

    def _application(self) -> Application[None]:
        def line(text: Any, style: str = "") -> Window:
            return Window(FormattedTextControl(text), height=1, style=style)

        typed = BufferControl(self._input, [BeforeInput(self._prompt, "bold")])
        parts = [
            line(self._title, "reverse"),
            Window(FormattedTextControl(self._row), wrap_lines=True, height=self._room),
            Window(height=1, char="─"),
            Window(FormattedTextControl(self._choices), height=self._n_listed),
            prompt := Window(typed, height=1),
            line(lambda: printable(self._note), "italic"),
            line(
                self._help.format("Ctrl-O open   " * bool(self._campaign._photos([0]))), "reverse"
            ),
        ]
        return Application(
            Layout(HSplit(parts), prompt),
            key_bindings=self._keys(),
            full_screen=True,
            color_depth=lambda: ColorDepth.from_env() or ColorDepth.DEPTH_8_BIT,
        )

    def _keys(self) -> KeyBindings:
        keys, has_row = KeyBindings(), Condition(lambda: self._turn is not None)
        actions = {
            "enter": self._take_highlighted,
            "tab": lambda: self._answer(None),
            "c-n": self._take_typed,
            "c-o": self._open_photo,
            "up": lambda: self._move(-1),
            "down": lambda: self._move(1),
            "pageup": lambda: self._page(-1),
            "pagedown": lambda: self._page(1),
        }
        for key, action in actions.items():
            keys.add(key, filter=has_row)(lambda _, action=action: self._guarded(action))
        is_key = Condition(lambda: bool(self._number_keys()))
        for digit in "0123456789":
            keys.add(digit, filter=is_key)(lambda event: self._guarded(self._take_key, event.data))
        keys.add("c-z")(lambda _: self._guarded(self._undo))
        for key in ("c-c", "c-d"):
            keys.add(key)(lambda _: self._exit())
        return keys

    def _guarded(self, action: Any, *args: Any) -> None:
        """Let an error end the screen, so that it is reported like any other."""
        try:
            if not self._app.is_done:
                action(*args)
        except Exception as error:  # noqa: BLE001
            self._app.exit(exception=error)

    def _exit(self) -> None:
        if not self._app.is_done:
            self._app.exit()

    # What the keys do

    def _show(self, turn: Turn | None) -> None:
        self._turn, self._scroll, self._input.text, self._place = turn, 0, "", None
        if turn is None and self._queue.is_finished:
            self._exit()
        self._app.invalidate()

    def _resume(self) -> None:
        turn = self._queue.next()
        if self._turn is None and self._app.is_running:
            self._show(turn)
        self._app.invalidate()

    def _answer(self, label: Any, *, is_new: bool = False) -> None:
        assert self._turn is not None
        label = self._queue.answer(self._turn, label, is_new=is_new)
        self._note = "Skipped." if label is None else f"Stored: {self._text(label)}"
        self._show(self._queue.next())

    def _take(self, label: Any, *, is_new: bool = False) -> None:
        """Act on a class that the person has picked."""
        self._answer(label, is_new=is_new)

    def _take_key(self, digit: str) -> None:
        if digit in (keys := self._number_keys()):
            self._take(keys[digit])

    def _take_highlighted(self) -> None:
        if self._place is not None and (matches := self._matches()):
            self._take(matches[self._place])
        elif self._input.text.strip():
            self._note = "No class has that name. Ctrl-N adds it."

    def _take_typed(self) -> None:
        if name := printable(" ".join(self._input.text.split())):
            self._take(name, is_new=True)
        else:
            self._note = "Type the name of the new class first."

    def _undo(self) -> None:
        turn = self._queue.undo()
        self._note = "Taken back." if turn else "There is nothing to undo in this sitting."
        self._show(turn or self._turn)

    def _open_photo(self) -> None:
        assert self._turn is not None
        for photo in self._campaign._photos([self._turn.row]):
            if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
                self._note = f"There is no desktop to open {photo} on."
            else:
                thumbnail(Path(photo), 1600, 1600).show()

    def _highlight_first(self) -> None:
        self._place = 0 if self._input.text.strip() else None

    def _move(self, step: int) -> None:
        self._place = (
            0 if self._place is None else (self._place + step) % max(1, len(self._matches()))
        )

    def _page(self, step: int) -> None:
        last = max(0, len(self._lines()) - self._room())
        self._scroll = min(max(0, self._scroll + step * max(1, self._room() - 1)), last)

    # What is on the screen

    def _text(self, answer: Any) -> str:
        return answer_text(answer, self._campaign._log.task)

    def _line(self, label: Any) -> str:
        return f" {label} "

    def _matches(self) -> list[Any]:
        """Return the classes that have every typed word. Those that begin so come first."""
        typed = self._input.text.casefold().replace("_", " ").strip()
        classes = self._turn.classes if self._turn else ()
        names = {label: str(label).casefold().replace("_", " ") for label in classes}
        found = [label for label, name in names.items() if all(w in name for w in typed.split())]
        return sorted(found, key=lambda c: (names[c] != typed, not names[c].startswith(typed)))

    def _number_keys(self) -> dict[str, Any]:
        """Return the class of each digit. A class that is a number is on no other number's key."""
        classes = list(self._turn.classes) if self._turn and not self._input.text else []
        numbers = {str(label): label for label in classes if str(label).isdecimal()}
        if numbers:
            return numbers if all(len(each) == 1 for each in numbers) else {}
        return dict(zip("123456789", classes, strict=False))

    def _n_listed(self) -> int:
        return max(1, min(_LISTED, len(self._turn.classes) if self._turn else 0))

    def _room(self) -> int:
        return max(1, self._app.output.get_size().rows - _FRAME_LINES - self._n_listed())

    def _title(self) -> str:
        log, queue = self._campaign._log, self._queue
        title = f" {queue.n_labels:,} of {len(log.pool):,} labelled"
        if queue.n_wanted is not None:
            title += f"   {queue.purpose}: {queue.n_done:,} of {queue.n_wanted:,}"
        if self._turn is not None:
            title += f"   id {log.pool.id_of(self._turn.row)}"
            title += (
                "" if self._turn.label is None else f"   so far: {self._text(self._turn.label)}"
            )
            title += queue.findings and f"   {queue.findings}"
            title += "   Page Down for more" * (len(self._lines()) > self._scroll + self._room())
        return printable(title)

    def _choices(self) -> StyleAndTextTuples:
        if self._turn is None:
            return []
        if not self._turn.classes:
            return [("", " There are no classes yet. Type a name, and press Ctrl-N.")]
        keys = {label: digit for digit, label in self._number_keys().items()}
        first, fragments = max(0, (self._place or 0) - self._most_listed + 1), StyleAndTextTuples()
        for place, label in list(enumerate(self._matches()))[first : first + self._most_listed]:
            share = self._turn.classes.get(label)
            style = "reverse" if place == self._place else ""
            fragments += [
                ("bold", f" {keys.get(label, ' ')} "),
                (style, printable(self._line(label))),
            ]
            fragments += [("ansibrightblack", "\n" if share is None else f" {share:.0%}\n")]
        return fragments

    def _row(self) -> StyleAndTextTuples:
        lines = self._lines()[self._scroll : self._scroll + self._room()]
        return [fragment for line in lines for fragment in [*line, ("", "\n")]]

    def _lines(self) -> list[StyleAndTextTuples]:
        if self._turn is None:
            return [[("", "Choosing the next rows…")]]
        size = {"row": self._turn.row, "width": self._app.output.get_size().columns - 1}
        if self._drawn[0] != (size := size | {"height": self._room()}):
            self._drawn = size, self._draw(**size)
        return self._drawn[1]

    def _draw(self, row: int, width: int, height: int) -> list[StyleAndTextTuples]:
        for photo in self._campaign._photos([row]):
            # Each character shows two pixels, one above the other.
            pixels = np.asarray(thumbnail(Path(photo), min(width, 120), min(2 * height, 80)))
            colours = [[bytes(pixel).hex() for pixel in line] for line in pixels]
            pairs = zip(colours[::2], colours[1::2], strict=False)
            return [[(f"#{a} bg:#{b}", "▀") for a, b in zip(*pair, strict=True)] for pair in pairs]
        shown, lines = self._campaign._shown([row], None), []
        for name, (cell,) in shown:
            text = f"{name}: " * (len(shown) > 1) + text_of(cell)[:_LETTERS_SHOWN]
            text = printable(text.replace("\r\n", "\n").expandtabs(4), keep="\n")
            # Chinese letters are twice as wide.
            is_wide = get_cwidth(text[:500]) > 1.2 * len(text[:500])
            for part in text.split("\n"):
                lines += textwrap.wrap(part, max(10, width // (1 + is_wide))) or [""]
        return [[("", line)] for line in lines]
