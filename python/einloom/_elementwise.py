"""Functions of each element."""

from collections.abc import Callable

from ._array import Array, Operand, named
from ._core import apply
from ._creation import viewed
from ._dtypes import float64, iinfo, isdtype
from ._layouts import Layout
from ._writes import read_only, view

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "clip", "conj",
    "copysign", "cos", "cosh", "digamma", "divide", "equal", "erf", "erf_inv", "erfc", "exp", "expm1", "floor",
    "floor_divide", "fmod", "gelu", "gelu_tanh", "greater", "greater_equal", "hypot", "imag", "isfinite", "isinf",
    "isnan", "less", "less_equal", "lgamma", "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "make_complex", "maximum", "minimum", "multiply", "negative", "nextafter", "not_equal",
    "positive", "pow", "real", "reciprocal", "relu", "remainder", "round", "rsqrt", "sigmoid", "sign", "signbit",
    "silu", "sin", "sinh", "sqrt", "square", "stop_gradient", "subtract", "tan", "tanh", "trunc", "truncate_divide",
]  # fmt: skip


def _unary(name: str, doc: str) -> Callable[[Operand], Array]:
    def function(x: Operand, /) -> Array:
        return apply(name, x)

    return named(function, name, doc)


def _binary(name: str, doc: str) -> Callable[[Operand, Operand], Array]:
    def function(x1: Operand, x2: Operand, /) -> Array:
        return apply(name, x1, x2)

    return named(function, name, doc)


