"""The programs of census.py: what people compute besides large f32 products. Each is written as its users write it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import scipy.fft
from jax import Array, lax
from numpy.typing import NDArray

from census import Case

Host = NDArray[Any]

rng = np.random.default_rng(0)
KEY = np.array([0, 7], np.uint32)


def f32(*shape: int) -> Host:
    return rng.standard_normal(shape).astype(np.float32)


def f64(*shape: int) -> Host:
    return rng.standard_normal(shape)


def c64(*shape: int) -> Host:
    return f32(*shape) + 1j * f32(*shape)


def ints(bound: int, *shape: int) -> Host:
    return rng.integers(0, bound, shape).astype(np.int32)


def positive_definite(*shape: int) -> Host:
    a = f64(*shape)
    return a @ a.swapaxes(-1, -2) + shape[-1] * np.eye(shape[-1])


def functional(torch: Any) -> Any:
    return torch.nn.functional


def garch_likelihood(parameters: Array, returns: Array) -> Array:
    def step(variance: Any, r: Array) -> Any:
        return parameters[0] + parameters[1] * r * r + parameters[2] * variance, jnp.log(variance) + r * r / variance

    return lax.scan(step, 1.0, returns)[1].sum()


def kalman(transition: Array, observation: Array, ys: Array) -> Array:
    def step(state: Any, y: Array) -> Any:
        mean, covariance = state
        mean, covariance = transition @ mean, transition @ covariance @ transition.T + 0.1 * jnp.eye(6)
        innovation = observation @ covariance @ observation.T + jnp.eye(3)
        gain = jnp.linalg.solve(innovation, observation @ covariance).T
        mean = mean + gain @ (y - observation @ mean)
        return (mean, covariance - gain @ innovation @ gain.T), mean

    return lax.scan(step, (jnp.zeros(6), jnp.eye(6)), ys)[1]


def viterbi(transitions: Array, emissions: Array) -> Array:
    def forward(best: Array, emission: Array) -> Any:
        scores = best[:, None] + transitions
        return scores.max(0) + emission, scores.argmax(0)

    best, pointers = lax.scan(forward, emissions[0], emissions[1:])
    return lax.scan(lambda state, row: (row[state], state), best.argmax(), pointers, reverse=True)[1]


def lstm_loss(w: Array, xs: Array) -> Array:
    def step(state: Any, x: Array) -> Any:
        h, c = state
        i, f, g, o = jnp.split(jnp.concatenate([x, h], -1) @ w, 4, -1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    return lax.scan(step, (jnp.zeros((16, 96)),) * 2, xs)[0][0].sum()


def mandelbrot(c: Array) -> Array:
    def escape(c: Array) -> Any:
        return lax.while_loop(
            lambda s: (abs(s[0]) < 2) & (s[1] < 200), lambda s: (s[0] ** 2 + c, s[1] + 1), (0 * c, 0)
        )[1]

    return jax.vmap(escape)(c)


def poisson(b: Array) -> Array:
    def laplacian(u: Array) -> Array:
        padded = jnp.pad(u, 1)
        return 4 * u - padded[2:, 1:-1] - padded[:-2, 1:-1] - padded[1:-1, 2:] - padded[1:-1, :-2]

    return jsp.sparse.linalg.cg(laplacian, b, maxiter=100)[0]


def asian_option(key: Array) -> Array:
    paths = 100 * jnp.exp(jnp.cumsum(0.01 * jax.random.normal(key, (20000, 100)), 1))
    return jnp.maximum(paths.mean(1) - 100, 0).mean()


def metropolis(key: Array, x: Array, y: Array) -> Array:
    def density(w: Array) -> Array:
        return jax.nn.log_sigmoid(y * (x @ w)).sum() - w @ w

    def step(state: Any, key: Array) -> Any:
        move, accept = jax.random.split(key)
        proposal = state[0] + 0.05 * jax.random.normal(move, (8,))
        proposed = density(proposal)
        take = jnp.log(jax.random.uniform(accept)) < proposed - state[1]
        state = lax.cond(take, lambda: (proposal, proposed), lambda: state)
        return state, state[0]

    return lax.scan(step, (jnp.zeros(8), density(jnp.zeros(8))), jax.random.split(key, 2000))[1]


def attention_loss(q: Array, k: Array, v: Array) -> Array:
    return (jax.nn.dot_product_attention(q, k, v, is_causal=True) ** 2).sum()


def torch_attention_gradient(torch: Any, *tensors: Any) -> None:
    operands = [x.transpose(1, 2).detach().requires_grad_() for x in tensors]
    (functional(torch).scaled_dot_product_attention(*operands, is_causal=True) ** 2).sum().backward()


def matmul(a: Host, b: Host, **options: Any) -> Case:
    return Case(jnp.matmul, (a, b), torch=lambda t, a, b: a @ b, **options)


GROUPS: dict[str, dict[str, Callable[[], Case]]] = {
    "order": {
        "sort": lambda: Case(jnp.sort, (f32(1_000_000),), np.sort),
        "argsort": lambda: Case(
            jnp.argsort, (f32(500_000),), lambda x: np.argsort(x, stable=True), lambda t, x: x.argsort(stable=True)
        ),
        "row_medians": lambda: Case(lambda x: jnp.median(x, 1), (f32(2000, 501),), lambda x: np.median(x, 1)),
        "top_k": lambda: Case(lambda x: lax.top_k(x, 50), (f32(32, 50000),), torch=lambda t, x: x.topk(50)),
        "searchsorted": lambda: Case(
            jnp.searchsorted, (np.sort(f32(10000)), f32(300_000)), np.searchsorted, lambda t, a, v: t.searchsorted(a, v)
        ),
    },
    "fourier": {
        "rfft": lambda: Case(jnp.fft.rfft, (f32(1 << 20),), scipy.fft.rfft, lambda t, x: t.fft.rfft(x)),
        "fft2": lambda: Case(
            jnp.fft.fft2, (c64(512, 512),), lambda x: scipy.fft.fft2(x, workers=-1), lambda t, x: t.fft.fft2(x)
        ),
        "spectrogram": lambda: Case(
            lambda x, w: abs(jnp.fft.rfft(x * w)) ** 2,
            (f32(3000, 400), f32(400)),
            torch=lambda t, x, w: t.fft.rfft(x * w).abs() ** 2,
        ),
    },
    "linalg": {
        "cholesky": lambda: Case(
            jnp.linalg.cholesky, (positive_definite(1000, 1000),), torch=lambda t, a: t.linalg.cholesky(a)
        ),
        "solve": lambda: Case(
            jnp.linalg.solve,
            (positive_definite(800, 800), f64(800, 10)),
            np.linalg.solve,
            lambda t, a, b: t.linalg.solve(a, b),
        ),
        "eigh": lambda: Case(
            lambda a: jnp.abs(jnp.linalg.eigh(a)[1]),
            (positive_definite(400, 400),),
            np.linalg.eigh,
            lambda t, a: t.linalg.eigh(a),
        ),
        "lstsq": lambda: Case(lambda a, b: jnp.linalg.lstsq(a, b)[0], (f64(3000, 150), f64(3000)), np.linalg.lstsq),
        "many_small_solves": lambda: Case(
            jnp.linalg.solve,
            (positive_definite(10000, 6, 6), f64(10000, 6, 1)),
            np.linalg.solve,
            lambda t, a, b: t.linalg.solve(a, b),
        ),
    },
    "indexing": {
        "embedding_bags": lambda: Case(
            lambda e, i: e[i].sum(1),
            (f32(50000, 64), ints(50000, 4096, 20)),
            torch=lambda t, e, i: functional(t).embedding_bag(i, e, mode="sum"),
        ),
        "histogram": lambda: Case(lambda i: jnp.bincount(i, length=256), (ints(256, 2_000_000),), np.bincount),
        "sparse_product": lambda: Case(
            lambda v, r, c, x: jax.ops.segment_sum(v * x[c], r, 50000, indices_are_sorted=True),
            (f32(1_000_000), np.sort(ints(50000, 1_000_000)), ints(50000, 1_000_000), f32(50000)),
        ),
        "message_passing": lambda: Case(
            lambda h, s, r: jax.ops.segment_sum(jnp.tanh(h[s] - h[r]), r, 5000),
            (f32(5000, 32), ints(5000, 60000), ints(5000, 60000)),
        ),
        "warp_image": lambda: Case(
            lambda x, at: jsp.ndimage.map_coordinates(x, list(at), 1), (f32(600, 600), 300 + 100 * f32(2, 600, 600))
        ),
    },
    "loops": {
        "cumsum": lambda: Case(jnp.cumsum, (f64(2_000_000),), np.cumsum, lambda t, x: x.cumsum(0)),
        "garch_gradient": lambda: Case(jax.grad(garch_likelihood), (np.array([0.1, 0.1, 0.8]), f64(50000))),
        "kalman": lambda: Case(kalman, (0.3 * f64(6, 6), f64(3, 6), f64(2000, 3))),
        "viterbi": lambda: Case(viterbi, (f32(40, 40), f32(3000, 40))),
        "lstm_gradient": lambda: Case(jax.grad(lstm_loss), (0.1 * f32(128, 384), f32(100, 16, 32))),
        "mandelbrot": lambda: Case(mandelbrot, (c64(40000),), tolerance=2e-2),
        "conjugate_gradients": lambda: Case(poisson, (f64(200, 200),)),
    },
    "random": {
        "asian_option": lambda: Case(asian_option, (KEY,)),
        "gamma": lambda: Case(jax.random.gamma, (KEY, 1 + abs(f32(20000))), tolerance=2e-2),
        "permutation": lambda: Case(lambda key: jax.random.permutation(key, 200_000), (KEY,)),
        "metropolis": lambda: Case(metropolis, (KEY, f64(300, 8), np.sign(f64(300)))),
    },
    "products": {
        "matmul_2048": lambda: matmul(f32(2048, 2048), f32(2048, 2048), numpy=np.matmul),
        "matmul_f64": lambda: matmul(f64(700, 700), f64(700, 700), numpy=np.matmul),
        "matmul_complex": lambda: matmul(c64(400, 400), c64(400, 400), numpy=np.matmul),
        "matmul_bf16": lambda: matmul(
            f32(256, 768).astype(jnp.bfloat16), f32(768, 768).astype(jnp.bfloat16), tolerance=1e-2
        ),
        "matmul_int8": lambda: Case(
            lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.int32),
            (ints(256, 256, 1024).astype(np.int8), ints(256, 1024, 1024).astype(np.int8)),
            torch=lambda t, a, b: t._int_mm(a, b),
        ),
        "many_tiny_matmuls": lambda: matmul(f32(100_000, 4, 4), f32(100_000, 4, 4)),
        "depthwise_conv": lambda: Case(
            lambda x, w: lax.conv_general_dilated(
                x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=96
            ),
            (f32(4, 56, 56, 96), f32(7, 7, 1, 96)),
            torch=lambda t, x, w: functional(t).conv2d(
                x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), padding=3, groups=96
            ),
        ),
        "long_filter": lambda: Case(
            lambda x, w: jnp.convolve(x, w, "valid"), (f32(500_000), f32(129)), lambda x, w: np.convolve(x, w, "valid")
        ),
        "attention_gradient": lambda: Case(
            jax.grad(attention_loss, (0, 1, 2)),
            (f32(1, 1024, 4, 64), f32(1, 1024, 4, 64), f32(1, 1024, 4, 64)),
            torch=torch_attention_gradient,
        ),
    },
    "passes": {
        "argmax": lambda: Case(jnp.argmax, (f32(4_000_000),), np.argmax),
        "normalise_images": lambda: Case(
            lambda x: (x.transpose(0, 3, 1, 2) / 255 - 0.5) * 4, (ints(256, 16, 224, 224, 3).astype(np.uint8),)
        ),
        "resize": lambda: Case(lambda x: jax.image.resize(x, (3, 224, 224), "bilinear"), (f32(3, 480, 640),)),
        "moving_maximum": lambda: Case(
            lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 50), (1, 1), "VALID"), (f32(100, 5000),)
        ),
        "gamma_likelihood": lambda: Case(
            jax.grad(lambda a, x: jsp.stats.gamma.logpdf(x, a).sum()), (1 + abs(f64(200_000)), 0.1 + abs(f64(200_000)))
        ),
        "game_of_life": lambda: Case(
            lambda b: lax.fori_loop(
                0,
                20,
                lambda _, b: (lambda n: ((n == 3) | ((n == 4) & (b == 1))).astype(jnp.uint8))(
                    sum(jnp.roll(b, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
                ),
                b,
            ),
            (ints(2, 512, 512).astype(np.uint8),),
        ),
    },
}
