"""How StableHLO is written for einloom, where that differs from how JAX writes it for XLA."""

from collections.abc import Callable
from typing import Any

from jax import lax
from jax.extend.mlir.dialects import chlo
from jax.interpreters import mlir


def whole(op: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda _context, x, **_accuracy: [op(x)]


RULES = {
    # JAX 0.12 spells these out as long polynomials, and einloom has routines for them.
    "erfc_p": whole(chlo.erfc),
    "erf_inv_p": whole(chlo.erf_inv),
    # It may round twice, which costs far less than the `stablehlo.fma` that JAX would write.
    "fmuladd_p": mlir.lower_fun(lambda x, y, z: x * y + z, multiple_results=False),
}

OVERRIDES: Any = tuple((getattr(lax, name), rule) for name, rule in RULES.items() if hasattr(lax, name))

PARAMETERS = mlir.LoweringParameters(
    override_lowering_rules=OVERRIDES,
    # JAX 0.12 would turn constants into more arguments, which only its own executables are given.
    hoist_constants_as_args=False,
)
