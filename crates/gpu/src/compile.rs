//! From a kernel to a device's code: the vendor's if it has any, and otherwise the best variant of our own.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use einloom_core::ArrayType;
use einloom_loops::Kernel;
use einloom_runtime::{Cache, Candidates, Key, Tuning, race};
use einloom_schedule::gpu::Product;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::parallel::in_parallel;
use crate::{Code, Command, Description, Driver, Gpu, GpuError, emit};

/// The most memory that code which no program holds may take, with its kernels.
const CACHE_BYTES: usize = 64 << 20;
/// Waiting for a GPU takes as long as a small kernel, so each timing covers this many launches.
const LAUNCHES_PER_TIMING: usize = 4;

/// A kernel, the types of its arguments, and a variant.
type CodeKey = (Kernel, Vec<ArrayType>, usize);

/// The code that a device has compiled lately.
pub(crate) struct Compiled(Cache<CodeKey, Arc<dyn Code>>);

impl Default for Compiled {
    fn default() -> Compiled {
        Compiled(Cache::new(CACHE_BYTES))
    }
}

/// A kernel that is to run on a device.
struct Job<'a> {
    gpu: &'a Gpu,
    kernel: &'a Kernel,
    arguments: &'a [ArrayType],
}

/// What is to run for a kernel.
enum Choice {
    /// The vendor's code, or code that an earlier program left.
    Ready(Arc<dyn Code>),
    /// A variant that is yet to be compiled.
    Variant(usize),
}

/// Compiles a kernel as the heuristic would have it, or finds the code of an equal one.
pub(crate) fn compile(gpu: &Gpu, kernel: &Kernel, arguments: &[ArrayType]) -> Result<Arc<dyn Code>, GpuError> {
    let mut job = Job { gpu, kernel, arguments };
    let choice = job.choose(None)?;
    job.finish(&choice)
}

/// The code of each kernel, for arguments of its types. Equal kernels share theirs, and others are compiled side by side.
pub(crate) fn compile_all(
    gpu: &Gpu,
    launches: &[(&Kernel, Vec<ArrayType>)],
    tuning: Option<&Tuning<'_>>,
) -> Result<Vec<Arc<dyn Code>>, GpuError> {
    let (mut numbers, mut jobs) = (FxHashMap::default(), Vec::new());
    // Choosing may time the device, so it is done for one kernel at a time.
    for launch @ (kernel, arguments) in launches {
        if let Entry::Vacant(entry) = numbers.entry(launch) {
            entry.insert(jobs.len());
            let mut job = Job { gpu, kernel, arguments };
            jobs.push((job.choose(tuning)?, job));
        }
    }
    let missing = jobs.iter().filter(|(choice, _)| matches!(choice, Choice::Variant(_))).count();
    let codes = in_parallel(&jobs, missing, |(choice, job)| job.finish(choice))?;
    Ok(launches.iter().map(|launch| codes[numbers[launch]].clone()).collect())
}

/// The heuristic's variant of a kernel in the device's language, for people to read.
pub(crate) fn source(driver: &dyn Driver, kernel: &Kernel, arguments: &[ArrayType]) -> String {
    let source = driver.source(&emit::emit(kernel, arguments, driver.description(), 0));
    match library_product(driver.description(), kernel, arguments) {
        Some(Product { batch, rows, columns, terms, .. }) => {
            let sizes = format!("{batch} x ({rows}, {terms}) by ({terms}, {columns})");
            format!("// This runs only if the vendor's library declines the product of {sizes}.\n{source}")
        }
        None => source,
    }
}

fn library_product(device: &Description, kernel: &Kernel, arguments: &[ArrayType]) -> Option<Product> {
    device.limits.has_library.then(|| Product::of(kernel, arguments))?
}

impl Job<'_> {
    fn choose(&mut self, tuning: Option<&Tuning<'_>>) -> Result<Choice, GpuError> {
        let Job { gpu, kernel, arguments } = *self;
        let computed = kernel.nests().flat_map(|nest| &nest.nodes).map(|&(_, dtype)| dtype);
        arguments.iter().map(|ty| ty.dtype).chain(computed).try_for_each(|dtype| gpu.description().require(dtype))?;
        if let Some(product) = library_product(gpu.description(), kernel, arguments)
            && let Some(code) = gpu.driver().product(&product)?
        {
            return Ok(Choice::Ready(code));
        }
        let variant = tuning.map_or(0, |tuning| tuning.choose(self)).min(self.count() - 1);
        Ok(gpu.compiled().0.get(&self.code_key(variant)).map_or(Choice::Variant(variant), Choice::Ready))
    }

    fn finish(&self, choice: &Choice) -> Result<Arc<dyn Code>, GpuError> {
        match *choice {
            Choice::Ready(ref code) => Ok(code.clone()),
            Choice::Variant(variant) => self.code(variant),
        }
    }

    fn code_key(&self, variant: usize) -> CodeKey {
        (self.kernel.clone(), self.arguments.to_vec(), variant)
    }

    fn code(&self, variant: usize) -> Result<Arc<dyn Code>, GpuError> {
        let Job { gpu, kernel, arguments } = *self;
        let (Compiled(cache), key) = (gpu.compiled(), self.code_key(variant));
        if let Some(code) = cache.get(&key) {
            return Ok(code);
        }
        let code = gpu.driver().compile(&emit::emit(kernel, arguments, gpu.description(), variant))?;
        let nodes: usize = kernel.nests().map(|nest| size_of_val(&*nest.nodes)).sum();
        let bytes = size_of_val(&key) + size_of_val(arguments) + nodes + code.bytes();
        cache.insert(key, code.clone(), bytes);
        Ok(code)
    }

    fn race_variants(&self) -> Result<(usize, f64), GpuError> {
        let driver = self.gpu.driver();
        // Zero is a value of every dtype, and an index into any array.
        let zeros = |ty: &ArrayType| {
            let buffer = driver.allocate(ty.bytes())?;
            driver.write(&*buffer, &vec![0; ty.bytes()]).map(|()| buffer)
        };
        let arguments = self.arguments.iter().map(zeros).collect::<Result<Vec<_>, GpuError>>()?;
        let launches = |code| vec![Command::Launch { code, arguments: arguments.clone() }; LAUNCHES_PER_TIMING];
        let variants = Vec::from_iter(0..self.count());
        let variants = in_parallel(&variants, variants.len(), |&variant| self.code(variant).map(launches))?;
        driver.finish()?;
        race(variants.len(), |variant| driver.submit(&variants[variant]).and_then(|()| driver.finish()))
    }
}

impl Candidates for Job<'_> {
    fn key(&self, _: &str, _: usize) -> Key {
        let Description { device, name, limits, .. } = self.gpu.description();
        let structure = FxBuildHasher.hash_one((self.kernel, self.arguments, limits, self.count()));
        Key { processor: name.clone(), ..Key::here(&device.to_string(), limits.threads, structure) }
    }

    fn count(&self) -> usize {
        emit::variants(self.kernel, &self.gpu.description().limits)
    }

    fn ops(&self) -> String {
        format!("a kernel of {}", Vec::from_iter(self.arguments.iter().map(ArrayType::to_string)).join(", "))
    }

    fn race(&mut self, _: usize) -> Option<(usize, f64)> {
        // On zeros, a kernel whose data decides which points it runs would not do its real work.
        let bounded = self.kernel.nests().any(|nest| nest.bounds().next().is_some());
        // Tuning only ever adds speed, so a trial that finds no memory is no reason to fail.
        (!bounded).then(|| self.race_variants().ok())?
    }
}
