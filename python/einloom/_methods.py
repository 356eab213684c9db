"""NumPy's methods of an array, with NumPy's arguments. Each is a call of one of the package's functions."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import einloom as el

from ._core import Handle

if TYPE_CHECKING:
    from ._array import Array, Axes, DTypeLike, Operand

_Method = TypeVar("_Method", bound=Callable[..., Any])

# The options that only NumPy has, each with the values at which it changes nothing.
_NUMPYS_OWN: dict[str, tuple[object, ...]] = {
    "casting": ("unsafe",),
    "initial": (),
    "kind": (None, "quicksort", "mergesort", "heapsort", "stable"),
    "mean": (),
    "order": (None, "C"),
    "out": (None,),
    "stable": (None, True, False),
    "where": (True,),
}


def _or_numpys(method: _Method) -> _Method:
    """NumPy's functions, such as `numpy.sum`, pass all their options to a method. NumPy gets those that it lacks."""
    foreign = _NUMPYS_OWN.keys() - inspect.signature(method).parameters.keys()

    def is_idle(name: str, value: object) -> bool:
        return isinstance(value, (str, bool, type(None))) and value in _NUMPYS_OWN[name]

    @functools.wraps(method)
    def either(self: Array, /, *args: Any, **options: Any) -> Any:
        if all(is_idle(name, options[name]) for name in foreign & options.keys()):
            return method(self, *args, **{name: options[name] for name in options.keys() - foreign})
        return getattr(importlib.import_module("numpy").asarray(self), method.__name__)(*args, **options)

    return cast(_Method, either)


def _spread(numbers: tuple[Any, ...]) -> tuple[int, ...]:
    """Integers that were given one by one, or as one sequence."""
    is_packed = len(numbers) == 1 and (isinstance(numbers[0], Sequence) or getattr(numbers[0], "ndim", 0) > 0)
    return tuple(numbers[0]) if is_packed else numbers


def _in_dtype(statistic: Callable[..., Array], x: Array, dtype: DTypeLike | None, **options: Any) -> Array:
    if dtype is None:
        return statistic(x, **options)
    return el.astype(statistic(el.astype(x, dtype), **options), dtype)


