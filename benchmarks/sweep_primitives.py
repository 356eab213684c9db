"""The primitives of sweep.py, each as JAX and NumPy spell it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import scipy.fft
import scipy.special
from jax import Array, lax
from numpy.typing import NDArray

Host = NDArray[Any]
Function = Callable[..., Any]

WIDE = ("float32", "float64")
FLOATS = (*WIDE, "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("uint8", "int16", "int32", "uint32", "int64")
REALS = (*FLOATS, *INTEGERS)
NUMBERS = (*REALS, *COMPLEX)
# What only moves elements sees just their widths.
WIDTHS = ("uint8", "bfloat16", "float32", "float64", "complex64")


@dataclass
class Primitive:
    function: Function
    numpy: Function | None
    dtypes: tuple[str, ...]
    operands: int = 1
    has_axis: bool = False
    takes_matrices: bool = False
    gives_64_bits: bool = False
    # From positive numbers under one, or positive integers, to the arguments.
    prepare: Callable[..., tuple[Host, ...]] = lambda *operands, **_: operands


def both(name: str, dtypes: tuple[str, ...], **options: Any) -> dict[str, Primitive]:
    """The functions with these names in both libraries."""
    return {each: Primitive(getattr(jnp, each), getattr(np, each), dtypes, **options) for each in name.split()}


def either(function: Function, dtypes: tuple[str, ...], **options: Any) -> Primitive:
    """A function whose first argument is the library."""
    return Primitive(partial(function, jnp), partial(function, np), dtypes, **options)


def special(name: str, **options: Any) -> Primitive:
    return Primitive(getattr(jsp.special, name), getattr(scipy.special, name), WIDE, **options)


def fourier(name: str, dtypes: tuple[str, ...]) -> Primitive:
    return Primitive(getattr(jnp.fft, name), partial(getattr(scipy.fft, name), workers=-1), dtypes, has_axis=True)


def factorisation(function: Function, operands: int = 1) -> Primitive:
    def definite(a: Host, *others: Host) -> tuple[Host, ...]:
        return a @ a.swapaxes(-1, -2) / a.shape[-1] + np.eye(a.shape[-1], dtype=a.dtype), *others

    return either(function, WIDE, operands=operands, takes_matrices=True, prepare=definite)


def with_indices(x: Host, axis: int) -> tuple[Host, ...]:
    return x, np.random.default_rng(0).integers(0, x.shape[axis], x.shape[axis], np.int32)


def with_cells(x: Host, axis: int) -> tuple[Host, ...]:
    return x, np.random.default_rng(0).integers(0, x.shape[axis], x.shape, np.int32)


def along(axis: int, index: Any) -> tuple[Any, ...]:
    return (slice(None),) * axis + (index,)


def window(function: Function, initial: int, size: int, stride: int, x: Array, axis: int) -> Array:
    sizes, strides = (np.roll([extent, 1], axis).tolist() for extent in (size, stride))
    return lax.reduce_window(x, np.array(initial, x.dtype), function, sizes, strides, "VALID")


def filtered(x: Array, axis: int) -> Array:
    taps = jnp.expand_dims(x[0, :5], 1 - axis)
    return lax.conv(x[None, None], taps[None, None], (1, 1), "SAME")


def converted(dtype: str) -> Primitive:
    sources = tuple(source for source in (*REALS, "bool") if source != dtype)
    return either(lambda _, x: x.astype(dtype), sources, gives_64_bits=dtype.endswith("64"))


PRIMITIVES: dict[str, Primitive] = {
    **both("add multiply", NUMBERS, operands=2),
    **both("maximum less", REALS, operands=2),
    **both("divide power", (*FLOATS, *COMPLEX), operands=2),
    **both("floor_divide remainder", (*WIDE, *INTEGERS), operands=2),
    **both("arctan2 nextafter", WIDE, operands=2),
    **both("bitwise_and", (*INTEGERS, "bool"), operands=2),
    **both("negative abs sign", NUMBERS),
    **both("sqrt exp log tanh", (*FLOATS, *COMPLEX)),
    **both("floor rint cbrt expm1 log1p sin cos tan arcsin arctan sinh arcsinh", WIDE),
    **both("bitwise_count", INTEGERS),
    **{name: special(name) for name in ["erf", "erfc", "erfinv", "expit", "gammaln", "digamma", "i1e"]},
    "zeta": special("zeta", operands=2, prepare=lambda s, q: (s + 2, q)),
    "leading_zeros": Primitive(lax.clz, None, INTEGERS),
    "shift": either(lambda _, x, y: x >> (y & 7), INTEGERS, operands=2),
    "select": either(lambda xp, x, y: xp.where(x.real < y.real, x, y), WIDTHS, operands=2),
    **{f"to_{dtype}": converted(dtype) for dtype in ["float32", "float64", "float16", "uint8", "int32", "int64"]},
    "transpose": either(lambda _, x: x.T.copy(), WIDTHS),
    "flip": either(lambda xp, x, axis: xp.flip(x, axis).copy(), WIDTHS, has_axis=True),
    "slice": either(lambda _, x, axis: x[along(axis, slice(1, None, 3))].copy(), WIDTHS, has_axis=True),
    "roll": either(lambda xp, x, axis: xp.roll(x, 5, axis), WIDTHS, has_axis=True),
    "repeat": either(lambda xp, x, axis: xp.repeat(x, 2, axis), WIDTHS, has_axis=True),
    "broadcast": either(lambda _, x, axis: x + x[along(axis, slice(1))], WIDTHS, has_axis=True),
    "pad": either(lambda xp, x: xp.pad(x, 3), WIDTHS),
    "concatenate": either(lambda xp, x, y, axis: xp.concatenate([x, y], axis), WIDTHS, operands=2, has_axis=True),
    "stack": either(lambda xp, *parts: xp.stack(parts, -1), WIDTHS, operands=3),
    **both("take", WIDTHS, has_axis=True, prepare=with_indices),
    **both("take_along_axis", WIDTHS, has_axis=True, prepare=with_cells),
    "scatter_add": Primitive(
        lambda x, at, axis: x.at[along(axis, at)].add(x), None, (*WIDE, "int32"), has_axis=True, prepare=with_indices
    ),
    **both("sum", NUMBERS, has_axis=True),
    **both("max argmax", REALS, has_axis=True),
    **both("prod cumsum cumprod", (*WIDE, "int32"), has_axis=True),
    **both("any", ("bool",), has_axis=True),
    "cummax": Primitive(lax.cummax, np.maximum.accumulate, (*WIDE, "int32"), has_axis=True),
    "moving_sum": Primitive(partial(window, lax.add, 0, 7, 1), None, (*WIDE, "int32"), has_axis=True),
    "pool": Primitive(partial(window, lax.max, 0, 2, 2), None, ("float32", "uint8"), has_axis=True),
    "convolution": Primitive(filtered, None, WIDE, has_axis=True),
    "matvec": either(lambda _, x, axis: x @ x[0] if axis else x[:, 0] @ x, (*FLOATS, *COMPLEX), has_axis=True),
    "matmul": Primitive(jnp.matmul, None, NUMBERS, operands=2, takes_matrices=True),
    **both("sort", (*WIDE, "float16", "uint8", "int32", "int64"), has_axis=True),
    "argsort": either(lambda xp, x, axis: xp.argsort(x, axis, stable=True), (*WIDE, "int32"), has_axis=True),
    "top_k": Primitive(lambda x: lax.top_k(x, 5), None, (*WIDE, "int32")),
    "fft": fourier("fft", COMPLEX),
    "rfft": fourier("rfft", WIDE),
    "irfft": fourier("irfft", COMPLEX),
    "cholesky": factorisation(lambda xp, a: xp.linalg.cholesky(a)),
    "solve": factorisation(lambda xp, a, b: xp.linalg.solve(a, b), operands=2),
    "slogdet": factorisation(lambda xp, a: tuple(xp.linalg.slogdet(a))),
    "qr": factorisation(lambda xp, a: tuple(xp.linalg.qr(a))),
    "eigvalsh": factorisation(lambda xp, a: xp.linalg.eigvalsh(a)),
    "svdvals": factorisation(lambda xp, a: xp.linalg.svd(a, compute_uv=False)),
}
