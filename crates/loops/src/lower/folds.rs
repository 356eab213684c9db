//! Reductions over axes and windows, and the two halves of max pooling's derivative.

use einloom_core::{Axes, DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Program, Unary, WindowAxis};

use super::Lowering;
use super::accumulators::step;
use crate::assignment::{Composer, linear};
use crate::{Access, ArrayId, Index, LoopKind, Node, NodeId};

impl Lowering {
    pub(super) fn reduce(&mut self, operands: &[ArrayId], axes: &[usize], combiner: &Program, results: &[ArrayId]) {
        let (sources, initial) = operands.split_at(results.len());
        let shape = self.ty(sources[0]).shape.clone();
        if let Some(totals) = self.shortened(sources, axes, combiner, results) {
            return self.reduce(&[&totals, initial].concat(), axes, combiner, results);
        }
        let mut composer = Composer::default();
        let kind = |axis| if axes.contains(&axis) { LoopKind::Reduction } else { LoopKind::Independent };
        let point: Vec<Index> = (0..shape.rank()).map(|axis| composer.counter(shape[axis], kind(axis))).collect();
        let cell = (0..shape.rank()).filter(|axis| !axes.contains(axis)).map(|axis| point[axis].clone()).collect();

        let (initial, terms) = (self.loads(&mut composer, initial, &[]), self.loads(&mut composer, sources, &point));
        let values = self.fold(&mut composer, combiner, &initial, &terms);
        self.finish(composer, results, cell, values);
    }

    pub(super) fn reduce_window(
        &mut self,
        operands: &[ArrayId],
        window: &[WindowAxis],
        combiner: &Program,
        results: &[ArrayId],
    ) {
        let (sources, initial) = operands.split_at(results.len());
        let holes: Vec<_> = window.iter().map(|&axis| WindowAxis { low: 0, high: 0, ..axis }).collect();
        let sources: Vec<ArrayId> =
            sources.iter().zip(initial).map(|(&source, &filler)| self.padded(source, filler, &holes)).collect();
        let mut composer = Composer::default();
        let Sliding { positions, cell, .. } = Sliding::new(&mut composer, &self.ty(results[0]).shape, window);

        let shape = &self.ty(sources[0]).shape;
        let inside =
            if shape.contains(&0) { composer.constant(Scalar::new(false)) } else { composer.inside(&cell, shape) };
        let (initial, terms) = (self.loads(&mut composer, initial, &[]), self.loads(&mut composer, &sources, &cell));
        let terms: Vec<NodeId> =
            terms.iter().zip(&initial).map(|(&x, &filler)| composer.select(inside, x, filler)).collect();
        let values = self.fold(&mut composer, combiner, &initial, &terms);
        self.finish(composer, results, positions, values);
    }

    pub(super) fn select_and_gather(
        &mut self,
        operands: &[ArrayId],
        window: &[WindowAxis],
        select: &Program,
        result: ArrayId,
    ) {
        let mut composer = Composer::default();
        let sliding = Sliding::new(&mut composer, &self.ty(result).shape, window);
        let value = self.load(&mut composer, operands[1], &sliding.cell);
        let nothing = Scalar::zero(self.ty(result).dtype);
        let picked = self.pick(&mut composer, operands[0], &sliding, select, value, nothing);
        self.finish(composer, &[result], sliding.positions, vec![picked]);
    }

