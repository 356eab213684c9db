"""A run of nodes as one einloom program for each set of shapes, and the passing of tensors to and from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols, optimization_hint

import einloom as xp
from einloom import Array, Program

from ._lowerings import DTYPES, Trace, is_random

# How many sets of shapes a segment keeps the programs of.
PROGRAMS = 64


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


class Segment(torch.nn.Module):
    """Computes `outputs` from `inputs`, which are tensors and sizes, through `nodes`."""

    def __init__(self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]) -> None:
        super().__init__()
        self.inputs, self.nodes, self.outputs = inputs, nodes, outputs
        examples = list(enumerate(node.meta["val"] for node in inputs))
        self.tensors = {at: Layout.of(value) for at, value in examples if isinstance(value, torch.Tensor)}
        self.results = [Layout.of(node.meta["val"]) for node in outputs]
        self.variables = [at for at, value in examples if at not in self.tensors or has_free_symbols(value)]
        self.is_random = any(map(is_random, nodes))
        self.specialised = lru_cache(PROGRAMS)(self._specialise)

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        sizes = (arguments[at].shape if at in self.tensors else arguments[at] for at in self.variables)
        program, errors = self.specialised(*sizes)
        operands = [layout.to_program(_aligned(arguments[at])) for at, layout in self.tensors.items()]
        if self.is_random:
            operands.append(torch.randint(1 << 32, (2,), device="cpu"))
        results = [torch._C._from_dlpack(capsule) for capsule in program(*operands)]
        if errors and True in (faults := results.pop().tolist()):
            kind, message = errors[faults.index(True)]
            raise kind(message)
        return [layout.from_program(result) for layout, result in zip(self.results, results, strict=True)]

    def _specialise(self, *sizes: Any) -> tuple[Program, list[tuple[type[Exception], str]]]:
        """The program for these shapes and values of the variable inputs, and what each of its faults means."""
        given = dict(zip(self.variables, sizes, strict=True))
        examples = []
        for at, layout in self.tensors.items():
            example = self.inputs[at].meta["val"]
            shape = given.get(at, example.shape)
            examples.append(xp.zeros(tuple(int(shape[axis]) for axis in layout.order), dtype=DTYPES[example.dtype]))
        seeds = [xp.zeros(2, dtype=xp.int64)] if self.is_random else []
        errors: list[tuple[type[Exception], str]] = []

        def function(*arrays: Array) -> list[Array]:
            trace = Trace(xp.astype(arrays[-1], xp.uint32) if self.is_random else None)
            values = {self.inputs[at]: size for at, size in given.items()}
            for (at, layout), array in zip(self.tensors.items(), arrays, strict=False):
                values[self.inputs[at]] = xp.permute_dims(array, layout.inverse)
            for node in self.nodes:
                values[node] = trace.apply(node, values)
            pairs = zip(self.outputs, self.results, strict=True)
            results = [xp.permute_dims(values[node], layout.order) for node, layout in pairs]
            errors.extend(trace.errors)
            return [*results, xp.stack(trace.faults)] if errors else results

        return Program.trace(function, examples + seeds, capsules=True), errors


def _aligned(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor at an address that suits its dtype, as one that is mapped from a file may not be."""
    if tensor.data_ptr() % tensor.itemsize == 0:
        return tensor
    with torch.inference_mode(tensor.is_inference()):
        copy = tensor.detach().clone()
        # A parameter moves for good, as under `Module.to`. Otherwise every call would copy the whole model.
        if isinstance(tensor, torch.nn.Parameter):
            tensor.data = copy
    return copy
