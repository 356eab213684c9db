"""Sorting, searching and sets."""

import jax
import jax.numpy as jnp
import numpy as np

from rows import bools, complexes, f32, i32, integers, reals, row

SPECIAL = f32(1, np.nan, 0.0, -np.inf, -0.0, 1, -np.nan, np.inf, 0.0, -2)
ASCENDING = f32(-np.inf, -1, 0, 0, 2, np.nan)

ROWS = [
    row("sort", lambda x: np.sort(x, 0), reals(5, 2)),
    row("sort_descending", lambda x: -np.sort(-x), reals(2, 5)),
    row("argsort", lambda x: np.argsort(x, stable=True), integers(2, 12)),
    row("argsort special", lambda x: np.argsort(x, stable=True), SPECIAL),
    row("argsort f16", lambda x: np.argsort(x, stable=True), SPECIAL.astype("f2")),
    row("argsort bools", lambda x: np.argsort(x, stable=True), bools(9)),
    row("argsort_descending", lambda x: jnp.argsort(x, descending=True), SPECIAL),
    row("sort complex", np.sort, np.array([1 + 2j, 1 - 1j, -3 + 5j, 1j])),
    row("top_k", lambda x: jax.lax.top_k(x, 2), reals(2, 5)),
    row("top_k with ties", lambda x: jax.lax.top_k(x, 4), i32(3, 9, 1, 9, 3)),
    row("searchsorted left", np.searchsorted, ASCENDING, SPECIAL.reshape(2, 5)),
    row("searchsorted right", lambda x, v: x.searchsorted(v, "right"), ASCENDING, SPECIAL),
    row("searchsorted a scalar", lambda x: x.searchsorted(2.5), i32(1, 2, 3, 4)),
    row("searchsorted nothing", np.searchsorted, i32(), i32(1, 2)),
    row("isin", np.isin, integers(2, 9), integers(2, 4)),
    row("isin special", np.isin, SPECIAL, f32(np.nan, 0, np.inf)),
    row("isin complex", lambda z: np.isin(z, z[:2]), complexes(3)),
    row("isin nothing", np.isin, i32(1, 2), i32()),
    row("nonzero", np.nonzero, integers(2, 3, 4, low=-1, high=2)),
    row("nonzero special", np.nonzero, SPECIAL),
    row("nonzero of nothing", np.nonzero, reals(2, 0)),
    row("unique", np.unique_all, integers(3, 4, low=-3, high=4)),
    row("unique special", np.unique_all, SPECIAL),
    row("unique of nothing", np.unique_all, i32()),
]
