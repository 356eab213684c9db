"""Reductions and running folds."""

from typing import Protocol

from ._array import Array, Axes, named
from ._core import DType, apply
from ._creation import full, viewed
from ._dtypes import int64, uint64
from ._manipulation import concat, only_axis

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
mean = _reduction("mean", "The mean. Integers give float32.")
min = _reduction("min", "The least element, or NaN if there is one.")


def accumulated(name: str, x: Array, dtype: DType | None, *arguments: object) -> Array:
    """A sum or a product in `dtype`. By default that has 64 bits for bools and integers."""
    own = viewed(x).dtype
    dtype = dtype or _ACCUMULATORS.get(own.family, own)
    result = apply(name, x if dtype is own else apply("astype", x, dtype), *arguments)
    return result if result.dtype is dtype else apply("astype", result, dtype)


def sum(x: Array, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Array:
    """The sum."""
    return accumulated("sum", x, dtype, axis, keepdims)


def prod(x: Array, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False) -> Array:
    """The product."""
    return accumulated("prod", x, dtype, axis, keepdims)


def var(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The summed square distance from the mean, over the count less `correction`."""
    return apply("var", x, axis, keepdims, correction)


def std(x: Array, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Array:
    """The square root of `var`."""
    return apply("std", x, axis, keepdims, correction)


def cumulative_sum(
    x: Array, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Array:
    """Every partial sum."""
    return _running("cumulative_sum", x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Array, /, *, axis: int | None = None, dtype: DType | None = None, include_initial: bool = False
) -> Array:
    """Every partial product."""
    return _running("cumulative_prod", x, axis, dtype, 1 if include_initial else None)


def _running(name: str, x: Array, axis: int | None, dtype: DType | None, initial: int | None) -> Array:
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
    x: Array, /, *, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    """Each slice along `axis` less the one before it, `n` times over."""
    return apply("diff", concat([part for part in (prepend, x, append) if part is not None], axis=axis), n, axis)


def segment_sum(x: Array, ids: Array, count: int, /) -> Array:
    """For each of `count` segments, the sum of the slices that have its id. Other ids are left out."""
    return accumulated("segment_sum", x, None, ids, count)


def segment_max(x: Array, ids: Array, count: int, /) -> Array:
    """As `segment_sum`, for the maximum."""
    return apply("segment_max", x, ids, count)


def segment_min(x: Array, ids: Array, count: int, /) -> Array:
    """As `segment_sum`, for the minimum."""
    return apply("segment_min", x, ids, count)
