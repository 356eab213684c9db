//! Compiling ahead, checked calls and buckets.

use std::collections::BTreeMap;

use einloom::prelude::*;
use einloom::{Buckets, ErrorKind, compilations};

use crate::checks::*;

#[derive(Clone, Tree)]
struct Request {
    tokens: Tensor,
    length: Tensor,
}

fn mean_token(Request { tokens, length }: &Request) -> Tensor {
    Tensor::arange(tokens.size(1), DType::I32).lt(length).select(tokens, 0).sum(1) / length
}

fn request_of(batch: usize, length: usize) -> Request {
    Request { tokens: Tensor::zeros([batch, length], DType::F32), length: Tensor::zeros([], DType::I32) }
}

#[test]
fn programs_compile_from_types_alone() {
    let huge = request_of(1 << 20, 1 << 20);
    let never_computed = Request { tokens: counting([1, 3]).exp(), ..request_of(1, 3) };
    jit(mean_token).compile([huge.clone(), never_computed.clone()]).unwrap();
    assert!(!huge.tokens.has_host_storage() && !never_computed.tokens.is_evaluated());
}

#[test]
fn requests_of_every_size_share_a_few_programs() {
    on_each_device(|| {
        let (batches, lengths) = (Buckets::new([4, 1]), Buckets::powers_of_two(3, 12));
        assert_eq!(Vec::from_iter(lengths.sizes()), [4, 8, 12]);
        let examples = batches.sizes().flat_map(|batch| lengths.sizes().map(move |length| request_of(batch, length)));
        let model = jit(mean_token).compile(examples).unwrap();
        let serve = |batch: usize, length: usize| {
            let tokens = Tensor::from_slice([batch, length], &vec![length as f32; batch * length]);
            let tokens = batches.pad(&lengths.pad(&tokens, -1, NAN)?, 0, 0)?;
            let means = model.call(&Request { tokens, length: Tensor::scalar(length as i32) })?;
            means.narrow(0, 0, batch).to_vec::<f32>()
        };
        std::thread::scope(|scope| {
            for batch in 1..=4 {
                scope.spawn(move || {
                    (1..=12).for_each(|length| assert_eq!(serve(batch, length), Ok(vec![length as f32; batch])));
                    assert_eq!(compilations(), 0);
                });
            }
        });
        assert_eq!(serve(1, 13).unwrap_err().to_string(), "a length of 13 is past the greatest bucket, 12");
        assert!(lengths.pad(&floats([1.]), 1, 0).unwrap_err().to_string().contains("axis 1 is out of range"));
    });
}

#[test]
fn a_call_that_does_not_fit_names_the_leaf() {
    let model = jit(mean_token).compile([request_of(1, 4), request_of(2, 4)]).unwrap();
    let before = compilations();
    let error = model.call(&Request { length: Tensor::scalar(1i64), ..request_of(2, 4) }).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Type);
    assert_eq!(error.to_string(), "no program fits this call: `arguments.length` is i64(), not i32()");
    assert_eq!(compilations(), before);

    let named = |name: &str| BTreeMap::from([(name.to_owned(), floats([1.]))]);
    let echo = jit(|map: &BTreeMap<String, Tensor>| map["x"].clone()).compile([named("x")]).unwrap();
    assert!(echo.call(&named("y")).unwrap_err().to_string().contains("`arguments.x` is absent, not f32(1)"));
}

#[test]
fn precompiled_state_is_updated_or_left_alone() {
    let zeros = || Tensor::zeros([2], DType::F32);
    let add = jit_mut(|total: &mut Tensor, x: &Tensor| *total += x).compile([(zeros(), zeros())]).unwrap();
    let mut total = floats([1., 2.]);
    add.call(&mut total, &floats([10., 20.])).unwrap();
    assert!(add.call(&mut total, &floats([1.])).is_err());
    assert_close(&total, &[11, 22]);
    let twice = jit_mut(|total: &mut Tensor, x: &Tensor| (0..2).for_each(|_| add.call(total, x).unwrap()));
    twice.call(&mut total, &floats([1., 1.])).unwrap();
    assert_close(&total, &[13, 24]);
}

#[test]
fn a_precompiled_function_can_be_differentiated() {
    let squares = jit(|x: &Tensor| (x * x).sum(..)).compile([Tensor::zeros([2], DType::F32)]).unwrap();
    assert_close(&grad(|x: &Tensor| squares.call(x).unwrap())(&floats([1., 2.])), &[2, 4]);
}
