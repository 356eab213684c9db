//! Batched gathers and scatters. Where examples share their starts, each window spans them all; where they do not,
//! the example's number is one more start.

use einloom_core::{Axes, Shape};

use super::{Batch, Value, any_mapped, arrays, shifted};
use crate::expression::Expr;
use crate::regions::stacked;
use crate::{Op, Region};

impl<'e> Batch<'e> {
    pub(super) fn gather(self, axes: &Axes, sizes: &Shape, x: Value<'e>, starts: &[Value<'e>]) -> Expr<'e> {
        if !x.mapped {
            return x.array.apply(Op::Gather { axes: axes.clone(), sizes: sizes.clone() }, &self.all(starts));
        }
        if !any_mapped(starts) {
            let gather = Op::Gather { axes: shifted(axes), sizes: stacked(self.size, sizes) };
            let windows = x.array.apply(gather, &arrays(starts));
            return windows.move_axis(windows.shape().rank() - 1 - sizes.rank(), 0);
        }
        let (axes, starts) = self.numbered(axes, starts);
        let windows = x.array.apply(Op::Gather { axes, sizes: stacked(1, sizes) }, &starts);
        windows.reshape([&starts[0].shape()[..], sizes].concat())
    }

    pub(super) fn scatter(self, axes: &Axes, combiner: &Region, operands: &[Value<'e>]) -> Vec<Expr<'e>> {
        let (targets, rest) = operands.split_at(combiner.outputs().len());
        let (starts, updates) = rest.split_at(axes.len());
        let (targets, mut updates) = (self.all(targets), self.all(updates));
        let shape = updates[0].shape();
        let (places, sizes) = shape.split_at(shape.rank() + 1 - targets[0].shape().rank());
        let (axes, starts) = if any_mapped(starts) {
            updates.iter_mut().for_each(|update| *update = update.reshape([places, &[1], sizes].concat()));
            self.numbered(axes, starts)
        } else {
            updates.iter_mut().for_each(|update| *update = update.move_axis(0, places.len() - 1));
            (shifted(axes), arrays(starts))
        };
        self.emitter.apply_many(Op::Scatter { axes, combiner: combiner.clone() }, &[targets, starts, updates].concat())
    }

    /// The axes and starts, after those that choose the example.
    fn numbered(self, axes: &Axes, starts: &[Value<'e>]) -> (Axes, Vec<Expr<'e>>) {
        let (mut axes, mut starts) = (shifted(axes), self.all(starts));
        axes.insert(0, 0);
        starts.insert(0, self.emitter.indices(&starts[0].shape(), 0));
        (axes, starts)
    }
}
