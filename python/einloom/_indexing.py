"""What stands between square brackets, and `x.at[...]`."""

from __future__ import annotations

import importlib
import operator
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._core import DType, Handle, apply

if TYPE_CHECKING:
    from ._array import Array, Operand

# What becomes of an index that is out of range: an `IndexError`, the nearest that is not, or no update.
Mode: TypeAlias = Literal["raise", "clip", "drop"]


class Indexer:
    """What `Array.at` gives."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, key: object, /) -> Part:
        return Part(self._array, key)


class Part:
    """Part of an array. Each method gives a new array, in which a position is updated as often as it is named.

    A negative index counts from the end. With `mode="clip"`, one that is still outside stands for the nearest position,
    and with `mode="drop"` it is left out of an update.
    """

    def __init__(self, array: Array, key: object) -> None:
        self._array, self._key = array, entries_of(key)

    def get(self, *, mode: Literal["raise", "clip"] = "raise") -> Array:
        return apply("index", self._array, self._key, mode)

    def set(self, value: Operand, /, *, mode: Mode = "raise") -> Array:
        return self._update("at_set", value, mode)

    def add(self, value: Operand, /, *, mode: Mode = "raise") -> Array:
        return self._update("at_add", value, mode)

    def multiply(self, value: Operand, /, *, mode: Mode = "raise") -> Array:
        return self._update("at_multiply", value, mode)

    def min(self, value: Operand, /, *, mode: Mode = "raise") -> Array:
        return self._update("at_min", value, mode)

    def max(self, value: Operand, /, *, mode: Mode = "raise") -> Array:
        return self._update("at_max", value, mode)

    def _update(self, name: str, value: Operand, mode: Mode) -> Array:
        return apply(name, self._array, self._key, storable(value, self._array.dtype), mode)


def storable(value: object, dtype: DType) -> object:
    is_sequence = isinstance(value, (list, tuple, range))
    return importlib.import_module("einloom").asarray(value, dtype=dtype) if is_sequence else value


def is_basic(entry: object) -> bool:
    """Whether NumPy gives a view for it."""
    if isinstance(entry, Handle):
        return entry.ndim == 0 and entry.dtype.family != "bool"
    return entry is None or entry is ... or (isinstance(entry, (int, slice)) and not isinstance(entry, bool))


def entries_of(key: object) -> list[object]:
    return [_entry(entry) for entry in key] if isinstance(key, tuple) else [_entry(key)]


def _entry(entry: Any) -> object:
    if isinstance(entry, (int, slice)):
        return entry
    if isinstance(entry, Handle):
        # A view keeps its key, which a later write to this must not move.
        return entry if entry.ndim else apply("copy", entry)
    if isinstance(entry, (list, tuple, range)):
        array = importlib.import_module("einloom").asarray(entry)
        return array if array.size else apply("astype", array, "int64")
    # A NumPy integer is a position, which unlike an array gives a view.
    return operator.index(entry) if hasattr(entry, "__index__") and not hasattr(entry, "__len__") else entry
