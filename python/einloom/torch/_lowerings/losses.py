"""The negative log-likelihood. PyTorch's own decomposition of its gradient scatters, and this one fuses."""

import einloom as xp
from einloom import Array

from .indexing import checked
from .table import Forbid, Operands, aten, convert, lowers, positions

NONE, MEAN, SUM = range(3)


@lowers(aten.nll_loss_forward, aten.nll_loss2d_forward, operands=Operands.AS_RESULT)
def nll_loss(
    x: Array, target: Array, weight: Array | None, reduction: int, ignored: int, *, forbid: Forbid
) -> tuple[Array, Array]:
    axis, labels, counts, weights = _labels(x, target, weight, ignored, forbid)
    losses = xp.squeeze(xp.where(counts, -xp.take_along_axis(x, labels, axis=axis) * weights, 0), axis=axis)
    if reduction == NONE and x.ndim > 1:
        return losses, convert(0, x.dtype)
    total = xp.sum(weights)
    return xp.sum(losses) / total if reduction == MEAN else xp.sum(losses), total


@lowers(aten.nll_loss_backward, aten.nll_loss2d_backward, operands=Operands.AS_RESULT)
def nll_loss_backward(
    gradient: Array, x: Array, target: Array, weight: Array | None, reduction: int, ignored: int, total: Array
) -> Array:
    axis, labels, counts, weights = _labels(x, target, weight, ignored, lambda *_: None)
    gradient = gradient / total if reduction == MEAN else gradient
    gradient = xp.reshape(gradient, labels.shape) if gradient.ndim else gradient
    return xp.where(counts & (positions(x, axis) == labels), -gradient * weights, 0)


def _labels(
    x: Array, target: Array, weight: Array | None, ignored: int, forbid: Forbid
) -> tuple[int, Array, Array, Array]:
    """The axis of the classes; and, with an extent of one along it, the labels, which of them count, and how much."""
    axis = min(x.ndim - 1, 1)
    target = xp.reshape(convert(target, xp.int64), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    counts = target != ignored
    labels = checked(xp.where(counts, target, 0), x.shape[axis], forbid)
    return axis, labels, counts, convert(counts, x.dtype) if weight is None else xp.where(counts, weight[labels], 0)
