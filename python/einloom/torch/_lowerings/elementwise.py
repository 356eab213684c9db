"""Functions of each element."""

import math
import operator
from collections.abc import Callable

import einloom as xp
from einloom import Array, DType

from .table import BY_ZERO, Forbid, Operands, aten, convert, fitting, is_float, lower_all, prims

SAME_NAMES = """
    acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign cos cosh erf erfc exp expm1 hypot lgamma log log10 log1p log2 logaddexp logical_and logical_not
    logical_or logical_xor maximum minimum reciprocal rsqrt sigmoid silu sin sinh sqrt tan tanh
"""

# As in PyTorch, these take no logarithm.
POWERS: dict[float, Callable[[Array], Array]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: xp.sqrt,
    -0.5: xp.rsqrt,
    -1: xp.reciprocal,
    -2: lambda x: 1 / (x * x),
}


def multiply(x: Array, y: Array) -> Array:
    return x & y if x.dtype == xp.bool else x * y


def scaled(x: Array, factor: float) -> Array:
    return x if factor == 1 else multiply(x, fitting(factor, x.dtype))


def add(x: Array, y: Array, alpha: float = 1) -> Array:
    return x | scaled(y, alpha) if x.dtype == xp.bool else x + scaled(y, alpha)


def divisor(y: Array, forbid: Forbid) -> Array:
    if not is_float(y.dtype):
        forbid(y == 0, RuntimeError, BY_ZERO)
    return y


def floor_divide(x: Array, y: Array, *, forbid: Forbid) -> Array:
    if not is_float(x.dtype):
        return x // divisor(y, forbid)
    # Unlike the Array API's, it goes by the remainder even where an operand is infinite.
    remainder = xp.fmod(x, y)
    whole = xp.round((x - remainder) / y) - ((remainder != 0) & ((remainder < 0) != (y < 0)))
    return xp.where(y == 0, x / y, xp.copysign(whole, x / y))


def divide(x: Array, y: Array, rounding: str | None = None, *, forbid: Forbid) -> Array:
    if rounding == "floor":
        return floor_divide(x, y, forbid=forbid)
    if rounding == "trunc":
        return xp.trunc(x / y) if is_float(x.dtype) else xp.truncate_divide(x, divisor(y, forbid))
    return x / y


def power(x: Array, exponent: Array | float) -> Array:
    if not isinstance(exponent, Array) and exponent < 0 and not is_float(x.dtype):
        raise RuntimeError("Integers to negative integer powers are not allowed.")
    if not isinstance(exponent, Array) and exponent in POWERS:
        return POWERS[exponent](x)
    return xp.pow(x, fitting(exponent, x.dtype))


def clamp(x: Array, low: Array | float | None, high: Array | float | None, *, dtype: DType) -> Array:
    """A number beyond an integer dtype is no bound on that side, and an error on the other."""
    least, greatest = -math.inf, math.inf
    if xp.isdtype(dtype, "integral"):
        least, greatest = xp.iinfo(dtype).min, xp.iinfo(dtype).max
    if isinstance(high, int | float) and high < least:
        raise RuntimeError(f"value {high} cannot be converted to type {dtype.name} without overflow")
    if low is not None and (isinstance(low, Array) or not low < least):
        x = xp.maximum(x, convert(fitting(low, dtype), x.dtype))
    if high is not None and (isinstance(high, Array) or not high > greatest):
        x = xp.minimum(x, convert(fitting(high, dtype), x.dtype))
    return x


def of_floats(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: function(x) if is_float(x.dtype) else x


def round_to(x: Array, decimals: int = 0) -> Array:
    unit = 10.0 ** abs(decimals)
    if decimals == 0:
        return of_floats(xp.round)(x)
    return xp.round(x * unit) / unit if decimals > 0 else xp.round(x / unit) * unit


def truncated_power(x: Array, exponent: Array | float) -> Array:
    """An integer to a negative power in a tensor is rounded towards zero, where einloom would refuse it."""
    if is_float(x.dtype) or not isinstance(exponent, Array):
        return power(x, exponent)
    of_unit = xp.where(xp.abs(x) == 1, xp.where(exponent & 1 == 1, x, 1), 0)
    return xp.where(exponent < 0, of_unit, power(x, xp.maximum(exponent, 0)))


def sign(x: Array) -> Array:
    """Unlike the Array API's, it is zero for a NaN."""
    return x if x.dtype == xp.bool else convert(x > 0, x.dtype) - convert(x < 0, x.dtype)


def gelu(x: Array, approximate: str) -> Array:
    """PyTorch's own formula, which costs half of `einloom.gelu`, and has few digits far below zero."""
    return xp.gelu_tanh(x) if approximate == "tanh" else x * 0.5 * (1 + xp.erf(x * math.sqrt(0.5)))


def elu(x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    return xp.where(x > 0, scaled(x, scale), xp.expm1(scaled(x, input_scale)) * (alpha * scale))


lower_all({getattr(aten, name): getattr(xp, name) for name in SAME_NAMES.split()}, Operands.AS_RESULT)

lower_all(
    {
        aten.add: add,
        aten.sub: lambda x, y, alpha: x - scaled(y, alpha),
        aten.mul: multiply,
        aten.div: divide,
        aten.true_divide: divide,
        aten.floor_divide: floor_divide,
        aten.remainder: lambda x, y, *, forbid: x % divisor(y, forbid),
        aten.fmod: lambda x, y, *, forbid: xp.fmod(x, divisor(y, forbid)),
        prims.fma: lambda x, y, z: x * y + z,
        aten.neg: xp.negative,
        aten.sign: sign,
        aten.pow: truncated_power,
        aten.exp2: lambda x: xp.pow(convert(2, x.dtype), x),
        aten.digamma: lambda x: xp.where(x == 0, -1 / x, xp.digamma(x)),
        aten.erfinv: xp.erf_inv,
        aten.bitwise_not: xp.bitwise_invert,
        aten.__lshift__: xp.bitwise_left_shift,
        aten.__rshift__: xp.bitwise_right_shift,
        aten.ceil: of_floats(xp.ceil),
        aten.floor: of_floats(xp.floor),
        aten.trunc: of_floats(xp.trunc),
        aten.round: round_to,
        aten.where.self: xp.where,
        aten.clamp: clamp,
        aten.fmax: lambda x, y: xp.where((x > y) | (y != y), x, y),
        aten.fmin: lambda x, y: xp.where((x < y) | (y != y), x, y),
        aten.relu: lambda x: xp.relu(x) if is_float(x.dtype) else xp.maximum(x, convert(0, x.dtype)),
        aten.leaky_relu: lambda x, slope: xp.where(x > 0, x, x * slope),
        aten.hardtanh: clamp,
        aten.threshold: lambda x, bound, value: xp.where(x <= fitting(bound, x.dtype), fitting(value, x.dtype), x),
        aten.elu: elu,
        aten.gelu: gelu,
    },
    Operands.AS_RESULT,
)

lower_all(
    {
        aten.abs: xp.abs,
        aten.eq: operator.eq,
        aten.ne: operator.ne,
        aten.lt: operator.lt,
        aten.le: operator.le,
        aten.gt: operator.gt,
        aten.ge: operator.ge,
        aten.isnan: lambda x: x != x,
        aten.isinf: lambda x: xp.abs(x) == math.inf if is_float(x.dtype) else x != x,
        aten.signbit: lambda x: xp.signbit(x) if is_float(x.dtype) else x < convert(0, x.dtype),
        aten.nextafter: xp.nextafter,
    },
    Operands.IN_COMMON,
)
