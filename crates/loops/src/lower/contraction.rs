//! Matrix products and convolutions: a sum of products, under different projections.

use einloom_core::Scalar;
use einloom_graph::{Binary, Dot, WindowAxis};

use super::Lowering;
use super::winograd::Winograd;
use crate::assignment::Composer;
use crate::{ArrayId, Index, LoopKind, Processor, Update};

impl Lowering {
    pub(super) fn dot(&mut self, left: ArrayId, right: ArrayId, axes: &Dot, result: ArrayId) {
        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(result).shape, LoopKind::Independent);
        let [mut left_cell, mut right_cell] =
            [left, right].map(|array| vec![Index::default(); self.ty(array).shape.rank()]);
        let mut kept = cell.iter().cloned();
        for (&(left_axis, right_axis), index) in axes.batch.iter().zip(&mut kept) {
            (left_cell[left_axis], right_cell[right_axis]) = (index.clone(), index);
        }
        axes.left_free(left_cell.len()).into_iter().zip(&mut kept).for_each(|(axis, index)| left_cell[axis] = index);
        axes.right_free(right_cell.len()).into_iter().zip(kept).for_each(|(axis, index)| right_cell[axis] = index);
        for &(left_axis, right_axis) in &axes.contracted {
            let index = composer.counter(self.ty(left).shape[left_axis], LoopKind::Reduction);
            (left_cell[left_axis], right_cell[right_axis]) = (index.clone(), index);
        }
        self.sum_of_products(composer, [(left, left_cell), (right, right_cell)], result, cell);
    }

    pub(super) fn convolution(
        &mut self,
        image: ArrayId,
        filter: ArrayId,
        window: &[WindowAxis],
        groups: usize,
        result: ArrayId,
    ) {
        if self.routine.processor == Processor::Cpu
            && let Some(winograd) = Winograd::of(&self.routine.arrays[filter], self.ty(result), window, groups)
        {
            return self.winograd(winograd, [image, filter], window, result);
        }
        let (shape, source) = (self.ty(result).shape.clone(), self.ty(image).shape.clone());
        let features = self.ty(filter).shape[1];
        let phases: Vec<Phases> =
            (2..).zip(window).map(|(axis, window)| Phases::new(window, source[axis], shape[axis])).collect();
        let zero = self.scalar(Scalar::zero(self.ty(image).dtype));
        let image = self.padded(image, zero, &phases.iter().map(|axis| axis.window).collect::<Vec<_>>());

        let mut composer = Composer::default();
        let [batch, group, output] =
            [shape[0], groups, shape[1] / groups].map(|n| composer.counter(n, LoopKind::Independent));
        let feature = composer.counter(features, LoopKind::Reduction);
        let (mut under, mut taps, mut positions) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, Phases { count, window, steps, shift }) in (2..).zip(phases) {
            let [step, phase] = [steps, count].map(|extent| composer.counter(extent, LoopKind::Independent));
            let tap = composer.counter(window.size, LoopKind::Reduction);
            under.push(step.clone() * window.stride as i64 + tap.clone() * window.dilation as i64);
            let (tap, position) = (tap * count as i64 + phase.clone(), step * count as i64 - phase + shift);
            if count > 1 {
                let guards = [tap.within(self.ty(filter).shape[axis]), position.within(shape[axis])];
                guards.into_iter().flatten().for_each(|guard| composer.guard(guard));
            }
            taps.push(tap);
            positions.push(position);
        }

        let output = group.clone() * (shape[1] / groups) as i64 + output;
        let image_cell = [batch.clone(), group * features as i64 + feature.clone()].into_iter().chain(under).collect();
        let filter_cell = [vec![output.clone(), feature], taps].concat();
        let cell = [vec![batch, output], positions].concat();
        self.sum_of_products(composer, [(image, image_cell), (filter, filter_cell)], result, cell);
    }

    pub(super) fn sum_of_products(
        &mut self,
        mut composer: Composer,
        factors: [(ArrayId, Vec<Index>); 2],
        result: ArrayId,
        cell: Vec<Index>,
    ) {
        let dtype = self.ty(result).dtype.accumulator();
        let [left, right] = factors.map(|(array, cell)| {
            let value = self.load(&mut composer, array, &cell);
            composer.convert(value, dtype)
        });
        let (zero, product) = (composer.constant(Scalar::zero(dtype)), composer.binary(Binary::Mul, left, right));
        let sum = composer.accumulate(zero, Update::Fold(Binary::Add, product));
        self.finish(composer, &[result], cell, vec![sum]);
    }
}

/// One axis of a convolution. Where the image has holes, as in a transposed one, only every `count`-th tap meets an
/// element. The outputs then fall into that many phases, each a plain convolution with its own taps.
struct Phases {
    count: usize,
    /// How a phase's taps slide over the image.
    window: WindowAxis,
    /// The most outputs in a phase.
    steps: usize,
    /// Step `s` of phase `p` gives the output at `count * s - p + shift`.
    shift: i64,
}

impl Phases {
    fn new(window: &WindowAxis, extent: usize, outputs: usize) -> Phases {
        let count = window.base_dilation;
        if count == 1 || count > window.size || (window.stride, window.dilation) != (1, 1) {
            return Phases { count: 1, window: *window, steps: outputs, shift: 0 };
        }
        let element_under = |output: isize| -(window.low - output).div_euclid(count as isize);
        let (first, last, size) = (element_under(0), element_under(outputs as isize - 1), window.size.div_ceil(count));
        Phases {
            count,
            window: WindowAxis { size, low: -first, high: last + size as isize - extent as isize, ..WindowAxis::UNIT },
            steps: (last - first + 1) as usize,
            shift: (first * count as isize + window.low) as i64,
        }
    }
}
