//! A back end that runs another's code with every buffer against a guard page: arguments, results, constants, and each
//! array of the arena and of scratch memory.
#![allow(unsafe_code)]

mod pages;

use std::collections::{BTreeSet, HashMap};
use std::mem::discriminant;
use std::sync::{Arc, Mutex};

use einloom_core::{Array, ArrayType, DType, Memory, Storage};
use einloom_loops::{ArrayId, Effects, Kernel, Location, Place, Plan, Statement, Target};
use einloom_runtime::{Backend, Code, RuntimeError};

pub use self::pages::Side;
use self::pages::{Pages, blame};

pub struct Guarded {
    pub inner: &'static dyn Backend,
    pub side: Side,
    /// Whether to feign tiny caches and cheap threads, so that small programs get the schedules of large ones.
    pub is_cramped: bool,
    /// What a fault reports.
    pub seed: u64,
}

impl Backend for Guarded {
    fn target(&self) -> Target {
        let target = self.inner.target();
        if self.is_cramped { Target { l1_bytes: 1 << 10, l2_bytes: 4 << 10, ..target } } else { target }
    }

    fn relocate(&self, plan: &mut Plan) {
        blame(self.seed);
        self.move_arrays(plan, true);
    }

    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError> {
        let mut moved = kernel.clone();
        let (offsets, sizes): (Vec<_>, Vec<_>) = (moved.places.iter_mut().enumerate())
            .filter_map(|(array, place)| match place {
                Place::Scratch(offset) => {
                    let size = stored_bytes(kernel, ArrayId(array)).min(kernel.scratch_bytes - *offset);
                    Some((offset, size))
                }
                _ => None,
            })
            .unzip();
        let scratch = Pages::new(&sizes, Place::SLACK_BYTES, self.side);
        offsets.into_iter().enumerate().for_each(|(buffer, offset)| *offset = scratch.offset(buffer));
        let (code, idle) = (self.inner.compile(&moved)?, Mutex::new(vec![scratch]));
        Ok(Arc::new(GuardedCode { code, sizes, side: self.side, seed: self.seed, idle }))
    }

    fn disassemble(&self, kernel: &Kernel) -> String {
        self.inner.disassemble(kernel)
    }
}

impl Guarded {
    /// Gives each buffer pages of its own, in the guise of a constant. The outermost plan works on such copies of its
    /// arguments and results too.
    fn move_arrays(&self, plan: &mut Plan, is_outermost: bool) {
        let used = BTreeSet::from_iter(plan.steps.iter().flat_map(|step| [step.reads(), step.writes()]).flatten());
        for step in &mut plan.steps {
            match step {
                Statement::Compute(launch) if self.is_cramped => launch.useful_threads = usize::MAX,
                Statement::While { condition, body, .. } => {
                    [condition, body].into_iter().for_each(|plan| self.move_arrays(plan, false));
                }
                Statement::Case { branches, .. } => branches.iter_mut().for_each(|plan| self.move_arrays(plan, false)),
                _ => {}
            }
        }
        let mut buffers = HashMap::new();
        for array in used {
            let (ty, location) = plan.arrays[array.0].clone();
            let (position, slack) = match location {
                Location::Input(_) | Location::Output(_) if !is_outermost => continue,
                Location::Input(position) | Location::Output(position) => (position, 0),
                Location::Constant(_) => (array.0, 0),
                Location::Arena(offset) => (offset, Place::SLACK_BYTES),
            };
            let buffer = buffers.entry((discriminant(&location), position, ty.bytes())).or_insert_with(|| {
                let mut pages = Pages::new(&[ty.bytes()], slack, self.side);
                if let Location::Constant(value) = &location {
                    let value = value.to_contiguous().unwrap();
                    pages.bytes_mut().unwrap().copy_from_slice(value.contiguous_bytes().unwrap().unwrap());
                }
                let outside = ArrayId(plan.arrays.len());
                plan.arrays.push((ty.clone(), location.clone()));
                if let Location::Input(_) = location {
                    plan.steps.insert(0, Statement::Copy { source: outside, target: array });
                }
                let is_updated = plan.in_place.iter().any(|alias| location == Location::Input(alias.input));
                if is_outermost && is_updated || matches!(location, Location::Output(_)) {
                    plan.steps.push(Statement::Copy { source: array, target: outside });
                }
                Array::from_storage(ArrayType::new(DType::U8, [ty.bytes()]), Storage::lent(Box::new(pages)))
            });
            plan.arrays[array.0].1 = Location::Constant(buffer.clone());
        }
    }
}

/// How far into an array a kernel's stores reach.
fn stored_bytes(kernel: &Kernel, array: ArrayId) -> usize {
    let reaches = kernel.nests.iter().flat_map(|nest| {
        let stores = nest.writes.iter().filter(|write| write.target.array == array);
        stores.map(|write| {
            (write.target.indices[0].range(&nest.loops).end() + 1) as usize * nest.dtype(write.value).size()
        })
    });
    reaches.max().unwrap_or(0)
}

/// Code that brings its own scratch memory.
struct GuardedCode {
    code: Arc<dyn Code>,
    sizes: Vec<usize>,
    side: Side,
    seed: u64,
    idle: Mutex<Vec<Pages>>,
}

impl Code for GuardedCode {
    unsafe fn run(&self, arguments: &[*mut u8], coordinates: &[usize], _: *mut u8) {
        blame(self.seed);
        let idle = self.idle.lock().unwrap().pop();
        let scratch = idle.unwrap_or_else(|| Pages::new(&self.sizes, Place::SLACK_BYTES, self.side));
        // SAFETY: the caller vouches for the rest, and this scratch is laid out as the code was compiled for.
        unsafe { self.code.run(arguments, coordinates, scratch.base()) };
        self.idle.lock().unwrap().push(scratch);
    }

    fn bytes(&self) -> usize {
        self.code.bytes()
    }
}
