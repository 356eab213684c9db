"""What the forward pass saves for the backward pass."""

from typing import Any

from torch import Tag
from torch._functorch import config
from torch._functorch.compile_utils import rand_ops
from torch._functorch.partitioners import min_cut_rematerialization_partition, must_recompute
from torch._prims.rng_prims import run_with_rng_state
from torch.fx import GraphModule, Node, map_arg
from torch.utils.checkpoint import CheckpointPolicy

from ._lowerings import aten, named_arguments
from ._outputs import describe_outputs
from ._placement import obstacle

POOLING_GRADIENTS = (aten.max_pool2d_with_indices_backward.default, aten.max_pool3d_with_indices_backward.default)


def split_passes(joint: GraphModule, inputs: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """The forward and the backward graph, cut where least is saved."""
    # Finding a window's maximum again costs less than storing its position.
    for node in joint.graph.nodes:
        if node.target in POOLING_GRADIENTS and not obstacle(node):
            node.args = (*node.args[:-1], None)
    # PyTorch would merge equal draws of a kind that its list lacks, such as two of `randn_like(x)`.
    may_merge = all(node.target.overloadpacket in rand_ops for node in _draws(joint))
    # A view may have gaps, which would cost a copy on the way back in. What it views has none.
    # Draws on a GPU are repeated as the CPU's are, since no pass is captured in a CUDA graph.
    with config.patch(recompute_views=True, cse=config.cse and may_merge, graphsafe_rng_functionalization=False):
        forward, backward = _cut(joint, inputs, options)
    # Where draws are repeated, PyTorch leaves out the examples of their results, and what the outputs are.
    for node in backward.graph.find_nodes(op="call_function", target=run_with_rng_state):
        (state, draw, *arguments), keywords = map_arg((node.args, node.kwargs), lambda operand: operand.meta["val"])
        with state.fake_mode:
            node.meta["val"] = draw(*arguments, **keywords)
    describe_outputs(forward.graph, joint.graph, options["num_fwd_outputs"])
    return forward, backward


def _cut(joint: GraphModule, inputs: Any, options: dict[str, Any]) -> tuple[GraphModule, GraphModule]:
    """To save memory, PyTorch may repeat any draw, but gives the same numbers only to one that is marked."""
    forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    repeated = {node.name for node in _draws(forward)} & {node.name for node in _draws(backward)}
    unmarked = [node for node in _draws(joint) if node.name in repeated and not must_recompute(node)]
    for node in unmarked:
        node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    return _cut(joint, inputs, options) if unmarked else (forward, backward)


def _draws(module: GraphModule) -> list[Node]:
    seeded = (node for node in module.graph.nodes if Tag.nondeterministic_seeded in getattr(node.target, "tags", ()))
    # Attention draws only for its dropout.
    return [node for node in seeded if named_arguments(node).get("dropout_p") != 0]
