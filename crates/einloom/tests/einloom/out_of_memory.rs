//! An allocation that cannot be had is an error, wherever it is asked for.

use einloom::prelude::*;
use einloom::stablehlo::Function;
use einloom::{ErrorKind, Result};

use crate::checks::*;

/// More elements than any address space holds.
const VAST: usize = 1 << 56;

#[track_caller]
fn assert_refused<T>(outcome: Result<T>) {
    assert_eq!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Memory));
}

#[test]
fn a_vast_tensor_cannot_be_read() {
    on_each_device(|| {
        for vast in [Tensor::zeros([VAST], DType::F32), floats([1.]).broadcast_to([VAST])] {
            assert_refused(vast.to_vec::<f32>());
            assert_refused(vast.reshape([VAST / 4, 4]).to_rows::<f32>());
            assert_refused(vast.clone().as_mut_slice::<f32>());
        }
        assert_refused(Tensor::zeros([VAST, 0], DType::F32).to_rows::<f32>());
    });
}

#[test]
fn a_vast_result_cannot_be_computed() {
    let ops: [fn(&Tensor) -> Tensor; 9] = [
        |x| Tensor::arange(VAST, DType::F32) + x,
        |x| x.pad(&[(0, VAST)], 1),
        |x| x.broadcast_to([VAST]).cumsum(0),
        |x| (Tensor::arange(VAST, DType::F32) * x).sort(0).narrow(0, VAST / 2, 1),
        |x| x.broadcast_to([VAST / 4, 1]).matmul(&x.broadcast_to([1, 4])),
        |x| x.segment_sum(&Tensor::from([0]), VAST),
        |x| x.take(&Tensor::zeros([VAST], DType::I32), 0) + Tensor::arange(VAST, DType::F32),
        |x| unfold(VAST, x, |x| (x + 1, x.clone())).1,
        |x| grad(|x: &Tensor| unfold(VAST, x, |x| (x.sin(), ())).0.sum(..))(x),
    ];
    on_each_device(|| {
        let x = floats([2.]);
        for op in ops {
            assert_refused(op(&x).evaluate());
            assert_refused(jit(op).call(&x));
        }
        assert_close(&(&x + 1), &[3]);
    });
}

#[test]
fn a_failed_update_keeps_its_state() {
    on_each_device(|| {
        let step = jit_mut(|total: &mut Tensor, (): &()| {
            *total += 1;
            Tensor::arange(VAST, DType::F32) + &*total
        });
        let mut total = floats([1.]);
        assert_refused(step.call(&mut total, &()));
        assert_close(&total, &[1]);
    });
}

#[test]
fn a_short_text_may_ask_for_a_vast_array() {
    let ty = format!("tensor<{VAST}xf32>");
    let text = format!("func.func @main() -> {ty} {{ %x = stablehlo.iota dim = 0 : {ty} return %x : {ty} }}");
    on_each_device(|| assert_refused(Function::parse(&text).unwrap().call(&[])));
}
