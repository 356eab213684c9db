//! What the runtime asks of a code generator.
#![allow(unsafe_code)]

use std::sync::Arc;

use einloom_loops::{Kernel, Plan};
use einloom_schedule::{Machine, Target};

use crate::RuntimeError;

/// Turns kernels into code that runs on the host.
pub trait Backend: Send + Sync {
    /// The instruction set.
    fn target(&self) -> Target;

    /// What a plan for so many threads is fitted to, which tests may feign.
    fn machine(&self, threads: usize) -> Machine {
        crate::host(threads)
    }

    /// Moves a plan's arrays before its kernels are compiled, which is how tests put them against guard pages.
    fn relocate(&self, _plan: &mut Plan) {}

    /// Compiles a kernel, or finds the code of an equal one.
    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError>;

    /// A kernel's code, for people to read.
    fn disassemble(&self, kernel: &Kernel) -> String;
}

/// A compiled kernel.
pub trait Code: Send + Sync {
    /// Runs the task at `coordinates`.
    ///
    /// # Safety
    /// `coordinates` is a point of the kernel's grid. Each argument points to an array of the size that the kernel was
    /// planned for, and nothing but the kernel's other tasks touches those that it writes. `scratch` points to as many
    /// bytes as the kernel asks for, which are this thread's alone.
    unsafe fn run(&self, arguments: &[*mut u8], coordinates: &[usize], scratch: *mut u8);

    /// The memory that the code takes.
    fn bytes(&self) -> usize;
}
