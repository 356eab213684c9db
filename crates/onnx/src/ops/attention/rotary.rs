//! Rotary positions, from tables of cosines and sines.

use einloom::{DType, Tensor};

use super::{merge_heads, refuse_any, split_heads};
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::{wide, widely};

/// How far each pair of features turns. The cosines and sines are `(batch, steps, pairs)`.
pub(super) struct Angles {
    tables: [Tensor; 2],
    /// Whether a pair is two neighbours, rather than one from each half.
    is_interleaved: bool,
}

impl Angles {
    /// The rows of `tables` at `positions` of `(batch, steps)`.
    pub fn at(positions: &Tensor, tables: [&Tensor; 2], is_interleaved: bool) -> Angles {
        let rows = |table: &Tensor| {
            require!(
                table.rank() == 2 && table.size(0) > 0,
                "a table must be (positions, pairs), not {}",
                table.shape()
            );
            table.take(&positions.within("a position", 0..=table.size(0) as i64 - 1).clamped(), 0)
        };
        Angles { tables: tables.map(rows), is_interleaved }
    }

    /// Turns the first features of `x`, of `(batch, heads, steps, features)`, and leaves any others.
    pub fn turn(&self, x: &Tensor) -> Tensor {
        let ([cos, sin], pairs) = (self.tables.each_ref().map(|it| wide(it).unsqueeze(1)), self.tables[0].size(-1));
        let suits = |table: &Tensor| table.rank() == 4 && table.size(2) == x.size(2) && 2 * pairs <= x.size(3);
        require!(suits(&cos) && suits(&sin), "angles of {} do not suit heads of {}", self.tables[0].shape(), x.shape());
        let (split, axis) = if self.is_interleaved { ([pairs, 2], -1) } else { ([2, pairs], -2) };
        let turned = widely(&x.narrow(3, 0, 2 * pairs), |x| {
            let [a, b] = x.reshape([&x.shape()[..3], &split].concat()).chunk(axis).map(|half| half.squeeze(axis));
            Tensor::stack(&[&a * &cos - &b * &sin, b * cos + a * sin], axis).reshape(x.shape())
        });
        if turned.has_same_shape(x) {
            turned
        } else {
            Tensor::concatenate([&turned, &x.slice(3, 2 * pairs as isize..)], 3)
        }
    }
}

pub(super) fn standard(call: &Call) -> Tensor {
    let ([_, cos, sin], is_interleaved) = (call.inputs(), call.or("interleaved", false));
    let angles = match call.optional(3) {
        Some(positions) => Angles::at(positions, [cos, sin], is_interleaved),
        None => Angles { tables: [cos.clone(), sin.clone()], is_interleaved },
    };
    embed(call, &angles, call.or("num_heads", 0))
}

/// ONNX Runtime's form, in which a lone position is that of the first step.
pub(super) fn by_positions(call: &Call) -> Tensor {
    refuse_any(call, &[], &["is_packed_batching"]);
    require!(call.or("scale", 1.0) == 1.0, "`scale` is not supported");
    let [x, positions, cos, sin] = call.inputs();
    let positions = match positions.rank() {
        0 | 1 => positions.reshape([1, 1]) + Tensor::arange(x.size(-2), DType::I64),
        _ => positions.clone(),
    };
    let heads = call.get("num_heads").filter(|&heads| heads > 0).unwrap_or(x.size(-1) / (2 * cos.size(-1)).max(1));
    embed(call, &Angles::at(&positions, [cos, sin], call.or("interleaved", false)), heads)
}

/// The first input, turned. With three axes, it holds so many `heads` side by side.
fn embed(call: &Call, angles: &Angles, heads: usize) -> Tensor {
    let turned = |x: &Tensor| {
        let (given, pairs) = (call.get("rotary_embedding_dim").filter(|&count| count > 0), angles.tables[0].size(-1));
        let features = given.unwrap_or(x.size(3));
        require!(features == 2 * pairs, "tables for {pairs} pairs cannot turn {features} features");
        angles.turn(x)
    };
    let x = call.input(0);
    if x.rank() == 4 { turned(x) } else { merge_heads(&turned(&split_heads(x, heads))) }
}
