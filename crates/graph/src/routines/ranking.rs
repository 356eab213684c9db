//! The positions of the least integers of each line.

use std::error::Error;

use bytemuck::Pod;
use einloom_core::{Array, ArrayType, DType};

use crate::CustomOp;
use crate::interpreter::Allocated;
use crate::interpreter::elements::{dense, dense_mut, scratch, zeros};

/// From `i32` or `i64` keys to the `i32` positions of the least `count` along the last axis, ties in their own order.
pub(crate) struct Ranking {
    pub count: usize,
}

impl CustomOp for Ranking {
    fn name(&self) -> &str {
        "ranking"
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        let lines = &operands[0].shape[..operands[0].shape.rank() - 1];
        Ok(vec![ArrayType::new(DType::I32, [lines, &[self.count]].concat())])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        let (keys, mut result) = (operands[0].to_contiguous()?, zeros(&self.result_types(&[operands[0].ty()])?[0])?);
        // A key with its position below it is one integer, which no other equals.
        match keys.dtype() {
            DType::I32 => self.rank(&keys, &mut result, |key: i32, at| i64::from(key) << 32 | at as i64, |x| x as i32),
            _ => self.rank(&keys, &mut result, |key: i64, at| i128::from(key) << 32 | at as i128, |x| x as i32),
        }?;
        Ok(vec![result])
    }
}

impl Ranking {
    fn rank<Key: Pod, Entry: Pod + Ord>(
        &self,
        keys: &Array,
        result: &mut Array,
        entry: impl Fn(Key, usize) -> Entry,
        position: impl Fn(Entry) -> i32,
    ) -> Allocated<()> {
        let (len, count) = (keys.shape()[keys.shape().rank() - 1], self.count);
        let mut candidates = scratch(Entry::zeroed(), len.min(2 * count + 16))?;
        let results = dense_mut::<i32>(result)?.chunks_exact_mut(count.max(1));
        for (line, result) in dense::<Key>(keys)?.chunks_exact(len).zip(results) {
            // Whenever the candidates fill up, the best are kept, and the worst of those turns most later ones away.
            let (mut held, mut bar) = (0, None);
            for entry in line.iter().enumerate().map(|(at, &key)| entry(key, at)) {
                if bar.is_some_and(|bar| entry > bar) {
                    continue;
                }
                if held == candidates.len() {
                    (held, bar) = (count, Some(*candidates.select_nth_unstable(count - 1).1));
                }
                candidates[held] = entry;
                held += 1;
            }
            candidates[..held].sort_unstable();
            result.iter_mut().zip(&candidates).for_each(|(to, &entry)| *to = position(entry));
        }
        Ok(())
    }
}
