//! Projections, which say where in an array each point of the labels lies: reading an operand through one, and writing
//! the result through another.

use einloom_core::{Axes, Scalar, Shape};
use einloom_graph::{Binary, Op};

use super::factor::{Factor, apply, reshape};
use super::fault::{Fallible, Fault, Span, ensure};
use super::labels::{Label, Labels};
use crate::Tensor;

pub(super) struct Projection {
    pub(super) axes: Vec<Axis>,
}

pub(super) struct Axis {
    pub(super) map: Map,
    pub(super) at: Span,
}

/// The position along one axis.
pub(super) enum Map {
    /// It runs through these labels, the last fastest. Most axes have one, and an axis of extent one may have none.
    Group(Axes<Label>),
    Affine(Affine),
}

/// `offset + Σ stride * label`. A negative offset stands for that much padding at both ends of the axis.
#[derive(Clone)]
pub(super) struct Affine {
    pub(super) strides: Axes<(usize, Label)>,
    pub(super) offset: i64,
}

impl Affine {
    pub(super) fn of(label: Label) -> Affine {
        Affine { strides: Axes::from_elem((1, label), 1), offset: 0 }
    }

    /// The label that this is, if it is no more than one.
    pub(super) fn label(&self) -> Option<Label> {
        if let ([(1, label)], 0) = (&self.strides[..], self.offset) { Some(*label) } else { None }
    }

    pub(super) fn labels(&self) -> impl Iterator<Item = Label> {
        self.strides.iter().map(|&(_, label)| label)
    }

    /// The position after the last that it reaches, where each label has `extent(label)` values.
    fn limit(&self, extent: impl Fn(Label) -> usize) -> i128 {
        let reach = |&(stride, label): &(usize, Label)| stride as i128 * (extent(label) as i128 - 1);
        i128::from(self.offset) + self.strides.iter().map(reach).sum::<i128>() + 1
    }

    fn padding(&self) -> i128 {
        (-i128::from(self.offset)).max(0)
    }
}

impl Map {
    pub(super) fn single(label: Label) -> Map {
        Map::Group(Axes::from_elem(label, 1))
    }

    pub(super) fn labels(&self) -> Axes<Label> {
        match self {
            Map::Group(labels) => labels.clone(),
            Map::Affine(index) => index.labels().collect(),
        }
    }
}

impl Axis {
    /// The label that this is, if it is no more than one.
    pub(super) fn label(&self) -> Option<Label> {
        if let Map::Group(labels) = &self.map { labels.first().copied().filter(|_| labels.len() == 1) } else { None }
    }

    pub(super) fn is_padded(&self) -> bool {
        matches!(&self.map, Map::Affine(index) if index.offset < 0)
    }

    /// Whether several points of the labels may share a position.
    pub(super) fn is_window(&self) -> bool {
        matches!(&self.map, Map::Affine(index) if index.strides.len() > 1)
    }

    /// The one label whose extent is not known, with the greatest that fits in an axis of this `extent`.
    pub(super) fn solve(&self, extent: usize, known: &[Option<usize>]) -> Option<(Label, usize)> {
        let labels = self.map.labels();
        let [open] = labels.iter().copied().filter(|&label| known[label].is_none()).collect::<Axes<_>>()[..] else {
            return None;
        };
        let solved = match &self.map {
            Map::Group(_) => extent.checked_div(product(labels.iter().filter_map(|&label| known[label])))?,
            Map::Affine(index) => {
                let slack = extent as i128 + index.padding() - index.limit(|label| known[label].unwrap_or(1));
                let (stride, _) = index.strides.iter().find(|(_, label)| *label == open)?;
                usize::try_from(slack.div_euclid(*stride as i128) + 1).unwrap_or(0)
            }
        };
        Some((open, solved))
    }

    /// Checks that this fits `axis` of an operand.
    pub(super) fn check(&self, axis: usize, shape: &Shape, extents: &[usize]) -> Fallible<()> {
        match &self.map {
            Map::Group(labels) => {
                let parts = Shape::from_iter(labels.iter().map(|&label| extents[label]));
                let fits = product(parts.iter().copied()) == shape[axis];
                ensure!(fits, &self.at, "axis {axis} of {shape} does not split into {parts}");
            }
            Map::Affine(index) => {
                let fixed = index.strides.is_empty();
                ensure!(!fixed || index.offset >= 0, &self.at, "a fixed position cannot be negative");
                // An empty axis holds no windows. In any other, having room for none is a mistake.
                let last = index.limit(|label| extents[label].max(1)) - 1;
                let empty = shape[axis] == 0 && index.labels().any(|label| extents[label] == 0);
                let fits = empty || last < shape[axis] as i128 + index.padding();
                ensure!(fits, &self.at, "this reaches position {last}, which is outside axis {axis} of {shape}");
            }
        }
        Ok(())
    }
}

