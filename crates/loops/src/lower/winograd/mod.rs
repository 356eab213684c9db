//! Convolutions of three taps by Winograd's F(2, 3): two outputs from four products instead of six, along each axis.
//!
//! The sum over outputs and taps of `output * tap * image` equals a sum over four *points* of one linear form in each
//! of the three. Leaving out the outputs gives the convolution, and leaving out the taps gives its filter's gradient.
//! Larger tiles would save more, but in this one no output depends on a cell outside its own window, and on most data it
//! rounds about as a direct sum does. A guard catches the rest.

mod checks;
mod integers;

use einloom_core::settings::Precision;
use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::{Binary, Convolution};

use super::Lowering;
use super::contraction::Terms;
use crate::arrays::Declaration;
use crate::assignment::Composer;
use crate::{Access, ArrayId, Index, LoopKind, NodeId, Order};

const POINTS: usize = 4;
/// The outputs in a tile, and so the step from one tile to the next.
const TILE: usize = 2;
const TAPS: usize = 3;

/// For each point, the weight of each cell of a tile.
type Forms = [&'static [f64]; POINTS];

const IMAGE_FORMS: Forms = [&[1., 0., -1., 0.], &[0., 1., 1., 0.], &[0., -1., 1., 0.], &[0., -1., 0., 1.]];
const TAP_FORMS: Forms = [&[1., 0., 0.], &[0.5, 0.5, 0.5], &[0.5, -0.5, 0.5], &[0., 0., 1.]];
const OUTPUT_FORMS: Forms = [&[1., 0.], &[1., 1.], &[1., -1.], &[0., 1.]];

/// What it costs, in multiply-adds, to transform one point of a tiled array.
const TILED_POINT: f64 = 8.0;
/// The same for the taps, which lie apart and are too many to stay in cache.
const TAP_POINT: f64 = 48.0;
/// What is left of that if they are transformed only once: there are more of them to read.
const FIXED_TAP_POINT: f64 = 6.0;

/// Which side of a convolution has three cells along each axis.
#[derive(Clone, Copy, PartialEq)]
enum Short {
    Filter,
    /// As in a filter's gradient.
    Result,
}

/// A convolution for which the transform pays.
pub(super) struct Winograd {
    short: Short,
    /// The number of tiles along each spatial axis.
    tiles: Vec<usize>,
}

/// The direct sums, and the positions of `(batch, spatial...)` that take them.
#[derive(Clone, Copy)]
struct Correction {
    doubt: ArrayId,
    /// Whether the filter puts all of them in doubt.
    everywhere: ArrayId,
    exact: ArrayId,
}

impl Winograd {
    /// For a convolution of floats.
    pub fn of(filter: &Declaration, result: &ArrayType, how: &Convolution) -> Option<Winograd> {
        let may_round =
            matches!(how.precision, Precision::Default | Precision::Fast) && result.dtype.accumulator() == DType::F32;
        Winograd::paying(filter, result, how).filter(|_| may_round)
    }

    fn paying(filter: &Declaration, result: &ArrayType, how: &Convolution) -> Option<Winograd> {
        let Convolution { window, groups, .. } = how;
        let (filter, tap_point) = (&filter.ty, if filter.fixed { FIXED_TAP_POINT } else { TAP_POINT });
        let dense = window.iter().all(|axis| (axis.stride, axis.dilation, axis.base_dilation) == (1, 1, 1));
        if !dense || *groups != 1 || filter.shape.contains(&0) {
            return None;
        }
        let is_short = |ty: &ArrayType| ty.shape[2..].iter().all(|&extent| extent == TAPS);
        let (short, long, images, inputs) = match (is_short(filter), is_short(result)) {
            (true, _) => (Short::Filter, result, result.shape[0], filter.shape[1]),
            (_, true) => (Short::Result, filter, filter.shape[1], result.shape[0]),
            _ => return None,
        };
        let tiles: Vec<usize> = long.shape[2..].iter().map(|extent| extent.div_ceil(TILE)).collect();

        let count = |extents: &[usize]| extents.iter().map(|&extent| extent as f64).product::<f64>();
        let (inputs, outputs, all_tiles) = (inputs as f64, result.shape[1] as f64, images as f64 * count(&tiles));
        let per_point = (all_tiles + tap_point) * inputs * outputs + TILED_POINT * all_tiles * (inputs + outputs);
        let direct = count(&result.shape) * count(&filter.shape[1..]);
        (per_point * (POINTS as f64).powi(window.len() as i32) < 0.9 * direct).then_some(Winograd { short, tiles })
    }
}

/// Every array between the stages is `(points, outer, spatial..., inner)`, with channels innermost to fill the vectors.
impl Lowering {
    pub(super) fn winograd(
        &mut self,
        Winograd { short, tiles }: Winograd,
        operands: [ArrayId; 2],
        how: &Convolution,
        result: ArrayId,
    ) {
        let (one_tile, unpadded) = (vec![1; tiles.len()], vec![0; tiles.len()]);
        let (image_channels, filter_forms, filter_tiles, result_forms, result_tiles) = match short {
            Short::Filter => (1, TAP_FORMS, &one_tile, OUTPUT_FORMS, &tiles),
            Short::Result => (0, OUTPUT_FORMS, &tiles, TAP_FORMS, &one_tile),
        };
        let padding: Vec<isize> = how.window.iter().map(|axis| axis.low).collect();
        // Narrow weights that are widened for this must be so in advance, or their points could not be.
        let declaration = &mut self.routine.arrays[operands[1]];
        declaration.pinned |= declaration.fixed;
        let filter = self.staged(operands[1], 0);
        let in_advance = (short == Short::Filter).then(|| {
            let taps = self.doubt_filter(filter, how.precision);
            let windows = self.doubt_windows(operands[0], taps, how, result);
            let (any, exact) = (self.any_doubt(windows), self.channels_last(result));
            self.in_case_of(any, |this| this.direct_convolution(operands, how, exact));
            Correction { doubt: windows, everywhere: taps, exact }
        });
        let filter = self.at_points(filter, filter_forms, filter_tiles, &unpadded);
        let image = self.staged(operands[0], image_channels);
        let is_futile = in_advance.map(|correction| correction.everywhere);
        let image = self.unless(is_futile, |this| this.at_points(image, IMAGE_FORMS, &tiles, &padding));

        let products = self
            .unless(is_futile, |this| this.point_products([image, filter], Terms::All, (short, result_tiles), result));

        let cells = (2..tiles.len() + 2).rev().fold(products, |array, axis| {
            self.cells_along(array, axis, result_forms, in_advance.filter(|_| axis == 2))
        });
        let transformed = if in_advance.is_some() { result } else { self.like(result) };
        self.map(transformed, |this, composer, indices| {
            let value = this.load_result(composer, cells, indices);
            composer.convert(value, this.ty(result).dtype)
        });
        if in_advance.is_none() {
            let taps = self.doubt_result(cells, how.precision);
            let doubt = self.doubt_images(operands, taps, how.precision);
            self.guarded(result, transformed, doubt, |this, exact| this.direct_convolution(operands, how, exact));
        }
    }

    /// The sums over channels, at each point of each of the result's `tiles`.
    fn point_products(
        &mut self,
        [image, filter]: [ArrayId; 2],
        terms: Terms,
        (short, tiles): (Short, &[usize]),
        result: ArrayId,
    ) -> ArrayId {
        let (shape, from) = (self.ty(result).shape.clone(), self.ty(filter).shape.clone());
        let products = self.stage(result, [&[from[0], shape[0]], tiles, &[shape[1]]].concat());
        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(products).shape, LoopKind::Independent);
        let summed = composer.counters(&from[1..from.rank() - 1], LoopKind::Reduction);
        let (point, output) = (&cell[..1], &cell[cell.len() - 1..]);
        let image_cell = match short {
            Short::Filter => [&cell[..cell.len() - 1], &summed[..1]].concat(),
            Short::Result => [point, &summed, &cell[1..2]].concat(),
        };
        let factors = [(image, image_cell), (filter, [point, &summed, output].concat())];
        self.sum_of_products(composer, factors, (terms, Order::Any, Precision::Default), products, cell);
        products
    }

    /// The cell of the last stage at these `indices` of the result.
    fn load_result(&self, composer: &mut Composer, cells: ArrayId, indices: &[Index]) -> NodeId {
        self.load(composer, cells, &[&[Index::default(), indices[0].clone()], &indices[2..], &indices[1..2]].concat())
    }

    /// An array like `result` that is laid out as the stages are.
    fn channels_last(&mut self, result: ArrayId) -> ArrayId {
        let array = self.like(result);
        let declaration = &mut self.routine.arrays[array];
        declaration.order[1..].rotate_left(1);
        declaration.pinned = true;
        array
    }

    /// An operand as the first stage, with its axis `inner` (one of the first two) innermost.
    fn staged(&mut self, source: ArrayId, inner: usize) -> ArrayId {
        let shape = self.ty(source).shape.clone();
        let array = self.stage(source, [&[1, shape[1 - inner]], &shape[2..], &[shape[inner]]].concat());
        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(array).shape, LoopKind::Independent);
        let mut indices = cell[..shape.rank()].to_vec();
        (indices[1 - inner], indices[inner]) = (cell[1].clone(), cell[shape.rank()].clone());
        let value = self.load(&mut composer, source, &indices);
        self.finish(composer, &[array], cell, vec![value]);
        array
    }

    /// The forms of each tile of a first stage.
    fn at_points(&mut self, mut array: ArrayId, forms: Forms, tiles: &[usize], low: &[isize]) -> ArrayId {
        for (axis, (&tiles, &low)) in (2..).zip(tiles.iter().zip(low)) {
            array = self.points_along(array, axis, forms, tiles, low);
        }
        array
    }

    /// Replaces the cells along an axis, padded with zeros, by tiles, each with four times as many points.
    fn points_along(&mut self, source: ArrayId, axis: usize, forms: Forms, tiles: usize, low: isize) -> ArrayId {
        let mut extents = self.ty(source).shape.to_vec();
        let extent = std::mem::replace(&mut extents[axis], tiles);
        let mut composer = Composer::default();
        let mut cell = composer.counters(&extents, LoopKind::Independent);
        let zero = composer.constant(Scalar::zero(self.ty(source).dtype));
        let tile: Vec<NodeId> = (0..forms[0].len() as i64)
            .map(|offset| {
                let mut cell = cell.clone();
                cell[axis] = cell[axis].clone() * TILE as i64 + (offset - low as i64);
                let (inside, value) =
                    (composer.inside(&cell[axis..=axis], &[extent]), self.load(&mut composer, source, &cell));
                composer.select(inside, value, zero)
            })
            .collect();
        let (point, value) = product(&mut composer, POINTS, |point, offset| forms[point][offset], &tile);
        (cell[0], extents[0]) = (cell[0].clone() * POINTS as i64 + point, extents[0] * POINTS);
        self.finish_stage(composer, source, extents, cell, value)
    }

    /// The transpose of [`points_along`](Self::points_along), for tiles that do not overlap.
    fn cells_along(&mut self, source: ArrayId, axis: usize, forms: Forms, correction: Option<Correction>) -> ArrayId {
        let (mut extents, cells) = (self.ty(source).shape.to_vec(), forms[0].len());
        extents[0] /= POINTS;
        let mut composer = Composer::default();
        let mut cell = composer.counters(&extents, LoopKind::Independent);
        let at = |point: i64| [&[cell[0].clone() * POINTS as i64 + point], &cell[1..]].concat();
        let points: Vec<NodeId> =
            (0..POINTS as i64).map(|point| self.load(&mut composer, source, &at(point))).collect();
        let (offset, mut value) = product(&mut composer, cells, |offset, point| forms[point][offset], &points);
        (cell[axis], extents[axis]) = (cell[axis].clone() * cells as i64 + offset, extents[axis] * cells);
        if let Some(Correction { doubt, exact, .. }) = correction {
            let (position, channel) = cell[1..].split_at(cell.len() - 2);
            let exact = self.load(&mut composer, exact, &[&position[..1], channel, &position[1..]].concat());
            let (in_doubt, exact) =
                (self.is_in_doubt(&mut composer, doubt, position), composer.convert(exact, DType::F32));
            value = composer.select(in_doubt, exact, value);
        }
        self.finish_stage(composer, source, extents, cell, value)
    }

    fn finish_stage(
        &mut self,
        mut composer: Composer,
        like: ArrayId,
        extents: Vec<usize>,
        cell: Vec<Index>,
        value: NodeId,
    ) -> ArrayId {
        let target = self.stage(like, extents);
        composer.write(Access::new(target, cell), value);
        self.push(composer.finish());
        target
    }

    /// An array between two stages, in the dtype in which `like` is summed.
    fn stage(&mut self, like: ArrayId, shape: impl Into<Shape>) -> ArrayId {
        let array = self.temporary(ArrayType::new(self.ty(like).dtype.accumulator(), shape.into()));
        let arrays = &mut self.routine.arrays;
        (arrays[array].pinned, arrays[array].fixed) = (true, arrays[like].fixed);
        arrays[array].lineage.0 = "winograd".into();
        array
    }
}

