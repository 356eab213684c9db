//! Batched contractions and convolutions, each of which is one larger one.

use super::{Batch, Value};
use crate::expression::Expr;
use crate::regions::stacked;
use crate::{Convolution, Dot, Op};

impl<'e> Batch<'e> {
    /// The examples are a batch axis if both operands have them, and else a free axis.
    pub(super) fn dot(self, dot: &Dot, x: Value<'e>, y: Value<'e>) -> Expr<'e> {
        let mut dot = dot.clone();
        for (left, right) in dot.batch.iter_mut().chain(&mut dot.contracted) {
            *left += usize::from(x.mapped);
            *right += usize::from(y.mapped);
        }
        let examples = match (x.mapped, y.mapped) {
            (true, true) => {
                dot.batch.insert(0, (0, 0));
                0
            }
            (true, false) => dot.batch.len(),
            (false, _) => x.array.shape().rank() - dot.contracted.len(),
        };
        x.array.apply(Op::Dot(dot), &[y.array]).move_axis(examples, 0)
    }

    /// The examples are more images, more filters in each group, or more groups.
    pub(super) fn convolution(self, how: &Convolution, x: Value<'e>, filter: Value<'e>) -> Expr<'e> {
        let groups = how.groups;
        let convolve =
            |x: Expr<'e>, filter, groups| x.apply(Op::Convolution(Convolution { groups, ..how.clone() }), &[filter]);
        match (x, filter) {
            (_, Value { mapped: false, array: filter }) => {
                cut(convolve(join(x.array, 0), filter, groups), 0, self.size)
            }
            (Value { mapped: false, array: x }, _) => {
                let filters = join(join(cut(filter.array, 1, groups).move_axis(0, 1), 0), 0);
                let by_group = cut(cut(convolve(x, filters, groups), 1, groups), 2, self.size);
                join(by_group.move_axis(2, 0), 2)
            }
            _ => {
                let features = join(x.array.move_axis(0, 1), 1);
                cut(convolve(features, join(filter.array, 0), self.size * groups), 1, self.size).move_axis(1, 0)
            }
        }
    }
}

/// Makes one axis of `axis` and the next.
fn join(array: Expr<'_>, axis: usize) -> Expr<'_> {
    let shape = array.shape();
    array.reshape([&shape[..axis], &stacked(shape[axis] * shape[axis + 1], &shape[axis + 2..])].concat())
}

/// Makes two axes of `axis`, the first of them with `runs` elements.
fn cut(array: Expr<'_>, axis: usize, runs: usize) -> Expr<'_> {
    let shape = array.shape();
    array.reshape([&shape[..axis], &[runs, shape[axis] / runs], &shape[axis + 1..]].concat())
}
