"""An NNX model that Optax trains follows XLA's loss curve."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from einloom.jax import jit
from jax_checks import assert_same_curve


class Speller(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.embed, self.norm = nnx.Embed(10, 16, rngs=rngs), nnx.LayerNorm(16, rngs=rngs)
        self.attention = nnx.MultiHeadAttention(2, 16, decode=False, rngs=rngs)
        self.cell, self.head = nnx.GRUCell(16, 16, rngs=rngs), nnx.Linear(16, 10, rngs=rngs)

    def __call__(self, tokens: Array) -> Any:
        x = self.embed(tokens)
        x = self.norm(x + self.attention(x, mask=nnx.make_causal_mask(tokens)))
        _, states = jax.lax.scan(lambda state, x: self.cell(state, x), jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1))
        return self.head(states.swapaxes(0, 1))


def test_an_nnx_network_with_attention_and_a_scan_trains_as_on_xla() -> None:
    def step(state: Any, tokens: Array) -> Any:
        def loss(model: Speller) -> Any:
            return optax.softmax_cross_entropy_with_integer_labels(model(tokens[:, :-1]), tokens[:, 1:]).mean()

        model, optimizer = state
        value, gradients = nnx.value_and_grad(loss)(model)
        optimizer.update(model, gradients)
        return (model, optimizer), value

    model = jit(lambda: Speller(nnx.Rngs(0)))()
    tokens = (np.arange(8)[:, None] + 3 * np.arange(9)) % 10
    assert_same_curve(step, (model, nnx.Optimizer(model, optax.sgd(0.1, 0.9), wrt=nnx.Param)), tokens)
