"""Tensors from rules."""

import jax
import numpy as np

from rows import i32, reals, row

ROWS = [
    row("zeros, ones", lambda: (np.zeros((2, 0), "f2"), np.ones(2, "?"))),
    row("full", lambda: np.full((1, 2), 7, "u1")),
    row("likes", lambda x: (np.zeros_like(x), np.ones_like(x), np.full_like(x, 3)), reals(2)),
    row("arange", lambda: np.arange(4, dtype="f4")),
    row("arange_by", lambda: (np.arange(1, 8, 3), np.arange(1, 1, 3))),
    row("arange_by downwards", lambda: np.arange(1, -0.2, -0.25)),
    row("arange_by across i8", lambda: np.arange(-128, 127, 50, dtype="i1")),
    row("linspace", lambda: [np.linspace(-1, 0.3, count) for count in (0, 1, 7)]),
    row("linspace short of the end", lambda: np.linspace(2, 3, 5, False, dtype="f4")),
    row("linspace of integers", lambda: np.linspace(-2, 9, 4, dtype="f4")),
    row("linspace complex", lambda: np.linspace(1 - 2j, 0.3j, 4)),
    row("eye", lambda: np.eye(3)),
    row("eye_offset", lambda: [np.eye(2, 3, k, "i4") for k in (-1, 1, 9)]),
    row("tril", lambda x: [np.tril(x, k) for k in (-1, 0, 1)], reals(2, 2, 3)),
    row("triu", lambda x: [np.triu(x, k) for k in (-9, 0, 1)], reals(3, 2)),
    row("meshgrid ij", lambda x, y: np.meshgrid(x, y, indexing="ij"), reals(2), reals(3)),
    row("meshgrid xy", np.meshgrid, reals(2), reals(3), reals(1)),
    row("one_hot", lambda x: jax.nn.one_hot(x, 3, dtype="f4"), i32([2, 0], [-1, 3])),
    row("one_hot of bytes", lambda x: np.eye(300, dtype="?")[x], np.array([3], "u1")),
]
