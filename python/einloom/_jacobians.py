"""Whole Jacobians and Hessians."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

from ._array import Array
from ._core import apply
from ._creation import viewed
from ._transforms import Chosen
from ._trees import Flat

__all__ = ["hessian", "jacfwd", "jacobian", "jacrev"]

_P = ParamSpec("_P")


def jacrev(
    function: Callable[_P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[_P, Any]:
    """A function that gives the Jacobian with respect to the arguments at `argnums`, in reverse mode.

    That suits few results and many arguments. The Jacobian is the result's tree, with the argument's tree for each
    leaf, whose leaves have the result's shape and then the argument's. With `has_aux`, the function returns a pair,
    whose second part comes beside the Jacobian, from a second call.
    """
    return _jacobian("jacrev", function, argnums, has_aux)


jacobian = jacrev


def jacfwd(
    function: Callable[_P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[_P, Any]:
    """As `jacrev`, in forward mode, which suits few arguments and many results."""
    return _jacobian("jacfwd", function, argnums, has_aux)


def hessian(
    function: Callable[_P, Any], /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[_P, Any]:
    """A function that gives the second derivatives: the Jacobian of the Jacobian."""
    return jacfwd(jacrev(function, argnums, has_aux), argnums, has_aux)


def _jacobian(name: str, function: Callable[_P, Any], argnums: int | Sequence[int], has_aux: bool) -> Callable[_P, Any]:
    @functools.wraps(function, updated=())
    def differentiated(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        chosen = Chosen(name, functools.partial(function, **kwargs), args, argnums, has_aux)
        flat = Flat(lambda *values: chosen.call(*values)[0] if has_aux else chosen.call(*values), chosen.structure)
        results: list[Array] = []

        # The library differentiates one array, so it gets all the results end to end.
        def joined(*leaves: Array) -> Array:
            results.extend(map(viewed, flat(*leaves)))
            if not any(result.dtype.family.endswith("floating") for result in results):
                raise TypeError(f"{name}: the function must return floats, not {flat.tree(results)!r}")
            return apply("concat", [apply("reshape", result, -1) for result in results], 0)

        matrices = apply(name, joined, chosen.leaves)

        def rows_of(result: Array, end: int) -> Any:
            blocks = []
            for leaf, matrix in zip(chosen.leaves, matrices, strict=True):
                block = apply("reshape", matrix[end - result.size : end], (*result.shape, *matrix.shape[1:]))
                # A tangent has its result's dtype, and so does what a Python number's derivative meets.
                follows = name == "jacfwd" or isinstance(leaf, float) or getattr(leaf, "_is_number", False)
                blocks.append(apply("astype", block, result.dtype) if follows else block)
            return chosen.tree(blocks)

        found = flat.tree(map(rows_of, results, itertools.accumulate(result.size for result in results)))
        if not has_aux:
            return found
        whole = Flat(chosen.call, chosen.structure)
        return found, whole.tree(whole(*apply("copy", chosen.leaves)))[1]

    return differentiated
