"""Arrays as Python objects, and the functions beyond the standard."""

import copy
import math
import pickle
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

import einloom as el
from standard_cases import EVERY


def test_a_write_shows_through_every_name_and_view_of_an_array_and_in_no_other_array() -> None:
    x = el.arange(4)
    alias, part, pending = x, x[1:], x * 10
    x[1:] = x[:-1]
    x += x[::-1]
    assert (alias.tolist(), part.tolist(), pending.tolist()) == ([2, 1, 1, 2], [1, 1, 2], [0, 10, 20, 30])


def test_an_in_place_operator_keeps_the_dtype() -> None:
    x = el.ones(2)
    x += el.ones(2, dtype=el.float64)
    assert (x.dtype, x.tolist()) == (el.float32, [2, 2])


def test_updates_count_each_mention_of_a_position() -> None:
    part = el.ones(3, dtype=el.int32).at[[0, 0, 2]]
    results = [part.add(2), part.multiply(3), part.min(0), part.max(5), part.set([7, 8, 9])]
    assert [x.tolist() for x in results] == [[5, 1, 3], [9, 1, 3], [0, 1, 0], [5, 1, 5], [8, 1, 9]]


def test_an_index_out_of_range_is_refused_unless_a_mode_is_named() -> None:
    x, ids = el.asarray([4, 5, 6]), el.asarray([1, 7, -9])
    calls: list[tuple[Any, dict[str, Any]]] = [
        (x.at[ids].get, {"clip": [5, 6, 4]}),
        (x.at[3].get, {"clip": 6}),
        (partial(el.take_along_axis, x, ids), {"clip": [5, 6, 4]}),
        (partial(x.at[ids].add, 10), {"clip": [14, 15, 16], "drop": [4, 15, 6]}),
        (partial(x.at[3].set, 0), {"clip": [4, 5, 0], "drop": [4, 5, 6]}),
        (partial(el.segment_sum, x, ids, 2), {"clip": [6, 9], "drop": [0, 4]}),
        (partial(el.segment_max, x, ids, 2), {"clip": [6, 5]}),
        (partial(el.one_hot, ids, 2), {"drop": [[0, 1], [0, 0], [0, 0]]}),
    ]
    for call, results in calls:
        assert {mode: call(mode=mode).tolist() for mode in results} == results
        with pytest.raises(IndexError, match="outside"):
            call()
    with pytest.raises(IndexError, match="outside"):
        x[ids + 0] = 0
    assert x.tolist() == [4, 5, 6]


