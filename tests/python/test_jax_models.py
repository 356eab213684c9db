"""Flax models that Optax trains follow XLA's loss curve, and JAX's libraries give XLA's values."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen, nnx
from jax import Array
from jax.experimental.ode import odeint

from einloom.jax import jit
from jax_checks import assert_same_as_xla, normal

STEPS = 40


def assert_same_curve(step: Callable[..., Any], start: Any, *batch: Any) -> None:
    curves = []
    for compiler in (jit, jax.jit):
        state, compiled, losses = jax.tree.map(jnp.copy, start), compiler(step, donate_argnums=0), []
        for _ in range(STEPS):
            state, loss = compiled(state, *batch)
            losses.append(float(loss))
        curves.append(losses)
    np.testing.assert_allclose(*curves, rtol=1e-3)
    assert curves[0][-1] < curves[0][0] / 2


class Classifier(linen.Module):
    @linen.compact
    def __call__(self, images: Array) -> Any:
        x = linen.BatchNorm(use_running_average=False)(linen.Conv(8, (3, 3), use_bias=False)(images))
        x = linen.avg_pool(linen.gelu(x), (2, 2), (2, 2)).reshape(len(x), -1)
        return linen.Dense(4)(linen.Dropout(0.2, deterministic=False)(x))


def test_a_linen_network_with_dropout_and_batch_norm_trains_as_on_xla() -> None:
    model, images, labels = Classifier(), normal(32, 8, 8, 1), np.arange(32) % 4
    schedule = optax.warmup_cosine_decay_schedule(0.0, 1e-2, 5, STEPS)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))

    def step(state: Any, images: Array, labels: Array) -> Any:
        parameters, statistics, moments, key = state
        key, dropout = jax.random.split(key)

        def loss(parameters: Any) -> Any:
            variables = {"params": parameters, **statistics}
            logits, updated = model.apply(variables, images, rngs={"dropout": dropout}, mutable="batch_stats")
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), updated

        (value, statistics), gradients = jax.value_and_grad(loss, has_aux=True)(parameters)
        updates, moments = optimizer.update(gradients, moments, parameters)
        return (optax.apply_updates(parameters, updates), statistics, moments, key), value

    variables = jit(model.init)(jax.random.key(0), images)
    parameters = variables.pop("params")
    assert_same_curve(step, (parameters, variables, optimizer.init(parameters), jax.random.key(1)), images, labels)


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


def test_the_gradient_of_an_adaptive_ode_solver() -> None:
    def swing(damping: Array, start: Array) -> Array:
        path = odeint(lambda y, t, k: jnp.array([y[1], -jnp.sin(y[0]) - k * y[1]]), start, jnp.arange(4.0), damping)
        return jnp.square(path).sum()

    with jax.enable_x64():
        assert_same_as_xla(jax.value_and_grad(swing, (0, 1)), 0.3, np.array([1.0, 0.0]))
