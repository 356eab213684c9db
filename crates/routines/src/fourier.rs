//! The Fourier transform of each line, in its own precision.

use einloom_core::{AllocationError, ArrayType, DType, try_with_capacity};
use einloom_fourier::{Plan, Transform};

use crate::Routine;
use crate::routine::{lines, n_log_n};

/// Most plans hold a complex number for each point. That of a prime length may hold this many.
const PRIME_ENTRIES: usize = 8;

impl Routine {
    /// Transforms along the last axis of `operand`, for signals of `len` points.
    pub fn fourier(transform: Transform, len: usize, operand: &ArrayType) -> Result<Routine, AllocationError> {
        let real = operand.dtype.real();
        let table_bytes = len.saturating_mul(2 * real.size());
        // The planner would abort if it lacked the memory.
        std::hint::black_box(try_with_capacity::<u8>(table_bytes.saturating_mul(PRIME_ENTRIES))?);
        let plan = if real == DType::F32 { Plan::single(transform, len) } else { Plan::double(transform, len) };
        Ok(Routine {
            items: lines(operand).0,
            cycles: n_log_n(len),
            is_divisible: false,
            scratch_bytes: plan.scratch_bytes(),
            table_bytes,
            work: Box::new(move |mut items, scratch| plan.run(items.operands[0], items.results[0], scratch)),
        })
    }
}
