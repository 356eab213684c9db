"""JAX's random numbers. A key is an array of two uint32 words and always gives the same ones, so `split` it."""

import math

from ._array import Array, DTypeLike, Shape
from ._core import DType, apply
from ._creation import asarray, viewed
from ._dtypes import given_or, int32, int64, uint32
from ._manipulation import as_tuple, moveaxis, reshape, take

__all__ = [
    "bernoulli", "bits", "categorical", "choice", "exponential", "fold_in", "gumbel", "integers", "key", "normal",
    "permutation", "shuffle", "split", "truncated_normal", "uniform",
]  # fmt: skip


def key(seed: int, /) -> Array:
    """The key of a seed."""
    return apply("key", seed)


def split(key: Array, /, count: int = 2) -> Array:
    """Independent keys along a first axis, to be unpacked or mapped."""
    return apply("split_key", key, count)


def fold_in(key: Array, data: int | Array, /) -> Array:
    """An independent key for each value of an integer, whose low 32 bits count."""
    return apply("fold_in", key, data)


def bits(key: Array, /, shape: Shape = (), dtype: DTypeLike = uint32) -> Array:
    """Uniformly random bits."""
    return apply("bits", key, shape, DType(dtype))


def uniform(key: Array, /, shape: Shape = (), dtype: DTypeLike | None = None) -> Array:
    """Floats that are uniform in `[0, 1)`."""
    return apply("uniform", key, shape, given_or(dtype))


def normal(key: Array, /, shape: Shape = (), dtype: DTypeLike | None = None) -> Array:
    """Floats from the standard normal distribution."""
    return apply("normal", key, shape, given_or(dtype))


def truncated_normal(
    key: Array,
    /,
    lower: float | Array,
    upper: float | Array,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Floats from the part of the standard normal distribution between two bounds, whose shape they have by default."""
    if shape is None:
        shape = apply("broadcast_shapes", [viewed(bound).shape for bound in (lower, upper)])
    return apply("truncated_normal", key, lower, upper, shape, given_or(dtype))


def exponential(key: Array, /, shape: Shape = (), dtype: DTypeLike | None = None) -> Array:
    """Floats from the exponential distribution with a mean of one."""
    return apply("exponential", key, shape, given_or(dtype))


def gumbel(key: Array, /, shape: Shape = (), dtype: DTypeLike | None = None) -> Array:
    """Floats from the standard Gumbel distribution."""
    return apply("gumbel", key, shape, given_or(dtype))


def bernoulli(key: Array, /, p: float | Array = 0.5, shape: Shape | None = None) -> Array:
    """Bools, each true with the probability `p`, whose shape they have by default."""
    return apply("bernoulli", key, p, getattr(p, "shape", ()) if shape is None else shape)


def integers(key: Array, /, shape: Shape, low: int, high: int, dtype: DTypeLike = int64) -> Array:
    """Integers that are uniform in `range(low, high)`."""
    return apply("integers", key, shape, low, high, DType(dtype))


def categorical(key: Array, logits: Array, /, axis: int = -1) -> Array:
    """For each run of `logits` along `axis`, an index whose chance is its share of their softmax."""
    return apply("categorical", key, logits, axis)


def choice(
    key: Array, /, a: int | Array, shape: Shape = (), replace: bool = True, p: Array | None = None, axis: int = 0
) -> Array:
    """Draws from `range(a)`, or from the slices of an array along `axis`.

    Their chances are equal, or in proportion to the weights `p`, of which none may be negative.
    """
    pool, shape = asarray(a), as_tuple(shape)
    size, count = moveaxis(pool, axis, 0).shape[0] if pool.ndim else pool.__index__(), math.prod(shape)
    if size < (min(count, 1) if replace else count):
        raise ValueError(f"choice: cannot draw {count} of {size}{'' if replace else ' without replacement'}")
    if p is not None and viewed(p).shape != (size,):
        raise ValueError(f"choice: `p` must have a weight for each of {size}, not the shape {viewed(p).shape}")
    if count == 0:
        indices = apply("zeros", shape, int64)
    elif p is not None:
        indices = apply("choice" if replace else "choice_distinct", key, count, viewed(p))
    elif replace:
        # The draws of JAX, wherever its integers of 32 bits hold them.
        indices = apply("astype", integers(key, count, 0, size, int32 if size < 2**31 else int64), int64)
    else:
        indices = permutation(key, size)[:count]
    indices = reshape(indices, shape, copy=True)
    return take(pool, indices, axis=axis, mode="clip") if pool.ndim else indices


def permutation(key: Array, count: int | Array, /) -> Array:
    """`range(count)` in a random order. An array with axes is shuffled instead."""
    if getattr(count, "ndim", 0):
        return apply("shuffle", key, count, 0)
    return apply("permutation", key, count)


def shuffle(key: Array, x: Array, /, axis: int = 0) -> Array:
    """A new array, with the slices along `axis` in the order of `permutation`."""
    return apply("shuffle", key, x, axis)
