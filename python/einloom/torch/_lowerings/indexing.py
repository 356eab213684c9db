"""Gathers and scatters. An index that is out of range is reported as PyTorch would, and clamped meanwhile."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

import einloom as xp
from einloom import Array, DType

from .elementwise import scaled
from .table import (
    Forbid,
    Operands,
    along,
    aten,
    convert,
    fitting,
    index_dtype,
    is_float,
    lower_all,
    lowers,
    positions,
    ranked,
)

MASKS = (torch.bool, torch.uint8)
# The method of `at` for each of PyTorch's ways to combine.
UPDATES = {
    None: "set",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amax": "max",
    "amin": "min",
}


def checked(
    indices: Array, extent: int, forbid: Forbid, kind: type[Exception] = IndexError, *, wraps: bool = False
) -> Array:
    """Indices along an axis of this extent, made narrow. They may count from the end only if `wraps`."""
    wide = convert(indices, xp.int64)
    outside = (wide < (-extent if wraps else 0)) | (wide >= extent)
    forbid(outside, kind, f"an index is out of bounds for a dimension with size {extent}")
    return clamped(indices, extent, wraps=wraps)


def clamped(indices: Array, extent: int, *, wraps: bool = False) -> Array:
    """Narrow indices that einloom can see to be in range, and so does not check again."""
    return xp.clip(convert(indices, index_dtype(extent)), -extent if wraps else 0, max(extent - 1, 0))


def selection(x: Array, indices: Sequence[Array | None], forbid: Forbid | None) -> tuple[Any, ...]:
    def entry(index: Array | None, extent: int) -> Any:
        if index is None:
            return slice(None)
        if index.dtype in (xp.bool, xp.uint8):
            return convert(index, xp.bool)
        return checked(index, extent, forbid, wraps=True) if forbid else clamped(index, extent, wraps=True)

    return tuple(map(entry, indices, x.shape))


def counts_a_mask(arguments: Mapping[str, Any]) -> str | None:
    """A write through a mask is a choice between two values, unless they depend on the count of true elements."""
    indices = [index for index in arguments["indices"] if index is not None]
    is_choice = len(indices) == 1 and arguments["values"].ndim == 0
    return "a mask picks the values" if any(index.dtype in MASKS for index in indices) and not is_choice else None


@lowers(aten.index_put, operands=Operands.AS_RESULT, obstacle=counts_a_mask)
def index_put(
    x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool, *, forbid: Forbid | None
) -> Array:
    cells = x.at[selection(x, indices, forbid)]
    return cells.add(values) if accumulate else cells.set(values)


@lowers(aten._unsafe_index_put, operands=Operands.AS_RESULT, obstacle=counts_a_mask)
def unchecked_index_put(*arguments: Any) -> Array:
    return index_put(*arguments, forbid=None)


def slices(x: Array, dim: int, index: Array, forbid: Forbid, *, wraps: bool = False) -> tuple[Any, ...]:
    """The index of whole slices along one axis."""
    return along(ranked(x), dim, checked(ranked(index), ranked(x).shape[dim], forbid, wraps=wraps))


@lowers(aten.index_select)
def index_select(x: Array, dim: int, index: Array, *, forbid: Forbid) -> Array:
    picked = ranked(x)[slices(x, dim, index, forbid)]
    return picked if x.ndim else picked[0]


@lowers(aten.index_add, operands=Operands.AS_RESULT)
def index_add(x: Array, dim: int, index: Array, source: Array, alpha: float, *, forbid: Forbid) -> Array:
    return xp.reshape(ranked(x).at[slices(x, dim, index, forbid)].add(scaled(source, alpha)), x.shape)


@lowers(aten.index_copy)
def index_copy(x: Array, dim: int, index: Array, source: Array, *, forbid: Forbid) -> Array:
    return xp.reshape(ranked(x).at[slices(x, dim, index, forbid)].set(source), x.shape)


@lowers(aten.index_fill)
def index_fill(x: Array, dim: int, index: Array, value: Array | float, *, forbid: Forbid) -> Array:
    """PyTorch decomposes it to `index_copy`, whose indices cannot count from the end."""
    return xp.reshape(ranked(x).at[slices(x, dim, index, forbid, wraps=True)].set(fitting(value, x.dtype)), x.shape)


def coordinates(x: Array, dim: int, index: Array, forbid: Forbid) -> tuple[Array, ...]:
    """For each element of `index`, its own position, but with its value along `dim`."""
    x, index = ranked(x), ranked(index)
    picked = checked(index, x.shape[dim], forbid, RuntimeError)
    return tuple(picked if axis == dim % x.ndim else positions(index, axis) for axis in range(x.ndim))


@lowers(aten.gather)
def gather(x: Array, dim: int, index: Array, _sparse: bool, *, forbid: Forbid) -> Array:
    if index.size == 0:
        return index
    return xp.reshape(ranked(x)[coordinates(x, dim, index, forbid)], index.shape)


@lowers(aten.scatter, aten.scatter_reduce, operands=Operands.AS_RESULT)
def scatter(
    x: Array,
    dim: int,
    index: Array,
    source: Array | float,
    reduce: str | None = None,
    include_self: bool = True,
    *,
    dtype: DType,
    forbid: Forbid,
) -> Array:
    if index.size == 0:
        return x
    cells, update, y = coordinates(x, dim, index, forbid), UPDATES[reduce], ranked(x)
    source = convert(fitting(source, dtype), x.dtype)
    source = source[tuple(map(slice, ranked(index).shape))] if source.ndim else source
    if not include_self:
        y = y.at[cells].set({"add": convert(0, x.dtype), "multiply": convert(1, x.dtype)}.get(update, source))
    y = getattr(y.at[cells], update)(source)
    if reduce == "mean":
        counts = xp.maximum(xp.full_like(y, int(include_self)).at[cells].add(1), 1)
        y = y / counts if is_float(x.dtype) else y // counts
    return xp.reshape(y, x.shape)


@lowers(aten.scatter_add, operands=Operands.AS_RESULT)
def scatter_add(x: Array, dim: int, index: Array, source: Array, *, forbid: Forbid) -> Array:
    return scatter(x, dim, index, source, "add", dtype=x.dtype, forbid=forbid)


@lowers(aten.masked_scatter)
def masked_scatter(x: Array, mask: Array, source: Array, *, forbid: Forbid) -> Array:
    x, mask = xp.broadcast_arrays(x, mask)
    counts = xp.reshape(xp.cumulative_sum(xp.reshape(mask, (-1,)), dtype=index_dtype(x.size)), x.shape)
    forbid(counts > source.size, RuntimeError, "the source has fewer elements than the mask has ones")
    return xp.where(mask, xp.reshape(source, (-1,))[clamped(counts - 1, source.size)], x) if source.size else x


@lowers(aten.bucketize.Tensor, operands=Operands.IN_COMMON)
def bucketize(x: Array, boundaries: Array, _narrow: bool, right: bool) -> Array:
    return xp.searchsorted(boundaries, x, side="right" if right else "left")


@lowers(aten.adaptive_max_pool2d_backward, operands=Operands.AS_RESULT)
def adaptive_max_pool_backward(gradient: Array, x: Array, indices: Array, *, forbid: Forbid) -> Array:
    return unpooled(gradient, indices, x.shape[-2:], "add", forbid)


@lowers(aten.max_unpool2d, aten.max_unpool3d)
def max_unpool(x: Array, indices: Array, extents: Sequence[int], *_window: Sequence[int], forbid: Forbid) -> Array:
    """PyTorch's decomposition would let an index reach into the next plane."""
    return unpooled(x, indices, extents, None, forbid)


def unpooled(x: Array, indices: Array, extents: Sequence[int], reduce: str | None, forbid: Forbid) -> Array:
    """Planes of these extents, with each element of `x` at its index into the flattened plane, and zeros elsewhere."""
    planes = x.shape[: -len(extents)]
    x, indices = (xp.reshape(y, (*planes, math.prod(y.shape[len(planes) :]))) for y in (x, indices))
    zeros = xp.zeros((*planes, math.prod(extents)), dtype=x.dtype)
    return xp.reshape(scatter(zeros, -1, indices, x, reduce, dtype=x.dtype, forbid=forbid), (*planes, *extents))


lower_all(
    {
        aten.masked_fill: lambda x, mask, value: xp.where(mask, fitting(value, x.dtype), x),
        aten.index.Tensor: lambda x, indices, *, forbid: x[selection(x, indices, forbid)],
        aten._unsafe_index: lambda x, indices: x[selection(x, indices, None)],
        aten.embedding: lambda table, indices, *_, forbid: table[checked(indices, table.shape[0], forbid)],
    }
)
