//! Runs one of `linalg`'s functions on each matrix of a batch.
//!
//! They work in double precision, whatever the dtype: `faer` is a large part of a build, and `f32` would double that.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_linalg::{self as linalg, Matrix};
use smallvec::SmallVec;

use crate::routine::{elements, elements_mut};
use crate::{Items, Routine};

/// `faer` keeps blocks of matrices on the stack. A thread that has less than this left lends it another stack.
const STACK_NEEDED: usize = 1 << 20;
/// The size of that stack, of which only what is used takes memory.
const STACK_LENT: usize = 8 << 20;
/// About what the smallest matrix costs.
const CALL_CYCLES: f64 = 2000.0;

/// The corner from which all matrices are read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Corner {
    /// The first element.
    Near,
    /// The last, from where an upper triangle is a lower one.
    Far,
}

/// One item's part of an operand or a result.
struct Part {
    dtype: DType,
    /// The rows and columns, if it is a matrix.
    extents: [usize; 2],
    /// How many numbers of scratch it goes through, unless it is used where it lies.
    staged: Option<usize>,
}

struct Call {
    function: linalg::Routine,
    corner: Corner,
    operands: Vec<Part>,
    results: Vec<Part>,
}

impl Routine {
    /// Applies `function` at each position of the first operand's batch.
    pub fn matrices(
        function: linalg::Routine,
        corner: Corner,
        operands: &[&ArrayType],
        results: &[&ArrayType],
    ) -> Routine {
        let (batch, &[rows, columns]) = operands[0].shape.split_last_chunk().expect("the operand ends in matrices");
        let part = |ty: &&ArrayType| {
            let (dtype, own) = (ty.dtype, &ty.shape[batch.len()..]);
            let numbers = own.iter().product::<usize>() * (dtype.size() / dtype.real().size());
            let staged = (dtype.real() != DType::F64 || corner == Corner::Far).then_some(numbers);
            Part { dtype, extents: own.try_into().unwrap_or([1, 1]), staged }
        };
        let [operands, results] = [operands, results].map(|types| Vec::from_iter(types.iter().map(part)));
        let staged = operands.iter().chain(&results).filter_map(|part| part.staged).fold(0, usize::saturating_add);
        let cells: f64 = operands.iter().map(|part| part.extents[0] as f64 * part.extents[1] as f64).sum();
        let call = Call { function, corner, operands, results };
        let work = move |items: Items<'_>, scratch: &mut [u8]| {
            let each = || items.for_each(|operands, results| call.run(operands, results, elements_mut(scratch)));
            stacker::maybe_grow(STACK_NEEDED, STACK_LENT, each)
        };
        Routine {
            items: batch.iter().product(),
            cycles: CALL_CYCLES + cells * rows.min(columns) as f64,
            scratch_bytes: staged.saturating_mul(size_of::<f64>()),
            table_bytes: 0,
            work: Box::new(work),
        }
    }
}

impl Call {
    fn run<'a>(&self, operands: &[&'a [u8]], results: &mut [&mut [u8]], mut scratch: &'a mut [f64]) {
        let mut take = |len: usize| scratch.split_off_mut(..len).expect("the scratch holds all that is staged");
        let read = |(part, &bytes): (&Part, &&'a [u8])| {
            let parts = part.staged.map_or_else(|| elements(bytes), |len| self.widen(part.dtype, bytes, take(len)));
            Matrix { rows: part.extents[0], columns: part.extents[1], is_complex: part.dtype.is_complex(), parts }
        };
        let matrices: SmallVec<[_; 2]> = self.operands.iter().zip(operands).map(read).collect();
        let mut stages: SmallVec<[_; 4]> = self.results.iter().map(|part| part.staged.map(&mut take)).collect();

        let targets = stages.iter_mut().zip(&mut *results);
        let mut targets: SmallVec<[&mut [f64]; 4]> =
            targets.map(|(stage, bytes)| stage.as_deref_mut().unwrap_or_else(|| elements_mut(bytes))).collect();
        targets.iter_mut().for_each(|numbers| numbers.fill(0.0));
        if (self.function)(&matrices, &mut targets).is_err() {
            targets.iter_mut().for_each(|numbers| numbers.fill(f64::NAN));
        }
        drop(targets);

        for ((part, stage), bytes) in self.results.iter().zip(stages).zip(results) {
            stage.into_iter().for_each(|numbers| self.narrow(part.dtype, numbers, bytes));
        }
    }

    fn widen<'a>(&self, dtype: DType, bytes: &[u8], numbers: &'a mut [f64]) -> &'a [f64] {
        match dtype.real() {
            DType::F64 => numbers.copy_from_slice(elements(bytes)),
            DType::F32 => numbers.iter_mut().zip(elements::<f32>(bytes)).for_each(|(to, &from)| *to = from.into()),
            _ => {
                let pairs = numbers.iter_mut().zip(bytes.chunks_exact(dtype.size()));
                pairs.for_each(|(to, from)| *to = Scalar::from_bytes(dtype, from).to_f64())
            }
        }
        self.turn(dtype, numbers);
        numbers
    }

    fn narrow(&self, dtype: DType, numbers: &mut [f64], bytes: &mut [u8]) {
        self.turn(dtype, numbers);
        match dtype.real() {
            DType::F64 => elements_mut(bytes).copy_from_slice(numbers),
            DType::F32 => elements_mut::<f32>(bytes).iter_mut().zip(numbers).for_each(|(to, from)| *to = *from as f32),
            _ => {
                let pairs = bytes.chunks_exact_mut(dtype.size()).zip(numbers);
                pairs.for_each(|(to, from)| Scalar::new(*from).convert(dtype).write_to(to))
            }
        }
    }

    /// Puts the elements at the corner first.
    fn turn(&self, dtype: DType, numbers: &mut [f64]) {
        match self.corner {
            Corner::Near => {}
            Corner::Far if dtype.is_complex() => numbers.as_chunks_mut::<2>().0.reverse(),
            Corner::Far => numbers.reverse(),
        }
    }
}
