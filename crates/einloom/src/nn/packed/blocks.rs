//! Panels of small integers, as the compiler's products in blocks take them.

use einloom_graph::{BlockDot, Derivative, Op};

use super::{in_runs, padded, panels, stored};
use crate::tree::try_map;
use crate::{DType, Result, Tensor, Tree};

/// A matrix of integers, each block of which has a scale, and perhaps an offset.
#[derive(Clone, Debug, Tree)]
pub struct Blocks {
    /// Of `(panels, blocks, words, lanes)`.
    words: Tensor,
    /// The factors of the scales and of the offsets, each of `(panels, runs of blocks, lanes)`.
    scales: Vec<Tensor>,
    offsets: Vec<Tensor>,
    #[tree(flatten)]
    columns: Columns,
    #[tree(static)]
    format: BlockDot,
    /// The integers in a block.
    #[tree(static)]
    length: usize,
}

/// What each column is multiplied by, and what is then added to it. Neither has padding.
#[derive(Clone, Debug, Default, Tree)]
pub struct Columns {
    pub gains: Option<Tensor>,
    pub centres: Option<Tensor>,
}

impl Blocks {
    /// Stores the [words](in_words) of blocks of this `length`, and the factors of their scales and their offsets.
    pub fn new(
        (format, length): (BlockDot, usize),
        words: Tensor,
        [scales, offsets]: [Vec<Tensor>; 2],
        columns: Columns,
    ) -> Result<Blocks> {
        try_map(&Blocks { words, scales, offsets, columns, format, length }, stored)
    }

    /// From `(inputs, columns)` to `(inputs, panels, lanes)`.
    #[track_caller]
    pub fn times(&self, layer: &str, x: &Tensor) -> Tensor {
        self.product(layer, x, &self.operands(Tensor::clone))
    }

    /// The same with the panels that `pick` makes, which are those of so many `matrices`. Each takes an equal run of the inputs.
    #[track_caller]
    pub fn times_each(&self, layer: &str, x: &Tensor, matrices: usize, pick: impl Fn(&Tensor) -> Tensor) -> Tensor {
        self.product(layer, x, &self.operands(pick).map(|panels| in_runs(panels, matrices)))
    }

    #[track_caller]
    fn product(&self, layer: &str, x: &Tensor, operands: &[Tensor]) -> Tensor {
        let (x, Columns { gains, centres }) = (x.cast(DType::F32), &self.columns);
        let blocks = padded(&gains.iter().fold(x.clone(), |x, gains| x * gains), 1, self.length);
        let blocks = blocks.reshape([x.size(0), self.words.size(1), self.length]);
        let products = blocks.apply(layer, Op::BlockDot(self.format), &Vec::from_iter(operands));
        centres.iter().fold(products, |products, centres| products + x.matmul(centres).reshape([x.size(0), 1, 1]))
    }

    /// The first `columns` of the panels that `pick` makes of those that are stored, as `f32` of `(panels, columns, lanes)`.
    pub fn widened(&self, pick: impl Fn(&Tensor) -> Tensor, columns: usize) -> Tensor {
        let parts = self.operands(pick);
        let body = self.format.widening(self.length, &Vec::from_iter(parts.iter().map(|it| it.ty().clone())));
        let weights = parts[0].apply("Packed", Op::Call { body, derivative: Derivative::Plain }, &parts.leaves()[1..]);
        let weights = weights.reshape([weights.size(0), weights.size(1) * self.length, weights.size(3)]);
        let Columns { gains, centres } = &self.columns;
        let weights = gains.iter().fold(weights.narrow(1, 0, columns), |weights, gains| weights * gains.unsqueeze(1));
        centres.iter().fold(weights, |weights, centres| weights + centres.unsqueeze(1))
    }

    /// The words, and each block's scale and any offset.
    fn operands(&self, pick: impl Fn(&Tensor) -> Tensor) -> Vec<Tensor> {
        let for_each_block = |factor: &Tensor| {
            let (factor, blocks) = (pick(factor), self.words.size(1));
            let [panels, runs, lanes] = [0, 1, 2].map(|axis| factor.size(axis));
            factor
                .unsqueeze(2)
                .broadcast_to([panels, runs, blocks / runs.max(1), lanes])
                .reshape([panels, blocks, lanes])
        };
        let product = |factors: &Vec<Tensor>| match &factors[..] {
            [only] if only.dtype().is_float() => Some(for_each_block(only)),
            _ => factors.iter().map(|factor| for_each_block(factor).cast(DType::F32)).reduce(|all, next| all * next),
        };
        [pick(&self.words)].into_iter().chain([&self.scales, &self.offsets].into_iter().filter_map(product)).collect()
    }
}

/// What `work` makes of a matrix's panels. It takes a few at a time, since what it computes on the way may be far larger.
pub fn in_batches<const N: usize>(
    matrix: &Tensor,
    lanes: usize,
    work: impl Fn(&Tensor) -> [Tensor; N],
) -> Result<[Tensor; N]> {
    const WEIGHTS: usize = 1 << 20;
    let (rows, batch) = (matrix.size(0), (WEIGHTS / matrix.size(1).max(1)).max(1).next_multiple_of(lanes));
    let batches = (0..rows.max(1)).step_by(batch).map(|first| {
        let results = work(&panels(&matrix.narrow(0, first, batch.min(rows - first)), lanes));
        results.evaluate_all().map(|()| results)
    });
    let batches = batches.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|result| {
        Tensor::concatenate(Vec::from_iter(batches.iter().map(|it| it[result].clone())), 0)
    }))
}

/// From `(panels, blocks, length, lanes)` to the words of its planes.
pub fn in_words(format: BlockDot, integers: &Tensor) -> Tensor {
    let [panels, blocks, length, lanes] = [0, 1, 2, 3].map(|axis| integers.size(axis));
    let planes = format.planes(length).map(|plane| {
        let layers = length / 4 / plane.words;
        let bits = (integers.cast(DType::I32) >> plane.bit as i32) & ((1 << plane.width) - 1);
        let bytes = Tensor::arange(4, DType::I32).reshape([4, 1, 1, 1]) * u8::BITS;
        let places = bytes + Tensor::arange(layers, DType::I32).unsqueeze(1) * plane.width as i32;
        (bits.reshape([panels, blocks, 4, plane.words, layers, lanes]) << places).sum([2, 4])
    });
    Tensor::concatenate(Vec::from_iter(planes), 2)
}
