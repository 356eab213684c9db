"""Trees: tuples, lists, dicts, named tuples and dataclasses, nested around arrays.

Their leaves are arrays, of any library, and numbers. All else in them is fixed, bools and `None` included, and so may
hold no array.
"""

import dataclasses
import gc
import types
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, TypeAlias

from ._array import Array, is_array_like
from ._writes import check_returned

# `None` for a leaf, or else a node's type, its keys or its fixed value, and the structures of its children.
Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...] | None] | None"


class Fixed:
    """What is part of a structure on request, whatever it holds."""

    def __init__(self, value: object) -> None:
        self.value = value


# No arrays are looked for in these. Those that a function refers to are captured, as a traced function's own are.
_CLOSED = (Fixed, types.NoneType, int, float, str, types.FunctionType, types.ModuleType, types.FrameType)


def flatten(tree: object) -> tuple[list[Any], Structure]:
    """The leaves, and all that is needed to put others in their places."""
    leaves, structure = flatten_unchecked(tree)
    check_structure(structure)
    return leaves, structure


def flatten_unchecked(tree: object) -> tuple[list[Any], Structure]:
    """As `flatten`, for a structure that has probably been checked before."""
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


def check_structure(structure: Structure) -> None:
    """Refuses arrays that are no leaves, since every transform would take them for constants."""
    if structure is None:
        return
    kind, fixed, parts = structure
    if parts is None:
        if not isinstance(fixed, _CLOSED) and _holds_arrays([fixed]):
            raise TypeError(
                f"an object of type {kind.__qualname__} holds arrays, but is no tree: keep them in a dataclass, a "
                "named tuple, a dict, a list or a tuple"
            )
        return
    if dataclasses.is_dataclass(kind) and _holds_arrays(_attributes(kind, but=kind.__dataclass_fields__)):
        raise TypeError(f"the dataclass {kind.__qualname__} holds an array that is no field: give it an annotation")
    for part in filter(None, parts):
        check_structure(part)


def _holds_arrays(pending: list[object]) -> bool:
    seen = set()
    while pending:
        item = pending.pop()
        if isinstance(item, _CLOSED) or id(item) in seen:
            continue
        if hasattr(type(item), "__dlpack__"):
            return True
        seen.add(id(item))
        pending += _attributes(item) if isinstance(item, type) else gc.get_referents(item)
    return False


def _attributes(kind: type, but: Container[str] = ()) -> list[object]:
    """What a class's own statement, or that of a base, has put in it."""
    items = (item for base in kind.__mro__ for item in vars(base).items())
    return [value for name, value in items if not name.startswith("__") and name not in but]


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
        check_returned(leaves, results)
        return results

    def tree(self, leaves: Iterable[object]) -> Any:
        """A result with these leaves."""
        return unflatten(self.result, leaves)
