//! Tensors with labelled axes, and their products as primitives.

use einloom_core::{ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{Binary, Convolution, Dot, Op, Program, WindowAxis};

use super::fault::Fallible;
use super::labels::{Label, Labels};
use super::projection::Affine;
use crate::Tensor;
use crate::backend::precision;
use crate::ops::index_dtype;

/// A tensor with an index for each axis. It is *plain* if each index is a label that no other holds.
pub(super) struct Factor<'a> {
    pub(super) tensor: Tensor,
    pub(super) indices: Vec<Affine>,
    /// The extent of every label.
    pub(super) extents: &'a [usize],
}

/// The windows of a gather or a scatter that reach the cells of a factor that is not plain.
struct Windows {
    /// The axes whose indices are not plain, and their values at each point of the labels in them.
    axes: Axes,
    starts: Vec<Tensor>,
    sizes: Shape,
    /// Those labels, and then the plain ones.
    labels: Axes<Label>,
}

impl<'a> Factor<'a> {
    /// A factor without labels.
    pub(super) fn filled(value: Scalar, extents: &'a [usize]) -> Factor<'a> {
        Factor { tensor: Tensor::constant(value), indices: Vec::new(), extents }
    }

    pub(super) fn labels(&self) -> Labels {
        self.indices.iter().flat_map(Affine::labels).collect()
    }

    /// The product of all, with nothing reduced.
    pub(super) fn product(factors: Vec<Factor<'a>>) -> Fallible<Factor<'a>> {
        let mut factors = factors.into_iter();
        let first = factors.next().expect("a spec has an operand");
        factors.try_fold(first, |product, factor| product.plain()?.times(&factor.plain()?))
    }

    /// Folds away the labels that are not `kept`.
    pub(super) fn fold(self, function: Binary, kept: Labels) -> Fallible<Factor<'a>> {
        let factor = self.plain()?;
        let (labels, tensor) = (factor.order(), &factor.tensor);
        let axes: Axes = (0..labels.len()).filter(|&axis| !kept.contains(labels[axis])).collect();
        if axes.is_empty() {
            return Ok(factor);
        }
        let reduce = Op::Reduce { axes, combiner: Program::combiner(function, tensor.dtype()) };
        factor.labelled(&apply(reduce, &[tensor, &tensor.neutral(function)])?, &factor.among(kept))
    }

    /// The product, summed over the labels that are not `needed`.
    pub(super) fn contract(self, other: Factor<'a>, needed: Labels) -> Fallible<Factor<'a>> {
        if let Some(window) = self.window_for(&other, needed) {
            return self.convolve(&other, window, needed);
        } else if let Some(window) = other.window_for(&self, needed) {
            return other.convolve(&self, window, needed);
        }
        let shared = self.labels() & other.labels();
        let (left, right) = (self.fold(Binary::Add, needed | shared)?, other.fold(Binary::Add, needed | shared)?);
        if (shared - needed).is_empty() {
            return left.times(&right);
        }
        let pairs = |labels: &[Label]| left.axes_of(labels).into_iter().zip(right.axes_of(labels)).collect();
        let batch = left.among(shared & needed);
        let dot = Dot { precision: precision(), ..Dot::new(pairs(&batch), pairs(&left.among(shared - needed))) };
        let labels = [batch, left.among(needed - shared), right.among(needed - shared)].concat();
        left.labelled(&apply(Op::Dot(dot), &[&left.tensor, &right.tensor])?, &labels)
    }

    /// The tensor of `target`, which holds zeros, with this plain factor added to the cells that its indices reach.
    pub(super) fn add_into(&self, target: Factor<'a>) -> Fallible<Tensor> {
        if target.tensor.numel() == 0 {
            return Ok(target.tensor);
        }
        let Some(Windows { axes, starts, sizes, labels }) = target.windows()? else {
            return self.spread(&target.order());
        };
        let updates = reshape(&self.spread(&labels)?, [&starts[0].shape()[..], &sizes].concat())?;
        // Unlike the other sums, a scatter rounds after each term.
        let (dtype, wide) = (updates.dtype(), updates.dtype().accumulator());
        let operands = [vec![convert(&target.tensor, wide)?], starts, vec![convert(&updates, wide)?]].concat();
        let scatter = Op::Scatter { axes, combiner: Program::combiner(Binary::Add, wide) };
        convert(&apply(scatter, &Vec::from_iter(&operands))?, dtype)
    }

    /// This factor with an axis for each label: diagonals are taken, and windows unfolded.
    fn plain(self) -> Fallible<Factor<'a>> {
        let Some(Windows { axes, starts, sizes, labels }) = self.windows()? else { return Ok(self) };
        let operands = Vec::from_iter([&self.tensor].into_iter().chain(&starts));
        self.labelled(&apply(Op::Gather { axes, sizes }, &operands)?, &labels)
    }

    /// `None` if this factor is plain.
    fn windows(&self) -> Fallible<Option<Windows>> {
        let plain = |axis: &usize| self.indices[*axis].label().is_some_and(|label| self.uses(label) == 1);
        let (whole, axes): (Axes, Axes) = (0..self.indices.len()).partition(plain);
        if axes.is_empty() {
            return Ok(None);
        }
        let labels_of = |axes: &Axes| Vec::from_iter(axes.iter().flat_map(|&axis| self.indices[axis].labels()));
        let batch: Axes<Label> = Labels::from_iter(labels_of(&axes)).iter().collect();
        let mut starts = Vec::new();
        for &axis in &axes {
            let Affine { strides, offset } = &self.indices[axis];
            let steps = strides.iter().map(|&(stride, _)| stride).chain([offset.unsigned_abs() as usize]);
            let dtype = index_dtype(steps.fold(self.tensor.shape()[axis], usize::saturating_add));
            starts.push(self.positions(&self.indices[axis], &batch, dtype)?);
        }
        let size = |(axis, &extent)| if axes.contains(&axis) { 1 } else { extent };
        let sizes = self.tensor.shape().iter().enumerate().map(size).collect();
        Ok(Some(Windows { axes, starts, sizes, labels: batch.into_iter().chain(labels_of(&whole)).collect() }))
    }

    /// The value of `index` at each point of `labels`.
    fn positions(&self, index: &Affine, labels: &[Label], dtype: DType) -> Fallible<Tensor> {
        let (ty, integer) = (ArrayType::new(dtype, self.shape(labels)), |n| Scalar::from_integer(dtype, n));
        let offset = Tensor::constant(integer(index.offset.into()));
        let mut positions = apply(Op::Broadcast { shape: ty.shape.clone(), axes: Axes::new() }, &[&offset])?;
        for (axis, label) in labels.iter().enumerate() {
            let Some(&(stride, _)) = index.strides.iter().find(|(_, used)| used == label) else { continue };
            positions += apply(Op::Iota { ty: ty.clone(), axis }, &[])? * Tensor::constant(integer(stride as i128));
        }
        Ok(positions)
    }

    /// If the product with `filter` is a convolution: each window of this factor, with the labels of its positions and
    /// of its taps.
    fn window_for(&self, filter: &Factor<'_>, needed: Labels) -> Option<Vec<(WindowAxis, [Label; 2])>> {
        let distinct = |factor: &Factor<'_>| factor.labels().iter().all(|label| factor.uses(label) == 1);
        let windows = Vec::from_iter(self.indices.iter().filter(|index| index.label().is_none()));
        let filter_is_plain = || distinct(filter) && filter.indices.iter().all(|index| index.label().is_some());
        if windows.is_empty() || !distinct(self) || !filter_is_plain() {
            return None;
        }
        let slide = |index: &Affine| {
            let [first, second] = index.strides[..] else { return None };
            let [(stride, position), (dilation, tap)] =
                if filter.uses(first.1) == 1 { [second, first] } else { [first, second] };
            let window = WindowAxis { size: self.extents[tap], stride, dilation, ..WindowAxis::UNIT };
            let slides = filter.uses(position) == 0 && filter.uses(tap) == 1 && !needed.contains(tap);
            slides.then_some((window, [position, tap]))
        };
        windows.into_iter().map(slide).collect()
    }

    fn convolve(
        &self,
        filter: &Factor<'a>,
        window: Vec<(WindowAxis, [Label; 2])>,
        needed: Labels,
    ) -> Fallible<Factor<'a>> {
        let [positions, taps] = [0, 1].map(|role| Axes::from_iter(window.iter().map(|(_, labels)| labels[role])));
        let shared = self.labels() & filter.labels();
        let (batch, outputs) = (self.among(self.labels() - shared), filter.among(filter.labels() - shared));
        let (groups, features) = (self.among(shared & needed), self.among(shared - needed));
        let count = |labels: &[Label]| labels.iter().map(|&label| self.extents[label]).product::<usize>();

        let spatial = (0..self.indices.len()).filter(|&axis| self.indices[axis].label().is_none());
        let mut order = self.axes_of(&[&batch[..], &groups, &features].concat());
        order.extend(spatial.clone());
        let shape = [count(&batch), count(&groups) * count(&features)];
        let shape = Shape::from_iter(shape.into_iter().chain(spatial.map(|axis| self.tensor.shape()[axis])));
        let image = reshape(&transpose(&self.tensor, order)?, shape)?;

        let weights = filter.spread(&[&groups[..], &outputs, &features, &taps].concat())?;
        let shape = [&[count(&groups) * count(&outputs), count(&features)], &self.shape(&taps)[..]].concat();
        let window = window.into_iter().map(|(axis, _)| axis).collect();
        let how = Convolution { precision: precision(), ..Convolution::new(window, count(&groups)) };
        let result = apply(Op::Convolution(how), &[&image, &reshape(&weights, shape)?])?;
        self.labelled(&result, &[batch, groups, outputs, positions].concat())?.fold(Binary::Add, needed)
    }

