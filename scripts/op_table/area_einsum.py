"""Einstein summation, and einops' patterns."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rows import Array, Draw, Row, bools, complexes, integers, reals, row


def numpy(spec: str, *operands: Draw) -> Row:
    return row(spec, partial(np.einsum, spec), *operands)


def convolution(x: Array, w: Array) -> Array:
    return np.einsum("bcok,fck->bfo", sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1)]), 3, -1)[:, :, ::2], w)


ROWS = [
    numpy("ba", reals(2, 3)),
    numpy("iij->ji", reals(2, 2, 3)),
    numpy("i...i", reals(2, 3, 2)),
    numpy("bA,Aa", reals(2, 3), reals(3, 2)),
    numpy("...ij,...jk->...ik", reals(2, 1, 2, 2), reals(3, 2, 1)),
    numpy("ij,ij->j", reals(1, 3), reals(2, 3)),
    numpy("i,ij,jk,k->", reals(2), reals(2, 3), reals(3, 2), reals(2)),
    numpy("i,j->ji", integers(2), reals(3)),
    numpy("ij,j", bools(4, 3), bools(3)),
    numpy("i,i", complexes(3), complexes(3)),
    row("diagonal result", np.diag, reals(3)),
    row("position", lambda x, y: x[:, 1] @ y, reals(2, 3), reals(2, 2)),
    row("convolution", convolution, reals(2, 2, 5), reals(2, 2, 3)),
    row("depthwise", lambda x, w: x[:, :2] * w[:, :1] + x[:, 2:] * w[:, 1:], reals(2, 4), reals(2, 2)),
    row("overlap", np.convolve, reals(4), reals(2)),
    row("max", lambda x, y: (x[:, :, None] * y).max(1), reals(2, 3), reals(3, 2)),
    row("min of windows", lambda x: sliding_window_view(x, 3)[::2].min(1), reals(7)),
    row("rearrange", lambda x: x.reshape(2, 2, 3).transpose(1, 2, 0).reshape(2, 6), reals(2, 6)),
    row("repeat", lambda x: np.tile(x.repeat(2)[None], (3, 1)), reals(2)),
    row("mean", lambda x: x.reshape(2, 2, 2).mean((0, 2))[None], reals(2, 4)),
    row("prod", lambda x: x.prod(0), reals(3, 2)),
]
