"""Where the elements of a view lie in the array that owns them, which counts as row-major.

However many steps led to a view, it is an offset and a stride for each axis, as in NumPy.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from ._core import Handle, apply, is_tracing

if TYPE_CHECKING:
    from ._array import Array


class Axis(NamedTuple):
    extent: int
    stride: int


class Region(NamedTuple):
    """The elements of a view, as `reshape(whole, shape)[key]`."""

    shape: list[int]
    key: list[object]
    # The view's axis for each axis of that. Along its others, nothing changes.
    order: list[int]


class Layout(NamedTuple):
    axes: tuple[Axis, ...]
    offset: int = 0
    # Axes that an integer has removed whose value is not known, since it is being traced.
    picks: tuple[tuple[Axis, Array], ...] = ()
    component: Literal["real", "imag"] | None = None
    # Why it cannot be written, if it cannot.
    refusal: str | None = None

    @staticmethod
    def of(array: Array) -> Layout:
        return array._layout or Layout(_row_major(array.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    def covers(self, whole: Array) -> bool:
        """Whether it has all that `whole` holds."""
        count = math.prod(extent for extent, stride in self.axes if stride or not extent)
        return count == whole.size and self.component is None

    def is_dense(self, whole: Array) -> bool:
        """Whether it is a mere reshape of `whole`."""
        pairs = zip(self.axes, _row_major(self.shape), strict=True)
        return self.covers(whole) and all(own == dense or own.extent == 1 for own, dense in pairs) and not self.picks

    def indexed(self, entries: Sequence[Any]) -> Layout:
        """After an index of integers, slices, `None` and `...`."""
        unnamed = len(self.axes) - sum(entry is not None and entry is not ... for entry in entries)
        if unnamed < 0 or sum(entry is ... for entry in entries) > 1:
            raise IndexError(f"an array of {self.shape} takes at most {len(self.axes)} indices and one `...`")
        rest, offset, picks = iter(self.axes), self.offset, self.picks
        axes: list[Axis] = []
        for entry in entries:
            if entry is None:
                axes.append(Axis(1, 0))
                continue
            if entry is ...:
                axes += (next(rest) for _ in range(unnamed))
                continue
            extent, stride = axis = next(rest)
            if isinstance(entry, slice):
                kept = range(extent)[entry]
                offset += kept.start * stride
                axes.append(Axis(len(kept), kept.step * stride if len(kept) > 1 else 0))
            elif isinstance(entry, Handle) and is_tracing():
                picks += ((axis, cast("Array", entry)),)
            elif -extent <= (position := operator.index(entry)) < extent:
                offset += position % extent * stride
            else:
                raise IndexError(f"index {position} is out of range for an axis of extent {extent}")
        return Layout((*axes, *rest), offset, picks, self.component, self.refusal)

    def permuted(self, order: Iterable[int]) -> Layout:
        return self._replace(axes=tuple(self.axes[axis] for axis in order))

    def reshaped(self, shape: Sequence[int]) -> Layout | None:
        """In another shape, or `None` if no strides give that, so that NumPy would copy."""
        if 0 in shape:
            return self._replace(axes=_row_major(shape))
        runs: list[Axis] = []
        for extent, stride in self.axes:
            if runs and runs[-1].stride == extent * stride:
                runs[-1] = Axis(runs[-1].extent * extent, stride)
            elif extent > 1:
                runs.append(Axis(extent, stride))
        axes: list[Axis] = []
        for extent in reversed(shape):
            left, stride = runs.pop() if runs else (1, 0)
            if left % extent:
                return None
            if left > extent:
                runs.append(Axis(left // extent, stride * extent))
            axes.append(Axis(extent, stride))
        return self._replace(axes=tuple(reversed(axes)))

    def broadcast(self, shape: Sequence[int]) -> Layout:
        own = (Axis(1, 0),) * (len(shape) - len(self.axes)) + self.axes
        pairs = zip(own, shape, strict=True)
        return self._replace(axes=tuple(axis if axis.extent == extent else Axis(extent, 0) for axis, extent in pairs))

    def merged(self, labels: Sequence[object], kept: Iterable[object]) -> Layout:
        """With an axis for each label in `kept`, which is the diagonal of those that have that label."""
        groups = ([axis for axis, own in zip(self.axes, labels, strict=True) if own == label] for label in kept)
        axes = (Axis(min(axis.extent for axis in group), sum(axis.stride for axis in group)) for group in groups)
        return self._replace(axes=tuple(axes))

    def take(self, whole: Array) -> Array:
        """The view's value."""
        if 0 in self.shape:
            part = apply("zeros", self.shape, whole.dtype)
        else:
            shape, key, order = self.region(whole.size)
            part = apply("index", apply("reshape", whole, shape), key, "raise")
            part = apply("permute_dims", part, sorted(range(len(order)), key=order.__getitem__))
            part = apply("reshape", part, [extent if stride else 1 for extent, stride in self.axes])
            part = apply("broadcast_to", part, self.shape)
        return apply(self.component, part) if self.component else part

    def region(self, size: int) -> Region:
        """For a view that is not empty, of an array of `size` elements."""
        moving = [(axis, at) for at, axis in enumerate(self.axes) if axis.extent > 1 and axis.stride]
        entries: list[tuple[Axis, Any]] = [*moving, *self.picks]
        entries.sort(key=lambda entry: -abs(entry[0].stride))
        order = [label for _, label in entries if isinstance(label, int)]

        # Each axis gets one of `shape` to itself. That fails if the axes within it carry over into it.
        shape: list[int] = []
        key: list[object] = []
        block, offset = size, self.offset
        for at, ((extent, stride), label) in enumerate(entries):
            pitch = math.gcd(block, stride)
            start, offset = divmod(offset, pitch)
            spans = [(axis.extent - 1) * axis.stride for axis, _ in entries[at + 1 :]]
            below, above = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
            if offset + below < 0 or offset + above >= pitch:
                return Region([size], [self._positions(entries)], order)
            shape.append(block // pitch)
            block, step = pitch, stride // pitch or 1
            stop = start + extent * step
            cut = slice(start, stop if stop >= 0 else None, step)
            if isinstance(label, int):
                key.append(cut)
            elif (extent, step) == (shape[-1], 1):
                key.append(label)
            else:
                key.append(apply("index", _counting(extent) * step + start, [label], "raise"))
        return Region(shape, key, order) if block == 1 else Region([*shape, block], [*key, offset], order)

    def _positions(self, entries: list[tuple[Axis, Any]]) -> Array:
        positions = apply("astype", self.offset, "int64")
        for (extent, stride), label in entries:
            steps = _counting(extent) * stride
            if isinstance(label, int):
                positions = apply("expand_dims", positions, -1) + steps
            else:
                positions = positions + apply("index", steps, [label], "raise")
        return positions


def _counting(extent: int) -> Array:
    return apply("arange", extent, "int64")


def _row_major(shape: Sequence[int]) -> tuple[Axis, ...]:
    axes, stride = [], 1
    for extent in reversed(shape):
        axes.append(Axis(extent, stride))
        stride *= extent
    return tuple(reversed(axes))
