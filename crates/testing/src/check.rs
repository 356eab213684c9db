//! Compares a case's results with the interpreter's.

use std::cell::LazyCell;

use einloom_core::{Array, DType, Kind, Scalar};
use einloom_graph::elements::walk;
use einloom_graph::rewrite::replay;
use einloom_graph::{Op, evaluate, interpret};

use crate::Case;

/// How far an output may be from the interpreter's.
#[derive(Clone, Debug)]
pub(crate) enum Tolerance {
    /// This many units in its own last place.
    Ulps(u32),
    /// [`ROUNDINGS`] of the coarsest among the finite values that it comes from.
    Rounding,
    /// For each element, twice [`ROUNDINGS`] of the sum of its terms' sizes, which this holds.
    Terms(Array),
}

/// Enough for a long sum in any order, and little beside a missing term: derivatives are taken at small integers.
const ROUNDINGS: f64 = 32.0;

impl Case {
    /// Checks results against the interpreter's. They must be the same but for NaNs' payloads and zeros' signs, or
    /// within a few ULP for transcendental functions. The error shows the first mismatch, the arguments and the program.
    pub fn check(&self, actual: &[Array]) -> Result<(), String> {
        self.compare(actual).map_err(|mismatch| {
            let describe = |argument: &Array| format!("  {argument:?} {:?}\n", argument.layout());
            let arguments: String = self.arguments.iter().map(describe).collect();
            format!("seed {}: {mismatch}\narguments:\n{arguments}program:\n{}", self.seed, self.program)
        })
    }

    fn compare(&self, actual: &[Array]) -> Result<(), String> {
        let expected = interpret(&self.program, &self.arguments).map_err(|error| error.to_string())?;
        let [given, due] = [actual, &expected].map(|arrays| arrays.iter().map(Array::ty).collect::<Vec<_>>());
        if given != due {
            return Err(format!("the results are {given:?}, not {due:?}"));
        }
        let roundings = LazyCell::new(|| self.roundings());
        for (output, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            let terms = match &self.tolerances[output] {
                Tolerance::Terms(sizes) => Vec::from_iter(walk(sizes).map(Scalar::to_f64)),
                _ => Vec::new(),
            };
            let is_close = |position: usize, actual: Scalar, expected: Scalar| {
                // An error that is not finite is never within a bound.
                let error = (actual.to_complex() - expected.to_complex()).l1_norm();
                match self.tolerances[output] {
                    Tolerance::Ulps(ulps) => agree(actual, expected, ulps),
                    _ if agree(actual, expected, 0) => true,
                    Tolerance::Rounding => error <= ROUNDINGS * roundings[output],
                    Tolerance::Terms(_) => error <= 2.0 * ROUNDINGS * f64::from(f32::EPSILON) * terms[position],
                }
            };
            let pairs = walk(actual).zip(walk(expected)).enumerate();
            let mut wrong = pairs.filter(|&(position, (actual, expected))| !is_close(position, actual, expected));
            if let Some((position, (given, due))) = wrong.next() {
                let (value, index) = (self.program.outputs()[output], actual.shape().indices().nth(position));
                return Err(format!(
                    "output {output} ({value}) at {:?} is {given}, not {due}; {} of its {} elements are wrong",
                    index.unwrap_or_default(),
                    1 + wrong.count(),
                    actual.shape().numel(),
                ));
            }
        }
        Ok(())
    }

    /// For each output, the largest unit in the last place of any computed value that it comes from.
    fn roundings(&self) -> Vec<f64> {
        let mut values = Vec::from_iter(self.arguments.iter().map(|argument| (argument.clone(), 0.0)));
        let outputs = replay(&self.program, &Vec::from_iter(0..values.len()), |instruction, operands| {
            let arrays = Vec::from_iter(operands.iter().map(|&operand| values[operand].0.clone()));
            let inherited = operands.iter().map(|&operand| values[operand].1).fold(0.0, f64::max);
            let first = values.len();
            for result in evaluate(&instruction.op, &arrays).expect("the whole program ran") {
                let own = if matches!(instruction.op, Op::Constant(_)) { 0.0 } else { rounding(&result) };
                let rounding = if result.dtype().real().is_float() { own.max(inherited) } else { 0.0 };
                values.push((result, rounding));
            }
            (first..values.len()).collect()
        });
        outputs.into_iter().map(|output| values[output].1).collect()
    }
}

/// A unit in the last place of an array's largest finite element, or of one.
fn rounding(array: &Array) -> f64 {
    let epsilon = match array.dtype().real() {
        // These are summed in `f32`, and so are seldom off by more than their last rounding.
        DType::BF16 => 4.0 / ROUNDINGS / 128.0,
        DType::F16 => 4.0 / ROUNDINGS / 1024.0,
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    };
    let sizes = walk(array).map(|element| element.to_complex().l1_norm());
    epsilon * sizes.filter(|size| size.is_finite()).fold(1.0, f64::max)
}

fn agree(actual: Scalar, expected: Scalar, ulps: u32) -> bool {
    let real = actual.dtype().real();
    match actual.dtype().kind() {
        Kind::Float if actual.to_f64().is_nan() || expected.to_f64().is_nan() => {
            actual.to_f64().is_nan() && expected.to_f64().is_nan()
        }
        Kind::Float => rank(actual).abs_diff(rank(expected)) <= ulps.into(),
        Kind::Complex => {
            // Each part rests on several real functions, and may be off by as much as the larger part.
            let (z, w, ulps) = (actual.to_complex(), expected.to_complex(), 4 * ulps);
            let size = Scalar::from_f64(real, w.re.abs().max(w.im.abs()));
            let slack = f64::from(ulps) * (Scalar::from_bits(real, size.bits() + 1).to_f64() - size.to_f64());
            let close =
                |x: f64, y| agree(Scalar::from_f64(real, x), Scalar::from_f64(real, y), ulps) || (x - y).abs() <= slack;
            close(z.re, w.re) && close(z.im, w.im)
        }
        _ => actual == expected,
    }
}

/// A float's position among all floats, counted from zero.
fn rank(float: Scalar) -> i128 {
    let sign = 1 << (8 * float.dtype().size() - 1);
    let magnitude = (float.bits() & !sign) as i128;
    if float.bits() & sign == 0 { magnitude } else { -magnitude }
}
