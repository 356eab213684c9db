"""Rearranging, joining, cutting, repeating and padding."""

import numpy as np

from rows import i32, integers, reals, row

WIDTHS = [(1, 2), (7, 8)]
MOVES = [([0], [-1]), ([2], [0]), ([0, -1], [1, 0])]
ROLLS = [([1, -2], [-1, 0]), ([2], [0, 1]), ([1, 2], [1, 1])]

ROWS = [
    row("reshape", lambda x: x.T.reshape(2, -1), reals(2, 3)),
    row("flatten", lambda x: x.reshape(2, -1), reals(2, 2, 2)),
    row("unsqueeze", lambda x: [np.expand_dims(x, axes) for axes in (-2, (-1, 0, 2))], reals(2, 3)),
    row("squeeze", lambda x: (x.squeeze(0), x.squeeze((0, -1))), reals(1, 3, 1)),
    row("broadcast_to", lambda x: np.broadcast_to(x, (2, 2, 3)), reals(2, 1)),
    row("broadcast_all", np.broadcast_arrays, reals(2, 1), integers(3)),
    row("permute", lambda x: x.transpose(2, 0, 1), reals(2, 3, 2)),
    row("transpose", lambda x: x.swapaxes(0, -1), reals(2, 2, 3)),
    row("moveaxis", lambda x: [np.moveaxis(x, *move) for move in MOVES], reals(2, 2, 3)),
    row("flip", lambda x: (np.flip(x, 1), np.flip(x)), reals(2, 3)),
    row("slice", lambda x: (x[1:-1], x[2:5], x[::3]), reals(7)),
    row("concatenate", lambda x, y: np.concatenate([x, y, x], -1), reals(2, 1), integers(2, 2)),
    row("stack", lambda x, y: np.stack([x, y], -1), reals(3), reals(3)),
    row("split", lambda x: np.split(x, [1, 1], -1), reals(2, 3)),
    row("chunk", lambda x: np.split(x, 3, -1), reals(2, 6)),
    row("unstack", lambda x: np.unstack(x, axis=1), reals(2, 3)),
    row("repeat", lambda x: (x.repeat(2, 0), x.repeat(3, -1), x.repeat(0, 0)), reals(2, 2)),
    row("repeat_each", lambda x, n: x.repeat(n, 1), reals(2, 4), i32(2, 0, 1, 3)),
    row("repeat_each alike", lambda x, n: x.repeat(n, 0), reals(3), i32(2)),
    row("tile", lambda x: (np.tile(x, 2), np.tile(x, (2, 3, 1))), reals(2, 2)),
    row("roll", lambda x: [np.roll(x, shift, -1) for shift in (1, -6, 4)], reals(2, 4)),
    row("roll several", lambda x: [np.roll(x, *roll) for roll in ROLLS], reals(3, 4)),
    row("roll of nothing", lambda x: np.roll(x, 1), reals(0)),
    row("pad", lambda x, v: np.pad(x, [(0, 0), (1, 2)], constant_values=v), reals(2, 2), reals()),
    row("pad edge", lambda x: np.pad(x, WIDTHS, "edge"), reals(2, 3)),
    row("pad reflect", lambda x: np.pad(x, WIDTHS, "reflect"), reals(3, 3)),
    row("pad reflect one", lambda x: np.pad(x, (0, 2), "reflect"), reals(1)),
    row("pad symmetric", lambda x: np.pad(x, WIDTHS, "symmetric"), reals(2, 3)),
    row("pad wrap", lambda x: np.pad(x, WIDTHS, "wrap"), reals(2, 3)),
]
