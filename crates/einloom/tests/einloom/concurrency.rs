//! Threads share functions and tensors, and a panic harms only the call that it is in.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use einloom::prelude::*;
use einloom::settings::Settings;

use crate::checks::*;

const THREADS: usize = 8;

/// Runs `work` on every thread at once, each with its number and leave to use the pool.
fn on_many_threads(work: impl Fn(usize) + Sync) {
    let (start, work) = (&Barrier::new(THREADS), &work);
    thread::scope(|scope| {
        for number in 0..THREADS {
            scope.spawn(move || {
                start.wait();
                Settings::new().threads(1 + number % 3).scope(|| work(number));
            });
        }
    });
}

#[test]
fn threads_race_to_compile_and_call_one_function() {
    // Still pending, so the threads also race to compute what the function captures.
    let weights = Tensor::ones([64, 64], DType::F32).cumsum(0);
    let layer = jit(|x: &Tensor| x.matmul(&weights).max(..));
    on_many_threads(|number| {
        for call in 0..40 {
            let (rows, value) = ([1, 5, 700][(number + call) % 3], (number * 40 + call) as f32);
            let result = layer.call(&Tensor::from_vec([rows, 64], vec![value; rows * 64]));
            assert_eq!(result.unwrap().item(), Ok(value * 2080.0));
        }
    });
}

#[test]
fn threads_update_clones_of_one_state_apart() {
    let (start, add) = (counting([50_000]), jit_mut(|total: &mut Tensor, x: &Tensor| *total += x));
    on_many_threads(|number| {
        let mut total = start.clone();
        (0..50).for_each(|_| add.call(&mut total, &Tensor::scalar(number as f32)).unwrap());
        assert_eq!((&total - &start).eq(50.0 * number as f64).all(..).item(), Ok(true));
    });
    assert_eq!(start.get(&[49_999]), Ok(49_999f32));
}

#[test]
fn threads_read_extend_and_drop_one_pending_graph_in_any_order() {
    const LINKS: usize = 12;
    let graphs = Vec::from_iter((0..25).map(|_| {
        // Each link has a view, a shared operand and an op of two results.
        let next = |x: &Tensor| Some((x.flip(0) + x).top_k(2, 0).0 / 2 + 1);
        Vec::from_iter(std::iter::successors(Some(floats([0., 0.]) * 1), next).take(LINKS))
    }));
    let turn = Barrier::new(THREADS);
    on_many_threads(|number| {
        let results = Vec::from_iter(graphs.iter().enumerate().map(|(round, links)| {
            let link = (number * 5 + round) % LINKS;
            turn.wait();
            (link, links[link].to_vec::<f32>(), (&links[LINKS - 1 - link] + &links[link]).to_vec::<f32>())
        }));
        for (link, read, extended) in results {
            assert_eq!((read, extended), (Ok(vec![link as f32; 2]), Ok(vec![(LINKS - 1) as f32; 2])));
        }
    });
}

#[test]
fn threads_trace_and_differentiate_without_meeting() {
    let shared = floats([1., 2.]) * 2;
    let slope = jit(grad(|x: &Tensor| (x * x * &shared).sum(..)));
    on_many_threads(|number| {
        let (x, scale) = (floats([1., 1.]) * number as f64, number as f64);
        assert_close(&slope.call(&x).unwrap(), &[4.0 * scale, 8.0 * scale]);
        assert_close(&grad(|x: &Tensor| slope.call(x).unwrap().sum(..))(&x), &[4, 8]);
    });
}

#[test]
fn gradients_from_many_threads_all_accumulate() {
    let weight = floats([1.]).requires_grad();
    on_many_threads(|_| (0..25).for_each(|_| (&weight * 2).sum(..).backward().unwrap()));
    assert_close(&weight.grad().unwrap(), &[2 * 25 * THREADS as i32]);
}

type Body<'a> = &'a dyn Fn(&Tensor) -> Tensor;

/// Each way to have a closure traced, as the identity on a vector if the closure is.
const TRANSFORMS: [fn(Body, &Tensor) -> Tensor; 11] = [
    |body, x| jit(body).call(x).unwrap(),
    |body, x| value_and_grad(|x: &Tensor| body(x).square().sum(..) / 2)(x).1,
    |body, x| jvp(body, x, x).1,
    |body, x| vmap(body)(&x.unsqueeze(0)).squeeze(0),
    |body, x| checkpoint(body)(x),
    |body, x| custom_jvp(Tensor::clone, |_, _, tangent: &Tensor| body(tangent))(x),
    |body, x| custom_vjp(Tensor::clone, |_, _, cotangent: &Tensor| body(cotangent))(x),
    |body, x| cond(&Tensor::scalar(true), || body(x), || x.clone()),
    |body, x| for_loop(0..2, x, |_, x| body(x)),
    |body, x| while_loop(x, |x| x.sum(..).lt(0), body),
    |body, x| scan(x, &Tensor::zeros([2], DType::F32), |x, _| (body(x), ())).0,
];

#[test]
fn a_panic_in_any_traced_closure_leaves_the_thread_as_it_was() {
    // It unwinds as a panic does, and prints nothing.
    let failing = |_: &Tensor| -> Tensor { std::panic::resume_unwind(Box::new("a user's bug")) };
    let x = floats([1., 2.]);
    for transform in TRANSFORMS {
        for outer in TRANSFORMS {
            assert!(catch_unwind(AssertUnwindSafe(|| outer(&|x| transform(&failing, x), &x))).is_err());
            // Under a trace that had not ended, this call would give a pending tensor.
            assert!(jit(Tensor::clone).call(&(&x * 1)).unwrap().is_evaluated());
        }
        assert_close(&transform(&Tensor::clone, &x), &[1, 2]);
        let recovers = |x: &Tensor| {
            assert!(catch_unwind(AssertUnwindSafe(|| transform(&failing, x))).is_err());
            (x * x).sum(..)
        };
        assert_close(&grad(recovers)(&x), &[2, 4]);
    }
}

#[test]
fn a_function_whose_trace_panicked_keeps_its_state_and_serves_other_threads() {
    let is_broken = AtomicBool::new(true);
    let step = jit_mut(|total: &mut Tensor, x: &Tensor| {
        *total += x;
        assert!(!is_broken.load(Relaxed), "a user's bug");
    });
    let mut total = floats([1.]);
    assert!(thread::scope(|scope| scope.spawn(|| step.call(&mut total, &floats([5.]))).join()).is_err());
    is_broken.store(false, Relaxed);
    on_many_threads(|_| {
        let mut total = total.clone();
        step.call(&mut total, &floats([2.])).unwrap();
        assert_close(&total, &[3]);
    });
}
