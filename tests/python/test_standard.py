"""Every function and operator of the Array API standard agrees with array-api-strict on random arguments."""

import functools
import inspect
import operator
import os
import zlib
from collections.abc import Iterator
from typing import Any

import array_api_strict as strict
import numpy as np
import pytest

import einloom
from standard_cases import BOOL, CASES, EVERY, Draw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ROUNDS = int(os.environ.get("EINLOOM_TEST_ROUNDS", "12"))
DTYPES = {getattr(strict, name): name for name in EVERY}
LIMITS = ("bits", "eps", "max", "min", "smallest_normal", "dtype")


def draws(name: str) -> Iterator[Draw]:
    return (Draw([zlib.crc32(name.encode()), number]) for number in range(ROUNDS))


def find(xp: Any, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), xp)


def into(xp: Any, value: Any) -> Any:
    """`value`, with the arrays and dtypes of `xp` for NumPy's."""
    if isinstance(value, np.ndarray):
        return xp.asarray(value.copy())
    if isinstance(value, np.dtype):
        return getattr(xp, value.name)
    if isinstance(value, dict):
        return {key: into(xp, item) for key, item in value.items()}
    return type(value)(into(xp, item) for item in value) if isinstance(value, (tuple, list)) else value


def out_of(value: Any) -> Any:
    """`value` in terms of NumPy, lists and strings."""
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    if hasattr(value, "bits"):
        return [out_of(getattr(value, field, None)) for field in LIMITS]
    if isinstance(value, (tuple, list)):
        return [getattr(value, "_fields", None), *map(out_of, value)]
    if isinstance(value, einloom.DType):
        return value.name
    return DTYPES[value] if type(value) is type(strict.bool) else value


def assert_same(found: Any, expected: Any, context: object, epsilons: int = 0) -> None:
    if isinstance(expected, list):
        assert len(found) == len(expected), context
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, context, epsilons)
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), context
        if expected.dtype.kind not in "fc":
            np.testing.assert_array_equal(found, expected, err_msg=str(context))
            return
        tolerance = epsilons * float(np.finfo(expected.dtype).eps)
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=str(context))
    else:
        assert found == expected, context


def epsilons(name: str) -> int:
    """The error that is allowed: sums cancel, and functions of analysis round, but the rest is exact."""
    sums = "sum prod cumulative_sum cumulative_prod mean std var matmul tensordot vecdot pow"
    rounded = "a sin cos tan exp log sqrt square sign reciprocal multiply divide hypot linspace"
    if "." in name or name in sums.split():
        return 256
    return 8 if name.startswith(tuple(rounded.split())) and name not in ("add", "astype", "asarray") else 0


def canonical(name: str, result: Any) -> Any:
    """A result without what the standard leaves open: phases of vectors, the order of eigenvalues, unset memory."""
    match name:
        case "empty" | "empty_like":
            return np.zeros_like(result)
        case "unique_values":
            return np.sort(result)
        case "linalg.eigvals":
            return [np.sort(result.real), np.sort(result.imag)]
        case "linalg.eig":
            fields, values, vectors = result
            return [
                fields,
                canonical("linalg.eigvals", values),
                vectors * values[..., None, :] @ np.linalg.inv(vectors),
            ]
        case "linalg.eigh":
            fields, values, vectors = result
            return [fields, values, vectors * values[..., None, :] @ vectors.conj().mT]
        case "linalg.qr":
            fields, q, r = result
            return [fields, q @ r, q.conj().mT @ q, abs(r)]
        case "linalg.svd":
            fields, u, s, vh = result
            rank = s.shape[-1]
            return [fields, s, u[..., :rank] * s[..., None, :] @ vh[..., :rank, :], u.conj().mT @ u, vh @ vh.conj().mT]
    return result


def standard_functions() -> set[str]:
    spaces = {"": strict, "linalg.": strict.linalg, "fft.": strict.fft}
    named = ((prefix + name, getattr(space, name)) for prefix, space in spaces.items() for name in space.__all__)
    found = {name for name, value in named if inspect.isfunction(value) and "strict" not in name and name[0] != "_"}
    # It has these two, but leaves them out of `__all__`.
    return found | {"linalg.eig", "linalg.eigvals"}


