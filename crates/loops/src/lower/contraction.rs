//! Matrix products and convolutions: a sum of products, under different projections.

use einloom_core::settings::Precision;
use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Comparison, Convolution, Dot, Part, WindowAxis};

use super::Lowering;
use super::winograd::Winograd;
use crate::assignment::Composer;
use crate::{Accumulator, ArrayId, Index, LoopKind, Node, Order, Products, Update};

/// Which products a sum takes.
#[derive(Clone, Copy)]
pub(super) enum Terms {
    All,
    /// All, of factors that lie in words for these products.
    Words(Products),
    /// Those whose factor at this position is not zero.
    NonZero(usize),
    /// Those where this array of bools is true at the first factor's cell.
    Where(ArrayId),
}

impl Lowering {
    /// A term with a sparse factor's zero adds nothing to the dense sum unless it makes that NaN, so only the rows in which
    /// that is not finite are summed again without them.
    pub(super) fn dot(&mut self, factors: [ArrayId; 2], dot: &Dot, result: ArrayId) {
        let Some(sparse) = dot.sparse.and_then(Part::operand).filter(|_| self.ty(result).dtype.is_float()) else {
            return match self.words_for_dot(factors, dot, result) {
                Some((words, kind)) => self.product(words, dot, Terms::Words(kind), result),
                None => self.product(factors, dot, Terms::All, result),
            };
        };
        let dense = self.like(result);
        self.routine.arrays[dense].sparse_factor = Some(sparse);
        self.product(factors, dot, Terms::All, dense);
        let doubt = self.doubt_unless_finite(dense, self.ty(result).shape.rank().saturating_sub(1));
        self.guarded(result, dense, doubt, |this, exact| {
            let declaration = &mut this.routine.arrays[exact];
            (declaration.sparse_factor, declaration.is_correction) = (Some(sparse), true);
            this.product(factors, dot, Terms::NonZero(sparse), exact);
        });
    }

    fn product(&mut self, [left, right]: [ArrayId; 2], axes: &Dot, terms: Terms, result: ArrayId) {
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
        let factors = [(left, left_cell), (right, right_cell)];
        let order = if self.ty(result).dtype.is_float() { order_of(axes, &factors) } else { Order::Any };
        match terms {
            Terms::All if order == Order::Any && self.is_large_and_symmetric(&composer, &factors, &cell) => {
                self.mirrored(composer, factors, result, cell)
            }
            _ => self.sum_of_products(composer, factors, (terms, order, axes.precision), result, cell),
        }
    }

    pub(super) fn convolution(&mut self, operands: [ArrayId; 2], how: &Convolution, result: ArrayId) {
        if let Some(winograd) = self.winograd_for_bytes(operands, how, result) {
            return self.winograd_of_bytes(winograd, operands, how, result);
        }
        match Winograd::of(&self.routine.arrays[operands[1]], self.ty(result), how) {
            Some(winograd) if self.routine.processor.is_cpu() => self.winograd(winograd, operands, how, result),
            _ => self.direct_convolution(operands, how, result),
        }
    }

    /// Zeros stand in for gaps that are to be skipped, unless a weight is not finite.
    pub(super) fn direct_convolution(&mut self, operands: [ArrayId; 2], how: &Convolution, result: ArrayId) {
        let has_gaps = how.window.iter().any(|axis| axis.low > 0 || axis.high > 0 || axis.base_dilation > 1);
        if !(how.skips_gaps() && has_gaps && self.ty(result).dtype.is_float()) {
            return self.slide(operands, how, false, result);
        }
        let (doubt, filled) = (self.doubt_unless_finite(operands[1], 0), self.like(result));
        self.slide(operands, how, false, filled);
        self.guarded(result, filled, doubt, |this, exact| this.slide(operands, how, true, exact));
    }

    fn slide(&mut self, [image, filter]: [ArrayId; 2], how: &Convolution, omits_gaps: bool, result: ArrayId) {
        let (window, groups) = (&how.window, how.groups);
        let words = self.words_for_convolution([image, filter], groups, result);
        let [image, filter] = words.map_or([image, filter], |(words, _)| words);
        let (shape, source) = (self.ty(result).shape.clone(), self.ty(image).shape.clone());
        let features = self.ty(filter).shape[1];
        let phases: Vec<Phases> =
            (2..).zip(window).map(|(axis, window)| Phases::new(window, source[axis], shape[axis])).collect();
        let zero = self.scalar(Scalar::zero(self.ty(image).dtype));
        let window = Vec::from_iter(phases.iter().map(|axis| axis.window));
        let terms = if omits_gaps {
            let (cells, gap) =
                (self.temporary(self.ty(image).with_dtype(DType::Bool)), self.scalar(Scalar::new(false)));
            self.fill(cells, Scalar::new(true));
            Terms::Where(self.padded(cells, gap, &window))
        } else {
            words.map_or(Terms::All, |(_, kind)| Terms::Words(kind))
        };
        let image = self.padded(image, zero, &window);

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
        let order = if how.precision == Precision::Ordered { Order::Serial } else { Order::Any };
        let factors = [(image, image_cell), (filter, filter_cell)];
        self.sum_of_products(composer, factors, (terms, order, how.precision), result, cell);
    }

    pub(super) fn sum_of_products(
        &mut self,
        mut composer: Composer,
        factors: [(ArrayId, Vec<Index>); 2],
        (terms, order, precision): (Terms, Order, Precision),
        result: ArrayId,
        cell: Vec<Index>,
    ) {
        let dtype = if let Terms::Words(_) = terms { DType::I32 } else { self.ty(result).dtype.accumulator() };
        let mut values = factors.each_ref().map(|(array, cell)| {
            let value = self.load(&mut composer, *array, cell);
            composer.convert(value, dtype)
        });
        let zero = composer.constant(Scalar::zero(dtype));
        // Where one factor is absent, and so zero, the other is made zero too.
        let present = match terms {
            Terms::All | Terms::Words(_) => None,
            Terms::NonZero(sparse) => Some((sparse, composer.compare(Comparison::Ne, values[sparse], zero))),
            Terms::Where(cells) => Some((0, self.load(&mut composer, cells, &factors[0].1))),
        };
        if let Some((sparse, is_present)) = present {
            values[1 - sparse] = composer.select(is_present, values[1 - sparse], zero);
        }
        let product = match terms {
            Terms::Words(kind) => composer.add(Node::AddProducts(kind, values[0], values[1], zero), dtype),
            _ => composer.binary(Binary::Mul, values[0], values[1]),
        };
        let update = Update::Fold(Binary::Add, product);
        let sum = composer.add_accumulator(Accumulator { initial: zero, update, order, precision });
        self.finish(composer, &[result], cell, vec![sum]);
    }
}

/// A product with a vector reads best along its terms, and any other across them. Ranks decide that, as extents must not.
fn order_of(dot: &Dot, factors: &[(ArrayId, Vec<Index>); 2]) -> Order {
    let has_vector = factors.iter().any(|(_, cell)| cell.len() == dot.pairs().count());
    match dot.precision {
        Precision::Ordered if has_vector && dot.contracted.len() == 1 => Order::Dealt,
        Precision::Ordered => Order::Serial,
        _ => Order::Any,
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
