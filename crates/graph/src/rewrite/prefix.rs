//! Recognises prefix folds that are written as full-length windows, as JAX exports them: those take quadratic time.

use einloom_core::{ArrayType, Scalar, Shape};

use super::simplify::Simplifier;
use crate::interpreter::elementwise::ScalarRegion;
use crate::{Binary, Comparison, Direction, Op, Program, Region, Unary, WindowAxis};

/// The cumulative op that a windowed fold of operands of this shape amounts to.
pub(super) fn as_cumulative(shape: &Shape, window: &[WindowAxis], combiner: &Region, initial: &[Scalar]) -> Option<Op> {
    let mut sliding = (0..window.len()).filter(|&axis| window[axis] != WindowAxis::UNIT);
    let (axis, None) = (sliding.next()?, sliding.next()) else { return None };
    let WindowAxis { size, stride: 1, low, high, dilation: 1, base_dilation: 1 } = window[axis] else { return None };
    let direction = match (low, high) {
        _ if size < shape[axis] || low + high != size as isize - 1 => return None,
        // The windows start with padding, which must leave the fold where it began.
        (_, 0) if is_fixed_point(combiner, initial) => Direction::Forward,
        // The windows are folded from their near end, and a backward fold starts from the far one.
        (0, _) if folds_in_any_order(combiner, initial) => Direction::Backward,
        _ => return None,
    };
    Some(Op::Cumulative { axis, direction, combiner: combiner.clone() })
}

fn is_fixed_point(combiner: &Program, initial: &[Scalar]) -> bool {
    let mut region = ScalarRegion::new(combiner);
    let combined = region.call(initial.iter().chain(initial).copied());
    initial.iter().enumerate().all(|(which, &value)| combined.output(which) == value)
}

/// Whether, up to rounding, the combiner is associative and commutative with `initial` as its neutral element.
fn folds_in_any_order(combiner: &Program, initial: &[Scalar]) -> bool {
    let &[initial] = initial else { return false };
    let dtype = initial.dtype();
    match combiner.as_binary() {
        Some(function) => function.neutral(dtype) == Some(initial),
        None => dtype.is_float() && initial == Scalar::lowest(dtype) && is_log_add_exp(combiner, initial),
    }
}

/// Builds `logaddexp` beside the combiner: if they are the same expression, they merge into one value.
fn is_log_add_exp(combiner: &Program, element: Scalar) -> bool {
    let mut graph = Simplifier::default();
    let pair = [(); 2].map(|()| graph.builder.input(ArrayType::scalar(element.dtype())));
    let [greater, difference, sum] = [Binary::Max, Binary::Sub, Binary::Add].map(|f| graph.emit(Op::Binary(f), &pair));
    let softplus = [Unary::Abs, Unary::Neg, Unary::Exp, Unary::Log1p];
    let excess = softplus.into_iter().fold(difference, |x, function| graph.emit(Op::Unary(function), &[x]));
    let finite = graph.emit(Op::Binary(Binary::Add), &[greater, excess]);
    let undefined = graph.emit(Op::Compare(Comparison::Ne), &[difference, difference]);
    let expected = graph.emit(Op::Select, &[undefined, sum, finite]);
    graph.inline(combiner, &pair) == [expected]
}
