"""JAX's random numbers. A key is an array of two uint32 words and always gives the same ones, so `split` it."""

from ._array import Array, Shape
from ._core import DType, apply
from ._dtypes import float32, int64, uint32

__all__ = [
    "bernoulli", "bits", "categorical", "fold_in", "integers", "key", "normal", "permutation", "split", "uniform",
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


def bits(key: Array, /, shape: Shape = (), dtype: DType = uint32) -> Array:
    """Uniformly random bits."""
    return apply("bits", key, shape, dtype)


def uniform(key: Array, /, shape: Shape = (), dtype: DType = float32) -> Array:
    """Floats that are uniform in `[0, 1)`."""
    return apply("uniform", key, shape, dtype)


def normal(key: Array, /, shape: Shape = (), dtype: DType = float32) -> Array:
    """Floats from the standard normal distribution."""
    return apply("normal", key, shape, dtype)


def bernoulli(key: Array, /, p: float | Array = 0.5, shape: Shape | None = None) -> Array:
    """Bools, each true with the probability `p`, whose shape they have by default."""
    return apply("bernoulli", key, p, getattr(p, "shape", ()) if shape is None else shape)


def integers(key: Array, /, shape: Shape, low: int, high: int, dtype: DType = int64) -> Array:
    """Integers that are uniform in `range(low, high)`."""
    return apply("integers", key, shape, low, high, dtype)


def categorical(key: Array, logits: Array, /, axis: int = -1) -> Array:
    """For each run of `logits` along `axis`, an index whose chance is its share of their softmax."""
    return apply("categorical", key, logits, axis)


def permutation(key: Array, count: int, /) -> Array:
    """`range(count)` in a random order."""
    return apply("permutation", key, count)
