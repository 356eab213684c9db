"""`jit`, derivatives, mapping and loops, over nested containers."""

import dataclasses
from collections import OrderedDict, deque
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import einloom as el
from isolated import run_isolated


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: Any
    name: str


def plain(tree: Any) -> Any:
    return el.tree_map(lambda leaf: leaf.tolist(), tree)


def test_gradients_have_the_structure_of_their_argument() -> None:
    def loss(tree: Any) -> Any:
        pair = tree["pair"]
        return el.sum(tree["layers"][0].weight * pair.left) * pair.right["z"] * tree["count"]

    pair = Pair(el.asarray([3.0, 4.0]), OrderedDict(z=2.0, a=None))
    tree = {"layers": [Layer(np.float32([1, 2]), "first")], "pair": pair, "count": el.asarray(1)}
    expected = {"layers": [Layer([6, 8], "first")], "pair": Pair([2, 4], OrderedDict(z=11, a=None)), "count": 0}
    for gradient in (el.grad(loss), el.jit(el.grad(loss)), el.grad(el.jit(loss))):
        assert plain(gradient(tree)) == expected


class Shared:
    weight = el.ones(2)


@dataclasses.dataclass
class Unannotated:
    scale: float = 1.0
    weight = el.ones(2)


class Slotted:
    __slots__ = ("weight",)

    def __init__(self) -> None:
        self.weight = {"deep": [np.ones(2)]}


HIDING = [Shared(), Unannotated(), Slotted(), SimpleNamespace(weight=el.ones(2)), deque([el.ones(2)])]


@pytest.mark.parametrize("hiding", HIDING, ids=lambda hiding: type(hiding).__name__)
def test_an_object_that_holds_arrays_but_is_no_tree_is_refused(hiding: Any) -> None:
    def first(tree: Any) -> Any:
        return el.sum(tree[0])

    tree = [el.ones(2), hiding]
    calls = [transform(first) for transform in (el.jit, el.grad, el.vmap, el.checkpoint)]
    for call in (*calls, el.tree_leaves, el.evaluate, lambda _: el.jit(lambda: hiding)()):
        with pytest.raises(TypeError, match=r"holds (an array|arrays)"):
            call(tree)


def test_objects_without_arrays_functions_and_static_arguments_are_fixed() -> None:
    weight, options = el.ones(2), SimpleNamespace(rate=np.float32(2), dtype=el.float32)
    options.itself = options
    assert el.tree_leaves([options, lambda x: x * weight, el.jit(el.sin), np.sin, Slotted]) == []
    assert el.jit(lambda model: model.weight * 2, static_argnums=0)(Shared()).tolist() == [2, 2]


@pytest.mark.parametrize("argument", [3, el.arange(2), {"count": 3}, SimpleNamespace(weight=3.0)])
def test_an_argument_without_floats_has_no_gradient(argument: Any) -> None:
    with pytest.raises(TypeError, match="no float"):
        el.grad(lambda _: 1.0)(argument)


def test_a_number_keeps_its_digits_through_a_derivative() -> None:
    def scaled(number: Any) -> Any:
        return el.ones((), dtype=el.float64) * number * number

    found = [
        el.grad(scaled)(0.1), el.jvp(scaled, (0.1,), (1.0,))[1], el.vjp(scaled, 0.1)[1](np.ones(()))[0],
        el.jit(el.checkpoint(scaled))(0.1) * 20,
    ]  # fmt: skip
    assert_allclose([float(each) for each in found], 0.2, rtol=1e-15)


def test_derivatives_of_every_mode_and_order() -> None:
    def cubic(x: Any, y: Any) -> Any:
        return x**3 * y

    assert plain(el.grad(cubic, argnums=(0, 1))(2.0, 5.0)) == (60, 8)
    assert el.grad(el.grad(el.checkpoint(cubic)))(2.0, y=5.0).item() == 60
    assert plain(el.value_and_grad(lambda x: (x * x, {"x": x}), has_aux=True)(3.0)) == ((9, {"x": 3}), 6)
    assert plain(el.grad(lambda x: (x * el.stop_gradient(x), x), has_aux=True)(3.0)) == (3, 3)
    assert plain(el.jvp(cubic, (2.0, 5.0), (1.0, 0.5))) == (40, 64)
    value, pullback = el.vjp(cubic, 2.0, 5.0)
    assert plain((value, pullback(1.0), pullback(-1.0))) == (40, (60, 8), (-60, -8))