impl Projection {
    pub(super) fn labels(&self) -> Labels {
        self.axes.iter().flat_map(|axis| axis.map.labels()).collect()
    }

    /// `operand` with its groups split, and each affine index brought to an offset of zero. No label is empty. Padding
    /// holds the neutral element of `function`.
    pub(super) fn read<'a>(&self, operand: &Tensor, function: Binary, extents: &'a [usize]) -> Fallible<Factor<'a>> {
        let rank = operand.rank();
        let (mut low, mut high) = (Axes::from_elem(0, rank), Axes::from_elem(0, rank));
        let (mut start, mut stride) = (Axes::from_elem(0, rank), Axes::from_elem(1, rank));
        let mut limit = Axes::from_slice(operand.shape());
        let (mut indices, mut shape) = (Vec::new(), Vec::new());
        for (axis, Axis { map, .. }) in self.axes.iter().enumerate() {
            let mut plain = map.labels();
            if let Map::Affine(index) = map {
                let end = index.limit(|label| extents[label]);
                (low[axis], high[axis]) = (index.padding() as isize, (end - limit[axis] as i128).max(0) as isize);
                (start[axis], limit[axis]) = (index.offset.max(0) as usize, (end + index.padding()) as usize);
                match index.strides[..] {
                    [] => {}
                    [(step, _)] => stride[axis] = step,
                    _ => {
                        plain.clear();
                        indices.push(Affine { offset: 0, ..index.clone() });
                        shape.push(limit[axis] - start[axis]);
                    }
                }
            }
            indices.extend(plain.iter().copied().map(Affine::of));
            shape.extend(plain.iter().map(|&label| extents[label]));
        }

        let mut tensor = operand.clone();
        if self.axes.iter().any(Axis::is_padded) {
            let pad = Op::Pad { low, high, interior: Axes::from_elem(0, rank) };
            tensor = apply(pad, &[&tensor, &tensor.neutral(function)])?;
        }
        if self.axes.iter().any(|axis| matches!(axis.map, Map::Affine(_))) {
            tensor = apply(Op::Slice { start, limit, stride }, &[&tensor])?;
        }
        Ok(Factor { tensor: reshape(&tensor, shape)?, indices, extents })
    }

    /// The array that holds `factor` through this projection. It repeats along labels that the factor lacks, and cells
    /// that the projection does not reach are zero.
    pub(super) fn write(&self, factor: Factor<'_>) -> Fallible<Tensor> {
        let extents = factor.extents;
        let (mut indices, mut split, mut merged) = (Vec::new(), Vec::new(), Vec::new());
        for Axis { map, at } in &self.axes {
            let first = split.len();
            match map {
                Map::Group(labels) => {
                    indices.extend(labels.iter().copied().map(Affine::of));
                    split.extend(labels.iter().map(|&label| extents[label]));
                }
                Map::Affine(index) => {
                    let empty = index.labels().any(|label| extents[label] == 0);
                    let extent = if empty { 0 } else { index.limit(|label| extents[label]) - index.padding() };
                    let unfit = |_| Fault::new(at, format_args!("no axis can have an extent of {extent}"));
                    split.push(usize::try_from(extent).map_err(unfit)?);
                    indices.push(index.clone());
                }
            }
            merged.push(product(split[first..].iter().copied()));
        }
        let zeros = Op::Broadcast { shape: split.into(), axes: Axes::new() };
        let zeros = apply(zeros, &[&Tensor::constant(Scalar::zero(factor.tensor.dtype()))])?;
        reshape(&factor.add_into(Factor { tensor: zeros, indices, extents })?, merged)
    }
}

/// A product that stops at the greatest `usize`, which no array's extent equals.
fn product(extents: impl Iterator<Item = usize>) -> usize {
    extents.fold(1, usize::saturating_mul)
}
