//! The table of every operation that can be imported.

use einloom_graph::{Binary, Op, Unary, ValueId, Values};
use smallvec::smallvec;

use super::site::Site;
use super::{
    barriers, collectives, control, custom_calls, elementwise, fma, folds, indexing, linear_algebra, normalization,
    random, shapes,
};
use crate::compose::Emit;
use crate::error::{Fault, Result, unsupported};
use crate::names;

/// How an operation becomes primitives.
pub(super) enum Rule {
    Unary(Unary),
    Binary(Binary),
    /// The results are the operands' arrays.
    Identity,
    One(fn(&mut Site) -> Result<ValueId>),
    Many(fn(&mut Site) -> Result<Values>),
}

impl Rule {
    pub fn apply(&self, site: &mut Site) -> Result<Values> {
        match self {
            Rule::Unary(function) => site.apply_many(Op::Unary(*function), &site.operands::<1>()?),
            Rule::Binary(function) => site.apply_many(Op::Binary(*function), &site.operands::<2>()?),
            Rule::Identity => Ok(site.operands.clone()),
            Rule::One(rule) => Ok(smallvec![rule(site)?]),
            Rule::Many(rule) => rule(site),
        }
    }
}

/// The fault of using an operation, if it is one that has no rule.
pub(crate) fn refusal(name: &str) -> Option<Fault> {
    find(name).err().filter(|_| !name.ends_with("return"))
}

pub(super) fn find(name: &str) -> Result<Rule> {
    let unary = || Unary::ALL.iter().find(|&&function| names::unary(function) == name).map(|&f| Rule::Unary(f));
    let binary = || Binary::ALL.iter().find(|&&function| names::binary(function) == name).map(|&f| Rule::Binary(f));
    let rule = name.strip_prefix("stablehlo.").map_or_else(|| foreign(name), stablehlo);
    rule.or_else(binary).or_else(unary).ok_or_else(|| unsupported(name))
}

fn stablehlo(name: &str) -> Option<Rule> {
    use Rule::{Identity, Many, One};
    Some(match name {
        "after_all" | "create_token" | "tuple" => Identity,
        "optimization_barrier" => Many(barriers::barrier),
        "get_tuple_element" => Many(control::tuple_element),
        "composite" => Many(control::composite),
        "while" => Many(control::while_loop),
        "case" => Many(control::case),
        "if" => Many(control::if_else),
        "map" => One(control::map),
        "custom_call" => Many(custom_calls::custom_call),

        "bitcast_convert" => One(elementwise::bitcast),
        "clamp" => One(elementwise::clamp),
        "compare" => One(elementwise::compare),
        "convert" => One(elementwise::convert),
        "exp2" => One(elementwise::exp2),
        "fma" => One(fma::fma),
        "is_finite" => One(elementwise::is_finite),
        "log2" => One(elementwise::log2),
        "reduce_precision" => One(elementwise::reduce_precision),
        "select" => One(elementwise::select),

        "constant" => One(shapes::constant),
        "get_dimension_size" => One(shapes::extent),
        "iota" | "dynamic_iota" => One(shapes::iota),
        "broadcast" => One(shapes::prepend_axes),
        "broadcast_in_dim" | "dynamic_broadcast_in_dim" => One(shapes::broadcast),
        "reshape" | "dynamic_reshape" => One(shapes::reshape),
        "transpose" => One(shapes::transpose),
        "reverse" => One(shapes::reverse),
        "slice" | "real_dynamic_slice" => One(shapes::slice),
        "pad" | "dynamic_pad" => One(shapes::pad),
        "concatenate" => One(shapes::concatenate),

        "dynamic_slice" => One(indexing::dynamic_slice),
        "dynamic_update_slice" => One(indexing::dynamic_update_slice),
        "gather" | "dynamic_gather" => One(indexing::gather),
        "scatter" => Many(indexing::scatter),

        "reduce" => Many(folds::reduce),
        "reduce_window" => Many(folds::reduce_window),
        "select_and_scatter" => One(folds::select_and_scatter),
        "sort" => Many(folds::sort),

        "dot" => One(linear_algebra::dot),
        "dot_general" => One(linear_algebra::dot_general),
        "convolution" | "dynamic_conv" => One(linear_algebra::convolution),
        "fft" => One(linear_algebra::fft),
        "cholesky" => One(linear_algebra::cholesky),
        "triangular_solve" => One(linear_algebra::triangular_solve),

        "partition_id" | "replica_id" => One(collectives::id),
        "all_gather" => Many(collectives::all_gather),
        "all_reduce" => Many(collectives::all_reduce),
        "all_to_all" => Many(collectives::all_to_all),
        "collective_broadcast" => One(collectives::broadcast),
        "collective_permute" => One(collectives::permute),
        "reduce_scatter" => One(collectives::reduce_scatter),

        "batch_norm_inference" => One(normalization::inference),
        "batch_norm_training" => Many(normalization::training),
        "batch_norm_grad" => Many(normalization::gradient),
        "rng" => One(random::stateful),
        "rng_bit_generator" => Many(random::bit_generator),
        _ => return None,
    })
}

/// The operations of the other dialects that come with StableHLO.
fn foreign(name: &str) -> Option<Rule> {
    use Rule::{Identity, Many, One};
    Some(match name {
        "call" | "func.call" => Many(control::call),
        "sdy.sharding_constraint" | "sdy.reshard" => Identity,
        "chlo.constant" => One(shapes::constant),
        "chlo.conj" => One(elementwise::conjugate),
        "chlo.is_inf" | "chlo.is_neg_inf" | "chlo.is_pos_inf" => One(elementwise::is_infinite),
        "chlo.mulhi" => One(elementwise::high_product),
        "chlo.square" => One(elementwise::square),
        "chlo.tan" => Rule::Unary(Unary::Tan),
        "chlo.top_k" => Many(folds::top_k),
        _ if name.starts_with("check.") => Many(custom_calls::check),
        _ => return None,
    })
}
