"""Dtypes, conversions between them, and questions about them."""

import builtins
from typing import Any, NamedTuple

from ._array import Array, DTypeLike, Operand, is_array_like, placed
from ._core import DType, apply, default_dtype

__all__ = [
    "DType", "astype", "bfloat16", "bitcast", "bool", "can_cast", "complex64", "complex128", "finfo", "float4_e2m1fn",
    "float6_e2m3fn", "float6_e3m2fn", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn",
    "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float16", "float32", "float64",
    "get_default_dtype", "iinfo", "int2", "int4", "int8", "int16", "int32", "int64", "isdtype", "result_type",
    "set_default_dtype", "uint2", "uint4", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

bool = DType("bool")
int8 = DType("int8")
int16 = DType("int16")
int32 = DType("int32")
int64 = DType("int64")
uint8 = DType("uint8")
uint16 = DType("uint16")
uint32 = DType("uint32")
uint64 = DType("uint64")
float16 = DType("float16")
bfloat16 = DType("bfloat16")
float32 = DType("float32")
float64 = DType("float64")
complex64 = DType("complex64")
complex128 = DType("complex128")

float8_e3m4 = DType("float8_e3m4")
float8_e4m3 = DType("float8_e4m3")
float8_e4m3fn = DType("float8_e4m3fn")
float8_e4m3fnuz = DType("float8_e4m3fnuz")
float8_e4m3b11fnuz = DType("float8_e4m3b11fnuz")
float8_e5m2 = DType("float8_e5m2")
float8_e5m2fnuz = DType("float8_e5m2fnuz")
float8_e8m0fnu = DType("float8_e8m0fnu")
float6_e2m3fn = DType("float6_e2m3fn")
float6_e3m2fn = DType("float6_e3m2fn")
float4_e2m1fn = DType("float4_e2m1fn")
int2 = DType("int2")
int4 = DType("int4")
uint2 = DType("uint2")
uint4 = DType("uint4")

_INTEGRAL = ("signed integer", "unsigned integer")
_FLOATING = ("real floating", "complex floating")
_FAMILIES = {"integral": _INTEGRAL, "numeric": _INTEGRAL + _FLOATING} | {
    family: (family,) for family in ("bool", *_INTEGRAL, *_FLOATING)
}


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def set_default_dtype(dtype: DTypeLike, /) -> None:
    """Makes floats float32 or float64 wherever nothing else decides, from now on and in the whole process.

    Complex numbers follow, with parts of that dtype.
    """
    apply("set_default_dtype", DType(dtype))


def get_default_dtype() -> DType:
    """The dtype of floats wherever nothing else decides."""
    return default_dtype(float)


def given_or(dtype: DTypeLike | None, default: DType | type[complex] = float) -> DType:
    """The dtype that was asked for, or else `default`, which may be a type of Python's numbers."""
    if dtype is not None:
        return DType(dtype)
    return default if isinstance(default, DType) else default_dtype(default)


def astype(x: Array, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: str | None = None) -> Array:
    """Converts each element. Floats truncate and saturate into integers, with NaN as zero, and integers wrap."""
    dtype = DType(dtype)
    return placed(x if not copy and isinstance(x, Array) and x.dtype is dtype else apply("astype", x, dtype), device)


def bitcast(x: Array, dtype: DTypeLike, /) -> Array:
    """The same bits, read as `dtype`. A narrower one adds a last axis, and a wider one consumes it."""
    return apply("bitcast", x, DType(dtype))


def can_cast(from_: DTypeLike | Array, to: DTypeLike, /) -> builtins.bool:
    """Whether `to` holds every value exactly. As in NumPy, float64 counts as holding every integer."""
    return apply("can_cast", _dtype(from_), DType(to))


def finfo(type: DTypeLike | Array, /) -> FloatInfo:
    """The limits of a float dtype, or of a complex dtype's parts."""
    return FloatInfo(*apply("finfo", _dtype(type)))


def iinfo(type: DTypeLike | Array, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    return IntegerInfo(*apply("iinfo", _dtype(type)))


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> builtins.bool:
    """Whether `dtype` is a given one, is of a named kind, or is any of a tuple of those."""
    dtype = DType(dtype)
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return dtype is DType(kind)
    if kind not in _FAMILIES:
        raise ValueError(f"isdtype: the kinds are {list(_FAMILIES)}, not {kind!r}")
    return dtype.family in _FAMILIES[kind]


def result_type(*arrays_and_dtypes: Operand | DTypeLike) -> DType:
    """The dtype that these promote to."""
    numbers = [item for item in arrays_and_dtypes if isinstance(item, (int, float, complex))]
    dtypes = [_dtype(item) for item in arrays_and_dtypes if not isinstance(item, (int, float, complex))]
    if not dtypes:
        raise ValueError("result_type: there must be an array or a dtype")
    return apply("result_type", dtypes, numbers)


def _dtype(value: Any) -> DType:
    return apply("dtype", value) if is_array_like(value) else DType(value)
