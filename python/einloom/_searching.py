"""Choosing, sorting, searching and sets."""

from typing import Literal, NamedTuple

from ._array import Array, Operand
from ._core import apply

__all__ = [
    "argsort", "isin", "nonzero", "searchsorted", "sort", "top_k", "unique_all", "unique_counts", "unique_inverse",
    "unique_values", "where",
]  # fmt: skip


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def where(condition: Array, x1: Operand, x2: Operand, /) -> Array:
    """`x1` where the condition is true, and `x2` elsewhere."""
    return apply("select", condition, x1, x2)


def sort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """Each run along `axis`, in order. The sort is always stable, and NaN counts as the greatest number."""
    return apply("sort", x, axis, descending)


def argsort(x: Array, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    """The indices that put each run along `axis` in the order of `sort`."""
    return apply("argsort", x, axis, descending)


def top_k(x: Array, k: int, /, axis: int = -1) -> tuple[Array, Array]:
    """The `k` greatest elements of each run along `axis`, in descending order, and their indices."""
    return apply("top_k", x, k, axis)


def searchsorted(
    x1: Array, x2: Operand, /, *, side: Literal["left", "right"] = "left", sorter: Array | None = None
) -> Array:
    """For each of `x2`, the index at which it would go into the ascending vector `x1` to keep that in order."""
    return apply("searchsorted", x1 if sorter is None else apply("take", x1, sorter, 0, "raise"), x2, side)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Array:
    """Where an element of `x1` equals one of `x2`."""
    found = apply("isin", x1, x2)
    return ~found if invert else found


def nonzero(x: Array, /) -> tuple[Array, ...]:
    """The positions of the elements that are not zero: a vector for each axis. It reads `x` at once."""
    vectors = apply("nonzero", x)
    if not vectors:
        raise ValueError("nonzero: the array must have an axis")
    return vectors


def unique_all(x: Array, /) -> UniqueAllResult:
    """The distinct elements ascending, with their first positions, inverse and counts. It reads `x` at once."""
    return UniqueAllResult(*apply("unique", x))


def unique_counts(x: Array, /) -> UniqueCountsResult:
    """The values and the counts of `unique_all`."""
    found = unique_all(x)
    return UniqueCountsResult(found.values, found.counts)


def unique_inverse(x: Array, /) -> UniqueInverseResult:
    """The values and the inverse of `unique_all`."""
    found = unique_all(x)
    return UniqueInverseResult(found.values, found.inverse_indices)


def unique_values(x: Array, /) -> Array:
    """The values of `unique_all`."""
    return unique_all(x).values