def test_vmap_takes_an_axis_for_each_part() -> None:
    def affine(layer: Any, x: Any, shift: Any) -> Any:
        return {"y": layer["w"] @ x + layer["b"] + shift, "w": layer["w"]}

    w, b, xs, shifts = (np.random.default_rng(0).normal(size=shape) for shape in [(2, 3), (4, 2), (3, 4), 4])
    mapped = el.vmap(affine, in_axes=({"w": None, "b": 0}, -1), out_axes={"y": 1, "w": None})
    for function in (mapped, el.jit(mapped)):
        result = function({"w": w, "b": b}, xs, shift=shifts)
        assert_allclose(result["y"], w @ xs + b.T + shifts)
        assert_allclose(result["w"], w)
    assert el.vmap(el.grad(el.square))(el.arange(3.0)).tolist() == [0, 2, 4]


def test_jit_traces_once_for_each_structure() -> None:
    traced = []

    def scaled(x: Any, by: Any, repeats: Any = 1, flip: bool = False) -> Any:
        traced.append(x.shape)
        return el.tile(-x if flip else x, (repeats,)) * by

    function = el.jit(scaled, static_argnames="repeats")
    assert [function(x, by).tolist() for x, by in [(el.ones(1), 2.0), (np.float32([2]), 3.0)]] == [[2], [6]]
    assert len(traced) == 1
    assert function(el.ones(1), 2.0, 2, flip=True).tolist() == [-2, -2]
    assert function(el.ones(2), 2.0).tolist() == [2, 2]
    assert len(traced) == 3
    assert function.program(el.ones(2), 1.0).kernel_count() == 1


def test_static_values_that_are_equal_but_differ_do_not_share_a_program() -> None:
    made = el.jit(el.asarray, static_argnums=0)
    assert [repr(made(value).tolist()) for value in [(1,), (1.0,), (True,), (0.0,), (-0.0,)]] == [
        "[1]", "[1.0]", "[True]", "[0.0]", "[-0.0]",
    ]  # fmt: skip


def test_a_traced_number_acts_as_the_number_does() -> None:
    def step(x: Any, rate: float, count: int) -> Any:
        return x * (-rate / (count + 2))

    for dtype in (el.float16, el.float32, el.float64):
        found, expected = (function(el.ones(1, dtype=dtype), 0.1, 1) for function in (el.jit(step), step))
        assert (found.dtype, found.tolist()) == (dtype, expected.tolist())


def test_a_write_to_an_argument_stays_inside_however_jit_is_called() -> None:
    @el.jit
    def cleared(x: Any) -> Any:
        x[0] = 0
        return x

    def both(x: Any) -> Any:
        return cleared(x), x

    assert plain(both(el.ones(2))) == plain(el.jit(both)(el.ones(2))) == ([0, 1], [1, 1])


def test_donated_state_is_updated_in_place() -> None:
    step = el.jit(lambda state, x: {"total": state["total"] + x}, donate_argnums=0)
    state = {"total": el.asarray(np.zeros(100))}
    address = np.asarray(state["total"]).ctypes.data
    for count in range(5):
        state = step(state, count)
    assert (state["total"].tolist(), np.asarray(state["total"]).ctypes.data) == ([10] * 100, address)


def test_loops_and_branches() -> None:
    def running(xs: Any, reverse: bool = False) -> Any:
        return el.scan(lambda carry, x: ({"p": carry["p"] * x}, carry["p"]), {"p": 1.0}, xs, reverse=reverse)

    xs = el.asarray([2.0, 3.0, 4.0])
    assert plain((running(xs), running(xs, True))) == (({"p": 24}, [1, 2, 6]), ({"p": 24}, [12, 4, 1]))
    assert el.grad(lambda xs: running(xs)[0]["p"])(xs).tolist() == [12, 8, 6]
    assert plain(el.scan(lambda n, _: (2 * n, n), 1, length=3)) == (8, [1, 2, 4])
    assert plain(el.while_loop(lambda c: c[1] < 100, lambda c: (c[0] + 1, c[1] * 3), (0, 1))) == (5, 243)
    assert el.vmap(lambda x: el.cond(x > 2, el.negative, el.square, x))(xs).tolist() == [4, -3, -4]


def test_endless_recursion_through_a_transform_is_an_exception() -> None:
    script = """
        import einloom as el
        def factorial(n):
            return el.cond(n > 0, lambda: n * factorial(n - 1), lambda: el.asarray(1))
        try:
            factorial(el.asarray(3))
        except RecursionError:
            print("refused")
    """
    assert run_isolated(script) == "refused"


def test_an_exception_in_a_traced_function_passes_through_and_ends_the_trace() -> None:
    class Refusal(Exception):
        pass

    def refuse(x: Any) -> Any:
        raise Refusal

    with pytest.raises(Refusal):
        el.jit(el.vmap(el.grad(refuse)))(el.ones(2))
    assert el.jit(el.negative)(el.ones(1)).tolist() == [-1]
