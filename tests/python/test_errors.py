"""Every failure is an exception of the usual class, and prints nothing."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import einloom as el
from standard_cases import CASES
from test_standard import find

RUSTS_NAMES = re.compile(r"\b([fiuc](8|16|32|64|128)|[Tt]ensors?|closure|bit(and|or|xor)|select|cast|unsqueeze)\b|::")

ERRORS: dict[type[Exception], dict[str, str]] = {
    TypeError: {
        "x & x": "^bitwise_and: .*float32",
        "x + 'text'": "unsupported operand",
        "el.sin([1.0])": "sin: `x` must be an array or a number",
        "el.sum(x, axis=1.5)": "sum: `axis` must be an integer, not a float",
        "el.max(x * 1j)": "real numbers",
        "el.take(x, x, axis=0)": "integers",
        "el.ones(1, dtype=el.uint64) + el.arange(1)": "no dtype holds",
        "el.where(x, x, x)": "^where: .*bools",
        "el.zeros(1, dtype=str)": "<class 'str'> is not one of einloom's dtypes",
        "el.asarray('text')": "str",
        "el.asarray([1, None])": "NoneType",
        "el.asarray(np.array(['a']))": "format",
        "el.asarray(np.array([object()]))": "format",
        "el.asarray(np.array([1], 'datetime64[s]'))": "cannot take",
        "el.arange(2).__iadd__(0.5)": "int64 can hold",
        "float(x)": "without axes",
        "len(x[0, 0])": "no length",
        "el.reciprocal(el.arange(2))": "floats",
        "el.finfo(el.int8)": "int8",
        "el.grad(el.sin)(x)": "scalar",
        "el.jit(lambda x: 1 if x[0, 0] else 0)(x)": "being traced",
        "el.grad(float)(1.0)": "cannot read an array of float64.*from the function.*`where`",
        "el.jit(el.grad(lambda x: x if x > 0 else -x))(1.0)": "being traced",
        "el.hessian(el.argmax)(x)": "must return floats",
        "el.jacfwd(el.sin)(el.arange(2))": "jacfwd: argument 0 is no float",
        "el.fori_loop(0, 2.5, el.add, x)": "a bound must be an integer",
        "el.grad(el.custom_jvp(lambda x: x))(1.0)": "`defjvp`",
        "el.grad(el.custom_vjp(lambda x: x))(1.0)": "`defvjp`",
        "el.set_default_dtype(el.float16)": "float32 or float64, not float16",
        "el.jit(el.nonzero)(x)": "depends on values",
        "el.jit(np.asarray)(x)": "being traced",
        "el.jit(el.zeros)(3)": "static_argnums",
        "el.jit(lambda s: x)({1})": "hashable",
        "el.jit(escaped.append)(x) or escaped[0].tolist()": "escaped",
        "el.scan(lambda c, y: ((c,), y), 0.0, x)": "structure",
        "el.Program.trace(lambda x: [x], [x])()": "takes 1 arguments, not 0",
    },
    ValueError: {
        "x + el.ones(4)": r"\(2, 3\).*\(4,\)",
        "x @ x": "cannot contract",
        "x[0].__iadd__(x)": "cannot take the place",
        "x.__setitem__(0, el.ones(2))": "cannot broadcast",
        "el.reshape(x, (4,))": "reshape",
        "el.sum(x, axis=2)": "out of range",
        "el.max(x[:0])": "max",
        "el.zeros(-1)": "negative",
        "el.zeros((2**40, 2**40))": "zeros",
        "el.zeros((1,) * 65)": "64",
        "el.asarray([[1], [1, 2]])": "differ in length",
        "el.asarray([[1], 2])": "both numbers and sequences",
        "el.asarray(cycle)": "64 axes",
        "el.concat(cycle)": "nest",
        "el.asarray([1], copy=False)": "only a copy",
        "el.zeros(1, device='gpu')": "cpu",
        "el.fft.fft(x, norm='none')": "ortho",
        "el.repeat(x, el.asarray([-1, 1]), axis=0)": "negative",
        "bool(x)": "one element",
        "x.at[0].get(mode='drop')": "only an update",
        "x[::0]": "zero",
        "el.einsum('ij,jk', x, x)": "einsum",
        "el.einsum('i8,j', x)": r"\n  i8,j\n",
        "el.vmap(el.add)(x, x.T)": "extents",
        "el.Program.parse('func.func @main(')": "1:",
        "el.fori_loop(0, 2, lambda i, c: c[0], x)": r"^fori_loop: the next carry is float32\(3,\)",
        "el.jit(el.grad(lambda x, n: el.fori_loop(0, n, el.multiply, x)))(1.0, 3)": "number of steps.*`fori_loop`",
        "el.random.choice(el.random.key(0), 3, 4, replace=False)": "cannot draw 4 of 3",
        "el.random.choice(el.random.key(0), 3, p=x)": "a weight for each of 3",
        "el.set_threads(0)": "0",
        "el.Array().shape": "holds nothing",
    },
    IndexError: {
        "x[2]": "outside axis 0",
        "x[np.int64(2)]": "outside axis 0",
        "el.take(x, el.asarray([9]))": "outside -6 to 5",
        "x[0, 0, 0]": "too long",
        "x[0.5]": "must be an integer",
        "x[el.ones(3) > 0]": "mask",
        "x.__setitem__((0, -4), 1)": "outside axis 1",
        "el.expand_dims(x, 3)": "out of range",
    },
    OverflowError: {
        "el.ones(1, dtype=el.uint8) + 300": "300 is out of range for uint8",
        "el.asarray([2**63])": "",
        "el.arange(300, dtype=el.int8)": "299",
    },
    MemoryError: {
        "el.exp(el.arange(2**55)).tolist()": "out of memory",
        "el.asarray(np.broadcast_to(1.0, (2**55,)))": "out of memory",
        "el.jit(lambda: el.arange(2**55))()": "out of memory",
        "np.asarray(el.zeros(2**55))": "out of memory",
        "el.nonzero(el.ones(2**55))": "out of memory",
    },
    FileNotFoundError: {"el.load(folder / 'missing.mlir')": "missing.mlir"},
    IsADirectoryError: {"el.load(folder)": ""},
    BufferError: {"memoryview(el.astype(x, el.bfloat16))": "bfloat16", "x.__dlpack__(dl_device=(2, 0))": "device"},
}


@pytest.mark.parametrize(("code", "error"), [(code, error) for error, codes in ERRORS.items() for code in codes])
def test_error(code: str, error: type[Exception], tmp_path: Path, capfd: pytest.CaptureFixture[str]) -> None:
    cycle: list[Any] = []
    cycle.append(cycle)
    with pytest.raises(error, match=ERRORS[error][code] or None):
        eval(code, {"el": el, "np": np, "x": el.ones((2, 3)), "cycle": cycle, "escaped": [], "folder": tmp_path})
    assert capfd.readouterr() == ("", "")


def test_odd_arguments_reach_no_internal_error_and_no_name_of_rusts(capfd: pytest.CaptureFixture[str]) -> None:
    arrays = [el.ones((2, 3)), el.zeros((0, 2), dtype=el.uint8), el.asarray(True), el.ones(2, dtype=el.complex64)]
    odd = [*arrays, el.arange(2), None, -1, 0, 2**62, 1.5, "text", (), (2**62, -1), el.bool]
    for name in CASES:
        for args in itertools.chain(itertools.product(odd), itertools.product(odd, odd)):
            try:
                find(el, name)(*args)
            except (TypeError, ValueError, IndexError, OverflowError, MemoryError) as error:
                assert not RUSTS_NAMES.search(str(error)), (name, args)
            except AttributeError:
                assert name == "from_dlpack", (name, args)
    assert capfd.readouterr() == ("", "")
