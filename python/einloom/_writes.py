"""Views, and writes, which happen or raise.

An array and its views have one memory. A write to any of them is one write to that, after which each view takes its
value again when it is next read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ._core import Handle, apply
from ._indexing import is_basic
from ._layouts import Layout

if TYPE_CHECKING:
    from ._array import Array

_FOREIGN = "this array is a read-only view of another library's: write that, or a copy"


def view(source: Array, take: Callable[[Array], Array], place: Callable[[Layout, Array], Layout | None]) -> Array:
    """`take(source)`, as a view of `source`.

    From the layout of `source` and the result, `place` gives the result's layout, or `None` if it is to be a copy.
    """
    is_ours = isinstance(source, Handle)
    seen = source._writes if is_ours else 0
    result = take(source)
    if isinstance(source, (int, float, complex)) or (is_ours and source._is_number):
        return result
    if is_ours and not source._is_borrowed:
        if (layout := place(Layout.of(source), result)) is not None:
            result._join(source, layout, seen)
    else:
        # The op has made a copy, so the other library would not see a write.
        result._join(result, Layout.of(result)._replace(refusal=_FOREIGN), 0)
    return result


def reshaped(layout: Layout, result: Array) -> Layout | None:
    return layout.reshaped(result.shape)


def read_only(layout: Layout, what: str) -> Layout:
    return layout._replace(refusal=f"{what} is a read-only view: write `asarray(x, copy=True)` instead")


def update(array: Array, change: Callable[[Array], Array]) -> None:
    """Gives `array` the value `change(array)`, which has its shape and dtype."""
    layout = _writable(array)
    # Ops release the GIL, so another thread may write meanwhile. Then this starts again, from what that one left.
    while True:
        seen = array._writes
        new = change(array)
        if array._assign(new, seen) if layout is None else _put(array._whole(), layout, new, seen):
            return


def store(array: Array, key: list[object], value: object, is_nameless: bool) -> None:
    """`array[key] = value`."""
    layout = _writable(array)
    if is_nameless:
        raise ValueError(
            "this write would be lost, since nothing holds the array. In `x[a][b] = value`, `x[a]` is a copy if `a` "
            "has an array or a list: write `x[a, b] = value`"
        )
    if isinstance(value, Handle) and value._memory == array._memory:
        if _is_there(array, key, value._layout):
            return
        # While this part still read the memory, a write would copy all of that.
        value = apply("unshared", value)
    if layout is None or layout.is_dense(array._whole()):
        array._store(array.shape, key, value)
    elif all(map(is_basic, key)) and layout.component is None:
        _put(array._whole(), layout.indexed(key), value, None)
    else:
        update(array, lambda old: apply("at_set", old, key, value, "raise"))


def _writable(array: Array) -> Layout | None:
    layout = array._layout
    if layout is not None and layout.refusal:
        raise ValueError(layout.refusal)
    return layout


def _is_there(array: Array, key: list[object], source: Layout | None) -> bool:
    """Whether the view at `source` is `array[key]` already, as at the end of `array[key] += 1`."""
    if source is None or source.picks or not all(map(is_basic, key)):
        return False
    target = Layout.of(array).indexed(key)
    return not target.picks and target == source


def _put(whole: Array, layout: Layout, value: Any, seen: int | None) -> bool:
    """Writes all of a view, unless `whole` has been written since it had `seen` writes. It says which."""
    if layout.component is not None:
        both = layout._replace(component=None).take(whole)
        parts = {name: apply(name, both) for name in ("real", "imag")} | {layout.component: value}
        value = apply("make_complex", parts["real"], parts["imag"])
    if 0 in layout.shape:
        apply("at_set", layout._replace(component=None).take(whole), ..., value, "raise")
        return True
    shape, key, order = layout.region(whole.size)
    if not isinstance(value, (int, float, complex)):
        if not isinstance(value, Handle) or (value.shape, value.dtype) != (layout.shape, whole.dtype):
            value = apply("at_set", apply("zeros", layout.shape, whole.dtype), ..., value, "raise")
        value = apply("squeeze", value, [axis for axis in range(value.ndim) if axis not in order])
        value = apply("permute_dims", value, [sorted(order).index(axis) for axis in order])
        if value.size == whole.size and all(isinstance(entry, slice) for entry in key):
            # The key at most reverses axes, which undoes itself. Unlike a store, this can wait to be computed.
            return whole._assign(apply("reshape", apply("index", value, key, "raise"), whole.shape), seen)
    return whole._store(shape, key, value, seen)


def check_returned(arguments: Iterable[Any], results: Iterable[Any]) -> None:
    """A traced function has stand-ins for its arguments, so a write to one is lost unless all of it is returned."""
    written = {argument._memory for argument in arguments if isinstance(argument, Handle) and argument._writes}
    arrays: Iterable[Any] = (result for result in results if isinstance(result, Handle))
    if written and written - {array._memory for array in arrays if Layout.of(array).covers(array._whole())}:
        raise TypeError(
            "a function that is being traced wrote to an argument, which its caller would not see: return all of that "
            "argument, or make a new array, as with `x = x + y` or `x = x.at[key].set(value)`"
        )
