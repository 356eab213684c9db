//! Matrices that are integers and scales already, as those of a GGUF file are.

use einloom_graph::BlockDot;

use super::blocks::{Blocks, Columns, in_batches, in_words};
use super::panels;
use crate::error::require;
use crate::{DType, Result, Tensor};

const NAME: &str = "Quantized";
/// The lengths of block that products take, longest first.
const LENGTHS: [usize; 2] = [32, 16];

/// A matrix whose weights are `scale * (integer - zero) + offset`, where runs of weights along a row share a scale and an
/// offset. Either may be a product of factors, each with its own length of run, as in GGUF's K formats.
///
/// [`Linear::from_quantized`](crate::nn::Linear::from_quantized) packs it without loss.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::Quantized;
///
/// let matrix = Quantized::new(&Tensor::full([1, 32], 11_u8), 4, 8).scaled(&Tensor::full([1, 1], 0.5_f32));
/// assert_eq!(Linear::from_quantized(&matrix, None)?.weight().to_vec::<f32>()?, [1.5; 32]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Quantized {
    integers: Tensor,
    format: BlockDot,
    scales: Vec<Tensor>,
    offsets: Vec<Tensor>,
}

impl Quantized {
    /// A matrix of the low `bits` of these `u8`, of `(rows, columns)`, less `zero`. The columns are a multiple of 16.
    #[track_caller]
    pub fn new(integers: &Tensor, bits: usize, zero: u8) -> Quantized {
        let is_matrix = integers.dtype() == DType::U8 && integers.rank() == 2 && is_run(integers.size(1));
        require!(NAME, is_matrix, "the integers must be u8 of (rows, a multiple of 16), not {}", integers.ty());
        require!(NAME, (1..=8).contains(&bits), "an integer has from 1 to 8 bits, not {bits}");
        Quantized {
            integers: integers.clone(),
            format: BlockDot { bits, zero },
            scales: Vec::new(),
            offsets: Vec::new(),
        }
    }

    /// Multiplies the scales by real numbers of `(rows, runs)`, which keep their dtype. A run is a multiple of 16 long.
    #[track_caller]
    pub fn scaled(mut self, factor: &Tensor) -> Quantized {
        self.scales.push(self.checked(factor));
        self
    }

    /// Gives it offsets, or multiplies them, likewise.
    #[track_caller]
    pub fn offset(mut self, factor: &Tensor) -> Quantized {
        self.offsets.push(self.checked(factor));
        self
    }

    pub(super) fn shape(&self) -> [usize; 2] {
        [self.integers.size(0), self.integers.size(1)]
    }

    pub(super) fn in_blocks(&self, lanes: usize) -> Result<Blocks> {
        let [rows, columns] = self.shape();
        let scales =
            if self.scales.is_empty() { vec![Tensor::ones([rows, 1], DType::F32)] } else { self.scales.clone() };
        let fits = |&length: &usize| {
            scales.iter().chain(&self.offsets).all(|it| (columns / it.size(1)).is_multiple_of(length))
        };
        let length = LENGTHS.into_iter().find(fits).expect("each run has been checked");
        let in_words = |panels: &Tensor| {
            [in_words(self.format, &panels.reshape([panels.size(0), columns / length, length, lanes]))]
        };
        let [words] = in_batches(&self.integers, lanes, in_words)?;
        let factors = [&scales, &self.offsets].map(|factors| factors.iter().map(|it| panels(it, lanes)).collect());
        Blocks::new((self.format, length), words, factors, Columns::default())
    }

    #[track_caller]
    fn checked(&self, factor: &Tensor) -> Tensor {
        let [rows, columns] = self.shape();
        let has_runs = matches!(factor.shape()[..], [own, runs] if own == rows && columns.is_multiple_of(runs) && is_run(columns / runs));
        let rule = format_args!("real numbers of ({rows}, runs), whose runs of {columns} columns are multiples of 16");
        require!(NAME, has_runs && !factor.dtype().is_complex(), "a factor must be {rule}, not {}", factor.ty());
        factor.detach()
    }
}

fn is_run(length: usize) -> bool {
    length > 0 && length.is_multiple_of(LENGTHS[1])
}
