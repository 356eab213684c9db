//! From a kernel to a device's code: the vendor's if it has any, and otherwise the best variant of our own.

use std::hash::BuildHasher;
use std::sync::Arc;

use einloom_core::ArrayType;
use einloom_loops::Kernel;
use einloom_runtime::{Cache, Candidates, Key, Tuning, race};
use einloom_schedule::gpu::Product;
use rustc_hash::FxBuildHasher;

use crate::{Code, Command, Description, Driver, Gpu, GpuError, emit};

/// The most memory that code which no program holds may take, with its kernels.
const CACHE_BYTES: usize = 64 << 20;
/// Waiting for a GPU takes as long as a small kernel, so each timing covers this many launches.
const LAUNCHES_PER_TIMING: usize = 4;

/// The code that a device has compiled lately: by kernel, the types of its arguments, and variant.
pub(crate) struct Compiled(Cache<(Kernel, Vec<ArrayType>, usize), Arc<dyn Code>>);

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

/// Compiles a kernel, or finds the code of an equal one.
pub(crate) fn compile(
    gpu: &Gpu,
    kernel: &Kernel,
    arguments: &[ArrayType],
    tuning: Option<&Tuning<'_>>,
) -> Result<Arc<dyn Code>, GpuError> {
    let computed = kernel.nests().flat_map(|nest| &nest.nodes).map(|&(_, dtype)| dtype);
    arguments.iter().map(|ty| ty.dtype).chain(computed).try_for_each(|dtype| gpu.description().require(dtype))?;
    if let Some(product) = library_product(gpu.description(), kernel, arguments)
        && let Some(code) = gpu.driver().product(&product)?
    {
        return Ok(code);
    }
    let mut job = Job { gpu, kernel, arguments };
    let variant = tuning.map_or(0, |tuning| tuning.choose(&mut job));
    job.code(variant.min(job.count() - 1))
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
    fn code(&self, variant: usize) -> Result<Arc<dyn Code>, GpuError> {
        let Job { gpu, kernel, arguments } = *self;
        let (Compiled(cache), key) = (gpu.compiled(), (kernel.clone(), arguments.to_vec(), variant));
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
        let variants = (0..self.count()).map(|variant| self.code(variant).map(launches));
        let variants = variants.collect::<Result<Vec<_>, _>>()?;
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
