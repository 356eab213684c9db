"""Writes score.mlir beside this file, and prints what main.rs must agree with."""

from pathlib import Path

import jax
import jax.numpy as jnp


def score(weight: jax.Array, x: jax.Array) -> jax.Array:
    return jnp.log1p(jnp.tanh(weight @ x) ** 2).sum()


weight = jnp.array([[0.5, -1.0, 0.25], [1.5, 0.0, -0.5]])
x = jnp.array([1.0, 2.0, 4.0])
Path(__file__).with_name("score.mlir").write_text(jax.jit(score).lower(weight, x).as_text())

print(score(weight, x))
print(jax.grad(score, argnums=1)(weight, x))
print(jax.vmap(score, in_axes=(None, 0))(weight, jnp.eye(3)))
