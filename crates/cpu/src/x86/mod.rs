//! The back end for x86-64 with AVX2 or AVX-512: instruction selection, register allocation, encoding, and executable
//! memory.
//!
//! The AVX-512 code has run only on an emulator, Bochs 2.7 as a Skylake-X, where some hundreds of random programs that
//! use all of its instructions gave the interpreter's values. It has never run on real hardware, so its speed is unknown.

mod allocate;
mod encode;
mod executable;
mod isa;
mod liveness;
mod machine;
mod select;

use std::sync::{Arc, LazyLock};

use einloom_loops::{Kernel, Target};
use einloom_runtime::{Backend, Cache, Code, RuntimeError};

use self::encode::Assembly;
use self::executable::MappedCode;
pub(crate) use self::isa::Isa;
use crate::emit::emit;

/// The most code that is kept for kernels that no program holds.
const CACHED_BYTES: usize = 32 << 20;

/// The back end for an instruction set. Its code refuses to run on a processor that lacks the set.
pub(crate) fn backend(isa: Isa) -> &'static dyn Backend {
    static AVX2: LazyLock<X86> = LazyLock::new(|| X86::new(Isa::Avx2));
    static AVX512: LazyLock<X86> = LazyLock::new(|| X86::new(Isa::Avx512));
    match isa {
        Isa::Avx2 => &*AVX2,
        Isa::Avx512 => &*AVX512,
    }
}

/// The back end for an instruction set, if the processor has it.
pub(crate) fn detect(isa: Isa) -> Option<&'static dyn Backend> {
    isa.is_supported().then(|| backend(isa))
}

struct X86 {
    isa: Isa,
    kernels: Cache<Kernel, Arc<dyn Code>>,
}

impl X86 {
    fn new(isa: Isa) -> X86 {
        X86 { isa, kernels: Cache::new(CACHED_BYTES) }
    }

    fn assemble(&self, kernel: &Kernel) -> Assembly {
        allocate::allocate(select::select(&emit(kernel, &self.target()), self.isa), self.isa)
    }
}

impl Backend for X86 {
    /// The caches' sizes are fixed, at what most such processors have at least, since the order of sums follows them.
    fn target(&self) -> Target {
        let (vector_bytes, registers) = (self.isa.vector_bytes(), self.isa.vectors().len());
        Target { vector_bytes, registers, l1_bytes: 32 << 10, l2_bytes: 512 << 10 }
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
