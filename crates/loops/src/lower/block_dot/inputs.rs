//! Rounds the inputs of a product in blocks to whole steps, and puts them in words.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{Binary, Unary};

use super::method::{BYTES, Method, STEPS, word};
use crate::assignment::Composer;
use crate::lower::Lowering;
use crate::lower::words::word_of;
use crate::{Access, ArrayId, Index, LoopKind, Node, NodeId, Update};

/// The least that a block's greatest magnitude is taken to be, so that the inverse of its step is finite.
const LEAST_PEAK: f64 = 1e-33;
/// The most of its own steps that a pair may span. Rounding adds less than two, and 128 times a whole byte fits in a half.
const PAIR_STEPS: f64 = 126.0;
/// The multiplier of a pair that spans its block's greatest magnitude.
const PEAK_MULTIPLIER: f64 = 32.0;

/// Inputs of `(rows, blocks, length)` as whole steps.
#[derive(Clone, Copy)]
pub struct Rounded {
    /// The integers, of `(rows, blocks, words)`. A word's fields lie evenly over its block.
    pub(super) words: ArrayId,
    /// If pairs are scaled: for each of those words, the multipliers of its two halves.
    pub(super) multipliers: ArrayId,
    /// For each block: its step, the sum of its steps, and what the weights' zero takes from its products.
    pub(super) steps: ArrayId,
    pub(super) sums: ArrayId,
    pub(super) starts: ArrayId,
}

impl Lowering {
    /// All the products with the same inputs share this.
    pub(super) fn rounded(&mut self, x: ArrayId, method: Method) -> Rounded {
        if let Some(&known) = self.rounded.get(&(x, method)) {
            return known;
        }
        let (rows, blocks, count) = (self.ty(x).shape[0], self.ty(x).shape[1], method.length / method.kind.fields());
        let [peaks, rates, steps] = [(); 3].map(|()| self.temporary(ArrayType::new(DType::F32, [rows, blocks])));
        let [sums, starts] = [(); 2].map(|()| self.temporary(ArrayType::new(DType::I32, [rows, blocks])));
        let [words, multipliers] = [(); 2].map(|()| self.temporary(ArrayType::new(DType::I32, [rows, blocks, count])));
        let rounded = Rounded { words, multipliers, steps, sums, starts };

        self.fold_blocks(peaks, method.length, (Binary::Max, LEAST_PEAK), |this, composer, cell| {
            let value = this.load(composer, x, cell);
            composer.unary(Unary::Abs, value)
        });
        let peak_steps = if method.scales_pairs() { PAIR_STEPS * PEAK_MULTIPLIER } else { STEPS as f64 };
        self.map(rates, |this, composer, cell| {
            let (whole, peak) = (composer.constant(Scalar::new(peak_steps as f32)), this.load(composer, peaks, cell));
            composer.binary(Binary::Div, whole, peak)
        });
        self.map(steps, |this, composer, cell| {
            let peak = this.load(composer, peaks, cell);
            composer.with(Binary::Mul, peak, peak_steps.recip())
        });
        self.fill_words(x, rates, method, rounded);
        self.sum_words(method, rounded);
        self.rounded.insert((x, method), rounded);
        rounded
    }

    fn fill_words(&mut self, x: ArrayId, rates: ArrayId, method: Method, rounded: Rounded) {
        let (mut composer, fields) = (Composer::default(), method.kind.fields());
        let cell = composer.counters(&self.ty(rounded.words).shape, LoopKind::Independent);
        let rate = self.load(&mut composer, rates, &cell[..2]);
        let mut steps = Vec::from_iter((0..fields).map(|field| {
            let place = cell[2].clone() + (field * method.length / fields) as i64;
            let value = self.load(&mut composer, x, &[&cell[..2], &[place]].concat());
            composer.binary(Binary::Mul, value, rate)
        }));
        if method.scales_pairs() {
            let multipliers = Vec::from_iter(steps.chunks_mut(2).map(|pair| fit_pair(&mut composer, pair)));
            let word = word_of(&mut composer, 2, |_, half| multipliers[half as usize]);
            composer.write(Access::new(rounded.multipliers, cell.clone()), word);
        }
        let word = word_of(&mut composer, fields, |composer, field| nearest(composer, steps[field as usize]));
        composer.write(Access::new(rounded.words, cell), word);
        self.push(composer.finish());
    }

    fn sum_words(&mut self, method: Method, rounded: Rounded) {
        let fours = method.length / 4;
        self.fold_blocks(rounded.sums, fours, (Binary::Add, 0.0), |this, composer, cell| {
            let at = |array: ArrayId| {
                move |composer: &mut Composer, word: usize| {
                    this.load(composer, array, &[&cell[..2], &[cell[2].clone() + (word * fours) as i64]].concat())
                }
            };
            let (nothing, ones) = (word(composer, 0), word(composer, BYTES));
            method.for_ones().products(composer, nothing, &|_, _| ones, &at(rounded.words), &at(rounded.multipliers))
        });
        self.map(rounded.starts, |this, composer, cell| match method.zero() {
            0 => word(composer, 0),
            zero => {
                let sum = this.load(composer, rounded.sums, cell);
                composer.with(Binary::Mul, sum, (-zero).into())
            }
        });
    }

    /// Folds a `term` at each of so many `places` into each cell of `target`.
    fn fold_blocks(
        &mut self,
        target: ArrayId,
        places: usize,
        (function, initial): (Binary, f64),
        term: impl Fn(&Lowering, &mut Composer, &[Index]) -> NodeId,
    ) {
        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(target).shape, LoopKind::Independent);
        let place = composer.counter(places, LoopKind::Reduction);
        let term = term(self, &mut composer, &[&cell[..], &[place]].concat());
        let initial = composer.constant(Scalar::from_f64(composer.dtype(term), initial));
        let value = composer.accumulate(initial, Update::Fold(function, term));
        composer.write(Access::new(target, cell), value);
        self.push(composer.finish());
    }
}

/// Divides two numbers by the least whole multiplier that brings them, and their sum, within [`PAIR_STEPS`], and gives that.
fn fit_pair(composer: &mut Composer, pair: &mut [NodeId]) -> NodeId {
    let sum = composer.binary(Binary::Add, pair[0], pair[1]);
    let sizes = [pair[0], pair[1], sum].map(|value| composer.unary(Unary::Abs, value));
    // A NaN has spoiled the block's step already, so the quicker maximum will do.
    let span = sizes.into_iter().map(|size| composer.add(Node::Bitcast(size), DType::I32)).collect();
    let span = composer.fold(Binary::Max, span);
    let span = composer.add(Node::Bitcast(span), DType::F32);
    // A whole number stays as it is, though rounding has left it a little over.
    let least = composer.with(Binary::Mul, span, PAIR_STEPS.recip());
    let least = composer.with(Binary::Add, least, 0.495);
    let multiplier = nearest(composer, least);
    let multiplier = composer.with(Binary::Max, multiplier, 1.0);
    let divisor = composer.convert(multiplier, DType::F32);
    pair.iter_mut().for_each(|value| *value = composer.binary(Binary::Div, *value, divisor));
    multiplier
}

/// The integer that is nearest to a small `f32`. Adding a large number leaves it in the low bits, sooner than a conversion.
fn nearest(composer: &mut Composer, x: NodeId) -> NodeId {
    const LARGE: f32 = (3 << (f32::MANTISSA_DIGITS - 2)) as f32;
    let sum = composer.with(Binary::Add, x, LARGE.into());
    let bits = composer.add(Node::Bitcast(sum), DType::I32);
    composer.with(Binary::Sub, bits, LARGE.to_bits().into())
}