/// Adds a loop over the rows of a constant matrix, and gives its counter and that row's product with `vector`. The
/// loop is short enough to be unrolled, which decides the selects.
fn product(
    composer: &mut Composer,
    rows: usize,
    weight: impl Fn(usize, usize) -> f64,
    vector: &[NodeId],
) -> (Index, NodeId) {
    let (counter, dtype) = (composer.counter(rows, LoopKind::Independent), composer.dtype(vector[0]));
    let mut earlier = None;
    for row in 0..rows {
        let mut terms: Vec<(f64, NodeId)> =
            vector.iter().enumerate().map(|(column, &value)| (weight(row, column), value)).collect();
        terms.retain(|&(weight, _)| weight != 0.0);
        terms.sort_by_key(|&(weight, _)| weight < 0.0);
        let mut sum = None;
        for (weight, value) in terms {
            let size = composer.constant(Scalar::from_f64(dtype, weight.abs()));
            let term = if weight.abs() == 1.0 { value } else { composer.binary(Binary::Mul, size, value) };
            let function = if weight < 0.0 { Binary::Sub } else { Binary::Add };
            sum = Some(sum.map_or(term, |sum| composer.binary(function, sum, term)));
        }
        let (reached, sum) =
            (composer.holds([counter.clone() - row as i64]), sum.expect("a row has a positive weight"));
        earlier = Some(earlier.map_or(sum, |earlier| composer.select(reached, sum, earlier)));
    }
    (counter, earlier.expect("a matrix has a row"))
}
