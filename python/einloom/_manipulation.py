"""Functions that rearrange, join and pick elements."""

import itertools
import operator
from collections.abc import Sequence
from typing import Literal, TypeAlias

from ._array import Array, Axes, Operand
from ._core import apply
from ._creation import asarray, viewed
from ._layouts import Layout
from ._writes import read_only, reshaped, view

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "expand_dims", "flip", "moveaxis", "pad",
    "permute_dims", "repeat", "reshape", "roll", "split", "squeeze", "stack", "take", "take_along_axis", "tile",
    "unstack",
]  # fmt: skip

_Pairs: TypeAlias = int | Sequence[float] | Sequence[Sequence[float]]


def as_tuple(numbers: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(numbers) if isinstance(numbers, Sequence) else (numbers,)


def only_axis(name: str, x: Array, axis: int | None) -> int:
    """The axis, which only a vector may leave out."""
    if axis is None and viewed(x).ndim != 1:
        raise ValueError(f"{name}: `axis` is needed for an array of {viewed(x).shape}")
    return axis or 0


def reshape(x: Array, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Array:
    """The same elements in another shape, one of whose extents may be -1. It is a view where NumPy's would be."""
    if copy:
        return apply("reshape", x, shape)
    result = view(x, lambda x: apply("reshape", x, shape), reshaped)
    if copy is not None and result._layout is None:
        raise ValueError(f"reshape: only a copy can be made of this array in the shape {result.shape}")
    return result


def permute_dims(x: Array, /, axes: tuple[int, ...]) -> Array:
    """A view whose axis `i` is axis `axes[i]` of `x`."""
    order = as_tuple(axes)
    return view(x, lambda x: apply("permute_dims", x, order), lambda layout, _: layout.permuted(order))


def moveaxis(x: Array, source: int | tuple[int, ...], destination: int | tuple[int, ...], /) -> Array:
    """A view with some axes moved, and the others in their order."""
    old, new = as_tuple(source), as_tuple(destination)

    def place(layout: Layout, result: Array) -> Layout:
        moved = {int(to) % result.ndim: int(axis) % result.ndim for axis, to in zip(old, new, strict=True)}
        others = (axis for axis in range(result.ndim) if axis not in moved.values())
        return layout.permuted([moved[to] if to in moved else next(others) for to in range(result.ndim)])

    return view(x, lambda x: apply("moveaxis", x, old, new), place)


def expand_dims(x: Array, /, axis: int | tuple[int, ...] = 0) -> Array:
    """A view with more axes of extent one, at these positions of the result."""
    return view(x, lambda x: apply("expand_dims", x, axis), reshaped)


def squeeze(x: Array, /, axis: int | tuple[int, ...]) -> Array:
    """A view without these axes, whose extents are one."""
    return view(x, lambda x: apply("squeeze", x, axis), reshaped)


def broadcast_to(x: Array, /, shape: tuple[int, ...]) -> Array:
    """A read-only view, in which the elements repeat to fill `shape`."""
    return view(
        x,
        lambda x: apply("broadcast_to", x, shape),
        lambda old, new: read_only(old.broadcast(new.shape), "a broadcast"),
    )


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    return apply("broadcast_shapes", shapes)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, in the shape that they broadcast to."""
    arrays = tuple(map(viewed, arrays))
    shape = broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array[...] if array.shape == shape else broadcast_to(array, shape) for array in arrays)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """Joins arrays along an axis that they have, or with `None`, flattened."""
    if axis is None:
        return apply("concat", [reshape(array, (-1,)) for array in arrays], 0)
    return apply("concat", arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    return apply("stack", arrays, axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view of each slice along `axis`, without that axis."""
    return tuple(moveaxis(x, axis, 0))


def split(x: Array, indices_or_sections: int | Sequence[int], /, axis: int = 0) -> list[Array]:
    """Views of the parts of `axis`: so many equal ones, or those between these indices."""
    x = viewed(x)
    extent = moveaxis(x, axis, 0).shape[0]
    if isinstance(indices_or_sections, Sequence) or viewed(indices_or_sections).ndim > 0:
        cuts = list(map(operator.index, indices_or_sections))  # type: ignore[arg-type]
    elif (count := operator.index(indices_or_sections)) > 0 and extent % count == 0:
        cuts = [part * extent // count for part in range(1, count)]
    else:
        raise ValueError(f"split: axis {axis} of {x.shape} does not divide into {count} equal parts")
    before = (slice(None),) * (axis % x.ndim)
    return [x[(*before, slice(*ends))] for ends in itertools.pairwise([0, *cuts, extent])]


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    """A view with the order reversed along some axes."""

    def place(layout: Layout, result: Array) -> Layout:
        axes = range(result.ndim) if axis is None else [int(each) % result.ndim for each in as_tuple(axis)]
        return layout.indexed([slice(None, None, -1 if each in axes else 1) for each in range(result.ndim)])

    return view(x, lambda x: apply("flip", x, axis), place)


def roll(x: Array, /, shift: int | tuple[int, ...], *, axis: Axes = None) -> Array:
    """Moves the elements on along some axes. Those that pass one end come in at the other."""
    if axis is None:
        return reshape(roll(reshape(x, (-1,)), shift, axis=0), viewed(x).shape)
    return apply("roll", x, shift, axis)


def repeat(x: Array, repeats: int | Array, /, *, axis: int | None = None) -> Array:
    """Each slice along `axis`, or each element, so many times in a row. An array of counts is read at once."""
    if axis is None:
        x, axis = reshape(x, (-1,)), 0
    return apply("repeat_each" if getattr(repeats, "ndim", 0) else "repeat", x, repeats, axis)


def tile(x: Array, repetitions: tuple[int, ...], /) -> Array:
    """The whole array, so many times over along each of its last axes."""
    return apply("tile", x, repetitions)


def pad(
    x: Array,
    pad_width: _Pairs,
    /,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    *,
    constant_values: Operand | _Pairs | None = None,
) -> Array:
    """Adds cells before and after each axis, which hold `constant_values`, zero by default, or follow `mode`.

    The widths and the values are a `(before, after)` for each axis, or whatever broadcasts to that.
    """
    x = viewed(x)
    widths = broadcast_to(asarray(pad_width), (x.ndim, 2)).tolist()
    if mode != "constant":
        if constant_values is not None:
            raise ValueError(f"pad: the mode {mode!r} takes no `constant_values`")
        return apply("pad_with", x, widths, mode)
    if not isinstance(constant_values, Sequence) and not getattr(constant_values, "ndim", 0):
        return apply("pad", x, widths, False if constant_values is None else constant_values)
    values = broadcast_to(asarray(constant_values, dtype=x.dtype), (x.ndim, 2))
    for axis, (before, after) in enumerate(widths):
        rest = [(0, 0)] * (x.ndim - axis - 1)
        x = apply("pad", apply("pad", x, [(before, 0), *rest], values[axis, 0]), [(0, after), *rest], values[axis, 1])
    return x if widths else apply("copy", x)


def take(
    x: Array, indices: Array, /, *, axis: int | None = None, mode: Literal["raise", "wrap", "clip"] = "raise"
) -> Array:
    """The slices at `indices` along `axis`, or with `None`, the elements of the flattened array.

    An index outside the axis is an `IndexError`, unless it is to wrap around or be clipped. As in NumPy, clipping makes
    every negative one zero.
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'take: `mode` must be "raise", "wrap" or "clip", not {mode!r}')
    if axis is None:
        x, axis = x if viewed(x).ndim == 1 else reshape(x, (-1,)), 0
    if mode == "raise":
        return apply("take", x, indices, axis, mode)
    if mode == "clip":
        return apply("take", x, apply("maximum", indices, 0), axis, mode)
    # The extent is an array, since the dtype of the indices may be too narrow for it.
    return apply("take", x, apply("remainder", indices, asarray(moveaxis(x, axis, 0).shape[0])), axis, "clip")


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1, mode: Literal["raise", "clip"] = "raise") -> Array:
    """For each position of `indices`, the element at that position but for its index along `axis`.

    A negative index counts from the end. One that is still outside is an `IndexError`, unless it is to be clipped.
    """
    return apply("take_along_axis", x, indices, axis, mode)
