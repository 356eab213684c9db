"""Applies lowerings to nodes: binds their arguments, promotes their operands, and gathers their effects."""

from collections.abc import Mapping
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx import Node, map_arg

import einloom as xp
from einloom import Array, DType

from .table import BY_ZERO, DTYPES, Lowering, Operands, convert, lowering_of, widened

# The inferred result already reflects these arguments.
DESCRIPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}
# Tensors by these names select, and are not operands.
SELECTORS = {"condition", "index", "indices", "target"}
# Numbers by these names are operands, and not options.
NUMBERS = {"self", "other"}


def named_arguments(node: Node) -> dict[str, Any]:
    """Every argument of an ATen op, in the order of its schema."""
    parameters = node.target._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), node.args, strict=False)) | node.kwargs
    return {parameter.name: given.get(parameter.name, parameter.default_value) for parameter in parameters}


def wants(node: Node, extra: str) -> bool:
    """Whether its lowering has this keyword-only parameter."""
    lowering = lowering_of(node.target)
    return lowering is not None and extra in lowering.wants


class Trace:
    """One program in the making. A program cannot raise, so it returns a bool for each error that PyTorch might."""

    def __init__(self, key: Array | None, is_on_gpu: bool) -> None:
        self.key, self.is_on_gpu, self.draws = key, is_on_gpu, 0
        self.faults: list[Array] = []
        self.errors: list[tuple[type[Exception], str]] = []

    def apply(self, node: Node, values: Mapping[Node, Any]) -> Any:
        """The value of `node`, from those of its operands."""
        lowering = lowering_of(node.target)
        if lowering is None:  # Arithmetic on sizes, or one of an op's results.
            return node.target(*map_arg(node.args, values.__getitem__))
        try:
            arguments = _arguments(node, lowering, values)
            extras = {name: getattr(self, f"_{name}")(node) for name in lowering.wants}
            return _cast_like(lowering.function(*arguments, **extras), node.meta.get("val"))
        except Exception as error:
            error.add_note(f"while einloom was lowering {node.format_node()}")
            raise

    def _dtype(self, node: Node) -> DType:
        return _result_dtype(node)

    def _key(self, _node: Node) -> Array:
        assert self.key is not None
        self.draws += 1
        return xp.random.fold_in(self.key, self.draws)

    def _forbid(self, node: Node) -> Any:
        def forbid(faults: Array, kind: type[Exception], message: str) -> None:
            if self.is_on_gpu and message == BY_ZERO:
                return
            self.faults.append(xp.any(faults))
            self.errors.append((kind, f"{node.target.overloadpacket.__name__}: {message}"))

        return forbid


def _arguments(node: Node, lowering: Lowering, values: Mapping[Node, Any]) -> list[Any]:
    given = {name: argument for name, argument in named_arguments(node).items() if name not in DESCRIPTIONS}
    arguments = dict(map_arg(given, values.__getitem__))
    if lowering.operands is Operands.AS_GIVEN:
        return list(arguments.values())
    operands = [
        name
        for name, value in arguments.items()
        if (name not in SELECTORS if isinstance(value, Array) else name in NUMBERS and value is not None)
    ]
    if lowering.operands is Operands.AS_RESULT:
        dtype = widened(_result_dtype(node))
    else:
        examples = map_arg([given[name] for name in operands], lambda operand: operand.meta["val"])
        dtype = DTYPES[elementwise_dtypes(*examples, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT)[1]]
    return [convert(value, dtype) if name in operands else value for name, value in arguments.items()]


def _result_dtype(node: Node) -> DType:
    return next(DTYPES[value.dtype] for value in torch.utils._pytree.tree_leaves(node.meta["val"]) if value is not None)


def _cast_like(result: Any, example: Any) -> Any:
    if isinstance(example, tuple | list):
        return [_cast_like(*pair) for pair in zip(result, example, strict=True)]
    return (
        convert(result, DTYPES[example.dtype]) if isinstance(example, torch.Tensor) and result is not None else result
    )
