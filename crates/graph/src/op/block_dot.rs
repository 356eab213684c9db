//! Products with matrices of small integers, whose blocks each have a scale.

use einloom_core::settings::Precision;
use einloom_core::{ArrayType, Axes, DType};

use super::{Binary, Dot, Op};
use crate::Region;
use crate::expression::Expr;
use crate::regions::region;

/// How the weights of [`Op::BlockDot`] are stored. Its operands are:
///
/// - the inputs: `f32` of `(rows, blocks, length)`, with a length of 16 or 32;
/// - the weights' integers, in [planes](Self::planes): `i32` of `(panels, blocks, words, lanes)`;
/// - their scales, and perhaps their offsets: floats of `(panels, blocks, lanes)`.
///
/// A weight is `(integer - zero) * scale + offset`, and the result is `f32` of `(rows, panels, lanes)`. A back end may round
/// the inputs to small integers too, each by at most 1/124 of its block's greatest magnitude; a row that is not finite may then
/// give NaN throughout. A row's bits never depend on the others. Derivatives ignore the rounding.
///
/// The weights' operands may all have one more axis in front, of several matrices. Each then takes an equal run of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BlockDot {
    /// The width of an integer, from 1 to 8.
    pub bits: usize,
    /// The integer that stands for zero.
    pub zero: u8,
}

/// Some of the bits of a block's integers. Those go in fours, each a quarter of the block after the last, into the bytes of
/// a word; as many fours as fit share it, from the bytes' lowest bits up.
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    /// How many bits of each integer it holds: a power of two.
    pub width: usize,
    /// The lowest of them.
    pub bit: usize,
    /// The first of its words.
    pub first: usize,
    /// How many words it has.
    pub words: usize,
}

impl Plane {
    /// The fours in a word.
    pub fn layers(self) -> usize {
        u8::BITS as usize / self.width
    }
}

impl BlockDot {
    /// The planes of a block of this length, lowest bits first.
    pub fn planes(self, length: usize) -> impl Iterator<Item = Plane> {
        let widths = [8, 4, 2, 1].into_iter().filter(move |width| self.bits & width != 0);
        widths.scan((0, 0), move |(bit, first), width| {
            let plane = Plane { width, bit: *bit, first: *first, words: (length * width).div_ceil(i32::BITS as usize) };
            (*bit, *first) = (*bit + width, *first + plane.words);
            Some(plane)
        })
    }

    pub(crate) fn result_type(self, operands: &[&ArrayType]) -> Result<ArrayType, String> {
        let misfit = || format!("{operands:?} are not inputs, words of {} bits, and scales", self.bits);
        let [x, words, factors @ ..] = operands else { return Err(misfit()) };
        let (&[rows, blocks, length @ (16 | 32)], &[ref matrices @ .., panels, _, _, lanes]) =
            (&x.shape[..], &words.shape[..])
        else {
            return Err(misfit());
        };
        let count = self.planes(length).map(|plane| plane.words).sum();
        let is_factor =
            |ty: &&ArrayType| ty.dtype.is_float() && ty.shape[..] == [matrices, &[panels, blocks, lanes]].concat();
        let fits = (1..=8).contains(&self.bits)
            && x.dtype == DType::F32
            && **words == ArrayType::new(DType::I32, [matrices, &[panels, blocks, count, lanes]].concat())
            && matrices.len() <= 1
            && matrices.iter().all(|&count| rows.is_multiple_of(count))
            && (1..=2).contains(&factors.len())
            && factors.iter().all(is_factor);
        fits.then(|| ArrayType::new(DType::F32, [rows, panels, lanes])).ok_or_else(misfit)
    }

    /// The op in plainer ones, for operands of these types.
    pub fn definition(self, operands: &[ArrayType]) -> Region {
        region(operands, |_, operands| vec![self.expanded(operands[0], &operands[1..])])
    }

    /// From the operands after the first to the weights, as `f32` of `(panels, blocks, length, lanes)`.
    pub fn widening(self, length: usize, stored: &[ArrayType]) -> Region {
        region(stored, |_, stored| vec![self.weights(length, stored)])
    }

    pub(crate) fn expanded<'e>(self, x: Expr<'e>, stored: &[Expr<'e>]) -> Expr<'e> {
        let dot = |batch: &[_], contracted: &[_]| {
            Op::Dot(Dot {
                precision: Precision::Ordered,
                ..Dot::new(Axes::from_slice(batch), Axes::from_slice(contracted))
            })
        };
        let [rows, blocks, length] = [0, 1, 2].map(|axis| x.shape()[axis]);
        let [matrices, panels, _, _, lanes] = stored[0].shape()[..] else {
            return x.apply(dot(&[], &[(1, 1), (2, 2)]), &[self.weights(length, stored)]);
        };
        let end_to_end = stored.iter().map(|it| it.reshape([&[matrices * panels], &it.shape()[2..]].concat()));
        let weights =
            self.weights(length, &Vec::from_iter(end_to_end)).reshape([matrices, panels, blocks, length, lanes]);
        let runs = x.reshape([matrices, rows / matrices.max(1), blocks, length]);
        runs.apply(dot(&[(0, 0)], &[(2, 2), (3, 3)]), &[weights]).reshape([rows, panels, lanes])
    }

    fn weights<'e>(self, length: usize, stored: &[Expr<'e>]) -> Expr<'e> {
        let planes = self.planes(length).map(|plane| bits_of(plane, length, stored[0]));
        let integers = planes.reduce(|low, high| low | high).expect("an integer has a bit");
        let each = |factor: &Expr<'e>| factor.convert(DType::F32).repeat_along(&integers.shape(), &[2]);
        let scaled = (integers - f64::from(self.zero)).convert(DType::F32) * each(&stored[1]);
        stored[2..].iter().fold(scaled, |scaled, offsets| scaled + each(offsets))
    }
}

/// What a plane adds to each integer, as `(panels, blocks, length, lanes)`.
fn bits_of(plane: Plane, length: usize, words: Expr<'_>) -> Expr<'_> {
    let [panels, blocks, lanes] = [0, 1, 3].map(|axis| words.shape()[axis]);
    let layers = length / 4 / plane.words;
    let ty = ArrayType::new(DType::I32, [panels, blocks, 4, plane.words, layers, lanes]);
    let counter = |axis| words.emitter.apply(Op::Iota { ty: ty.clone(), axis }, &[]);
    let shifts = counter(2) * f64::from(u8::BITS) + counter(4) * plane.width as f64;
    let words = words.slice(2, plane.first, plane.first + plane.words).spread(&ty.shape, &[0, 1, 3, 5]);
    let bits = words.binary(Binary::ShiftRightLogical, shifts) & f64::from((1 << plane.width) - 1);
    bits.binary(Binary::ShiftLeft, plane.bit as f64).reshape([panels, blocks, length, lanes])
}
