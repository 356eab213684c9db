//! Variants must agree, and the tuner's choice among them lasts. No test depends on which one wins a race.

use std::fs;
use std::path::Path;

use einloom::assignments::{Array, Binary, Bindings, Expression, Loop, Routine, Statement, Symbol, Unary, Variants};
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{ErrorKind, tuning};

use super::running::array;
use crate::checks::*;
use crate::misuse::panics;

/// A fold of `x`, of `(8 * rows)`, into `total`: in one pass, and by way of eight lanes.
fn folds(x: &Array, total: &Array, rows: usize, fold: Binary, dtype: DType) -> Variants {
    let (i, row, lane) = (Loop::new("i", 8 * rows), Loop::new("row", rows), Loop::new("lane", 8));
    let lanes = Array::local("lanes", dtype, [8]);
    let in_lanes = Statement::sequential([
        lanes.accumulate(lane, fold, x.at(8 * row + lane)).initialize_neutral(),
        total.accumulate((), fold, lanes.at(lane)).initialize_neutral(),
    ]);
    Variants::new("direct", total.accumulate((), fold, x.at(i)).initialize_neutral()).or("in lanes", in_lanes)
}

fn peaks(rows: usize) -> Variants {
    folds(&array("x", [8 * rows]), &array("peak", []), rows, Binary::Max, DType::F32)
}

#[track_caller]
fn refused(variants: Variants, causes: &[&str]) {
    let error = variants.compile().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Routine);
    assert!(causes.iter().all(|cause| error.to_string().contains(cause)), "{error}");
}

#[test]
fn any_variant_can_be_forced_and_runs_alone_or_as_an_op() {
    let (x, total) = (Array::new("x", DType::I32, [16]), Array::new("total", DType::I32, []));
    let variants = folds(&x, &total, 2, Binary::Add, DType::I32);
    for (forced, name) in [(0, "direct"), (1, "in lanes"), (9, "in lanes")] {
        let compile = || Settings::new().schedule(forced).scope(|| variants.compile()).unwrap();
        let sum = |routine: Routine, values: &Tensor| {
            assert_eq!(routine.variant(), Some(name));
            let mut bindings = Bindings::new();
            routine.run(bindings.set(&x, values.clone())).unwrap();
            bindings[&total].clone()
        };
        let values = Tensor::arange(16, DType::I32);
        let traced = jit(|values: &Tensor| sum(compile(), values)).call(&values).unwrap();
        assert_eq!([sum(compile(), &values), traced].map(|sum| sum.item::<i32>().unwrap()), [120, 120]);
    }
}

/// A cache in `to` with the one decision in `from`, but for its winner.
fn copy_with_winner(from: &Path, to: &Path, winner: usize) {
    let file = fs::read_dir(from.join("tuning")).unwrap().next().unwrap().unwrap();
    let bytes = fs::read(file.path()).unwrap();
    let mut entry: serde_json::Value = serde_json::from_slice(&bytes[..bytes.len() - 4]).unwrap();
    (entry["candidate"], entry["speedup"]) = (winner.into(), 2.0.into());
    let (body, mut checksum) = (entry.to_string().into_bytes(), flate2::Crc::new());
    checksum.update(&body);
    fs::create_dir(to.join("tuning")).unwrap();
    fs::write(to.join("tuning").join(file.file_name()), [body, checksum.sum().to_le_bytes().into()].concat()).unwrap();
}

#[test]
fn a_choice_is_stored_and_followed_for_the_same_variants_alone() {
    let [tuned, copied, stale] = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let chosen = |folder: &Path, tune: bool, rows: usize| {
        Settings::new().cache_dir(folder).tune(tune).scope(|| {
            let name = peaks(rows).compile().unwrap().variant().unwrap().to_owned();
            (name, tuning::cache().unwrap().decisions)
        })
    };
    let (name, decisions) = chosen(tuned.path(), false, 4);
    assert_eq!((&name[..], decisions.len()), ("direct", 0));
    let (name, decisions) = chosen(tuned.path(), true, 4);
    let [decision] = &decisions[..] else { panic!("{decisions:?}") };
    assert_eq!(
        (&decision.ops[..], &name[..]),
        ("variants direct, in lanes", ["direct", "in lanes"][decision.candidate])
    );

    // Another folder has another memory, as another process has.
    copy_with_winner(tuned.path(), copied.path(), 1);
    assert_eq!(chosen(copied.path(), false, 4).0, "in lanes");
    assert_eq!(chosen(copied.path(), true, 4).1[0].speedup, 2.0);
    assert_eq!(chosen(copied.path(), false, 5).0, "direct");
    copy_with_winner(tuned.path(), stale.path(), 2);
    assert_eq!(chosen(stale.path(), false, 4).0, "direct");
}

