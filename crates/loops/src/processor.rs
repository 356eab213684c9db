//! What lowering needs to know of a processor.

use std::collections::BTreeSet;

use einloom_core::DType;

use crate::Assignment;

/// What a routine is lowered for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Processor {
    /// The host, which can call opaque routines.
    #[default]
    Cpu,
    /// A GPU, whose kernels take at most so many arrays.
    Gpu(usize),
}

impl Processor {
    /// The dtype that stands in for a wider one of the compiler's own choice. Few GPUs are quick in `f64`, and some have none.
    pub fn at_most(self, dtype: DType) -> DType {
        if self != Processor::Cpu && dtype == DType::F64 { DType::F32 } else { dtype }
    }

    /// Whether one kernel can reach all the arrays of these assignments.
    pub(crate) fn reaches<'a>(self, assignments: impl IntoIterator<Item = &'a Assignment>) -> bool {
        let arrays = assignments.into_iter().flat_map(Assignment::accesses).map(|access| access.array);
        match self {
            Processor::Cpu => true,
            Processor::Gpu(most) => BTreeSet::from_iter(arrays).len() <= most,
        }
    }
}
