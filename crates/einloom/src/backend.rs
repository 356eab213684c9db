//! The one place where the settings choose what compiles and runs a program.

use std::cell::Cell;
use std::sync::Once;

use einloom_core::settings::{self, Device, Isa};
use einloom_core::{Array, ArrayType};
use einloom_graph::{EvalError, Program};
use einloom_runtime::{Alias, Backend, Executable, RuntimeError, Stage};

use crate::{Error, ErrorKind, Result, tuning};

const PORTABLE_NEEDS: &str = "the portable tier needs 64-bit Arm, or x86-64 with SSE4.2 and the `portable` feature";

thread_local! {
    static COMPILATIONS: Cell<u64> = const { Cell::new(0) };
}

/// How many programs this thread has compiled, with or without [`jit`](crate::jit).
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::from([1, 2, 3]);
/// (&x * 2).evaluate()?;
/// let before = einloom::compilations();
/// (&x * 3).evaluate()?;
/// assert_eq!(einloom::compilations(), before);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn compilations() -> u64 {
    COMPILATIONS.get()
}

/// What programs are compiled for. It is part of every cache's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Reference,
    Avx2,
    Avx512,
    Portable,
}

impl Target {
    /// The target that the settings choose now, on this thread.
    pub(crate) fn current() -> Result<Target> {
        let unmet = |reason: String| Err(Error::settings(reason));
        match (settings::device().map_err(Error::settings)?, settings::isa().map_err(Error::settings)?) {
            (Device::Reference, _) => Ok(Target::Reference),
            (Device::Cpu, None | Some(Isa::Avx2)) if einloom_cpu::avx2().is_some() => Ok(Target::Avx2),
            (Device::Cpu, Some(Isa::Avx512)) if einloom_cpu::avx512().is_some() => Ok(Target::Avx512),
            (Device::Cpu, None | Some(Isa::Portable)) if einloom_cpu::portable().is_some() => Ok(Target::Portable),
            (Device::Cpu, None) => {
                static NOTICE: Once = Once::new();
                NOTICE.call_once(|| {
                    eprintln!(
                        "einloom: the slow reference interpreter runs, since AVX2 is missing and {PORTABLE_NEEDS}"
                    );
                });
                Ok(Target::Reference)
            }
            (Device::Cpu, Some(isa @ (Isa::Avx2 | Isa::Avx512))) => {
                unmet(format!("EINLOOM_ISA is {isa}, but this processor lacks it"))
            }
            (Device::Cpu, Some(isa)) => unmet(format!("EINLOOM_ISA is {isa}, but {PORTABLE_NEEDS}")),
            (device, _) => unmet(format!("EINLOOM_DEVICE is {device}, but this build has only cpu and reference")),
        }
    }

    pub(crate) fn backend(self) -> Option<&'static dyn Backend> {
        match self {
            Target::Reference => None,
            Target::Avx2 => einloom_cpu::avx2(),
            Target::Avx512 => einloom_cpu::avx512(),
            Target::Portable => einloom_cpu::portable(),
        }
    }

    /// `fixed` will be the last arguments of every call.
    pub(crate) fn compile(self, program: &Program, aliases: &[Alias], fixed: &[Array]) -> Result<Executable> {
        COMPILATIONS.set(COMPILATIONS.get() + 1);
        Executable::tuned(program, aliases, fixed, self.backend(), &tuning::current(self)?).map_err(Error::execution)
    }

    pub(crate) fn describe(self, program: &Program, aliases: &[Alias], fixed: usize, stage: Stage) -> Result<String> {
        einloom_runtime::describe(program, aliases, fixed, self.backend(), &tuning::current(self)?, stage)
            .map_err(Error::execution)
    }
}

/// Runs a program on as many threads as the settings allow.
pub(crate) fn run(executable: &Executable, arguments: &mut [Array]) -> Result<Vec<Array>> {
    executable.run(arguments, settings::threads().map_err(Error::settings)?).map_err(failure)
}

/// As [`run`], on the caller's buffers.
pub(crate) fn run_into(executable: &Executable, arguments: &[&[u8]], results: &mut [&mut [u8]]) -> Result<()> {
    executable.run_into(arguments, results, settings::threads().map_err(Error::settings)?).map_err(failure)
}

fn failure(error: RuntimeError) -> Error {
    match error {
        RuntimeError::Evaluation(EvalError::Check(fault)) => Error::new(ErrorKind::Check, fault),
        RuntimeError::Buffers(fault) => Error::new(ErrorKind::Type, fault),
        error => Error::execution(error),
    }
}

/// About how many bytes a cache keeps alive with a program and its executable.
pub(crate) fn cost(program: &Program, executable: &Executable) -> usize {
    let graph = size_of_val(program.instructions()) + program.value_count() * size_of::<ArrayType>();
    graph + executable.footprint()
}