@pytest.mark.parametrize("name", [*EVERY, "float16", "bfloat16"])
def test_arrays_survive_lists_copies_and_pickles(name: str) -> None:
    for shape in [(), (2, 0, 3), (3, 1, 2)]:
        x = el.astype(el.reshape(el.arange(math.prod(shape)), shape), el.DType(name))
        assert x.tolist() == np.arange(x.size).reshape(shape).astype(bool if name == "bool" else int).tolist()
        for other in (copy.copy(x), copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
            assert other is not x and other.dtype is x.dtype
            assert (other.shape, other.tolist()) == (shape, x.tolist())


def test_numbers_keep_their_digits_and_take_the_dtype_of_an_array() -> None:
    assert el.asarray([2**64 - 1], dtype=el.uint64).tolist() == [2**64 - 1]
    assert (el.zeros((), dtype=el.uint64) + (2**64 - 1)).item() == 2**64 - 1
    assert (el.ones((), dtype=el.float64) * 0.1).item() == 0.1
    results = [el.ones(1, dtype=el.float16) * 0.1, el.arange(1) / 2, el.asarray([True]) + 1, el.asarray([1, 2.5])]
    assert [x.dtype for x in results] == [el.float16, el.float32, el.int64, el.float32]
    mixed = el.asarray([[el.asarray(1.0, dtype=el.float64), 0.1], [np.int8(2), True]])
    assert (mixed.dtype, mixed.tolist()) == (el.float64, [[1, 0.1], [2, 1]])


def test_arrays_print_as_python_does() -> None:
    assert repr(el.asarray([[1, 2], [3, 4]])) == "Array([[1 2]\n       [3 4]], dtype=int64)"
    assert (str(el.asarray([True, False])), f"{el.asarray(0.5):.2f}") == ("[ True False]", "0.50")
    assert str(el.asarray([1 + 2j])) == "[1.+2.j]"
    shown = []
    el.jit(lambda x: shown.append(repr(x)))(el.ones(2))
    assert shown == ["Array(<traced>, shape=(2,), dtype=float32)"]


X = np.linspace(0.05, 0.95, 24).reshape(1, 2, 3, 4)[..., [2, 0, 3, 1]]
ERF = np.vectorize(math.erf)
WINDOWS = sliding_window_view(X, (2, 2), axis=(2, 3))
SOFTMAX = np.exp(X) / np.exp(X).sum(-1, keepdims=True)
FILTERS = np.arange(24.0).reshape(3, 2, 2, 2)
SCORES = np.tril(np.exp(X @ X.mT / 2))
IDS = np.array([1, 0, 1])

BEYOND: dict[str, tuple[Any, Any]] = {
    "cbrt": (el.cbrt, np.cbrt(X)),
    "rsqrt": (el.rsqrt, X**-0.5),
    "erf": (el.erf, ERF(X)),
    "erfc": (el.erfc, 1 - ERF(X)),
    "erf_inv": (lambda x: el.erf(el.erf_inv(x)), X),
    "lgamma": (el.lgamma, np.vectorize(math.lgamma)(X)),
    "digamma": (lambda x: el.digamma(x + 1) - el.digamma(x), 1 / X),
    "sigmoid": (el.sigmoid, 1 / (1 + np.exp(-X))),
    "silu": (el.silu, X / (1 + np.exp(-X))),
    "relu": (lambda x: el.relu(x - 0.5), np.maximum(X - 0.5, 0)),
    "gelu": (el.gelu, X * (1 + ERF(X / 2**0.5)) / 2),
    "gelu_tanh": (el.gelu_tanh, X * (1 + np.tanh((2 / math.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2),
    "fmod": (lambda x: el.fmod(-x, 0.3), np.fmod(-X, 0.3)),
    "truncate_divide": (lambda x: el.truncate_divide(el.asarray([-7, 7]), 2), np.array([-3, 3])),
    "make_complex": (lambda x: el.make_complex(x, 2), X + 2j),
    "bitcast": (lambda x: el.bitcast(x, el.int64), X.view(np.int64)),
    "softmax": (el.softmax, SOFTMAX),
    "log_softmax": (el.log_softmax, np.log(SOFTMAX)),
    "logsumexp": (lambda x: el.logsumexp(x, axis=1), np.log(np.exp(X).sum(1))),
    "cumulative_max": (lambda x: el.cumulative_max(x, axis=-1), np.maximum.accumulate(X, -1)),
    "cumulative_min": (lambda x: el.cumulative_min(x, axis=-1), np.minimum.accumulate(X, -1)),
    "cumulative_logsumexp": (lambda x: el.cumulative_logsumexp(x, axis=2), np.logaddexp.accumulate(X, 2)),
    "top_k": (lambda x: el.top_k(x, 2)[1], np.argsort(-X)[..., :2]),
    "segment_sum": (lambda x: el.segment_sum(x[0, 0], IDS, 2), np.stack([X[0, 0, 1], X[0, 0, 0] + X[0, 0, 2]])),
    "segment_max": (lambda x: el.segment_max(x[0, 0], IDS, 2), X[0, 0, [1, 2]]),
    "segment_min": (lambda x: el.segment_min(x[0, 0], IDS, 2), X[0, 0, [1, 0]]),
    "one_hot": (lambda x: el.one_hot(IDS, 2, el.float64), np.eye(2)[IDS]),
    "split": (lambda x: el.split(x, [1, 3], -1)[1], X[..., 1:3]),
    "einsum": (lambda x: el.einsum("abij,abkj->ik", x, x), np.einsum("abij,abkj->ik", X, X)),
    "pad": (lambda x: el.pad(x, [(1, 2)], constant_values=7), np.pad(X, [(1, 2)], constant_values=7)),
    "pad by a mode": (lambda x: el.pad(x, [(1, 2)], "reflect"), np.pad(X, [(1, 2)], "reflect")),
    "conv": (
        lambda x: el.conv(x, FILTERS, stride=(1, 2)),
        np.einsum("ncyxij,ocij->noyx", WINDOWS[:, :, :, ::2], FILTERS),
    ),
    "conv_transpose": (lambda x: el.conv_transpose(x[:, :1], FILTERS[:1, :1], 2), np.kron(X[:, :1], FILTERS[0, 0])),
    "max_pool": (lambda x: el.max_pool(x, 2, stride=1), WINDOWS.max((-1, -2))),
    "avg_pool": (lambda x: el.avg_pool(x, (3, 1), padding=[(0, 1), 0]), X.mean(2, keepdims=True)),
    "adaptive_avg_pool": (lambda x: el.adaptive_avg_pool(x, 1), X.mean((2, 3), keepdims=True)),
    "adaptive_max_pool": (lambda x: el.adaptive_max_pool(x, (3, 1)), X.max(3, keepdims=True)),
    "attention": (lambda x: el.attention(x, x, x, causal=True), SCORES / SCORES.sum(-1, keepdims=True) @ X),
    "lu": (lambda x: (f := el.linalg.lu(x[0, 0]))[1] @ f[2] - x[0, 0][f[0]], np.zeros((3, 4))),
    "lstsq": (lambda x: el.linalg.lstsq(x[0, 0, :2], x[0, 1, :2])[0], np.linalg.pinv(X[0, 0, :2]) @ X[0, 1, :2]),
    "solve_triangular": (
        lambda x: el.linalg.solve_triangular(x[..., :3], x, upper=True),
        np.linalg.solve(np.triu(X[..., :3]), X),
    ),
    "cholesky_solve": (
        lambda x: el.linalg.cholesky_solve(el.tril(x[0, 1, :, :3]), x[0, 0]),
        np.linalg.solve(np.tril(X[0, 1, :, :3]) @ np.tril(X[0, 1, :, :3]).T, X[0, 0]),
    ),
}


@pytest.mark.parametrize("name", BEYOND)
def test_function_beyond_the_standard(name: str) -> None:
    function, expected = BEYOND[name]
    assert_allclose(np.asarray(function(el.asarray(X))), expected, rtol=1e-12, atol=1e-12, strict=True)


def test_random_numbers_follow_their_key_and_their_distribution() -> None:
    first, second = el.random.split(el.random.key(0))
    draws = el.random.normal(first, (4000,))
    assert el.jit(lambda key: el.random.bits(key, (3,)))(first).tolist() == el.random.bits(first, (3,)).tolist()
    assert len({el.random.uniform(key).item() for key in (first, second, el.random.fold_in(first, 2))}) == 3
    assert abs(float(el.mean(draws))) < 0.1 and abs(float(el.std(draws)) - 1) < 0.1
    assert abs(float(el.mean(el.random.bernoulli(second, 0.25, (4000,)))) - 0.25) < 0.05
    assert set(el.random.integers(second, (99,), -1, 2, el.int8).tolist()) == {-1, 0, 1}
    assert sorted(el.random.permutation(second, 5).tolist()) == [0, 1, 2, 3, 4]
    assert el.random.categorical(second, el.asarray([-el.inf, 0.0, -el.inf])).item() == 1
