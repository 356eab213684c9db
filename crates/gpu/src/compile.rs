//! From a kernel to a device's code: the vendor's if it has any, and otherwise the best variant of our own.

use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock};

use einloom_core::ArrayType;
use einloom_core::settings::Device;
use einloom_loops::Kernel;
use einloom_loops::gpu::{Limits, Product};
use einloom_runtime::{Cache, Candidates, Key, Tuning, race};
use rustc_hash::FxBuildHasher;

use crate::{Code, Command, Description, Driver, GpuError, emit};

/// The most memory that code which no program holds may take, with its kernels.
const CACHE_BYTES: usize = 64 << 20;
/// Waiting for a GPU takes as long as a small kernel, so each timing covers this many launches.
const LAUNCHES_PER_TIMING: usize = 4;

/// All that code depends on. A process has one driver for each device.
#[derive(PartialEq, Eq, Hash)]
struct Request {
    device: (Device, String, Limits),
    kernel: Kernel,
    arguments: Vec<ArrayType>,
    variant: usize,
}

/// A kernel that is to run on a device.
#[derive(Clone, Copy)]
struct Job<'a> {
    driver: &'a dyn Driver,
    kernel: &'a Kernel,
    arguments: &'a [ArrayType],
}

/// Compiles a kernel, or finds the code of an equal one.
pub(crate) fn compile(
    driver: &dyn Driver,
    kernel: &Kernel,
    arguments: &[ArrayType],
    tuning: Option<&Tuning<'_>>,
) -> Result<Arc<dyn Code>, GpuError> {
    let mut job = Job { driver, kernel, arguments };
    job.check_dtypes()?;
    if let Some(product) = job.product()
        && let Some(code) = driver.product(&product)?
    {
        return Ok(code);
    }
    let variant = tuning.map_or(0, |tuning| tuning.choose(&mut job));
    job.code(variant.min(job.count() - 1))
}

/// The heuristic's variant of a kernel in the device's language, for people to read.
pub(crate) fn source(driver: &dyn Driver, kernel: &Kernel, arguments: &[ArrayType]) -> String {
    let source = driver.source(&emit::emit(kernel, arguments, driver.description(), 0));
    match (Job { driver, kernel, arguments }).product() {
        Some(Product { batch, rows, columns, terms, .. }) => {
            let sizes = format!("{batch} x ({rows}, {terms}) by ({terms}, {columns})");
            format!("// This runs only if the vendor's library declines the product of {sizes}.\n{source}")
        }
        None => source,
    }
}

impl Job<'_> {
    fn check_dtypes(&self) -> Result<(), GpuError> {
        let computed = self.kernel.nests.iter().flat_map(|nest| &nest.nodes).map(|&(_, dtype)| dtype);
        let stored = self.arguments.iter().map(|ty| ty.dtype.real());
        stored.chain(computed).try_for_each(|dtype| self.driver.description().require(dtype))
    }

    fn product(&self) -> Option<Product> {
        self.driver.description().limits.has_library.then(|| Product::of(self.kernel, self.arguments))?
    }

    fn code(&self, variant: usize) -> Result<Arc<dyn Code>, GpuError> {
        static CACHE: LazyLock<Cache<Request, Arc<dyn Code>>> = LazyLock::new(|| Cache::new(CACHE_BYTES));
        let (Job { driver, kernel, arguments }, description) = (*self, self.driver.description());
        let device = (description.device, description.name.clone(), description.limits);
        let request = Request { device, kernel: kernel.clone(), arguments: arguments.to_vec(), variant };
        if let Some(code) = CACHE.get(&request) {
            return Ok(code);
        }
        let code = driver.compile(&emit::emit(kernel, arguments, description, variant))?;
        let nodes: usize = kernel.nests.iter().map(|nest| size_of_val(&*nest.nodes)).sum();
        CACHE.insert(request, code.clone(), size_of::<Request>() + size_of_val(arguments) + nodes + code.bytes());
        Ok(code)
    }

    fn race_variants(&self) -> Result<(usize, f64), GpuError> {
        let driver = self.driver;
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
        let Description { device, name, limits, .. } = self.driver.description();
        let structure = FxBuildHasher.hash_one((self.kernel, self.arguments, limits, self.count()));
        Key { processor: name.clone(), ..Key::here(&device.to_string(), limits.threads, structure) }
    }

    fn count(&self) -> usize {
        emit::variants(self.kernel, &self.driver.description().limits)
    }

    fn ops(&self) -> String {
        format!("a kernel of {}", Vec::from_iter(self.arguments.iter().map(ArrayType::to_string)).join(", "))
    }

    fn race(&mut self, _: usize) -> Option<(usize, f64)> {
        // On zeros, a kernel whose data decides which points it runs would not do its real work.
        let bounded = self.kernel.nests.iter().any(|nest| nest.bounds().next().is_some());
        // Tuning only ever adds speed, so a trial that finds no memory is no reason to fail.
        (!bounded && self.kernel.repeats_while.is_none()).then(|| self.race_variants().ok())?
    }
}
