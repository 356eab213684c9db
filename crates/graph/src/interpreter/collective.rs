//! Collectives: each rank gathers all its group's operands, and works its own result out from them.

use einloom_core::{Array, ArrayType, Axes, Scalar};

use super::{EvalError, evaluate, views};
use crate::regions::stacked;
use crate::{Binary, Collective, Op, Pattern, ranks};

pub(super) fn collective(collective: &Collective, operands: &[Array], ty: &ArrayType) -> Result<Array, EvalError> {
    let (own, size) = (ranks::position(&collective.groups)?, collective.groups.size());
    let [x] = operands else { return Ok(Scalar::new(own as u32).into()) };
    let gathered = x.ty().with_shape(stacked(size, x.shape()));
    let all = if size == 1 || x.shape().contains(&0) {
        views::reshape(x, &gathered.shape)?
    } else {
        let claim = format!("{}, on the interpreter", collective.claim(x.ty())).into();
        let ticket = ranks::start(&collective.with(Pattern::AllGather), &claim, x)?;
        ranks::finish(collective.groups.ranks(), ticket, &gathered)?
    };
    let of = |member| views::row(&all, member);
    Ok(match &collective.pattern {
        Pattern::Position => unreachable!("a position has no operand"),
        Pattern::AllReduce(function) => fold(*function, (0..size).map(of), ty)?,
        Pattern::ReduceScatter(function) => fold(*function, (0..size).map(|member| views::row(&of(member), own)), ty)?,
        Pattern::AllGather => all,
        Pattern::AllToAll => {
            let swap = Axes::from_iter([1, 0].into_iter().chain(2..gathered.shape.rank()));
            views::row(&views::transpose(&all, &swap), own)
        }
        Pattern::Broadcast(root) => of(*root),
        Pattern::Permute(pairs) => {
            pairs.iter().find(|pair| pair.1 == own).map_or_else(|| Array::zeros(ty.clone()), |pair| of(pair.0))
        }
    })
}

fn fold(function: Binary, terms: impl Iterator<Item = Array>, ty: &ArrayType) -> Result<Array, EvalError> {
    let apply = |op, operands: &[Array]| evaluate(&op, operands).map(|mut results| results.remove(0));
    let wide = if ty.dtype.is_float() { ty.dtype.accumulator() } else { ty.dtype };
    let terms = terms.map(|term| apply(Op::Convert(wide), &[term]));
    let total = terms.reduce(|total, term| apply(Op::Binary(function), &[total?, term?]));
    apply(Op::Convert(ty.dtype), &[total.expect("a group has a member")?])
}
