"""Functions that are compiled once for each structure of their arguments."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from ._array import Array
from ._core import Captures, Program, apply, is_tracing, signature
from ._manipulation import as_tuple
from ._trees import Fixed, Flat, arrays_in, check_structure, flatten, flatten_unchecked, objects_in, tree_leaves

__all__ = ["Jit", "evaluate", "jit"]

_P = ParamSpec("_P")
_R = TypeVar("_R")

# The most programs that one function keeps. Past that, the oldest goes.
_MAX_PROGRAMS = 256


def jit(
    function: Callable[_P, _R],
    /,
    *,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
    donate_argnums: int | Sequence[int] = (),
) -> "Jit[_P, _R]":
    """Compiles `function` into one program, on its first call with each structure, dtypes and shapes of arguments.

    It runs only then, on placeholders, and again after a write to an einloom array that it captured. All else that it
    captures is fixed. Numbers are placeholders too, unless their argument is static. Results may take over the memory
    of donated einloom arrays, which empties those.
    """
    names = (static_argnames,) if isinstance(static_argnames, str) else static_argnames
    return Jit(function, set(as_tuple(static_argnums)), set(names), set(as_tuple(donate_argnums)))


class _Static(Fixed):
    """A static argument, which shares a program with those that are the same."""

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and _same(self.value, other.value)


def _same(left: Any, right: Any) -> bool:
    """Equality that tells 1 from 1.0 and 0.0 from -0.0, for which programs differ."""
    if type(left) is not type(right):
        return False
    if isinstance(left, tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    return repr(left) == repr(right) if isinstance(left, (float, complex)) else bool(left == right)


class _Compiled(NamedTuple):
    program: Program
    flat: Flat
    captures: Captures
    # The objects among the arguments, such as bound methods, and the arrays that those had.
    objects: list[object]
    arrays: list[object]

    def is_current(self) -> bool:
        if self.objects and list(map(id, arrays_in(self.objects))) != list(map(id, self.arrays)):
            return False
        return self.captures.are_current()


class Jit(Generic[_P, _R]):
    """A function made by `jit`. Within another transform, it becomes part of that one's program."""

    def __init__(self, function: Callable[_P, _R], numbers: set[int], names: set[str], donated: set[int]) -> None:
        if not callable(function):
            raise TypeError(f"jit: {function!r} is not a function")
        if any(number < 0 for number in numbers | donated):
            raise ValueError("jit: the numbers of arguments cannot be negative")
        functools.update_wrapper(self, function, updated=())
        if numbers or names:
            # An argument is static whether it is passed by position or by name.
            parameters = inspect.signature(function).parameters.values()
            for number, parameter in enumerate(parameters):
                if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and (number in numbers or parameter.name in names):
                    numbers.add(number)
                    names.add(parameter.name)
        self._function: Callable[..., _R] = function
        self._static: set[int | str] = {*numbers, *names}
        self._donated = donated
        self._programs: dict[object, _Compiled] = {}

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if is_tracing():
            # As in a call that is compiled, the function has stand-ins for its arguments.
            leaves, structure = flatten(self._marked(args, kwargs))
            flat = Flat(self._unmarked, structure)
            return flat.tree(flat(*apply("copy", leaves)))
        leaves, program, flat = self._compiled(args, kwargs)
        return flat.tree(program(*leaves))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def program(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Program:
        """The program for such arguments, which takes their leaves and gives the result's."""
        return self._compiled(args, kwargs)[1]

    def _marked(self, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[Any, Any]:
        if not self._static:
            return args, kwargs or None
        marked = tuple(_Static(value) if number in self._static else value for number, value in enumerate(args))
        return marked, {name: _Static(value) if name in self._static else value for name, value in kwargs.items()}

    def _unmarked(self, args: tuple[object, ...], kwargs: dict[str, object] | None) -> _R:
        def plain(value: object) -> object:
            return value.value if isinstance(value, _Static) else value

        return self._function(*map(plain, args), **{name: plain(value) for name, value in (kwargs or {}).items()})

    def _compiled(self, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[list[Any], Program, Flat]:
        marked = self._marked(args, kwargs)
        leaves, structure = flatten_unchecked(marked)
        donated: list[int] = []
        if self._donated:
            owners = [number for number, value in enumerate(marked[0]) for _ in flatten_unchecked(value)[0]]
            donated = [at for at, owner in enumerate(owners) if owner in self._donated and type(leaves[at]) is Array]
        key = (structure, signature(leaves), *donated)
        try:
            known = self._programs.get(key)
        except TypeError as error:
            check_structure(structure)
            raise TypeError(
                f"jit: what is static, or is no array, number or container, must be hashable: {error}"
            ) from None
        if known is not None and known.is_current():
            return leaves, known.program, known.flat
        check_structure(structure)
        flat = Flat(self._unmarked, structure)
        program, captures = Captures.of(lambda: Program.trace(flat, leaves, donate=donated))
        for oldest in list(self._programs)[: 1 - _MAX_PROGRAMS]:
            self._programs.pop(oldest, None)
        objects = objects_in(structure)
        self._programs[key] = _Compiled(program, flat, captures, objects, list(arrays_in(objects)))
        return leaves, program, flat


def evaluate(tree: _R, /) -> _R:
    """Computes every pending array of a tree, in one program, and returns the tree."""
    apply("evaluate", [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Array)])
    return tree
