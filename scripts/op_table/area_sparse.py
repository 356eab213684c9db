"""SciPy's sparse matrices."""

from typing import Any

import numpy as np
from scipy import sparse

from rows import Array, complexes, f64, i32, integers, reals, row

# Out of order, with a repeat, an empty row, and one that is long enough to be padded.
PLACES = [(3, 2), (0, 19), (3, 2), (0, 4), *((2, column) for column in range(1, 18))]
COUNT = len(PLACES)


def matrix(values: Array) -> Any:
    """A matrix of (4, 20) with these values."""
    return sparse.coo_array((values, np.array(PLACES, np.int32).T), (4, 20)).tocsr()


def sampled(left: Array, right: Array) -> Array:
    """The entries of a product at the places."""
    return np.where(matrix(np.ones(COUNT)).toarray(), left @ right.T, 0)


def parts(compressed: Any) -> list[Array]:
    """The three arrays of compressed rows, in their usual order."""
    compressed.sum_duplicates()
    return [compressed.indptr, compressed.indices, compressed.data]


ROWS = [
    row("to dense", lambda values: matrix(values).toarray(), reals(COUNT)),
    row("to csr", lambda values: parts(matrix(values)), reals(COUNT)),
    row("to coo", lambda values: [*(coo := matrix(values).tocoo()).coords, coo.data], reals(COUNT)),
    row("from csr", lambda v: sparse.csr_array((v, [2, 0, 2, 1], [0, 3, 3, 4]), (3, 3)).toarray(), reals(4)),
    row("from dense", lambda x: parts(sparse.csr_array(x)), i32([0, 2, 0], [3, 0, -1])),
    row("times a vector", lambda values, x: matrix(values) @ x, reals(COUNT), reals(20)),
    row("times a matrix", lambda values, x: matrix(values) @ x, reals(COUNT), reals(20, 3)),
    row("times integers", lambda values, x: matrix(values) @ x, integers(COUNT), integers(20, 2)),
    row("times complex numbers", lambda values, x: matrix(values) @ x, complexes(COUNT), reals(20)),
    row("times what it does not read", lambda v, x: matrix(v) @ x, reals(COUNT), f64(np.nan, *range(18), np.inf)),
    row("transposed", lambda values, x: matrix(values).T @ x, reals(COUNT), reals(4, 2)),
    row("sampled", sampled, reals(4, 2), reals(20, 2)),
    row("times sparse", lambda a, b: parts(matrix(a) @ matrix(b).T), reals(COUNT), reals(COUNT)),
    row("plus", lambda a, b: parts(matrix(a) + sparse.eye_array(4, 20).multiply(b[:, None])), reals(COUNT), reals(4)),
]
