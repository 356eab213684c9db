"""Derivatives and mapping. They nest in any order, with each other and with `jit`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from ._array import Array
from ._core import apply
from ._creation import viewed
from ._manipulation import as_tuple, moveaxis
from ._trees import Flat, flatten, flatten_unchecked, leaves_like, spread, tree_leaves, unflatten

__all__ = ["checkpoint", "grad", "jvp", "value_and_grad", "vjp", "vmap"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Chosen:
    """One call of a function, as a function of the arguments that are to be differentiated."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[object],
        argnums: int | Sequence[int],
        has_aux: bool,
    ) -> None:
        self._name, self._function, self._args, self._argnums, self._has_aux = name, function, args, argnums, has_aux
        if not all(-len(args) <= number < len(args) for number in as_tuple(argnums)):
            raise TypeError(f"{name}: `argnums` is {argnums}, but {len(args)} arguments were given by position")
        self.leaves, self.structure = flatten(tuple(args[number] for number in as_tuple(argnums)))

    def call(self, *values: object) -> Any:
        """The function's result, with these for the chosen arguments."""
        arguments = list(self._args)
        for number, value in zip(as_tuple(self._argnums), values, strict=True):
            self._check_differentiable(number, value)
            arguments[number] = value
        result = self._function(*arguments)
        if self._has_aux and not (isinstance(result, (tuple, list)) and len(result) == 2):
            raise TypeError(f"{self._name}: with `has_aux`, the function must return a pair")
        return result

    def tree(self, derivatives: Sequence[object]) -> Any:
        """A derivative for each leaf, in the form of `argnums`."""
        trees = unflatten(self.structure, derivatives)
        return trees if isinstance(self._argnums, Sequence) else trees[0]

    def _check_differentiable(self, number: int, argument: object) -> None:
        leaves = tree_leaves(argument)
        is_empty = not leaves and (argument is None or isinstance(argument, (tuple, list, dict)))
        if not is_empty and not any(viewed(leaf).dtype.family.endswith("floating") for leaf in leaves):
            raise TypeError(f"{self._name}: argument {number} is no float, and no tree with one, so it has no gradient")


def value_and_grad(
    function: Callable[_P, _R], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[_P, tuple[_R, Any]]:
    """A function that gives the result, a real scalar, and its gradient with respect to the arguments at `argnums`.

    With `has_aux`, the result is a pair of that scalar and anything else. Integer leaves beside floats have gradients
    of zero.
    """

    @functools.wraps(function, updated=())
    def differentiated(*args: _P.args, **kwargs: _P.kwargs) -> tuple[_R, Any]:
        chosen = Chosen("grad", functools.partial(function, **kwargs), args, argnums, has_aux)

        def checked(*values: object) -> Any:
            result = chosen.call(*values)
            value = result[0] if has_aux else result
            is_scalar = isinstance(value, Array) and value.ndim == 0 and value.dtype.family == "real floating"
            if not (is_scalar or isinstance(value, float)):
                raise TypeError(f"grad: the function must return a real floating scalar, not {value!r}")
            return result

        flat = Flat(checked, chosen.structure)
        results, gradients = apply("value_and_grad", flat, chosen.leaves)
        return flat.tree(results), chosen.tree(gradients)

    return differentiated


def grad(function: Callable[_P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[_P, Any]:
    """As `value_and_grad`, for the gradient alone, or with `has_aux`, for it and the result's second part."""
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def differentiated(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        result, gradient = both(*args, **kwargs)
        return (gradient, result[1]) if has_aux else gradient

    return differentiated


def jvp(function: Callable[..., _R], primals: Sequence[object], tangents: Sequence[object], /) -> tuple[_R, _R]:
    """`function(*primals)`, and its derivative in the direction of `tangents`."""
    leaves, structure = flatten(tuple(primals))
    flat = Flat(function, structure)
    results, derivatives = apply("jvp", flat, leaves, leaves_like(structure, tuple(tangents), "jvp: the tangents"))
    return flat.tree(results), flat.tree(derivatives)


def vjp(function: Callable[..., _R], /, *primals: object) -> tuple[_R, Callable[[_R], tuple[Any, ...]]]:
    """`function(*primals)`, and the function from a cotangent of that to one for each of the primals."""
    leaves, structure = flatten(primals)
    flat = Flat(function, structure)
    results, backward = apply("vjp", flat, leaves)

    def pullback(cotangent: _R) -> tuple[Any, ...]:
        return unflatten(
            structure, apply("pull_back", backward, leaves_like(flat.result, cotangent, "vjp: the cotangent"))
        )

    return flat.tree(results), pullback


def checkpoint(function: Callable[_P, _R], /) -> Callable[_P, _R]:
    """`function`, but that reverse mode keeps only its arguments, and runs it again when it gets there."""

    @functools.wraps(function, updated=())
    def recomputed(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        leaves, structure = flatten(args)
        traced = [at for at, leaf in enumerate(leaves) if isinstance(leaf, Array)]
        flat = Flat(functools.partial(function, **kwargs), structure)
        return flat.tree(apply("checkpoint", _with_others(flat, leaves, traced), [leaves[at] for at in traced]))

    return recomputed


def vmap(function: Callable[..., _R], /, in_axes: object = 0, out_axes: object = 0) -> Callable[..., _R]:
    """A function of one example as one of many, which lie along `in_axes` and whose results lie along `out_axes`.

    Each is an axis, `None` for what all examples share, or a tree of those that is shaped as the top of the arguments
    or of the result. Arguments that are passed by name are mapped along their first axes.
    """

    @functools.wraps(function, updated=())
    def mapped(*args: object, **kwargs: object) -> _R:
        leaves, structure = flatten_unchecked((args, kwargs))
        axes = spread(in_axes, args, "vmap: `in_axes`") + [0] * len(tree_leaves(kwargs))
        traced = [at for at, axis in enumerate(axes) if axis is not None]
        flat = Flat(lambda args, kwargs: function(*args, **kwargs), structure)
        places: list[Any] = []

        def of_example(*example: Array) -> tuple[list[Array], list[Array]]:
            results = _with_others(flat, leaves, traced)(*example)
            places.extend(spread(out_axes, flat.tree(results), "vmap: `out_axes`"))
            pairs = list(zip(results, places, strict=True))
            return [leaf for leaf, axis in pairs if axis is not None], [leaf for leaf, axis in pairs if axis is None]

        stacked, shared = map(iter, apply("vmap", of_example, [moveaxis(leaves[at], axes[at], 0) for at in traced]))
        return flat.tree([next(shared) if axis is None else moveaxis(next(stacked), 0, axis) for axis in places])

    return mapped


def _with_others(flat: Flat, leaves: list[Any], traced: list[int]) -> Callable[..., list[Array]]:
    """`flat` as a function of the leaves at `traced` alone."""

    def function(*placeholders: Array) -> list[Array]:
        replaced = dict(zip(traced, placeholders, strict=True))
        others = (apply("copy", leaf) if isinstance(leaf, Array) else leaf for leaf in leaves)
        return flat(*(replaced.get(at, leaf) for at, leaf in enumerate(others)))

    return function
