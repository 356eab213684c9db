//! Why a function recompiled, and the checked mode.

use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom::{ErrorKind, Result, Stage};

use crate::checks::*;

#[derive(Clone, Tree)]
struct Scaled {
    parts: Vec<Tensor>,
    #[tree(static)]
    factor: f64,
}

#[test]
fn a_recompilation_says_what_changed() {
    let function = jit_mut(|state: &mut Scaled, x: &Tensor| x * state.factor);
    let why = |parts: &[usize], factor: f64| {
        let mut state = Scaled { parts: parts.iter().map(|&length| counting([length])).collect(), factor };
        function.call(&mut state, &floats([1.])).unwrap();
        function.why_recompiled()
    };
    Settings::new().device(Device::Reference).check(false).scope(|| {
        assert_eq!([why(&[2], 1.0), why(&[2], 1.0)], [None, None]);
        assert_eq!(why(&[3], 1.0).unwrap(), "`state.parts.0` changed from f32(2) to f32(3)");
        assert_eq!(why(&[3], 0.5).unwrap(), "the static `state.factor` changed from 1.0 to 0.5");
        let longer = "the length of `state.parts` changed from 1 to 2; `state.parts.1` changed from absent to f32(4)";
        assert_eq!(why(&[3, 4], 0.5).unwrap(), longer);
        let checked = Settings::new().check(true).scope(|| why(&[3, 4], 0.5));
        assert_eq!(checked.unwrap(), "the setting `check` changed to true");
        assert!(why(&[1; 9], 0.5).unwrap().ends_with("and 7 more"));
        assert!(why(&[1; 9], f64::NAN).unwrap().contains("does not equal itself"));
    });
}

/// Asserts that `action` fails in the checked mode, blaming the line that calls this, and otherwise only on an index.
#[track_caller]
fn reports(start: &str, action: impl Fn() -> Result<Tensor>) {
    let caller = std::panic::Location::caller();
    let outcome = |check| Settings::new().check(check).scope(|| action()?.evaluate().map(drop));
    on_each_device(|| {
        let error = outcome(true).expect_err(start);
        let (message, place) = (error.to_string(), format!("\n  at {}:{}:", caller.file(), caller.line()));
        assert!(
            error.kind() == ErrorKind::Check && message.starts_with(start) && message.contains(&place),
            "{message}"
        );
        assert_eq!(outcome(false).err().map(|error| error.kind()), start.contains("index").then_some(ErrorKind::Index));
    });
}

#[test]
fn the_first_nan_is_reported_with_its_line() {
    let x = floats([1., -1.]);
    let later = |y: Tensor| (y * 2).exp().sum(..);
    reports("log: the result has a NaN at [1] of f32(2)", || Ok(later(x.log())));
    reports("div: the result has a NaN at [0]", || Ok(later((&x - 1) / 0)));
    reports("sqrt: the result", || jit(|x: &Tensor| later(x.sqrt())).call(&x));
    reports("sqrt: the result", || Ok(grad(|x: &Tensor| later(x.sqrt()))(&x)));
    reports("sqrt: the result", || jit(grad(|x: &Tensor| later(x.sqrt()))).call(&x));
    reports("sqrt: the result has a NaN at [1]", || Ok(vmap(|x: &Tensor| later(x.sqrt()))(&x)));
    reports("sqrt: the result", || Ok(scan(&x.sum(..), &x, |sum, x| (sum + x.sqrt(), ())).0));
    reports("matmul: the result", || Ok(later(floats([INF, INF]).matmul(&x))));
    reports("", || Ok(later(floats([-INF, -INF]).softmax(0))));
    reports("", || Ok(later(floats([INF, -INF]).mean(0))));
    reports("", || Ok(later(einsum("i,i", [&floats([INF, INF]), &x]))));
    // A branch that only passes a NaN on is not to blame.
    reports("exp: the result", || Ok(cond(&Tensor::scalar(true), || floats([NAN]), || floats([0.])).exp()));
}

#[test]
fn a_nan_in_a_gradient_blames_the_op_whose_derivative_made_it() {
    let (zero, earlier, later) = (floats([0.]), |x: &Tensor| x * 2, |y: Tensor| (y * 0.0).sum(..));
    reports("sqrt: the derivative has a NaN", || Ok(grad(|x: &Tensor| later(earlier(x).sqrt()))(&zero)));
    reports("sqrt: the derivative", || jit(grad(|x: &Tensor| later(earlier(x).sqrt()))).call(&zero));
}

#[test]
fn a_stray_index_is_reported_with_its_line() {
    let (x, past, before) = (counting([4]), Tensor::from([1, 4]), Tensor::from([-4, -5]));
    reports("take: the index 4 is outside -4..=3, at [1] of i32(2)", || Ok(x.take(&past, 0)));
    reports("take: the index -5", || jit(|indices: &Tensor| x.take(indices, 0)).call(&before));
    reports("take: the index 4", || Ok(grad(|x: &Tensor| x.take(&past, 0).sum(..))(&x)));
    reports("add: the index 4", || Ok(x.at(&past).add(1)));
}

#[test]
fn checks_change_no_value_and_leave_no_trace_when_off() {
    let loss = |x: &Tensor| cross_entropy(&x.tanh().matmul(&x.t()), &Tensor::from([0, 1]));
    let (x, function) = (counting([2, 3]) / 5, jit(grad(loss)));
    let run =
        || (elements(&function.call(&x).unwrap()), function.describe(&x, Stage::Graph).unwrap().contains("check"));
    let [off, on] = [false, true].map(|check| Settings::new().device(Device::Reference).check(check).scope(run));
    assert_eq!((off.0, off.1, on.1), (on.0, false, true));
}
