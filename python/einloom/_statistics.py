"""Reductions and running folds."""

from typing import Protocol

from ._array import Array, Axes, DTypeLike, Operand, named
from ._core import apply
from ._creation import asarray, exactly, full, viewed
from ._dtypes import float64, given_or, int64, result_type, uint64
from ._indexing import Mode
from ._manipulation import broadcast_to, concat, moveaxis, only_axis

__all__ = [
    "all", "any", "argmax", "argmin", "count_nonzero", "cumulative_logsumexp", "cumulative_max", "cumulative_min",
    "cumulative_prod", "cumulative_sum", "diff", "logsumexp", "max", "mean", "min", "prod", "segment_max",
    "segment_min", "segment_sum", "std", "sum", "var",
]  # fmt: skip

_ACCUMULATORS = {"bool": int64, "signed integer": int64, "unsigned integer": uint64}


class _Reduction(Protocol):
    def __call__(self, x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array: ...


def _reduction(name: str, doc: str) -> _Reduction:
    def function(x: Array, /, *, axis: Axes = None, keepdims: bool = False) -> Array:
        return apply(name, x, axis, keepdims)

    return named(function, name, doc)


all = _reduction("all", "Whether every element is nonzero.")
any = _reduction("any", "Whether some element is nonzero.")
argmax = _reduction("argmax", "The index of the first greatest element or NaN.")
argmin = _reduction("argmin", "The index of the first least element or NaN.")
count_nonzero = _reduction("count_nonzero", "How many elements are not zero.")
logsumexp = _reduction("logsumexp", "`log(sum(exp(x)))`, without overflow on the way.")
max = _reduction("max", "The greatest element, or NaN if there is one.")
mean = _reduction("mean", "The mean. Integers of 32 bits or more give float64, and the others the default float.")
min = _reduction("min", "The least element, or NaN if there is one.")


def accumulated(name: str, x: Array, dtype: DTypeLike | None, *arguments: object) -> Array:
    """A sum or a product in `dtype`. By default that has 64 bits for bools and integers."""
    own = viewed(x).dtype
    return apply(name, x, given_or(dtype, _ACCUMULATORS.get(own.family, own)), *arguments)


def sum(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The sum."""
    return accumulated("sum", x, dtype, axis, keepdims)


def prod(x: Array, /, *, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    """The product."""
    return accumulated("prod", x, dtype, axis, keepdims)


def var(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The summed square distance from the mean, over the count less `correction`."""
    return apply("var", x, axis, keepdims, correction)


def std(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The square root of `var`."""
    return apply("std", x, axis, keepdims, correction)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Every partial sum."""
    return _running("cumulative_sum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """Every partial product."""
    return _running("cumulative_prod", x, axis, dtype, 1 if include_initial else None)


def _running(name: str, x: Array, axis: int | None, dtype: DTypeLike | None, initial: int | None) -> Array:
    axis = only_axis(name, x, axis)
    partial = accumulated(name, x, dtype, axis)
    if initial is None:
        return partial
    shape = list(partial.shape)
    shape[axis] = 1
    return concat([full(tuple(shape), initial, dtype=partial.dtype), partial], axis=axis)


def cumulative_max(x: Array, /, *, axis: int | None = None) -> Array:
    """The greatest element so far."""
    return apply("cumulative_max", x, only_axis("cumulative_max", x, axis))


def cumulative_min(x: Array, /, *, axis: int | None = None) -> Array:
    """The least element so far."""
    return apply("cumulative_min", x, only_axis("cumulative_min", x, axis))


def cumulative_logsumexp(x: Array, /, *, axis: int | None = None) -> Array:
    """`log(cumulative_sum(exp(x)))`, without overflow on the way."""
    return apply("cumulative_logsumexp", x, only_axis("cumulative_logsumexp", x, axis))


def diff(
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Operand | None = None, append: Operand | None = None
) -> Array:
    """Each slice along `axis` less the one before it, `n` times over."""
    x = viewed(x)
    if n != 0:
        x = concat([_as_slices(part, x, axis) for part in (prepend, x, append) if part is not None], axis=axis)
    return apply("diff", x, n, axis)


def _as_slices(part: Operand, x: Array, axis: int) -> Array:
    """A scalar stands for one slice of `x`."""
    if isinstance(part, (int, float, complex)):
        # Beside integers it has NumPy's dtype, in which no difference wraps.
        dtype = result_type(x, part) if x.dtype.family.endswith("floating") else exactly(part).dtype
        part = asarray(part, dtype=float64 if (x.dtype, dtype) == (uint64, int64) else dtype)
    if viewed(part).ndim > 0:
        return part
    return moveaxis(broadcast_to(part, (1, *moveaxis(x, axis, 0).shape[1:])), 0, axis)


def segment_sum(x: Array, ids: Array, count: int, /, *, mode: Mode = "raise") -> Array:
    """For each of `count` segments, the sum of the slices that have its id. `mode` is for any other id."""
    return accumulated("segment_sum", x, None, ids, count, mode)


def segment_max(x: Array, ids: Array, count: int, /, *, mode: Mode = "raise") -> Array:
    """As `segment_sum`, for the maximum."""
    return apply("segment_max", x, ids, count, mode)


def segment_min(x: Array, ids: Array, count: int, /, *, mode: Mode = "raise") -> Array:
    """As `segment_sum`, for the minimum."""
    return apply("segment_min", x, ids, count, mode)
