"""New tensors, copies and conversions; and the ops that give no tensor."""

import math
from collections.abc import Sequence

import einloom as xp
from einloom import Array, DType

from .table import Forbid, aten, convert, fitting, index_dtype, is_float, lower_all, lowers, prims, widened


@lowers(aten.full)
def full(shape: Sequence[int], value: Array | float, *, dtype: DType) -> Array:
    return xp.broadcast_to(fitting(value, dtype), tuple(shape))


@lowers(aten.empty, aten.empty_permuted, aten.empty_strided, aten._efficientzerotensor)
def zeros(shape: Sequence[int], *_layout: Sequence[int], dtype: DType) -> Array:
    return full(shape, 0, dtype=dtype)


@lowers(aten.arange.start_step)
def arange(start: float, end: float, step: float, *, dtype: DType) -> Array:
    is_whole = all(isinstance(number, int) for number in (start, end, step))
    count = -int((start - end) // step) if is_whole else math.ceil((end - start) / step)
    exact = xp.float64 if is_float(dtype) or not is_whole else index_dtype(abs(int(start)) + abs(int(step)) * count)
    return convert(xp.arange(count, dtype=index_dtype(count)), exact) * step + start


@lowers(aten._assert_async)
def assert_async(x: Array, message: str = "the tensor is zero", *, forbid: Forbid) -> None:
    forbid(~convert(x, xp.bool), RuntimeError, message)


lower_all(
    {
        aten.scalar_tensor: lambda value, *, dtype: fitting(value, widened(dtype)),
        aten.full_like: lambda x, value, *, dtype: full(x.shape, value, dtype=dtype),
        aten.new_empty_strided: lambda _, shape, _strides, *, dtype: zeros(shape, dtype=dtype),
        aten.clone: lambda x: x,
        aten.lift_fresh_copy: lambda x: x,
        aten._to_copy: lambda x: x,
        prims.convert_element_type: lambda x: x,
        aten.copy: lambda x, source: xp.broadcast_to(source, x.shape),
        aten.sym_size.int: lambda x, dim: x.shape[dim],
        aten.sym_numel: lambda x: x.size,
        # Tracing has checked it.
        aten._assert_tensor_metadata: lambda *_: None,
    }
)
