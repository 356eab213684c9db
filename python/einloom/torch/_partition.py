"""Cuts a graph into stages, which PyTorch and einloom take in turn. PyTorch has the even ones."""

import operator
from collections import defaultdict

from torch.fx import Graph, GraphModule, Node

from ._outputs import SAVED, WRITTEN, outputs_other_than
from ._placement import Place, place_nodes
from ._segment import Segment


def partition(module: GraphModule) -> GraphModule:
    """The same function, with each of einloom's stages replaced by one call."""
    places = place_nodes(module.graph)
    homes = _homes(places)
    stages: defaultdict[int, list[Node]] = defaultdict(list)
    for node in places:
        for stage in homes[node]:
            stages[stage].append(node)

    returned = outputs_other_than(module.graph, SAVED + WRITTEN)
    graph = Graph()
    copies: dict[Node, Node] = {}
    for stage, nodes in sorted(stages.items()):
        if stage % 2 == 0:
            for node in nodes:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            continue
        inputs = list(
            {operand: () for node in nodes for operand in node.all_input_nodes if stage not in homes[operand]}
        )
        owned = (node for node in nodes if places[node] is Place.EINLOOM)
        outputs = [node for node in owned if any(homes[user] - {stage} for user in node.users)]
        # An op of PyTorch's may return a view of its operand.
        read = {node for node in outputs for user in node.users if user.op != "output" and _has_pytorch(homes[user])}
        module.add_module(f"einloom_{stage}", Segment(inputs, nodes, outputs, read | returned))
        call = graph.call_module(f"einloom_{stage}", tuple(copies[node] for node in inputs))
        for index, node in enumerate(outputs):
            copies[node] = graph.call_function(operator.getitem, (call, index))
    return GraphModule(module, graph)


def _homes(places: dict[Node, Place]) -> dict[Node, set[int]]:
    """The stages that compute each node: the earliest that can, or for a view, those that read it."""
    earliest: dict[Node, int] = {}
    latest_in_pytorch = 0
    for node, place in places.items():
        stage = max((earliest[operand] for operand in node.all_input_nodes), default=0)
        if node.op == "output":
            stage = _in_pytorch(max(earliest.values(), default=0))
        elif place is Place.EINLOOM:
            stage |= 1
        elif place is Place.PYTORCH and node.op == "call_function":
            # These keep their order, as they may have effects.
            stage = latest_in_pytorch = max(latest_in_pytorch, _in_pytorch(stage))
        earliest[node] = stage

    homes: dict[Node, set[int]] = {}
    for node, place in reversed(places.items()):
        if place is Place.EITHER:
            readers = {stage for user in node.users for stage in homes[user]}
            homes[node] = {stage if stage % 2 else _in_pytorch(earliest[node]) for stage in readers}
        else:
            homes[node] = {earliest[node]}
    return homes


def _has_pytorch(stages: set[int]) -> bool:
    return any(stage % 2 == 0 for stage in stages)


def _in_pytorch(stage: int) -> int:
    """PyTorch's first stage from this one on."""
    return stage + stage % 2
