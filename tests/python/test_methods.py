"""NumPy's methods and dtypes, and float64 as the default."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import einloom as el
from isolated import run_isolated

ARRAYS = {
    "x": np.random.default_rng(0).normal(size=(2, 3, 4)) * 10,
    "i": np.array([[15, -25, 0], [3, 149, 3]]),
    "z": np.array([1.26 + 2j, -3.5j]),
}
REDUCTIONS = ["sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "all", "any"]
CALLS = [
    *(f"[x.{name}(), i.{name}(0), x.{name}(axis=-1, keepdims=True), np.{name}(x, 1)]" for name in REDUCTIONS),
    "[x.sum((0, 2)), i.sum(dtype=np.int8), i.mean(1, np.float32), x.var(1, ddof=1), np.std(x, ddof=2)]",
    "[x.cumsum(), i.cumsum(1), i.cumprod(0, float), np.cumsum(x, 2), i.mean(dtype=int)]",
    "[x.reshape(4, -1), x.reshape((6, 4)), x.reshape([24]), x.reshape(-1), x[0, 0, :1].reshape(())]",
    "[np.reshape(x, (8, 3)), np.transpose(x), np.argsort(x, 0)]",
    "[x.transpose(), x.transpose(1, 0, 2), x.transpose((2, 0, 1)), x.swapaxes(0, -1), x.swapaxes(2, -1)]",
    "[x.ravel(), x.transpose().flatten(), x[:1, :, :1].squeeze(), x[:1, :1].squeeze(1), np.squeeze(x), x.copy()]",
    "[x.astype(np.float32), x.astype('i2'), x.astype(int), i.astype(float), i.astype(bool), i.astype(np.dtype('c8'))]",
    "[x.diagonal(), x.diagonal(1, 2, 0), i.trace(), x.trace(-1, 1, 2)]",
    "[i.repeat(2), i.repeat(3, 1), x.take([2, 0], 1), x.take(5), i.take([7], mode='wrap'), np.take(x, [1], axis=0)]",
    "[x.dot(x[0, 0]), x.dot(x.swapaxes(1, 2)), z.dot(z), i.dot(2), i.dot([1, 2, 3])]",
    "[x.clip(-1, 2), i.clip(max=4), np.clip(x, 0, None), x.round(), x.round(2), i.round(-1), i.round(1), z.round(1)]",
    "[z.real, z.imag, x.imag, z.conj(), z.conjugate(), np.real(z), x.nbytes + z.itemsize]",
    "[x.argsort(), x.argsort(None), i.argsort(1, kind='stable'), i[1, :2].searchsorted([3, 9], 'right')]",
]
# These read values.
UNTRACED = [
    "[*i.nonzero(), i.repeat([2, 1], 0)]",
    "[np.sum(x, where=x > 0), np.max(i, initial=200), x.ravel(order='F'), np.mean(x, 0, out=np.zeros((3, 4)))]",
    "[np.sort(x), np.median(x), np.average(i), np.ptp(x), np.allclose(x, x), np.around(x, 1), np.copy(x)]",
]


@pytest.mark.parametrize("code", CALLS + UNTRACED)
def test_a_method_gives_what_numpys_does(code: str) -> None:
    def evaluated(arrays: Any) -> Any:
        return eval(code, {"np": np, **arrays})

    for function in [evaluated, el.jit(evaluated)] if code in CALLS else [evaluated]:
        for found, expected in zip(function(el.tree_map(el.asarray, ARRAYS)), evaluated(ARRAYS), strict=True):
            assert_allclose(np.asarray(found), expected, rtol=1e-12, strict=True)


def test_methods_write_and_give_views_where_numpys_do() -> None:
    ours, theirs = el.asarray(ARRAYS["i"]), ARRAYS["i"].copy()
    for x in ours, theirs:
        x.ravel()[0] = 7
        x.transpose()[1].fill(-1)
        x.reshape(3, 2).swapaxes(0, 1)[0, 1] = 9
        for independent in x.flatten(), x.copy(), x.astype(x.dtype):
            independent[0] = 100
        x[1].sort()
    assert ours.tolist() == theirs.tolist() == [[7, -1, 9], [-1, 3, 3]]


MAKERS = [
    "el.asarray([1], dtype=d)", "el.asarray(np.ones(1), dtype=d)", "el.zeros(1, dtype=d)", "el.ones(1, dtype=d)",
    "el.full(1, 2, dtype=d)", "el.zeros_like(x, dtype=d)", "el.ones_like(x, dtype=d)", "el.arange(2, dtype=d)",
    "el.arange(0.5, 2, dtype=d)", "el.linspace(0, 1, 2, dtype=d)", "el.eye(2, dtype=d)", "el.astype(x, d)",
    "el.bitcast(x, d)", "el.sum(x, dtype=d)", "el.cumulative_prod(x[0], dtype=d)", "el.linalg.trace(x, dtype=d)",
    "el.one_hot(el.arange(2), 2, d)", "el.fft.fftfreq(2, dtype=d)", "el.random.normal(el.random.key(0), 1, d)",
    "el.finfo(d)", "el.zeros(1, dtype=el.result_type(d, np.ones(1, np.int8), 1.0))",
]  # fmt: skip


@pytest.mark.parametrize("code", MAKERS)
def test_numpys_dtypes_stand_for_ours(code: str) -> None:
    spellings = {el.float64: [np.float64, np.dtype("f8"), "double", float], el.bfloat16: [ml_dtypes.bfloat16]}
    for dtype, others in spellings.items():
        for other in others:
            assert eval(code, {"el": el, "np": np, "x": el.ones((2, 2)), "d": other}).dtype is dtype


def test_questions_take_numpys_dtypes() -> None:
    assert el.isdtype(np.dtype("u1"), ("bool", np.uint8)) and not el.isdtype(np.float32, "integral")
    assert el.can_cast(np.int8, np.dtype("i2")) and el.iinfo(np.int8).max == 127


def test_pythons_types_need_no_numpy() -> None:
    run_isolated(
        "import sys; sys.modules['numpy'] = None; import einloom as el\n"
        "assert [*map(el.DType, (bool, int, float, complex))] == [el.bool, el.int64, el.float64, el.complex128]\n"
        "assert el.arange(4).reshape(2, 2).astype(float).mean(0).tolist() == [1, 2]"
    )


@pytest.fixture
def in_float64() -> Iterator[None]:
    el.set_default_dtype(np.float64)
    yield
    el.set_default_dtype(el.float32)


WIDE = [
    "[xp.asarray(0.1), xp.asarray([0.1, 1]), xp.asarray([0.1j]), xp.zeros(1), xp.ones(1), xp.full(1, 0.1), xp.eye(2)]",
    "[xp.arange(0.1, 1), xp.linspace(0, 1, 4), xp.linspace(0, 1j, 4), xp.fft.fftfreq(3), xp.where(i > 0, 0.1, 0.2)]",
    "[i / 7, i * 0.1, i * 0.1j, xp.sin(i), xp.sqrt(2.0), xp.sqrt(2), xp.atan2(i, i), xp.mean(i > 0), xp.floor(i)]",
    "[xp.fft.fft(i), xp.fft.rfft(i), xp.linalg.inv(i[:, :2]), xp.linalg.pinv(i), xp.linalg.vector_norm(i)]",
    "[xp.linalg.matrix_power(i[:, :2], -1), xp.linalg.solve(i[:, :2], i), xp.linalg.lstsq(i.T, i[0] + 1)[0]]",
    "[i.astype('f4') * 0.5, i.astype('f4') * 1j]",
]


@pytest.mark.parametrize("code", WIDE)
def test_with_float64_as_the_default_dtypes_are_numpys(code: str, in_float64: None) -> None:
    found, expected = (eval(code, {"xp": xp, "i": xp.asarray(ARRAYS["i"])}) for xp in (el, np))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(np.asarray(ours), theirs, rtol=1e-12, atol=1e-14, strict=True)


def test_a_jitted_function_follows_the_default(in_float64: None) -> None:
    third = el.jit(lambda: el.ones(()) / 3)
    assert (third().item(), el.get_default_dtype(), repr(el.sqrt(4.0))) == (
        1 / 3,
        el.float64,
        "Array(2.0, dtype=float64)",
    )
    assert el.__array_namespace_info__().default_dtypes()["complex floating"] is el.complex128
    el.set_default_dtype("float32")
    assert third().dtype is el.float32


def test_values_can_be_shown_under_grad() -> None:
    shown = []

    def square(x: Any) -> Any:
        shown.append(f"{x * x:.2f} {(x * el.arange(2) > 1).tolist()} {el.zeros(x.astype(int)).shape}")
        return x * x

    assert el.grad(square)(el.asarray(3.0)) == 6
    assert shown == ["9.00 [False, True] (3,)"]
