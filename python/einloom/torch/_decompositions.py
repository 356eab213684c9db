"""The ops that PyTorch rewrites as simpler ones before einloom sees them."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._ops import OpOverload

from ._lowerings import aten, lowering_of

BEYOND_CORE = [
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._native_batch_norm_legit_no_training,
    aten.adaptive_max_pool2d,
    aten.dist,
    aten.grid_sampler_2d,
    aten.native_layer_norm,
    aten.permute_copy,
]


@cache
def decompositions() -> dict[OpOverload, Callable[..., Any]]:
    """The way to the core ATen ops and a little further, for every op that has no lowering of its own."""
    table = {**core_aten_decompositions(), **get_decompositions(BEYOND_CORE)}
    table |= {aten.split_with_sizes.default: _split, aten.unbind.int: _unbind}
    return {op: rule for op, rule in table.items() if lowering_of(op) is None}


def _split(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    return [aten.slice(x, dim, start, end) for start, end in pairwise(accumulate(sizes, initial=0))]


def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]
