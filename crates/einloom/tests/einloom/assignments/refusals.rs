//! What cannot be proved does not compile, and what is not bound does not run.

use einloom::assignments::{Array, Binary, Bindings, Expression, Fetch, Index, Loop, Statement, Symbol};
use einloom::prelude::*;

use super::running::array;
use crate::checks::*;
use crate::misuse::panics;

#[track_caller]
fn refused(statement: Statement, cause: &str) {
    let message = statement.compile().unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_projection_must_stay_in_bounds() {
    let (x, y, i, shift) = (array("x", [4]), array("y", [4]), Loop::new("i", 4), Symbol::up_to("shift", 4));
    let message = "cannot compile `for i < 4: y[i] = x[i + 1]`: i + 1 spans 1..=4, but axis 0 of x has an extent of 4";
    refused(y.assign(i, x.at(i + 1)), message);
    refused(y.assign(2 - i, 0), "-i + 2 spans -1..=2");
    refused(y.assign(Loop::new("i", shift + 1), 0), "i spans 0..=4");
    refused(array("cell", []).fetch(Fetch::slice(&x, shift)), "shift spans 0..=4");
}

#[test]
fn a_target_cannot_be_read_where_another_iteration_writes() {
    let (x, i, j) = (array("x", [4]), Loop::new("i", 3), Loop::new("j", 2));
    refused(x.assign(i + 1, x.at(i)), "it reads x[i], which another iteration may have written");
    refused(x.accumulate(i, Binary::Add, x.at(i) * array("y", [2]).at(j)), "it reads x[i]");
    refused(x.assign(i + j, x.at(i + j) + 1), "it reads x[i + j]");
    refused(x.assign(i, x.at_or(i - 1, 0)), "it reads x[i - 1]");
}

#[test]
fn limits_are_refused_at_once() {
    let (x, local) = (array("x", []), Array::local("t", DType::F32, []));
    refused(x.assign((), local.at(())), "the local t is read before it is wholly written");
    let counters = |loops, extent: usize| (0..loops).fold(Index::from(0), |sum, _| sum + Loop::new("i", extent));
    let total = |index| x.accumulate((), Binary::Add, Expression::index(index).cast(DType::F32));
    refused(total(counters(17, 2)), "it has 17 loops, and the limit is 16");
    let (start, doubled) = (x.at(()), |sum: Expression, _| sum.clone() + sum);
    assert!(std::panic::catch_unwind(|| (0..64).fold(start, doubled)).is_err());
    panics("mul: the index may pass 2^48", || Loop::new("i", 1 << 30) * (1 << 30));
    panics("block: blocks may nest only 64 deep", || (0..65).fold(Statement::noop(), |s, _| Statement::block("", [s])));
}

#[test]
fn misuse_names_the_line() {
    let (x, whole, i) = (array("x", [2]), Array::new("whole", DType::I32, [2]), Loop::new("i", 2));
    panics("at: \"x\" is f32(2), so it takes 1 indices, not 2", || x.at((i, i)));
    panics("add: needs a value of f32, not i32", || x.at(i) + whole.at(i));
    panics("assign: the scalar 0.5 does not fit in i32", || whole.assign(i, 0.5));
    panics("accumulate: sub has no neutral element", || x.accumulate(i, Binary::Sub, 1));
    panics("assign: the merge buffer of \"x\" can only be read", || x.merge_buffer().assign(i, 1));
    panics("initialize_neutral: it applies only", || x.assign(i, 1).initialize_neutral());
    panics("fetch: a slice of f32(2) is not f32(2)", || x.fetch(Fetch::slice(&x, 0)));
    panics("mul: an index must be affine", || i * i);
    panics("Loop::new: an extent may depend on one symbol", || Loop::new("j", i));
}

#[test]
fn a_failed_run_names_its_cause_and_changes_nothing() {
    let (x, y, at) = (array("x", [2]), array("y", [2]), Symbol::up_to("at", 1));
    let routine = x.accumulate(at, Binary::Add, y.at(at)).compile().unwrap();
    let failure = |bindings: &mut Bindings| routine.run(bindings).unwrap_err().to_string();
    let mut bindings = Bindings::new();
    assert_eq!(failure(bindings.set(&x, floats([1., 2.]))), "y is read, but the bindings have no value for it");
    assert_eq!(failure(bindings.set(&y, floats([1.]))), "y must be f32(2), not f32(1)");
    assert!(failure(bindings.set(&y, floats([1., 1.]))).starts_with("the symbol at is read, but"));
    assert_eq!(failure(bindings.set_symbol(at, 2)), "the symbol at is 2, past its bound of 1");
    assert_close(&bindings[&x], &[1, 2]);

    let import = x.fetch(Fetch::tensor(Tensor::from([1, 2]))).compile().unwrap();
    assert_eq!(import.run(&mut bindings).unwrap_err().to_string(), "what x imports must be f32(2), not i32(2)");
}
