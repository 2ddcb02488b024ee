"""Work through rows in blocks: here, on threads or on Dask's workers.

Bad rows are reported by their place in the whole.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from querykit._inputs.errors import BadRowsError
from querykit._inputs.params import check_fits, memory_limit
from querykit._inputs.rows import indexable, is_partitioned, n_rows, row_width, take
from querykit._inputs.types import Array, Rows

T = TypeVar("T")
#: Hears how many more rows are done, for a progress bar.
Advance: TypeAlias = Callable[[int], object]
_STEP = 1024
_LARGEST = 65_536
# A chunk of a trajectory holds a number for each row and epoch.
_LARGEST_FOR_TRAJECTORY = 16_384
# Large rows, such as images, come in smaller chunks.
_MOST_VALUES = 2**24
_QUIET_SECONDS = 1

#: A function of a model and a chunk of rows.
Read: TypeAlias = Callable[[Any, Rows], Array]


def ignore(count: int) -> None:
    """Show no progress."""


def blocks(n_rows: int, size: int) -> list[slice]:
    """Cut ``range(n_rows)`` into slices of at most `size` rows."""
    size = max(1, size)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def attempt(function: Callable[[slice], T], block: slice) -> T | BadRowsError:
    """Return what `function` does, or its bad rows by their place in the whole."""
    try:
        return function(block)
    except BadRowsError as error:
        return error.at(error.rows + block.start)


def each_block(function: Callable[[slice], Array], n_rows: int, size: int) -> Iterator[Array]:
    """Yield what `function` returns for each block."""
    return without_errors(map(partial(attempt, function), blocks(n_rows, size) or [slice(0, 0)]))


def without_errors(results: Iterable[T | BadRowsError]) -> Iterator[T]:
    """Yield the results of :func:`attempt`. Bad rows are reported together, after the last."""
    errors = []
    for result in results:
        if isinstance(result, BadRowsError):
            errors.append(result)
        elif not errors:
            yield result
    if errors:
        alike = [error.rows for error in errors if error.problem == errors[0].problem]
        raise errors[0].at(np.concatenate(alike))


def join(parts: Iterable[Array]) -> Array:
    """Stack dense or sparse blocks of rows."""
    first, *others = parts
    stack = sparse.vstack if sparse.issparse(first) else np.concatenate
    return cast(Array, stack([first, *others])) if others else first


def fill(parts: Iterator[Array], n_rows: int) -> Array:
    """Do :func:`join` for blocks of `n_rows` in all, without holding dense ones twice."""
    first = next(parts)
    if sparse.issparse(first) or first.shape[:1] in ((), (n_rows,)):
        return join([first, *parts])
    whole, start = np.empty_like(first, shape=(n_rows, *first.shape[1:]), subok=False), 0
    for part in chain([first], parts):
        if part.shape[1:] != whole.shape[1:]:
            raise ValueError(
                f"Each row must give one shape, and blocks of rows gave {whole.shape[1:]} and "
                f"{part.shape[1:]}. Make the features independent of the rows beside them."
            )
        whole = whole.astype(np.result_type(whole, part), copy=False)
        whole[start : start + len(part)] = part
        start += len(part)
    return whole[:start]


def map_blocks(function: Callable[[slice], Array], n_rows: int, size: int) -> Array:
    """Join what `function` returns for each block."""
    if n_rows <= size:
        return function(slice(0, n_rows))
    return join(each_block(function, n_rows, size))


@contextmanager
def progress_bar(task: str, total: int, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    """Yield a function to tell of rows done. `wanted` None is a bar on a terminal, after a wait."""
    is_terminal = wanted is None and sys.stderr is not None and sys.stderr.isatty()
    if not (wanted or is_terminal):
        yield lambda count: None
        return
    # Imported late, since in a notebook without widgets the import warns.
    from tqdm.auto import tqdm

    delay = _QUIET_SECONDS if is_terminal else 0
    with tqdm(desc=task, total=total, unit=" rows", delay=delay, leave=not delay) as bar:
        yield bar.update


@dataclass(frozen=True)
class Chunks:
    """How a strategy works through a pool.

    Where the chunks are cut depends on the pool's shape alone. A model's last bit changes with
    the shape of its input, so any setting or container that moved the cuts would reorder tied rows.
    """

    reads_trajectory: bool
    n_jobs: int | None
    #: None shows a bar on a terminal, once a step has taken a while.
    progress: bool | None
    #: How many labels the model scores for each row, where a row may have several.
    n_labels: int = 1

    def bar(self, task: str, total: int) -> AbstractContextManager[Callable[[int], object]]:
        return progress_bar(task, total, self.progress)

    def cuts(self, X: Rows) -> list[slice]:
        """Return the chunks of `X`."""
        n = n_rows(X)
        largest, fewest = (_LARGEST_FOR_TRAJECTORY, 4) if self.reads_trajectory else (_LARGEST, 8)
        n_outputs = self.n_labels * (32 if self.reads_trajectory else 4)
        largest = min(largest, _MOST_VALUES // max(1, row_width(X), n_outputs))
        return blocks(n, min(largest, _STEP * math.ceil(n / fewest / _STEP))) or [slice(0, 0)]

    def visit(
        self,
        work: Callable[[Any, Rows, slice], T],
        model: Any,
        X: Rows,
        task: str,
        only: list[slice] | None = None,
    ) -> Iterator[T]:
        """Yield ``work(model, rows, chunk)`` for each of the :meth:`cuts`, or `only` for some.

        For a Dask pool, `work` runs on the workers, and nothing comes back but its results.
        """
        X = indexable(X)
        todo = self.cuts(X) if only is None else only
        is_spread = is_partitioned(X)
        is_threaded = self.n_jobs not in (None, 1) and len(todo) > 1
        with (
            model.scoring(is_threaded or is_spread) as scorer,
            self.bar(task, sum(chunk.stop - chunk.start for chunk in todo)) as advance,
        ):

            def here(chunk: slice) -> Any:
                return attempt(lambda at: work(scorer, take(X, at), at), chunk)

            if is_spread:
                results = _on_workers(partial(work, scorer), X, todo)
            else:
                results = self._on_threads(here, todo) if is_threaded else map(here, todo)

            def counted() -> Iterator[Any]:
                for result, chunk in zip(results, todo, strict=True):
                    advance(chunk.stop - chunk.start)
                    yield result

            yield from without_errors(counted())

    def map(self, read: Read, model: Any, X: Rows, task: str) -> Array:
        """Join what `read` returns for each chunk of `X`, unless the first shows it cannot fit."""
        X = indexable(X)
        n = n_rows(X)
        return fill(self.visit(partial(_kept, read, n, memory_limit(), task), model, X, task), n)

    def _on_threads(self, work: Callable[[slice], Any], todo: list[slice]) -> Iterator[Any]:
        # Each of our threads would otherwise start a BLAS thread per core.
        with threadpool_limits(1, user_api="blas"):
            threads = Parallel(n_jobs=self.n_jobs, backend="threading", return_as="generator")
            yield from threads(delayed(work)(chunk) for chunk in todo)


def _on_workers(work: Callable[[Rows, slice], Any], X: Rows, todo: list[slice]) -> Iterator[Any]:
    # scikit-learn's settings belong to the thread that made them.
    settings = get_config()

    def there(rows: Rows, chunk: slice) -> Any:
        with config_context(**settings):
            return attempt(partial(work, rows), chunk)

    # Without a cluster, the workers are threads of this process.
    with threadpool_limits(1, user_api="blas"):
        yield from X.apply(there, todo)


def _kept(
    read: Read, n: int, limit: float, task: str, model: Any, rows: Rows, chunk: slice
) -> Array:
    """Return what `read` does, if as much for all `n` rows fits in the asking machine's `limit`."""
    part, size = read(model, rows), chunk.stop - chunk.start
    if size < n and not sparse.issparse(part):
        check_fits(
            part.nbytes / size * n,
            f"{task} keeps {part.nbytes // size:,} bytes for each of {n:,} rows",
            "Query a random sample of the pool, or use TopRank with a built-in measure, which "
            "keeps only the best rows.",
            limit,
        )
        if not part.flags.forc:
            # A view of some columns would keep all the rows' other values in memory.
            return part.copy(order="K")
    return part
