//! What generated code does with memory, as the system's page tables see it.

use std::sync::{Arc, OnceLock, Weak};

use einloom_core::{ArrayType, DType};
use einloom_graph::{Builder, Op, Unary};
use einloom_loops::Kernel;
use einloom_runtime::{Backend, Code, Executable, RuntimeError};
use einloom_schedule::Target;
use einloom_testing::case;

/// Keeps an eye on the first code that it compiles.
struct Watched(&'static dyn Backend, OnceLock<Weak<dyn Code>>);

impl Backend for Watched {
    fn target(&self) -> Target {
        self.0.target()
    }

    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError> {
        self.0.compile(kernel).inspect(|code| _ = self.1.set(Arc::downgrade(code)))
    }

    fn disassemble(&self, kernel: &Kernel) -> String {
        self.0.disassemble(kernel)
    }
}

#[test]
fn code_is_freed_once_it_is_evicted_and_no_program_holds_it() {
    let Some(native) = einloom_cpu::native() else { return };
    let backend = Watched(native, OnceLock::new());
    let compile = |extent: usize| {
        let mut builder = Builder::new();
        let input = builder.input(ArrayType::new(DType::I16, [extent]));
        let output = builder.apply(Op::Unary(Unary::Neg), &[input]).unwrap();
        Executable::new(&builder.finish(&[output]), &[], Some(&backend)).unwrap()
    };
    let first = compile(1000);
    let holders = || backend.1.get().unwrap().strong_count();
    // Each kernel takes a page, and the cache has room for 8,192.
    let mut others = (1001..10_000).map(compile);
    while holders() > 1 {
        others.next().expect("the cache is bounded");
    }
    assert_eq!(holders(), 1);
    drop(first);
    assert_eq!(holders(), 0);
}

#[test]
fn code_is_not_left_writable() {
    let program = case(0).program;
    for (name, backend) in einloom_cpu::backends() {
        let executable = Executable::new(&program, &[], Some(backend)).unwrap();
        assert!(executable.kernel_count() > 0);
        for region in region::query_range(std::ptr::null::<u8>(), usize::MAX).unwrap().map(Result::unwrap) {
            assert!(!(region.is_writable() && region.is_executable()), "{region:?} after compiling for {name}");
        }
    }
}
