"""Sums of products."""

import re
from collections.abc import Sequence

from ._array import Array, transposed
from ._core import apply
from ._creation import viewed
from ._manipulation import as_tuple
from ._writes import view

__all__ = ["einsum", "matmul", "matrix_transpose", "tensordot", "vecdot"]


def matmul(x1: Array, x2: Array, /) -> Array:
    """`x1 @ x2`."""
    return apply("matmul", x1, x2)


def matrix_transpose(x: Array, /) -> Array:
    """A view of the transpose of each matrix in the last two axes."""
    return transposed(x)


def tensordot(x1: Array, x2: Array, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2) -> Array:
    """Sums products over so many last axes of `x1` and first of `x2`, or over the axes that are listed for each."""
    if not isinstance(axes, Sequence):
        return apply("tensordot", x1, x2, axes)
    left, right = map(as_tuple, axes)
    if len(left) != len(right):
        raise ValueError(f"tensordot: the axes {left} and {right} differ in number")
    return apply("tensordot_axes", x1, x2, list(zip(left, right, strict=True)))


def vecdot(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The inner products of vectors along `axis`, with `x1` conjugated."""
    return apply("vecdot", x1, x2, axis)


def einsum(spec: str, /, *operands: Array) -> Array:
    """Sums the product of the operands over the labels that the result lacks, as NumPy's `einsum` does.

    As there, a spec of letters for one operand, with nothing to sum, gives a view.
    """
    result = apply("einsum", spec, operands)
    if len(operands) != 1 or result.ndim == 0:
        return result
    given, arrow, kept = spec.replace(" ", "").replace("...", ".").partition("->")
    rank = viewed(operands[0]).ndim
    unnamed = range(rank - len(given.replace(".", "")))

    def labels(text: str) -> list[object]:
        return [label for letter in text for label in (unnamed if letter == "." else letter)]

    is_numpys = all(re.fullmatch(r"[a-zA-Z]*\.?[a-zA-Z]*", term) for term in (given, kept))
    if not is_numpys or (len(labels(given)), len(set(labels(given)))) != (rank, result.ndim):
        return result
    order = labels(kept if arrow else "".join(sorted(given)))
    return view(operands[0], lambda x: apply("einsum", spec, [x]), lambda old, _: old.merged(labels(given), order))
