"""Arrays from data, and from rules."""

import array
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, Literal

from ._array import Array, DTypeLike, Shape, placed
from ._core import DType, apply, borrow, default_dtype
from ._dtypes import float32, float64, given_or, int64

__all__ = [
    "arange", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like", "linspace", "meshgrid",
    "ones", "ones_like", "tril", "triu", "zeros", "zeros_like",
]  # fmt: skip

_NESTING = (list, tuple, range)
_MAX_AXES = 64
# Each holds those before it.
_NUMBERS = (bool, int, float, complex)
_TYPE_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


def asarray(
    obj: object, /, *, dtype: DTypeLike | None = None, device: str | None = None, copy: bool | None = None
) -> Array:
    """An array from a number, nested sequences, or another library's array.

    Another library's memory is copied, so that the result never changes, unless `copy=False` asks to share it.
    """
    if device is not None:
        return _moved(asarray(obj, dtype=dtype, copy=copy), device, copy)
    dtype = None if dtype is None else DType(dtype)
    if isinstance(obj, Array):
        found = obj
    elif (shared := borrow(obj, copy is None or bool(copy))) is not None:
        found, copy = shared, copy is None or copy
    elif copy is not None and not copy:
        raise ValueError(f"asarray: only a copy can be made of {type(obj).__name__!r}")
    elif isinstance(obj, (int, float, complex, *_NESTING)):
        return _from_nested(obj, dtype)
    elif hasattr(obj, "__array__") and (converted := borrow(obj.__array__(), True)) is not None:
        found, copy = converted, True
    else:
        raise TypeError(f"asarray: cannot make an array of {type(obj).__name__!r}")

    if dtype is None or (dtype == found.dtype and not found._is_number):
        return apply("copy", found) if copy else found
    if copy is not None and not copy:
        raise ValueError(f"asarray: only a copy can be made of {found.dtype} as {dtype}")
    return apply("astype", found, dtype)


