"""Whole JAX programs that between them reach each group of operations that einloom imports."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy import linalg, special

from harness import Data, Program

Function = Callable[..., Any]

PROGRAMS: list[Program] = []
# These give one float, and einloom has a derivative rule for all that they use.
LOSSES: list[Program] = []

rng = np.random.default_rng(0)


def normal(*shape: int, dtype: Any = np.float32) -> Data:
    return rng.standard_normal(shape).astype(dtype)


def complex_normal(*shape: int, dtype: Any = np.complex64) -> Data:
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int32) -> Data:
    return rng.integers(low, high, shape, dtype=dtype)


def program(*arguments: Data) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        PROGRAMS.append(Program(function, arguments))
        return function

    return register


def gradient_of(forward: Program) -> Program:
    floats = tuple(index for index, argument in enumerate(forward.arguments) if argument.dtype.kind == "f")
    gradient = jax.grad(forward.function, floats)
    gradient.__name__ = f"{forward.name}_gradient"
    return Program(gradient, forward.arguments)


def loss(*arguments: Data, has_rules: bool = True) -> Callable[[Function], Function]:
    """Registers a function and JAX's gradient of it, and whether einloom can take that gradient too."""

    def register(function: Function) -> Function:
        forward = Program(function, arguments)
        if has_rules:
            LOSSES.append(forward)
        PROGRAMS.extend([forward, gradient_of(forward)])
        return function

    return register


# Loops and branches


@loss(normal(6, 6) / 3, normal(9, 4, 6), has_rules=False)
def recurrent_network(weights: Array, inputs: Array) -> Array:
    def step(state: Array, x: Array) -> tuple[Array, Array]:
        state = jnp.tanh(state @ weights + x)
        return state, state.sum()

    forward, sums = lax.scan(step, jnp.zeros((4, 6), np.float32), inputs)
    backward, _ = lax.scan(step, forward, inputs, reverse=True)
    return (backward**2).sum() + sums.var()


@loss(normal(5, dtype=np.float64), normal(3, 4, 5, dtype=np.float64), has_rules=False)
def nested_checkpointed_scans(start: Array, inputs: Array) -> Array:
    def inner(state: Array, x: Array) -> tuple[Array, None]:
        return lax.cond(x.sum() > 0, lambda: jnp.sin(state) * x, lambda: state + jnp.roll(x, 1) * start), None

    def outer(state: Array, xs: Array) -> tuple[Array, None]:
        return lax.scan(inner, state, xs, unroll=2)

    return lax.scan(jax.checkpoint(outer), start, inputs)[0].sum()


@program(integers(1, 200, 19))
def vmap_of_while(starts: Array) -> Any:
    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        n, count = state
        return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), count + 1

    return jax.vmap(lambda n: lax.while_loop(lambda state: state[0] != 1, step, (n, jnp.int32(0))))(starts)


@program(normal(7), np.array([-1, 0, 1, 2, 9], np.int32))
def switches_and_unknown_trip_counts(x: Array, indices: Array) -> Any:
    def one(index: Array) -> Array:
        branch = lax.switch(index, [jnp.sin, lambda v: v * x, lambda v: v[::-1]], x)
        return lax.fori_loop(0, index, lambda i, v: v / 2 + i.astype(v.dtype), branch)

    return lax.map(one, indices), jax.vmap(one)(indices), lax.fori_loop(5, 2, lambda _, v: v + 1, x)


# Randomness


@program(np.array([0, 42], np.uint32))
def random_draws(seed: Array) -> Any:
    keys = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(seed), 3), 8)
    return (
        jax.random.bits(keys[0], (5, 3), np.uint8),
        jax.random.uniform(keys[1], (33,), np.float32),
        jax.random.normal(keys[2], (4, 9), np.float32),
        jax.random.normal(keys[3], (7,), np.float64),
        jax.random.randint(keys[4], (11,), -5, 1000),
        jax.random.permutation(keys[5], 20),
        jax.random.categorical(keys[6], jnp.arange(12.0).reshape(3, 4)),
        jax.random.gamma(keys[7], 2.5, (6,), np.float64),
    )


@program(np.array([0x0123456789ABCDEF, 2**64 - 3], np.uint64))
def bit_generators(state: Array) -> Any:
    draws: list[tuple[tuple[int, ...], Any]] = [
        ((), np.uint32),
        ((3, 5, 5), np.uint32),
        ((3, 4), np.uint16),
        ((7,), np.uint8),
        ((3, 3), np.uint64),
    ]
    algorithms = lax.RandomAlgorithm
    return [
        lax.rng_bit_generator(state, shape, dtype, algorithm)
        for algorithm in (algorithms.RNG_DEFAULT, algorithms.RNG_PHILOX, algorithms.RNG_THREE_FRY)
        for shape, dtype in draws
    ]


