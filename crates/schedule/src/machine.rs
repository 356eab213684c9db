//! What each phase of scheduling may know of a processor.

use einloom_loops::{Assignment, Processor, Products};

/// Work of some microseconds: handing less to another core does not pay.
pub(crate) const TASK_CYCLES: f64 = 12_000.0;

/// An instruction set, which is all that arithmetic sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The width of a vector register.
    pub vector_bytes: usize,
    /// How many vector registers there are.
    pub registers: usize,
    /// Its quickest products of narrow integers.
    pub products: Products,
    /// How much of a factor is taken to stay in the first-level cache. The order of sums follows this, so it is nominal.
    pub block_bytes: usize,
}

impl Target {
    /// The instruction set that has so many registers of this width.
    pub fn new(vector_bytes: usize, registers: usize, products: Products) -> Target {
        Target { vector_bytes, registers, products, block_bytes: crate::arithmetic::NOMINAL_BLOCK_BYTES }
    }

    /// What to lower programs for.
    pub fn processor(&self) -> Processor {
        Processor::Cpu(self.products)
    }

    /// How many rows of a matrix should lie side by side, if it is stored for products with any number of inputs.
    pub fn panel_lanes(&self) -> usize {
        crate::arithmetic::PANEL_REGISTERS * self.vector_bytes / size_of::<f32>()
    }

    /// How many of an assignment's points fit in a register.
    pub fn lanes(&self, assignment: &Assignment) -> usize {
        self.vector_bytes / assignment.lane_bytes()
    }
}

/// The cores and caches that placement fits a plan to. A plan gives the same bits whatever these are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// How many cores share each kernel.
    pub cores: usize,
    /// The size of a core's first-level data cache.
    pub l1_bytes: usize,
    /// The size of a core's second-level cache.
    pub l2_bytes: usize,
    /// The size of the cache that cores share.
    pub l3_bytes: usize,
    /// The least work that is worth handing to another core.
    pub task_cycles: f64,
    /// What it takes to start one nest of one task.
    pub nest_cycles: f64,
}

impl Machine {
    /// One core, with the caches that most processors have at least.
    pub const MODEST: Machine = Machine {
        cores: 1,
        l1_bytes: 32 << 10,
        l2_bytes: 512 << 10,
        l3_bytes: 16 << 20,
        task_cycles: TASK_CYCLES,
        nest_cycles: 100.0,
    };
}
