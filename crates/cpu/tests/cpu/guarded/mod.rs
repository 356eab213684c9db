//! A back end that runs another's code with every buffer against a guard page: arguments, results, constants, and each
//! array of the arena and of scratch memory.
#![allow(unsafe_code)]

mod pages;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use einloom_core::{Array, ArrayType, DType, Memory, Storage};
use einloom_loops::{Buffer, Kernel, Location, Place, Plan, Step, Tree};
use einloom_runtime::{Backend, Code, RuntimeError};
use einloom_schedule::{Machine, Target};

pub use self::pages::Side;
use self::pages::{Pages, blame};

/// Machines so small, and so quick to share work, that small programs get the plans of large ones.
pub const MACHINES: [Machine; 4] =
    [feigned(1, 1 << 10, 100.0), feigned(3, 4 << 10, 10.0), feigned(16, 64 << 10, 1.0), feigned(192, 16 << 10, 0.01)];

const fn feigned(cores: usize, l2_bytes: usize, nest_cycles: f64) -> Machine {
    Machine { cores, l1_bytes: l2_bytes / 4, l2_bytes, l3_bytes: 16 * l2_bytes, task_cycles: nest_cycles, nest_cycles }
}

pub struct Guarded {
    pub inner: &'static dyn Backend,
    pub side: Side,
    /// Whether to feign tiny blocks, so that small programs get the arithmetic of large ones.
    pub is_cramped: bool,
    /// What to plan for instead of the host.
    pub machine: Option<Machine>,
    /// What a fault reports.
    pub seed: u64,
}

impl Backend for Guarded {
    fn target(&self) -> Target {
        let target = self.inner.target();
        if self.is_cramped { Target { block_bytes: 512, ..target } } else { target }
    }

    fn machine(&self, threads: usize) -> Machine {
        self.machine.unwrap_or_else(|| self.inner.machine(threads))
    }

    fn relocate(&self, plan: &mut Plan) {
        blame(self.seed);
        self.move_buffers(plan);
    }

    fn compile(&self, kernel: &Kernel) -> Result<Arc<dyn Code>, RuntimeError> {
        let mut moved = kernel.clone();
        let (offsets, sizes): (Vec<_>, Vec<_>) = (moved.places.iter_mut())
            .filter_map(
                |place| if let Place::Scratch { offset, bytes } = place { Some((offset, *bytes)) } else { None },
            )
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
    /// Gives each buffer pages of its own, in the guise of a constant. The plan works on such copies of its arguments and
    /// results too.
    fn move_buffers(&self, plan: &mut Plan) {
        let used = BTreeSet::from_iter(Tree::nodes(&plan.steps).flat_map(Tree::own_arrays).map(|it| plan.buffer(it)));
        for buffer in used {
            let Buffer { bytes, location } = plan.buffers[buffer.0].clone();
            let slack = if matches!(location, Location::Arena(_)) { Place::SLACK_BYTES } else { 0 };
            let (ty, mut pages) = (ArrayType::new(DType::U8, [bytes]), Pages::new(&[bytes], slack, self.side));
            if let Location::Constant(value) = &location {
                let value = value.to_contiguous().unwrap();
                pages.bytes_mut().unwrap().copy_from_slice(value.contiguous_bytes().unwrap().unwrap());
            }
            let outside = plan.add_buffer(bytes, location.clone());
            let [inside, outside] = [buffer, outside].map(|buffer| plan.add_array(ty.clone(), buffer));
            if let Location::Input(_) = location {
                plan.steps.insert(0, Tree::Leaf(Step::Copy { source: outside, target: inside }));
            }
            let is_updated = plan.in_place.iter().any(|alias| location == Location::Input(alias.input));
            if is_updated || matches!(location, Location::Output(_)) {
                plan.steps.push(Tree::Leaf(Step::Copy { source: inside, target: outside }));
            }
            plan.buffers[buffer.0].location =
                Location::Constant(Array::from_storage(ty, Storage::lent(Box::new(pages))));
        }
    }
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