    /// The product of two plain factors.
    fn times(&self, other: &Factor<'_>) -> Fallible<Factor<'a>> {
        let labels = [self.order(), other.among(other.labels() - self.labels())].concat();
        self.labelled(&apply(Op::Binary(Binary::Mul), &[&self.spread(&labels)?, &other.spread(&labels)?])?, &labels)
    }

    /// The tensor of a plain factor with an axis for each of `labels`, repeated along those that it lacks.
    fn spread(&self, labels: &[Label]) -> Fallible<Tensor> {
        let own = self.labels();
        let tensor = transpose(&self.tensor, self.axes_of(labels))?;
        let axes: Axes = (0..labels.len()).filter(|&axis| own.contains(labels[axis])).collect();
        if axes.len() == labels.len() {
            return Ok(tensor);
        }
        apply(Op::Broadcast { shape: self.shape(labels), axes }, &[&tensor])
    }

    /// The plain factor with these labels and the elements of `tensor`.
    fn labelled(&self, tensor: &Tensor, labels: &[Label]) -> Fallible<Factor<'a>> {
        let indices = labels.iter().copied().map(Affine::of).collect();
        Ok(Factor { tensor: reshape(tensor, self.shape(labels))?, indices, extents: self.extents })
    }

    /// The labels that are axes, in their order.
    fn order(&self) -> Axes<Label> {
        self.indices.iter().filter_map(Affine::label).collect()
    }

