"""Scaled dot-product attention over `(batch, heads, positions, features)`, and its gradients."""

import math

import einloom as xp
from einloom import Array

from .table import Operands, aten, lowers, positions


@lowers(aten._scaled_dot_product_flash_attention_for_cpu, operands=Operands.AS_RESULT)
def attention(
    q: Array, k: Array, v: Array, _dropout: float, causal: bool, bias: Array | None, scale: float | None
) -> tuple[Array, Array]:
    """The result, and the logarithm of each softmax's denominator. Both are zero for a query that sees no key."""
    scores = _scores(q, k, causal, bias, scale)
    peak = xp.max(scores, axis=-1, keepdims=True)
    is_blind = peak == -math.inf
    peak = xp.where(is_blind, 0, peak)
    weights = xp.exp(scores - peak)
    total = xp.where(is_blind, 1, xp.sum(weights, axis=-1, keepdims=True))
    return (weights / total) @ _for_each_head(v, q), (peak + xp.log(total))[..., 0]


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward, operands=Operands.AS_RESULT)
def attention_backward(
    gradient: Array,
    q: Array,
    k: Array,
    v: Array,
    result: Array,
    log_total: Array,
    _dropout: float,
    causal: bool,
    bias: Array | None,
    scale: float | None,
) -> tuple[Array, Array, Array]:
    weights = xp.exp(_scores(q, k, causal, bias, scale) - log_total[..., None])
    d_weights = gradient @ _for_each_head(v, q).mT
    d_scores = weights * (d_weights - xp.sum(gradient * result, axis=-1, keepdims=True)) * _scale(q, scale)
    return (
        d_scores @ _for_each_head(k, q),
        _for_each_group(d_scores.mT @ q, k),
        _for_each_group(weights.mT @ gradient, v),
    )


def _scores(q: Array, k: Array, causal: bool, bias: Array | None, scale: float | None) -> Array:
    scores = q @ _for_each_head(k, q).mT * _scale(q, scale)
    scores = scores if bias is None else scores + bias
    return xp.where(positions(scores, -1) <= positions(scores, -2), scores, -math.inf) if causal else scores


def _scale(q: Array, scale: float | None) -> float:
    return q.shape[-1] ** -0.5 if scale is None else scale


def _for_each_head(shared: Array, q: Array) -> Array:
    """Keys or values, repeated for the group of heads that shares each."""
    return xp.repeat(shared, q.shape[1] // shared.shape[1], axis=1)


def _for_each_group(gradient: Array, shared: Array) -> Array:
    """The transpose of `_for_each_head`."""
    batch, groups, *rest = shared.shape
    return xp.sum(xp.reshape(gradient, (batch, groups, gradient.shape[1] // groups, *rest)), axis=2)
