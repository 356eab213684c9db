"""What the areas' modules write their rows with."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Draw = Callable[[np.random.Generator], Array]


@dataclass(frozen=True)
class Row:
    """An op's operands, and what NumPy, JAX or PyTorch makes of them."""

    name: str
    inputs: list[Array]
    outputs: list[Array]


def row(name: str, function: Callable[..., Any], *operands: Array | Draw) -> Row:
    """Applies `function`, which gives an array or a sequence of them. Draws depend on the row's name alone."""
    generator = np.random.default_rng(zlib.crc32(name.encode()))
    inputs = [operand(generator) if callable(operand) else operand for operand in operands]
    with np.errstate(all="ignore"):
        result = function(*(array.copy() for array in inputs))
    outputs = [np.asarray(part) for part in (result if isinstance(result, tuple | list) else [result])]
    # einloom's indices and counts have 32 bits.
    if not any(array.dtype == np.int64 for array in inputs):
        outputs = [array.astype(np.int32) if array.dtype == np.int64 else array for array in outputs]
    return Row(name, inputs, outputs)


def reals(*shape: int, low: float = -2.0, high: float = 2.0) -> Draw:
    """Short `f64` decimals, distinct and clear of zero, halves and whole numbers, where ops have kinks."""
    choices = np.array([n / 100 for n in range(round(low * 100), round(high * 100)) if n % 50])
    return lambda generator: generator.choice(choices, shape, replace=False)


def positives(*shape: int) -> Draw:
    """As `reals`, from 0.2 to 3."""
    return reals(*shape, low=0.2, high=3.0)


def complexes(*shape: int) -> Draw:
    """`c128` numbers whose parts are `reals`."""
    return lambda generator: reals(*shape)(generator) + 1j * reals(*shape)(generator)


def integers(*shape: int, low: int = -9, high: int = 10) -> Draw:
    """`i32` numbers in `low..high`, with repeats."""
    return lambda generator: generator.integers(low, high, shape, dtype=np.int32)


def bools(*shape: int) -> Draw:
    """Fair coins."""
    return lambda generator: generator.random(shape) < 0.5


def f32(*values: Any) -> Array:
    """These numbers, or these rows."""
    return np.array(values, np.float32)


def f64(*values: Any) -> Array:
    """These numbers, or these rows."""
    return np.array(values, np.float64)


def i32(*values: Any) -> Array:
    """These numbers, or these rows."""
    return np.array(values, np.int32)
