"""Reading and updating by index."""

import jax.numpy as jnp
import numpy as np

from rows import bools, i32, integers, reals, row

ROWS = [
    row("take", lambda x, i: np.take(x, i, 1), reals(2, 3), integers(2, 2, low=-3, high=3)),
    row("take_along_axis", lambda x, i: np.take_along_axis(x, i, 1), reals(2, 3), integers(2, 2, low=-3, high=3)),
    row("slices", lambda x: x[-1, None, 3:0:-2], reals(2, 5)),
    row("separated arrays", lambda x, i, j: x[i, :, j], reals(2, 2, 3), i32([1], [0]), i32(2, -3)),
    row("mask", lambda x, mask: x[:, mask], reals(2, 2, 3), bools(2, 3)),
    row("span", lambda x, i: x[:, i : i + 2], reals(2, 4), np.array(1, np.int32)),
    row("set", lambda x, i, u: jnp.array(x).at[i, ::2].set(u), reals(3, 3), i32(2, 5, 0), reals(3, 2)),
    row("set slices", lambda x, u: jnp.array(x).at[1:, ::-1].set(u), reals(3, 2), reals(2)),
    row("set mask", lambda x, mask, u: np.where(mask[:, None], u, x), reals(4, 2), bools(4), reals(2)),
    row("add", lambda x, i, u: jnp.array(x).at[i].add(u), reals(4), i32(1, -1, 1), reals(3)),
    row("mul", lambda x, u: jnp.array(x).at[::2].mul(u), reals(4), reals(2)),
    row("mul with repeats", lambda x, i, u: jnp.array(x).at[i].mul(u), reals(4), i32(1, -1, 1), reals(3)),
    row("min", lambda x, i, u: jnp.array(x).at[i].min(u), reals(4), i32(1, -1, 1), reals(3)),
    row("max", lambda x, i, u: jnp.array(x).at[i].max(u), reals(4), i32(1, -1, 1), reals(3)),
]
