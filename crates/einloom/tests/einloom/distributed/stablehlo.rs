//! StableHLO's collectives in the forms that an export does not have.

use einloom::prelude::*;
use einloom::stablehlo::Function;

use super::on_each_device;

const PAIR: &str = "tensor<2xi32>";
const CHANNEL: &str = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>";

/// A module for two replicas of two partitions, whose `@main` is one operation on a pair of numbers.
fn module(operation: &str, attributes: &str, fold: Option<&str>, result: &str) -> String {
    let region = fold.map_or(String::new(), |fold| {
        format!(
            "({{ ^bb0(%a: tensor<i32>, %b: tensor<i32>):
                 %c = stablehlo.{fold} %a, %b : tensor<i32>
                 stablehlo.return %c : tensor<i32> }})"
        )
    });
    format!(
        "module attributes {{mhlo.num_replicas = 2 : i32, mhlo.num_partitions = 2 : i32}} {{
           func.func @main(%x: {PAIR}) -> {result} {{
             %y = \"stablehlo.{operation}\"(%x) <{{{attributes}}}> {region} : ({PAIR}) -> {result}
             return %y : {result}
           }}
         }}"
    )
}

fn groups(rows: &[&[i32]]) -> String {
    format!("replica_groups = dense<{rows:?}> : tensor<{}x{}xi64>", rows.len(), rows[0].len())
}

/// Each rank's result, where their pairs are `[1, 2]`, `[10, 20]`, `[100, 200]` and `[1000, 2000]`.
#[track_caller]
fn check<const LEN: usize>(text: &str, expected: [[i32; LEN]; 4]) {
    let function = Function::parse(text).unwrap();
    for function in [Function::parse(&function.to_stablehlo().unwrap()).unwrap(), function] {
        let pair = |rank: usize| Tensor::from([1, 2].map(|digit| digit * 10_i32.pow(rank as u32)));
        let found = on_each_device(4, |world| function.call(&[pair(world.rank())])?[0].to_vec::<i32>());
        assert_eq!(found, [expected; 2]);
    }
}

#[test]
fn a_channel_and_global_ids_decide_what_the_groups_count() {
    let sum = |attributes: String| module("all_reduce", &attributes, Some("add"), PAIR);
    check(&sum(groups(&[&[0, 1]])), [[101, 202], [1010, 2020], [101, 202], [1010, 2020]]);
    check(&sum(format!("{}, {CHANNEL}", groups(&[&[0], &[1]]))), [[11, 22], [11, 22], [1100, 2200], [1100, 2200]]);
    let global = format!("{}, {CHANNEL}, use_global_device_ids", groups(&[&[0, 3], &[1, 2]]));
    check(&sum(global), [[1001, 2002], [110, 220], [110, 220], [1001, 2002]]);

    let pairs = format!("source_target_pairs = dense<[[1, 0]]> : tensor<1x2xi64>, {CHANNEL}");
    check(&module("collective_permute", &pairs, None, PAIR), [[10, 20], [0, 0], [1000, 2000], [0, 0]]);
}

#[test]
fn a_groups_order_is_that_of_its_list() {
    let gather = format!("{}, all_gather_dim = 0 : i64", groups(&[&[1, 0]]));
    let (even, odd) = ([100, 200, 1, 2], [1000, 2000, 10, 20]);
    check(&module("all_gather", &gather, None, "tensor<4xi32>"), [even, odd, even, odd]);
    let scatter = format!("{}, scatter_dimension = 0 : i64", groups(&[&[1, 0]]));
    check(&module("reduce_scatter", &scatter, Some("multiply"), "tensor<1xi32>"), [[400], [40000], [100], [10000]]);
}

#[test]
fn any_region_folds() {
    let differences = module("all_reduce", &groups(&[&[1, 0]]), Some("subtract"), PAIR);
    check(&differences, [[99, 198], [990, 1980], [99, 198], [990, 1980]]);
}

#[test]
fn a_broadcast_gives_zeros_to_ranks_in_no_group() {
    check(&module("collective_broadcast", &groups(&[&[1]]), None, PAIR), [[0, 0], [0, 0], [100, 200], [1000, 2000]]);
}

#[test]
fn faulty_groups_are_refused() {
    for (rows, cause) in [
        (&[&[0, 2][..]][..], "`replica_groups` holds 2, but `mhlo.num_replicas` is 2"),
        (&[&[0, 0]], "the groups must hold each of the 4 ranks once"),
        (&[&[0]], "the groups must hold each of the 4 ranks once"),
    ] {
        let error = Function::parse(&module("all_reduce", &groups(rows), Some("add"), PAIR)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
