"""Products, diagonals and norms."""

import numpy as np
from numpy import linalg

from rows import complexes, integers, reals, row

ROWS = [
    row("matmul", lambda a, b, v: (a @ b, a @ v, v @ b), reals(2, 1, 2, 3), reals(2, 3, 1), reals(3)),
    row("complex matmul", lambda a, b: a.conj().T @ b, complexes(3, 2), complexes(3, 2)),
    row("tensordot", lambda a, b: [np.tensordot(a, b, count) for count in (0, 1, 2)], reals(3, 2, 2), reals(2, 2)),
    row("tensordot_axes", lambda a, b: np.tensordot(a, b, ((2, 0), (0, 1))), reals(3, 1, 2), reals(2, 3, 2)),
    row("vecdot", lambda a, b: (a.conj() * b).sum(-2), complexes(2, 3, 1), complexes(3, 2)),
    row("cross", lambda a, b: linalg.cross(a, b, axis=0), reals(3, 2), reals(3, 1)),
    row("outer", np.outer, reals(2), complexes(3)),
    row("diagonal", lambda a: [linalg.diagonal(a, offset=offset) for offset in range(-3, 5)], reals(2, 2, 3)),
    row("trace", lambda a: [linalg.trace(a, offset=offset) for offset in (-1, 0, 9)], integers(2, 3, 2)),
    row("matrix_power", lambda a: [linalg.matrix_power(a, n) for n in (0, 1, 6)], integers(2, 2, 2)),
    row(
        "vector_norm",
        lambda z: [linalg.vector_norm(z, ord=p, axis=1) for p in (0, 1, 2, 3, 0.5, -1, np.inf, -np.inf)],
        complexes(2, 3),
    ),
    row("matrix_norm", lambda a: [linalg.matrix_norm(a, ord=p) for p in ("fro", 1, -1, np.inf, -np.inf)], reals(2, 3)),
]
