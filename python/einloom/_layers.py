"""What neural networks need beyond the standard. Images are `(batch, channels, spatial...)`, of any rank."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from ._array import Array, DTypeLike
from ._core import apply
from ._dtypes import given_or
from ._indexing import Mode

__all__ = [
    "adaptive_avg_pool", "adaptive_max_pool", "attention", "avg_pool", "conv", "conv_transpose", "log_softmax",
    "max_pool", "one_hot", "softmax",
]  # fmt: skip

_PerAxis: TypeAlias = int | Sequence[int]
_Padding: TypeAlias = int | Literal["same"] | Sequence[int | tuple[int, int]]


def softmax(x: Array, /, axis: int = -1) -> Array:
    """`exp(x)`, scaled to sum to one along `axis`."""
    return apply("softmax", x, axis)


def log_softmax(x: Array, /, axis: int = -1) -> Array:
    """The logarithm of `softmax`."""
    return apply("log_softmax", x, axis)


def one_hot(x: Array, classes: int, /, dtype: DTypeLike | None = None, *, mode: Mode = "raise") -> Array:
    """A new last axis of `classes`, with a one at each label. `mode` is for a label outside, even a negative one."""
    return apply("one_hot", x, classes, given_or(dtype), mode)


def conv(
    x: Array, filters: Array, /, stride: _PerAxis = 1, padding: _Padding = 0, dilation: _PerAxis = 1, groups: int = 1
) -> Array:
    """Correlates with filters of `(outputs, channels / groups, spatial...)`."""
    return apply("conv", x, filters, stride, padding, dilation, groups, 0)


def conv_transpose(
    x: Array,
    filters: Array,
    /,
    stride: _PerAxis = 1,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
    output_padding: _PerAxis = 0,
) -> Array:
    """The transpose of `conv`, with filters of `(channels, outputs / groups, spatial...)`."""
    return apply("conv_transpose", x, filters, stride, padding, dilation, groups, output_padding)


def max_pool(
    x: Array, size: _PerAxis, /, stride: _PerAxis | None = None, padding: _Padding = 0, dilation: _PerAxis = 1
) -> Array:
    """The greatest element of each window, which by default moves by its own size."""
    return apply("max_pool", x, size, size if stride is None else stride, padding, dilation)


def avg_pool(
    x: Array, size: _PerAxis, /, stride: _PerAxis | None = None, padding: _Padding = 0, dilation: _PerAxis = 1
) -> Array:
    """The mean of each window, in which padding does not count."""
    return apply("avg_pool", x, size, size if stride is None else stride, padding, dilation)


def adaptive_max_pool(x: Array, extents: _PerAxis, /) -> Array:
    """The maxima of as many windows as give these spatial extents."""
    return apply("adaptive_max_pool", x, extents)


def adaptive_avg_pool(x: Array, extents: _PerAxis, /) -> Array:
    """The means of as many windows as give these spatial extents."""
    return apply("adaptive_avg_pool", x, extents)


def attention(
    queries: Array,
    keys: Array,
    values: Array,
    /,
    *,
    mask: Array | None = None,
    bias: Array | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Array:
    """Scaled dot-product attention over `(..., positions, features)`. A query that may see no key gives zeros."""
    return apply("attention", queries, keys, values, mask, bias, causal, scale)
