//! Fourier transforms as a few passes of short ones. Each lane has a line of its own, so no pass moves lanes.
//!
//! The passes are Stockham's, which leave frequencies in order. Before each, a line holds the spectra of interleaved
//! parts of its signal: the frequency is the higher digit of a position, and the part the lower.

mod butterfly;

use einloom_core::{Array, ArrayType, DType, Scalar};

use self::butterfly::{Number, butterfly, root};
use super::Lowering;
use crate::arrays::Origin;
use crate::{Access, ArrayId, Composer, Index, LoopKind};

/// The most points in a butterfly, but for a prime number of them. More would spill from the registers.
const MAX_RADIX: usize = 10;
/// So many lines fill a register.
const MANY_LINES: usize = 8;
/// From this length on, the parts of one line fill a register, and take less cache than many lines do.
const LONG_LINE: usize = 256;
/// The lanes that a part of a line had best be a multiple of.
const LANES: usize = 16;
/// A larger table of roots of unity is kept as two factors.
const MAX_ROOTS: usize = 1 << 13;

/// Complex numbers, as two arrays of three axes.
#[derive(Clone, Copy)]
struct Lines {
    parts: [ArrayId; 2],
    /// How many batches of lines there are, how long each line is, and how many lie side by side.
    extents: [usize; 3],
    form: Form,
}

/// Where the arrays have a batch, a position and a lane.
#[derive(Clone, Copy)]
enum Form {
    Plain,
    /// The positions are the last axis.
    Transposed,
    /// The lanes are the first axis, and there is one batch.
    Rows,
    /// The lanes are the lower digit of the second axis.
    Interleaved,
}

impl Lines {
    fn cell(&self, [batch, position, lane]: [Index; 3]) -> Vec<Index> {
        match self.form {
            Form::Plain => vec![batch, position, lane],
            Form::Transposed => vec![batch, lane, position],
            Form::Rows => vec![lane, position, batch],
            Form::Interleaved => vec![batch, position * self.extents[2] as i64 + lane, 0.into()],
        }
    }
}

impl Lowering {
    /// The transform along the middle axis.
    pub(super) fn spectrum(&mut self, operands: [ArrayId; 2], results: [ArrayId; 2]) {
        let [outer, len, inner] = self.ty(operands[0]).shape[..] else { unreachable!("lines have three axes") };
        let seen = |parts, form, extents| Lines { parts, extents, form };
        results.iter().for_each(|&result| self.routine.arrays[result].pinned = true);
        if inner == 1 && outer >= MANY_LINES && len < LONG_LINE {
            // What computes the operands, or takes every other element, goes along the lines.
            let rows = self.lines([outer, len, 1], operands[0]);
            self.move_lines(seen(operands, Form::Plain, rows.extents), rows);
            let [signals, spectra] = [(); 2].map(|()| self.lines([1, len, outer], operands[0]));
            self.move_lines(seen(rows.parts, Form::Rows, signals.extents), signals);
            self.passes(signals, spectra, 1);
            self.move_lines(spectra, seen(results, Form::Rows, spectra.extents));
        } else if inner == 1
            && let Some(parts) = parts_of_line(len)
        {
            let (first, second) = ([outer, len / parts, parts], [outer, parts, len / parts]);
            let (spectra, across) = (self.lines(first, operands[0]), self.lines(second, operands[0]));
            self.passes(seen(operands, Form::Interleaved, first), spectra, 1);
            self.move_lines(seen(spectra.parts, Form::Transposed, second), across);
            self.passes(across, seen(results, Form::Interleaved, second), len / parts);
        } else {
            let [signals, spectra] = [operands, results].map(|parts| seen(parts, Form::Plain, [outer, len, inner]));
            self.passes(signals, spectra, 1);
        }
    }

    fn lines(&mut self, extents: [usize; 3], like: ArrayId) -> Lines {
        let parts = [(); 2].map(|()| {
            let array = self.temporary(self.ty(like).with_shape(extents));
            let declaration = &mut self.routine.arrays[array];
            (declaration.pinned, declaration.lineage.0) = (true, "fft".into());
            array
        });
        Lines { parts, extents, form: Form::Plain }
    }

    fn move_lines(&mut self, source: Lines, target: Lines) {
        for (from, to) in source.parts.into_iter().zip(target.parts) {
            let mut composer = Composer::default();
            let point = source.extents.map(|extent| composer.counter(extent, LoopKind::Independent));
            let value = self.load(&mut composer, from, &source.cell(point.clone()));
            composer.write(Access::new(to, target.cell(point)), value);
            self.push(composer.finish());
        }
    }

