"""ATen ops as functions of einloom arrays, in a file for each topic. `table` says how one is written."""

# Importing a topic enters its lowerings in the table.
from . import attention, creation, elementwise, indexing, losses, products, random, reductions, shapes, windows  # noqa: F401
from .table import DTYPES, aten, lowering_of
from .trace import Trace, is_random, named_arguments

__all__ = ["DTYPES", "Trace", "aten", "is_random", "lowering_of", "named_arguments"]
