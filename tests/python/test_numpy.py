"""Where the Array API standard leaves room, a name that NumPy has means what it means there."""

import functools
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einloom as el

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARRAYS = {
    "v": np.array([0.1, -1.5, 2.5, 7, 3, 0]),
    "m": np.array([[4.0, 99, -7], [2, 5, 50], [0.5, 1, 6]]),
    "tall": np.array([[1.0, 2], [3, 5], [4, -1]]),
    "edges": np.array([np.inf, -np.inf, np.nan, -1, 1, 0]),
    "i": np.array([7, 0, -3]),
    "octets": np.array([200, 0, 3], np.uint8),
    "times": np.array([1_700_000_001, 1_700_000_003]),
    "z": np.array([1 + 2j, -1j, 0]),
}

# These agree to the precision of float64.
EXACT = [
    "xp.split(v, [2, 4])",
    "xp.split(v, [4, -4, 9])",
    "xp.split(v, np.array([1]))",
    "xp.split(m, 3, axis=-1)",
    "xp.pad(m, 1)",
    "xp.pad(m, (1, 2), constant_values=0.1)",
    "xp.pad(m, [(1, 1)])",
    "xp.pad(m, [[1], [2]], 'edge')",
    "xp.pad(m, [(1, 0), (2, 1)], constant_values=(7, 0.1))",
    "xp.pad(m, 1, constant_values=[(1, 2), (3, 4)])",
    "xp.linalg.lstsq(m, v[:3])",
    "xp.linalg.lstsq(tall, v[:3])[::2]",
    "xp.linalg.lstsq(tall.T, tall[:2])",
    "xp.linalg.lstsq(m, m, rcond=0.2)",
    "xp.linalg.cholesky(m)",
    "xp.linalg.cholesky(m.T, upper=True)",
    "xp.linalg.eigvalsh(m)",
    "xp.linalg.eigh(m * (1 + 1j)).eigenvalues",
    "[xp.take(m, i), xp.take(m, i * 2, axis=1, mode='wrap')]",
    "[xp.take(v, i, mode='clip'), xp.take(v, octets, mode='wrap')]",
    "[i ** abs(i), i ** octets[1:2], 2 ** (i + 3)]",
    "xp.clip(i, 0.5, 2.5)",
    "xp.clip(i, None, v[:3])",
    "xp.clip(octets, i + 300, None)",
    "xp.clip(octets, -1, 300)",
    "xp.linspace(-2, 1, 5, dtype=xp.int64)",
    "xp.clip(xp.asarray([16777217]), 0, xp.inf) - 16777216",
    "[xp.diff(octets, prepend=255), xp.diff(i + 16777217, append=16777217.0)]",
    "xp.diff(xp.astype(octets, xp.uint64), prepend=255)",
    "xp.diff(v, prepend=0.1)",
    "xp.diff(m, axis=0, append=v[0])",
    "xp.diff(v, n=0, prepend=v)",
    "[i // 0, i % (i * 0), xp.fmod(i, 0)]",
    "edges[:, None] // edges",
    "[xp.logical_not(z), xp.logical_and(z, 1), xp.astype(z, xp.bool)]",
    "[v == [0.1] * 6, [1, 0, 3] != i, m < (1, 2, 3), i + range(3), [0.1] * i[:1], i == None, i != 'text']",
    "[octets < 300, octets == -56, -1 < octets, xp.astype(i, xp.int32) < 2**31 + 5]",
    "[times > 1_700_000_001.5, times == xp.astype(times, xp.float32), xp.isin(times, 1_700_000_000.0)]",
    "xp.searchsorted(times, 1_700_000_002.0)",
    "[times - 1_700_000_000.5, times % 60.0]",
    "[xp.mean(times), xp.var(times), xp.std(times), xp.mean(xp.astype(times, xp.int32))]",
    "[v * xp.sqrt(2.0), v * xp.log(3), v + xp.divide(1, 3), v * xp.exp(xp.multiply(0.1, 1j)), v * xp.clip(0.1, 0, 1)]",
    "[xp.stack([v[0], 0.1]), xp.einsum('i,->i', v, 0.1), xp.asarray(xp.sqrt(2.0), dtype=xp.float64)]",
]
# These read values, or give Python's own.
UNTRACED = [
    "xp.linalg.lstsq(tall, m)",
    "xp.linalg.lstsq(tall[:, [0, 0]], v[:3])",
    "[5 in m, 8 in m, float(xp.sqrt(2.0))]",
    "[v.dtype == other for other in (np.float64, np.dtype('f8'), 'float64', 'f8', float, np.float32, '>f8', int)]",
    "[np.float64 != v.dtype, np.dtype('u1') == octets.dtype, str(i.dtype) == 'int64', np.ones(1, octets.dtype) * 0]",
    "[xp.can_cast(xp.int64, xp.float64), xp.can_cast(xp.int32, xp.float32)]",
]


