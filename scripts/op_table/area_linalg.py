"""Factorisations and solves. Vectors whose phases are free are compared through products that cancel them."""

from typing import Any

import numpy as np
import scipy.linalg
from numpy import linalg

from rows import Array, complexes, f32, f64, i32, integers, reals, row


def adjoint(a: Array) -> Array:
    return np.conj(a.mT)


def definite(a: Array) -> Any:
    return a @ adjoint(a) + np.eye(a.shape[-1])


def lu(a: Array) -> tuple[Array, Array, Array]:
    inverse_rows, lower, upper = scipy.linalg.lu(a, p_indices=True)
    return np.argsort(inverse_rows), lower, upper


def reflectors(a: Array) -> tuple[Array, Array]:
    transposed, scales = linalg.qr(a, "raw")
    return transposed.T, scales


def eigh(a: Array) -> tuple[Array, Array]:
    values, vectors = linalg.eigh((a + adjoint(a)) / 2)
    return values, vectors * np.conj(vectors[..., :1, :])


def eig(a: Array) -> tuple[Array, Array]:
    values, vectors = (part.astype(np.complex128) for part in linalg.eig(a))
    order = np.argsort(values.real + values.imag)
    return values[order], (vectors * np.conj(vectors[:1]))[:, order]


def svd(a: Array) -> tuple[Array, Array, Array]:
    u, s, vh = linalg.svd(a, full_matrices=False)
    return u * vh[..., :1].mT, s, vh * u[..., :1, :].mT


def solve_triangles(a: Array, b: Array) -> list[Array]:
    solve = scipy.linalg.solve_triangular
    return [solve(a, b, lower=lower, unit_diagonal=unit) for unit in (False, True) for lower in (True, False)]


ROWS = [
    row("cholesky", lambda a: linalg.cholesky(definite(a)), reals(2, 3, 3)),
    row("complex cholesky", lambda a: linalg.cholesky(definite(a), upper=True), complexes(3, 3)),
    row("lu", lu, reals(2, 3, 3)),
    row("tall and wide lu", lambda a: lu(a) + lu(a.T), complexes(4, 2)),
    row("singular lu", lu, f64([0, 1, 2], [0, 2, 4], [0, 4, 1])),
    row("qr", linalg.qr, reals(2, 3, 3)),
    row("tall and wide qr", lambda a: linalg.qr(a) + linalg.qr(a.T), complexes(3, 2)),
    row("qr_full", lambda a: linalg.qr(a, "complete"), reals(4, 2)),
    row("reflectors", reflectors, reals(3, 3)),
    row("tall and wide reflectors", lambda a: reflectors(a) + reflectors(a.T), complexes(3, 2)),
    row("eigh", eigh, reals(2, 3, 3)),
    row("complex eigh", eigh, complexes(3, 3)),
    row("eigvalsh", lambda a: eigh(a)[0], complexes(3, 3)),
    row("eig", eig, f64([0.3, -1.7, 0.2], [1.1, 0.4, -0.6], [0.7, 0.1, 1.9])),
    row("complex eig", eig, complexes(3, 3)),
    row("eigvals", lambda a: eig(a)[0], reals(3, 3)),
    row("svd", svd, reals(2, 3, 3)),
    row("tall and wide svd", lambda a: svd(a) + svd(a.T), complexes(3, 2)),
    row("svd_full", lambda a: [abs(factor) for factor in linalg.svd(a)], reals(3, 2)),
    row("svdvals", linalg.svdvals, reals(2, 2, 4)),
    row("solve", linalg.solve, reals(2, 1, 3, 3), reals(2, 3, 2)),
    row("solve for a vector", linalg.solve, complexes(2, 2, 2), reals(2)),
    row("solve integers", lambda a, b: linalg.solve(a, b).astype(np.float32), i32([1, 2], [4, 4]), integers(2)),
    row("solve_triangular", solve_triangles, complexes(3, 3), complexes(3, 2)),
    row("cholesky_solve", lambda a, b: linalg.solve(np.tril(a) @ adjoint(np.tril(a)), b), complexes(2, 2), reals(2)),
    row("lstsq", lambda a, b: (linalg.lstsq(a, b)[0], linalg.lstsq(a.T, b[:2, 0])[0]), reals(4, 2), reals(4, 2)),
    row("inv", lambda a: (linalg.inv(a), linalg.matrix_power(a, -3)), complexes(2, 2)),
    row("inv in f32", linalg.inv, f32([1, 4, 0], [2, 1, 1], [0, 1, 3])),
    row("pinv", lambda a: (linalg.pinv(a), linalg.pinv(a.mT)), complexes(2, 3, 2)),
    row("pinv of low rank", lambda a, b: linalg.pinv(a @ b, rtol=1e-9), reals(4, 2), reals(2, 3)),
    row("pinv of the identity", linalg.pinv, np.eye(3)),
    row("det", linalg.det, reals(2, 3, 3)),
    row("complex det", linalg.det, complexes(3, 3)),
    row("slogdet", linalg.slogdet, reals(3, 3, 3)),
    row("complex slogdet", linalg.slogdet, complexes(3, 3)),
    row("singular slogdet", linalg.slogdet, f64([1, 2], [2, 4])),
    row(
        "matrix_rank",
        lambda a, rtol: (linalg.matrix_rank(a), linalg.matrix_rank(a, rtol=rtol)),
        f64([[1, 2, 3], [2, 4, 6]], [[1, 0, 0], [0, 0.1, 0]], [[0, 0, 0], [0, 0, 0]]),
        f64(0.01, 0.2, 0),
    ),
    row("matrix_norm", lambda a: [linalg.matrix_norm(a, ord=p) for p in ("nuc", 2, -2)], complexes(2, 3)),
]
