"""Sparse attention and recurrences, written out step by step, and PyTorch's CTC loss."""

from typing import Any

import numpy as np
import torch

from area_windows import ATTENTION, pytorch
from rows import Array, i32, reals, row

PATTERN = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 1]], bool)
STEPS = 11


def in_blocks(q: Array, k: Array, v: Array, pattern: Array) -> Array:
    """Blocks of two queries and three keys."""
    return pytorch(ATTENTION)(q, k, v, pattern.repeat(2, 0).repeat(3, 1)[: len(q), : len(k)])


def weights(queries: Array, keys: Array) -> Array:
    """The softmax of the scores."""
    exponentials: Array = np.exp(queries @ keys.T / np.sqrt(keys.shape[-1]))
    return exponentials / exponentials.sum(-1, keepdims=True)


def native_sparse(q: Array, k: Array, v: Array, gates: Array) -> Array:
    """Runs of two keys at every step, four blocks of two, and a window of three, for heads that share their keys."""
    result = np.zeros((*q.shape[:2], v.shape[-1]))
    for t in range(q.shape[1]):
        coarse_keys, coarse_values = ((x[:t] + x[1 : t + 1]) / 2 for x in (k, v))
        coarse = weights(q[:, t], coarse_keys)
        importance = np.zeros(t // 2 + 1)
        for start, weight in enumerate(coarse.sum(0)):
            np.add.at(importance, [start // 2, (start + 1) // 2], weight)
        importance[0] = importance[-2:] = np.inf
        chosen = np.argsort(-importance, kind="stable")[:4]
        selected, latest = [s for s in range(t + 1) if s // 2 in chosen], list(range(max(t - 2, 0), t + 1))
        branches = [coarse @ coarse_values] + [weights(q[:, t], k[seen]) @ v[seen] for seen in (selected, latest)]
        result[:, t] = np.einsum("bho,hb->ho", np.array(branches), gates[:, t])
    return result


def delta_rule(q: Array, k: Array, v: Array, g: Array, beta: Array, state: Array) -> list[Array]:
    """The outputs and the last state."""
    outputs = []
    for t in range(len(q)):
        state = np.exp(g[t])[:, None] * state
        state = state + beta[t] * np.outer(k[t], v[t] - k[t] @ state)
        outputs.append(q[t] @ state)
    return [np.array(outputs), state]


def rwkv7(r: Array, k: Array, v: Array, g: Array, a: Array, b: Array, state: Array) -> list[Array]:
    """The outputs and the last state."""
    outputs = []
    for t in range(len(r)):
        state = (np.diag(np.exp(g[t])) + np.outer(b[t], a[t])) @ state + np.outer(k[t], v[t])
        outputs.append(r[t] @ state)
    return [np.array(outputs), state]


def mamba2(x: Array, delta: Array, rate: Array, b: Array, c: Array, state: Array) -> list[Array]:
    """The outputs and the last state."""
    outputs = []
    for t in range(len(x)):
        state = np.exp(delta[t] * rate) * state + delta[t] * np.outer(b[t], x[t])
        outputs.append(c[t] @ state)
    return [np.array(outputs), state]


def ctc(logits: Array, steps: Array, labels: Array, lengths: Array, **options: Any) -> Array:
    """PyTorch's loss, which takes logarithms of probabilities, by steps first."""
    logarithms = torch.from_numpy(logits).log_softmax(-1).transpose(0, 1).numpy()
    return pytorch("ctc_loss", **options)(logarithms, labels.astype(np.int64), steps, lengths)


SMALL, DECAYS = reals(STEPS, 2, low=-0.7, high=0.7), reals(STEPS, 2, low=-1, high=0)
SHARES, STATE = reals(STEPS, 1, low=0, high=1), reals(2, 2)
SPELLING = reals(3, 5, 4), i32(5, 4, 3), i32([1, 1, 3], [2, 3, 1], [3, 2, 2]), i32(3, 2, 0)

ROWS = [
    row("blocks", in_blocks, reals(5, 2), reals(7, 2), reals(7, 3), PATTERN),
    row("native sparse", native_sparse, reals(2, 13, 2), reals(13, 2), reals(13, 1), reals(2, 13, 3)),
    row("delta rule", delta_rule, SMALL, SMALL, SMALL, reals(STEPS, 1, low=-1, high=0), SHARES, STATE),
    row("delta rule, by features", delta_rule, SMALL, SMALL, SMALL, DECAYS, SHARES, STATE),
    row("rwkv7", rwkv7, SMALL, SMALL, SMALL, DECAYS, SMALL, SMALL, STATE),
    row("mamba2", mamba2, SMALL, SHARES, reals(1, 1, low=-2, high=0), SMALL, SMALL, STATE),
    row("ctc", lambda *given: [ctc(*given, reduction=kind) for kind in ("none", "mean")], *SPELLING),
    row(
        "ctc, with too few steps",
        lambda *given: ctc(*given, blank=2, reduction="none", zero_infinity=True),
        reals(2, 3, 3),
        i32(3, 2),
        i32([0, 1], [1, 1]),
        i32(2, 2),
    ),
]
