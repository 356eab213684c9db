"""Writes, which happen or raise.

A view holds the values that its source had when it was taken. But it remembers how it was taken, so that a write to it
is a write to the source too, as in NumPy.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeAlias

from ._core import Handle

if TYPE_CHECKING:
    from ._array import Array

# The key of a part of an array, or `None` for all of it, and what that is to hold.
Change: TypeAlias = tuple[list[object] | None, Any]


class Origin(NamedTuple):
    """How a view was taken. It keeps no array alive: one that nothing else holds need not be written."""

    source: weakref.ref[Array]
    # The source's own origin, which outlasts it.
    outer: Origin | None
    take: Callable[[Array], Array]
    # From the source and the view's new value.
    put: Callable[[Array, Array], Change]


def view(source: Array, take: Callable[[Array], Array], put: Callable[[Array, Array], Change]) -> Array:
    """`take(source)`, a write to which changes `source` as `put` says."""
    result = take(source)
    if isinstance(source, Handle):
        result._origin = Origin(weakref.ref(source), getattr(source, "_origin", None), take, put)
    return result


def rearranged(source: Array, forth: Callable[[Array], Array], back: Callable[[Array], Array]) -> Array:
    """A view that has each element of `source` once."""
    return view(source, forth, lambda _, value: (None, back(value)))


def read_only(source: Array, take: Callable[[Array], Array]) -> Array:
    """A view that NumPy would not let be written."""

    def refuse(*_: Array) -> NoReturn:
        raise ValueError("a broadcast or a diagonal is a read-only view: write `asarray(x, copy=True)` instead")

    return view(source, take, refuse)


def _lineage(array: Array) -> tuple[list[Any], list[Origin]]:
    """The arrays from the furthest source that is alive to `array`, and how each is taken from the one before."""
    arrays: list[Any] = [array]
    origins: list[Origin] = []
    origin = getattr(array, "_origin", None)
    while origin is not None:
        arrays.append(origin.source())
        origins.append(origin)
        origin = origin.outer
    while arrays[-1] is None:
        arrays.pop()
        origins.pop()
    # The dead are forgotten, or a loop of `x = x[1:]` would walk ever more of them.
    arrays[-1]._origin = None
    return arrays[::-1], origins[::-1]


def _owner(array: Any) -> Any:
    """The furthest array that a write to this one reaches."""
    return array if getattr(array, "_origin", None) is None else _lineage(array)[0][0]


def write(array: Array, change: Callable[[Array], Change]) -> None:
    """Makes a change to the present value of `array`, in it and in every array that it is a view of."""
    arrays, origins = _lineage(array)
    root = arrays[0]
    # Ops release the GIL, so another thread may write meanwhile. Then this starts again, from what that one left.
    while True:
        seen, values = root._writes, [root]
        for origin in origins:
            values.append(origin.take(values[-1]))
        pending = change(values[-1])
        for level in reversed(range(len(origins))):
            _commit(values[level + 1], pending, None)
            pending = origins[level].put(values[level], values[level + 1])
        if _commit(root, pending, seen):
            break
    for holder, value in zip(arrays[1:], values[1:], strict=True):
        if holder is not None:
            holder._assign(value)


def _commit(array: Array, change: Change, seen: int | None) -> bool:
    key, value = change
    return array._assign(value, seen) if key is None else array._store(key, value, seen)


def store(array: Array, key: list[object], value: object, is_nameless: bool) -> None:
    """`array[key] = value`."""
    if _owner(array) is not array:
        write(array, lambda _: (key, value))
    elif is_nameless:
        raise ValueError(
            "this write would be lost, since nothing holds the array. In `x[a][b] = value`, `x[a]` is a copy if `a` "
            "has an array or a list: write `x[a, b] = value`"
        )
    else:
        array._store(key, value)


def check_returned(arguments: Iterable[object], results: Iterable[object]) -> None:
    """A traced function has stand-ins for its arguments, so a write to one is lost unless it is returned."""
    written = [argument for argument in arguments if isinstance(argument, Handle) and argument._writes]
    if written and not {id(_owner(result)) for result in results}.issuperset(map(id, written)):
        raise TypeError(
            "a function that is being traced wrote to an argument, which its caller would not see: return that "
            "argument, or make a new array, as with `x = x + y` or `x = x.at[key].set(value)`"
        )
