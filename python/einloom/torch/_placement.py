"""Which nodes of a graph einloom takes, and the warning about those that it does not."""

import operator
import warnings
from enum import Enum, auto
from functools import cache
from typing import Any

import torch
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from ._devices import GPU, HOST, device_obstacle, device_of, tensors_of
from ._lowerings import COMPLEX_OPS, DTYPES, aten, lowering_of, named_arguments
from ._outputs import WRITTEN, outputs_other_than

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
STRIDED = (aten.as_strided.default, aten.as_strided_copy.default, aten.as_strided_scatter.default)
# These keep their first operand's offset into its storage, although tracing says that it is zero.
KEEP_THE_OFFSET = (
    aten.copy.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
    aten.diagonal_scatter.default,
)


class FallbackWarning(UserWarning):
    """An op runs in PyTorch, between compiled programs. The results are right, but nothing fuses across it."""


class Place(Enum):
    PYTORCH = auto()
    EINLOOM = auto()
    # Views and arithmetic on sizes cost nothing, so they are repeated wherever they are read.
    EITHER = auto()


def place_nodes(graph: Graph) -> dict[Node, Place]:
    """Where each node runs, in the graph's order."""
    places: dict[Node, Place] = {}
    exposed = _exposed_layouts(graph)
    has_gpu = any(tensor.device == GPU for tensor in tensors_of(graph.nodes))
    for node in graph.nodes:
        if node.op != "call_function" or node in exposed or _only_raises(node):
            places[node] = Place.PYTORCH
        elif node.target is operator.getitem:
            places[node] = places[node.args[0]]
        elif not _tensors(node):
            places[node] = Place.EITHER if _is_size(node.meta.get("val")) else Place.PYTORCH
        elif has_gpu and device_of([node, *node.all_input_nodes]) == HOST:
            # A program runs on one device, and the host's part beside a GPU's is seldom more than a few numbers.
            places[node] = Place.PYTORCH
        elif reason := obstacle(node):
            _warn_once(str(node.target), reason)
            places[node] = Place.PYTORCH
        else:
            places[node] = Place.EITHER if node.target.is_view or _is_size(node.meta.get("val")) else Place.EINLOOM
    return places


def obstacle(node: Node) -> str | None:
    """Why einloom cannot take this op, if it cannot."""
    lowering = lowering_of(node.target)
    if lowering is None:
        return "it has no lowering"
    if reason := device_obstacle(node):
        return reason
    for tensor in _tensors(node):
        if tensor.layout != torch.strided or tensor.dtype not in DTYPES:
            return f"a tensor is {tensor.layout if tensor.dtype in DTYPES else tensor.dtype}"
        if tensor.is_complex() and node.target.overloadpacket not in COMPLEX_OPS:
            return f"a tensor is {tensor.dtype}"
        if tensor.is_neg():
            return "a tensor is lazily negated"
    if not node.target.is_view and isinstance(result := node.meta.get("val"), torch.Tensor) and result.is_conj():
        return "its result is lazily conjugated"
    if free_unbacked_symbols([value for value in _values(node) if isinstance(value, (torch.Tensor, *SYMBOLIC))]):
        return "a shape or a number depends on a tensor's values"
    arguments = torch.fx.map_arg(named_arguments(node), lambda operand: operand.meta["val"])
    if arguments.get("generator") is not None:
        return "it draws from a generator of its own"
    return lowering.obstacle(arguments)


def _only_raises(node: Node) -> bool:
    """Whether it turns a factorisation's `info` into an exception. No op waits for that, so it cuts no program."""
    return node.target is torch.ops.higher_order.with_effects and node.args[1] is aten._linalg_check_errors.default


def _exposed_layouts(graph: Graph) -> set[Node]:
    """The nodes whose layout is seen, and is none that a program's result has: those start at zero and have no gaps."""
    # An op that reads storage by strides sees the offset too. Whoever gets an output sees only its strides.
    read = {operand for node in graph.nodes if node.target in STRIDED for operand in node.all_input_nodes}
    returned = outputs_other_than(graph, WRITTEN)
    exposed: set[Node] = set()
    for node in reversed(graph.nodes):
        value = node.meta.get("val")
        if (
            not isinstance(value, torch.Tensor)
            or value.layout != torch.strided
            or not (node in read or node in returned)
        ):
            continue
        if not getattr(node.target, "is_view", False):
            is_offset = node in read and node.target in KEEP_THE_OFFSET
            if not is_offset and is_non_overlapping_and_dense_or_false(value):
                continue
            exposed.add(node)
        # It takes its layout from its first operand.
        (read if node in read else returned).update(node.all_input_nodes[:1])
    return exposed


def _values(node: Node) -> list[Any]:
    return tree_leaves([other.meta.get("val") for other in (node, *node.all_input_nodes)])


def _tensors(node: Node) -> list[torch.Tensor]:
    return tensors_of([node, *node.all_input_nodes])


def _is_size(value: object) -> bool:
    """Whether this is a number that follows from the arguments' shapes."""
    return isinstance(value, (int, float, *SYMBOLIC)) and not free_unbacked_symbols(value)


@cache
def _warn_once(op: str, reason: str) -> None:
    warnings.warn(f"einloom leaves {op} to PyTorch: {reason}", FallbackWarning, stacklevel=1)
