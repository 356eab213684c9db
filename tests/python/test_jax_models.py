"""A Linen model that Optax trains follows XLA's loss curve, and JAX's libraries give XLA's values."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen
from jax import Array
from jax.experimental.ode import odeint

from einloom.jax import jit
from jax_checks import STEPS, assert_same_as_xla, assert_same_curve, normal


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


def test_the_gradient_of_an_adaptive_ode_solver() -> None:
    def swing(damping: Array, start: Array) -> Array:
        path = odeint(lambda y, t, k: jnp.array([y[1], -jnp.sin(y[0]) - k * y[1]]), start, jnp.arange(4.0), damping)
        return jnp.square(path).sum()

    with jax.enable_x64():
        assert_same_as_xla(jax.value_and_grad(swing, (0, 1)), 0.3, np.array([1.0, 0.0]))
