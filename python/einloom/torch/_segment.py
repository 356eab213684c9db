"""A run of nodes as one einloom program for each set of shapes, and the passing of tensors to and from it."""

from collections.abc import Callable, Container, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_symbols

import einloom as xp
from einloom import Array, Program

from ._layout import Layout, aligned, result_shapes
from ._lowerings import DTYPES, Trace, is_random

# How many sets of shapes a segment keeps the programs of.
PROGRAMS = 64

Errors = list[tuple[type[Exception], str]]


class Specialised(NamedTuple):
    # Its last arguments are donated, each to one of the results that PyTorch owns.
    program: Program
    # What makes the tensor of each of those results, by its position.
    allocators: dict[int, Callable[[], torch.Tensor]]
    # What each of the program's faults means.
    errors: Errors


class Segment(torch.nn.Module):
    """Computes `outputs` from `inputs`, which are tensors and sizes, through `nodes`.

    The outputs in `seen` may reach the user. They are written to memory of PyTorch's, since no other can be resized.
    The rest stay in einloom's, which is reused from call to call.
    """

    def __init__(
        self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node], seen: Container[Node]
    ) -> None:
        super().__init__()
        self.inputs, self.nodes, self.outputs = inputs, nodes, outputs
        examples = list(enumerate(node.meta["val"] for node in inputs))
        self.tensors = {at: Layout.of(value) for at, value in examples if isinstance(value, torch.Tensor)}
        self.results = [Layout.of(node.meta["val"]) for node in outputs]
        self.owned = {at: node.meta["val"] for at, node in enumerate(outputs) if node in seen}
        self.variables = [at for at, value in examples if at not in self.tensors or has_free_symbols(value)]
        self.is_random = any(map(is_random, nodes))
        self.specialised = lru_cache(PROGRAMS)(self._specialise)

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        sizes = (arguments[at].shape if at in self.tensors else arguments[at] for at in self.variables)
        program, allocators, errors = self.specialised(*sizes)
        operands = [layout.to_program(aligned(arguments[at])) for at, layout in self.tensors.items()]
        if self.is_random:
            operands.append(torch.randint(1 << 32, (2,), device="cpu"))
        owned = {at: allocate() for at, allocate in allocators.items()}
        places = {at: self.results[at].to_program(tensor) for at, tensor in owned.items()}
        results = program(*operands, *places.values())
        if errors and True in (faults := torch._C._from_dlpack(results[-1]).tolist()):
            kind, message = errors[faults.index(True)]
            raise kind(message)
        for at, place in places.items():
            if results[at] is not place:
                place.copy_(torch._C._from_dlpack(results[at]))
        return [
            owned[at] if at in owned else layout.from_program(torch._C._from_dlpack(results[at]))
            for at, layout in enumerate(self.results)
        ]

    def _specialise(self, *sizes: Any) -> Specialised:
        """The program for these shapes and values of the variable inputs."""
        given = dict(zip(self.variables, sizes, strict=True))
        examples = []
        for at, layout in self.tensors.items():
            example = self.inputs[at].meta["val"]
            shape = layout.shape_in_program(given.get(at, example.shape))
            examples.append(xp.zeros(shape, dtype=DTYPES[example.dtype]))
        if self.is_random:
            examples.append(xp.zeros(2, dtype=xp.int64))
        errors: Errors = []
        function = partial(self._compute, given, errors)

        if any(map(has_free_symbols, self.owned.values())):
            shapes = dict(enumerate(result_shapes(function, examples)))
        else:
            shapes = {at: self.results[at].shape_in_program(example.shape) for at, example in self.owned.items()}
        places = [xp.zeros(shapes[at], dtype=DTYPES[example.dtype]) for at, example in self.owned.items()]
        donated = dict(enumerate(self.owned, len(examples)))
        program = Program.trace(function, examples + places, donate=donated, capsules=True)
        allocators = {at: self.results[at].allocator(example, shapes[at]) for at, example in self.owned.items()}
        return Specialised(program, allocators, errors)

    def _compute(self, given: dict[int, Any], errors: Errors, *arrays: Array) -> list[Array]:
        """The results, and then the faults if there can be any, whose meanings are left in `errors`."""
        trace = Trace(xp.astype(arrays[len(self.tensors)], xp.uint32) if self.is_random else None)
        values = {self.inputs[at]: size for at, size in given.items()}
        for (at, layout), array in zip(self.tensors.items(), arrays, strict=False):
            values[self.inputs[at]] = xp.permute_dims(array, layout.inverse)
        for node in self.nodes:
            values[node] = trace.apply(node, values)
        pairs = zip(self.outputs, self.results, strict=True)
        results = [xp.permute_dims(values[node], layout.order) for node, layout in pairs]
        errors[:] = trace.errors
        return [*results, xp.stack(trace.faults)] if errors else results
