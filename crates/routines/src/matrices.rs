//! Runs one of `linalg`'s functions on each matrix of a batch.
//!
//! Large matrices of `f32` are factorised as they are. All others go through `f64`, which costs small ones nothing.

use bytemuck::Pod;
use einloom_core::{ArrayType, DType, Element, Scalar, Team};
use einloom_linalg::{self as linalg, Function, Matrix};
use smallvec::SmallVec;

use crate::routine::{elements, elements_mut};
use crate::{Items, Routine};

/// `faer` keeps blocks of matrices on the stack. A thread that has less than this left lends it another stack.
const STACK_NEEDED: usize = 1 << 20;
/// The size of that stack, of which only what is used takes memory.
const STACK_LENT: usize = 8 << 20;
/// About what the smallest matrix costs.
const CALL_CYCLES: f64 = 2000.0;
/// A matrix of this many cells is large.
const LARGE_CELLS: usize = 64 * 64;

/// One item's part of an operand or a result.
struct Part {
    dtype: DType,
    /// The rows and columns, if it is a matrix.
    extents: [usize; 2],
    /// How many numbers of scratch it goes through, unless it is used where it lies.
    staged: Option<usize>,
}

/// A function on numbers of type `P`.
struct Call<P> {
    function: Function<P>,
    operands: Vec<Part>,
    results: Vec<Part>,
}

impl Routine {
    /// Applies `function` at each position of the first operand's batch.
    pub fn matrices(function: linalg::Routine, operands: &[&ArrayType], results: &[&ArrayType]) -> Routine {
        let (_, &[rows, columns]) = operands[0].shape.split_last_chunk().expect("the operand ends in matrices");
        // Rows are numbered in floats.
        let is_large = rows.saturating_mul(columns) >= LARGE_CELLS && rows < 1 << f32::MANTISSA_DIGITS;
        match function.single.filter(|_| is_large && operands[0].dtype == DType::F32) {
            Some(single) => prepare(single, operands, results),
            None => prepare(function.double, operands, results),
        }
    }
}

fn prepare<P: Element + Pod>(function: Function<P>, operands: &[&ArrayType], results: &[&ArrayType]) -> Routine {
    let (batch, &[rows, columns]) = operands[0].shape.split_last_chunk().expect("the operand ends in matrices");
    let part = |ty: &&ArrayType| {
        let (dtype, own) = (ty.dtype, &ty.shape[batch.len()..]);
        let numbers = own.iter().product::<usize>() * (dtype.size() / dtype.real().size());
        Part { dtype, extents: own.try_into().unwrap_or([1, 1]), staged: (dtype.real() != P::DTYPE).then_some(numbers) }
    };
    let [operands, results] = [operands, results].map(|types| Vec::from_iter(types.iter().map(part)));
    let staged = operands.iter().chain(&results).filter_map(|part| part.staged).fold(0, usize::saturating_add);
    let cells: f64 = operands.iter().map(|part| part.extents[0] as f64 * part.extents[1] as f64).sum();
    let call = Call { function, operands, results };
    let work = move |items: Items<'_>, scratch: &mut [u8]| {
        let team = items.team;
        let each = || items.for_each(|operands, results| call.run(operands, results, elements_mut(scratch), team));
        stacker::maybe_grow(STACK_NEEDED, STACK_LENT, each)
    };
    Routine {
        items: batch.iter().product(),
        cycles: CALL_CYCLES + cells * rows.min(columns) as f64,
        is_divisible: true,
        scratch_bytes: staged.saturating_mul(size_of::<P>()),
        table_bytes: 0,
        work: Box::new(work),
    }
}

impl<P: Element + Pod> Call<P> {
    fn run<'a>(&self, operands: &[&'a [u8]], results: &mut [&mut [u8]], mut scratch: &'a mut [P], team: Team) {
        let mut take = |len: usize| scratch.split_off_mut(..len).expect("the scratch holds all that is staged");
        let read = |(part, &bytes): (&Part, &&'a [u8])| {
            let parts = part.staged.map(&mut take).map_or_else(
                || elements(bytes),
                |stage| {
                    convert(bytes, part.dtype.real(), bytemuck::cast_slice_mut(stage), P::DTYPE);
                    &*stage
                },
            );
            Matrix { rows: part.extents[0], columns: part.extents[1], is_complex: part.dtype.is_complex(), parts }
        };
        let matrices: SmallVec<[_; 2]> = self.operands.iter().zip(operands).map(read).collect();
        let mut stages: SmallVec<[_; 4]> = self.results.iter().map(|part| part.staged.map(&mut take)).collect();

        let targets = stages.iter_mut().zip(&mut *results);
        let mut targets: SmallVec<[&mut [P]; 4]> =
            targets.map(|(stage, bytes)| stage.as_deref_mut().unwrap_or_else(|| elements_mut(bytes))).collect();
        if (self.function)(&matrices, &mut targets, team).is_err() {
            targets.iter_mut().for_each(|numbers| numbers.fill(Scalar::from_f64(P::DTYPE, f64::NAN).to()));
        }
        drop(targets);

        for ((part, stage), bytes) in self.results.iter().zip(stages).zip(results) {
            stage.inspect(|numbers| convert(bytemuck::cast_slice(numbers), P::DTYPE, bytes, part.dtype.real()));
        }
    }
}

fn convert(source: &[u8], from: DType, target: &mut [u8], to: DType) {
    fn each<From: Pod, To: Pod>(source: &[u8], target: &mut [u8], convert: impl Fn(From) -> To) {
        elements_mut(target).iter_mut().zip(elements(source)).for_each(|(to, &from)| *to = convert(from));
    }
    match (from, to) {
        (DType::F32, DType::F64) => each::<f32, f64>(source, target, f64::from),
        (DType::F64, DType::F32) => each(source, target, |number: f64| number as f32),
        _ => {
            let pairs = target.chunks_exact_mut(to.size()).zip(source.chunks_exact(from.size()));
            pairs.for_each(|(target, source)| Scalar::from_bytes(from, source).convert(to).write_to(target))
        }
    }
}
