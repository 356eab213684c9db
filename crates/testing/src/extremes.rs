//! Sums at the sizes where a back end takes a short cut, on the data that a short cut gets wrong: a wide range, zeros,
//! NaN and infinity. Their rounding is judged cell by cell, against the size of that cell's own terms.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::elements::{collect, walk};
use einloom_graph::{Binary, Convolution, Direction, Dot, Op, Part, Program, Unary, ValueId, WindowAxis, evaluate};

use crate::check::Tolerance;
use crate::dice::Dice;
use crate::generator::Generator;

const SPECIALS: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

impl Generator<'_> {
    pub(crate) fn extreme(&mut self) -> Option<()> {
        let (op, operands) = match self.dice.below(5) {
            _ if self.depth > 0 => return None,
            0 | 1 => self.three_taps(),
            2 | 3 => self.masked_product()?,
            _ => self.long_prefix(),
        };
        let sizes = Vec::from_iter(operands.iter().map(|operand| sizes(&self.scope.known[operand])));
        let terms = evaluate(&op, &sizes).expect("the op suits its operands").remove(0);
        let result = self.emit(op, &operands);
        self.inexact.push((result, Tolerance::Terms(terms)));
        Some(())
    }

    /// A convolution that is large enough for Winograd's transform, or has holes.
    fn three_taps(&mut self) -> (Op, Vec<ValueId>) {
        let (channels, side) = (self.dice.within(32..=35), self.dice.within(21..=23));
        let low = self.dice.signed(1..=2);
        let three = WindowAxis { size: 3, low, high: self.dice.signed(0..=2), ..WindowAxis::UNIT };
        let (axis, image, filter) = match self.dice.below(4) {
            0 => (WindowAxis { base_dilation: 2, ..three }, [2, 5, 6, 7], [7, 5, 3, 3]),
            // As in a filter's gradient.
            1 => {
                let whole = WindowAxis { size: side, low, high: 2 - low, ..three };
                (whole, [channels, 1, side, side], [channels, 1, side, side])
            }
            _ => (three, [1, channels, side, side], [channels, channels, 3, 3]),
        };
        let (image, filter) = (self.dice.image(image.into()), self.dice.filter(filter.into()));
        let how = Convolution { transposed: self.dice.one_in(4), ..Convolution::new(vec![axis; 2], 1) };
        (Op::Convolution(how), vec![self.leaf(image), self.leaf(filter)])
    }

    /// A triangle or a band of weights, perhaps those of a softmax, times values. The mask may be an argument, and a
    /// softmax's filler may be finite, with some rows of scores as low as it is.
    fn masked_product(&mut self) -> Option<(Op, Vec<ValueId>)> {
        let keys = self.dice.pick(&[40, 64, 67, 256, 263]);
        let shape = Shape::from([self.dice.pick(&[1, 3, keys, keys, keys]), keys]);
        let filler = self.dice.pick(&[0.0, 0.0, f64::NEG_INFINITY, f64::NEG_INFINITY, -2e38, -1e9, -1024.0, -1024.0]);
        let (is_softmax, low_row) = (filler < 0.0, self.dice.below(2 * shape[0]));
        let level = |row: usize| if row == low_row && filler.is_finite() { filler } else { 0.0 };
        let scores = self.dice.spoilt(&shape, |dice, index| dice.bell() + level(index[0]));
        let (scores, mut kept) = (self.leaf(scores), self.band(&shape)?);
        if self.dice.one_in(3) {
            kept = self.leaf(self.scope.known[&kept].clone());
        }
        let filler = self.full_like(scores, filler);
        let mut weights = self.emit(Op::Select, &[kept, scores, filler]);
        if is_softmax {
            let shifted = self.beside_rows(Binary::Sub, weights, Binary::Max);
            let powers = self.emit(Op::Unary(Unary::Exp), &[shifted]);
            weights = self.beside_rows(Binary::Div, powers, Binary::Add);
        }
        let features = self.dice.pick(&[1, 5, 17]);
        let values = self.dice.image([keys, features].into());
        let along = usize::from(shape[0] != keys || self.dice.one_in(2));
        let sparse = self.dice.one_in(3).then_some(Part::Left);
        let dot = Dot { sparse, ..Dot::new(Axes::new(), Axes::from_elem((along, 0), 1)) };
        Some((Op::Dot(dot), vec![weights, self.leaf(values)]))
    }

    /// `function` of a matrix and the `fold` of each of its rows.
    fn beside_rows(&mut self, function: Binary, x: ValueId, fold: Binary) -> ValueId {
        let (shape, neutral) = (self.ty(x).shape, self.constant(fold.neutral(DType::F32).expect("it is a fold")));
        let combiner = Program::combiner(fold, DType::F32);
        let rows = self.emit(Op::Reduce { axes: Axes::from_elem(1, 1), combiner }, &[x, neutral]);
        let spread = self.emit(Op::Broadcast { shape, axes: Axes::from_elem(0, 1) }, &[rows]);
        self.emit(Op::Binary(function), &[x, spread])
    }

    /// A running sum of terms that are all alike, whose rounding errors so do not cancel.
    fn long_prefix(&mut self) -> (Op, Vec<ValueId>) {
        let (len, lines, axis) = (self.dice.within(5_000..=20_000), self.dice.pick(&[1, 1, 3, 9]), self.dice.below(2));
        let (shape, term) = (Shape::from([[len, lines], [lines, len]][axis]), self.dice.unit());
        let terms = self.dice.spoilt(&shape, |_, _| term);
        let direction = self.dice.pick(&[Direction::Forward, Direction::Backward]);
        let op = Op::Cumulative { axis, direction, combiner: Program::combiner(Binary::Add, DType::F32) };
        (op, vec![self.leaf(terms), self.constant(Scalar::new(0f32))])
    }
}

