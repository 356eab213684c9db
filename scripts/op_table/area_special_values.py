"""Functions of each element at zeros, infinities, NaN and the ends of the range."""

import numpy as np

from rows import Array, f32, f64, row


def edges(dtype: str) -> Array:
    limits = np.finfo(dtype)
    magnitudes = np.array([0, limits.smallest_normal, 1e-6, 0.5, 1, 2.5, 80, 1e9, limits.max, np.inf], dtype)
    return np.concatenate([magnitudes, -magnitudes, np.array([np.nan], dtype)])


def pairs(dtype: str) -> tuple[Array, Array]:
    """A column and a row, which broadcast to every pair."""
    values = np.array([0.0, -0.0, 0.5, 1, -1, 2, -3, np.inf, -np.inf, np.nan], dtype)
    return values[:, None], values


def floor_divide(x: Array, y: Array) -> Array:
    """Where an operand is infinite, the Array API prefers the floor of the quotient to what Python and NumPy give."""
    return np.where(np.isinf(x) | np.isinf(y), np.floor(x / y), x // y)


ROWS = [
    row("abs f32", np.abs, edges("f4")),
    row("abs f64", np.abs, edges("f8")),
    row("sqrt f32", np.sqrt, edges("f4")),
    row("sqrt f64", np.sqrt, edges("f8")),
    row("cbrt f32", np.cbrt, edges("f4")),
    row("cbrt f64", np.cbrt, edges("f8")),
    row("exp f32", np.exp, edges("f4")),
    row("exp f64", np.exp, edges("f8")),
    row("expm1 f32", np.expm1, edges("f4")),
    row("expm1 f64", np.expm1, edges("f8")),
    row("log f32", np.log, edges("f4")),
    row("log f64", np.log, edges("f8")),
    row("log1p f32", np.log1p, edges("f4")),
    row("log1p f64", np.log1p, edges("f8")),
    row("log2 f32", np.log2, edges("f4")),
    row("log2 f64", np.log2, edges("f8")),
    row("log10 f32", np.log10, edges("f4")),
    row("log10 f64", np.log10, edges("f8")),
    row("sin f32", np.sin, edges("f4")),
    row("sin f64", np.sin, edges("f8")),
    row("cos f32", np.cos, edges("f4")),
    row("cos f64", np.cos, edges("f8")),
    row("tan f32", np.tan, edges("f4")),
    row("tan f64", np.tan, edges("f8")),
    row("asin f32", np.asin, edges("f4")),
    row("asin f64", np.asin, edges("f8")),
    row("acos f32", np.acos, edges("f4")),
    row("acos f64", np.acos, edges("f8")),
    row("atan f32", np.atan, edges("f4")),
    row("atan f64", np.atan, edges("f8")),
    row("sinh f32", np.sinh, edges("f4")),
    row("sinh f64", np.sinh, edges("f8")),
    row("cosh f32", np.cosh, edges("f4")),
    row("cosh f64", np.cosh, edges("f8")),
    row("tanh f32", np.tanh, edges("f4")),
    row("tanh f64", np.tanh, edges("f8")),
    row("asinh f32", np.asinh, edges("f4")),
    row("asinh f64", np.asinh, edges("f8")),
    row("acosh f32", np.acosh, edges("f4")),
    row("acosh f64", np.acosh, edges("f8")),
    row("atanh f32", np.atanh, edges("f4")),
    row("atanh f64", np.atanh, edges("f8")),
    row("floor f32", np.floor, edges("f4")),
    row("ceil f32", np.ceil, edges("f4")),
    row("round f32", np.round, edges("f4")),
    row("trunc f32", np.trunc, edges("f4")),
    row("recip f32", np.reciprocal, edges("f4")),
    row("is_nan f32", np.isnan, edges("f4")),
    row("is_infinite f32", np.isinf, edges("f4")),
    row("is_finite f32", np.isfinite, edges("f4")),
    row("is_sign_negative f32", np.signbit, edges("f4")),
    row("is_sign_negative f64", np.signbit, edges("f8")),
    row("pow f32", np.pow, *pairs("f4")),
    row("pow f64", np.pow, *pairs("f8")),
    row("atan2 f32", np.atan2, *pairs("f4")),
    row("atan2 f64", np.atan2, *pairs("f8")),
    row("hypot f32", np.hypot, *pairs("f4")),
    row("logaddexp f32", np.logaddexp, *pairs("f4")),
    row("copysign f32", np.copysign, *pairs("f4")),
    row("floor_div f32", floor_divide, *pairs("f4")),
    row("floor_mod f32", np.remainder, *pairs("f4")),
    row("next_after f32", np.nextafter, *pairs("f4")),
    row("next_after f64", np.nextafter, *pairs("f8")),
    row("div f32", np.divide, *pairs("f4")),
    row("rem f32", np.fmod, *pairs("f4")),
    row("hypot at the ends", np.hypot, f32(3e30, 3e-30, 2e38, 1e-44), f32(4e30, 4e-30, 2e38, 0)),
    row("logaddexp far out", np.logaddexp, f32(1e4, -1e4, 0, 3e38), f32(1e4, -1e4, -50, 3e38)),
    row("floor_div near a whole", np.floor_divide, f64(1, -1, 6), f64(0.1, 0.1, 0.2)),
    row("powers of two", lambda n: n.astype("f4"), np.arange(-126.0, 128, 3)),
    row("powers of ten", lambda x: np.arange(23.0), 10.0 ** np.arange(23)),
    row(
        "complex classes",
        lambda z: (np.isnan(z), np.isinf(z), np.isfinite(z)),
        np.array([1j, complex(1, np.inf), complex(np.inf, np.nan), complex(0, np.nan)]),
    ),
]
