//! The portable tier: the vector IR through Cranelift, at 128 bits. That is NEON on Arm, and SSE or AVX on x86-64.

mod translate;

use std::sync::LazyLock;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CompiledCode, Context};
use einloom_loops::Products;
use einloom_runtime::{Backend, RuntimeError};
use einloom_schedule::Target;

use self::translate::translate;
use crate::elementwise::Callout;
use crate::executable::Image;
use crate::generator::{Cached, Generator};
use crate::vector::Function;

/// Cranelift has no wider vectors.
const VECTOR_BYTES: usize = 16;
const ON_X86: bool = cfg!(target_arch = "x86_64");

/// The back end, if the processor can run its code.
pub(crate) fn detect() -> Option<&'static dyn Backend> {
    static BACKEND: LazyLock<Option<Cached<Cranelift>>> = LazyLock::new(|| Cranelift::new(false).map(Cached::new));
    BACKEND.as_ref().map(|backend| backend as _)
}

/// The same, but it has Cranelift verify each function, which is slow.
pub(crate) fn verified() -> Option<&'static dyn Backend> {
    static BACKEND: LazyLock<Option<Cached<Cranelift>>> = LazyLock::new(|| Cranelift::new(true).map(Cached::new));
    BACKEND.as_ref().map(|backend| backend as _)
}

struct Cranelift {
    isa: OwnedTargetIsa,
}

impl Cranelift {
    fn new(verifies: bool) -> Option<Cranelift> {
        // With less, Cranelift would round and shuffle by calls to a library.
        #[cfg(target_arch = "x86_64")]
        std::is_x86_feature_detected!("sse4.2").then_some(())?;

        let mut flags = settings::builder();
        for (name, value) in [
            // The vector IR is already hoisted, shared and ordered. The optimiser would order it again, by first use,
            // which undoes the weaving of chains and spills a tile's operands.
            ("opt_level", "none"),
            ("enable_verifier", if verifies { "true" } else { "false" }),
            ("unwind_info", "false"),
            // A large frame must touch each page, or it could step over a guard page; Windows grows its stacks so.
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let isa = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok()?;
        Some(Cranelift { isa })
    }

    fn compile(&self, function: Function, listed: bool) -> Result<(CompiledCode, Box<[Callout]>), RuntimeError> {
        // Cranelift has no instruction for them.
        let (function, callouts) = translate(&function.without_prefetches(), &*self.isa);
        let mut context = Context::for_function(function);
        context.set_disasm(listed);
        context
            .compile(&*self.isa, &mut ControlPlane::default())
            .map_err(|error| RuntimeError::Generation(format!("{error:?}")))?;
        Ok((context.take_compiled_code().expect("the function has been compiled"), callouts))
    }
}

impl Generator for Cranelift {
    fn target(&self) -> Target {
        let has_sdot =
            self.isa.isa_flags().iter().any(|flag| flag.name == "has_dotprod" && flag.as_bool() == Some(true));
        // Without a fused multiply-add, one register holds each product on its way.
        let registers = if ON_X86 { 15 } else { 32 };
        Target::new(VECTOR_BYTES, registers, if has_sdot { Products::SignedBytes } else { Products::Halves })
    }

    fn generate(&self, function: Function) -> Result<Image, RuntimeError> {
        let (code, callouts) = self.compile(function, false)?;
        assert!(code.buffer.relocs().is_empty(), "generated code calls no library");
        Ok(Image { bytes: code.code_buffer().to_vec(), entry: 0, supported: true, callouts })
    }

    fn listing(&self, function: Function) -> String {
        self.compile(function, true)
            .map_or_else(|error| format!("{error}\n"), |(code, _)| code.vcode.unwrap_or_default())
    }
}
