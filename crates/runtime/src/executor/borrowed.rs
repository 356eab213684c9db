//! Runs a plan on memory that the caller lends, for its results too.

use std::sync::Arc;

use einloom_core::{Array, Storage};
use einloom_loops::Alias;

use super::{Executor, Pointers, address};
use crate::RuntimeError;

impl Executor {
    /// An aliased argument's value is in its result's buffer.
    ///
    /// # Safety
    /// `aliases` are those of the plan. Every buffer but an aliased argument's has the size and the alignment of its type.
    pub unsafe fn run_into(
        &self,
        arguments: &[&[u8]],
        prepared: &[Arc<Array>],
        results: &mut [&mut [u8]],
        aliases: &[Alias],
        threads: usize,
    ) -> Result<(), RuntimeError> {
        let mut inputs = Pointers::from_iter(arguments.iter().map(|bytes| bytes.as_ptr().cast_mut()));
        inputs.extend(prepared.iter().map(|array| address(array)));
        let mut copies = Vec::new();
        for alias in aliases.iter().filter(|alias| self.convention.outputs[alias.output].1.is_none()) {
            // The argument is still read once its result has begun, so it moves out of the way.
            let mut copy = Storage::recycled(results[alias.output].len())?;
            let bytes = copy.bytes_mut()?;
            // SAFETY: the two are slices of one length.
            unsafe { super::copy::copy(results[alias.output].as_ptr(), bytes.as_mut_ptr(), bytes.len(), threads) };
            inputs[alias.input] = bytes.as_mut_ptr();
            copies.push(copy);
        }
        let outputs = Pointers::from_iter(results.iter_mut().map(|bytes| bytes.as_mut_ptr()));
        for (&output, (_, argument)) in outputs.iter().zip(&self.convention.outputs) {
            argument.inspect(|&position| inputs[position] = output);
        }
        // SAFETY: the plan writes only results and aliased arguments, which lie in exclusive borrows and in the copies.
        unsafe { self.start(&inputs, &outputs, threads, &[], || ()) }
    }
}