def test_every_function_of_the_standard_has_a_case() -> None:
    assert einloom.__array_api_version__ == strict.__array_api_version__
    assert standard_functions() == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_function(name: str) -> None:
    for draw in draws(name):
        args, kwargs = CASES[name](draw)
        found, expected = (out_of(find(xp, name)(*into(xp, args), **into(xp, kwargs))) for xp in (einloom, strict))
        assert_same(canonical(name, found), canonical(name, expected), (args, kwargs), epsilons(name))


def test_isin_can_be_inverted() -> None:
    """array-api-strict ignores the option."""
    assert einloom.isin(einloom.arange(3), 1, invert=True).tolist() == np.isin(range(3), 1, invert=True).tolist()


def test_parameters_that_can_be_named_are_the_standard_ones() -> None:
    def names(xp: Any, name: str) -> list[str]:
        parameters = inspect.signature(find(xp, name)).parameters.values()
        return [it.name for it in parameters if it.kind in (it.KEYWORD_ONLY, it.POSITIONAL_OR_KEYWORD)]

    added = {"take": ["mode"], "take_along_axis": ["mode"]}
    expected = {name: names(strict, name) + added.get(name, []) for name in CASES}
    assert {name: names(einloom, name) for name in CASES} == expected


OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "matmul": "matmul", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift", "eq": "equal",
    "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "neg": "negative",
    "pos": "positive", "abs": "abs", "invert": "bitwise_invert",
}  # fmt: skip


@pytest.mark.parametrize("name", OPERATORS)
def test_operator(name: str) -> None:
    function, in_place = OPERATORS[name], getattr(operator, f"__i{name}__", None)
    for draw in draws(name):
        args, _ = CASES[function](draw)
        found, expected = (getattr(operator, f"__{name}__")(*into(xp, args)) for xp in (einloom, strict))
        assert_same(out_of(found), out_of(expected), args, epsilons(function))
        x, *others = into(einloom, args)
        if in_place and isinstance(x, einloom.Array) and (x.shape, x.dtype) == (found.shape, found.dtype):
            assert in_place(x, *others) is x
            assert_same(out_of(x), out_of(expected), args, epsilons(function))


def random_key(d: Draw, shape: tuple[int, ...]) -> tuple[Any, ...]:
    def bound() -> Any:
        return d.pick(None, d.int(-6, 6))

    def entry(extent: int) -> Any:
        positions = d.rng.integers(-extent, extent, d.pick((2,), (3, 1)))
        cut = slice(bound(), bound(), d.pick(None, -2, -1, 1, 3))
        return d.pick(d.int(-extent, extent - 1), cut, cut, positions)

    if d.int(0, 4) == 0:
        return (d.array(BOOL, shape[: d.int(0, len(shape))]),)
    key = [entry(extent) for extent in shape]
    start = d.int(0, len(key))
    key[start : d.int(start, len(key))] = [...]
    key.insert(d.int(0, len(key)), None)
    return tuple(key)


@pytest.mark.parametrize("seed", range(6))
def test_indexing_reads_and_writes_as_numpy_does(seed: int) -> None:
    for draw in draws(f"index {seed}"):
        array = draw.array(shape=draw.shape(1, 1))
        x, key = einloom.asarray(array), random_key(draw, array.shape)
        part = np.asarray(array[key])
        assert_same(out_of(x[into(einloom, key)]), part, (array, key))
        value = draw.array((array.dtype.name,), draw.within(part.shape))
        x[into(einloom, key)] = einloom.asarray(value)
        array[key] = value
        assert_same(out_of(x), array, (key, value))


def test_the_namespace_describes_itself() -> None:
    info, reference = einloom.__array_namespace_info__(), strict.__array_namespace_info__()
    assert info.capabilities() == reference.capabilities()
    for kind in (None, "integral", ("bool", "complex floating")):
        assert info.dtypes(kind=kind).keys() == reference.dtypes(kind=kind).keys()
    made = [einloom.asarray(1.0), einloom.asarray(1j), einloom.asarray(1), einloom.argmax(einloom.ones(2))]
    assert [x.dtype for x in made] == [info.default_dtypes()[kind] for kind in reference.default_dtypes()]
    assert made[0].device == info.default_device() in info.devices()
    assert made[0].__array_namespace__() is einloom
    assert (einloom.e, einloom.pi, einloom.inf, einloom.newaxis) == (strict.e, strict.pi, strict.inf, None)
