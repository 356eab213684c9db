//! The back end for x86-64 with AVX2: instruction selection, register allocation, encoding, and executable memory.

mod allocate;
mod encode;
mod executable;
mod liveness;
mod machine;
mod select;

use std::sync::{Arc, LazyLock};

use einloom_loops::{Kernel, Target};
use einloom_runtime::{Backend, Cache, Code, RuntimeError};

use self::encode::Assembly;
use self::executable::MappedCode;
use crate::emit::emit;

/// The bytes of a `ymm` register.
const VECTOR_BYTES: usize = 32;
/// The most code that is kept for kernels that no program holds.
const CACHED_BYTES: usize = 32 << 20;

pub(crate) struct Avx2 {
    kernels: Cache<Kernel, Arc<dyn Code>>,
}

impl Avx2 {
    pub fn detect() -> Option<&'static dyn Backend> {
        static BACKEND: LazyLock<Avx2> = LazyLock::new(|| Avx2 { kernels: Cache::new(CACHED_BYTES) });
        let supported =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        supported.then(|| &*BACKEND as &dyn Backend)
    }

    fn assemble(&self, kernel: &Kernel) -> Assembly {
        allocate::allocate(select::select(&emit(kernel, &self.target())))
    }
}

impl Backend for Avx2 {
    /// The caches' sizes are fixed, at what most such processors have at least, since the order of sums follows them.
    fn target(&self) -> Target {
        Target { vector_bytes: VECTOR_BYTES, registers: 16, l1_bytes: 32 << 10, l2_bytes: 512 << 10 }
    }

    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError> {
        if let Some(code) = self.kernels.get(kernel) {
            return Ok(code);
        }
        let code: Arc<dyn Code> =
            Arc::new(MappedCode::new(self.assemble(kernel)).map_err(RuntimeError::ExecutableMemory)?);
        let key_bytes: usize = kernel.nests.iter().map(|nest| 2 * size_of_val(&nest.nodes[..])).sum();
        self.kernels.insert(kernel.clone(), code.clone(), code.bytes() + key_bytes);
        Ok(code)
    }

    fn disassemble(&self, kernel: &Kernel) -> String {
        self.assemble(kernel).to_string()
    }
}
