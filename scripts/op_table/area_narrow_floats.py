"""Narrow floats in scaled blocks, rounded by `ml_dtypes`."""

from collections.abc import Callable

import ml_dtypes
import numpy as np
from scipy.stats import norm

from rows import Array, Draw, row


def normal_floats() -> Array:
    """QLoRA's levels: quantiles of a normal distribution, seven below zero and eight above."""
    above, below = (norm.ppf(np.linspace(0.9677083, 0.5, count + 1)[:-1]) for count in (8, 7))
    levels: Array = np.sort([*above, 0, *-below])
    return levels / levels.max()


def fp8(block: Array) -> Array:
    """The greatest magnitude becomes 448."""
    scale = np.abs(block).max() / np.float32(448)
    return np.asarray((block / scale).astype(ml_dtypes.float8_e4m3fn).astype(np.float32) * scale)


def nf4(block: Array) -> Array:
    """The nearest level, times the greatest magnitude."""
    levels, scale = normal_floats().astype(np.float32), np.abs(block).max()
    return np.asarray(levels[np.abs(block[:, None] / scale - levels).argmin(1)] * scale)


def mxfp4(block: Array) -> Array:
    """The scale is the power of two below a quarter of the greatest magnitude."""
    scale = np.float32(2 ** (np.floor(np.log2(np.abs(block).max())) - 2))
    return np.asarray(np.clip(block / scale, -6, 6).astype(ml_dtypes.float4_e2m1fn).astype(np.float32) * scale)


FORMATS: list[tuple[Callable[[Array], Array], int]] = [(fp8, 128), (nf4, 64), (mxfp4, 32)]


def rounded(x: Array) -> list[Array]:
    """A vector in each format."""
    return [np.concatenate([round_block(x[at : at + n]) for at in range(0, len(x), n)]) for round_block, n in FORMATS]


def products(x: Array, y: Array) -> list[Array]:
    """A vector times a matrix, in each format."""
    columns = np.array([rounded(column) for column in y.T], np.float64)
    return [(columns[:, at] @ left).astype(np.float32) for at, left in enumerate(rounded(x))]


def spread(*shape: int) -> Draw:
    """Numbers of many magnitudes."""
    return lambda generator: (generator.normal(size=shape) ** 3 / 8).astype(np.float32)


ROWS = [
    row("rounded", rounded, spread(150)),
    row("ties", lambda x: rounded(x)[::2], np.array([*np.arange(-28, 4) / 4, 448, 17, 19, 2**-10], np.float32)),
    row("products", products, spread(40), spread(40, 2)),
]
