//! The one place where the settings and the tensors' devices choose what compiles and runs a program.

use std::cell::Cell;
use std::sync::Once;

use einloom_core::settings::{self, Device, Isa, Precision};
use einloom_core::{Array, ArrayType};
use einloom_graph::{EvalError, Program};
use einloom_runtime::{Alias, Backend, Executable, RuntimeError, Stage};

use crate::devices::{self, Commitment, accelerator};
use crate::{Error, ErrorKind, Result, tuning};

const PORTABLE_NEEDS: &str = "the portable tier needs 64-bit Arm, or x86-64 with SSE4.2 and the `portable` feature";
/// The threads of a GPU that load together.
const GPU_LANES: usize = 32;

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

/// The precision of a product that is called now.
pub(crate) fn precision() -> Precision {
    settings::precision().unwrap_or_default()
}

/// What programs are compiled for. It is part of every cache's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Reference,
    /// A plan runs on any number of threads, but is fitted to one.
    Cpu {
        isa: Isa,
        threads: usize,
    },
    Wgpu,
    Cuda,
}

impl Target {
    /// The target that the settings choose now, on this thread.
    pub(crate) fn current() -> Result<Target> {
        Target::following(Commitment::Free)
    }

    /// The target for tensors with this commitment.
    pub(crate) fn following(commitment: Commitment) -> Result<Target> {
        Target::of(commitment.device()?.map_or_else(settings::device, Ok).map_err(Error::settings)?)
    }

    pub(crate) fn of(device: Device) -> Result<Target> {
        // Ops cannot fail, so they leave it to here to report a malformed precision.
        settings::precision().map_err(Error::settings)?;
        let unmet = |reason: String| Err(Error::settings(reason));
        let cpu = |isa| Ok(Target::Cpu { isa, threads: settings::threads().map_err(Error::settings)? });
        match (device, settings::isa().map_err(Error::settings)?) {
            (Device::Reference, _) => Ok(Target::Reference),
            (Device::Cpu, None | Some(Isa::Avx512)) if einloom_cpu::avx512().is_some() => cpu(Isa::Avx512),
            (Device::Cpu, None | Some(Isa::Avx2)) if einloom_cpu::avx2().is_some() => cpu(Isa::Avx2),
            (Device::Cpu, None | Some(Isa::Portable)) if einloom_cpu::portable().is_some() => cpu(Isa::Portable),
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
            (Device::Wgpu, _) => accelerator(device).map(|_| Target::Wgpu),
            (Device::Cuda, _) => accelerator(device).map(|_| Target::Cuda),
            (device, _) => unmet(format!("EINLOOM_DEVICE is {device}, which this build does not know")),
        }
    }

    pub(crate) fn name(self) -> String {
        if let Target::Cpu { isa, .. } = self { isa.to_string() } else { format!("{self:?}").to_lowercase() }
    }

    fn gpu(self) -> Option<Device> {
        match self {
            Target::Wgpu => Some(Device::Wgpu),
            Target::Cuda => Some(Device::Cuda),
            _ => None,
        }
    }

    /// How many rows of a packed matrix lie side by side. Any target runs any power of two.
    pub(crate) fn panel_lanes(self) -> usize {
        self.backend().map_or(GPU_LANES, |backend| backend.target().panel_lanes())
    }

    /// The same, for a matrix of floats. With one, it is a plain matrix, which cuBLASLt reads where it lies.
    pub(crate) fn float_lanes(self) -> usize {
        if self == Target::Cuda { 1 } else { self.panel_lanes() }
    }

    pub(crate) fn backend(self) -> Option<&'static dyn Backend> {
        match self {
            Target::Cpu { isa: Isa::Avx2, .. } => einloom_cpu::avx2(),
            Target::Cpu { isa: Isa::Avx512, .. } => einloom_cpu::avx512(),
            Target::Cpu { isa: Isa::Portable, .. } => einloom_cpu::portable(),
            _ => None,
        }
    }

    /// `fixed` will be the last arguments of every call.
    pub(crate) fn compile(self, program: &Program, aliases: &[Alias], fixed: &[Array]) -> Result<Executable> {
        COMPILATIONS.set(COMPILATIONS.get() + 1);
        let tuning = tuning::current(self)?;
        match self.gpu() {
            Some(gpu) => accelerator(gpu)?.compile(program, aliases, Some(&tuning)),
            None => Executable::tuned(program, aliases, fixed, self.backend(), &tuning),
        }
        .map_err(Error::execution)
    }

    /// What was compiled for this target, for other `fixed` arguments.
    pub(crate) fn reuse(self, executable: &Executable, fixed: &[Array]) -> Result<Executable> {
        let threads = settings::threads().map_err(Error::settings)?;
        executable.with_fixed(fixed, self.backend(), threads).map_err(Error::execution)
    }

    pub(crate) fn describe(self, program: &Program, aliases: &[Alias], fixed: usize, stage: Stage) -> Result<String> {
        match self.gpu() {
            Some(gpu) => accelerator(gpu)?.describe(program, aliases, stage),
            None => einloom_runtime::describe(program, aliases, fixed, self.backend(), &tuning::current(self)?, stage),
        }
        .map_err(Error::execution)
    }

    /// Runs a program that was compiled for this target, on as many threads as the settings allow. Its results are
    /// committed if any argument is.
    pub(crate) fn run(self, executable: &Executable, arguments: &mut [Array]) -> Result<Vec<Array>> {
        let commitment = Commitment::from_iter(arguments.iter().map(Commitment::of)).device()?;
        if let Some(device) = commitment.filter(|&device| self.gpu() != device.is_gpu().then_some(device)) {
            let own = self.gpu().unwrap_or(Device::Cpu);
            let cause = format_args!("the program was compiled for {own}, but its tensors are on {device}");
            return Err(Error::new(ErrorKind::Device, cause));
        }
        let results = executable.run(arguments, settings::threads().map_err(Error::settings)?).map_err(failure)?;
        Ok(match commitment {
            Some(_) => results.into_iter().map(|result| result.committed(commitment)).collect(),
            None => results,
        })
    }

    /// Waits for the programs that have been run.
    pub(crate) fn finish(self) -> Result<()> {
        self.gpu().map_or(Ok(()), devices::finish)
    }
}

/// As [`Target::run`], on the caller's buffers.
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
