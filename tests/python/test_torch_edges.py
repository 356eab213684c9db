"""Numbers that no dtype holds and indices out of range give eager mode's values, or its refusal."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.nn import functional

from einloom.torch import backend

pytestmark = pytest.mark.filterwarnings("error::einloom.torch.FallbackWarning")

Function = Callable[..., Any]


def compiled(function: Function, *tensors: Tensor) -> Function:
    """`function` as a graph of one call, which spares the time that TorchDynamo would take."""
    graph = torch.fx.Graph()
    inputs = tuple(graph.placeholder(f"x{n}") for n in range(len(tensors)))
    graph.output((graph.call_function(function, inputs),))
    return backend(torch.fx.GraphModule({}, graph), tensors)


def assert_same_or_refused(ours: Callable[[], Any], theirs: Callable[[], Any], case: str) -> None:
    try:
        expected = theirs()
    except (RuntimeError, IndexError, ValueError):
        with pytest.raises((RuntimeError, IndexError, ValueError)):
            pytest.fail(f"{case} gives {ours()}")
    else:
        torch.testing.assert_close(ours()[0], expected, equal_nan=True, msg=lambda text: f"{case}: {text}")


WITH_A_NUMBER: dict[str, Function] = {
    "clamp": lambda x, n: x.clamp(-abs(n), abs(n)),
    "clamp_min": lambda x, n: x.clamp_min(n),
    "clamp_max": lambda x, n: x.clamp_max(n),
    "hardtanh": lambda x, n: functional.hardtanh(x, min(n, 0), max(n, 0)),
    "threshold": lambda x, n: functional.threshold(x, n, 7),
    "lt": lambda x, n: x < n,
    "eq": lambda x, n: x == n,
    "add": lambda x, n: x + n,
    "rsub": lambda x, n: n - x,
    "alpha": lambda x, n: x.add(x, alpha=n),
    "mul": lambda x, n: x * n,
    "div": lambda x, n: x / n,
    "floor_divide": lambda x, n: x // n,
    "remainder": lambda x, n: x % n,
    "fmod": lambda x, n: x.fmod(n),
    "power": lambda x, n: x.sign() ** n,
    "base": lambda x, n: n ** x.sign().abs(),
    "shift": lambda x, n: x >> n,
    "where": lambda x, n: torch.where(x > 0, x, n),
    "full_like": lambda x, n: torch.full_like(x, n),
    "fill": lambda x, n: x.clone().fill_(n),
    "masked_fill": lambda x, n: x.masked_fill(x > 0, n),
    "index_fill": lambda x, n: x.index_fill(0, torch.arange(1), n),
    "scatter": lambda x, n: x.scatter(0, torch.arange(1), n),
    "pad": lambda x, n: functional.pad(x, (1, 0), value=n),
    "isin": lambda x, n: torch.isin(x, n),
}
# These keep the number as an element. Arithmetic on 16-bit floats takes it as a `float32`.
STORED = {
    "clamp",
    "clamp_min",
    "clamp_max",
    "hardtanh",
    "where",
    "full_like",
    "fill",
    "masked_fill",
    "index_fill",
    "pad",
}
NUMBERS = [
    (torch.int16, 40_000),
    (torch.int16, -40_000),
    (torch.uint8, -1),
    (torch.uint8, 300),
    (torch.int8, 2.5),
    (torch.int32, 2**40),
]


@pytest.mark.parametrize("name", WITH_A_NUMBER)
def test_a_number_beyond_the_dtype(name: str) -> None:
    for dtype, number in NUMBERS + [(torch.float16, 7e4)] * (name in STORED):
        x = torch.tensor([-30_000, -7, 0, 1, 100]).to(dtype).sort().values

        def function(x: Tensor, number: float = number) -> Tensor:
            return WITH_A_NUMBER[name](x, number)

        assert_same_or_refused(
            lambda f=function, x=x: compiled(f, x)(x), lambda f=function, x=x: f(x), f"{number} in {dtype}"
        )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_a_float_wraps_into_a_narrow_integer(dtype: torch.dtype) -> None:
    x = torch.tensor([-70_000.5, -300, -1.5, 2.9, 255.9, 256, 40_000])
    assert torch.equal(compiled(lambda x: x.to(dtype), x)(x)[0], x.to(dtype))


# Each takes a tensor of (3, 2), and two indices.
INDEXED: dict[str, Function] = {
    "index_fill": lambda x, i: x.index_fill(0, i, 9.0),
    "index_fill_ with a tensor": lambda x, i: x.t().clone().index_fill_(-1, i, x[0, 0]),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_add along columns": lambda x, i: x.t().index_add(1, i, x[:2]),
    "index_select of a vector": lambda x, i: x[:, 0].index_select(0, i),
    "take": lambda x, i: x[:, 0].take(i),
    "take_along_dim": lambda x, i: x.take_along_dim(i[None], 0),
    "take_along_dim flat": lambda x, i: x[:, 0].take_along_dim(i),
    "scatter_add": lambda x, i: x.scatter_add(0, i[None], x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i[None], x, "amax"),
    "one_hot": lambda _, i: functional.one_hot(i, 3),
    "narrow indices": lambda x, i: x[i.int()],
    "nll_loss": lambda x, i: functional.nll_loss(x.t(), i, x[:, 0], ignore_index=-4),
    "multi_margin_loss": lambda x, i: functional.multi_margin_loss(x.t(), i),
    "max_unpool": lambda x, i: functional.max_unpool1d(x[None, :1], i[None, None], 2, 1),
}


@pytest.mark.parametrize("name", INDEXED)
def test_an_index_from_the_end_or_out_of_range(name: str) -> None:
    function, x = INDEXED[name], torch.arange(1.0, 7).reshape(3, 2)
    ours = compiled(function, x, torch.tensor([1, 2]))
    for index in (2, 3, -1, -3, -4, 1 << 32):
        i = torch.tensor([1, index])
        assert_same_or_refused(lambda i=i: ours(x, i), lambda i=i: function(x, i), f"index {index}")
