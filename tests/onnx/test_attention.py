"""Attention in each of its spellings, beside ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from building import assert_agree, model_of
from einloom.onnx import InferenceSession

BATCH, HEADS, SHARED, FEATURES = 2, 4, 2, 16
WIDTH = HEADS * FEATURES


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype(np.float32)


def ints(*rows):
    return np.array(rows, np.int32)


def node_model(op, inputs, outputs=1, domain="com.microsoft", opset=23, fixed=(), **attributes):
    """A model of one node, and its feed. `inputs` has arrays by their positions, and the `fixed` are constants."""
    feed = {f"x{position}": array for position, array in inputs.items()}
    names = [f"x{position}" if position in inputs else "" for position in range(max(inputs) + 1)]
    results = [f"y{position}" for position in range(outputs)]
    constants = {names[position]: feed.pop(names[position]) for position in fixed if position in inputs}
    model = model_of(
        [helper.make_node(op, names, results, domain=domain, **attributes)], feed, results, constants, opset
    )
    if op == "MultiHeadAttention":
        # ONNX Runtime cannot infer the dtype of the scores.
        model.graph.output[-1].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(inputs[0].dtype)
    return model, feed


def run(model, feed):
    return InferenceSession(model.SerializeToString()).run(None, feed)


MASKS = {
    "none": None,
    "ends": ints(2, 3),
    "ends and starts": ints(3, 2, 1, 0),
    "keys": ints([1, 0, 1], [1, 1, 0]),
    "pairs": (floats(BATCH, 3, 3) > -0.5).astype(np.int32) | np.eye(3, dtype=np.int32),
}


def projecting(more, outputs=1, **attributes):
    columns = sum(attributes.get("qkv_hidden_sizes", [WIDTH] * 3))
    inputs = {0: floats(BATCH, 3, 5), 1: floats(5, columns), 2: floats(columns)}
    return node_model("Attention", inputs | more, outputs, num_heads=HEADS, **attributes)


def multi_head(more, outputs=1, **attributes):
    inputs = {position: floats(BATCH, 3, WIDTH, seed=position) for position in range(3)}
    return node_model("MultiHeadAttention", inputs | more, outputs, num_heads=HEADS, **attributes)


def grouped(steps, room, lengths, more=None, outputs=3, packed=False, **attributes):
    heads = [HEADS + 2 * SHARED] if packed else [HEADS, SHARED, SHARED]
    inputs = {at: floats(len(lengths), steps, count * FEATURES, seed=at) for at, count in enumerate(heads)}
    if room is not None:
        inputs |= {at: floats(len(lengths), SHARED, room, FEATURES, seed=at) for at in (3, 4)}
    inputs |= {5: ints(*lengths) - 1, 6: np.array(max(lengths), np.int32)} | (more or {})
    return node_model("GroupQueryAttention", inputs, outputs, num_heads=HEADS, kv_num_heads=SHARED, **attributes)


def tables(first, pairs=FEATURES // 2):
    return {first: np.cos(3 * floats(12, pairs)), first + 1: np.sin(3 * floats(12, pairs))}


def rotary(x, positions, pairs=FEATURES // 2, **attributes):
    return node_model("RotaryEmbedding", {0: x, 1: np.array(positions), **tables(2, pairs)}, **attributes)


def linear(rule, heads, steps=5):
    inputs = {at: floats(BATCH, steps, count * 4, seed=at) for at, count in enumerate([heads, SHARED, SHARED])}
    inputs[3] = floats(BATCH, SHARED, 4, 4)
    if "gated" in rule:
        inputs[4] = -abs(floats(BATCH, steps, SHARED))
    if "delta" in rule:
        inputs[5] = abs(floats(BATCH, steps, 1))
    return node_model("LinearAttention", inputs, 2, q_num_heads=heads, kv_num_heads=SHARED, update_rule=rule)


PAST = {position: floats(BATCH, HEADS, 2, FEATURES, seed=position) for position in (6, 7)}
CROSS = {position: floats(BATCH, HEADS, 5, FEATURES, seed=position) for position in (1, 2)}
NO_KEYS = {position: floats(BATCH, 0, SHARED * FEATURES) for position in (1, 2)}
BIAS = {3: floats(3 * WIDTH)}
CASES = {
    **{f"projection, mask of {name}": projecting({} if mask is None else {3: mask}) for name, mask in MASKS.items()},
    "projection, all padding": projecting({3: ints(0, 2)}, mask_filter_value=-20.0),
    "projection, past": projecting({4: floats(2, BATCH, HEADS, 2, FEATURES)}, 2, unidirectional=1),
    "projection, uneven": projecting({5: floats(1, HEADS, 3, 3)}, qkv_hidden_sizes=[8, 8, 12], scale=0.3),
    **{f"multi-head, mask of {name}": multi_head({4: MASKS[name], **BIAS}) for name in ("ends", "keys", "pairs")},
    "multi-head, past": multi_head(PAST | BIAS, 3, unidirectional=1),
    "multi-head, scores": multi_head(PAST | {5: floats(BATCH, 1, 3, 5)}, 4),
    "multi-head, causal padding": multi_head({4: ints([0, 1, 1], [0, 0, 1])}, unidirectional=1),
    "projection, causal padding": projecting(
        {3: ints([0, 1, 1], [0, 0, 1])}, unidirectional=1, mask_filter_value=-30.0
    ),
    "multi-head, cached": multi_head(CROSS | BIAS),
    "multi-head, cross": multi_head({1: floats(BATCH, 5, WIDTH), 2: floats(BATCH, 5, 8)}, scale=0.1),
    "grouped, no past": grouped(4, None, [4, 4]),
    "grouped, empty past": grouped(4, 0, [4, 4], tables(7), do_rotary=1, packed=True),
    "grouped, padded prompt": grouped(4, 0, [4, 2]),
    "grouped, prompt into a buffer": grouped(3, 8, [3, 3]),
    "grouped, step": grouped(1, 5, [6, 6], tables(7), do_rotary=1, rotary_interleaved=1),
    "grouped, ragged step": grouped(1, 5, [6, 3], tables(7), do_rotary=1),
    "grouped, step in a buffer": grouped(1, 8, [4, 5], {10: floats(1, HEADS, 1, 5)}, softcap=0.5),
    "grouped, later prompt": grouped(3, 4, [7], tables(7), do_rotary=1, local_window_size=2),
    "grouped, positions": grouped(1, 4, [5, 5], tables(7) | {9: np.array([[7], [2]])}, do_rotary=1),
    "grouped, prompt's positions": grouped(
        3, 0, [3, 3], tables(7) | {9: np.array([[4, 9, 1], [0, 1, 2]])}, do_rotary=1
    ),
    "grouped, sinks": grouped(3, 0, [3, 3], {11: floats(HEADS)}, scale=0.7),
    "grouped, smooth": grouped(3, 0, [3, 3], smooth_softmax=1),
    "grouped, both ways": grouped(3, 0, [3, 2], causal=0),
    "grouped, shared cache": grouped(1, 5, [5, 5], NO_KEYS | tables(7), do_rotary=1),
    "grouped, scores": grouped(1, 4, [5, 3], outputs=4, qk_output=1),
    "grouped, weights": grouped(3, 2, [5], {11: floats(HEADS)}, outputs=4, qk_output=2),
    "rotary, offset": rotary(floats(BATCH, 3, WIDTH), [4]),
    "rotary, heads": rotary(floats(BATCH, HEADS, 2, FEATURES), [[3, 1], [0, 11]], interleaved=1),
    "rotary, in part": rotary(floats(BATCH, 1, WIDTH), [[3], [5]], 3, num_heads=HEADS, rotary_embedding_dim=6),
    **{f"linear, {rule}": linear(rule, HEADS) for rule in ("linear", "gated", "delta", "gated_delta")},
    "linear, one query head": linear("gated", 1, steps=1),
    "convolution": node_model(
        "CausalConvWithState",
        {0: floats(BATCH, 3, 2), 1: floats(3, 1, 4), 2: floats(3), 3: floats(BATCH, 3, 3)},
        2,
        activation="silu",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_ops_agree(name):
    assert_agree(*CASES[name])


def test_packed_operands_are_the_separate_ones():
    model, feed = multi_head({})
    [expected] = run(model, feed)
    parts = [x.reshape(BATCH, 3, HEADS, FEATURES) for x in feed.values()]
    for inputs in ({0: np.stack(parts, 3)}, {0: feed["x0"], 1: np.stack(parts[1:], 3)}):
        [own] = run(*node_model("MultiHeadAttention", inputs, num_heads=HEADS))
        np.testing.assert_allclose(own, expected, rtol=0, atol=1e-6)


def test_queries_and_keys_are_normalised_before_they_turn():
    gains = {14: floats(FEATURES), 15: floats(FEATURES, seed=1)}
    model, feed = grouped(3, 0, [3], tables(7), do_rotary=1)
    for name, gain in zip(("x0", "x1"), gains.values(), strict=True):
        x = feed[name].reshape(1, 3, -1, FEATURES)
        feed[name] = (x * gain / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)).reshape(1, 3, -1)
    for own, expected in zip(run(*grouped(3, 0, [3], tables(7) | gains, do_rotary=1)), run(model, feed), strict=True):
        np.testing.assert_allclose(own, expected, rtol=0, atol=1e-5)


REFUSALS = {
    "do_rotary": projecting({}, do_rotary=1),
    "a mask of": projecting({3: np.ones((BATCH, 1, 3, 3), np.int32)}),
    "more new keys": multi_head(CROSS, unidirectional=1),
    "must come together": multi_head({6: PAST[6]}),
    "past_sequence_length": multi_head(PAST | {8: ints(1)}),
    "sliding_window_cache": grouped(1, 4, [5], sliding_window_cache=1),
    "total_sequence_length": grouped(1, 4, [9]),
    "seqlens_k": grouped(1, 4, [5], {5: ints(7)}),
    "a position": rotary(floats(BATCH, 3, WIDTH), [10]),
    "for 0 heads": node_model("Attention", dict.fromkeys(range(3), floats(1, 2, 4)), domain="", q_num_heads=0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_misuse_is_named(message):
    with pytest.raises(Exception, match=message):
        run(*REFUSALS[message])
