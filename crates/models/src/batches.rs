//! Runs any number of texts in batches of like length.

use std::ops::RangeInclusive;

use einloom::Tensor;

use crate::tokenizer::check_vocabulary;
use crate::{Error, Result};

/// About how many tokens an encoder runs together. Products are then at full speed, and more would only leave the caches.
const BATCH_TOKENS: usize = 768;
/// Texts up to this long are padded only to the longest in their batch, since a few tokens more would be a large share of
/// their work. Longer ones are padded to a multiple of the step, so that they share programs.
const SHORT: usize = 32;
const LENGTH_STEP: usize = 8;

/// The texts that a model can take.
#[derive(Clone, Debug)]
pub struct Capacity {
    pub lengths: RangeInclusive<usize>,
    pub vocabulary: usize,
}

/// Some texts, by their positions among all, and the length to which they are padded.
pub struct Batch {
    pub texts: Vec<usize>,
    pub steps: usize,
}

impl Capacity {
    pub fn limit(&self) -> usize {
        *self.lengths.end()
    }

    pub fn check(&self, tokens: &[u32]) -> Result<()> {
        let (count, least, limit) = (tokens.len(), self.lengths.start(), self.limit());
        if !self.lengths.contains(&count) {
            return Err(Error::input(format_args!(
                "the text has {count} tokens, but the model takes from {least} to {limit}"
            )));
        }
        check_vocabulary(tokens, self.vocabulary)
    }

    /// A result for each text, from what `run` gives for those of each batch. These suit an encoder.
    pub fn encode<T>(&self, texts: &[impl AsRef<[u32]>], run: impl FnMut(&Batch) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let padded = |length: usize| if length <= SHORT { length } else { length.next_multiple_of(LENGTH_STEP) };
        self.run(texts, padded, |steps| BATCH_TOKENS.div_ceil(steps), run)
    }

    /// The same, where the longest text of a batch is `padded` so, and `size` says how many of that length run together.
    pub fn run<T>(
        &self,
        texts: &[impl AsRef<[u32]>],
        padded: impl Fn(usize) -> usize,
        size: impl Fn(usize) -> usize,
        mut run: impl FnMut(&Batch) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        texts.iter().try_for_each(|tokens| self.check(tokens.as_ref()))?;
        let length = |text: usize| texts[text].as_ref().len();
        let (mut order, mut results) = (Vec::from_iter(0..texts.len()), Vec::new());
        order.sort_by_key(|&text| length(text));
        while let Some(&longest) = order.last() {
            let steps = padded(length(longest)).min(self.limit());
            let batch = Batch { texts: order.split_off(order.len().saturating_sub(size(steps))), steps };
            let found = run(&batch)?;
            results.extend(batch.texts.into_iter().zip(found));
        }
        results.sort_by_key(|&(text, _)| text);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

impl Batch {
    /// The rows of its texts with zeros after them, and a mask that is false there. Both are `(texts, steps)`.
    pub fn padded<'a>(&self, row: impl Fn(usize) -> &'a [u32]) -> (Tensor, Tensor) {
        let rows = self.texts.iter().map(|&text| row(text));
        let cells = rows.flat_map(|row| (0..self.steps).map(|step| row.get(step)));
        let (numbers, mask): (Vec<i32>, Vec<bool>) =
            cells.map(|cell| cell.map_or((0, false), |&it| (it as i32, true))).unzip();
        let shape = [self.texts.len(), self.steps];
        (Tensor::from_vec(shape, numbers), Tensor::from_vec(shape, mask))
    }
}
