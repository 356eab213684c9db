"""Quantiles, histograms and interpolation."""

from typing import Any

import numpy as np

from rows import Array, f32, f64, i32, integers, reals, row

METHODS: list[Any] = ["linear", "lower", "higher", "nearest", "midpoint"]
FRACTIONS = [0, 0.1, 0.3, 0.5, 0.9, 1]
TIMES = i32(0, 10, 20, 30) + 1_700_000_000
KNOTS = f64(-1.5, -0.25, 0.125, 1)


def interpolate_columns(x: Array, knots: Array, values: Array) -> Array:
    """Each column of the values, on a last axis."""
    return np.stack([np.interp(x, knots, column) for column in values.T], -1)


ROWS = [
    row("median", lambda x: [np.median(x, 0), np.median(x, 1), np.median(x)], reals(4, 3)),
    row("median of integers", lambda x: np.median(x, -1).astype(np.float32), integers(2, 20)),
    row("median with NaN", lambda x: np.median(x, 1), f32([1, np.nan, 2, 3], [4, 1, np.inf, 2])),
    row("quantile", lambda x: np.quantile(x, 0.35, (0, 2), keepdims=True), reals(2, 3, 4)),
    row("quantiles", lambda x: [np.quantile(x, FRACTIONS, 0, method=method) for method in METHODS], reals(6, 2)),
    row("histogram", lambda x: np.histogram(x, 5, (-1, 1.5))[0], reals(5, 8)),
    row("histogram, on the edges", lambda x: np.histogram(x, 10, (0, 1))[0], np.arange(-1, 12, dtype=np.float32) / 10),
    row("histogram of integers", lambda x: np.histogram(x, 4, (-5, 5))[0], integers(30)),
    row("histogram, spanning", lambda x: np.histogram(x, 4), reals(3, 7)),
    row("histogram, spanning one value", lambda x: np.histogram(x, 2), f32(3, 3)),
    row("histogram between edges", lambda x, edges: np.histogram(x, edges)[0], f64(1, -1.5, 0, np.nan, 2, 0.5), KNOTS),
    row("histogram of times", lambda x, edges: np.histogram(x, edges)[0], TIMES[:3] + 1, TIMES),
    row("histogram of halves", lambda x: np.histogram(x, 2, (0.1, 0.3))[0], np.array([0.1, 0.3], np.float16)),
    row("interpolate times", lambda *given: np.interp(*given).astype(np.float32), TIMES + 5, TIMES, f32(0, 1, 3, 7)),
    row("weighted histogram", lambda x, w: np.histogram(x, 3, (-1.5, 1.5), weights=w)[0], reals(9), reals(9)),
    row("bincount", lambda x: np.bincount(x, minlength=5), i32(3, 0, 3, 1)),
    row("interpolate", np.interp, reals(3, 4), KNOTS, reals(4)),
    row("interpolate columns", interpolate_columns, reals(5), KNOTS, reals(4, 2)),
    row("interpolate one knot", np.interp, reals(3), f64(0.5), reals(1)),
    row(
        "interpolate at the edges",
        np.interp,
        f64(-np.inf, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4, np.inf, np.nan),
        f64(0, 1, 1, 2, 3, 4),
        f64(1, 2, 5, 7, np.inf, np.inf),
    ),
]
