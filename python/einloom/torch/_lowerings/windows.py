"""Convolution and pooling, which stay whole so that the compiler sees their windows."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import einloom as xp
from einloom import Array

from .table import Operands, aten, backward_of, convert, lower_all, lowers

Ints = Sequence[int]


@lowers(aten.convolution, operands=Operands.AS_RESULT)
def convolution(
    x: Array,
    filters: Array,
    bias: Array | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Array:
    rank = x.ndim - 2
    stride, padding, dilation, output_padding = (
        _per_axis(n, rank) for n in (stride, padding, dilation, output_padding)
    )
    function: Any = partial(xp.conv_transpose, output_padding=output_padding) if transposed else xp.conv
    y = function(x, filters, stride=stride, padding=padding, dilation=dilation, groups=groups)
    return y if bias is None else y + xp.reshape(bias, (bias.size, *[1] * rank))


@lowers(aten.convolution_backward, operands=Operands.AS_RESULT)
def convolution_backward(gradient: Array, x: Array, filters: Array, _bias_shape: Ints, *options: Any) -> list[Any]:
    # The last option says which gradients are wanted. The others are dead code.
    _, pull_back = xp.vjp(lambda x, filters: convolution(x, filters, None, *options[:-1]), x, filters)
    return [*pull_back(gradient), xp.sum(gradient, axis=(0, *range(2, x.ndim)))]


def max_pool(rank: int, x: Array, size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool) -> Array:
    size, stride, padding, dilation = (_per_axis(n, rank) for n in (size, stride or size, padding, dilation))
    reach = [(n - 1) * step + 1 for n, step in zip(size, dilation, strict=True)]
    widths = [(n, n + more) for n, more in zip(padding, _overhang(x, reach, stride, padding, ceil), strict=True)]
    return _batched(rank, xp.max_pool, x, size, stride=stride, padding=widths, dilation=dilation)


def max_pool_with_indices(rank: int, x: Array, *options: Any) -> tuple[Array, Array]:
    def pool(x: Array) -> Array:
        return max_pool(rank, x, *options)

    # The derivative of a maximum takes the tangent where the maximum lies.
    cells = xp.reshape(xp.arange(math.prod(x.shape[-rank:]), dtype=xp.float64), x.shape[-rank:])
    return pool(x), xp.jvp(pool, (convert(x, xp.float64),), (xp.broadcast_to(cells, x.shape),))[1]


def max_pool_backward(rank: int, gradient: Array, x: Array, *options: Any) -> Array:
    return backward_of(partial(max_pool, rank))(gradient, x, *options[:-1])


def average_pool(
    rank: int, x: Array, size: Ints, stride: Ints, padding: Ints, ceil: bool, counts_padding: bool, divisor: int | None
) -> Array:
    size, stride, padding = (_per_axis(n, rank) for n in (size, stride or size, padding))
    overhang = _overhang(x, size, stride, padding, ceil)
    widths = [(n, n + more) for n, more in zip(padding, overhang, strict=True)]
    # In einloom a window's padding never counts, so what must count is added as zeros beforehand.
    leading = [(0, 0)] * (x.ndim - rank)
    if divisor:
        padded = xp.pad(x, leading + widths)
        return _batched(rank, xp.avg_pool, padded, size, stride=stride) * (math.prod(size) / divisor)
    if counts_padding:
        x, widths = xp.pad(x, leading + [(n, n) for n in padding]), [(0, more) for more in overhang]
    return _batched(rank, xp.avg_pool, x, size, stride=stride, padding=widths)


def adaptive_average_pool(rank: int, x: Array, extents: Ints) -> Array:
    return _batched(rank, xp.adaptive_avg_pool, x, _per_axis(extents, rank))


def adaptive_average_pool_backward(rank: int, gradient: Array, x: Array) -> Array:
    return backward_of(partial(adaptive_average_pool, rank))(gradient, x, gradient.shape[-rank:])


for rank in (2, 3):
    lower_all(
        {
            getattr(aten, f"max_pool{rank}d_with_indices"): partial(max_pool_with_indices, rank),
            getattr(aten, f"max_pool{rank}d_with_indices_backward"): partial(max_pool_backward, rank),
            getattr(aten, f"avg_pool{rank}d"): partial(average_pool, rank),
            getattr(aten, f"avg_pool{rank}d_backward"): backward_of(partial(average_pool, rank)),
            getattr(aten, f"_adaptive_avg_pool{rank}d"): partial(adaptive_average_pool, rank),
            getattr(aten, f"_adaptive_avg_pool{rank}d_backward"): partial(adaptive_average_pool_backward, rank),
        },
        Operands.AS_RESULT,
    )


def _per_axis(numbers: Ints | int, rank: int) -> tuple[int, ...]:
    numbers = [numbers] if isinstance(numbers, int) else numbers
    return tuple(numbers) * (rank if len(numbers) == 1 else 1)


def _overhang(x: Array, reach: Ints, stride: Ints, padding: Ints, ceil: bool) -> list[int]:
    """How far beyond the padding the last window reaches, if the count of windows is rounded up."""

    def overhang(extent: int, reach: int, stride: int, padding: int) -> int:
        more = (reach - extent - 2 * padding) % stride
        starts_inside = padding + more < reach
        return more if ceil and starts_inside else 0

    return list(map(overhang, x.shape[-len(reach) :], reach, stride, padding))


def _batched(rank: int, pool: Callable[..., Array], x: Array, size: Ints, **options: Any) -> Array:
    """Pools `x`, which may lack the batch axis."""
    return pool(x, size, **options) if x.ndim == rank + 2 else pool(x[None], size, **options)[0]
