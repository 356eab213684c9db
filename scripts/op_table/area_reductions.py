"""Folds along axes, running folds, and folds by label."""

import jax
import numpy as np

from rows import bools, complexes, f32, f64, i32, integers, reals, row

IDS = i32(2, 0, 2, -1, 4)

ROWS = [
    row("sum", lambda x: (x.sum((0, -1)), x.sum()), reals(2, 3, 2)),
    row("sum of bools", lambda x: x.sum(1, keepdims=True), bools(2, 9)),
    row("prod", lambda x: x.prod(-1), reals(2, 5)),
    row("max", lambda x: x.max((0, 2)), reals(2, 3, 2)),
    row("min", lambda x: x.min(0, keepdims=True), reals(3, 2)),
    row("argmax", lambda x: (x.argmax(-1), x.argmax()), integers(3, 9)),
    row("argmin", lambda x: x.argmin(0, keepdims=True), reals(3, 2)),
    row("all, any", lambda x: (x.all(1), x.any(1)), f64([0, 0], [0, 2], [np.nan, 1])),
    row("count_nonzero", lambda x: np.count_nonzero(x, 1), integers(3, 7, low=-1, high=2)),
    row("mean", lambda x: x.mean(0), reals(3, 2)),
    row("variance", lambda x: (x.var(1), x.var(ddof=1)), reals(2, 4)),
    row("std", lambda x: (x.std(1), x.std(0, ddof=0.5)), reals(3, 4)),
    row("variance of too few", lambda x: np.full(2, np.nan), reals(2, 2)),
    row("complex statistics", lambda z: (z.mean(0), z.var(0)), complexes(3, 2)),
    row("norm", lambda x: np.linalg.vector_norm(x, axis=1), reals(2, 4)),
    row("softmax", lambda x: jax.nn.softmax(x, 0), reals(3, 2)),
    row("log_softmax", jax.nn.log_softmax, reals(2, 3)),
    row("logsumexp", lambda x: jax.nn.logsumexp(x, (0, 2)), reals(2, 3, 2)),
    row("cumsum", lambda x: np.cumsum(x, 0), reals(5, 2)),
    row("cumprod", lambda x: np.cumprod(x, -1), reals(2, 5)),
    row("cummax", lambda x: np.maximum.accumulate(x, -1), reals(2, 5)),
    row("cummin", lambda x: np.minimum.accumulate(x, 0), reals(5, 2)),
    row("cummax past NaN", np.maximum.accumulate, f32(1, 3, np.nan, 9)),
    row("cumlogsumexp", lambda x: np.logaddexp.accumulate(x, -1), reals(2, 5)),
    row("cumlogsumexp far out", np.logaddexp.accumulate, f32(-np.inf, -np.inf, -1e3, -1e3, 1e3, np.inf)),
    row("diff", lambda x: [np.diff(x, n) for n in (0, 1, 2, 9)], reals(2, 4)),
    row("diff of bools", np.diff, bools(9)),
    row("segment_sum", lambda x, ids: jax.ops.segment_sum(x, ids, 4), reals(5, 2), IDS),
    row("segment_max", lambda x, ids: jax.ops.segment_max(x, ids, 2), reals(5, 2), i32(1, 0, 1, 1, 7)),
    row("segment_min", lambda x, ids: jax.ops.segment_min(x, ids, 2), reals(4), i32(1, 0, 1, 0)),
    row("empty segments", lambda x, ids: jax.ops.segment_max(x, ids, 4), f32(1, 2, 3, 4, 5), IDS),
]
