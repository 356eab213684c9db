//! The batching rule of each primitive. Most are the same op, with its axes shifted.

use einloom_core::{Axes, DType};

use super::{Batch, Value, any_mapped, arrays, marks, shifted};
use crate::expression::Expr;
use crate::marks::{marked, merged, not};
use crate::regions::stacked;
use crate::{Collective, Direction, Op, Pattern, WindowAxis};

impl<'e> Batch<'e> {
    /// The results, all mapped, of an op with a mapped operand. There is at least one example.
    pub(super) fn primitive(self, op: &Op, operands: &[Value<'e>]) -> Vec<Expr<'e>> {
        match op {
            Op::Gather { axes, sizes } => return vec![self.gather(axes, sizes, operands[0], &operands[1..])],
            Op::Scatter { axes, combiner } => return self.scatter(axes, combiner, operands),
            Op::Collective(op) => return vec![collective(op, operands[0].array)],
            Op::Dot(dot) => return vec![self.dot(dot, operands[0], operands[1])],
            // Several matrices each take a run of the rows, which more rows would shift.
            Op::BlockDot(_) if !any_mapped(&operands[1..]) && operands[1].array.shape().rank() == 4 => {
                return vec![more_rows(op, &arrays(operands))];
            }
            Op::Convolution(how) => return vec![self.convolution(how, operands[0], operands[1])],
            _ => {}
        }
        let (whole, scalars) = operands.split_at(operands.len() - scalar_count(op, operands.len()));
        match self.with_first_axis(op) {
            Some(op) if !any_mapped(scalars) => {
                self.emitter.apply_many(op, &[self.all(whole), arrays(scalars)].concat())
            }
            Some(pad @ Op::Pad { .. }) => vec![self.pad_with_each(pad, self.each(whole[0]), scalars[0].array)],
            _ => self.one_by_one(op, operands),
        }
    }

    /// The op that does the same to each slice along a new first axis.
    fn with_first_axis(self, op: &Op) -> Option<Op> {
        fn after<T: Copy>(first: T, rest: &[T]) -> Axes<T> {
            std::iter::once(first).chain(rest.iter().copied()).collect()
        }
        let mut op = op.clone();
        match &mut op {
            op if op.is_elementwise() => {}
            Op::Check(_) => {}
            // These work on the last axes.
            Op::Bitcast(_) | Op::Fft { .. } | Op::Factor(_) | Op::TriangularSolve { .. } => {}
            Op::Broadcast { shape, axes } => (*shape, *axes) = (stacked(self.size, shape), after(0, &shifted(axes))),
            Op::Reshape(shape) => *shape = stacked(self.size, shape),
            Op::Transpose(permutation) => *permutation = after(0, &shifted(permutation)),
            Op::Reverse(axes) | Op::Reduce { axes, .. } => *axes = shifted(axes),
            Op::Slice { start, limit, stride } => {
                (*start, *limit, *stride) = (after(0, start), after(self.size, limit), after(1, stride));
            }
            Op::Pad { low, high, interior } => {
                (*low, *high, *interior) = (after(0, low), after(0, high), after(0, interior));
            }
            Op::Concatenate(axis) | Op::Cumulative { axis, .. } | Op::Sort { axis, .. } => *axis += 1,
            Op::ReduceWindow { window, .. }
            | Op::SelectAndGather { window, .. }
            | Op::SelectAndScatter { window, .. } => {
                window.insert(0, WindowAxis::UNIT);
            }
            _ => return None,
        }
        Some(op)
    }

    /// Pads each example with a value of its own.
    fn pad_with_each(self, pad: Op, x: Expr<'e>, values: Expr<'e>) -> Expr<'e> {
        let with_zeros = |x: Expr<'e>| x.apply(pad.clone(), &[x.scalar(0.0)]);
        let inside = with_zeros(self.emitter.full(&x.ty().with_dtype(DType::Bool), 1.0));
        inside.select(with_zeros(x), values.spread(&inside.shape(), &[0]))
    }

    /// A loop over the examples, which serves for any op: a user's routine, or a fold whose initial value is mapped.
    fn one_by_one(self, op: &Op, operands: &[Value<'e>]) -> Vec<Expr<'e>> {
        let (arrays, mapped) = (arrays(operands), marks(operands));
        let (shared, sequences) = (marked(&arrays, &not(&mapped)), marked(&arrays, &mapped));
        self.emitter.scan(self.size, Direction::Forward, [&shared, &[], &sequences], |emitter, [shared, _, rows]| {
            emitter.apply_many(op.clone(), &merged(&mapped, rows.to_vec(), shared.to_vec()))
        })
    }
}

/// An op that treats each row of its first operand alike, on the rows of all the examples.
fn more_rows<'e>(op: &Op, operands: &[Expr<'e>]) -> Expr<'e> {
    let shape = operands[0].shape();
    let (rows, rest) = shape.split_at(2);
    let result = operands[0].reshape([&[rows[0] * rows[1]], rest].concat()).apply(op.clone(), &operands[1..]);
    result.reshape([rows, &result.shape()[1..]].concat())
}

/// One collective for all the examples, whose axis steps behind that of the ranks meanwhile.
fn collective<'e>(collective: &Collective, x: Expr<'e>) -> Expr<'e> {
    let takes_slices = matches!(collective.pattern, Pattern::ReduceScatter(_) | Pattern::AllToAll);
    let gives_slices = matches!(collective.pattern, Pattern::AllGather | Pattern::AllToAll);
    let y = x.move_axis(0, takes_slices.into()).apply(Op::Collective(collective.clone()), &[]);
    y.move_axis(gives_slices.into(), 0)
}

/// How many of an op's last operands must stay scalars.
fn scalar_count(op: &Op, operands: usize) -> usize {
    match op {
        Op::Pad { .. } | Op::SelectAndScatter { .. } => 1,
        Op::Reduce { .. } | Op::ReduceWindow { .. } | Op::Cumulative { .. } => operands / 2,
        _ => 0,
    }
}