class Methods(Handle):
    """The part of `Array` that the standard does not have."""

    __slots__ = ()

    @property
    def itemsize(self) -> int:
        """The size of one element, in bytes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all the elements, in bytes."""
        return self.size * self.itemsize

    @property
    def real(self: Any) -> Array:
        """A view of the real parts."""
        return el.real(self)

    @property
    def imag(self: Any) -> Array:
        """A view of the imaginary parts."""
        return el.imag(self)

    def conj(self: Any) -> Array:
        """The complex conjugate."""
        return el.conj(self)

    conjugate = conj

    @_or_numpys
    def astype(self: Any, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """Each element, converted."""
        return el.astype(self, dtype, copy=copy)

    def copy(self: Any, order: str = "C") -> Array:
        """An array that sees no write to this one. The order in memory is the compiler's to choose."""
        return el.asarray(self, copy=True)

    def fill(self: Any, value: Operand) -> None:
        """Writes `value` to every element."""
        self[...] = value

    @_or_numpys
    def reshape(self: Any, *shape: int | Sequence[int], copy: bool | None = None) -> Array:
        """The same elements in another shape, one of whose extents may be -1."""
        return el.reshape(self, _spread(shape), copy=copy)

    @_or_numpys
    def ravel(self: Any) -> Array:
        """The elements as a vector, which is a view where it can be."""
        return el.reshape(self, (-1,))

    @_or_numpys
    def flatten(self: Any) -> Array:
        """A copy of the elements as a vector."""
        return el.reshape(self, (-1,), copy=True)

    def transpose(self: Any, *axes: int | Sequence[int] | None) -> Array:
        """A view with the axes in this order, or else reversed."""
        is_default = not axes or axes[0] is None
        return el.permute_dims(self, tuple(reversed(range(self.ndim))) if is_default else _spread(axes))

    def swapaxes(self: Any, axis1: int, axis2: int) -> Array:
        """A view with two axes exchanged."""
        if axis1 == axis2 or abs(axis1 - axis2) == self.ndim:
            return el.moveaxis(self, axis1, axis2)
        return el.moveaxis(self, (axis1, axis2), (axis2, axis1))

    def squeeze(self: Any, axis: Axes = None) -> Array:
        """A view without these axes of extent one, or else without any."""
        ones = tuple(at for at, extent in enumerate(self.shape) if extent == 1)
        return el.squeeze(self, ones if axis is None else axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """A read-only view of a diagonal of two axes, as the last axis."""
        return el.linalg.diagonal(el.moveaxis(self, (axis1, axis2), (-2, -1)), offset=offset)

    def repeat(self: Any, repeats: int | Sequence[int] | Array, axis: int | None = None) -> Array:
        """Each slice along `axis`, or each element, so many times in a row."""
        return el.repeat(self, el.asarray(repeats) if isinstance(repeats, Sequence) else repeats, axis=axis)

    @_or_numpys
    def take(
        self: Any,
        indices: int | Sequence[int] | Array,
        axis: int | None = None,
        *,
        mode: Literal["raise", "wrap", "clip"] = "raise",
    ) -> Array:
        """The slices at `indices` along `axis`, or else the elements of the flattened array."""
        listed = isinstance(indices, Sequence)
        return el.take(self, el.asarray(indices, dtype=el.int64 if listed else None), axis=axis, mode=mode)

    @_or_numpys
    def sum(self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The sum."""
        return el.sum(self, axis=axis, dtype=dtype, keepdims=keepdims)

    @_or_numpys
    def prod(self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The product."""
        return el.prod(self, axis=axis, dtype=dtype, keepdims=keepdims)

    @_or_numpys
    def mean(self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
        """The mean."""
        return _in_dtype(el.mean, self, dtype, axis=axis, keepdims=keepdims)

    @_or_numpys
    def var(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Array:
        """The summed square distance from the mean, over the count less `ddof`."""
        return _in_dtype(el.var, self, dtype, axis=axis, correction=ddof, keepdims=keepdims)

    @_or_numpys
    def std(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Array:
        """The square root of `var`."""
        return _in_dtype(el.std, self, dtype, axis=axis, correction=ddof, keepdims=keepdims)

    @_or_numpys
    def max(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """The greatest element."""
        return el.max(self, axis=axis, keepdims=keepdims)

    @_or_numpys
    def min(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """The least element."""
        return el.min(self, axis=axis, keepdims=keepdims)

    @_or_numpys
    def argmax(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The index of the first greatest element."""
        return el.argmax(self, axis=axis, keepdims=keepdims)

    @_or_numpys
    def argmin(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Array:
        """The index of the first least element."""
        return el.argmin(self, axis=axis, keepdims=keepdims)

    @_or_numpys
    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """Whether every element is nonzero."""
        return el.all(self, axis=axis, keepdims=keepdims)

    @_or_numpys
    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Array:
        """Whether some element is nonzero."""
        return el.any(self, axis=axis, keepdims=keepdims)

    @_or_numpys
    def cumsum(self: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """Every partial sum along `axis`, or else of the flattened array."""
        return el.cumulative_sum(self.ravel() if axis is None else self, axis=axis, dtype=dtype)

    @_or_numpys
    def cumprod(self: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """Every partial product along `axis`, or else of the flattened array."""
        return el.cumulative_prod(self.ravel() if axis is None else self, axis=axis, dtype=dtype)

    @_or_numpys
    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array:
        """The sum of a diagonal of two axes."""
        return self.diagonal(offset, axis1, axis2).sum(-1, dtype)

    @_or_numpys
    def dot(self: Any, other: Operand | Sequence[Any]) -> Array:
        """Sums products over the last axis and the last but one of `other`, or its only one."""
        operand: Any = el.asarray(other) if isinstance(other, Sequence) else other
        rank = getattr(operand, "ndim", 0)
        if self.ndim == 0 or rank == 0:
            return self * operand
        return el.tensordot(self, operand, axes=([-1], [-1 if rank == 1 else -2]))

    @_or_numpys
    def clip(self: Any, min: Array | float | None = None, max: Array | float | None = None) -> Array:
        """Each element, moved between the bounds."""
        return el.clip(self, min, max)

    @_or_numpys
    def round(self: Any, decimals: int = 0) -> Array:
        """Rounds to so many decimals, and halves to the even digit."""
        is_whole = not self.dtype.family.endswith("floating")
        if decimals == 0 or (is_whole and decimals > 0):
            return self.copy() if is_whole else el.round(self)
        x, scale = el.astype(self, el.float64) if is_whole else self, 10.0 ** abs(decimals)
        return el.astype(el.round(x * scale) / scale if decimals > 0 else el.round(x / scale) * scale, self.dtype)

    def nonzero(self: Any) -> tuple[Array, ...]:
        """The positions of the elements that are not zero: a vector for each axis."""
        return el.nonzero(self)

    def sort(self: Any, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Puts each run along `axis` in order, in place. Every `kind` is the one stable sort."""
        self[...] = el.sort(self, axis=axis)

    @_or_numpys
    def argsort(self: Any, axis: int | None = -1) -> Array:
        """The indices that put each run along `axis` in order, or else the flattened array."""
        return el.argsort(self.ravel()) if axis is None else el.argsort(self, axis=axis)

    def searchsorted(
        self: Any, v: Operand | Sequence[Any], side: Literal["left", "right"] = "left", sorter: Array | None = None
    ) -> Array:
        """For each of `v`, the index at which it would go into this ascending vector."""
        return el.searchsorted(
            self, el._creation.exactly(v) if isinstance(v, Sequence) else v, side=side, sorter=sorter
        )
