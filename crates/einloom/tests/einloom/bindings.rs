//! What a binding needs: memory that is lent, failures as errors, and loops that can be stopped.

use std::panic::catch_unwind;
use std::sync::Arc;

use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{ArrayType, ErrorKind, Memory, catch_misuse, interruptible};

pub struct Shared(pub Arc<[i32]>);

impl Memory for Shared {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

struct Given(Vec<i32>);

impl Memory for Given {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        Some(bytemuck::cast_slice_mut(&mut self.0))
    }
}

pub fn vector(memory: impl Memory, len: usize) -> einloom::Result<Tensor> {
    Tensor::from_memory(memory, ArrayType::new(DType::I32, [len]), &[1], 0)
}

#[test]
fn lent_memory_is_read_in_place_and_given_back() {
    let words: Arc<[i32]> = Arc::new([1, 2, 3]);
    let x = vector(Shared(words.clone()), 3).unwrap();
    assert_eq!(x.as_slice::<i32>().unwrap().as_ptr(), words.as_ptr());
    let (mut view, doubled) = (x.flip(0), &x * 2);
    drop(x);
    assert_eq!((view.is_borrowed(), doubled.to_vec()), (true, Ok(vec![2, 4, 6])));
    view.unshare().unwrap();
    assert_eq!((view.as_slice(), Arc::strong_count(&words)), (Ok(&[3, 2, 1][..]), 1));
}

#[test]
fn lent_memory_is_written_only_if_its_lender_allows() {
    let words: Arc<[i32]> = Arc::new([1, 2]);
    for (x, stays) in [(vector(Shared(words.clone()), 2), false), (vector(Given(vec![1, 2]), 2), true)] {
        let mut x = x.unwrap();
        x.set(&[0], 7).unwrap();
        assert_eq!((x.to_vec(), x.is_borrowed(), &words[..]), (Ok(vec![7, 2]), stays, &[1, 2][..]));
    }
}

#[test]
fn a_view_that_lent_memory_cannot_bear_is_refused() {
    assert!(vector(Given(vec![1, 2]), 3).unwrap_err().to_string().contains("keep within"));
    let bools = Tensor::from_memory(Given(vec![2]), ArrayType::new(DType::Bool, [4]), &[1], 0);
    assert!(bools.unwrap_err().to_string().contains("neither zero nor one"));
}

#[test]
fn only_misuse_is_caught_and_only_within_the_closure() {
    let misuse = || Tensor::from([1, 2]).reshape([3]).rank();
    assert_eq!(catch_misuse(misuse).unwrap_err().kind(), ErrorKind::Misuse);
    assert!(catch_unwind(misuse).unwrap_err().is::<String>());
    assert!(catch_unwind(|| catch_misuse(|| panic!("a bug"))).is_err());
}

#[test]
fn a_lack_of_memory_has_a_kind_of_its_own() {
    assert_eq!(Tensor::zeros([1 << 60], DType::U8).materialize().unwrap_err().kind(), ErrorKind::Memory);
    assert_eq!(Tensor::arange(1 << 57, DType::I64).evaluate().unwrap_err().kind(), ErrorKind::Memory);
}

#[test]
fn a_long_loop_goes_on_until_it_ends_or_is_stopped() {
    let step = |(count, x, y): &(Tensor, Tensor, Tensor)| (count + 1, y.clone(), x + 1);
    let run = jit(|limit: &Tensor| {
        let zero = Tensor::scalar(0_i64);
        while_loop(&(zero.clone(), zero.clone(), zero), |carry| carry.0.lt(limit), step)
    });
    let (count, x, y) = interruptible(|| false, || run.call(&Tensor::scalar(100_001_i64))).unwrap();
    assert_eq!([count, x, y].map(|it| it.item::<i64>().unwrap()), [100_001, 50_000, 50_001]);
    // The reference interpreter's loops are not watched.
    if run.kernel_count(&Tensor::scalar(0_i64)).unwrap() > 0 {
        let stopped = interruptible(|| true, || run.call(&Tensor::scalar(i64::MAX)));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn state_that_an_interrupted_loop_was_writing_refuses_use() {
    let count = jit_mut(|(counts, _): &mut (Tensor, Tensor), limit: &Tensor| {
        *counts = while_loop(counts, |counts| counts.max(..).lt(limit), |counts| counts + 1);
    });
    let mut state = (Tensor::from(vec![0_i64; 100]), Tensor::scalar(7));
    Settings::new().device(Device::Cpu).scope(|| {
        let stopped = interruptible(|| true, || count.call(&mut state, &Tensor::scalar(i64::MAX)));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
        let read = state.0.to_vec::<i64>().map(drop);
        for refusal in [read, count.call(&mut state, &Tensor::scalar(0_i64))] {
            assert!(refusal.unwrap_err().to_string().contains("this state of i64(100) is lost"));
        }
    });
    assert_eq!(state.1.item(), Ok(7));
}
