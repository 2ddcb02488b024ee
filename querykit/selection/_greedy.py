"""Greedy sampling for regression: the row that is far from all others in input and in output."""

import numpy as np
from scipy import sparse

from querykit._inputs.blocks import Advance, blocks, ignore
from querykit._inputs.types import Array, Indices, Scores
from querykit.selection._features import Matrix, products, squared_norms, stacked
from querykit.selection._ranking import highest

_SHORTLIST = 1024
_TABLE_NUMBERS = 65_536
_CENTRES_PER_PASS = 32
_CHOSEN = -1.0


def farthest_in_all(
    spaces: list[tuple[Matrix, Matrix]], k: int, advance: Advance = ignore
) -> tuple[Indices, Scores]:
    """Return `k` rows, each with the highest least product of distances to an earlier one.

    Each of the `spaces` holds the pool's rows and the labelled rows. Products only fall as rows
    are chosen, so a row that is below those of a shortlist need not meet the other centres.
    """
    centres = [labeled for _, labeled in spaces]
    pools = [pool for pool, _ in spaces]
    n = pools[0].shape[0]
    bounds, n_met = np.full(n, np.inf), np.zeros(n, np.intp)
    origins = [None if sparse.issparse(pool) else np.median(c, axis=0) for pool, c in spaces]

    def read(rows: list[Matrix], at: Indices | slice) -> list[tuple[Matrix, Array]]:
        parts = (each[at].astype(np.float64) for each in rows)
        shifted = [p if o is None else p - o for p, o in zip(parts, origins, strict=True)]
        return [(part, _norms(part)) for part in shifted]

    def meet(rows: Indices, start: int, stop: int) -> None:
        some = read(centres, slice(start, stop))
        for block in blocks(len(rows), _TABLE_NUMBERS // (stop - start)):
            at = rows[block]
            bounds[at] = np.minimum(bounds[at], _table(some, read(pools, at)).min(axis=0))
        n_met[rows] = np.maximum(n_met[rows], stop)

    def refresh(rows: Indices, floor: float) -> None:
        """Make the bounds of some rows exact, but give up on each that falls below `floor`."""
        start, n_centres = int(n_met[rows].min(initial=centres[0].shape[0])), centres[0].shape[0]
        while start < n_centres and len(rows):
            stop = min(n_centres, start + max(_CENTRES_PER_PASS, min(start, 1024)))
            meet(rows[n_met[rows] < stop], start, stop)
            rows, start = rows[bounds[rows] >= floor], stop

    picks: list[int] = []
    found: list[float] = []
    meet(np.arange(n), 0, min(_CENTRES_PER_PASS, centres[0].shape[0]))
    while len(picks) < k:
        size = min(n, _SHORTLIST)
        refresh(probe := highest(bounds, size), 0)
        floor = max(0.0, float(np.median(bounds[probe])))
        refresh(np.flatnonzero(bounds >= floor), floor)
        ranked = highest(bounds, size)
        ranked = ranked[bounds[ranked] >= floor]
        # No outsider ranks above the last insider as it stands now.
        limit, rows, n_before = (bounds[ranked[-1]], -ranked[-1]), np.sort(ranked), len(picks)
        points, nearest = read(pools, rows), bounds[rows]
        while len(picks) < k and (nearest[best := int(nearest.argmax())], -rows[best]) >= limit:
            picks.append(int(rows[best]))
            found.append(nearest[best])
            one = [(part[[best]], norms[[best]]) for part, norms in points]
            np.minimum(nearest, _table(one, points)[0], out=nearest)
            nearest[best] = _CHOSEN
        bounds[rows], new = nearest, np.array(picks[n_before:])
        centres = [stacked(old, pool[new]) for old, pool in zip(centres, pools, strict=True)]
        n_met[rows] = centres[0].shape[0]
        advance(len(new))
    return np.array(picks, np.intp), np.sqrt(found)


def _norms(rows: Matrix) -> Array:
    return squared_norms(rows) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def _table(centres: list[tuple[Matrix, Array]], rows: list[tuple[Matrix, Array]]) -> Array:
    """Return the products of the squared distances, with a row for each centre."""
    total = np.zeros(0)
    for (a, a_norms), (b, b_norms) in zip(centres, rows, strict=True):
        if a.shape[1] == 1 and not sparse.issparse(a):
            table = np.square(a - b.T)
        else:
            # A little less than the norms, so that rounding leaves a copy at 0.
            table = products(-2 * a, b)
            table += (1 - 1e-13) * a_norms[:, None]
            table += (1 - 1e-13) * b_norms
            np.maximum(table, 0, out=table)
        total = np.multiply(total, table, out=table) if total.size else table
    return total
