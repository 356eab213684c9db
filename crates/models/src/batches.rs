//! Runs any number of texts in batches of like length.

use std::cmp::Reverse;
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
/// A batch ends early where that spares so many tokens of padding. One more costs a pass over the weights, and perhaps a
/// program.
const WORTH_A_BATCH: usize = 80;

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
        self.run(texts, padded, encoded_together, run)
    }

    /// The same, where the longest text of a batch is `padded` so. `size` is given that length of each text that is left,
    /// from the longest on, and says how many run together.
    pub fn run<T>(
        &self,
        texts: &[impl AsRef<[u32]>],
        padded: impl Fn(usize) -> usize,
        size: impl Fn(&[usize]) -> usize,
        mut run: impl FnMut(&Batch) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        texts.iter().try_for_each(|tokens| self.check(tokens.as_ref()))?;
        let length = |text: usize| texts[text].as_ref().len();
        let (mut order, mut results) = (Vec::from_iter(0..texts.len()), Vec::new());
        order.sort_by_key(|&text| Reverse(length(text)));
        let lengths = Vec::from_iter(order.iter().map(|&text| padded(length(text)).min(self.limit())));
        while let left @ &[steps, ..] = &lengths[results.len()..] {
            let batch = Batch { texts: order[results.len()..][..size(left).min(left.len())].to_vec(), steps };
            let found = run(&batch)?;
            results.extend(batch.texts.into_iter().zip(found));
        }
        results.sort_by_key(|&(text, _)| text);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// How many texts of these falling `lengths` suit an encoder's batch.
fn encoded_together(lengths: &[usize]) -> usize {
    let most = BATCH_TOKENS.div_ceil(lengths[0]).min(lengths.len());
    (1..most).find(|&cut| (most - cut) * (lengths[0] - lengths[cut]) >= WORTH_A_BATCH).unwrap_or(most)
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

#[test]
fn a_batch_ends_when_it_is_full_or_before_much_shorter_texts() {
    assert_eq!(encoded_together(&[96; 20]), 8);
    assert_eq!(encoded_together(&[96, 88, 88, 40, 40, 32]), 3);
    assert_eq!(encoded_together(&[24, 20, 9]), 3);
}
