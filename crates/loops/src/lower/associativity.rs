//! Decides whether a combiner that only compares and picks may be regrouped or reordered, as an argmax or an argmin may.
//!
//! What such a combiner does depends only on how its inputs are ordered, and on which are NaN. Three terms can be ordered
//! in few ways, so to try them all is a proof.

use einloom_core::{DType, Shape};
use einloom_graph::{Binary, Comparison, Instruction, Op, Program, Unary, ValueId};

/// Enough for a float key with two payloads. The bound keeps compiling quick.
const MAX_TRIALS: usize = 10_000;

/// Stands for one operand's element in one of the three terms, or for a truth.
#[derive(Clone, Copy, Default)]
struct Element {
    /// Its place in the order of that operand's three, or NaN. A truth is zero or one.
    rank: f32,
    /// Which term it is from.
    term: usize,
}

type Term = Vec<Element>;
type Combine<'a> = &'a dyn Fn(&Term, &Term) -> Term;

/// Whether runs of terms may be folded apart and then together, and a term taken in twice in a row, with no bit changed.
pub(super) fn picks_associatively(combiner: &Program) -> bool {
    // Floats that are equal may still differ, as zeros do, and so may NaNs.
    let are_same = |left: &Term, right: &Term| {
        let mut pairs = combiner.output_types().zip(left.iter().zip(right));
        pairs.all(|(ty, (x, y))| if ty.dtype.is_float() { x.term == y.term } else { x.rank == y.rank })
    };
    obeys(combiner, |combine, [x, y, z]| {
        are_same(&combine(&combine(x, y), z), &combine(x, &combine(y, z))) && are_same(&combine(x, x), x)
    })
}

/// Whether terms may be folded in any order, if each pair is first put in the order of its operand `counter`. Floats then come
/// out equal, but perhaps as another zero or NaN.
pub(super) fn picks_in_any_order(combiner: &Program, counter: usize) -> bool {
    let are_equal =
        |left: &Term, right: &Term| left.iter().zip(right).all(|(x, y)| x.rank.to_bits() == y.rank.to_bits());
    obeys(combiner, |combine, [x, y, z]| {
        let merge = |x: &Term, y: &Term| if x[counter].rank <= y[counter].rank { combine(x, y) } else { combine(y, x) };
        let xy = merge(x, y);
        are_equal(&xy, &merge(y, x)) && are_equal(&merge(&xy, z), &merge(x, &merge(y, z)))
    })
}

/// Whether the combiner only picks, and a `law` holds of any three terms.
fn obeys(combiner: &Program, law: impl Fn(Combine, &[Term; 3]) -> bool) -> bool {
    let orders = Vec::from_iter(combiner.output_types().map(|ty| orders(ty.dtype)));
    let trials: Shape = orders.iter().map(Vec::len).collect();
    let combine = |left: &Term, right: &Term| {
        let mut values = vec![Element::default(); combiner.value_count()];
        combiner.inputs().iter().zip(left.iter().chain(right)).for_each(|(input, &x)| values[input.index()] = x);
        for Instruction { op, operands, results } in combiner.instructions() {
            values[results[0].index()] = apply(op, |operand| values[operands[operand].index()]);
        }
        combiner.outputs().iter().map(|output| values[output.index()]).collect()
    };
    let term = |trial: &[usize], term: usize| {
        orders.iter().zip(trial).map(|(orders, &order)| Element { rank: orders[order][term], term }).collect()
    };
    only_picks(combiner)
        && trials.checked_numel().is_ok_and(|count| count <= MAX_TRIALS)
        && trials.indices().all(|trial| law(&combine, &[0, 1, 2].map(|which| term(&trial, which))))
}

/// The ranks of three elements, for each way in which they can be ordered.
fn orders(dtype: DType) -> Vec<[f32; 3]> {
    let ranks: &[f32] = match dtype {
        DType::Bool => &[0.0, 1.0],
        _ if dtype.is_float() => &[0.0, 1.0, 2.0, f32::NAN],
        _ => &[0.0, 1.0, 2.0],
    };
    let all = Shape::from([ranks.len(); 3]).indices().map(|choice| [0, 1, 2].map(|term| ranks[choice[term]]));
    let has_gap = |order: &[f32; 3]| order.iter().any(|&rank| rank > 0.0 && !order.contains(&(rank - 1.0)));
    all.filter(|order| dtype == DType::Bool || !has_gap(order)).collect()
}

/// Whether each value is a truth or an element of one operand, and no op mixes the elements of two.
fn only_picks(combiner: &Program) -> bool {
    let is_truth = |value: &ValueId| combiner.ty(*value).dtype == DType::Bool;
    let (count, mut operand_of) = (combiner.outputs().len(), vec![0; combiner.value_count()]);
    combiner.inputs().iter().enumerate().for_each(|(position, input)| operand_of[input.index()] = position % count);
    for Instruction { op, operands, results } in combiner.instructions() {
        let is_known = match op {
            Op::Compare(_) | Op::Select | Op::Binary(Binary::Max | Binary::Min) => true,
            Op::Constant(_) | Op::Unary(Unary::Not) | Op::Binary(Binary::And | Binary::Or | Binary::Xor) => {
                is_truth(&results[0])
            }
            _ => false,
        };
        let mut sources = operands.iter().filter(|value| !is_truth(value)).map(|value| operand_of[value.index()]);
        let first = sources.next().unwrap_or_default();
        if !is_known || sources.any(|other| other != first) {
            return false;
        }
        operand_of[results[0].index()] = first;
    }
    let mut outputs = combiner.outputs().iter().enumerate();
    outputs.all(|(position, output)| is_truth(output) || operand_of[output.index()] == position)
}

fn apply(op: &Op, operand: impl Fn(usize) -> Element) -> Element {
    let (rank, holds) = (|position| operand(position).rank, |position| operand(position).rank == 1.0);
    let first_if = |wins: bool| operand(if wins || rank(0).is_nan() { 0 } else { 1 });
    let truth = match op {
        Op::Select => return operand(if holds(0) { 1 } else { 2 }),
        Op::Binary(Binary::Max) => return first_if(rank(0) >= rank(1)),
        Op::Binary(Binary::Min) => return first_if(rank(0) <= rank(1)),
        Op::Constant(value) => value.get(&[]).to(),
        Op::Unary(Unary::Not) => !holds(0),
        Op::Binary(Binary::And) => holds(0) && holds(1),
        Op::Binary(Binary::Or) => holds(0) || holds(1),
        Op::Binary(Binary::Xor) | Op::Compare(Comparison::Ne) => rank(0) != rank(1),
        Op::Compare(Comparison::Eq) => rank(0) == rank(1),
        Op::Compare(Comparison::Lt) => rank(0) < rank(1),
        Op::Compare(Comparison::Le) => rank(0) <= rank(1),
        Op::Compare(Comparison::Gt) => rank(0) > rank(1),
        Op::Compare(Comparison::Ge) => rank(0) >= rank(1),
        _ => unreachable!("{} does not pick", op.name()),
    };
    Element { rank: f32::from(truth), term: 0 }
}
