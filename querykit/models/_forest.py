"""Extra trees for numbers, each of which leaves out a few rows so that it can be judged on them."""

import numpy as np
from scipy import sparse
from sklearn.tree import ExtraTreeRegressor

from querykit._inputs.types import Array
from querykit.selection._features import Matrix

#: A bootstrap would leave out a third of the rows, which few labels cannot spare.
_FOLDS, _ROUNDS = 6, 12
#: Of more columns than this, each split tries only some.
_ALL_COLUMNS = 30


class Forest:
    """Trees that are grown on `targets`, which have a column for each output."""

    def __init__(self, rows: Matrix, targets: Array, seed: int) -> None:
        rng, rows, (m, width) = np.random.RandomState(seed), _single(rows), rows.shape
        n_tried = min(width, max(_ALL_COLUMNS, width // 3))
        #: Each row's prediction by the trees that did not see it.
        self.held_out = np.zeros(targets.shape)
        self._trees = []
        for _ in range(_ROUNDS):
            folds = rng.permutation(m) % _FOLDS
            for is_out in (folds == fold for fold in range(_FOLDS)):
                tree = ExtraTreeRegressor(max_features=n_tried, random_state=rng)
                self._trees.append(tree.fit(rows[~is_out], targets[~is_out]))
                self.held_out[is_out] += (
                    tree.predict(rows[is_out]).reshape(is_out.sum(), -1) / _ROUNDS
                )

    def predict(self, rows: Matrix) -> tuple[Array, Array]:
        """Return the mean and the variance of the trees' predictions."""
        rows, total, squares = _single(rows), 0.0, 0.0
        for tree in self._trees:
            values = tree.predict(rows, check_input=False).reshape(rows.shape[0], -1)
            total, squares = total + values, squares + values**2
        mean = np.divide(total, len(self._trees))
        return mean, (squares / len(self._trees) - mean**2).clip(min=0)


def _single(rows: Matrix) -> Matrix:
    if not sparse.issparse(rows):
        return np.ascontiguousarray(rows, np.float32)
    parts = (
        rows.data.astype(np.float32),
        rows.indices.astype(np.int32),
        rows.indptr.astype(np.int32),
    )
    return sparse.csr_array(parts, rows.shape)
