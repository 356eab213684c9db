"""Jacobians, rules, counted loops and branches in Python give what JAX gives, to second order."""

import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import einloom as el

# JAX under einloom's names.
JAX = SimpleNamespace(**{**vars(jnp), **vars(jax), "fori_loop": jax.lax.fori_loop})
X = np.array([0.3, -1.2, 0.8])
W = np.array([[0.5, -0.4, 0.9], [1.1, 0.2, -0.7]])


@pytest.fixture(autouse=True)
def in_float64() -> Iterator[None]:
    el.set_default_dtype(el.float64)
    with jax.enable_x64():
        yield
    el.set_default_dtype(el.float32)


def assert_agree(compute: Callable[[Any], Any]) -> None:
    found, expected = jax.tree.map(np.asarray, (compute(el), compute(JAX)))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_allclose(ours, theirs, rtol=1e-11, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", ["jacobian", "jacrev", "jacfwd", "hessian"])
@pytest.mark.parametrize("argnums", [0, 1, (1, 0)])
def test_jacobians_are_trees_of_trees(name: str, argnums: Any) -> None:
    def compute(xp: Any) -> Any:
        def layer(params: Any, x: Any, *, shift: float) -> Any:
            y = xp.tanh(params["w"] @ x + shift) * params["scale"]
            return {"y": y, "norms": (xp.sum(y * y), x[:0])}, {"peak": y.argmax(), "y": y}

        derivative = getattr(xp, name)(layer, argnums, has_aux=True)
        arguments = {"w": xp.asarray(W), "scale": 0.7}, xp.asarray(X)
        return derivative(*arguments, shift=0.1), xp.jit(derivative)(*arguments, shift=0.1)

    assert_agree(compute)


def test_a_jacobian_has_the_dtype_of_its_mode() -> None:
    def mixed(xp: Any) -> Any:
        return lambda x: (xp.astype(x, xp.float32) * 2, x * x)

    assert_agree(lambda xp: [mode(mixed(xp))(xp.asarray(X)) for mode in (xp.jacrev, xp.jacfwd)])


# Most rules are not their function's true derivative, so that it shows which was used.
def forward_rule(xp: Any) -> Any:
    @xp.custom_jvp
    def function(x: Any, scale: Any = 2.0) -> Any:
        return xp.sin(x) * scale

    @function.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        (x, scale), (dx, dscale) = primals, tangents
        y = function(x, scale)
        return y, 3 * y * dx + x * dscale

    return lambda x: xp.sum(function(x) * function(x * x, scale=x[0]))


def rule_for_each_argument(xp: Any) -> Any:
    function = xp.custom_jvp(lambda x, y, n: x * y * n)
    function.defjvps(lambda dx, result, x, y, n: dx * xp.cos(result) * n, lambda dy, result, x, y, n: dy * x * x, None)
    return lambda x: xp.sum(function(x, xp.exp(x), 3) ** 2)


def fixed_arguments(xp: Any) -> Any:
    @functools.partial(xp.custom_jvp, nondiff_argnums=(0, 2))
    def repeated(step: Any, x: Any, count: int) -> Any:
        return functools.reduce(lambda x, _: step(x), range(count), x)

    repeated.defjvp(lambda step, count, xs, dxs: (repeated(step, *xs, count), step(xs[0]) * count * dxs[0]))
    return lambda x: xp.sum(repeated(xp.sin, x, 2) * x)


def backward_rule(xp: Any) -> Any:
    @functools.partial(xp.custom_vjp, nondiff_argnums=(1,))
    def function(params: Any, name: str, limit: Any) -> Any:
        return {name: xp.tanh(params["x"]) * params["y"], "sum": xp.sum(params["x"])}

    def forward(params: Any, name: str, limit: Any) -> Any:
        return function(params, name, limit), (xp.cos(params["x"]) * params["y"], limit)

    def backward(name: str, residuals: Any, cotangent: Any) -> Any:
        slope, limit = residuals
        return {"x": slope * cotangent[name] * limit + cotangent["sum"], "y": cotangent[name] * slope**2}, None

    function.defvjp(forward, backward)

    def loss(x: Any) -> Any:
        result = function({"x": x, "y": x * x}, "out", x[1])
        return xp.sum(result["out"] ** 2) * result["sum"]

    return loss


def counted_loop(xp: Any) -> Any:
    def step(i: Any, carry: Any) -> Any:
        return {"x": xp.sin(carry["x"]) * i + carry["x"][i % 3], "total": carry["total"] + xp.sum(carry["x"] ** 2)}

    return lambda x: xp.fori_loop(5, 2, step, xp.fori_loop(-1, 4, step, {"x": x, "total": 0.0}))["total"]


@pytest.mark.parametrize("make", [forward_rule, rule_for_each_argument, fixed_arguments, backward_rule, counted_loop])
def test_values_and_two_orders_of_derivatives(make: Callable[[Any], Any]) -> None:
    def compute(xp: Any) -> Any:
        function, x = make(xp), xp.asarray(X)
        in_reverse = xp.jit(xp.jacrev(xp.grad(function)))
        # JAX has no forward mode for a backward rule.
        second = [in_reverse(x), (in_reverse if xp is JAX else xp.hessian(function))(x)]
        return function(x), xp.value_and_grad(function)(x), second, xp.vmap(xp.grad(function))(xp.asarray(W))

    assert_agree(compute)


def test_a_loop_with_traced_bounds_has_forward_mode() -> None:
    def compute(xp: Any) -> Any:
        def power(x: Any, count: Any) -> Any:
            return xp.fori_loop(1, count, lambda i, y: y * x + i, x)

        x = xp.asarray(X)
        return xp.jit(xp.jacfwd(power))(x, 4), xp.vmap(power)(x, xp.asarray([0, 2, 5]))

    assert_agree(compute)


@pytest.mark.parametrize("sign", [1, -1])
def test_python_decides_by_values_under_derivatives(sign: int) -> None:
    def compute(xp: Any) -> Any:
        def function(x: Any) -> Any:
            y = x**3 if x.sum() > 0 else xp.sin(x)
            while abs(y).max() < 5:
                y = y * (2 + x * x)
            return y[int(y.argmax())] * sum(y[i] for i in range(int(abs(x[1]) + 1))) if x[0] else 0.0

        x = xp.asarray(X * sign)
        return xp.value_and_grad(function)(x), xp.jvp(function, (x,), (x,)), xp.hessian(function)(x)

    assert_agree(compute)


@pytest.mark.parametrize("x", [0.7, -0.7])
def test_python_decides_within_rules(x: float) -> None:
    def compute(xp: Any) -> Any:
        forward = xp.custom_jvp(lambda x: xp.sin(x) if x > 0 else xp.cos(x))
        forward.defjvp(lambda xs, dxs: (forward(*xs), forward(*xs) * dxs[0] * (2 if xs[0] > 0 else 3)))
        backward = xp.custom_vjp(lambda x, n: x * n if x > 0 else -x)
        backward.defvjp(lambda x, n: (backward(x, n), x), lambda x, g: (g * x if x > 0 else g * x * x, g))
        gradient = xp.grad(lambda x: forward(x) * backward(x, 3))
        return gradient(x), xp.grad(gradient)(x)

    assert_agree(compute)


def test_a_rule_cannot_decide_by_its_cotangent() -> None:
    identity = el.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, x), lambda x, g: (g if g * x > 0 else -g,))
    with pytest.raises(TypeError, match="being traced"):
        el.grad(identity)(1.0)
    assert el.grad(el.checkpoint(lambda x: x * x if x > 0 else x))(3.0) == 6


