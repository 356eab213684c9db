//! The dtypes in which a fold that goes term by term carries its values, so that their rounding does not add up.

use einloom_core::{Array, ArrayType, DType, Scalar};

use crate::interpreter::elementwise::ScalarRegion;
use crate::rewrite::replay;
use crate::{Binary, Builder, Op, Program};

/// Up to this many terms, a scatter or a user's own combiner rounds at each, which StableHLO's tests expect.
pub(crate) const FEW: usize = 32;
/// Up to this many, `f32` drifts by a few parts in a million at most.
const SHORT: usize = 256;
/// The same for the updates that meet in one cell of a scatter.
pub const SHORT_SCATTER: usize = 4096;

/// The dtype that carries a running sum of so many terms.
pub fn carrier(dtype: DType, terms: usize) -> DType {
    if dtype.is_float() && terms > SHORT { DType::F64 } else { dtype.accumulator() }
}

/// The function of a scatter and a wider dtype for it, if so many updates may meet in one cell that it would drift.
pub fn scatter_carrier(combiner: &Program, operand: &ArrayType, updates: &ArrayType) -> Option<(Binary, DType)> {
    let function =
        combiner.as_binary().filter(|function| matches!(function, Binary::Add | Binary::Sub | Binary::Mul))?;
    let windows: usize = updates.shape[..updates.shape.rank() - operand.shape.rank()].iter().product();
    let wants_doubles = windows > SHORT_SCATTER && function != Binary::Mul;
    let dtype = if wants_doubles { DType::F64 } else { operand.dtype.accumulator() };
    (operand.dtype.is_float() && windows > FEW && dtype != operand.dtype).then_some((function, dtype))
}

/// A combiner for so many terms, with each float dtype replaced, if it is a sum of some kind, as `logaddexp` is, or a pair of sums. One that
/// picks needs no more digits, and one that shows the order of its terms or their bits means to round as it does.
pub fn widened(combiner: &Program, terms: usize, wider: impl Fn(DType) -> DType) -> Option<Program> {
    let on_floats = combiner
        .instructions()
        .iter()
        .filter(|each| each.operands.iter().chain(&each.results).any(|&value| combiner.ty(value).dtype.is_float()));
    let adds = on_floats.clone().any(|each| each.op == Op::Binary(Binary::Add));
    let reads_bits = on_floats.clone().any(|each| matches!(each.op, Op::Bitcast(_) | Op::Binary(Binary::NextAfter)));
    let is_real = (0..combiner.value_count()).all(|value| !combiner.types[value].dtype.is_complex());
    if terms <= FEW || !adds || reads_bits || !is_real || !commutes(combiner) {
        return None;
    }

    let wider = |dtype: DType| if dtype.is_float() { wider(dtype) } else { dtype };
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(combiner.input_types().map(|ty| builder.input(ArrayType::scalar(wider(ty.dtype)))));
    let outputs = replay(combiner, &inputs, |instruction, operands| {
        let op = match &instruction.op {
            Op::Constant(value) => Op::Constant(Array::from(value.get(&[]).convert(wider(value.dtype())))),
            Op::Convert(dtype) => Op::Convert(wider(*dtype)),
            op => op.clone(),
        };
        builder.emit_many(op, operands).to_vec()
    });
    Some(builder.finish(&outputs))
}

/// Whether the combiner gives the same for one pair of small terms in either order. A wrong guess only changes roundings.
fn commutes(combiner: &Program) -> bool {
    let term =
        |first: f64| combiner.output_types().zip(0..).map(move |(ty, n)| Scalar::from_f64(ty.dtype, first + n as f64));
    let [forward, backward] = [[1.0, 3.0], [3.0, 1.0]].map(|[old, new]| {
        let mut region = ScalarRegion::new(combiner);
        let combined = region.call(term(old).chain(term(new)));
        Vec::from_iter((0..combiner.outputs().len()).map(|which| combined.output(which)))
    });
    forward == backward
}
