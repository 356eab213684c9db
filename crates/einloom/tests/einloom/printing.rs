//! Tensors as text. NumPy's text for random arrays comes from `scripts/print_cases.py`.

use einloom::Complex64;
use einloom::prelude::*;

use crate::checks::*;

#[test]
fn random_arrays_print_as_in_numpy() {
    for case in include_str!("fixtures/printing.txt").split("== ").skip(1) {
        let (header, expected) = case.split_once('\n').unwrap();
        let [dtype, shape, pattern] = header.split('|').collect::<Vec<_>>()[..] else { panic!("{header}") };
        let dtype = *DType::ALL.iter().find(|each| each.name() == dtype).unwrap();
        let shape = Shape::from_iter(shape.split(',').map(|extent| extent.parse().unwrap()));
        let mut numbers = pattern.split(',').map(|number| number.parse().unwrap()).cycle();
        let mut next = || numbers.next().unwrap();
        let element = |_| Complex64::new(next(), if dtype.is_complex() { next() } else { 0.0 });
        let x = Tensor::from_vec(&shape, (0..shape.numel()).map(element).collect());
        assert_eq!(on_reference(|| x.cast(dtype).to_string()), expected.trim_end(), "{header}");
    }
}

#[test]
fn the_format_chooses_decimals_notation_and_elision() {
    let x = floats([1., -20.26, NAN]);
    assert_eq!(format!("{x:.1} {x:.0}"), "[  1.0 -20.3   nan] [  1 -20 nan]");
    assert_eq!(format!("{x:e} {x:.1e}"), "[ 1.000e+00 -2.026e+01        nan] [ 1.0e+00 -2.0e+01      nan]");
    assert_eq!(format!("{0} {0:6.2} {0:e}", x.index(1)), "-20.26 -20.26 -2.026e+01");
    let long = Tensor::arange(1001, DType::I32);
    assert_eq!(long.to_string(), "[   0    1    2 ...  998  999 1000]");
    assert!(format!("{long:#}").contains(" 500 "));
    assert_eq!(counting([2, 0]).to_string(), "[]");
}

#[test]
fn what_cannot_be_shown_prints_its_type() {
    let traced = jit(|x: &Tensor| assert_eq!(format!("{:.2}", x + 1), "f32(2, 3) (traced)"));
    traced.call(&counting([2, 3])).unwrap();
    assert!(Tensor::full([2; 40], 1).to_string().starts_with("i32(2, 2, "));
}
