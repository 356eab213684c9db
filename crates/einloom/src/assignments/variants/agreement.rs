//! Holds variants against the first, on one sample.

use einloom_core::{Array, Scalar};

use crate::Result;
use crate::assignments::routine::refusal;
use crate::assignments::{Bindings, Routine};

/// An error that names the first cell in which one of `others` differs from `first`, by more than any `tolerance`.
pub(super) fn check(first: &Routine, others: &[Routine], sample: &Bindings, tolerance: Option<f64>) -> Result<()> {
    let results = |routine: &Routine| {
        let mut bindings = sample.clone();
        routine.run(&mut bindings).map(|()| bindings)
    };
    let expected = results(first)?;
    for other in others {
        let found = results(other)?;
        for array in first.written() {
            let [due, given] = [expected[array].contiguous()?, found[array].contiguous()?];
            if due.bytes_of(due.dtype())? == given.bytes_of(due.dtype())? {
                continue;
            }
            let (due, given) = (due.fetched()?, given.fetched()?);
            let Some(cell) = first_difference(due, given, tolerance) else { continue };
            let advice = match tolerance {
                None if due.dtype().is_float() => ". If that is rounding, and may depend on tuning, give a `tolerance`",
                _ => "",
            };
            return Err(refusal(format_args!(
                "the variant `{}` gives {}{cell:?} = {}, but `{}` gives {}{}{advice}",
                other.label(),
                first.names.array(array),
                given.get(&cell),
                first.label(),
                due.get(&cell),
                first.symbols_in(sample),
            )));
        }
    }
    Ok(())
}

fn first_difference(due: &Array, given: &Array, tolerance: Option<f64>) -> Option<Vec<usize>> {
    let magnitudes = due.elements().map(|element| element.to_f64().abs()).filter(|magnitude| magnitude.is_finite());
    let margin = tolerance.filter(|_| due.dtype().is_float()).map(|share| share * magnitudes.fold(0.0, f64::max));
    let agree = |due: Scalar, given: Scalar| {
        let (x, y) = (due.to_f64(), given.to_f64());
        due.bits() == given.bits() || x.is_nan() && y.is_nan() || margin.is_some_and(|margin| (x - y).abs() <= margin)
    };
    due.shape().indices().find(|cell| !agree(due.get(cell), given.get(cell))).map(|cell| cell.to_vec())
}
