//! Compares a case's results with the interpreter's.

use einloom_core::{Array, Kind, Scalar};

use super::Case;
use crate::interpret;
use crate::interpreter::elements::walk;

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
        for (output, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            let pairs = walk(actual).zip(walk(expected)).enumerate();
            let mut wrong = pairs.filter(|&(_, (actual, expected))| !agree(actual, expected, self.tolerances[output]));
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