abs = _unary("abs", "The magnitude.")
acos = _unary("acos", "The inverse cosine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
asin = _unary("asin", "The inverse sine.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
atan = _unary("atan", "The inverse tangent.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
bitwise_invert = _unary("bitwise_invert", "`~x`.")
ceil = _unary("ceil", "Rounds up.")
conj = _unary("conj", "The complex conjugate.")
cos = _unary("cos", "The cosine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
exp = _unary("exp", "`e ** x`.")
expm1 = _unary("expm1", "`e ** x - 1`, accurate near zero.")
floor = _unary("floor", "Rounds down.")
isfinite = _unary("isfinite", "Where an element is neither infinite nor NaN.")
isinf = _unary("isinf", "Where an element is infinite.")
isnan = _unary("isnan", "Where an element is NaN.")
log = _unary("log", "The natural logarithm.")
log10 = _unary("log10", "The logarithm to base 10.")
log1p = _unary("log1p", "`log(1 + x)`, accurate near zero.")
log2 = _unary("log2", "The logarithm to base 2.")
logical_not = _unary("logical_not", "Where an element is zero.")
negative = _unary("negative", "`-x`.")
positive = _unary("positive", "`+x`.")
reciprocal = _unary("reciprocal", "`1 / x`, of floats.")
round = _unary("round", "Rounds to the nearest integer, and halves to the even one.")
sign = _unary("sign", "`x / abs(x)`, but zeros and NaN stay as they are.")
signbit = _unary("signbit", "Where the sign bit is set.")
sin = _unary("sin", "The sine.")
sinh = _unary("sinh", "The hyperbolic sine.")
sqrt = _unary("sqrt", "The square root.")
square = _unary("square", "`x * x`.")
tan = _unary("tan", "The tangent.")
tanh = _unary("tanh", "The hyperbolic tangent.")
trunc = _unary("trunc", "Rounds towards zero.")

add = _binary("add", "`x1 + x2`.")
atan2 = _binary("atan2", "The angle of the point `(x2, x1)`.")
bitwise_and = _binary("bitwise_and", "`x1 & x2`.")
bitwise_left_shift = _binary("bitwise_left_shift", "`x1 << x2`.")
bitwise_or = _binary("bitwise_or", "`x1 | x2`.")
bitwise_right_shift = _binary("bitwise_right_shift", "`x1 >> x2`.")
bitwise_xor = _binary("bitwise_xor", "`x1 ^ x2`.")
copysign = _binary("copysign", "The magnitude of `x1` with the sign bit of `x2`.")
divide = _binary("divide", "`x1 / x2`. Integers give the default float.")
equal = _binary("equal", "`x1 == x2`.")
floor_divide = _binary("floor_divide", "`x1 // x2`.")
greater = _binary("greater", "`x1 > x2`.")
greater_equal = _binary("greater_equal", "`x1 >= x2`.")
hypot = _binary("hypot", "`sqrt(x1 ** 2 + x2 ** 2)`, without overflow on the way.")
less = _binary("less", "`x1 < x2`.")
less_equal = _binary("less_equal", "`x1 <= x2`.")
logaddexp = _binary("logaddexp", "`log(exp(x1) + exp(x2))`, without overflow on the way.")
logical_and = _binary("logical_and", "Where neither is zero.")
logical_or = _binary("logical_or", "Where either is not zero.")
logical_xor = _binary("logical_xor", "Where just one is zero.")
maximum = _binary("maximum", "The greater of each pair, or NaN if either is.")
minimum = _binary("minimum", "The lesser of each pair, or NaN if either is.")
multiply = _binary("multiply", "`x1 * x2`.")
nextafter = _binary("nextafter", "The float next to `x1` in the direction of `x2`.")
not_equal = _binary("not_equal", "`x1 != x2`.")
pow = _binary("pow", "`x1 ** x2`.")
remainder = _binary("remainder", "`x1 % x2`, which has the sign of `x2`.")
subtract = _binary("subtract", "`x1 - x2`.")

# These are beyond the standard.
cbrt = _unary("cbrt", "The cube root.")
digamma = _unary("digamma", "The derivative of `lgamma`.")
erf = _unary("erf", "The error function.")
erf_inv = _unary("erf_inv", "The inverse of the error function.")
erfc = _unary("erfc", "`1 - erf(x)`, accurate in the tail.")
gelu = _unary("gelu", "`x` times the normal distribution function of `x`.")
gelu_tanh = _unary("gelu_tanh", "The approximation of `gelu` by a hyperbolic tangent.")
lgamma = _unary("lgamma", "The logarithm of the gamma function's magnitude.")
relu = _unary("relu", "Zero where an element is not positive.")
rsqrt = _unary("rsqrt", "`1 / sqrt(x)`.")
sigmoid = _unary("sigmoid", "`1 / (1 + exp(-x))`.")
silu = _unary("silu", "`x * sigmoid(x)`.")
stop_gradient = _unary("stop_gradient", "The same values, with no derivative.")
fmod = _binary("fmod", "The remainder with the sign of `x1`.")
make_complex = _binary("make_complex", "`x1 + 1j * x2`, exactly.")
truncate_divide = _binary("truncate_divide", "The quotient, which for integers is rounded towards zero.")


def real(x: Array, /) -> Array:
    """A view of the real part."""

    def place(layout: Layout, _: Array) -> Layout:
        return layout._replace(component="real") if _is_complex(x) else layout

    return view(x, lambda x: apply("real", x), place)


def imag(x: Array, /) -> Array:
    """A view of the imaginary part."""
    if _is_complex(viewed(x)):
        return view(x, lambda x: apply("imag", x), lambda layout, _: layout._replace(component="imag"))
    return view(apply("imag", x), positive, lambda layout, _: read_only(layout, "the imaginary part of real numbers"))


def _is_complex(x: Array) -> bool:
    return isdtype(x.dtype, "complex floating")


def _is_float(bound: object) -> bool:
    return bound is not None and not isinstance(bound, int) and isdtype(viewed(bound).dtype, "real floating")


def clip(x: Array, /, min: Array | float | None = None, max: Array | float | None = None) -> Array:
    """Each element, moved between the bounds. Floats keep their dtype, and integers promote with the bounds."""
    operand = x if isinstance(x, (int, float)) else viewed(x)
    dtype = operand.dtype if isinstance(operand, Array) and not operand._is_number else None
    # An integer past the dtype's range bounds nothing.
    if dtype is not None and isdtype(dtype, "integral"):
        limits = iinfo(dtype)
        min = None if isinstance(min, int) and min <= limits.min else min
        max = None if isinstance(max, int) and max >= limits.max else max
        # Any narrower float would round the elements that are within the bounds.
        if dtype.itemsize >= 4 and any(map(_is_float, (min, max))):
            operand = apply("astype", operand, float64)
    raised = operand if min is None else maximum(operand, min)
    clipped = positive(raised) if max is None else minimum(raised, max)
    return apply("astype", clipped, dtype) if dtype is not None and isdtype(dtype, "real floating") else clipped
