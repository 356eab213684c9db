//! Random reductions, windows, sorts and contractions.

use einloom_core::{ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{
    Binary, Comparison, Convolution, Direction, Dot, Op, Program, Region, ValueId, Values, WindowAxis,
};

use crate::generator::Generator;

/// A windowed op may read this many times the most elements in a value.
const WINDOW_WORK: usize = 8;

/// From this many elements on, back ends may cut a line into blocks.
const LONG: usize = 1024;

/// The magnitude up to which a dtype holds every integer.
fn exact_range(dtype: DType) -> f64 {
    let digits = match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        _ => 24,
    };
    f64::from(1 << digits)
}

impl Generator<'_> {
    pub(crate) fn reduce(&mut self, x: ValueId) -> Option<Values> {
        let x = self.perhaps_in_long_lines(x);
        let shape = self.ty(x).shape;
        let axes = self.dice.axes(shape.rank());
        let (operands, combiner) = self.fold_operands(x, axes.iter().map(|&axis| shape[axis]).product());
        self.try_many(Op::Reduce { axes, combiner }, &operands)
    }

    pub(crate) fn cumulative(&mut self, x: ValueId) -> Option<Values> {
        let x = self.perhaps_in_long_lines(x);
        let (axis, direction) = (self.axis(x)?, self.direction());
        let (operands, combiner) = self.fold_operands(x, self.ty(x).shape[axis]);
        self.try_many(Op::Cumulative { axis, direction, combiner }, &operands)
    }

    pub(crate) fn reduce_window(&mut self, x: ValueId) -> Option<Values> {
        let (shape, axis) = (self.ty(x).shape, self.axis(x)?);
        let mut window = self.window(&shape, true);
        if self.dice.one_in(5) {
            // A prefix fold, as JAX writes one.
            let (size, reach) = (shape[axis], shape[axis] as isize - 1);
            let (low, high) = self.dice.pick(&[(reach, 0), (0, reach)]);
            window.fill(WindowAxis::UNIT);
            window[axis] = WindowAxis { size, low, high, ..WindowAxis::UNIT };
        }
        self.affordable_positions(&window, &shape)?;
        let (operands, combiner) = self.fold_operands(x, cells(&window));
        self.try_many(Op::ReduceWindow { window, combiner }, &operands)
    }

    pub(crate) fn selection(&mut self, x: ValueId) -> Option<ValueId> {
        self.axis(x)?;
        let ty = self.ty(x);
        let window = self.window(&ty.shape, false);
        let positions = self.affordable_positions(&window, &ty.shape)?;
        let (select, dtype) = (self.comparator(&[x]), if self.dice.one_in(4) { self.dtype() } else { ty.dtype });
        if self.dice.one_in(2) {
            let values = self.operand_like(&ty.with_dtype(dtype));
            return self.try_one(Op::SelectAndGather { window, select }, &[x, values]);
        }
        let combiner =
            if self.dice.one_in(4) { self.scalar_combiner(dtype) } else { Program::combiner(Binary::Add, dtype) };
        let given = [self.operand_like(&ArrayType::new(dtype, positions)), self.initial(&combiner, dtype)];
        let [source, initial] = given.map(|terms| self.order_free(terms, &combiner, cells(&window), dtype));
        self.try_one(Op::SelectAndScatter { window, select, combiner }, &[x, source, initial])
    }

    pub(crate) fn sort(&mut self, x: ValueId) -> Option<Values> {
        let (axis, x) = (self.axis(x)?, self.without_nans(x));
        let operands = if self.dice.one_in(2) { vec![x] } else { vec![x, self.companion(x)] };
        let less = self.comparator(&operands);
        self.try_many(Op::Sort { axis, less }, &operands)
    }

    pub(crate) fn dot(&mut self, x: ValueId) -> Option<ValueId> {
        let ty = self.ty(x);
        let paired = self.dice.axes(ty.shape.rank());
        let batch_count = if self.dice.one_in(2) { 0 } else { self.dice.within(0..=paired.len()) };
        let mut extents: Vec<_> = paired.iter().map(|&axis| ty.shape[axis]).collect();
        let inner: usize = extents[batch_count..].iter().product();
        let room = self.room(&extents).min(self.room(&ty.shape) * inner.max(1));
        let free_count = if ty.shape.rank() > 4 { 0 } else { self.dice.pick(&[0, 1, 1, 1, 1, 2]) };
        extents.extend(self.dice.shape_of_rank(free_count, room).iter());

        let places = self.dice.permutation(extents.len());
        let mut shape = extents.clone();
        places.iter().zip(&extents).for_each(|(&place, &extent)| shape[place] = extent);
        let mut operands = self.factors(x, shape.into(), inner);
        let mut pairs: Axes<_> = paired.iter().copied().zip(places).collect();
        if self.dice.one_in(2) {
            operands.reverse();
            pairs.iter_mut().for_each(|pair| *pair = (pair.1, pair.0));
        }
        let (batch, contracted) = pairs.split_at(batch_count);
        self.try_one(Op::Dot(Dot::new(batch.into(), contracted.into())), &operands)
    }

    pub(crate) fn convolution(&mut self, mut x: ValueId) -> Option<ValueId> {
        if !(3..=5).contains(&self.ty(x).shape.rank()) {
            let rank = self.dice.pick(&[2, 3, 3, 4, 4, 4, 4, 5]);
            let ty = self.ty(x).with_shape(self.dice.shape_of_rank(rank, self.options.max_elements));
            x = self.operand_like(&ty);
        }
        let shape = self.ty(x).shape;
        let (features, image) = (shape[1], Shape::from(&shape[2..]));
        let window: Vec<_> = image.iter().map(|&extent| self.window_axis(extent, true)).collect();
        let places = self.affordable_positions(&window, &image)?;
        let divisors: Vec<_> = (1..=features.max(1)).filter(|&groups| features.is_multiple_of(groups)).collect();
        let groups = if self.dice.one_in(3) { self.dice.pick(&divisors) } else { 1 };
        let room = self.room(&[shape[0], groups, places.numel()]).min(self.room(&[features, cells(&window)]));
        let outputs = groups * self.dice.extent(room);
        let filter = [outputs, features / groups].into_iter().chain(window.iter().map(|axis| axis.size)).collect();
        let operands = self.factors(x, filter, features / groups * cells(&window));
        self.try_one(Op::Convolution(Convolution::new(window, groups)), &operands)
    }

    pub(crate) fn direction(&mut self) -> Direction {
        self.dice.pick(&[Direction::Forward, Direction::Backward])
    }

    /// `x`, or if it is large, often its elements as one line or a few.
    fn perhaps_in_long_lines(&mut self, x: ValueId) -> ValueId {
        let count = self.ty(x).shape.numel();
        if count < LONG || self.dice.one_in(2) {
            return x;
        }
        let lines = self.dice.pick(&Vec::from_iter((1..20).filter(|&lines| count.is_multiple_of(lines))));
        let shape = self.dice.pick(&[&[count][..], &[lines, count / lines], &[count / lines, lines]]).into();
        self.emit(Op::Reshape(shape), &[x])
    }

    /// `x` and an operand of another shape, such that sums of this many products are exact.
    fn factors(&mut self, x: ValueId, shape: Shape, terms: usize) -> [ValueId; 2] {
        let y = self.operand_like(&self.ty(x).with_shape(shape));
        [x, y].map(|factor| self.small_integers(factor, (exact_range(DType::F32) / (2 * terms + 1) as f64).sqrt()))
    }

    /// The arrays and initial values of a fold of this many terms, and its combiner.
    fn fold_operands(&mut self, x: ValueId, terms: usize) -> (Vec<ValueId>, Region) {
        let (mut operands, combiner) = self.combiner(x);
        let initial: Vec<_> = operands.iter().map(|&array| self.initial(&combiner, self.ty(array).dtype)).collect();
        operands.extend(initial);
        let accumulator = self.ty(x).dtype.accumulator();
        (operands.into_iter().map(|x| self.order_free(x, &combiner, terms, accumulator)).collect(), combiner)
    }

    fn initial(&mut self, combiner: &Program, dtype: DType) -> ValueId {
        match combiner.as_binary().and_then(|function| function.neutral(dtype)) {
            _ if self.dice.one_in(4) => self.operand_like(&ArrayType::scalar(dtype)),
            Some(neutral) => self.constant(neutral),
            None => {
                let initial = self.dice.pick(&[Scalar::lowest(dtype), Scalar::zero(dtype)]);
                self.constant(initial)
            }
        }
    }

    /// `x`, made such that folding one more than `terms` of its elements in `accumulator` is exact in any order.
    pub(crate) fn order_free(&mut self, x: ValueId, combiner: &Program, terms: usize, accumulator: DType) -> ValueId {
        let (range, terms) = (exact_range(accumulator), (terms + 1) as f64);
        match combiner.as_binary() {
            Some(Binary::Add) => self.small_integers(x, range / terms),
            // The magnitude of a complex factor may exceed its parts'.
            Some(Binary::Mul) if accumulator.real().is_float() => match range.powf(terms.recip()) / 1.5 {
                limit @ 2.0.. => self.small_integers(x, limit),
                _ => self.signs(x),
            },
            _ => x,
        }
    }

    /// The arrays to fold, `x` first, and a combiner for them.
    pub(crate) fn combiner(&mut self, x: ValueId) -> (Vec<ValueId>, Region) {
        let is_long = self.ty(x).shape.numel() >= LONG;
        if !self.dice.one_in(if is_long { 3 } else { 5 }) {
            return (vec![x], self.scalar_combiner(self.ty(x).dtype));
        }
        let arrays = vec![x, self.companion(x)];
        let scalars = [0, 1, 0, 1].map(|which| ArrayType::scalar(self.ty(arrays[which]).dtype));
        // An argmax or an argmin, with or without rules for ties and NaN; or a pair of extremes.
        let combiner = self.region(&scalars, |region, inputs| {
            let (keys, payloads) = ([inputs[0], inputs[2]], [inputs[1], inputs[3]]);
            if is_long && region.dice.one_in(5) {
                return vec![
                    region.emit(Op::Binary(Binary::Min), &keys),
                    region.emit(Op::Binary(Binary::Max), &payloads),
                ];
            }
            let comparison = region.dice.pick(&[Comparison::Gt, Comparison::Ge, Comparison::Lt]);
            let mut keep = region.emit(Op::Compare(comparison), &keys);
            if is_long && !region.dice.one_in(4) {
                let is_nan = region.emit(Op::Compare(Comparison::Ne), &[keys[0]; 2]);
                keep = region.emit(Op::Binary(Binary::Or), &[keep, is_nan]);
            }
            if region.dice.one_in(2) {
                let tied = region.emit(Op::Compare(Comparison::Eq), &keys);
                let earlier = region.emit(Op::Compare(Comparison::Lt), &payloads);
                let wins_tie = region.emit(Op::Binary(Binary::And), &[tied, earlier]);
                keep = region.emit(Op::Binary(Binary::Or), &[keep, wins_tie]);
            }
            [keys, payloads].map(|[old, new]| region.emit(Op::Select, &[keep, old, new])).to_vec()
        });
        (arrays, combiner)
    }

    fn scalar_combiner(&mut self, dtype: DType) -> Region {
        use Binary::*;
        match self.dice.pick(&[Add, Add, Add, Add, Add, Add, Max, Max, Max, Min, Mul, And, Or, Xor, Sub]) {
            _ if self.dice.one_in(10) => Program::replacement(dtype),
            // This one shows the order of the fold.
            _ if self.dice.one_in(12) => {
                self.region(&[ArrayType::scalar(dtype), ArrayType::scalar(dtype)], |region, inputs| {
                    let scaled = region.with_constant(Mul, inputs[0], if dtype.is_integer() { 3.0 } else { 0.5 });
                    vec![region.emit(Op::Binary(Add), &[scaled, inputs[1]])]
                })
            }
            function => Program::combiner(if function.result(dtype).is_some() { function } else { Add }, dtype),
        }
    }

    /// Compares pairs of the first array's elements.
    fn comparator(&mut self, arrays: &[ValueId]) -> Region {
        let scalars: Vec<_> =
            arrays.iter().flat_map(|&array| [self.ty(array).dtype; 2]).map(ArrayType::scalar).collect();
        let comparison = self.dice.pick(&[Comparison::Ge, Comparison::Gt, Comparison::Le, Comparison::Lt]);
        self.region(&scalars, |region, inputs| vec![region.emit(Op::Compare(comparison), &inputs[..2])])
    }

    /// An array to carry along with `x`: often its indices.
    fn companion(&mut self, x: ValueId) -> ValueId {
        let ty = self.ty(x);
        match self.axis(x) {
            Some(axis) if self.dice.one_in(2) => self.emit(Op::Iota { ty: ty.with_dtype(DType::I32), axis }, &[]),
            _ => {
                let dtype = self.dtype();
                self.operand_like(&ty.with_dtype(dtype))
            }
        }
    }

    fn window(&mut self, shape: &Shape, may_dilate_base: bool) -> Vec<WindowAxis> {
        let mut window = vec![WindowAxis::UNIT; shape.rank()];
        self.dice
            .axes(shape.rank())
            .iter()
            .for_each(|&axis| window[axis] = self.window_axis(shape[axis], may_dilate_base));
        window
    }

    fn window_axis(&mut self, extent: usize, may_dilate_base: bool) -> WindowAxis {
        let dice = &mut self.dice;
        let size =
            if dice.one_in(8) { dice.extent(extent) } else { dice.pick(&[1, 2, 2, 3, 3, 3, 4, 5]).min(extent + 1) };
        let (low, high) = match dice.below(3) {
            0 => (0, 0),
            1 => ((size as isize - 1) / 2, size as isize / 2),
            _ => (dice.signed(-1..=3), dice.signed(-1..=3)),
        };
        let mut step = |odds| if dice.one_in(odds) { dice.pick(&[2, 2, 3]) } else { 1 };
        let (stride, dilation, base_dilation) = (step(3), step(6), if may_dilate_base { step(6) } else { 1 });
        WindowAxis { size, stride, low, high, dilation, base_dilation }
    }

    /// The shape of the windows' positions, unless there are too many to interpret quickly. It is seldom empty.
    fn affordable_positions(&mut self, window: &[WindowAxis], shape: &Shape) -> Option<Shape> {
        let positions: Shape =
            window.iter().zip(shape.iter()).map(|(axis, &n)| axis.positions(n)).collect::<Option<_>>()?;
        let affordable = cells(window).max(1) <= WINDOW_WORK * self.room(&positions);
        (affordable && (!positions.contains(&0) || self.dice.one_in(8))).then_some(positions)
    }
}

fn cells(window: &[WindowAxis]) -> usize {
    window.iter().map(|axis| axis.size).product()
}
