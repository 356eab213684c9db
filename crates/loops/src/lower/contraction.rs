//! Matrix products and convolutions: a sum of products, under different projections.

use einloom_core::Scalar;
use einloom_graph::{Binary, Dot, WindowAxis};

use super::Lowering;
use crate::assignment::Composer;
use crate::{ArrayId, Index, LoopKind, Update};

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
        let zero = self.scalar(Scalar::zero(self.ty(image).dtype));
        let image = self.padded(image, zero, window);
        let (shape, features) = (self.ty(result).shape.clone(), self.ty(filter).shape[1]);

        let mut composer = Composer::default();
        let [batch, group, output] =
            [shape[0], groups, shape[1] / groups].map(|n| composer.counter(n, LoopKind::Independent));
        let positions = composer.counters(&shape[2..], LoopKind::Independent);
        let feature = composer.counter(features, LoopKind::Reduction);
        let taps = composer.counters(&self.ty(filter).shape[2..], LoopKind::Reduction);

        let output = group.clone() * (shape[1] / groups) as i64 + output;
        let under = (window.iter().zip(positions.iter().zip(&taps)))
            .map(|(axis, (position, tap))| position.clone() * axis.stride as i64 + tap.clone() * axis.dilation as i64);
        let image_cell = [batch.clone(), group * features as i64 + feature.clone()].into_iter().chain(under).collect();
        let filter_cell = [vec![output.clone(), feature], taps].concat();
        let cell = [vec![batch, output], positions].concat();
        self.sum_of_products(composer, [(image, image_cell), (filter, filter_cell)], result, cell);
    }

    fn sum_of_products(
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
