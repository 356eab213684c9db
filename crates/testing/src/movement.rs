//! Random views, pads, concatenations, gathers and scatters.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{Op, ValueId, Values};

use crate::generator::Generator;

impl Generator<'_> {
    pub(crate) fn view(&mut self, x: ValueId) -> Option<ValueId> {
        let shape = self.ty(x).shape;
        let op = match self.dice.below(9) {
            0 | 1 => self.broadcast(&shape),
            2 | 3 => Op::Reshape(self.refactor(&shape)),
            4 | 5 => Op::Transpose(self.dice.permutation(shape.rank())),
            6 => Op::Reverse(self.dice.axes(shape.rank())),
            _ => {
                let bounds = |&extent: &usize| match self.dice.one_in(2) {
                    true => (0, extent, 1),
                    false => {
                        let start = self.dice.within(0..=extent / 2);
                        let least = if self.dice.one_in(20) { start } else { extent.min(start + 1) };
                        (start, self.dice.within(least..=extent), self.dice.pick(&[1, 1, 1, 2, 3]))
                    }
                };
                let (start, limit, stride) = shape.iter().map(bounds).collect();
                Op::Slice { start, limit, stride }
            }
        };
        self.try_one(op, &[x])
    }

    fn broadcast(&mut self, shape: &Shape) -> Op {
        let rank = shape.rank() + if shape.rank() < 4 { self.dice.within(0..=2) } else { 0 };
        let mut axes = Axes::from(&self.dice.permutation(rank)[..shape.rank()]);
        if !self.dice.one_in(4) {
            axes.sort_unstable();
        }
        let mut extents = self.dice.shape_of_rank(rank, self.room(shape)).to_vec();
        axes.iter().zip(shape.iter()).filter(|(_, extent)| **extent != 1).for_each(|(&axis, &n)| extents[axis] = n);
        Op::Broadcast { shape: extents.into(), axes }
    }

    /// Another shape with as many elements, by a few splits and merges of axes.
    fn refactor(&mut self, shape: &Shape) -> Shape {
        let mut extents = shape.to_vec();
        for _ in 0..self.dice.within(1..=3) {
            let axis = self.dice.within(0..=extents.len());
            if axis + 1 < extents.len() && (extents.len() > 4 || self.dice.one_in(2)) {
                extents[axis] *= extents.remove(axis + 1);
            } else if let Some(&extent) = extents.get(axis).filter(|&&extent| extent > 0) {
                let divisors: Vec<_> = (1..=extent).filter(|&divisor| extent.is_multiple_of(divisor)).collect();
                let inner = self.dice.pick(&divisors);
                extents.splice(axis..=axis, [extent / inner, inner]);
            } else if extents == [1] {
                extents.clear();
            } else if self.dice.one_in(2) {
                extents.insert(axis, 1);
            }
        }
        extents.into()
    }

    pub(crate) fn pad(&mut self, x: ValueId) -> Option<ValueId> {
        let ty = self.ty(x);
        let amounts = |_| match self.dice.one_in(3) {
            true => (0, 0, 0),
            false => (self.dice.signed(-2..=4), self.dice.signed(-2..=4), self.dice.pick(&[0, 0, 0, 1, 2])),
        };
        let (low, high, interior) = (0..ty.shape.rank()).map(amounts).collect();
        let value = self.operand_like(&ArrayType::scalar(ty.dtype));
        self.try_one(Op::Pad { low, high, interior }, &[x, value])
    }

    pub(crate) fn concatenate(&mut self, x: ValueId) -> Option<ValueId> {
        let (ty, axis) = (self.ty(x), self.axis(x)?);
        let mut parts = vec![x];
        for _ in 0..self.dice.pick(&[0, 1, 1, 1, 2, 4]) {
            let mut extents = ty.shape.to_vec();
            if self.dice.one_in(2) {
                extents[axis] = self.dice.extent(2 * extents[axis]);
            }
            parts.insert(self.dice.within(0..=parts.len()), self.operand_like(&ty.with_shape(extents)));
        }
        self.try_one(Op::Concatenate(axis), &parts)
    }

    pub(crate) fn gather(&mut self, x: ValueId) -> Option<ValueId> {
        let (axes, sizes, _, starts) = self.windows(x)?;
        self.try_one(Op::Gather { axes, sizes }, &[&[x], &starts[..]].concat())
    }

    pub(crate) fn scatter(&mut self, x: ValueId) -> Option<Values> {
        let (axes, sizes, batch, starts) = self.windows(x)?;
        let (mut targets, combiner) = self.combiner(x);
        let shape = Shape::from([&batch[..], &sizes].concat());
        let mut updates: Vec<_> = targets.iter().map(|&x| self.operand_like(&self.ty(x).with_shape(&shape))).collect();
        for terms in [&mut targets[0], &mut updates[0]] {
            *terms = self.order_free(*terms, &combiner, batch.numel(), self.ty(x).dtype);
        }
        self.try_many(Op::Scatter { axes, combiner }, &[targets, starts, updates].concat())
    }

    /// The indexed axes, the windows' sizes, the shape of the starts, and the starts.
    fn windows(&mut self, x: ValueId) -> Option<(Axes, Shape, Shape, Vec<ValueId>)> {
        let shape = self.ty(x).shape;
        self.axis(x)?;
        let axes = self.dice.axes(shape.rank());
        let size = |axis: usize| match (axes.contains(&axis), self.dice.one_in(3)) {
            (_, true) => self.dice.extent(shape[axis]).min(shape[axis]),
            (true, false) => shape[axis].min(1),
            (false, false) => shape[axis],
        };
        let sizes: Shape = (0..shape.rank()).map(size).collect();
        let rank = if axes.is_empty() { 0 } else { self.dice.pick(&[0, 0, 1, 1, 1, 2]) };
        let batch = self.dice.shape_of_rank(rank, self.room(&sizes));
        let starts = axes.iter().map(|&axis| self.indices(&batch, shape[axis] - sizes[axis])).collect();
        Some((axes, sizes, batch, starts))
    }

    /// Integers that are mostly within `0..=last`.
    pub(crate) fn indices(&mut self, shape: &Shape, last: usize) -> ValueId {
        let dtype = Some(self.dtype()).filter(|dtype| dtype.is_integer()).unwrap_or(DType::I32);
        let ty = ArrayType::new(dtype, shape);
        if self.dice.one_in(if self.depth > 0 { 2 } else { 6 }) {
            return self.operand_like(&ty);
        }
        let index = |_: &[usize]| match self.dice.below(12) {
            0 => self.dice.scalar(dtype, false),
            1 => Scalar::from_integer(dtype, self.dice.pick(&[-1, last as i128 + 1])),
            _ => Scalar::from_integer(dtype, self.dice.within(0..=last) as i128),
        };
        let array = Array::from_fn(ty, index).expect("a test's array fits in memory");
        self.leaf(array)
    }

    /// Any axis of a value, unless it is a scalar.
    pub(crate) fn axis(&mut self, x: ValueId) -> Option<usize> {
        let rank = self.ty(x).shape.rank();
        (rank > 0).then(|| self.dice.below(rank))
    }

    /// How many copies of a shape fit in a value.
    pub(crate) fn room(&self, shape: &[usize]) -> usize {
        self.options.max_elements / shape.iter().map(|&extent| extent.max(1)).product::<usize>()
    }
}
