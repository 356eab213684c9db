"""A run of nodes as one einloom program for each set of shapes, and the passing of tensors to and from it."""

from collections.abc import Callable, Container, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import has_free_symbols

import einloom as xp
from einloom import Array, Program

from ._devices import GPU, device_of, precision_on
from ._layout import Layout, aligned, result_shapes
from ._lowerings import DTYPES, Trace, wants
from ._placement import _warn_once

# How many sets of shapes a segment keeps the programs of.
PROGRAMS = 64
# PyTorch's assertions on a GPU take no longer message.
MAX_MESSAGE = 250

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
    The rest stay in einloom's, which is reused from call to call. On a GPU all are PyTorch's, whose allocator knows
    which streams use them.
    """

    def __init__(
        self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node], seen: Container[Node]
    ) -> None:
        super().__init__()
        self.inputs, self.nodes, self.outputs = inputs, nodes, outputs
        examples = list(enumerate(node.meta["val"] for node in inputs))
        self.tensors = {at: Layout.of(value) for at, value in examples if isinstance(value, torch.Tensor)}
        self.results = [Layout.of(node.meta["val"]) for node in outputs]
        self.device = device_of([*nodes, *inputs])
        self.is_on_gpu, self.precision = self.device == GPU, precision_on(self.device)
        self.owned = {at: node.meta["val"] for at, node in enumerate(outputs) if node in seen or self.is_on_gpu}
        self.variables = [at for at, value in examples if at not in self.tensors or has_free_symbols(value)]
        self.is_random = any(wants(node, "key") for node in nodes)
        # On a GPU, one more result takes the place of the faults, and says that there were none.
        self.has_verdict = self.is_on_gpu and any(wants(node, "forbid") for node in nodes)
        self.specialised = lru_cache(PROGRAMS)(self._specialise)

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        # Using a GPU makes it the thread's current one.
        with torch.cuda.device(self.device) if self.is_on_gpu else nullcontext():
            sizes = (arguments[at].shape if at in self.tensors else arguments[at] for at in self.variables)
            specialised = self.specialised(*sizes)
            return self._in_pytorch(arguments) if specialised is None else self._run(specialised, arguments)

    def _run(self, specialised: Specialised, arguments: Sequence[Any]) -> list[torch.Tensor]:
        program, allocators, errors = specialised
        operands = [layout.to_program(aligned(arguments[at])) for at, layout in self.tensors.items()]
        if self.is_random:
            operands.append(torch.randint(1 << 32, (2,), device=self.device))
        owned = {at: allocate() for at, allocate in allocators.items()}
        places = {at: self.results[at].to_program(tensor) for at, tensor in owned.items()}
        if self.has_verdict:
            places[-1] = torch.empty((), dtype=torch.bool, device=self.device)
        results = self._call(program, *operands, *places.values())
        for at, place in places.items():
            if results[at] is not place and place.numel():
                place.copy_(torch._C._from_dlpack(results[at]))
        if errors and self.has_verdict:
            # As in eager mode, the device stops itself, and the host does not wait to ask.
            torch._assert_async(places[-1], ", or ".join(dict.fromkeys(text for _, text in errors))[:MAX_MESSAGE])
        elif errors and True in (faults := torch._C._from_dlpack(results[-1]).tolist()):
            kind, message = errors[faults.index(True)]
            raise kind(message)
        return [
            owned[at] if at in owned else layout.from_program(torch._C._from_dlpack(results[at]))
            for at, layout in enumerate(self.results)
        ]

    def _call(self, program: Program, *tensors: torch.Tensor) -> tuple[Any, ...]:
        try:
            return program(*tensors)
        except MemoryError:
            if not self.is_on_gpu:
                raise
        # PyTorch's allocator keeps what it has freed, which may be most of the GPU's memory.
        torch.cuda.empty_cache()
        return program(*tensors)

    def _in_pytorch(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        values = dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            operands, keywords = map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*operands, **keywords)
        return [values[node] for node in self.outputs]

    def _specialise(self, *sizes: Any) -> Specialised | None:
        """The program for these shapes and values of the variable inputs, unless a GPU refuses it."""
        try:
            return self._compile(dict(zip(self.variables, sizes, strict=True)))
        except RuntimeError as error:
            if not self.is_on_gpu:
                raise
            _warn_once("a part of a graph", str(error))
            return None

    def _compile(self, given: dict[int, Any]) -> Specialised:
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
        if self.has_verdict:
            donated[len(examples) + len(places)] = len(self.outputs)
            places.append(xp.zeros((), dtype=xp.bool))
        device = "cuda" if self.is_on_gpu else None
        program = Program.trace(
            function, examples + places, donate=donated, capsules=True, device=device, precision=self.precision
        )
        allocators = {at: self.results[at].allocator(x, shapes[at], self.device) for at, x in self.owned.items()}
        return Specialised(program, allocators, errors)

    def _compute(self, given: dict[int, Any], errors: Errors, *arrays: Array) -> list[Array]:
        """The results, and then the faults if there can be any, whose meanings are left in `errors`."""
        trace = Trace(xp.astype(arrays[len(self.tensors)], xp.uint32) if self.is_random else None, self.is_on_gpu)
        values = {self.inputs[at]: size for at, size in given.items()}
        for (at, layout), array in zip(self.tensors.items(), arrays, strict=False):
            values[self.inputs[at]] = xp.permute_dims(array, layout.inverse)
        for node in self.nodes:
            values[node] = trace.apply(node, values)
        pairs = zip(self.outputs, self.results, strict=True)
        results = [xp.permute_dims(values[node], layout.order) for node, layout in pairs]
        errors[:] = trace.errors
        if self.has_verdict:
            return [*results, ~xp.any(xp.stack([xp.asarray(False), *trace.faults]))]
        return [*results, xp.stack(trace.faults)] if errors else results