# Indexing


@program(normal(5, 6, 7), integers(-9, 9, 4, 3), integers(0, 7, 3))
def advanced_indexing(x: Array, rows: Array, columns: Array) -> Any:
    return (
        x[rows],
        x[rows, :, columns],
        x[:, rows, 1:6:2],
        x.at[rows].get(mode="fill", fill_value=-1),
        jnp.take_along_axis(x, jnp.argsort(x, 1), 1),
        jax.vmap(lambda plane, row: lax.dynamic_slice(plane, (row[0], row[1]), (2, 3)))(x[:4], rows),
        lax.dynamic_update_slice(x, -x[:2, :, :3], (rows[0, 0], rows[0, 1], columns[2])),
    )


@program(normal(5, 6), integers(-7, 7, 9), normal(9, 6))
def indexed_updates(x: Array, rows: Array, updates: Array) -> Any:
    at = x.at[rows]
    return (
        at.add(updates),
        at.multiply(updates, mode="clip"),
        at.max(updates),
        x.at[jnp.array([4, 0, 2]), 1:3].set(updates[:3, :2]),
        jax.vmap(lambda column, row: column.at[row].add(1), (1, 0))(x, rows[:6]),
        jnp.bincount(jnp.abs(rows), length=8),
        jnp.searchsorted(jnp.sort(x.ravel()), updates),
    )


@loss(normal(11, 8), normal(8, 11), integers(0, 11, 3, 5))
def language_model(embedding: Array, head: Array, tokens: Array) -> Array:
    x = embedding[tokens]
    scores = jnp.where(jnp.tri(5, dtype=bool), jnp.einsum("bqd,bkd->bqk", x, x) / 3, -jnp.inf)
    logits = jax.nn.gelu(jax.nn.softmax(scores) @ x, approximate=False) @ head
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), jnp.roll(tokens, 1, 1)[..., None], -1).mean()


# Windows and folds


