"""Views, writes through them, joins and padding."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

import einloom as xp
from einloom import Array, DType

from .table import along, aten, backward_of, convert, fitting, lower_all, lowers, positions, ranked


@lowers(aten.expand)
def expand(x: Array, shape: Sequence[int], _implicit: bool) -> Array:
    return xp.broadcast_to(x, tuple(x.shape[axis] if n == -1 else n for axis, n in enumerate(shape, -len(shape))))


@lowers(aten.squeeze.dims)
def squeeze(x: Array, dims: Sequence[int]) -> Array:
    return xp.reshape(x, tuple(n for axis, n in enumerate(x.shape) if n != 1 or {axis, axis - x.ndim}.isdisjoint(dims)))


def moves_elements(arguments: Mapping[str, Any]) -> str | None:
    """The strides of axes with one element mean nothing, and pooling changes just those."""
    x, sizes, strides, offset = (arguments[name] for name in ("self", "size", "stride", "storage_offset"))
    steps = [[(n - 1) * step for n, step in zip(sizes, each, strict=False)] for each in (strides, x.stride())]
    is_same = offset is None and statically_known_true(sym_eq([*sizes, *steps[0]], [*x.shape, *steps[1]]))
    return None if is_same else "it reads storage in another order"


@lowers(aten.as_strided.default, obstacle=moves_elements)
def restride(x: Array, *_layout: Any) -> Array:
    return x


@lowers(aten.unfold)
def unfold(x: Array, dim: int, size: int, step: int) -> Array:
    if x.ndim == 0:
        return x[None][:size]
    starts = xp.arange(0, x.shape[dim] - size + 1, step, dtype=xp.int32)
    return xp.moveaxis(x[along(x, dim, starts[:, None] + xp.arange(size, dtype=xp.int32))], dim % x.ndim + 1, -1)


@lowers(aten.diagonal)
def diagonal(x: Array, offset: int, rows: int, columns: int) -> Array:
    return xp.linalg.diagonal(xp.moveaxis(x, (rows, columns), (-2, -1)), offset=offset)


# A choice between two values fuses with its neighbours, where a scatter would not.
@lowers(aten.select_scatter)
def select_scatter(x: Array, source: Array, dim: int, index: int) -> Array:
    return xp.where(positions(x, dim) == index % x.shape[dim], xp.expand_dims(convert(source, x.dtype), axis=dim), x)


@lowers(aten.slice_scatter)
def slice_scatter(x: Array, source: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    if step != 1:
        return x.at[along(x, dim, slice(start, end, step))].set(convert(source, x.dtype))
    start = range(x.shape[dim])[start:].start
    before, after = x[along(x, dim, slice(start))], x[along(x, dim, slice(start + source.shape[dim], None))]
    return cat([before, source, after], dim, dtype=x.dtype)


@lowers(aten.diagonal_scatter)
def diagonal_scatter(x: Array, source: Array, offset: int, rows: int, columns: int) -> Array:
    steps = xp.arange(source.shape[-1], dtype=xp.int32)
    cells = xp.moveaxis(x, (rows, columns), (-2, -1)).at[..., steps + max(-offset, 0), steps + max(offset, 0)]
    return xp.moveaxis(cells.set(convert(source, x.dtype)), (-2, -1), (rows, columns))


@lowers(aten.cat)
def cat(parts: Sequence[Array], dim: int, *, dtype: DType) -> Array:
    # An empty vector joins tensors of any rank.
    parts = [convert(part, dtype) for part in parts if part.shape != (0,)]
    return xp.concat(parts, axis=dim) if parts else xp.zeros(0, dtype=dtype)


@lowers(aten.roll)
def roll(x: Array, shifts: Sequence[int], dims: Sequence[int]) -> Array:
    return xp.roll(x, tuple(shifts), axis=tuple(dims)) if dims else xp.roll(x, shifts[0])


def pad(mode: Literal["constant", "edge", "reflect"], x: Array, amounts: Sequence[int], value: float = 0) -> Array:
    """PyTorch's amounts go from the last axis to the first, and a negative one cuts."""
    widths = list(zip(amounts[-2::-2], amounts[::-2], strict=True))
    added = [(0, 0)] * (x.ndim - len(widths)) + [(max(low, 0), max(high, 0)) for low, high in widths]
    x = xp.pad(x, added, mode, constant_values=fitting(value, x.dtype) if mode == "constant" else None)
    return x[(..., *(slice(max(-low, 0), high if high < 0 else None) for low, high in widths))]


lower_all(
    {
        aten.alias: lambda x: x,
        aten.view.default: lambda x, shape: xp.reshape(x, tuple(shape)),
        aten.permute: lambda x, dims: xp.permute_dims(x, tuple(dim % x.ndim for dim in dims)),
        aten.unsqueeze: lambda x, dim: xp.expand_dims(x, axis=dim),
        aten.select.int: lambda x, dim, index: x[along(x, dim, index)],
        aten.slice.Tensor: lambda x, dim, start, end, step: x[along(x, dim, slice(start, end, step))],
        aten.flip: lambda x, dims: xp.reshape(xp.flip(ranked(x), axis=tuple(dims)), x.shape),
        aten.repeat: lambda x, counts: xp.tile(x, tuple(counts)),
        aten.constant_pad_nd: partial(pad, "constant"),
    }
)

for rank in (1, 2, 3):
    for name, function in {"reflection": partial(pad, "reflect"), "replication": partial(pad, "edge")}.items():
        lowers(getattr(aten, f"{name}_pad{rank}d"))(function)
        lowers(getattr(aten, f"{name}_pad{rank}d_backward"))(backward_of(function))
