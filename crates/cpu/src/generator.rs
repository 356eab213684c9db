//! What makes a back end of a code generator: the vector IR on the way in, and executable memory and a cache on the way
//! out.

use std::sync::Arc;

use einloom_loops::Kernel;
use einloom_runtime::{Backend, Cache, Code, RuntimeError};
use einloom_schedule::Target;

use crate::emit::emit;
use crate::executable::{Image, MappedCode};
use crate::vector::Function;

/// The most code that is kept for kernels that no program holds.
const CACHED_BYTES: usize = 32 << 20;

/// Turns the vector IR into machine code.
pub(crate) trait Generator: Send + Sync {
    /// The instruction set, with the registers that a schedule may fill.
    fn target(&self) -> Target;

    fn generate(&self, function: Function) -> Result<Image, RuntimeError>;

    /// The code, for people to read.
    fn listing(&self, function: Function) -> String;
}

pub(crate) struct Cached<G> {
    generator: G,
    kernels: Cache<Kernel, Arc<dyn Code>>,
}

impl<G: Generator> Cached<G> {
    pub fn new(generator: G) -> Cached<G> {
        Cached { generator, kernels: Cache::new(CACHED_BYTES) }
    }
}

impl<G: Generator> Backend for Cached<G> {
    fn target(&self) -> Target {
        self.generator.target()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError> {
        if let Some(code) = self.kernels.get(kernel) {
            return Ok(code);
        }
        let image = self.generator.generate(emit(kernel, &self.target()))?;
        let code: Arc<dyn Code> = Arc::new(MappedCode::new(image).map_err(RuntimeError::ExecutableMemory)?);
        let key_bytes: usize = kernel.nests().map(|nest| 2 * size_of_val(&nest.nodes[..])).sum();
        self.kernels.insert(kernel.clone(), code.clone(), code.bytes() + key_bytes);
        Ok(code)
    }

    fn disassemble(&self, kernel: &Kernel) -> String {
        self.generator.listing(emit(kernel, &self.target()))
    }
}