#[test]
fn a_wrong_variant_is_refused_with_its_cell() {
    let (x, y, i) = (array("x", [4]), array("y", [4]), Loop::new("i", 4));
    let with = |right: Expression, wrong| Variants::new("right", y.assign(i, right)).or("wrong", y.assign(i, wrong));
    refused(with(x.at(i), x.at(3 - i)).tolerance(1e-3), &["the variant `wrong` gives y[0] = ", "but `right` gives"]);
    refused(with(x.at(i), x.at(i).unary(Unary::Abs)), &["the variant `wrong` gives y["]);
    refused(with(x.at(i), x.at(i + 1)), &["in `wrong`: cannot compile"]);
    with(x.at(i).unary(Unary::Log), (x.at(i) * 1_usize).unary(Unary::Log)).compile().unwrap();
}

#[test]
fn a_variant_that_ignores_a_symbols_value_is_refused() {
    let (x, y, count) = (array("x", [8]), array("y", [8]), Symbol::up_to("count", 8));
    let copy = |i: Loop| y.assign(i, x.at(i));
    let from_the_end = Loop::new("i", count);
    let variants = Variants::new("first", copy(Loop::new("i", count)));
    refused(variants.or("last", y.assign(7 - from_the_end, x.at(7 - from_the_end))), &["y[0]", "where count = 5"]);
}

#[test]
fn rounding_may_follow_from_tuning_only_with_a_tolerance() {
    let (x, y, i) = (array("x", [64]), array("y", [64]), Loop::new("i", 64));
    let thirds =
        Variants::new("quotient", y.assign(i, x.at(i) / 3)).or("product", y.assign(i, x.at(i) * (1.0f32 / 3.0)));
    refused(thirds.clone(), &["the variant `product` gives y[", "give a `tolerance`"]);
    refused(thirds.clone().tolerance(1e-12), &["the variant `product` gives y["]);
    thirds.tolerance(1e-6).compile().unwrap();
    folds(&x, &array("total", []), 8, Binary::Add, DType::F32).tolerance(1e-4).compile().unwrap();
}

#[test]
fn examples_take_the_place_of_random_bindings() {
    let (x, y, i) = (array("x", [2]), array("y", [2]), Loop::new("i", 2));
    let variants = Variants::new("any", y.assign(i, x.at(i).unary(Unary::Abs))).or("positive", y.assign(i, x.at(i)));
    let example = |values| Bindings::new().set(&x, floats(values)).clone();
    let variants = variants.example(example([1.0, 2.0]));
    variants.compile().unwrap();
    refused(variants.clone().example(example([1.0, -2.0])), &["`positive` gives y[1] = -2.0, but `any` gives 2.0"]);
    refused(variants.example(Bindings::new()), &["x is read, but the bindings have no value for it"]);
}

#[test]
fn variants_need_and_write_the_same() {
    let (x, y, z, i) = (array("x", [4]), array("y", [4]), array("z", [4]), Loop::new("i", 4));
    let with = |other| Variants::new("one", y.assign(i, x.at(i))).or("other", other);
    refused(with(z.assign(i, x.at(i))), &["the variant `one` writes y, but `other` does not"]);
    refused(with(y.accumulate(i, Binary::Add, x.at(i))), &["`other` needs a value for y, but `one` does not"]);
    refused(with(y.assign(i, x.at(i + Symbol::up_to("shift", 0)))), &["`other` needs a value for the symbol shift"]);
    panics("Variants: two are called `direct`", || peaks(1).or("direct", Statement::noop()));
    panics("Variants: a tolerance must be", || peaks(1).tolerance(f64::NAN));
}
