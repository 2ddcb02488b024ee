"""The weights of past epochs."""

import pickle
import tempfile
import threading
import weakref
from typing import IO, Any

DEFAULT_MEMORY_LIMIT = 2**30


class Snapshots:
    """A list that keeps `memory_limit` bytes in memory, and the rest in a temporary file.

    The file has no name, so it goes with the process however that ends.
    """

    def __init__(self, memory_limit: int) -> None:
        self._memory_limit = memory_limit
        #: Each snapshot, or its offset in the file, and its size.
        self._entries: list[tuple[Any, int]] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def append(self, weights: Any, n_bytes: int) -> None:
        """Keep `weights`, which nothing may change afterwards."""
        held = sum(size for each, size in self._entries if not isinstance(each, int))
        if held + n_bytes > self._memory_limit:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="querykit-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            pickle.dump(weights, self._file)
            weights = place
        self._entries.append((weights, n_bytes))

    def keep(self, part: slice) -> None:
        """Forget the snapshots outside `part`."""
        self._entries = self._entries[part]

    def last_first(self) -> list[int]:
        """Return the positions in the order of a replay."""
        return [-1, *range(len(self) - 1)]

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, position: int) -> Any:
        weights = self._entries[position][0]
        if self._file is None or not isinstance(weights, int):
            return weights
        with self._lock:
            self._file.seek(weights)
            return pickle.load(self._file)

    def __getstate__(self) -> tuple[int, list[tuple[Any, int]]]:
        # A pickle must stand alone, so it takes in what is on disk.
        return self._memory_limit, [(self[i], size) for i, (_, size) in enumerate(self._entries)]

    def __setstate__(self, state: tuple[int, list[tuple[Any, int]]]) -> None:
        Snapshots.__init__(self, state[0])
        for weights, n_bytes in state[1]:
            self.append(weights, n_bytes)
