//! Reads a comparator as a list of integer keys.

use einloom_core::{Array, DType, Kind, Scalar};

use crate::expression::Expr;
use crate::rewrite::{replay, simplify};
use crate::{Binary, Comparison, Op, Program, Unary, ValueId};

/// A comparator that goes by the first of its keys in which two elements differ.
pub(super) struct Keys {
    /// The comparator, with the left element's keys as its outputs.
    keys: Program,
    descending: Vec<bool>,
}

impl Keys {
    pub fn of(less: &Program) -> Option<Keys> {
        let less = simplify(less);
        let (mut rest, mut steps) = (Some(less.outputs()[0]), Vec::new());
        while let Some(verdict) = rest {
            let (decisive, later) = tie_break(&less, verdict).map_or((verdict, None), |(it, later)| (it, Some(later)));
            let (Op::Compare(comparison @ (Comparison::Lt | Comparison::Gt)), &[x, y]) = definition(&less, decisive)?
            else {
                return None;
            };
            let is_left_first = mirrors(&less, x, y);
            if !(is_left_first || mirrors(&less, y, x)) || less.ty(x).dtype.real().is_float() {
                return None;
            }
            steps.push((if is_left_first { x } else { y }, is_left_first == (*comparison == Comparison::Gt)));
            rest = later;
        }
        let (outputs, descending) = steps.into_iter().unzip();
        Some(Keys { keys: Program { outputs, ..less }, descending })
    }

    /// For each key, an `i32` or an `i64` for each element, which rises along the sorted order.
    pub fn at<'e>(&self, operands: &[Expr<'e>]) -> Vec<Expr<'e>> {
        let (emitter, shape) = (operands[0].emitter, operands[0].shape());
        let splat = |value: Scalar| emitter.apply(Op::Constant(Array::splat(value, &shape)), &[]);
        let twice = Vec::from_iter(operands.iter().flat_map(|&operand| [operand; 2]));
        let keys = replay(&self.keys, &twice, |instruction, operands| match &instruction.op {
            Op::Constant(value) => vec![splat(value.get(&[]))],
            op => emitter.apply_many(op.clone(), operands),
        });
        let signed = |(key, &descending): (Expr<'e>, &bool)| {
            let dtype = if key.dtype().size() == 8 { DType::I64 } else { DType::I32 };
            let key = match key.dtype().kind() == Kind::Unsigned && key.dtype().size() == dtype.size() {
                true => key.apply(Op::Bitcast(dtype), &[]).binary(Binary::Xor, splat(Scalar::lowest(dtype))),
                false => key.convert(dtype),
            };
            if descending { key.unary(Unary::Not) } else { key }
        };
        keys.into_iter().zip(&self.descending).map(signed).collect()
    }
}

fn definition(program: &Program, value: ValueId) -> Option<(&Op, &[ValueId])> {
    program.instructions().iter().find(|step| step.results[0] == value).map(|step| (&step.op, &step.operands[..]))
}

/// The comparison and the later verdict in `x < y || (x == y && later)`, or in `if x == y { later } else { x < y }`.
fn tie_break(less: &Program, verdict: ValueId) -> Option<(ValueId, ValueId)> {
    let both_ways = |value, function| match definition(less, value) {
        Some((&Op::Binary(own), &[x, y])) if own == function => vec![[x, y], [y, x]],
        _ => Vec::new(),
    };
    let mut forms = Vec::new();
    for [decisive, tied] in both_ways(verdict, Binary::Or) {
        forms.extend(both_ways(tied, Binary::And).into_iter().map(|[equal, later]| [equal, later, decisive]));
    }
    if let Some((Op::Select, &[equal, later, decisive])) = definition(less, verdict) {
        forms.push([equal, later, decisive]);
    }
    forms.into_iter().find_map(|[equal, later, decisive]| match [equal, decisive].map(|it| definition(less, it)) {
        [Some((Op::Compare(Comparison::Eq), &[x, y])), Some((Op::Compare(_), sides))] => {
            (sides == [x, y] || sides == [y, x]).then_some((decisive, later))
        }
        _ => None,
    })
}

/// Whether `left` is the same function of the left element alone as `right` is of the right one.
fn mirrors(less: &Program, left: ValueId, right: ValueId) -> bool {
    let mut images = vec![None; less.value_count()];
    less.inputs().chunks_exact(2).for_each(|pair| images[pair[0].index()] = Some(pair[1]));
    for step in less.instructions() {
        let operands = Vec::from_iter(step.operands.iter().map_while(|operand| images[operand.index()]));
        let image = less.instructions().iter().find(|other| other.op == step.op && other.operands[..] == operands);
        images[step.results[0].index()] = image.map(|image| image.results[0]);
    }
    images[left.index()] == Some(right)
}
