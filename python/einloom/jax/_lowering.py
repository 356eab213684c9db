"""The primitive as one custom call, which carries its jaxpr's StableHLO.

XLA compiles only that call. So JAX's own dispatch, in C++, flattens the arguments, finds the program, waits for and
donates buffers, and wraps the results, and einloom reads and writes those buffers in place.
"""

import re
from contextvars import ContextVar
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jax.interpreters import mlir

from .. import _core
from ._parameters import PARAMETERS
from ._primitive import einloom_p

TARGET = "einloom"
# Whether the module that is being written is einloom's rather than XLA's.
INSIDE_EINLOOM = ContextVar("inside_einloom", default=False)


def lower(
    context: mlir.LoweringRuleContext, *operands: Any, jaxpr: ClosedJaxpr, name: str, donated: tuple[bool, ...]
) -> Any:
    if INSIDE_EINLOOM.get():
        return mlir.lower_fun(jaxpr_as_fun(jaxpr), multiple_results=True)(context, *operands)
    devices = context.module_context.axis_context
    if not isinstance(devices, mlir.ShardingContext) or devices.num_devices != 1:
        raise NotImplementedError(f"einloom cannot compile {name} with sharding: it runs on one device")
    text = stablehlo(jaxpr, donated)
    try:
        aliases = dict(_core.xla_aliases(text))
    except ValueError as error:
        # The caller never sees the text, so a place in it would not help.
        raise NotImplementedError(
            f"einloom cannot compile {name}: {re.sub(r'^<text>[:0-9]* ', '', str(error))}"
        ) from None
    return jax.ffi.ffi_lowering(TARGET, operand_output_aliases=aliases)(context, *operands, text=text)


def stablehlo(jaxpr: ClosedJaxpr, donated: tuple[bool, ...]) -> str:
    positions = [position for position, is_donated in enumerate(donated) if is_donated]
    function = jax.jit(jaxpr_as_fun(jaxpr), donate_argnums=positions, keep_unused=True)
    outside = INSIDE_EINLOOM.set(True)
    try:
        traced = function.trace(*jaxpr.in_avals)
        return traced.lower(lowering_platforms=("cpu",), _private_parameters=PARAMETERS).as_text()
    finally:
        INSIDE_EINLOOM.reset(outside)


HANDLER = jax.ffi.pycapsule(_core.xla_handler())
jax.ffi.register_ffi_target(TARGET, {"instantiate": HANDLER, "execute": HANDLER})
mlir.register_lowering(einloom_p, lower, platform="cpu")
