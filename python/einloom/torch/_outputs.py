"""What becomes of a graph's outputs, as AOTAutograd describes them."""

from typing import Any

import torch
from torch._functorch._aot_autograd import descriptors
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true, sym_eq
from torch.utils._pytree import tree_leaves

WRITTEN = (descriptors.InputMutationAOTOutput,)
SAVED = (descriptors.SavedForBackwardsAOTOutput, descriptors.SavedForBackwardsNoVcCheckAOTOutput)


def outputs_other_than(graph: Graph, kinds: tuple[type, ...]) -> set[Node]:
    return {node for node, role in _described(graph) if isinstance(node, Node) and not isinstance(role, kinds)}


def written_arguments(graph: Graph) -> list[Any]:
    """The descriptions of the arguments to which an output is copied back."""
    return [role.mutated_input for _, role in _described(graph) if isinstance(role, WRITTEN)]


def loses_gaps(captured: Graph, forward: Graph) -> bool:
    """Whether a result has gaps in TorchDynamo's graph, but other strides now that its writes have become copies."""
    examples = map_arg(captured.output_node().args, lambda node: node.meta.get("example_value"))
    results = dict(enumerate(tree_leaves(examples)))
    for node, role in _described(forward):
        if isinstance(node, Node) and isinstance(role, descriptors.PlainAOTOutput):
            wanted: Any = results.get(role.idx)
            if _has_gaps(wanted) and not statically_known_true(sym_eq(wanted.stride(), node.meta["val"].stride())):
                return True
    return False


def _has_gaps(value: Any) -> bool:
    """Whether this is, or is a view of, a tensor of known shape whose elements lie apart."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or free_unbacked_symbols(value):
        return False
    return not is_non_overlapping_and_dense_or_false(value if value._base is None else value._base)


def describe_outputs(forward: Graph, joint: Graph, count: int) -> None:
    """The first `count` outputs of a forward graph are those of the joint one, and the rest are saved."""
    output = forward.output_node()
    saved = map(descriptors.SavedForBackwardsAOTOutput, range(len(output.args[0]) - count))
    output.meta.setdefault("desc", [*joint.output_node().meta["desc"][:count], *saved])


def _described(graph: Graph) -> list[tuple[Any, Any]]:
    output = graph.output_node()
    return list(zip(output.args[0], output.meta["desc"], strict=True))
