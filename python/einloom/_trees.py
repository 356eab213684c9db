"""Trees: tuples, lists, dicts, named tuples and dataclasses, nested around arrays.

Their leaves are arrays, of any library, and numbers. All else in them is fixed, bools and `None` included.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from ._array import Array, is_array_like

# `None` for a leaf, or else a node's type, its keys or its fixed value, and the structures of its children.
Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...] | None] | None"


def flatten(tree: object) -> tuple[list[Any], Structure]:
    """The leaves, and all that is needed to put others in their places."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves)


def _take_apart(node: Any, leaves: list[Any]) -> Structure:
    kind, keys = type(node), None
    children: Iterable[object]
    if kind is Array:
        leaves.append(node)
        return None
    if kind is tuple or kind is list or (isinstance(node, tuple) and hasattr(kind, "_make")):
        children = node
    elif isinstance(node, dict):
        keys = tuple(_in_order(node))
        children = map(node.__getitem__, keys)
    elif dataclasses.is_dataclass(kind):
        keys = tuple(field.name for field in dataclasses.fields(node))
        children = (getattr(node, key) for key in keys)
    elif kind is not bool and is_array_like(node):
        leaves.append(node)
        return None
    else:
        return kind, node, None
    return kind, keys, tuple([_take_apart(child, leaves) for child in children])


def _in_order(mapping: dict[Any, object]) -> Iterable[object]:
    """Plain dicts that are equal have one structure, whatever order they were filled in."""
    try:
        return sorted(mapping) if type(mapping) is dict else mapping
    except TypeError:
        return mapping


def unflatten(structure: Structure, leaves: Iterable[object]) -> Any:
    """The tree of this structure with these leaves."""
    return _put_together(structure, iter(leaves))


def _put_together(structure: Structure, leaves: Iterator[object]) -> Any:
    if structure is None:
        return next(leaves)
    kind: Any
    kind, keys, parts = structure
    if parts is None:
        return keys
    children = [next(leaves) if part is None else _put_together(part, leaves) for part in parts]
    if keys is None:
        return kind(children) if kind is tuple or kind is list else kind._make(children)
    # A constructor might check or convert what it is given, so none is called.
    node = kind.__new__(kind)
    assign = kind.__setitem__ if isinstance(node, dict) else object.__setattr__
    for key, child in zip(keys, children, strict=True):
        assign(node, key, child)
    return node


def leaves_like(structure: Structure, tree: object, complaint: str) -> list[Any]:
    """The leaves of a tree that must have this structure."""
    leaves, own = flatten(tree)
    if own != structure:
        found, expected = (unflatten(each, iter(lambda: ..., None)) for each in (own, structure))
        raise TypeError(f"{complaint}: the structure must be {expected!r}, not {found!r}")
    return leaves


def spread(prefix: Any, tree: Any, complaint: str) -> list[Any]:
    """For each leaf of `tree`, the entry of `prefix` that stands in the place of a subtree around it."""
    if isinstance(prefix, dict) and isinstance(tree, dict) and prefix.keys() == tree.keys():
        pairs = [(prefix[key], tree[key]) for key in _in_order(tree)]
    elif isinstance(prefix, (tuple, list)) and isinstance(tree, (tuple, list)) and len(prefix) == len(tree):
        pairs = list(zip(prefix, tree, strict=True))
    elif dataclasses.is_dataclass(type(prefix)) and type(prefix) is type(tree):
        pairs = [(getattr(prefix, field.name), getattr(tree, field.name)) for field in dataclasses.fields(tree)]
    elif isinstance(prefix, (dict, tuple, list)):
        raise ValueError(f"{complaint}: {prefix!r} does not match the tree")
    else:
        return [prefix] * len(tree_leaves(tree))
    return [entry for pair in pairs for entry in spread(*pair, complaint)]


def tree_leaves(tree: object, /) -> list[Any]:
    """The leaves, in order."""
    return flatten(tree)[0]


def tree_map(function: Callable[..., object], tree: object, /, *others: object) -> Any:
    """A tree of `function` of each leaf, and of the leaves in the same place in `others`."""
    leaves, structure = flatten(tree)
    columns = [leaves_like(structure, other, "tree_map") for other in others]
    return unflatten(structure, [function(*row) for row in zip(leaves, *columns, strict=True)])


class Flat:
    """A function over trees as one over leaves, which remembers the structure that it last returned."""

    def __init__(self, function: Callable[..., object], arguments: Structure) -> None:
        self._function, self._arguments = function, arguments
        self.result: Structure = None

    def __call__(self, *leaves: Array) -> list[Any]:
        results, self.result = flatten(self._function(*unflatten(self._arguments, leaves)))
        return results

    def tree(self, leaves: Iterable[object]) -> Any:
        """A result with these leaves."""
        return unflatten(self.result, leaves)
