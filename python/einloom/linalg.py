"""Linear algebra. The last two axes hold the matrices, and one that has no answer gives NaNs or infinities."""

from typing import Literal, NamedTuple

from ._array import Array, Axes, DTypeLike
from ._core import apply, is_tracing
from ._creation import viewed
from ._dtypes import finfo, result_type
from ._layouts import Layout
from ._products import matmul, matrix_transpose, tensordot, vecdot
from ._statistics import sum
from ._writes import read_only, view

__all__ = [
    "cholesky", "cholesky_solve", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "lu", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet",
    "solve", "solve_triangular", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _mirrored(x: Array, upper: bool = False) -> Array:
    """The Hermitian matrices that have one triangle of `x`."""
    x = viewed(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        return x
    is_read = apply("triu" if upper else "tril", apply("broadcast_to", True, x.shape[-2:]), 0)
    return apply("select", is_read, x, apply("conj", x.mT))


def cholesky(x: Array, /, *, upper: bool = False) -> Array:
    """The triangular factor of a Hermitian matrix, of which only that triangle is read."""
    return apply("cholesky_upper" if upper else "cholesky", _mirrored(x, upper))


def cholesky_solve(lower: Array, b: Array, /) -> Array:
    """As `solve`, given the lower triangle that `cholesky` made of the matrix."""
    return apply("cholesky_solve", lower, b)


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross products of vectors of three along `axis`."""
    return apply("cross", x1, x2, axis)


def det(x: Array, /) -> Array:
    """The determinant."""
    return apply("det", x)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """A read-only view of a diagonal of each matrix."""

    def place(layout: Layout, result: Array) -> Layout:
        corner = layout.indexed([..., slice(max(-offset, 0), None), slice(max(offset, 0), None)])
        return read_only(corner.merged([*range(result.ndim), result.ndim - 1], range(result.ndim)), "a diagonal")

    return view(x, lambda x: apply("diagonal", x, offset), place)


def eig(x: Array, /) -> EigResult:
    """The eigenvalues, in no set order, and eigenvectors in the matching columns. Both are complex."""
    return EigResult(*apply("eig", x))


def eigh(x: Array, /) -> EigResult:
    """From the lower triangle of a Hermitian matrix, its ascending eigenvalues, and eigenvectors in the columns."""
    return EigResult(*apply("eigh", _mirrored(x)))


def eigvals(x: Array, /) -> Array:
    """The eigenvalues of `eig`, for less work."""
    return apply("eigvals", x)


def eigvalsh(x: Array, /) -> Array:
    """The eigenvalues of `eigh`, for less work."""
    return apply("eigvalsh", _mirrored(x))


def inv(x: Array, /) -> Array:
    """The inverse."""
    return apply("inv", x)


def lstsq(a: Array, b: Array, /, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that brings `a @ x` closest to `b`, the residuals, and the rank and singular values of `a`.

    The residuals are the summed squares of each column of `b - a @ x`. As in NumPy there are none unless `a` is tall
    and of full rank, but a batch or a traced matrix has them at any rank. `rcond` is the `rtol` of `pinv`.
    """
    a, b = viewed(a), viewed(b)
    a = apply("astype", a, result_type(a, b, 0.0))
    if rcond is not None and rcond < 0:
        rcond = finfo(a).eps
    x, rank = pinv(a, rtol=rcond) @ b, matrix_rank(a, rtol=rcond)
    rows, columns = a.shape[-2:]
    errors = abs(b[..., None] - a @ x[..., None] if b.ndim == 1 else b - a @ x)
    residuals = sum(errors * errors, axis=-2)
    if rows <= columns or (a.ndim == 2 and not is_tracing() and rank < columns):
        residuals = residuals[..., :0]
    return x, residuals, rank, svdvals(a)


def lu(x: Array, /) -> tuple[Array, Array, Array]:
    """`(rows, l, u)`, where row `i` of `l @ u` is row `rows[i]` of `x`."""
    return apply("lu", x)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro") -> Array:
    """The size of each matrix."""
    norm = apply("matrix_norm", x, "fro" if ord is None else ord if isinstance(ord, str) else f"{ord:g}")
    return norm[..., None, None] if keepdims else norm


def matrix_power(x: Array, n: int, /) -> Array:
    """The product of `n` copies of each matrix, or of its inverse."""
    return apply("matrix_power", x, n)


def matrix_rank(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """How many singular values exceed `rtol` times the largest."""
    return apply("matrix_rank", x, rtol)


def outer(x1: Array, x2: Array, /) -> Array:
    """The product of each element of one vector with each of the other."""
    return apply("outer", x1, x2)


def pinv(x: Array, /, *, rtol: float | Array | None = None) -> Array:
    """The Moore-Penrose inverse, in which singular values up to `rtol` times the largest count as zero."""
    return apply("pinv", x, rtol)


def qr(x: Array, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Orthonormal columns and an upper triangle, whose product is `x`."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f'qr: `mode` must be "reduced" or "complete", not {mode!r}')
    return QRResult(*apply("qr" if mode == "reduced" else "qr_full", x))


def slogdet(x: Array, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*apply("slogdet", x))


def solve(x1: Array, x2: Array, /) -> Array:
    """The `x` with `x1 @ x == x2`."""
    return apply("solve", x1, x2)


def solve_triangular(x1: Array, x2: Array, /, *, upper: bool, unit_diagonal: bool = False) -> Array:
    """As `solve`, for one triangle of `x1`."""
    return apply("solve_triangular", x1, x2, upper, unit_diagonal)


def svd(x: Array, /, *, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition."""
    return SVDResult(*apply("svd_full" if full_matrices else "svd", x))


def svdvals(x: Array, /) -> Array:
    """The singular values of `svd`, for less work."""
    return apply("svdvals", x)


def trace(x: Array, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of each matrix."""
    return sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)


def vector_norm(x: Array, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)`, or its limit."""
    return apply("vector_norm", x, axis, keepdims, ord)
