//! What lowering needs to know of a processor.

use std::collections::BTreeSet;

use einloom_core::DType;

use crate::Assignment;

/// An instruction that multiplies the fields of two words, and adds the products to a third.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Products {
    /// Of two signed halves by two: x86's `pmaddwd`. Any CPU takes it.
    Halves,
    /// Of four unsigned bytes by four signed ones, two for each half of the sum, which must hold them: `pmaddubsw`.
    BytePairs,
    /// The same, all into one sum: `vpdpbusd`.
    Bytes,
    /// Of four signed bytes by four: Arm's `sdot`.
    SignedBytes,
}

impl Products {
    /// The fields in a word.
    pub fn fields(self) -> usize {
        if self == Products::Halves { 2 } else { 4 }
    }
}

/// What a routine is lowered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// The host, which can call opaque routines, with the quickest narrow products that it has.
    Cpu(Products),
    /// A GPU, whose kernels take at most so many arrays.
    Gpu(usize),
}

impl Default for Processor {
    fn default() -> Processor {
        Processor::Cpu(Products::Halves)
    }
}

impl Processor {
    /// Whether it is the host.
    pub fn is_cpu(self) -> bool {
        matches!(self, Processor::Cpu(_))
    }

    /// The dtype that stands in for a wider one of the compiler's own choice. Few GPUs are quick in `f64`, and some have none.
    pub fn at_most(self, dtype: DType) -> DType {
        if !self.is_cpu() && dtype == DType::F64 { DType::F32 } else { dtype }
    }

    /// Whether one kernel can reach all the arrays of these assignments.
    pub fn reaches<'a>(self, assignments: impl IntoIterator<Item = &'a Assignment>) -> bool {
        let arrays = assignments.into_iter().flat_map(Assignment::accesses).map(|access| access.array);
        match self {
            Processor::Cpu(_) => true,
            Processor::Gpu(most) => BTreeSet::from_iter(arrays).len() <= most,
        }
    }
}