DRAWS = [
    "exponential(key, (5,))",
    "gumbel(key, (2, 3), np.float32)",
    "truncated_normal(key, -0.5, 2.0, (6,))",
    "truncated_normal(key, W - 1, 1.5)",
    "choice(key, 9, (2, 3), p=np.arange(9.0) / 36)",
    "choice(key, W, (2,), replace=False, p=np.array([0.2, 0.3, 0.5]), axis=1)",
    "choice(key, 9, (2, 2), replace=False)",
    "choice(key, 0, (0,))",
    "permutation(key, W.T)",
]


@pytest.mark.parametrize("draw", DRAWS)
def test_draws_are_jaxs(draw: str) -> None:
    found, expected = (
        np.asarray(eval(draw, names))
        for names in ({**vars(xp.random), "key": xp.random.key(3), "np": np, "W": W} for xp in (el, JAX))
    )
    assert_allclose(found, expected, rtol=2e-6 if found.dtype == np.float32 else 1e-10, strict=True)


def test_equal_chances_are_those_of_jaxs_default_integers() -> None:
    with jax.enable_x64(False):
        expected = jax.random.choice(jax.random.key(3), 100, (20,))
        shuffled = jax.random.permutation(jax.random.key(3), np.arange(12).reshape(2, 6), axis=1)
    assert el.random.choice(el.random.key(3), 100, 20).tolist() == expected.tolist()
    assert el.random.shuffle(el.random.key(3), el.arange(12).reshape(2, 6), axis=1).tolist() == shuffled.tolist()


def test_a_truncated_normal_has_derivatives_in_its_bounds() -> None:
    def compute(xp: Any) -> Any:
        def draw(bounds: Any) -> Any:
            return xp.random.truncated_normal(xp.random.key(0), bounds[1], bounds[2], (4,))

        return xp.jacrev(draw)(xp.asarray(X)), xp.hessian(draw)(xp.asarray(X))

    assert_agree(compute)
