//! Non-maximum suppression. Each choice depends on those before it, so it runs on the host.

use einloom_core::DType;

use super::sets::indices;
use crate::error::require;
use crate::{Result, Tensor};

const OP: &str = "non_max_suppression";

/// How many kept boxes a candidate is held against between two branches, so that the comparisons are vectorised.
const RUN: usize = 32;

/// What the four numbers of a box are. It makes no difference which of the two axes comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BoxFormat {
    /// `x1, y1, x2, y2`, of any two opposite corners.
    Corners,
    /// `x, y, width, height`, about the centre.
    Centered,
}

/// Which boxes [`Tensor::non_max_suppression`] keeps.
#[derive(Clone, Debug, PartialEq)]
pub struct SuppressionOptions {
    max_overlap: f64,
    min_score: Option<f64>,
    limit: usize,
    format: BoxFormat,
}

impl SuppressionOptions {
    /// Drops a box if its intersection with a better one that is kept, over their union, exceeds `max_overlap`.
    pub fn new(max_overlap: f64) -> SuppressionOptions {
        SuppressionOptions { max_overlap, min_score: None, limit: usize::MAX, format: BoxFormat::Corners }
    }

    /// Keeps only boxes whose score exceeds this.
    pub fn scores_above(self, score: f64) -> SuppressionOptions {
        SuppressionOptions { min_score: Some(score), ..self }
    }

    /// Keeps at most so many boxes for each row of scores.
    pub fn limit(self, limit: usize) -> SuppressionOptions {
        SuppressionOptions { limit, ..self }
    }

    /// Sets how boxes are written. The default is [`BoxFormat::Corners`].
    pub fn format(self, format: BoxFormat) -> SuppressionOptions {
        SuppressionOptions { format, ..self }
    }

    /// The boxes that are kept by one row of scores, from the best.
    fn survivors(&self, boxes: &[f64], scores: &[f64]) -> Vec<usize> {
        let qualifies = |score: f64| self.min_score.map_or(!score.is_nan(), |least| score > least);
        let mut candidates = Vec::from_iter((0..scores.len()).filter(|&index| qualifies(scores[index])));
        candidates.sort_by(|&first, &second| scores[second].partial_cmp(&scores[first]).expect("no score is NaN"));
        let mut kept = Vec::<Rectangle>::new();
        let survives = |&index: &usize| {
            let own = Rectangle::new(std::array::from_fn(|part| boxes[4 * index + part] as f32), self.format);
            let covers = |other: &Rectangle| own.overlap(other) > self.max_overlap as f32;
            let is_covered = kept.chunks(RUN).any(|run| run.iter().fold(false, |any, other| any | covers(other)));
            kept.extend((!is_covered).then_some(own));
            !is_covered
        };
        candidates.into_iter().filter(survives).take(self.limit).collect()
    }
}

#[derive(Clone, Copy)]
struct Rectangle {
    low: [f32; 2],
    high: [f32; 2],
}

impl Rectangle {
    fn new([a, b, c, d]: [f32; 4], format: BoxFormat) -> Rectangle {
        match format {
            BoxFormat::Corners => Rectangle { low: [a.min(c), b.min(d)], high: [a.max(c), b.max(d)] },
            BoxFormat::Centered => Rectangle { low: [a - c / 2.0, b - d / 2.0], high: [a + c / 2.0, b + d / 2.0] },
        }
    }

    fn area(&self) -> f32 {
        (self.high[0] - self.low[0]) * (self.high[1] - self.low[1])
    }

    /// The intersection over the union. That of two empty boxes is NaN, which exceeds nothing.
    fn overlap(&self, other: &Rectangle) -> f32 {
        let shared = |axis: usize| self.high[axis].min(other.high[axis]) - self.low[axis].max(other.low[axis]);
        let intersection = shared(0).max(0.0) * shared(1).max(0.0);
        intersection / (self.area() + other.area() - intersection)
    }
}

/// Detection.
impl Tensor {
    /// Of these boxes, of `(batch..., count, 4)`, those that no better box overlaps too much. The `scores` are
    /// `(batch..., classes..., count)`, and each row of them chooses by itself. A score of NaN is never chosen.
    ///
    /// Like [`nonzero`](Tensor::nonzero), it evaluates its operands, and gives a vector of indices for each axis of
    /// `scores`. They run row by row, and within a row from the best score, the first of equals first. It compiles
    /// nothing of its own, and measures overlaps in `f32`.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// use einloom::SuppressionOptions;
    ///
    /// let boxes = Tensor::from([0f32, 0., 4., 4., 1., 0., 5., 4., 8., 8., 9., 9.]).reshape([3, 4]);
    /// let kept = boxes.non_max_suppression(&Tensor::from([0.8f32, 0.9, 0.1]), &SuppressionOptions::new(0.5))?;
    /// assert_eq!(kept[0].to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "nms")]
    #[track_caller]
    pub fn non_max_suppression(&self, scores: &Tensor, options: &SuppressionOptions) -> Result<Vec<Tensor>> {
        let fits = match (&self.shape()[..], &scores.shape()[..]) {
            ([batch @ .., count, 4], [rows @ .., scored]) => count == scored && rows.starts_with(batch),
            _ => false,
        };
        let (given, needed) = (self.shape(), "(batch..., count, 4) and (batch..., classes..., count)");
        require!(OP, fits, "boxes and scores must be {needed}, not {given} and {}", scores.shape());
        let are_floats = self.dtype().is_float() && scores.dtype().is_float();
        require!(OP, are_floats, "boxes and scores must be real floats, not {} and {}", self.ty(), scores.ty());

        let (boxes, values, count) = (numbers(self)?, numbers(scores)?, scores.size(-1));
        let classes: usize = scores.shape()[self.rank() - 2..scores.rank() - 1].iter().product();
        let mut kept = Vec::new();
        for (row, values) in values.chunks(count.max(1)).enumerate() {
            let survivors = options.survivors(&boxes[row / classes * 4 * count..], values);
            kept.extend(survivors.into_iter().map(|index| row * count + index));
        }
        let along = |(&extent, stride): (&usize, usize)| indices(kept.iter().map(|at| at / stride % extent), extent);
        Ok(scores.shape().iter().zip(scores.shape().strides()).map(along).collect())
    }
}

/// The elements of a float tensor. They are converted here, since a cast would be compiled for each shape.
fn numbers(x: &Tensor) -> Result<Vec<f64>> {
    fn read<T: einloom_core::Element + Into<f64>>(x: &Tensor) -> Result<Vec<f64>> {
        let elements = x.read_for_shape::<T>(OP, "use `top_k`, and mask with `select`")?;
        Ok(elements.into_iter().map(Into::into).collect())
    }
    match x.dtype() {
        DType::F64 => read::<f64>(x),
        DType::F16 => read::<crate::f16>(x),
        DType::BF16 => read::<crate::bf16>(x),
        _ => read::<f32>(&x.cast(DType::F32)),
    }
}