def from_dlpack(x: object, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """An array that shares the memory of `x`, and so sees writes to it. It cannot be written itself.

    An array on a GPU is copied there instead.
    """
    if device is not None:
        return _moved(from_dlpack(x, copy=copy), device, copy)
    if isinstance(x, Array):
        return apply("copy", x) if copy else x
    shared = borrow(x, copy is None or bool(copy))
    if shared is None:
        raise AttributeError(f"from_dlpack: {type(x).__name__!r} has no `__dlpack__`")
    return apply("copy", shared) if copy else shared


def _moved(x: Array, device: str, copy: bool | None) -> Array:
    if copy is not None and not copy and x.device != device:
        raise ValueError(f"only a copy can be made on {device!r} of an array on {x.device!r}")
    return x.to_device(device)


def viewed(x: object) -> Array:
    """`x` as an array that lasts only for one call, and so need not be a copy."""
    if isinstance(x, Array):
        return x
    shared = borrow(x, True)
    return asarray(x) if shared is None else shared


def exactly(nested: object) -> Array:
    """Nested sequences as the array that NumPy makes of them, in which a float keeps all its digits."""
    return _from_nested(nested, None, DType)


def _from_nested(nested: object, dtype: DType | None, default: Callable[[type], DType] = default_dtype) -> Array:
    shape: list[int] = []
    items: list[Any] = [nested]
    while items and all(isinstance(item, _NESTING) for item in items):
        shape.append(len(items[0]))
        if any(len(item) != shape[-1] for item in items):
            raise ValueError(f"asarray: the sequences along axis {len(shape) - 1} differ in length")
        if len(shape) > _MAX_AXES:
            raise ValueError(f"asarray: the sequences nest past the limit of {_MAX_AXES} axes")
        items = list(itertools.chain.from_iterable(items))
    if not items:
        return zeros(tuple(shape), dtype=dtype)

    types = set(map(type, items))
    if types.issubset(_NUMBERS):
        flat = _from_numbers(items, dtype or default(max(types, key=_NUMBERS.index)))
    elif not shape:
        flat = apply("astype", nested, dtype) if dtype else apply("positive", nested)
    elif any(isinstance(item, _NESTING) for item in items) and types.intersection(_NUMBERS):
        raise ValueError(f"asarray: axis {len(shape) - 1} holds both numbers and sequences")
    else:
        # Python's numbers take the dtype of the arrays beside them, as in an op.
        parts = [item if type(item) in _NUMBERS else asarray(item, dtype=dtype) for item in items]
        dtypes = [part.dtype for part in parts if isinstance(part, Array)]
        dtype = dtype or apply("result_type", dtypes, [part for part in parts if not isinstance(part, Array)])
        flat = apply("stack", [apply("astype", part, dtype) for part in parts], 0)
    return apply("reshape", flat, (*shape, *flat.shape[1:]))


def _from_numbers(numbers: list[Any], dtype: DType) -> Array:
    data: object
    match dtype.family:
        case "bool":
            data = memoryview(bytes(map(bool, numbers))).cast("?")
        case "signed integer":
            data = array.array(_TYPE_CODES[dtype.itemsize], map(int, numbers))
        case "unsigned integer":
            data = array.array(_TYPE_CODES[dtype.itemsize].upper(), map(int, numbers))
        case "real floating":
            data = array.array("f" if dtype == float32 else "d", numbers)
        case _:
            part = DType(f"float{4 * dtype.itemsize}")
            real, imag = ([getattr(number, name) for number in numbers] for name in ("real", "imag"))
            return apply("make_complex", _from_numbers(real, part), _from_numbers(imag, part))
    return apply("astype", data, dtype)


def zeros(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """Zeros, which take no memory until they must."""
    return placed(apply("zeros", shape, given_or(dtype)), device)


def ones(shape: Shape, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """Ones, of which only one is stored."""
    return full(shape, 1, dtype=given_or(dtype), device=device)


def full(shape: Shape, fill_value: complex, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """One value, which is stored once."""
    value = fill_value if dtype is None else apply("astype", fill_value, DType(dtype))
    return placed(apply("broadcast_to", value, shape), device)


def zeros_like(x: Array, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """Zeros of the shape of `x`, and by default of its dtype."""
    x = viewed(x)
    return zeros(x.shape, dtype=given_or(dtype, x.dtype), device=device or x.device)


def ones_like(x: Array, /, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """Ones of the shape of `x`, and by default of its dtype."""
    return full_like(x, 1, dtype=dtype, device=device)


def full_like(x: Array, /, fill_value: complex, *, dtype: DTypeLike | None = None, device: str | None = None) -> Array:
    """One value in the shape of `x`, and by default in its dtype."""
    x = viewed(x)
    return full(x.shape, fill_value, dtype=given_or(dtype, x.dtype), device=device or x.device)


empty = zeros
empty_like = zeros_like


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Array:
    """The numbers from `start` on, `step` apart, that come before `stop`."""
    if device is not None:
        return arange(start, stop, step, dtype=dtype).to_device(device)
    if stop is None:
        start, stop = 0, start
    if step == 0:
        raise ValueError("arange: the step cannot be zero")
    try:
        numbers = range(*map(operator.index, (start, stop, step)))  # type: ignore[arg-type]
    except TypeError:
        start, stop, step = map(float, (start, stop, step))
        counts = apply("arange", max(0, math.ceil((stop - start) / step)), float64)
        return apply("astype", start + counts * step, given_or(dtype))
    dtype = given_or(dtype, int64)
    for end in (*numbers[:1], *numbers[-1:]):
        apply("astype", end, dtype)
    if (numbers.start, numbers.step) == (0, 1):
        return apply("arange", len(numbers), dtype)
    if not dtype.family.endswith("integer"):
        return apply("astype", numbers.start + apply("arange", len(numbers), float64) * numbers.step, dtype)
    # Both ends fit, so whatever wraps on the way wraps back.
    first, stride = (number % 2**64 for number in (numbers.start, numbers.step))
    return apply("astype", first + apply("arange", len(numbers), "uint64") * stride, dtype)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced numbers, which are rounded down for an integer dtype."""
    if device is not None:
        return linspace(start, stop, num, dtype=dtype, endpoint=endpoint).to_device(device)
    if not isinstance(start, complex) and not isinstance(stop, complex):
        numbers = apply("linspace", start, stop, num, endpoint)
        dtype = given_or(dtype)
        return apply("astype", apply("floor", numbers) if dtype.family.endswith("integer") else numbers, dtype)
    start, stop = complex(start), complex(stop)
    parts = (apply("linspace", *ends, num, endpoint) for ends in ((start.real, stop.real), (start.imag, stop.imag)))
    return apply("astype", apply("make_complex", *parts), given_or(dtype, complex))


def eye(
    n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DTypeLike | None = None, device: str | None = None
) -> Array:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    return placed(apply("eye", n_rows, n_rows if n_cols is None else n_cols, k, given_or(dtype)), device)


def meshgrid(*arrays: Array, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """Each vector, repeated along the axes of the others."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'meshgrid: `indexing` must be "xy" or "ij", not {indexing!r}')
    vectors = [apply("reshape", vector, -1) for vector in arrays]
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[axis].size for axis in axes]
    along = ([extent if other == axis else 1 for other, extent in enumerate(shape)] for axis in axes)
    return tuple(apply("broadcast_to", apply("reshape", *pair), shape) for pair in zip(vectors, along, strict=True))


def tril(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix, with zeros above diagonal `k`."""
    return apply("tril", x, k)


def triu(x: Array, /, *, k: int = 0) -> Array:
    """Each matrix, with zeros below diagonal `k`."""
    return apply("triu", x, k)
