//! What the programs that transforms make keep in memory, and what they leave in loops.

use einloom::Stage;
use einloom::prelude::*;

use crate::checks::*;

/// The arena of the outermost plan, and the largest of those within it.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn arena_bytes<T: Tree>(loss: impl Fn(&T) -> Tensor, at: &T) -> usize {
    let compiled = einloom::settings::Settings::new().device(einloom::settings::Device::Cpu);
    let text = compiled.scope(|| jit(grad(loss)).describe(at, Stage::Loops)).unwrap();
    let mut sizes =
        text.split("an arena of ").skip(1).map(|rest| rest.split(' ').next().unwrap().parse::<usize>().unwrap());
    sizes.next().unwrap() + sizes.max().unwrap_or(0)
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn checkpoints_save_memory_and_keep_the_gradient() {
    let block = |(w, x): &(Tensor, Tensor)| (0..6).fold(x.clone(), |x, _| x.matmul(w).tanh());
    let (w, x) = ((counting([16, 16]) / 256 - 0.5).cast(DType::F64), (counting([512, 16]) / 8192).cast(DType::F64));
    for looped in [false, true] {
        let loss = |block: &dyn Fn(&(Tensor, Tensor)) -> Tensor, w: &Tensor| {
            let step = |x: &Tensor| block(&(w.clone(), x.clone()));
            if looped { for_loop(0..6, &x, |_, x| step(x)) } else { (0..6).fold(x.clone(), |x, _| step(&x)) }.sum(..)
        };
        let (plain, frugal) = (|w: &Tensor| loss(&block, w), |w: &Tensor| loss(&checkpoint(block), w));
        let (before, after) = (arena_bytes(plain, &w), arena_bytes(frugal, &w));
        assert!(2 * after < before, "{after} bytes, against {before}");
        assert_close(&jit(grad(frugal)).call(&w).unwrap(), &elements(&jit(grad(plain)).call(&w).unwrap()));
    }
}

/// The lines of the simplified gradient program that apply `op`.
fn uses<T: Tree>(op: &str, loss: impl Fn(&T) -> Tensor, at: &T) -> Vec<String> {
    let text = jit(grad(loss)).describe(at, Stage::Graph).unwrap();
    text.lines().filter(|line| line.contains(&format!(" = {op}("))).map(String::from).collect()
}

#[test]
fn a_recurrence_stacks_little_and_takes_its_weight_gradient_after_the_loop() {
    let (start, xs) = (counting([2, 8]), counting([5, 2, 8]));
    let loss = |w: &Tensor| scan(&start, &xs, |h, x| ((h.matmul(&w.exp().t()) + x).tanh() * x, ())).0.sum(..);
    let (products, scans) = (uses("dot", loss, &counting([8, 8])), uses("scan", loss, &counting([8, 8])));
    let outside = Vec::from_iter(products.iter().filter(|line| line.starts_with("  %")));
    assert!(products.len() == 3 && outside.len() == 1 && outside[0].contains("f32(8, 8) ="), "{products:#?}");
    // Only `h` and the `tanh`: neither the sequence, nor the weight's exponential, nor the slope of the `tanh`.
    let (results, _) = scans[0].split_once(" = ").unwrap();
    assert_eq!(results.matches("f32(5, ").count(), 2, "{results}");
}

#[test]
fn a_lookup_in_a_loop_adds_only_to_its_own_rows() {
    let tokens = Tensor::from([1, 3, 1]);
    let loss = |table: &Tensor| scan(&(), &tokens, |(), token| ((), table.take(token, 0))).1.sum(..);
    let text = jit(grad(loss)).describe(&counting([512, 2]), Stage::Assignments).unwrap();
    let in_loops = Vec::from_iter(text.lines().filter(|line| line.starts_with("      for (")));
    assert!(!in_loops.is_empty() && in_loops.iter().all(|line| !line.contains("< 512")), "{text}");
    check(counting([4, 2]), grad(loss), &[0, 0, 2, 2, 0, 0, 1, 1]);
}
