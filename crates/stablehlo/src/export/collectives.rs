//! Collectives as StableHLO has them, with a replica for each rank.

use einloom_core::DType;
use einloom_graph::{Collective, Op, Pattern, Program, Region};

use super::printer::number;

/// The operation's name, and its attributes. A position is that in the whole job.
pub(super) fn form(Collective { pattern, groups }: &Collective) -> (&'static str, Vec<String>) {
    let grouped = |first: usize, mut attributes: Vec<String>| {
        let rows = groups.iter().map(|members| [&members[first..], &members[..first]].concat());
        attributes.push(matrix("replica_groups", rows.collect(), groups.size()));
        attributes
    };
    match pattern {
        Pattern::Position => ("stablehlo.replica_id", vec![]),
        Pattern::AllReduce(_) => ("stablehlo.all_reduce", grouped(0, vec![])),
        Pattern::ReduceScatter(_) => ("stablehlo.reduce_scatter", grouped(0, vec![number("scatter_dimension", 0)])),
        Pattern::AllGather => ("stablehlo.all_gather", grouped(0, vec![number("all_gather_dim", 0)])),
        Pattern::AllToAll => {
            let axes = [("split_dimension", 0), ("concat_dimension", 0), ("split_count", groups.size())];
            ("stablehlo.all_to_all", grouped(0, axes.map(|(name, value)| number(name, value)).into()))
        }
        Pattern::Broadcast(root) => ("stablehlo.collective_broadcast", grouped(*root, vec![])),
        Pattern::Permute(pairs) => {
            let rows = groups.iter().flat_map(|ranks| pairs.iter().map(|&(from, to)| vec![ranks[from], ranks[to]]));
            ("stablehlo.collective_permute", vec![matrix("source_target_pairs", rows.collect(), 2)])
        }
    }
}

/// The region that a collective on elements of `dtype` folds with.
pub(super) fn combiner(collective: &Collective, dtype: DType) -> Option<Region> {
    match collective.pattern {
        Pattern::AllReduce(fold) | Pattern::ReduceScatter(fold) => Some(Program::combiner(fold, dtype)),
        _ => None,
    }
}

/// The number of ranks that each of a program's collectives is for.
pub(super) fn rank_counts(program: &Program) -> Vec<usize> {
    let counts = |op: &Op| match op {
        Op::Collective(collective) => vec![collective.groups.ranks()],
        op => op.regions().into_iter().flat_map(|region| rank_counts(region)).collect(),
    };
    program.instructions().iter().flat_map(|instruction| counts(&instruction.op)).collect()
}

fn matrix(name: &str, rows: Vec<Vec<usize>>, columns: usize) -> String {
    let literal = if rows.is_empty() { String::new() } else { format!("{rows:?}") };
    format!("{name} = dense<{literal}> : tensor<{}x{columns}xi64>", rows.len())
}