    pub(super) fn select_and_scatter(
        &mut self,
        operands: &[ArrayId],
        window: &[WindowAxis],
        select: &Program,
        combiner: &Program,
        result: ArrayId,
    ) {
        let &[operand, source, initial] = operands else { unreachable!("the shape rule counts the operands") };
        let (shape, positions) = (self.ty(operand).shape.clone(), self.ty(source).shape.clone());
        let spans: Shape = window.iter().map(|axis| axis.size.saturating_sub(1) * axis.dilation + 1).collect();
        if positions.contains(&0) {
            return self.prefill(result, initial);
        }

        // First, which cell of each window is picked, counting the holes of a dilated one.
        let mut composer = Composer::default();
        let sliding = Sliding::new(&mut composer, &positions, window);
        let offsets: Vec<Index> =
            sliding.offsets.iter().zip(window).map(|(offset, axis)| offset.clone() * axis.dilation as i64).collect();
        let dtype = if spans.checked_numel().is_ok_and(|cells| cells < 1 << 30) { DType::I32 } else { DType::I64 };
        let place = composer.add(Node::Position(linear(&offsets, &spans)), dtype);
        let picks = self.temporary(self.ty(source).with_dtype(dtype));
        let picked = self.pick(&mut composer, operand, &sliding, select, place, Scalar::from_integer(dtype, -1));
        self.finish(composer, &[picks], sliding.positions, vec![picked]);

        // Then each cell asks the windows over it whether it is the one, so that nothing is scattered. Splitting its
        // index by the stride makes those windows' indices affine.
        let mut composer = Composer::default();
        let (mut cell, mut over, mut offsets) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, each) in window.iter().enumerate() {
            let (extent, low) = (shape[axis] as i64, each.low as i64);
            let stride =
                if positions[axis] == 1 { extent + low.abs() + spans[axis] as i64 } else { each.stride as i64 };
            let (first, last) = (low.div_euclid(stride), (low + extent - 1).div_euclid(stride));
            let block = composer.counter((last - first + 1) as usize, LoopKind::Independent) + first;
            let within = match first == last {
                true => composer.counter(shape[axis], LoopKind::Independent) + low.rem_euclid(stride),
                false => composer.counter(stride as usize, LoopKind::Independent),
            };
            let overlaps = spans[axis].div_ceil(stride as usize);
            let back = -composer.counter(overlaps, LoopKind::Reduction) + (overlaps as i64 - 1);
            cell.push(block.clone() * stride + within.clone() - low);
            over.push(block - back.clone());
            offsets.push(back * stride + within);
        }
        let covers = composer.inside(&[&over[..], &offsets].concat(), &[&positions[..], &spans].concat());
        let place = composer.add(Node::Position(linear(&offsets, &spans)), dtype);
        let [picked, new] = [picks, source].map(|array| self.load(&mut composer, array, &over));
        let matches = composer.compare(Comparison::Eq, picked, place);
        let (chosen, initial) = (composer.binary(Binary::And, covers, matches), self.load(&mut composer, initial, &[]));
        let (narrow, adds) = (composer.dtype(new), combiner.as_binary() == Some(Binary::Add));
        let [initial, new] =
            [initial, new].map(|x| composer.convert(x, if adds { narrow.accumulator() } else { narrow }));
        let total = step(&mut composer, &[initial], |composer, old| {
            let combined = if adds {
                composer.binary(Binary::Add, old[0], new)
            } else {
                composer.call(combiner, &[old[0], new])[0]
            };
            vec![composer.select(chosen, combined, old[0])]
        });
        let total = composer.convert(total.last[0], narrow);
        self.write_inside(&mut composer, result, cell, total);
        self.push(composer.finish());
    }

    /// The `value` at the cell that `select` picks in each window of `operand`, or `nothing` if there is no such cell.
    fn pick(
        &self,
        composer: &mut Composer,
        operand: ArrayId,
        sliding: &Sliding,
        select: &Program,
        value: NodeId,
        nothing: Scalar,
    ) -> NodeId {
        let ty = self.ty(operand);
        if ty.shape.contains(&0) {
            return composer.constant(nothing);
        }
        let (inside, candidate) =
            (composer.inside(&sliding.cell, &ty.shape), self.load(composer, operand, &sliding.cell));
        let initial = [nothing, Scalar::zero(ty.dtype), Scalar::new(true)].map(|value| composer.constant(value));
        let state = step(composer, &initial, |composer, running| {
            let &[picked, best, empty] = running else { unreachable!("there are three accumulators") };
            let keeps = composer.call(select, &[best, candidate])[0];
            let loses = composer.unary(Unary::Not, keeps);
            let yields = composer.binary(Binary::Or, empty, loses);
            let takes = composer.binary(Binary::And, inside, yields);
            let no = composer.constant(Scalar::new(false));
            vec![
                composer.select(takes, value, picked),
                composer.select(takes, candidate, best),
                composer.select(inside, no, empty),
            ]
        });
        state.last[0]
    }

    /// `source` with the holes and padding of `window`, which covers its last axes.
    pub(super) fn padded(&mut self, source: ArrayId, filler: ArrayId, window: &[WindowAxis]) -> ArrayId {
        let shape = self.ty(source).shape.clone();
        let window = [&vec![WindowAxis::UNIT; shape.rank() - window.len()], window].concat();
        if window.iter().all(|axis| (axis.low, axis.high, axis.base_dilation) == (0, 0, 1)) {
            return source;
        }
        let cells = |(axis, &extent): (&WindowAxis, &usize)| {
            WindowAxis { size: 1, stride: 1, ..*axis }.positions(extent).expect("the shape rule checks the window")
        };
        let ty = self.ty(source).with_shape(window.iter().zip(shape.iter()).map(cells).collect::<Shape>());
        if ty.checked_bytes().is_err() {
            self.overflowed = true;
            return source;
        }
        let result = self.temporary(ty);
        let low: Axes<isize> = window.iter().map(|axis| axis.low).collect();
        let interior: Axes = window.iter().map(|axis| axis.base_dilation - 1).collect();
        self.pad(source, filler, &low, &interior, result);
        result
    }

    pub(super) fn loads(&self, composer: &mut Composer, arrays: &[ArrayId], indices: &[Index]) -> Vec<NodeId> {
        arrays.iter().map(|&array| self.load(composer, array, indices)).collect()
    }

    /// Rounds each value to its result's dtype, and stores it.
    pub(super) fn finish(
        &mut self,
        mut composer: Composer,
        results: &[ArrayId],
        cell: Vec<Index>,
        values: Vec<NodeId>,
    ) {
        for (&result, value) in results.iter().zip(values) {
            let value = composer.convert(value, self.ty(result).dtype);
            composer.write(Access::new(result, cell.clone()), value);
        }
        self.push(composer.finish());
    }
}

/// The loops of a sliding window.
struct Sliding {
    /// Which window.
    positions: Vec<Index>,
    /// Which cell of the window.
    offsets: Vec<Index>,
    /// Where that is in the operand.
    cell: Vec<Index>,
}

impl Sliding {
    fn new(composer: &mut Composer, counts: &[usize], window: &[WindowAxis]) -> Sliding {
        let positions = composer.counters(counts, LoopKind::Independent);
        let offsets: Vec<Index> = window.iter().map(|axis| composer.counter(axis.size, LoopKind::Reduction)).collect();
        let cell = (window.iter().zip(positions.iter().zip(&offsets)))
            .map(|(axis, (position, offset))| {
                position.clone() * axis.stride as i64 + offset.clone() * axis.dilation as i64 - axis.low as i64
            })
            .collect();
        Sliding { positions, offsets, cell }
    }
}
