"""The table of lowerings, and what they share.

A lowering takes its op's arguments in the order of the schema, with defaults filled in, but without those that only
describe the result, such as `dtype` and `memory_format`. What it returns is cast to the dtypes that PyTorch inferred.
It may ask for more by keyword-only parameters:

    dtype    The dtype of its result.
    key      A random key that no other op has.
    forbid   A `Forbid`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias, TypeVar

import torch
from torch._ops import OpOverload, OpOverloadPacket

import einloom as xp
from einloom import Array, DType

aten, prims = torch.ops.aten, torch.ops.prims

_NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES: dict[torch.dtype, DType] = {getattr(torch, name): DType(name) for name in _NAMES.split()}

# The one fault that PyTorch looks for only on the CPU.
BY_ZERO = "ZeroDivisionError"

Op: TypeAlias = OpOverload | OpOverloadPacket
# Makes the call raise an exception, of this class and with this message, if any of these bools is true.
Forbid = Callable[[Array, type[Exception], str], None]
# From a node's arguments by name, in which tensors are fake, to why the lowering cannot take them.
Obstacle = Callable[[Mapping[str, Any]], str | None]
Function = TypeVar("Function", bound=Callable[..., Any])


class Operands(Enum):
    """The dtype in which a lowering gets its operands. Indices and conditions always keep theirs."""

    AS_GIVEN = auto()
    # That of the first result, but float32 for a 16-bit float.
    AS_RESULT = auto()
    # That to which they promote together.
    IN_COMMON = auto()


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    operands: Operands
    obstacle: Obstacle
    wants: frozenset[str]


LOWERINGS: dict[Op, Lowering] = {}
# Those whose lowerings hold for complex numbers too.
COMPLEX_OPS: set[OpOverloadPacket] = set()


def lowers(
    *ops: Op, operands: Operands = Operands.AS_GIVEN, obstacle: Obstacle = lambda _: None
) -> Callable[[Function], Function]:
    """Enters a function for these overloads, or for all overloads of these packets."""

    def enter(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        wants = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
        LOWERINGS.update(dict.fromkeys(ops, Lowering(function, operands, obstacle, frozenset(wants))))
        return function

    return enter


def lower_all(rows: Mapping[Op, Callable[..., Any]], operands: Operands = Operands.AS_GIVEN) -> None:
    for op, function in rows.items():
        lowers(op, operands=operands)(function)


def take_complex(*ops: OpOverloadPacket) -> None:
    COMPLEX_OPS.update(ops)


def lowering_of(target: object) -> Lowering | None:
    op: Any = target
    if not isinstance(op, OpOverload) or op._schema.is_mutable:
        return None
    return LOWERINGS.get(op) or LOWERINGS.get(op.overloadpacket)


def is_float(dtype: DType) -> bool:
    return xp.isdtype(dtype, "real floating")


def is_complex(dtype: DType) -> bool:
    return xp.isdtype(dtype, "complex floating")


def widened(dtype: DType) -> DType:
    """The dtype in which PyTorch does the arithmetic of this one."""
    return xp.float32 if dtype in (xp.float16, xp.bfloat16) else dtype


def convert(value: Array | float, dtype: DType) -> Array:
    """An array or a Python number in this dtype. An integer that does not fit wraps."""
    if isinstance(value, Array):
        if is_complex(value.dtype) and not is_complex(dtype):
            return convert(value != 0 if dtype == xp.bool else xp.real(value), dtype)
        # PyTorch takes a float to a narrow integer by way of a wide one, so it wraps too, where einloom's saturates.
        if is_float(value.dtype) and dtype in (xp.uint8, xp.int8, xp.int16):
            value = xp.astype(value, xp.int64 if dtype == xp.uint8 else xp.int32)
        return value if value.dtype == dtype else xp.astype(value, dtype)
    if xp.isdtype(dtype, "integral"):
        limits = xp.iinfo(dtype)
        value = (int(value) - limits.min) % (1 << limits.bits) + limits.min
    return xp.full((), bool(value) if dtype == xp.bool else value, dtype=dtype)


def fitting(value: Array | float, dtype: DType) -> Array:
    """As `convert`, where PyTorch refuses a number that does not fit. It lets a negative integer wrap to `uint8`."""
    if not isinstance(value, Array) and dtype != xp.bool and not is_complex(dtype):
        value = value.real if value.imag == 0 else value
        if value.imag:
            fits = False
        elif is_float(dtype):
            fits = not math.isfinite(value) or abs(value) <= xp.finfo(dtype).max
        else:
            limits = xp.iinfo(dtype)
            fits = (min(limits.min, -limits.max) if isinstance(value, int) else limits.min) <= value <= limits.max
        if not fits:
            raise RuntimeError(f"value {value} cannot be converted to type {dtype.name} without overflow")
    return convert(value, dtype)


def ranked(x: Array) -> Array:
    """`x` with at least one axis. PyTorch lets an op name axis 0 or -1 of a scalar."""
    return x if x.ndim else x[None]


def along(x: Array, dim: int, entry: Any) -> tuple[Any, ...]:
    """The index that has this entry for one axis of `x`, and takes the others whole."""
    return (*[slice(None)] * (dim % x.ndim), entry)


def positions(x: Array, dim: int) -> Array:
    """Each element's position along one axis, in a shape that broadcasts to that of `x`."""
    dim %= x.ndim
    return xp.reshape(
        xp.arange(x.shape[dim], dtype=index_dtype(x.shape[dim])), (x.shape[dim], *[1] * (x.ndim - dim - 1))
    )


def index_dtype(extent: int) -> DType:
    """PyTorch's indices are int64, of which a vector holds half as many."""
    return xp.int32 if extent < 1 << 31 else xp.int64


def backward_of(forward: Callable[..., Array]) -> Callable[..., Array]:
    """The lowering of an op that takes a gradient, and then the arguments of `forward`."""
    return lambda gradient, x, *options: xp.vjp(lambda x: forward(x, *options), x)[1](gradient)[0]
