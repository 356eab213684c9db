//! Gather and scatter: projections with loaded indices.

use einloom_core::{DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Program, scatter_carrier};

use super::Lowering;
use crate::assignment::Composer;
use crate::{Access, ArrayId, Index, LoopKind, NodeId};

impl Lowering {
    pub(super) fn gather(
        &mut self,
        source: ArrayId,
        starts: &[ArrayId],
        axes: &[usize],
        sizes: &Shape,
        result: ArrayId,
    ) {
        self.map(result, |this, composer, indices| {
            let (batch, window) = indices.split_at(indices.len() - sizes.rank());
            let mut cell = window.to_vec();
            for (&axis, &starts) in axes.iter().zip(starts) {
                let start = this.start(composer, starts, batch);
                cell[axis] =
                    composer.clamped(start, (this.ty(source).shape[axis] - sizes[axis]) as i64) + window[axis].clone();
            }
            this.load(composer, source, &cell)
        });
    }

    pub(super) fn scatter(&mut self, operands: &[ArrayId], axes: &[usize], combiner: &Program, results: &[ArrayId]) {
        let (sources, rest) = operands.split_at(results.len());
        let (starts, updates) = rest.split_at(axes.len());
        if let Some((function, dtype)) = scatter_carrier(combiner, self.ty(sources[0]), self.ty(updates[0]))
            && let dtype = self.routine.processor.at_most(dtype)
            && dtype != self.ty(results[0]).dtype
        {
            let [source, update, sums] =
                [sources[0], updates[0], results[0]].map(|x| self.temporary(self.ty(x).with_dtype(dtype)));
            self.convert(sources[0], source);
            self.convert(updates[0], update);
            self.scatter(&[&[source], starts, &[update]].concat(), axes, &Program::combiner(function, dtype), &[sums]);
            return self.convert(sums, results[0]);
        }
        sources.iter().zip(results).for_each(|(&source, &result)| self.initialize(source, result));

        let (shape, given) = (self.ty(results[0]).shape.clone(), self.ty(updates[0]).shape.clone());
        let (batch_extents, sizes) = given.split_at(given.rank() - shape.rank());
        let mut composer = Composer::default();
        let batch = composer.counters(batch_extents, LoopKind::Ordered);
        let several = !composer.loops().is_empty();
        let window: Vec<Index> = (0..shape.rank())
            .map(|axis| {
                let overlaps = several && axes.contains(&axis) && sizes[axis] < shape[axis];
                composer.counter(sizes[axis], if overlaps { LoopKind::Ordered } else { LoopKind::Independent })
            })
            .collect();

        // A window that does not fit is clamped like a gather's, and writes back what was there.
        let (mut cell, mut fits) = (window.clone(), composer.constant(Scalar::new(true)));
        for (&axis, &starts) in axes.iter().zip(starts) {
            let (start, limit) = (self.start(&mut composer, starts, &batch), (shape[axis] - sizes[axis]) as i64);
            cell[axis] = composer.clamped(start, limit) + window[axis].clone();
            let dtype = composer.dtype(start);
            let last = Scalar::highest(dtype).to_integer().min(limit.into());
            for (comparison, bound) in [(Comparison::Ge, 0), (Comparison::Le, last)] {
                let bound = composer.constant(Scalar::from_integer(dtype, bound));
                let holds = composer.compare(comparison, start, bound);
                fits = composer.binary(Binary::And, fits, holds);
            }
        }
        let point = [batch, window].concat();
        let old: Vec<NodeId> = results.iter().map(|&result| self.load(&mut composer, result, &cell)).collect();
        let new: Vec<NodeId> = updates.iter().map(|&update| self.load(&mut composer, update, &point)).collect();
        let combined = composer.call(combiner, &[&old[..], &new].concat());
        for ((&result, old), combined) in results.iter().zip(old).zip(combined) {
            let value = composer.select(fits, combined, old);
            composer.write(Access::new(result, cell.clone()), value);
        }
        self.push(composer.finish());
    }

    pub(super) fn convert(&mut self, source: ArrayId, target: ArrayId) {
        self.map(target, |this, composer, indices| {
            let value = this.load(composer, source, indices);
            composer.convert(value, this.ty(target).dtype)
        });
    }

    fn start(&self, composer: &mut Composer, starts: ArrayId, batch: &[Index]) -> NodeId {
        let start = self.load(composer, starts, batch);
        if composer.dtype(start) != DType::U64 {
            return start;
        }
        // Indices are signed, so the top bit must not read as a minus.
        let greatest = composer.constant(Scalar::new(i64::MAX as u64));
        composer.binary(Binary::Min, start, greatest)
    }
}
