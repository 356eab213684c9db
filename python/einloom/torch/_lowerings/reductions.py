"""Reductions, prefix folds and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import einloom as xp
from einloom import Array

from .table import Operands, along, aten, convert, lower_all, lowers, positions, ranked

Dims = Sequence[int] | int | None


def axes(x: Array, dims: Dims) -> tuple[int, ...]:
    """The axes that `dims` names. An empty list names all."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(dims) if dims and x.ndim else tuple(range(x.ndim))


def reduction(fold: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, dims=None, keepdim=False: fold(x, axis=axes(x, dims), keepdims=keepdim)


def arg_reduction(find: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, dim, keepdim: find(x, axis=dim if x.ndim else None, keepdims=keepdim)


def with_indices(fold: Callable[..., Array], find: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    return lambda *arguments: (reduction(fold)(*arguments), arg_reduction(find)(*arguments))


def along_axis(function: Callable[..., Array]) -> Callable[..., Array]:
    """The lowering of an op that keeps the shape."""
    return lambda x, dim, *_: xp.reshape(function(ranked(x), axis=dim), x.shape)


@lowers(aten.any)
def any_(x: Array, dims: Dims = None, keepdim: bool = False) -> Array:
    # Here alone, an empty list names no axis.
    return convert(x, xp.bool) if dims == [] else reduction(xp.any)(x, dims, keepdim)


def variance(x: Array, dims: Dims, correction: float | None, keepdim: bool) -> Array:
    freedom = math.prod(x.shape[axis] for axis in axes(x, dims)) - (1 if correction is None else correction)
    deviations = x - reduction(xp.mean)(x, dims, True)
    return reduction(xp.sum)(deviations * deviations, dims, keepdim) / max(freedom, 0)


@lowers(aten.native_group_norm, operands=Operands.AS_RESULT)
def group_norm(
    x: Array, weight: Array | None, bias: Array | None, batch: int, channels: int, cells: int, groups: int, eps: float
) -> tuple[Array, Array, Array]:
    """PyTorch decomposes the other norms, but this one through `as_strided`."""
    y = xp.reshape(x, (batch, groups, channels // groups, cells))
    mean, scale = xp.mean(y, axis=(2, 3)), xp.rsqrt(variance(y, (2, 3), 0, False) + eps)
    y = xp.reshape((y - mean[..., None, None]) * scale[..., None, None], (batch, channels, cells))
    y = y if weight is None else y * weight[:, None]
    return xp.reshape(y if bias is None else y + bias[:, None], x.shape), mean, scale


def running_extreme(accumulate: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    def lowering(x: Array, dim: int) -> tuple[Array, Array]:
        extremes = accumulate(ranked(x), axis=dim)
        records = xp.where((x == extremes) | (x != x), positions(extremes, dim), 0)
        return xp.reshape(extremes, x.shape), xp.reshape(xp.cumulative_max(records, axis=dim), x.shape)

    return lowering


@lowers(aten.sort.default)
def sort(x: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    order = xp.argsort(ranked(x), axis=dim, descending=descending)
    return xp.reshape(xp.take_along_axis(ranked(x), order, axis=dim), x.shape), xp.reshape(order, x.shape)


@lowers(aten.topk)
def topk(x: Array, k: int, dim: int, largest: bool, _sorted: bool) -> Any:
    if x.ndim == 0:
        return sort(x, dim, largest)
    return xp.top_k(x, k, axis=dim) if largest else [part[along(x, dim, slice(k))] for part in sort(x, dim, False)]


lower_all(
    {
        aten.sum: reduction(xp.sum),
        aten.prod: reduction(xp.prod),
        aten.mean: reduction(xp.mean),
        aten.var.correction: variance,
        aten.var_mean.correction: lambda x, dims, correction, keepdim: (
            variance(x, dims, correction, keepdim),
            reduction(xp.mean)(x, dims, keepdim),
        ),
        aten.cumsum: along_axis(xp.cumulative_sum),
        aten.cumprod: along_axis(xp.cumulative_prod),
        aten.logcumsumexp: along_axis(xp.cumulative_logsumexp),
        aten._softmax: along_axis(xp.softmax),
        aten._log_softmax: along_axis(xp.log_softmax),
    },
    Operands.AS_RESULT,
)

lower_all(
    {
        aten.amax: reduction(xp.max),
        aten.amin: reduction(xp.min),
        aten.max.default: reduction(xp.max),
        aten.min.default: reduction(xp.min),
        aten.argmax: arg_reduction(xp.argmax),
        aten.argmin: arg_reduction(xp.argmin),
        aten.max.dim: with_indices(xp.max, xp.argmax),
        aten.min.dim: with_indices(xp.min, xp.argmin),
        aten.cummax: running_extreme(xp.cumulative_max),
        aten.cummin: running_extreme(xp.cumulative_min),
        aten.sort.stable: lambda x, _stable, dim, descending: sort(x, dim, descending),
    }
)