    /// Transforms lines. If more than one frequency is `known`, the lanes are those, and this finishes a longer transform.
    fn passes(&mut self, mut source: Lines, last: Lines, known: usize) {
        let ([batches, len, lanes], dtype) = (source.extents, self.ty(source.parts[0]).dtype);
        let mut done = 1;
        for radix in radices(len) {
            let rest = len / (done * radix);
            let target = if rest == 1 { last } else { self.lines(source.extents, source.parts[0]) };
            // A frequency has two digits, each with its extent and its weight. The roots follow from their sum.
            let (order, digits) = (radix * done * known, [(done, known), (known, 1)]);
            let factors = match order > MAX_ROOTS {
                true => vec![[digits[0], (1, 0)], [(1, 0), digits[1]]],
                false => vec![digits],
            };
            let factors = factors.into_iter().filter(|[high, low]| high.0 * low.0 > 1);
            let tables = Vec::from_iter(factors.map(|digits| (self.roots(dtype, radix, order, digits), digits)));

            let mut composer = Composer::default();
            let [batch, frequency, part, lane] =
                [batches, done, rest, lanes].map(|extent| composer.counter(extent, LoopKind::Independent));
            let at = |position: Index| [batch.clone(), position * rest as i64 + part.clone(), lane.clone()];
            let term = |composer: &mut Composer, term: usize| {
                let cell = source.cell(at(frequency.clone() * radix as i64 + term as i64));
                let number = Number::new(source.parts.map(|part| self.load(composer, part, &cell)));
                tables.iter().filter(|_| term > 0).fold(number, |number, (table, [high, low])| {
                    let digit = |index: &Index, extent: usize| index.clone() * i64::from(extent > 1);
                    let cell = [Index::from(term as i64 - 1), digit(&frequency, high.0), digit(&lane, low.0)];
                    let root = Number::new(table.map(|part| self.load(composer, part, &cell)));
                    number.times(root, composer)
                })
            };
            for (higher, number) in butterfly(&mut composer, radix, &term).into_iter().enumerate() {
                let cell = target.cell(at(frequency.clone() + (higher * done) as i64));
                for (array, value) in target.parts.into_iter().zip(number.parts(&mut composer)) {
                    composer.write(Access::new(array, cell.clone()), value);
                }
            }
            self.push(composer.finish());
            (source, done) = (target, done * radix);
        }
    }

    /// The roots of unity of some `order`, for each term of a butterfly but the first and each frequency of two digits.
    fn roots(&mut self, dtype: DType, radix: usize, order: usize, [high, low]: [(usize, usize); 2]) -> [ArrayId; 2] {
        let ty = ArrayType::new(dtype, [radix - 1, high.0, low.0]);
        let power = |at: &[usize]| (at[0] + 1) * (at[1] * high.1 + at[2] * low.1);
        [0, 1].map(|part| {
            let table = Array::from_fn(ty.clone(), |at| Scalar::new(root(power(at), order)[part]));
            self.routine.arrays.declare(ty.clone(), Origin::Constant(table.expect("the table is small")))
        })
    }
}

/// The fewest butterflies that make up a length, and the most alike.
fn radices(len: usize) -> Vec<usize> {
    let (mut primes, mut rest) = (Vec::new(), len);
    while rest > 1 {
        primes.push(butterfly::least_factor(rest));
        rest /= primes[primes.len() - 1];
    }
    let dealt = |count: usize| {
        let mut radices = vec![1; count];
        for prime in primes.iter().rev() {
            let least = radices.iter_mut().min()?;
            *least = Some(*least * prime).filter(|&radix| radix <= MAX_RADIX || *least == 1)?;
        }
        Some(radices)
    };
    (1..).find_map(dealt).expect("each prime can be a radix")
}

/// Into how many interleaved parts a line is best cut, unless it is one butterfly. The parts fill the lanes first, and
/// then their frequencies do.
fn parts_of_line(len: usize) -> Option<usize> {
    let work = |length: usize, lanes: usize| (radices(length).len() + 1) * length * lanes.next_multiple_of(LANES);
    let divisors = (2..=len.isqrt()).rev().filter(|&divisor| len.is_multiple_of(divisor));
    let balanced = divisors.take(3).filter(|_| radices(len).len() > 1);
    balanced.min_by_key(|&parts| work(len / parts, parts) + work(parts, len / parts))
}
