"""Holds `einloom.jax.jit` against `jax.jit`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from einloom.jax import jit

# Error allowed, as a share of a result's largest finite magnitude, by the bytes in a real number.
TOLERANCE = {2: 2e-2, 4: 2e-5, 8: 1e-11}
# Of training, in a curve of losses.
STEPS = 40


def normal(*shape: int, dtype: Any = np.float32) -> NDArray[Any]:
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_close(actual: Any, expected: Any) -> None:
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, ours), theirs in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        place = f"result{jax.tree_util.keystr(path)}"
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), place
        if not jax.numpy.issubdtype(theirs.dtype, np.inexact):
            assert (ours == theirs).all(), place
            continue
        exact = np.asarray(theirs).astype(np.complex128)
        bound = TOLERANCE[jax.numpy.finfo(theirs.dtype).bits // 8] * np.abs(exact[np.isfinite(exact)]).max(initial=0)
        np.testing.assert_allclose(np.asarray(ours).astype(np.complex128), exact, rtol=0, atol=bound, err_msg=place)


def runs_on_einloom(jitted: Any, *args: Any, **kwargs: Any) -> bool:
    return "custom_call @einloom" in jitted.lower(*args, **kwargs).as_text()


def assert_same_as_xla(function: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    ours = jit(function)
    actual, expected = ours(*args, **kwargs), jax.jit(function)(*args, **kwargs)
    assert_close(actual, expected)
    kinds = [[(type(x), jax.typeof(x), x.committed) for x in jax.tree.leaves(tree)] for tree in (actual, expected)]
    assert kinds[0] == kinds[1]
    assert runs_on_einloom(ours, *args, **kwargs)


def assert_same_curve(step: Callable[..., Any], start: Any, *batch: Any) -> None:
    curves = []
    for compiler in (jit, jax.jit):
        state, compiled, losses = jax.tree.map(jax.numpy.copy, start), compiler(step, donate_argnums=0), []
        for _ in range(STEPS):
            state, loss = compiled(state, *batch)
            losses.append(float(loss))
        curves.append(losses)
    np.testing.assert_allclose(*curves, rtol=1e-3)
    assert curves[0][-1] < curves[0][0] / 2