@loss(normal(4, 9, 8, 4), normal(3, 2, 2, 6), normal(2, 2, 6, 3))
def convolutional_network(images: Array, grouped: Array, transposed: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    x = lax.conv_general_dilated(images, grouped, (2, 1), ((1, 2), (-1, 2)), None, (1, 2), layout, 2)
    x = lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), "SAME")
    x = lax.conv_transpose(x, transposed, (2, 2), "SAME", dimension_numbers=layout)
    return (lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") ** 2).mean()


@loss(normal(5, 37), normal(37))
def cumulative_sums_and_updates(x: Array, row: Array) -> Array:
    updated = lax.dynamic_update_slice(x, row[None, :9], (2, 4)).at[jnp.array([1, 1, 3])].add(row)
    return (jnp.cumsum(updated, 1) * jnp.pad(x, ((0, 0), (3, 0)))[:, ::-1][:, :37]).max(0).sum()


@loss(normal(5, 37), has_rules=False)
def running_folds(x: Array) -> Array:
    folds = jnp.cumsum(x, 1) + lax.cumsum(x, 0, reverse=True) + jnp.cumprod(1 + x / 9, 1)
    return (folds * jnp.sort(x, 1)).sum() + lax.top_k(x, 3)[0].prod(1).sum()


@program(np.outer([1, 2], [3, np.nan, -np.inf, 0, np.inf, 1, 1, -2]).astype(np.float32), normal(4, 70))
def orders(special_values: Array, x: Array) -> Any:
    return (
        jnp.argsort(special_values),
        lax.top_k(special_values, 5),
        jnp.argmax(special_values, 1),
        jnp.nanargmin(special_values, 1),
        lax.sort((jnp.round(x), x), num_keys=2, dimension=0),
        lax.approx_max_k(x, 4),
        lax.cummax(x, 1),
        lax.cumlogsumexp(x, 1),
        jnp.median(x, 1),
    )


# Dtypes


@program(normal(8, 33, dtype=jnp.bfloat16), normal(33, 5, dtype=jnp.bfloat16), normal(40, dtype=np.float16))
def sixteen_bit_floats(x: Array, weights: Array, half: Array) -> Any:
    wide = jnp.dot(x, weights, preferred_element_type=np.float32)
    return wide, jax.nn.softmax(x @ weights / 4), x.mean(0), jnp.tanh(half) * 3, half.astype(jnp.bfloat16)


@program(integers(-128, 128, 6, 35, dtype=np.int8), integers(0, 2**64, 35, dtype=np.uint64))
def integer_arithmetic(small: Array, large: Array) -> Any:
    signed = large.astype(np.int64)
    return (
        jnp.dot(small, small.T, preferred_element_type=np.int32),
        jnp.divmod(small, small[::-1] | 1),
        small << (small & 15),
        small**3,
        lax.population_count(large),
        lax.clz(large >> 9),
        lax.bitcast_convert_type(large, np.uint16),
        # JAX 0.10.0 lacks it.
        [lax.mulhi(x, x[::-1]) for x in (small, large, signed, signed.astype(np.int32)) if hasattr(lax, "mulhi")],
        (small > 0).any(0) ^ (large % 3 == 0),
    )


@program(normal(50) * np.logspace(-8, 8, 50, dtype=np.float32))
def conversions(x: Array) -> Any:
    narrowed = [lax.reduce_precision(x, exponent, mantissa) for exponent, mantissa in ((5, 10), (8, 7), (4, 0))]
    bits = [lax.bitcast_convert_type(y, np.uint32) for y in (*narrowed, jnp.nextafter(x, 0), jnp.round(x))]
    return bits, x.astype(np.int16), x.astype(np.uint8), jnp.isfinite(x.astype(np.float16)), jnp.frexp(x)


@program(complex_normal(4, 6), complex_normal(6, 3, dtype=np.complex128))
def complex_arithmetic(z: Array, w: Array) -> Any:
    functions: list[Function] = [jnp.exp, jnp.log, jnp.sqrt, jnp.tanh, jnp.arcsin, jnp.square, jnp.abs, jnp.angle]
    return [f(v) for f in functions for v in (z, w)], z.conj() @ z.T, w / w[::-1], w**w, z.prod(0), jnp.sort(z, 1)


@program(np.linspace(0.05, 0.95, 37))
def special_functions(x: Array) -> Any:
    functions: list[Function] = [special.erf, special.erfc, special.erfinv, special.gammaln, special.digamma]
    functions += [special.i0e, special.i1e, jnp.arccos, jnp.arctanh, jnp.arcsinh, jnp.cosh, jnp.tan, jnp.cbrt]
    pairs = special.zeta(2 + x, x), special.polygamma(2, x), special.gammainc(3 * x, x), special.betainc(x, 2.0, x)
    return [f(x) for f in functions], pairs


# Opaque routines


@program(normal(3, 12, 10), complex_normal(5, 7, dtype=np.complex128), normal(2, 3, 2, 4))
def fourier_transforms(x: Array, z: Array, volume: Array) -> Any:
    filtered = jnp.fft.irfft2(jnp.fft.rfft2(x) * jnp.arange(6, dtype=np.float32))
    return filtered, jnp.fft.fft(z, axis=0), jnp.fft.ifft2(z), jnp.fft.irfft(z, 13), jnp.fft.fftn(volume)


@loss(normal(2, 5, 5, dtype=np.float64), normal(2, 5, 3, dtype=np.float64))
def gaussian_likelihood(a: Array, b: Array) -> Array:
    factor = jnp.linalg.cholesky(a @ a.mT + jnp.eye(5))
    whitened = linalg.solve_triangular(factor, b, lower=True)
    return (whitened**2).sum() + jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)).sum()


@program(complex_normal(4, 4) + 4 * np.eye(4, dtype=np.complex64), complex_normal(4, 4))
def triangular_systems(a: Array, b: Array) -> Any:
    return [
        lax.linalg.triangular_solve(a, b, left_side=left, lower=lower, transpose_a=flip, conjugate_a=conjugate)
        for left in (False, True)
        for lower in (False, True)
        for flip, conjugate in ((False, False), (True, False), (True, True))
    ], jnp.linalg.cholesky(-jnp.eye(2))


# What changes nothing


@program(normal(3, 4), normal(0, 4))
def annotations_and_empty_arrays(x: Array, empty: Array) -> Any:
    mesh = jax.make_mesh((1,), ("rows",), (jax.sharding.AxisType.Auto,))
    sharded = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("rows")))
    doubled = lax.composite(lambda v: 2 * v, name="example.double")(lax.optimization_barrier(sharded))
    return doubled, empty.sum(0), empty.T @ empty, jnp.concatenate([empty, x]), jnp.cumsum(empty, 0)


TABLE, MASK = normal(20, 30), normal(20, 30) > 0


@program(normal(30))
def large_constants(x: Array) -> Any:
    return jnp.where(MASK, TABLE * x, -0.0), TABLE.astype(jnp.bfloat16)
