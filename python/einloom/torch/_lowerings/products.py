"""Matrix products."""

import einloom as xp
from einloom import Array

from .elementwise import scaled
from .table import Operands, aten, lower_all


def add_product(bias: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
    product = scaled(x @ y, alpha)
    # With a factor of zero, PyTorch ignores even a NaN.
    return product + scaled(bias, beta) if beta else product


lower_all(
    {
        aten.dot: xp.matmul,
        aten.mv: xp.matmul,
        aten.mm.default: xp.matmul,
        aten.bmm.default: xp.matmul,
        aten.addmv: add_product,
        aten.addmm.default: add_product,
        aten.baddbmm.default: add_product,
    },
    Operands.AS_RESULT,
)
