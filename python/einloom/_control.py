"""Loops and branches, whose functions are traced once and which run inside the compiled program."""

from collections.abc import Callable
from typing import Any, TypeVar

from ._array import Array
from ._core import apply
from ._creation import viewed, zeros
from ._trees import Flat, Structure, flatten, leaves_like, unflatten
from ._writes import check_returned

__all__ = ["cond", "fori_loop", "scan", "while_loop"]

_Carry = TypeVar("_Carry")
_R = TypeVar("_R")


def scan(
    function: Callable[[_Carry, Any], tuple[_Carry, _R]],
    init: _Carry,
    xs: object = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[_Carry, _R]:
    """Takes `carry, y = function(carry, x)` for each `x` along the first axis of `xs`, or else `length` times.

    It gives the last carry and the stacked `y`s. A carry keeps its structure, dtypes and shapes.
    """
    (carried, carry_structure), (sequences, x_structure) = flatten(init), flatten(xs)
    if length is not None:
        sequences.append(zeros((length, 0)))
    y_structure: Structure = None

    def step(carry: tuple[Array, ...], x: tuple[Array, ...]) -> tuple[list[Array], list[Array]]:
        nonlocal y_structure
        following, y = function(unflatten(carry_structure, carry), unflatten(x_structure, x))
        ys, y_structure = flatten(y)
        carried = leaves_like(carry_structure, following, "scan: the next carry")
        check_returned(x, carried + ys)
        return carried, ys

    last, stacked = apply("scan", step, carried, sequences, reverse)
    return unflatten(carry_structure, last), unflatten(y_structure, stacked)


def fori_loop(lower: int | Array, upper: int | Array, body: Callable[[Array, _Carry], _Carry], init: _Carry) -> _Carry:
    """Takes `carry = body(i, carry)` for each `i` in `range(lower, upper)`, which acts as a traced Python integer.

    It has reverse mode only if the bounds are known, and not arguments of `jit` or mapped.
    """
    for bound in map(viewed, (lower, upper)):
        if bound.ndim != 0 or not bound.dtype.family.endswith("integer"):
            raise TypeError(f"fori_loop: a bound must be an integer, not {bound!r}")
    leaves, structure = flatten(init)

    def step(index: Array, carry: tuple[Array, ...]) -> list[Array]:
        return leaves_like(structure, body(index, unflatten(structure, carry)), "fori_loop: the next carry")

    return unflatten(structure, apply("fori_loop", lower, upper, step, leaves))


def while_loop(condition: Callable[[_Carry], Array], body: Callable[[_Carry], _Carry], init: _Carry) -> _Carry:
    """Takes `carry = body(carry)` while `condition(carry)` holds. It has no reverse mode."""
    leaves, structure = flatten(init)

    def test(*carry: Array) -> Array:
        holds = condition(unflatten(structure, carry))
        check_returned(carry, [])
        return holds

    def step(*carry: Array) -> list[Array]:
        return leaves_like(structure, body(unflatten(structure, carry)), "while_loop: the next carry")

    return unflatten(structure, apply("while_loop", test, step, leaves))


def cond(condition: Array | bool, on_true: Callable[..., _R], on_false: Callable[..., _R], *operands: object) -> _R:
    """`on_true(*operands)` or `on_false(*operands)`, whose results must be alike."""
    leaves, structure = flatten(operands)
    first, second = Flat(on_true, structure), Flat(on_false, structure)

    # Each branch gets arrays of its own, so that neither sees the other's writes.
    def if_true() -> list[Array]:
        return first(*apply("copy", leaves))

    def if_false() -> list[Array]:
        result = second.tree(second(*apply("copy", leaves)))
        return leaves_like(first.result, result, "cond: the result if false")

    return first.tree(apply("cond", condition, if_true, if_false))
