"""Trees: tuples, lists, dicts, named tuples and dataclasses, nested around arrays.

Their leaves are arrays, of any library, and numbers. All else in them is fixed, bools and `None` included, and so may
hold no array.
"""

import dataclasses
import enum
import functools
import gc
import inspect
import types
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from ._array import Array, is_array_like
from ._core import DType
from ._writes import check_returned

# `None` for a leaf, or else a node's type, its keys or its fixed value, and the structures of its children.
Structure: TypeAlias = "tuple[type, Any, tuple[Structure, ...] | None] | None"


class Fixed:
    """What is part of a structure on request, whatever it holds."""

    def __init__(self, value: object) -> None:
        self.value = value


class _Attribute(NamedTuple):
    """The key of an attribute, beside those of a dict's items."""

    name: str


# No arrays are looked for in these.
_CLOSED = (Fixed, types.NoneType, int, float, str, DType, enum.Enum, types.ModuleType, types.FrameType)
# Functions that have been given some of their arguments.
_BOUND = (functools.partial, types.MethodType)


def _is_closed(value: object) -> bool:
    """The arrays of a function are captured, as a traced function's own are."""
    return isinstance(value, _CLOSED) or (inspect.isroutine(value) and not isinstance(value, _BOUND))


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
    if kind is tuple or kind is list or _is_named_tuple(node):
        children = node
    elif kind is dict:
        keys = tuple(_in_order(node))
        children = map(node.__getitem__, keys)
    elif isinstance(node, dict) or dataclasses.is_dataclass(kind):
        members = _members(node)
        keys, children = tuple(members), members.values()
    elif kind is not bool and is_array_like(node):
        leaves.append(node)
        return None
    else:
        return kind, node, None
    return kind, keys, tuple([_take_apart(child, leaves) for child in children])


def _is_named_tuple(node: object) -> bool:
    """One that has been given attributes is no tree, since they would be lost."""
    is_named = isinstance(node, tuple) and hasattr(node, "_make")
    return is_named and not _holds_arrays(getattr(node, "__dict__", {}).values())


def _members(node: Any) -> dict[object, object]:
    """The items of a dict or the fields of a dataclass, and then whatever other attributes it has been given."""
    members: dict[object, object]
    if isinstance(node, dict):
        members = {key: node[key] for key in _in_order(node)}
    else:
        members = {_Attribute(field.name): getattr(node, field.name) for field in dataclasses.fields(node)}
    # This is the instance's dict, or that and one of its slots.
    state: Any = object.__getstate__(node)
    attributes = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}
    for name in sorted(attributes, key=str):
        is_derived = name in members or str(name).startswith("__")
        if not is_derived and not isinstance(getattr(type(node), name, None), functools.cached_property):
            members[_Attribute(name)] = attributes[name]
    return members


def objects_in(structure: Structure) -> list[object]:
    """What in it could come to hold other arrays while the structure stays equal."""
    if structure is None:
        return []
    _, fixed, parts = structure
    if parts is None:
        return [] if _is_closed(fixed) else [fixed]
    return [found for part in parts for found in objects_in(part)]


def check_structure(structure: Structure) -> None:
    """Refuses arrays that are no leaves, since every transform would take them for constants."""
    if structure is None:
        return
    kind, fixed, parts = structure
    if parts is None:
        if _holds_arrays([fixed]):
            raise TypeError(
                f"an object of type {kind.__qualname__} holds arrays, but is no tree: keep them in a dataclass, a "
                "named tuple, a dict, a list or a tuple"
            )
        return
    if dataclasses.is_dataclass(kind) and _holds_arrays(_attributes(kind, but=kind.__dataclass_fields__)):
        raise TypeError(f"the dataclass {kind.__qualname__} holds an array that is no field: give it an annotation")
    for part in filter(None, parts):
        check_structure(part)


def _holds_arrays(objects: Iterable[object]) -> bool:
    return any(True for _ in arrays_in(objects, but=_BOUND))


def arrays_in(objects: Iterable[object], but: tuple[type, ...] = ()) -> Iterator[object]:
    """The arrays that these refer to, however indirectly."""
    pending, seen = list(objects), set()
    while pending:
        item = pending.pop()
        if id(item) in seen or _is_closed(item) or isinstance(item, but):
            continue
        seen.add(id(item))
        if hasattr(type(item), "__dlpack__"):
            yield item
        else:
            pending += _attributes(item) if isinstance(item, type) else gc.get_referents(item)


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
    for key, child in zip(keys, children, strict=True):
        if type(key) is _Attribute:
            object.__setattr__(node, key.name, child)
        else:
            node[key] = child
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
    are_alike = dataclasses.is_dataclass(type(prefix)) and type(prefix) is type(tree)
    if are_alike or (isinstance(prefix, dict) and isinstance(tree, dict) and prefix.keys() == tree.keys()):
        entries = _members(prefix)
        # An attribute that the prefix lacks is shared.
        pairs = [(entries.get(key), member) for key, member in _members(tree).items()]
    elif isinstance(prefix, (tuple, list)) and isinstance(tree, (tuple, list)) and len(prefix) == len(tree):
        pairs = list(zip(prefix, tree, strict=True))
    elif isinstance(prefix, (dict, tuple, list)):
        raise ValueError(f"{complaint}: {prefix!r} does not match the tree")
    else:
        # What all examples share is a constant anyway, so it may be any object.
        return [prefix] * len((flatten_unchecked if prefix is None else flatten)(tree)[0])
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
