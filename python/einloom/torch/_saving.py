"""What the forward pass saves for the backward pass."""

from typing import Any

from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from ._lowerings import aten
from ._placement import obstacle

POOLING_GRADIENTS = (aten.max_pool2d_with_indices_backward.default, aten.max_pool3d_with_indices_backward.default)


def split_passes(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """The forward and the backward graph, cut where least is saved."""
    # Finding a window's maximum again costs less than storing its position.
    for node in joint.graph.nodes:
        if node.target in POOLING_GRADIENTS and not obstacle(node):
            node.args = (*node.args[:-1], None)
    # A view may have gaps, which would cost a copy on the way back in. What it views has none.
    with config.patch(recompute_views=True):
        return min_cut_rematerialization_partition(joint, inputs, **options)