    /// Those of `labels` that are axes, in their order.
    fn among(&self, labels: Labels) -> Axes<Label> {
        self.order().into_iter().filter(|&label| labels.contains(label)).collect()
    }

    /// The axis of each of `labels` that is one.
    fn axes_of(&self, labels: &[Label]) -> Axes {
        labels.iter().filter_map(|&label| self.indices.iter().position(|index| index.label() == Some(label))).collect()
    }

    fn uses(&self, label: Label) -> usize {
        self.indices.iter().flat_map(Affine::labels).filter(|&used| used == label).count()
    }

    fn shape(&self, labels: &[Label]) -> Shape {
        labels.iter().map(|&label| self.extents[label]).collect()
    }
}

/// Applies a primitive. A spec can ask for more than can be addressed, which must be an error and not a panic.
pub(super) fn apply(op: Op, operands: &[&Tensor]) -> Fallible<Tensor> {
    Ok(Tensor::apply_many(op, operands)?.remove(0))
}

pub(super) fn reshape(tensor: &Tensor, shape: impl Into<Shape>) -> Fallible<Tensor> {
    let shape = shape.into();
    if *tensor.shape() == shape { Ok(tensor.clone()) } else { apply(Op::Reshape(shape), &[tensor]) }
}

pub(super) fn convert(tensor: &Tensor, dtype: DType) -> Fallible<Tensor> {
    if tensor.dtype() == dtype { Ok(tensor.clone()) } else { apply(Op::Convert(dtype), &[tensor]) }
}

fn transpose(tensor: &Tensor, order: Axes) -> Fallible<Tensor> {
    if order.is_sorted() { Ok(tensor.clone()) } else { apply(Op::Transpose(order), &[tensor]) }
}
