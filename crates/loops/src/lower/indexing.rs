//! Gather and scatter: projections with loaded indices.

use einloom_core::{DType, Scalar, Shape};
use einloom_graph::rewrite::Interval;
use einloom_graph::{Binary, Comparison, Program, scatter_carrier};

use super::Lowering;
use super::accumulators::{identity, step};
use crate::assignment::Composer;
use crate::{Access, ArrayId, Index, LoopKind, NodeId};

/// Private tables pay only with so many updates for each cell.
const UPDATES_PER_CELL: usize = 8;
/// Or so many, where they go one at a time.
const SCALARS_PER_CELL: usize = 3;
/// The fewest updates that are worth a table, and the most tables.
const MIN_UPDATES: usize = 1 << 14;
const MAX_TABLES: usize = 64;
/// Tables lie this far apart, so that no two cores write to one line of cache, or to a pair that is fetched together.
const GAP_BYTES: usize = 128;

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
        let (source, rest, result) = (operands[0], &operands[results.len()..], results[0]);
        let Some((function, dtype)) = scatter_carrier(combiner, self.ty(source), self.ty(rest[axes.len()])) else {
            return self.scatter_plainly(operands, axes, combiner, results);
        };
        let dtype = self.routine.processor.at_most(dtype);
        let Some(doubt) = (dtype == DType::F64).then(|| self.crowding(rest, axes, result)).flatten() else {
            return self.scatter_in(dtype, operands, axes, function, result);
        };
        let (sums, shape) = (self.temporary(self.ty(result).with_dtype(dtype)), self.ty(result).shape.clone());
        self.expose(&[sums]);
        self.in_case_of(doubt, |this| {
            this.convert(source, sums);
            this.update(&[sums], None, rest, axes, shape, &Program::combiner(function, dtype));
        });
        self.scatter_in(self.ty(result).dtype.accumulator(), operands, axes, function, result);
        self.in_case_of(doubt, |this| this.convert(sums, result));
    }

    /// A scatter that is carried in `dtype`.
    fn scatter_in(&mut self, dtype: DType, operands: &[ArrayId], axes: &[usize], function: Binary, result: ArrayId) {
        let combiner = Program::combiner(function, dtype);
        if dtype == self.ty(result).dtype {
            return self.scatter_plainly(operands, axes, &combiner, &[result]);
        }
        let [source, sums] = [(); 2].map(|()| self.temporary(self.ty(result).with_dtype(dtype)));
        self.convert(operands[0], source);
        self.scatter_plainly(&[&[source], &operands[1..]].concat(), axes, &combiner, &[sums]);
        self.convert(sums, result);
    }

    fn scatter_plainly(&mut self, operands: &[ArrayId], axes: &[usize], combiner: &Program, results: &[ArrayId]) {
        let (sources, rest) = operands.split_at(results.len());
        let updates = &rest[axes.len()..];
        let is_shared = self.batch_axes_apart(rest, axes, &self.ty(results[0]).shape).contains(&true);
        if let Some((function, count)) = self.private_tables(combiner, results[0], updates[0]).filter(|_| !is_shared) {
            let tables = self.blank_tables(function, results[0], count);
            self.update(&[tables], Some(count), rest, axes, self.ty(results[0]).shape.clone(), combiner);
            return self.fold_tables(function, sources[0], tables, results[0]);
        }
        sources.iter().zip(results).for_each(|(&source, &result)| self.initialize(source, result));
        self.update(results, None, rest, axes, self.ty(results[0]).shape.clone(), combiner);
    }

    /// For each axis of the batch, whether it is itself the start along some axis, so that its windows never meet. That is
    /// how a mapped scatter looks.
    fn batch_axes_apart(&self, starts_and_updates: &[ArrayId], axes: &[usize], shape: &Shape) -> Vec<bool> {
        let given = &self.ty(starts_and_updates[axes.len()]).shape;
        let ((batch, sizes), mut probe) = (given.split_at(given.rank() - shape.rank()), Composer::default());
        let counters = probe.counters(batch, LoopKind::Independent);
        let narrow = axes.iter().zip(starts_and_updates).filter(|(axis, _)| sizes[**axis] == 1);
        let starts = Vec::from_iter(narrow.map(|(&axis, &starts)| {
            let start = self.start(&mut probe, starts, &counters);
            probe.clamped(start, (shape[axis] - 1) as i64)
        }));
        counters.iter().map(|counter| counter.as_constant().is_none() && starts.contains(counter)).collect()
    }

    /// The function of a scatter and a number of tables, if cores should each take a run of its updates into one of their own.
    fn private_tables(&self, combiner: &Program, result: ArrayId, updates: ArrayId) -> Option<(Binary, usize)> {
        let (ty, given) = (self.ty(result), &self.ty(updates).shape);
        let function = combiner.as_binary().filter(|function| function.neutral(ty.dtype).is_some())?;
        // A part of a product may overflow where the whole does not.
        let is_barred = function == Binary::Mul && ty.dtype.is_float() || ty.shape.rank() == 0;
        let outermost = *given[..given.rank() - ty.shape.rank()].iter().find(|&&extent| extent > 1)?;
        // Each table takes its share of the updates, and adds its cells to be filled and read. The root makes that least.
        let is_scalar = given[given.rank() - ty.shape.rank()..].iter().all(|&extent| extent == 1);
        let least = if is_scalar { SCALARS_PER_CELL } else { UPDATES_PER_CELL };
        let density = given.numel().checked_div(ty.shape.numel()).filter(|&density| density >= least)?;
        let worth = density.isqrt().max(2).min(given.numel() / MIN_UPDATES);
        let count = 1 << worth.min(outermost).min(MAX_TABLES).checked_ilog2()?;
        (self.routine.processor.is_cpu() && !is_barred && count > 1).then_some((function, count))
    }

    /// So many arrays like `result`, stacked, that hold the identity of `function`.
    fn blank_tables(&mut self, function: Binary, result: ArrayId, count: usize) -> ArrayId {
        let ty = self.ty(result).clone();
        let rows = ty.shape[0] + GAP_BYTES.div_ceil(ty.bytes() / ty.shape[0]);
        let tables = self.temporary(ty.with_shape(Shape::from_iter([&[count, rows], &ty.shape[1..]].concat())));
        let blank = self.scalar(identity(function, ty.dtype).expect("only such functions get tables"));
        self.expose(&[tables]);
        self.prefill(tables, blank);
        tables
    }

    /// Combines `source` with one table after another.
    fn fold_tables(&mut self, function: Binary, source: ArrayId, tables: ArrayId, result: ArrayId) {
        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(result).shape, LoopKind::Independent);
        let table = composer.counter(self.ty(tables).shape[0], LoopKind::Reduction);
        let first = self.load(&mut composer, source, &cell);
        let part = self.load(&mut composer, tables, &[&[table], &cell[..]].concat());
        let total = step(&mut composer, &[first], |composer, old| vec![composer.binary(function, old[0], part)]);
        self.finish(composer, &[result], cell, total.last);
    }

    /// Combines windows into `targets` of `shape`, in order. If those are stacks of `tables`, each table takes its own run of them.
    fn update(
        &mut self,
        targets: &[ArrayId],
        tables: Option<usize>,
        starts_and_updates: &[ArrayId],
        axes: &[usize],
        shape: Shape,
        combiner: &Program,
    ) {
        let (starts, updates) = starts_and_updates.split_at(axes.len());
        let given = self.ty(updates[0]).shape.clone();
        let (batch_extents, sizes) = given.split_at(given.rank() - shape.rank());
        let mut composer = Composer::default();
        let table = tables.map(|count| composer.counter(count, LoopKind::Independent));
        let (mut uncut, mut batch) = (table.clone().zip(tables), Vec::new());
        for (&extent, is_apart) in batch_extents.iter().zip(self.batch_axes_apart(starts_and_updates, axes, &shape)) {
            let (table, count) = uncut.take_if(|_| extent > 1).unwrap_or((Index::default(), 1));
            let run = extent.div_ceil(count);
            let kind = if is_apart { LoopKind::Independent } else { LoopKind::Ordered };
            let position = table * run as i64 + composer.counter(run, kind);
            if count > 1 {
                composer.guard(-position.clone() + (extent as i64 - 1));
            }
            batch.push(position);
        }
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
            if Interval::within(dtype, &(0..=limit)).contains(self.interval(starts)) {
                continue;
            }
            let last = Scalar::highest(dtype).to_integer().min(limit.into());
            for (comparison, bound) in [(Comparison::Ge, 0), (Comparison::Le, last)] {
                let bound = composer.constant(Scalar::from_integer(dtype, bound));
                let holds = composer.compare(comparison, start, bound);
                fits = composer.binary(Binary::And, fits, holds);
            }
        }
        let (point, cell) = ([batch, window].concat(), Vec::from_iter(table.into_iter().chain(cell)));
        let (old, new) = (self.loads(&mut composer, targets, &cell), self.loads(&mut composer, updates, &point));
        let new = Vec::from_iter(new.into_iter().zip(&old).map(|(x, &old)| composer.convert(x, composer.dtype(old))));
        let values = match combiner.as_binary().and_then(|function| identity(function, composer.dtype(new[0]))) {
            // This leaves the least to do between loading a cell and storing it.
            Some(identity) => {
                let identity = composer.constant(identity);
                let new = composer.select(fits, new[0], identity);
                composer.call(combiner, &[old[0], new])
            }
            None => {
                let combined = composer.call(combiner, &[&old[..], &new].concat());
                combined.into_iter().zip(old).map(|(combined, old)| composer.select(fits, combined, old)).collect()
            }
        };
        for (&target, value) in targets.iter().zip(values) {
            composer.write(Access::new(target, cell.clone()), value);
        }
        self.push(composer.finish());
    }

    pub(super) fn convert(&mut self, source: ArrayId, target: ArrayId) {
        self.map(target, |this, composer, indices| {
            let value = this.load(composer, source, indices);
            composer.convert(value, this.ty(target).dtype)
        });
    }

    pub(super) fn start(&self, composer: &mut Composer, starts: ArrayId, batch: &[Index]) -> NodeId {
        let start = self.load(composer, starts, batch);
        if composer.dtype(start) != DType::U64 {
            return start;
        }
        // Indices are signed, so the top bit must not read as a minus.
        let greatest = composer.constant(Scalar::new(i64::MAX as u64));
        composer.binary(Binary::Min, start, greatest)
    }
}
