"""ATen ops as functions of einloom arrays, in a file for each topic. `table` says how one is written."""

# Importing a topic enters its lowerings in the table.
from . import (  # noqa: F401
    attention,
    complex_numbers,
    creation,
    elementwise,
    indexing,
    linalg,
    losses,
    products,
    random,
    recurrence,
    reductions,
    shapes,
    windows,
)
from .table import COMPLEX_OPS, DTYPES, aten, lowering_of
from .trace import Trace, named_arguments, wants

__all__ = ["COMPLEX_OPS", "DTYPES", "Trace", "aten", "lowering_of", "named_arguments", "wants"]
