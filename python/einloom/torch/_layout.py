"""How tensors cross between PyTorch's strides and a program's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.fx.experimental import symbolic_shapes
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from einloom import Array, Program

Shape = tuple[int, ...]

# The second is PyTorch 2.11's name.
optimization_hint = getattr(symbolic_shapes, "optimization_hint", None) or symbolic_shapes.size_hint


@dataclass(frozen=True)
class Layout:
    """The order of a tensor's axes in memory. A program's arrays are row-major, so a tensor crosses in that order."""

    order: tuple[int, ...]
    inverse: tuple[int, ...]
    is_row_major: bool

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        sizes, strides = ([optimization_hint(n) for n in numbers] for numbers in (tensor.shape, tensor.stride()))
        order = sorted(range(tensor.ndim), key=lambda axis: (-strides[axis], sizes[axis] == 1))
        inverse = sorted(range(tensor.ndim), key=order.__getitem__)
        return Layout(tuple(order), tuple(inverse), order == sorted(order))

    def to_program(self, tensor: torch.Tensor) -> torch.Tensor:
        return (tensor if self.is_row_major else tensor.permute(self.order)).contiguous()

    def from_program(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if self.is_row_major else tensor.permute(self.inverse)

    def shape_in_program(self, shape: Sequence[int]) -> Shape:
        return tuple(int(shape[axis]) for axis in self.order)

    def allocator(
        self, example: torch.Tensor, shape_in_program: Shape, device: torch.device
    ) -> Callable[[], torch.Tensor]:
        """What makes an empty tensor like `example`, whose sizes may be symbols, with no gaps."""
        shape = tuple(shape_in_program[axis] for axis in self.inverse)
        # The order of the axes does not settle the stride of one that has a single element.
        if not has_free_symbols(example) and is_non_overlapping_and_dense_or_false(example):
            strides = tuple(map(int, example.stride()))
        else:
            strides = torch.empty_permuted(shape, self.order, device="meta").stride()
        return partial(torch.empty_strided, shape, strides, dtype=example.dtype, device=device)


def result_shapes(function: Callable[..., Sequence[Array]], examples: Sequence[Array]) -> list[Shape]:
    """The shapes of what `function` gives, for which nothing is compiled."""
    shapes: list[Shape] = []

    def without_results(*arrays: Array) -> list[Array]:
        shapes.extend(result.shape for result in function(*arrays))
        return []

    Program.trace(without_results, examples)
    return shapes


def aligned(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor at an address that suits its dtype, as one that is mapped from a file may not be."""
    if tensor.data_ptr() % tensor.itemsize == 0:
        return tensor
    with torch.inference_mode(tensor.is_inference()):
        copy = tensor.detach().clone()
        # A parameter moves for good, as under `Module.to`. Otherwise every call would copy the whole model.
        if isinstance(tensor, torch.nn.Parameter):
            tensor.data = copy
    return copy
