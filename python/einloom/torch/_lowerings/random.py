"""Random ops. Each call draws a key from PyTorch's generator, so a seed repeats a run, though not eager's numbers."""

from collections.abc import Sequence

import einloom as xp
from einloom import Array, DType

from .table import Operands, aten, convert, lower_all, lowers, widened


@lowers(aten.rand)
def uniform(shape: Sequence[int], *, key: Array, dtype: DType) -> Array:
    return xp.random.uniform(key, tuple(shape), dtype=dtype)


@lowers(aten.randn)
def normal(shape: Sequence[int], *, key: Array, dtype: DType) -> Array:
    return xp.random.normal(key, tuple(shape), dtype=widened(dtype))


@lowers(aten.randint.low)
def integers(low: int, high: int, shape: Sequence[int], *, key: Array) -> Array:
    return xp.random.integers(key, tuple(shape), low, high, dtype=xp.int64)


@lowers(aten.bernoulli)
def bernoulli(x: Array, chance: Array | float | None = None, *, key: Array) -> Array:
    return uniform(x.shape, key=key, dtype=xp.float32) < convert(x if chance is None else chance, xp.float32)


@lowers(aten.native_dropout, operands=Operands.AS_RESULT)
def dropout(x: Array, chance: float, train: bool | None, *, key: Array) -> tuple[Array, Array]:
    if train is False:
        return x, xp.ones_like(x)
    kept = bernoulli(x, 1 - chance, key=key)
    return x * kept * (1 / (1 - chance) if chance < 1 else 0), kept


lower_all(
    {
        aten.rand_like: lambda x, *, key, dtype: uniform(x.shape, key=key, dtype=dtype),
        aten.randn_like: lambda x, *, key, dtype: normal(x.shape, key=key, dtype=dtype),
        aten.randint.default: lambda high, shape, *, key: integers(0, high, shape, key=key),
        aten.randint_like.default: lambda x, high, *, key: integers(0, high, x.shape, key=key),
        aten.randint_like.low_dtype: lambda x, low, high, *, key: integers(low, high, x.shape, key=key),
        aten.uniform: lambda x, low, high, *, key: low + (high - low) * uniform(x.shape, key=key, dtype=x.dtype),
        aten.normal_functional: lambda x, mean, std, *, key: mean + std * normal(x.shape, key=key, dtype=x.dtype),
    }
)