impl Dice {
    /// A number from about a standard normal distribution.
    fn bell(&mut self) -> f64 {
        2.0 * (self.unit() + self.unit() + self.unit()) - 3.0
    }

    /// An `f32` array of `element(index)`, which in half the draws has a cell or two that are not finite.
    fn spoilt(&mut self, shape: &Shape, mut element: impl FnMut(&mut Dice, &[usize]) -> f64) -> Array {
        let mut elements = Vec::from_iter(shape.indices().map(|index| element(self, &index)));
        for _ in 0..self.pick(&[0, 0, 1, 2]) {
            let position = self.below(elements.len());
            elements[position] = self.pick(&SPECIALS);
        }
        let elements = elements.into_iter().map(|element| Scalar::new(element as f32));
        collect(&ArrayType::new(DType::F32, shape), elements).expect("a test's array fits in memory")
    }

    fn image(&mut self, shape: Shape) -> Array {
        let (kind, huge) = (self.below(6), self.pick(&[1e5, 1e8, 1e20]));
        self.spoilt(&shape, |dice, index| {
            let &[.., row, column] = index else { unreachable!("an image has two axes") };
            match kind {
                0 => dice.bell(),
                1 => dice.bell().max(0.0),
                2 => (6.0 * dice.bell()).exp(),
                3 if column % 2 == 1 => huge,
                4 if row > 10 => -huge,
                5 if dice.one_in(500) => huge,
                _ => dice.unit(),
            }
        })
    }

    fn filter(&mut self, shape: Shape) -> Array {
        let (kind, slight, middle) = (self.below(5), self.pick(&[0.0, 0.0, 1e-7]), shape[2] / 2);
        let weight = |dice: &mut Dice, index: &[usize]| match kind {
            0 if index[0] == index[1] && index[2..] == [middle; 2] => 1.0,
            0 => slight * dice.bell(),
            1 if index[2] > middle => slight * dice.bell(),
            _ => dice.bell(),
        };
        self.spoilt(&shape, weight)
    }
}

/// The size of each element, or zero if it is not finite.
fn sizes(array: &Array) -> Array {
    let size = |element: Scalar| Some(element.to_f64().abs()).filter(|size| size.is_finite()).unwrap_or(0.0);
    let sizes = walk(array).map(|element| Scalar::from_f64(array.dtype(), size(element)));
    collect(array.ty(), sizes).expect("a test's array fits in memory")
}
