//! A short Fourier transform, written out.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use einloom_graph::{Binary, Unary};

use crate::{Composer, NodeId};

/// A node, or its negation, which costs nothing until it is stored.
#[derive(Clone, Copy)]
struct Signed {
    node: NodeId,
    is_negated: bool,
}

impl Signed {
    fn negated(self) -> Signed {
        Signed { is_negated: !self.is_negated, ..self }
    }

    fn plus(self, other: Signed, composer: &mut Composer) -> Signed {
        let (x, y) = if self.is_negated { (other, self) } else { (self, other) };
        let function = if x.is_negated == y.is_negated { Binary::Add } else { Binary::Sub };
        Signed { node: composer.binary(function, x.node, y.node), ..x }
    }

    fn times(self, other: Signed, composer: &mut Composer) -> Signed {
        let node = composer.binary(Binary::Mul, self.node, other.node);
        Signed { node, is_negated: self.is_negated != other.is_negated }
    }

    fn scaled(self, factor: f64, composer: &mut Composer) -> Signed {
        let factor = if self.is_negated { -factor } else { factor };
        Signed { node: composer.with(Binary::Mul, self.node, factor), is_negated: false }
    }
}

/// A complex number.
#[derive(Clone, Copy)]
pub(super) struct Number([Signed; 2]);

impl Number {
    pub fn new(parts: [NodeId; 2]) -> Number {
        Number(parts.map(|node| Signed { node, is_negated: false }))
    }

    pub fn parts(self, composer: &mut Composer) -> [NodeId; 2] {
        self.0.map(|Signed { node, is_negated }| if is_negated { composer.unary(Unary::Neg, node) } else { node })
    }

    pub fn times(self, Number([c, d]): Number, composer: &mut Composer) -> Number {
        let [along, across] = [c, d].map(|factor| Number(self.0.map(|part| part.times(factor, composer))));
        along.plus(across.turned(3), composer)
    }

    fn plus(self, other: Number, composer: &mut Composer) -> Number {
        Number([0, 1].map(|part| self.0[part].plus(other.0[part], composer)))
    }

    fn scaled(self, factor: f64, composer: &mut Composer) -> Number {
        Number(self.0.map(|part| part.scaled(factor, composer)))
    }

    /// Times `-i`, so many times.
    fn turned(self, quarters: usize) -> Number {
        (0..quarters % 4).fold(self, |Number([re, im]), _| Number([im, re.negated()]))
    }

    /// Times [`root`].
    fn rotated(self, power: usize, order: usize, composer: &mut Composer) -> Number {
        match (8 * power / order, 8 * power % order) {
            (eighths, 0) if eighths % 2 == 0 => self.turned(eighths / 2),
            (eighths, 0) => self.plus(self.turned(1), composer).scaled(FRAC_1_SQRT_2, composer).turned(eighths / 2),
            _ => {
                let [along, across] = root(power, order).map(|factor| self.scaled(factor, composer));
                along.plus(across.turned(3), composer)
            }
        }
    }
}

/// What gives each term of a signal. It is asked when that is first needed, which keeps few values waiting.
type Terms<'a> = &'a dyn Fn(&mut Composer, usize) -> Number;

/// The spectrum of `len` terms.
pub(super) fn butterfly(composer: &mut Composer, len: usize, term: Terms<'_>) -> Vec<Number> {
    let factor = least_factor(len);
    if factor == len {
        let terms = Vec::from_iter((0..len).map(|position| term(composer, position)));
        return of_prime(composer, &terms);
    }
    let (rest, mut spectra, mut results) = (len / factor, Vec::new(), Vec::new());
    for part in 0..factor {
        spectra.push(butterfly(composer, rest, &|composer, position| term(composer, position * factor + part)));
    }
    for frequency in 0..rest {
        let terms = (0..).zip(&spectra).map(|(part, own)| own[frequency].rotated(part * frequency, len, composer));
        let terms = Vec::from_iter(terms);
        results.push(of_prime(composer, &terms));
    }
    (0..len).map(|frequency| results[frequency % rest][frequency / rest]).collect()
}

/// Terms and frequencies pair off with their mirror images, which leaves a quarter of the products.
fn of_prime(composer: &mut Composer, terms: &[Number]) -> Vec<Number> {
    let len = terms.len();
    let with_and_without =
        |x: Number, y: Number, composer: &mut Composer| [y, y.turned(2)].map(|y| x.plus(y, composer));
    if let [x, y] = *terms {
        return with_and_without(x, y, composer).into();
    }
    let pairs = Vec::from_iter((1..=len / 2).map(|at| with_and_without(terms[at], terms[len - at], composer)));
    let mut spectrum = vec![pairs.iter().fold(terms[0], |total, [sum, _]| total.plus(*sum, composer)); len];
    for frequency in 1..=len / 2 {
        let [even, odd] = [0, 1].map(|part| {
            let mut total = (part == 0).then_some(terms[0]);
            for (at, pair) in (1..).zip(&pairs) {
                let product = pair[part].scaled(root(at * frequency, len)[part], composer);
                total = Some(total.map_or(product, |total| total.plus(product, composer)));
            }
            total.expect("there is a pair")
        });
        [spectrum[frequency], spectrum[len - frequency]] = with_and_without(even, odd.turned(3), composer);
    }
    spectrum
}

pub(super) fn least_factor(number: usize) -> usize {
    (2..=number).find(|&factor| number.is_multiple_of(factor)).expect("the number is more than one")
}

/// The parts of `e^(-2πi power / order)`. The angle is reduced to the nearest axis in integers, so nothing is lost.
pub(super) fn root(power: usize, order: usize) -> [f64; 2] {
    let (power, order) = (power as u64 % order as u64, order as u64);
    let quarters = (8 * power + order) / (2 * order);
    let (sin, cos) = libm::sincos(FRAC_PI_2 * (4.0 * power as f64 - (quarters * order) as f64) / order as f64);
    (0..quarters).fold([cos, -sin], |[re, im], _| [im, -re])
}
