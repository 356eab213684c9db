//! The derivatives of collectives.
//!
//! The ranks together compute one function, from all their inputs to all their outputs. So a gradient on one rank is
//! that of the sum of all ranks' results, with respect to its own inputs.

use super::Rule;
use crate::expression::{Expr, Operand};
use crate::{Binary, Collective, Comparison, Op, Pattern};

fn apply<'e>(collective: &Collective, pattern: Pattern, x: Expr<'e>) -> Expr<'e> {
    x.apply(Op::Collective(collective.with(pattern)), &[])
}

/// The tangent of `y = collective(x)`.
pub(super) fn tangent<'e>(collective: &Collective, x: Expr<'e>, dx: Expr<'e>, y: Expr<'e>) -> Rule<Expr<'e>> {
    let (fold, sum, whole) = match collective.pattern {
        Pattern::AllReduce(fold) if fold != Binary::Add => (fold, Pattern::AllReduce(Binary::Add), y),
        Pattern::ReduceScatter(fold) if fold != Binary::Add => {
            (fold, Pattern::ReduceScatter(Binary::Add), apply(collective, Pattern::AllGather, y))
        }
        _ => return Ok(apply(collective, collective.pattern.clone(), dx)),
    };
    let total = |x| apply(collective, sum.clone(), x);
    Ok(match fold {
        // Ranks that tie share it, as the elements of one array do.
        Binary::Max | Binary::Min => {
            let wins = x.is(Comparison::Eq, whole);
            total(wins.select(dx, 0.0)) / total(wins.convert(x.dtype()))
        }
        // Each rank's factor is the product of the others', which is not a quotient where one is zero.
        Binary::Mul => {
            let all = apply(collective, Pattern::AllGather, x);
            let own = x.emitter.apply(Op::Collective(collective.with(Pattern::Position)), &[]);
            let factor = |member: usize| {
                let is_own = own.is(Comparison::Eq, member as f64).spread(&x.shape(), &[]);
                all.slice(0, member, member + 1).reshape(x.shape()).unless(is_own, 1.0)
            };
            total((0..collective.groups.size()).map(factor).fold(dx, |product, factor| product * factor))
        }
        _ => return Err("its fold has no derivative"),
    })
}

/// The cotangent of a linear collective's operand.
pub(super) fn transpose<'e>(collective: &Collective, dy: Expr<'e>) -> Rule<Expr<'e>> {
    let transposed = match &collective.pattern {
        Pattern::AllReduce(Binary::Add) | Pattern::AllToAll => collective.pattern.clone(),
        Pattern::ReduceScatter(Binary::Add) => Pattern::AllGather,
        Pattern::AllGather => Pattern::ReduceScatter(Binary::Add),
        Pattern::Permute(pairs) => Pattern::Permute(pairs.iter().map(|&(source, target)| (target, source)).collect()),
        &Pattern::Broadcast(root) => {
            let own = dy.emitter.apply(Op::Collective(collective.with(Pattern::Position)), &[]);
            let is_root = own.is(Comparison::Eq, root as f64).spread(&dy.shape(), &[]);
            return Ok(is_root.select(apply(collective, Pattern::AllReduce(Binary::Add), dy), 0.0.like(dy)));
        }
        _ => return Err(super::transposition::NOT_LINEAR),
    };
    Ok(apply(collective, transposed, dy))
}
