"""The array, with its operators and the protocols that other libraries read it by."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from ._core import DType, Handle, apply, is_tracing, register
from ._devices import CPU, CUDA, check_device, load_nvidia_libraries
from ._indexing import Indexer, entries_of, is_basic, storable
from ._methods import Methods
from ._numpy import apply_ufunc
from ._writes import store, update, view

__all__ = ["Array"]

Axes: TypeAlias = int | tuple[int, ...] | None
Shape: TypeAlias = int | tuple[int, ...]


class _ForeignDType(Protocol):
    @property
    def itemsize(self) -> int: ...


DTypeLike: TypeAlias = DType | _ForeignDType | type | str

_Function = TypeVar("_Function", bound=Callable[..., "Array"])

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_DEVICES = {CPU: (1, 0), CUDA: (2, 0)}
_LEGACY_STREAM, _NO_STREAM = 1, -1
_NATIVE = (Handle, float, int, complex)
# The dtypes in which a Python number is read.
_EXACT = {"real floating": "float64", "complex floating": "complex128"}


def named(function: _Function, name: str, doc: str) -> _Function:
    """A function that was made from a table, with a name and a docstring of its own."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def placed(array: Array, device: str | None) -> Array:
    """The array on this device, if one is named."""
    return array if device is None else array.to_device(device)


def is_array_like(value: object) -> bool:
    """Whether it is a number, or an array of any library."""
    if isinstance(value, _NATIVE):
        return True
    return not isinstance(value, type) and (hasattr(value, "__dlpack__") or hasattr(value, "__array_interface__"))


def _operand(name: str, array: Array, value: object) -> object:
    """The other operand of an operator, or `None` if it cannot be one."""
    if is_array_like(value):
        return value
    # As with one of NumPy's integers, `[0] * count` repeats the list.
    if name == "multiply" and array.ndim == 0 and array.dtype.family.endswith("integer"):
        return None
    is_sequence = isinstance(value, (list, tuple, range))
    return importlib.import_module("einloom._creation").exactly(value) if is_sequence else None


def _forward(name: str) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand, /) -> Any:
        operand = other if isinstance(other, _NATIVE) else _operand(name, self, other)
        return NotImplemented if operand is None else apply(name, self, operand)

    return method


def _equality(name: str) -> Callable[[Array, object], Array]:
    compare = _forward(name)

    def method(self: Array, other: Any, /) -> Any:
        if other is None or isinstance(other, str):
            return apply("broadcast_to", name == "not_equal", self.shape)
        return compare(self, other)

    return method


def _operators(name: str) -> tuple[Callable[[Array, Operand], Array], ...]:
    """The methods for `x + y`, `y + x` and `x += y`."""

    def reflected(self: Array, other: Operand, /) -> Any:
        return NotImplemented if (operand := _operand(name, self, other)) is None else apply(name, operand, self)

    def in_place(self: Array, other: Operand, /) -> Any:
        # For a Python number, `x += y` is `x = x + y`.
        if self._is_number or (operand := _operand(name, self, other)) is None:
            return NotImplemented

        def change(old: Array) -> Array:
            new = apply(name, old, operand)
            if new.shape != old.shape:
                raise ValueError(f"{name}: a result of {new.shape} cannot take the place of an array of {old.shape}")
            return new if new.dtype is old.dtype else apply("at_set", old, ..., new, "raise")

        update(self, change)
        return self

    return _forward(name), reflected, in_place


