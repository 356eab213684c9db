"""Functions that rearrange, join and pick elements."""

from collections.abc import Sequence
from typing import Literal

from ._array import Array, Axes, Operand
from ._core import apply
from ._creation import viewed

__all__ = [
    "broadcast_arrays", "broadcast_shapes", "broadcast_to", "concat", "expand_dims", "flip", "moveaxis", "pad",
    "permute_dims", "repeat", "reshape", "roll", "split", "squeeze", "stack", "take", "take_along_axis", "tile",
    "unstack",
]  # fmt: skip


def as_tuple(numbers: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(numbers) if isinstance(numbers, Sequence) else (numbers,)


def only_axis(name: str, x: Array, axis: int | None) -> int:
    """The axis, which only a vector may leave out."""
    if axis is None and viewed(x).ndim != 1:
        raise ValueError(f"{name}: `axis` is needed for an array of {viewed(x).shape}")
    return axis or 0


def reshape(x: Array, /, shape: tuple[int, ...], *, copy: bool | None = None) -> Array:
    """The same elements in another shape, one of whose extents may be -1. No array sees a write to another anyway."""
    return apply("reshape", x, shape)


def permute_dims(x: Array, /, axes: tuple[int, ...]) -> Array:
    """Axis `i` of the result is axis `axes[i]` of `x`."""
    return apply("permute_dims", x, axes)


def moveaxis(x: Array, source: int | tuple[int, ...], destination: int | tuple[int, ...], /) -> Array:
    """Moves some axes, and keeps the others in their order."""
    return apply("moveaxis", x, source, destination)


def expand_dims(x: Array, /, axis: int | tuple[int, ...] = 0) -> Array:
    """Adds axes of extent one, at these positions of the result."""
    return apply("expand_dims", x, axis)


def squeeze(x: Array, /, axis: int | tuple[int, ...]) -> Array:
    """Removes axes whose extents are one."""
    return apply("squeeze", x, axis)


def broadcast_to(x: Array, /, shape: tuple[int, ...]) -> Array:
    """Repeats the elements to fill `shape`."""
    return apply("broadcast_to", x, shape)


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that these broadcast to."""
    return apply("broadcast_shapes", shapes)


def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, in the shape that they broadcast to."""
    arrays = tuple(map(viewed, arrays))
    shape = broadcast_shapes(*(array.shape for array in arrays))
    return tuple(broadcast_to(array, shape) for array in arrays)


def concat(arrays: Sequence[Array], /, *, axis: int | None = 0) -> Array:
    """Joins arrays along an axis that they have, or with `None`, flattened."""
    if axis is None:
        return apply("concat", [reshape(array, (-1,)) for array in arrays], 0)
    return apply("concat", arrays, axis)


def stack(arrays: Sequence[Array], /, *, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    return apply("stack", arrays, axis)


def unstack(x: Array, /, *, axis: int = 0) -> tuple[Array, ...]:
    """Each slice along `axis`, without that axis."""
    return tuple(moveaxis(x, axis, 0))


def split(x: Array, extents: Sequence[int], /, axis: int = 0) -> tuple[Array, ...]:
    """Consecutive parts of `axis` with these extents, which must add up to its own."""
    return apply("split", x, extents, axis)


def flip(x: Array, /, *, axis: Axes = None) -> Array:
    """Reverses the order along some axes."""
    return apply("flip", x, axis)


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
    widths: Sequence[tuple[int, int]],
    /,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant",
    value: Operand = False,
) -> Array:
    """Adds `(before, after)` cells to each of the last axes. They hold `value`, zero by default, or follow `mode`."""
    return apply("pad", x, widths, value) if mode == "constant" else apply("pad_with", x, widths, mode)


def take(x: Array, indices: Array, /, *, axis: int | None = None) -> Array:
    """The slices at `indices` along `axis`. An index outside the axis is clamped."""
    return apply("take", x, indices, only_axis("take", x, axis))


def take_along_axis(x: Array, indices: Array, /, *, axis: int = -1) -> Array:
    """For each position of `indices`, the element at that position but for its index along `axis`."""
    return apply("take_along_axis", x, indices, axis)
