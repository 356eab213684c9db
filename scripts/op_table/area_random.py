"""Random draws, each from the key whose words are the first operand."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import random

from rows import Array, Draw, Row, f32, f64, reals, row


def draw(name: str, function: Callable[..., Any], *operands: Array | Draw) -> Row:
    def words(generator: np.random.Generator) -> Array:
        return generator.integers(0, 2**32, 2, dtype=np.uint32)

    return row(name, lambda data, *rest: function(random.wrap_key_data(data), *rest), words, *operands)


def integers(dtype: type, low: int, high: int) -> Row:
    return draw(f"integers {low}..{high}", lambda key: random.randint(key, (6,), low, high, dtype))


WEIGHTS = f32(0, 3, 1, 0, 2, 0.5)

ROWS = [
    draw("split", lambda key: random.key_data(random.split(key, 3))),
    draw("fold_in", lambda key, n: random.key_data(random.fold_in(key, n)), np.array(9, np.int32)),
    draw("uniform", lambda key: random.uniform(key, (2, 2), np.float32)),
    draw("normal", lambda key: random.normal(key, (4,), np.float64)),
    draw("truncated_normal", lambda key: random.truncated_normal(key, -2, 2, (4,), np.float32)),
    draw("truncated by tensors", lambda key, a, b: random.truncated_normal(key, a, b, (2, 2)), f64(-1, 0.3), f64(1.5)),
    draw("exponential", lambda key: random.exponential(key, (4,), np.float32)),
    draw("gumbel", lambda key: random.gumbel(key, (4,), np.float64)),
    draw("bernoulli", lambda key: random.bernoulli(key, np.float32(0.3), (16,))),
    draw("bernoulli by a tensor", lambda key, p: random.bernoulli(key, p, (8, 2)), f32(0.2, 0.9)),
    integers(np.int32, -3, 10),
    integers(np.int32, -2_000_000_000, 2_000_000_000),
    integers(np.uint8, 0, 256),
    integers(np.uint32, 0, 2**32),
    integers(np.uint64, 5, 3_000_000_000),
    integers(np.uint64, 1, 2**62),
    draw("categorical", lambda key, logits: random.categorical(key, logits, 0), reals(3, 8)),
    draw("choice", lambda key, p: random.choice(key, 6, (4, 5), p=p).astype("i4"), WEIGHTS),
    draw("choice_distinct", lambda key, p: random.choice(key, 6, (3,), False, p).astype("i4"), WEIGHTS),
    draw("permutation", lambda key: random.permutation(key, 7)),
    draw("shuffle", lambda key, x: random.permutation(key, x, 1), reals(2, 5)),
]
