//! When tensors are computed, and what that costs.

use std::thread;

use einloom::prelude::*;

use crate::checks::*;

#[test]
fn reading_computes_what_is_held_and_no_more() {
    let shared = counting([3]).exp();
    let (read, unread) = (shared.log(), &shared + 1);
    assert_eq!((read.size(-1), format!("{read:?}")), (3, "f32(3) (pending)".into()));
    assert!(!shared.is_evaluated());
    read.evaluate().unwrap();
    assert!(shared.is_evaluated() && !unread.is_evaluated());
}

#[test]
fn a_long_chain_fits_a_small_stack() {
    const LINKS: i32 = 200_000;
    let chain = |x: &Tensor| (0..LINKS).fold(x.clone(), |x, _| x + 1);
    let work = move || {
        let zero = Tensor::scalar(0f32);
        // Under a trace nothing is flushed, so the whole chain is dropped at once.
        jit(|x: &Tensor| drop(chain(x))).call(&zero).unwrap();
        assert_close(&chain(&zero), &[LINKS]);
        assert_close(&grad(chain)(&zero), &[1]);
    };
    thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_pending_graph_is_flushed_by_its_true_size() {
    let first = floats([1.]) * 1;
    let doubled = (0..100).fold(first.clone(), |x, _| &x * &x);
    assert!(!first.is_evaluated());
    let long = (0..2000).fold(doubled, |x, _| x + 1);
    assert!(first.is_evaluated());
    assert_close(&long, &[2001]);
}

#[test]
fn threads_share_pending_tensors() {
    let shared = counting([100]).square();
    thread::scope(|scope| {
        for factor in 1..5 {
            let shared = &shared;
            scope.spawn(move || assert_close(&(shared * factor).sum(..), &[328_350 * factor]));
        }
    });
}
