"""JAX's transforms of the primitive. Each transforms the jaxpr, and hands what comes of it back to einloom."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters import ad, batching
from jax.tree_util import Partial

from ._primitive import call, einloom_p

# Some of a list's values, by their positions.
Some = dict[int, Any]


def merged(some: Mapping[int, Any], others: Sequence[Any]) -> list[Any]:
    return [some.get(position, other) for position, other in enumerate(others)]


def nonzero(tangents: Sequence[Any]) -> Some:
    return {position: tangent for position, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)}


def with_residuals_as_leaves(linear: Callable[[Some], Some], example: Some) -> Partial:
    """The same function, as a tree of all that it closes over. That of JAX 0.10.0 hides its zero tangents."""
    closed, shapes = jax.make_jaxpr(linear, return_shape=True)(example)

    def evaluate(residuals: list[Any], tangents: Some) -> Any:
        results = jaxpr_as_fun(ClosedJaxpr(closed.jaxpr, residuals))(*jax.tree.leaves(tangents))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return Partial(evaluate, list(closed.consts))


def jvp(primals: Sequence[Any], tangents: Sequence[Any], *, jaxpr: ClosedJaxpr, name: str, **_: Any) -> Any:
    """Two calls, of which the second is linear, so that reverse mode has only to transpose it."""
    active = nonzero(tangents)
    inexact = [position for position, aval in enumerate(jaxpr.out_avals) if jnp.issubdtype(aval.dtype, jnp.inexact)]

    def with_all_results(replacements: Some) -> tuple[Some, list[Any]]:
        results = jaxpr_as_fun(jaxpr)(*merged(replacements, primals))
        return {position: results[position] for position in inexact}, results

    point = {position: primals[position] for position in active}

    def linearized() -> tuple[Partial, list[Any]]:
        _, linear, results = jax.linearize(with_all_results, point, has_aux=True)
        return with_residuals_as_leaves(linear, active), results

    linear, results = call(linearized, name)
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval in jaxpr.out_avals]
    return results, merged(call(lambda: linear(active), name), zeros)


def transpose(cotangents: Sequence[Any], *operands: Any, jaxpr: ClosedJaxpr, name: str, **_: Any) -> list[Any]:
    active = nonzero(cotangents)
    linear = {position: x.aval for position, x in enumerate(operands) if ad.is_undefined_primal(x)}

    def function(replacements: Some) -> Some:
        results = jaxpr_as_fun(jaxpr)(*merged(replacements, operands))
        return {position: results[position] for position in active}

    (found,) = call(lambda: jax.linear_transpose(function, linear)(active), name) if active else ({},)
    return merged(found, [None] * len(operands))


def batch(
    axis: Any, operands: Sequence[Any], dims: Sequence[int | None], *, jaxpr: ClosedJaxpr, name: str, **_: Any
) -> Any:
    """A result that does not vary along the axis stays without it, as `out_axes=None` needs."""

    def split(*operands: Any) -> tuple[Some, Some]:
        results = dict(enumerate(jaxpr_as_fun(jaxpr)(*operands)))
        varying = {position: x for position, x in results.items() if getattr(x, "batch_dim", None) is not None}
        return varying, {position: x for position, x in results.items() if position not in varying}

    mapped = jax.vmap(split, tuple(dims), (0, None), axis_name=axis.name, axis_size=axis.size)
    varying, fixed = call(lambda: mapped(*operands), name)
    positions = range(len(jaxpr.out_avals))
    return merged(varying | fixed, positions), [0 if position in varying else None for position in positions]


ad.primitive_jvps[einloom_p] = jvp
ad.primitive_transposes[einloom_p] = transpose
batching.fancy_primitive_batchers[einloom_p] = batch
