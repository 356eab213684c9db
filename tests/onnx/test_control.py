"""Branches and loops against ONNX Runtime, each on several feeds of one session."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest

from einloom.onnx import InferenceSession

HEADER = '<ir_version: 10, opset_import: ["": 21]>\n'
ROWS = np.arange(12, dtype=np.float32).reshape(3, 4)

CASES = {
    "a counted loop that breaks": (
        """g (int64 n, float x) => (float y) {
            y = Loop(n, , x) <body = b (int64 i, bool c, float v) => (bool on, float w) {
                w = Add(v, v)  limit = Constant<value_float = 20.0>()  on = Less(w, limit) }> }""",
        [{"n": np.array(turns), "x": np.array(3, np.float32)} for turns in (10, 1, 0)],
    ),
    "rows of any count, with a turn that has an axis": (
        """g (int64 n, float[N, 4] x) => (float[N, 1, 4] y) <bool yes = {1}> {
            y = Loop(n, yes) <body = b (int64[1] i, bool c) => (bool on, float[1, 4] row) {
                on = Identity(c)  row = Gather(x, i) }> }""",
        [{"n": np.array(count), "x": ROWS[:count]} for count in (3, 0, 1)],
    ),
    "an inner loop that would not end, in one that does not start": (
        """g (int64 n) => (int64 y) <int64 zero = {0}, int64 one = {1}, bool yes = {1}> {
            starts = Greater(n, zero)
            y = Loop(, starts, n) <body = outer (int64 i, bool c, int64 m) => (bool on, int64 last) {
                last = Loop(, yes, m) <body = inner (int64 j, bool d, int64 k) => (bool more, int64 less) {
                    less = Sub(k, one)  done = Equal(less, zero)  more = Not(done) }>
                on = Greater(last, zero) }> }""",
        [{"n": np.array(count)} for count in (0, 3)],
    ),
    "a scan whose slices decide shapes": (
        """g (float[4] x, int64[N, 1] ends) => (float[N] y) <int64[1] start = {0}> {
            y = Scan(ends) <num_scan_inputs = 1, body = b (int64[1] end) => (float sum) {
                part = Slice(x, start, end)  sum = ReduceSum<keepdims = 0>(part) }> }""",
        [{"x": ROWS[1], "ends": np.array(ends)} for ends in ([[1], [3]], [[4], [0]])],
    ),
    "branches of different shapes, of which one sifts": (
        """g (float[4] x) => (int64[R, N] y) <float limit = {10.0}> {
            sum = ReduceSum<keepdims = 0>(x)  small = Less(sum, limit)
            y = If(small) <then_branch = t () => (int64[1, N] at) { at = NonZero(x) },
                else_branch = e () => (int64[2, 1] z) { z = Constant<value = int64[2, 1] {7, 8}>() }> }""",
        [{"x": ROWS[row]} for row in (0, 1, 0)],
    ),
}


@pytest.mark.parametrize(("text", "feeds"), CASES.values(), ids=CASES)
def test_control(text, feeds):
    contents = onnx.parser.parse_model(HEADER + text).SerializeToString()
    own, theirs = InferenceSession(contents), onnxruntime.InferenceSession(contents)
    for feed in feeds:
        np.testing.assert_array_equal(own.run(None, feed)[0], theirs.run(None, feed)[0], strict=True)
