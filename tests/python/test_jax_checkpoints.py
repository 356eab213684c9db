"""`jax.checkpoint` saves its memory, and keeps its values."""

import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import pytest
from jax import Array, lax

from einloom import Program
from jax_checks import assert_same_as_xla, normal

Function = Callable[..., Any]

WEIGHTS, BATCH = normal(16, 16) / 4, normal(512, 16)


def block(w: Array, x: Array) -> Array:
    return reduce(lambda x, _: jnp.tanh(x @ w), range(6), x)


def stack(block: Function, w: Array, x: Array) -> Array:
    return reduce(lambda x, _: block(w, x), range(12), x).sum()


def compiled(function: Function) -> Program:
    return Program.parse(jax.jit(function).lower(WEIGHTS, BATCH).as_text())


def arena_bytes(loss: Function) -> int:
    """The arena of the outermost plan, and the largest of those within it."""
    outer, *inner = map(int, re.findall(r"an arena of (\d+)", compiled(jax.grad(loss)).describe("loops")))
    return outer + max(inner, default=0)


CHECKPOINTS: dict[str, Function] = {
    "plain": jax.checkpoint(block),
    "jitted within": jax.checkpoint(jax.jit(block)),
    "jitted around": jax.jit(jax.checkpoint(block)),
    "nested": jax.checkpoint(lambda w, x: jax.checkpoint(block)(w, jnp.sin(x))),
    "weights unpinned": jax.checkpoint(block, prevent_cse=(False, True)),
    "masked": jax.checkpoint(lambda w, x: block(jnp.tril(w), x)),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_saves_memory_and_keeps_the_gradient(name: str) -> None:
    loss = partial(stack, CHECKPOINTS[name])
    assert 2 * arena_bytes(loss) < arena_bytes(partial(stack, block))
    assert_same_as_xla(jax.value_and_grad(loss, (0, 1)), WEIGHTS, BATCH)


def test_a_barrier_costs_nothing_where_nothing_is_repeated() -> None:
    def scanned(step: Function, w: Array, x: Array) -> Array:
        return lax.scan(lambda x, _: (step(w, x), None), x, length=6)[0].sum()

    assert "case" not in compiled(jax.grad(partial(scanned, jax.checkpoint(block)))).describe()
    assert compiled(lambda w, x: lax.optimization_barrier(x * 2) + w[0]).kernel_count() == 1
