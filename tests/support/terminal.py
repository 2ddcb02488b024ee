"""A command in a pseudo-terminal, and the screen that a person would see."""

import re
import shlex
import signal
import time

import pexpect
import pyte
from tickets import QUERYKIT


class Terminal:
    def __init__(self, arguments, rows=24, columns=100):
        self.screen = pyte.Screen(columns, rows)
        self.screen.write_process_input = self.send
        self._stream = pyte.ByteStream(self.screen)
        words = [*QUERYKIT[1:], *shlex.split(arguments)]
        self.child = pexpect.spawn(QUERYKIT[0], words, dimensions=(rows, columns))
        self.child.delaybeforesend = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill(signal.SIGKILL)
        self.child.wait()
        self.child.close()

    @property
    def lines(self):
        return [line.rstrip() for line in self.screen.display]

    @property
    def text(self):
        return "\n".join(self.lines)

    def send(self, keys):
        self.child.send(keys)

    def wait_for(self, pattern, seconds=120):
        """Read until the screen matches, and nothing more is on its way."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                self._stream.feed(self.child.read_nonblocking(10**6, 0.01))
            except (pexpect.TIMEOUT, pexpect.EOF) as pause:
                if found := re.search(pattern, self.text):
                    return found
                if isinstance(pause, pexpect.EOF):
                    break
        raise AssertionError(f"{pattern!r} is not on the screen:\n{self.text}")

    def wait_for_row(self, n_labels):
        """Return the id of the row that is shown once there are so many labels."""
        return self.wait_for(
            rf"(?s)^ {n_labels:,} of \S+ labelled   id (\S+).*(?:Class|Number|Labels): *\n.*quit"
        )[1]

    def choices(self):
        return re.findall(r"(?m)^ \d  (\S+)", self.text)

    def quit(self):
        self.send("\x03")
        self.wait_for(" pending, ")
        self.child.expect(pexpect.EOF, timeout=60)
        self.child.close()
        assert self.child.exitstatus == 0
        return self.text