def evaluated(code: str, xp: Any, arrays: Any) -> Any:
    return eval(code, {"xp": xp, "np": np, **arrays})


def assert_agree(found: Any, expected: Any, rtol: float) -> None:
    if isinstance(expected, (tuple, list)):
        for pair in zip(found, expected, strict=True):
            assert_agree(*pair, rtol)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype.kind, found.shape) == (expected.dtype.kind, expected.shape)
    if expected.dtype.kind in "fc":
        assert_allclose(found, expected, rtol=rtol, atol=1e-13)
    else:
        assert_array_equal(found, expected)


@pytest.mark.parametrize("code", EXACT + UNTRACED)
def test_an_expression_has_numpys_value(code: str) -> None:
    def ours(arrays: Any) -> Any:
        return evaluated(code, el, arrays)

    traced = [el.jit(ours)] if code in EXACT and "np.array" not in code else []
    for function in (ours, *traced):
        assert_agree(function(el.tree_map(el.asarray, ARRAYS)), evaluated(code, np, ARRAYS), 1e-12)


def test_wide_integers_are_rounded_after_an_op_and_not_before() -> None:
    found = el.sin(ARRAYS["times"])
    assert found.dtype == el.float32
    assert_agree(found, np.sin(ARRAYS["times"]), 1e-7)


def test_a_traced_integer_compares_as_itself() -> None:
    less = el.jit(el.less)
    assert [less(el.asarray(7, dtype=el.int32), bound).item() for bound in (2**31 + 5, -(2**32) + 9)] == [True, False]


def test_a_traced_integer_that_does_not_fit_is_refused() -> None:
    add, power = el.jit(lambda x, number: x + 2 * number), el.jit(el.pow)
    assert (add(ARRAYS["octets"], 20).tolist(), power(ARRAYS["i"], 2).tolist()) == ([240, 40, 43], [49, 0, 9])
    for number in (128, -1):
        with pytest.raises(ValueError, match=rf"meets uint8: {2 * number} is outside 0 to 255$"):
            add(ARRAYS["octets"], number)
    with pytest.raises(ValueError, match="exponent of integers: -1"):
        power(ARRAYS["i"], -1)


REFUSED = {
    ValueError: ["xp.split(v, 4)", "xp.pad(m, [1, 2, 3])", "xp.pad(m, -1)", "i ** -1", "i ** (i - 1)", "2 ** i"],
    TypeError: ["xp.pad(m, 1.5)"],
    IndexError: [
        "v[i]",
        "v[[-7]]",
        "m[0, i + 0]",
        "xp.take(v, octets)",
        "xp.take_along_axis(m, xp.asarray([[3], [-100], [0]]), axis=1)",
        "(copy := v + 0).__setitem__(i, 1) or copy",
    ],
}


@pytest.mark.parametrize(("code", "error"), [(code, error) for error, codes in REFUSED.items() for code in codes])
def test_what_numpy_refuses_is_refused(code: str, error: type[Exception]) -> None:
    ours = functools.partial(evaluated, code, el)
    for function in (functools.partial(evaluated, code, np), lambda x: ours(el.tree_map(el.asarray, x)), el.jit(ours)):
        with pytest.raises(error):
            function(ARRAYS)


def test_a_float_made_of_numbers_reads_the_same_in_every_way() -> None:
    number = el.exp(100.0)
    assert np.asarray(number) == np.from_dlpack(number) == number.tolist() == pytest.approx(np.exp(100.0))
    assert float(str(number)) == pytest.approx(np.exp(100.0))


@pytest.mark.parametrize("name", ["bool", "int8", "uint16", "int64", "float16", "float32", "complex64", "complex128"])
def test_a_dtype_is_found_among_numpys(name: str) -> None:
    assert el.DType(name) in {np.dtype(name)} and np.dtype(name) in {el.DType(name)}


def test_an_integer_without_axes_repeats_a_list() -> None:
    count = el.sum(el.asarray([1, 1, 1]))
    assert ([0] * count, count * (1,)) == ([0, 0, 0], (1, 1, 1))
