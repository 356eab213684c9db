//! What the runtime asks of a device that has memory of its own, and runs whole programs.

use einloom_core::Array;
use einloom_graph::Program;
use einloom_loops::{Alias, Work};

use crate::{Executable, RuntimeError, Stage, Tally, Tuning};

/// A device that works while the host goes on. Reading an array waits for whatever computes it.
pub trait Accelerator: Send + Sync {
    /// Compiles `program`. Its executable takes arrays wherever they are, and leaves its results on the device.
    fn compile(
        &self,
        program: &Program,
        aliases: &[Alias],
        tuning: Option<&Tuning<'_>>,
    ) -> Result<Executable, RuntimeError>;

    /// One stage of a program, for people to read.
    fn describe(&self, program: &Program, aliases: &[Alias], stage: Stage) -> Result<String, RuntimeError>;

    /// The array itself if it was made on this device, or else a dense copy that takes none of the host's memory.
    fn receive(&self, array: &Array) -> Result<Array, RuntimeError>;

    /// Waits for all that the device has been given.
    fn finish(&self) -> Result<(), RuntimeError>;

    /// How much of its memory this process takes.
    fn memory_use(&self) -> MemoryUse;

    /// Frees the memory that waits to be used again.
    fn free_idle_memory(&self);
}

/// How much of a device's memory a process takes, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// What holds values now.
    pub used: usize,
    /// The most that has done so at once.
    pub peak: usize,
    /// What waits to be used again.
    pub idle: usize,
}

/// A program that an [`Accelerator`] has compiled.
pub trait Offloaded: Send + Sync {
    /// Starts a run on arguments of the program's types. If it fails, they keep their values; if not, the aliased ones
    /// may hold anything. With a tally for each kernel, launches are timed.
    fn run(&self, arguments: &mut [Array], tallies: &[Tally]) -> Result<Vec<Array>, RuntimeError>;

    /// What each kernel does.
    fn kernels(&self) -> &[Work];

    /// About how many bytes this keeps alive, on the host and on the device.
    fn footprint(&self) -> usize;
}
