"""What this namespace offers, and how many threads it uses."""

from . import _dtypes
from ._array import VERSIONS
from ._core import DType, apply, default_dtype
from ._devices import CPU, CUDA, check_device, cuda_obstacle

__array_api_version__ = VERSIONS[-1]


class __array_namespace_info__:
    """The standard's inspection namespace."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        return CPU

    def devices(self) -> tuple[str, ...]:
        return (CPU,) if cuda_obstacle() else (CPU, CUDA)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        check_device(device)
        floats = {"real floating": default_dtype(float), "complex floating": default_dtype(complex)}
        return floats | {"integral": _dtypes.int64, "indexing": _dtypes.int64}

    def dtypes(self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None) -> dict[str, DType]:
        """The standard's dtypes, among which the 16-bit floats and the narrow dtypes are not."""
        check_device(device)
        every = (value for value in vars(_dtypes).values() if isinstance(value, DType))
        standard = (dtype for dtype in every if dtype is not _dtypes.float16 and dtype._stand_in is None)
        return {dtype.name: dtype for dtype in standard if kind is None or _dtypes.isdtype(dtype, kind)}


def set_threads(count: int, /) -> None:
    """Sets how many threads a program may use, from now on and in the whole process."""
    apply("set_threads", count)
