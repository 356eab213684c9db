//! Complex arithmetic, moduli and roots, scaled so that nothing overflows or underflows on the way.

use std::ops::{Add, Div, Mul};

use super::{Complex, Term};

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// Between this and its reciprocal, products of two parts are safe.
pub(super) const HUGE: f64 = power_of_two(500);

/// Its square brings any `f64` back within [`HUGE`].
const RESCUE: f64 = power_of_two(300);

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Complex::new(self.re + other.re, self.im + other.im)
    }
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Complex::new(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
    }
}

impl Div for Complex<'_> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        let ((z, z_root), (w, w_root)) = (self.balanced(), divisor.balanced());
        z.over(w, Some(w_root / z_root))
    }
}

impl<'a> Complex<'a> {
    /// The quotient of numbers that are safe to square, times the square of any `root`.
    pub(super) fn over(self, w: Self, root: Option<Term<'a>>) -> Self {
        let (z, norm) = (self, w.norm());
        let quotient = (z * w.conj()).map(|part| part / norm);
        let quotient = root.map_or(quotient, |root| quotient.map(|part| part * root * root));

        // With a zero or an infinity that may be all NaNs, where the operands still fix a direction and a size.
        let direction = Complex::new(w.re.sign_onto(1.0), 0.0).only_if(w.is_zero(), w.direction());
        let size = (w.is_zero() | z.is_infinite()).select(f64::INFINITY, 0.0);
        let size = (z.is_infinite() & w.is_infinite()).select(f64::NAN, size);
        let limit = (z.direction() * direction.conj()).map(|part| part * size);
        limit.only_if(quotient.re.is_nan() & quotient.im.is_nan(), quotient)
    }

    /// This number times `root²`, which is safe to square, and `root`, a power of two.
    pub(super) fn balanced(self) -> (Self, Term<'a>) {
        let root = self.exceeds(HUGE).select(1.0 / RESCUE, self.exceeds(1.0 / HUGE).select(1.0, RESCUE));
        let scale = root * root;
        (self.map(|part| part * scale), root)
    }

    /// The square of the modulus.
    pub(super) fn norm(self) -> Term<'a> {
        self.is_infinite().select(f64::INFINITY, self.re * self.re + self.im * self.im)
    }

    pub(super) fn modulus(self) -> Term<'a> {
        let (z, root) = self.balanced();
        z.norm().sqrt() * root.gt(1.0).select(1.0 / (RESCUE * RESCUE), root.lt(1.0).select(RESCUE * RESCUE, 1.0))
    }

    pub(super) fn argument(self) -> Term<'a> {
        self.im.atan2(self.re)
    }

    /// A finite number in the same direction.
    fn direction(self) -> Self {
        self.map(|part| part.sign_onto(part.is_infinite().select(1.0, 0.0))).only_if(self.is_infinite(), self)
    }

    pub(super) fn polar(modulus: Term<'a>, angle: Term<'a>) -> Self {
        Complex::new(product(modulus, angle.cos()), product(modulus, angle.sin()))
    }

    /// Of a number that is safe to square.
    pub(super) fn sign(self) -> Self {
        let modulus = self.norm().sqrt();
        self.only_if(self.is_zero(), self.map(|part| part / modulus))
    }

    pub(super) fn sqrt(self) -> Self {
        let (z, root) = self.balanced();
        let larger = ((z.re.abs() + z.norm().sqrt()) * 0.5).sqrt() / root;
        let smaller = self.is_zero().select(0.0, self.im.abs() / (2.0 * larger));
        let magnitudes = Complex::new(smaller, larger).only_if(self.re.lt(0.0), Complex::new(larger, smaller));
        let Complex { re, im } = Complex::new(f64::INFINITY, f64::INFINITY).only_if(self.im.is_infinite(), magnitudes);
        Complex::new(re, self.im.sign_onto(im))
    }

    pub(super) fn cbrt(self) -> Self {
        let (z, root) = self.balanced();
        Complex::polar(z.norm().sqrt().cbrt() / (root * root).cbrt(), self.argument() / 3.0)
    }
}

/// A product in which zero prevails over infinity and NaN.
pub(super) fn product<'a>(x: Term<'a>, y: Term<'a>) -> Term<'a> {
    let plain = x * y;
    let zero = x.eq(0.0).select(y.sign_onto(x), x.sign_onto(y));
    (plain.is_nan() & (x.eq(0.0) | y.eq(0.0))).select(zero, plain)
}

/// `start + re² + im²`, as if in twice the precision: Dekker's exact products, and Knuth's exact sums.
pub(super) fn plus_norm<'a>(start: Term<'a>, z: Complex<'a>) -> Term<'a> {
    let (mut sum, mut error) = (start, Term::from(0.0));
    for part in [z.re, z.im] {
        let spread = part * (power_of_two(27) + 1.0);
        let high = spread - (spread - part);
        let (low, square) = (part - high, part * part);
        let total = sum + square;
        let taken = total - sum;
        let from_square = ((high * high - square) + 2.0 * high * low) + low * low;
        let from_sum = (sum - (total - taken)) + (square - taken);
        (sum, error) = (total, error + (from_square + from_sum));
    }
    sum + error
}
