//! The back end for x86-64 with AVX2 or AVX-512: instruction selection, register allocation and encoding.

mod allocate;
mod encode;
mod isa;
mod liveness;
mod machine;
mod select;

use std::sync::LazyLock;

use einloom_runtime::{Backend, RuntimeError};
use einloom_schedule::Target;

use self::encode::Assembly;
pub(crate) use self::isa::Isa;
use crate::executable::Image;
use crate::generator::{Cached, Generator};
use crate::vector::Function;

/// The back end for an instruction set. Its code refuses to run on a processor that lacks the set.
pub(crate) fn backend(isa: Isa) -> &'static dyn Backend {
    static AVX2: LazyLock<Cached<Isa>> = LazyLock::new(|| Cached::new(Isa::Avx2));
    static AVX512: LazyLock<Cached<Isa>> = LazyLock::new(|| Cached::new(Isa::Avx512));
    match isa {
        Isa::Avx2 => &*AVX2,
        Isa::Avx512 => &*AVX512,
    }
}

/// The back end for an instruction set, if the processor has it.
pub(crate) fn detect(isa: Isa) -> Option<&'static dyn Backend> {
    isa.is_supported().then(|| backend(isa))
}

fn assemble(function: &Function, isa: Isa) -> Assembly {
    allocate::allocate(select::select(function, isa), isa)
}

impl Generator for Isa {
    fn target(&self) -> Target {
        Target::new(self.vector_bytes(), self.vectors().len(), self.products())
    }

    fn generate(&self, function: Function) -> Result<Image, RuntimeError> {
        let assembly = assemble(&function, *self);
        let (bytes, entry) = assembly.encode();
        Ok(Image { bytes, entry, supported: self.is_supported(), callouts: assembly.callouts })
    }

    fn listing(&self, function: Function) -> String {
        assemble(&function, *self).to_string()
    }
}