class Array(Methods):
    """An array that is computed when it is read. `asarray` and the other functions of `einloom` make them.

    An array and its views, such as its slices, see each other's writes, as in NumPy.
    """

    __slots__ = ()
    __module__ = "einloom"
    # Libraries that go by this leave `theirs + Array` to this class.
    __array_priority__ = 100
    __hash__ = None  # type: ignore[assignment]

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __eq__ = _equality("equal")  # type: ignore[assignment]
    __ne__ = _equality("not_equal")  # type: ignore[assignment]
    __lt__ = _forward("less")
    __le__ = _forward("less_equal")
    __gt__ = _forward("greater")
    __ge__ = _forward("greater_equal")

    def __neg__(self) -> Array:
        return apply("negative", self)

    def __pos__(self) -> Array:
        return apply("positive", self)

    def __abs__(self) -> Array:
        return apply("abs", self)

    def __invert__(self) -> Array:
        return apply("bitwise_invert", self)

    @property
    def device(self) -> str:
        """Where it has been put, or its operands have: "cuda", or by default "cpu"."""
        return self._commitment or CPU

    @property
    def T(self) -> Array:
        """The transpose of a matrix."""
        if self.ndim != 2:
            raise ValueError(f"`T` needs two axes, not {self.shape}: use `mT` or `permute_dims`")
        return self.mT

    @property
    def mT(self) -> Array:
        """The transpose of each matrix in the last two axes."""
        return transposed(self)

    @property
    def at(self) -> Indexer:
        """Updates that give a new array, as in `x.at[indices].add(1)`."""
        return Indexer(self)

    def _get_item(self, key: object) -> Array:
        entries = entries_of(key)
        if not all(map(is_basic, entries)):
            return apply("index", self, entries, "raise")
        # One element is a number in NumPy, so `total = x[0]; total += 1` leaves `x` alone.
        if len(entries) == self.ndim and not any(it is None or it is ... or type(it) is slice for it in entries):
            return apply("index", self, entries, "raise")
        return view(self, lambda x: apply("index", x, entries, "raise"), lambda layout, _: layout.indexed(entries))

    def _set_item(self, key: object, value: object, has_one_reference: bool) -> None:
        # From Python 3.14 on, a statement may borrow the reference of a local variable, and count none of its own.
        if has_one_reference and sys.version_info >= (3, 14):
            has_one_reference = all(local is not self for local in sys._getframe(1).f_locals.values())
        store(self, entries_of(key), storable(value, self.dtype), has_one_reference)

    def __contains__(self, value: object, /) -> bool:
        return bool(apply("any", self == value, None, False))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"an array of {self.shape} does not hold exactly one element")
        return self._elements()[0]

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        items, shape = self._elements(), self.shape
        counts = [1]
        for extent in shape:
            counts.append(counts[-1] * extent)
        for extent, count in zip(reversed(shape), reversed(counts[:-1]), strict=True):
            items = [items[row * extent : (row + 1) * extent] for row in range(count)]
        return items[0]

    def _scalar(self) -> Any:
        if self.ndim != 0:
            raise TypeError(f"only an array without axes converts to a Python number, not one of {self.shape}")
        return self._elements()[0]

    def _untraced(self) -> Array:
        """Its values as far as they are known, as they are under `grad`, for a use that no derivative could follow."""
        return apply("untraced", self) if is_tracing() else self

    def __bool__(self) -> bool:
        return bool(self._untraced().item())

    def __int__(self) -> int:
        return int(self._untraced()._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __index__(self) -> int:
        if not self.dtype.family.endswith("integer"):
            raise TypeError(f"an array of {self.dtype.name} is not an index")
        return self._scalar()

    def _text(self) -> str | None:
        """The elements, spelled as in Python, or `None` if they are not yet known."""
        is_float = self._is_number and self.dtype.family.endswith("floating")
        known = self._untraced()
        text = apply("text", apply("astype", known, _EXACT[self.dtype.family]) if is_float else known)
        return text and re.sub(r"i\b", "j", text).replace("true", "True").replace("false", "False")

    def __str__(self) -> str:
        return self._text() or repr(self)

    def __repr__(self) -> str:
        text = self._text()
        if text is None or self.size == 0:
            return f"Array({text or '<traced>'}, shape={self.shape}, dtype={self.dtype.name})"
        indented = text.replace("\n ", "\n" + " " * len("Array(["))
        return f"Array({indented}, dtype={self.dtype.name})"

    def __format__(self, spec: str) -> str:
        return format(self._untraced()._scalar(), spec) if spec else str(self)

    def __copy__(self) -> Array:
        return apply("copy", self)

    def __deepcopy__(self, memo: object) -> Array:
        return apply("copy", self)

    def __reduce__(self) -> tuple[Any, ...]:
        stand_in = self.dtype._stand_in
        if stand_in and self.dtype._bits < 8:
            return _from_values, (apply("astype", self, stand_in), self.dtype)
        words = apply("bitcast", self, stand_in) if stand_in else apply("astype", self, self.dtype)
        return _from_bytes, (memoryview(words).tobytes(), self.dtype, self.shape)

    def to_device(self, device: str, /, *, stream: object = None) -> Self:
        """This array if it is on that device, or else a copy there."""
        check_device(device)
        if device in (None, self.device):
            return self
        load_nvidia_libraries()
        moved: Self = apply("to_device", self, device)
        return moved

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in VERSIONS:
            raise ValueError(f"the versions of the Array API are {VERSIONS}, not {api_version!r}")
        return importlib.import_module("einloom")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        numpy = importlib.import_module("numpy")
        stand_in = self.dtype._stand_in
        if stand_in is None:
            return numpy.array(memoryview(self), dtype, copy=copy)
        own = getattr(importlib.import_module("ml_dtypes"), self.dtype.name)
        if self.dtype._bits < 8:
            values = numpy.array(memoryview(apply("astype", self, stand_in)), own, copy=copy)
            return numpy.asarray(values, dtype)
        return numpy.array(numpy.asarray(memoryview(apply("bitcast", self, stand_in))).view(own), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return apply_ufunc(ufunc, method, inputs, options)

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        array = self
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != _DLPACK_DEVICES[CPU] or copy is False:
                raise BufferError(f"cannot export to DLPack's device {dl_device}")
            array, copy = self.to_device(CPU), True
        if array.device == CPU and stream is not None:
            raise ValueError("the CPU has no streams")
        if stream is not None and stream <= 0 and stream != _NO_STREAM:
            raise ValueError(f"DLPack has no stream {stream}: the default one is {_LEGACY_STREAM}")
        # PyTorch asks for a capsule that can say that it is read-only, and then writes it all the same.
        caller = sys._getframe().f_back
        if copy is None and caller is not None and caller.f_globals.get("__name__") == "torch.utils.dlpack":
            copy = True
        reader = None if stream == _NO_STREAM else stream or _LEGACY_STREAM
        return array._to_dlpack(max_version is not None and max_version[0] >= 1, copy, reader)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICES[self.device]


register(Array)

Operand: TypeAlias = Array | complex


def transposed(x: Array) -> Array:
    return view(
        x, lambda x: apply("matrix_transpose", x), lambda layout, new: layout.permuted([*range(new.ndim - 2), -1, -2])
    )


def _from_values(values: Array, dtype: DType) -> Array:
    return apply("astype", values, dtype)


def _from_bytes(data: bytes, dtype: DType, shape: tuple[int, ...]) -> Array:
    octets = apply("reshape", data, (*shape, dtype.itemsize) if dtype.itemsize > 1 else shape)
    if dtype.name == "bool":
        return apply("astype", octets, dtype)
    if dtype.family != "complex floating":
        return apply("bitcast", octets, dtype)
    parts = _from_bytes(data, DType(f"float{4 * dtype.itemsize}"), (*shape, 2))
    return apply("make_complex", parts[..., 0], parts[..., 1])
