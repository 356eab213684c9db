//! What scheduling needs to know of a processor.

use einloom_loops::Assignment;

/// The sizes that schedules are fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The width of a vector register.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub registers: usize,
    /// The size of a core's first-level data cache.
    pub l1_bytes: usize,
    /// The size of a core's second-level cache.
    pub l2_bytes: usize,
}

impl Target {
    /// How many of an assignment's points fit in a register.
    pub fn lanes(&self, assignment: &Assignment) -> usize {
        self.vector_bytes / assignment.lane_bytes()
    }
}
