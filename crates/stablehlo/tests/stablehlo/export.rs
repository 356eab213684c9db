//! Export, and then import, keeps a program's results.

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::{Builder, Fft, Op, Program, interpret};
use einloom_stablehlo::{Outcome, check, export};

use crate::{SAMPLES, read, reference};

fn round_trip(program: &Program) -> Program {
    read(&export(program, &[]).unwrap_or_else(|error| panic!("{error}\n{program}"))).program
}

#[test]
fn random_programs_keep_their_results() {
    for case in (0..400).map(einloom_testing::case) {
        let results = interpret(&round_trip(&case.program), &case.arguments).unwrap();
        case.check(&results).unwrap_or_else(|mismatch| panic!("{mismatch}"));
    }
}

#[test]
fn the_samples_still_pass() {
    for sample in SAMPLES {
        let outcomes = check("sample", sample.as_bytes(), &mut |program, given| reference(&round_trip(program), given));
        assert!(outcomes.iter().all(|outcome| *outcome == Outcome::Passed), "{outcomes:?}");
    }
}

#[test]
fn constants_keep_every_bit() {
    let special = [1.0 / 7.0, f64::NAN, -f64::NAN, f64::NEG_INFINITY, -0.0, 1e-40, 1e30, 7.038531e-26];
    for (&dtype, len) in DType::ALL.iter().flat_map(|dtype| [0, 1, 40, 300].map(|len| (dtype, len))) {
        let element = |index: &[usize]| match special.get(index[0]) {
            Some(&value) => Scalar::from_f64(dtype, value),
            None => {
                Scalar::from_bits(dtype, (index[0] as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
            }
        };
        let array = Array::from_fn(ArrayType::new(dtype, [len, 2]), element).unwrap();
        let mut builder = Builder::new();
        let constant = builder.constant(array.clone());
        assert_eq!(interpret(&round_trip(&builder.finish(&[constant])), &[]).unwrap(), [array]);
    }
}

#[test]
fn a_transform_of_four_axes_is_split() {
    let signal =
        Array::from_fn(ArrayType::new(DType::F64, [3, 2, 2, 4]), |at| Scalar::new((at[0] * at[3] + at[1]) as f64));
    let (mut builder, lengths) = (Builder::new(), [3, 2, 2, 4]);
    let x = builder.constant(signal.unwrap());
    let spectrum = builder.apply(Op::Fft { kind: Fft::Real, lengths: lengths.into() }, &[x]).unwrap();
    let again = builder.apply(Op::Fft { kind: Fft::InverseReal, lengths: lengths.into() }, &[spectrum]).unwrap();
    let program = builder.finish(&[spectrum, again]);
    assert_eq!(export(&program, &[]).unwrap().matches("stablehlo.fft").count(), 4);
    for (before, after) in interpret(&program, &[]).unwrap().iter().zip(interpret(&round_trip(&program), &[]).unwrap())
    {
        assert!(before.elements().zip(after.elements()).all(|(x, y)| (x.to_complex() - y.to_complex()).norm() < 1e-12));
    }
}

#[test]
fn aliases_are_written() {
    let mut builder = Builder::new();
    let [x, y] = [2, 3].map(|len| builder.input(ArrayType::new(DType::F32, [len])));
    assert_eq!(read(&export(&builder.finish(&[y, x]), &[(1, 0)]).unwrap()).aliases, [(1, 0)]);
}
