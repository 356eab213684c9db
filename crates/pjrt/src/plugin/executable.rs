//! Compiled programs, and calls of them.

use std::ffi::c_int;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use einloom::stablehlo::Function;
use einloom_core::{Array, ArrayType, Storage, ValueType};
use smallvec::SmallVec;

use super::abi::{Header, Ignored, List, Out, Serialized, Text, calls};
use super::buffer::{Buffer, bytes};
use super::device::{Device, MEMORY_KIND};
use super::error::{Code, Result, require};
use super::event::Event;
use super::types::{Described, ElementType, RowMajor};
use crate::host;

/// XLA's `DeviceAssignmentProto` of one replica of one computation, on device 0.
const DEVICE_ASSIGNMENT: [u8; 9] = [0x08, 1, 0x10, 1, 0x1a, 3, 0x0a, 1, 0];

/// As many as most programs take or give.
type Few<T> = SmallVec<[T; 8]>;

/// PJRT's executable, loaded or not.
pub struct Executable {
    program: Arc<Program>,
    is_deleted: AtomicBool,
}

struct Program {
    device: &'static Device,
    function: Function,
    /// The type of each buffer that it takes or gives, unless that is a token.
    arguments: Vec<Option<ArrayType>>,
    results: Vec<Option<ArrayType>>,
    description: Description,
}

/// The lists that the host reads in place.
struct Description {
    fingerprint: String,
    results: Vec<Described>,
    elements: Vec<ElementType>,
    ranks: Vec<usize>,
    /// Those of all results, one after another.
    extents: Vec<i64>,
    /// As many as there are arguments or results.
    memory_kinds: Vec<&'static u8>,
    memory_kind_lengths: Vec<usize>,
}

#[repr(C)]
struct Source {
    header: Header,
    code: Text,
    format: Text,
}

#[repr(C)]
struct ExecuteOptions {
    header: Header,
    transfers: [usize; 4],
    launch: c_int,
    not_donated: List<i64>,
}

fn leaves(types: &[ValueType]) -> Vec<Option<ArrayType>> {
    let of = |ty: &ValueType| match ty {
        ValueType::Tuple(members) => leaves(members),
        _ => vec![ty.as_array().cloned()],
    };
    types.iter().flat_map(of).collect()
}

impl Program {
    fn compile(device: &'static Device, source: &[u8]) -> Result<Program> {
        let function = host::enter(|| host::compile(source))??;
        let (arguments, results) = (leaves(function.argument_types()), leaves(function.result_types()));
        let described =
            Vec::from_iter(results.iter().map(|ty| ty.as_ref().map_or(Described::token(), Described::array)));
        let (mut hasher, most) = (DefaultHasher::new(), arguments.len().max(results.len()));
        hasher.write(source);
        let description = Description {
            fingerprint: format!("{:016x}", hasher.finish()),
            elements: described.iter().map(|ty| ty.element).collect(),
            ranks: described.iter().map(|ty| ty.extents.len()).collect(),
            extents: described.iter().flat_map(|ty| ty.extents.clone()).collect(),
            results: described,
            memory_kinds: vec![&MEMORY_KIND.as_bytes()[0]; most],
            memory_kind_lengths: vec![MEMORY_KIND.len(); most],
        };
        Ok(Program { device, function, arguments, results, description })
    }

    /// The results' arrays. An argument that a result may overwrite is used up, unless it is `not_donated`.
    fn run(&self, buffers: &[&Buffer], not_donated: &[i64]) -> Result<Few<Array>> {
        require!(buffers.len() == self.arguments.len(), "the program takes {} buffers", self.arguments.len());
        let (mut positions, mut arguments) = (Few::new(), Few::new());
        for (position, (buffer, expected)) in buffers.iter().zip(&self.arguments).enumerate() {
            let Some(expected) = expected else { continue };
            let array = buffer.array()?;
            require!(array.ty() == expected, "argument {position} must be {expected}, but is {}", array.ty());
            positions.push(position);
            arguments.push(array);
        }
        // An argument that a result overwrites is copied if anything else still holds it.
        for (argument, _) in self.function.aliases() {
            if !not_donated.contains(&(positions[argument] as i64)) {
                buffers[positions[argument]].take()?;
            }
        }
        match self.device.gpu {
            Some(_) => Ok(host::enter(|| self.function.call_on_arrays(&mut arguments))??.into()),
            None => self.run_on_host(arguments.into_iter().map(Some).collect()),
        }
    }

    fn run_on_host(&self, mut arguments: Few<Option<Array>>) -> Result<Few<Array>> {
        let mut places = Few::from_iter(self.results.iter().flatten().map(|ty| (ty, None)));
        self.function.aliases().for_each(|(argument, result)| places[result].1 = arguments[argument].take());
        let fresh = |ty: &ArrayType| Ok(Array::from_storage(ty.clone(), Storage::recycled(ty.bytes())?));
        let mut results: Few<_> =
            places.into_iter().map(|(ty, old)| old.map_or_else(|| fresh(ty), Ok)).collect::<Result<_>>()?;
        let sources: Few<_> = arguments.iter().map(|x| x.as_ref().map_or(Ok(&[][..]), bytes)).collect::<Result<_>>()?;
        let mut targets: Few<_> = results.iter_mut().map(|x| Ok(x.bytes_mut()?)).collect::<Result<_>>()?;
        host::enter(|| self.function.call_into(&sources, &mut targets))??;
        drop(targets);
        Ok(results)
    }
}

impl Executable {
    fn of(program: Arc<Program>) -> Box<Executable> {
        Box::new(Executable { program, is_deleted: AtomicBool::new(false) })
    }
}

/// The host destroys each layout, but the list only has to last until the next call on this thread.
fn layouts(types: &[Option<ArrayType>], count: &mut Out<usize>, list: &mut Out<*const *mut RowMajor>) {
    thread_local!(static LIST: std::cell::Cell<Vec<*mut RowMajor>> = const { std::cell::Cell::new(Vec::new()) });
    let layout = |ty: &Option<ArrayType>| RowMajor(ty.as_ref().map_or(0, |ty| ty.shape.rank()));
    let all = Vec::from_iter(types.iter().map(|ty| Box::into_raw(Box::new(layout(ty)))));
    count.set(all.len());
    list.set(all.as_ptr());
    LIST.set(all);
}

#[repr(C)]
struct MemoryKinds {
    count: usize,
    names: *const &'static u8,
    lengths: *const usize,
}

impl Description {
    fn memory_kinds(&self, count: usize) -> MemoryKinds {
        MemoryKinds { count, names: self.memory_kinds.as_ptr(), lengths: self.memory_kind_lengths.as_ptr() }
    }
}

calls! {
    fn Client_Compile(client: &'static Device, source: &'static Source, _options: Text, loaded: Out<Box<Executable>>) {
        if &*source.format != b"mlir" {
            return Err(Code::Unimplemented.saying("programs must be StableHLO, in the format `mlir`, and not HLO"));
        }
        loaded.set(Executable::of(Arc::new(Program::compile(client, &source.code)?)));
    }

    fn LoadedExecutable_Execute(
        executable: &'static Executable,
        options: &'static ExecuteOptions,
        arguments: List<*const &'static Buffer>,
        argument_count: usize,
        results: *const *mut Box<Buffer>,
        finished: Option<&'static mut Out<Box<Event>>>,
    ) {
        require!(arguments.len == 1, "there is one device, not {}", arguments.len);
        require!(!executable.is_deleted.load(Ordering::Relaxed), "the executable has been deleted");
        let program = &*executable.program;
        let buffers = List { start: arguments[0], len: *argument_count };
        // A program that is stopped fails in its results, as if it ran behind the host's back. The host can then raise
        // its own exception for the signal, rather than one for this call.
        let (mut arrays, stop) = match program.run(&buffers, &options.not_donated) {
            Err(error) if error.code == Code::Cancelled => (Few::new().into_iter(), Some(error)),
            outcome => (outcome?.into_iter(), None),
        };
        let ready = program.device.caught_up();
        for (position, (ty, described)) in program.results.iter().zip(&program.description.results).enumerate() {
            let value = match (ty, &stop) {
                (None, _) => described.element.with(&[]).map(Array::zeros),
                (_, Some(error)) => Err(error.clone()),
                _ => Ok(arrays.next().expect("there is an array for each result but the tokens")),
            };
            let buffer = Buffer::new(program.device, described.clone(), value, ready.clone());
            // SAFETY: the host has made room for each result on each device.
            unsafe { (**results).add(position).write(buffer) };
        }
        if let Some(finished) = finished {
            finished.set(Box::new(ready));
        }
    }

    fn Executable_Destroy(executable: Option<Box<Executable>>) { *executable = None }
    fn LoadedExecutable_Delete(executable: &'static Executable) { executable.is_deleted.store(true, Ordering::Relaxed) }

    fn LoadedExecutable_IsDeleted(executable: &'static Executable, is_deleted: Out<bool>) {
        is_deleted.set(executable.is_deleted.load(Ordering::Relaxed));
    }

    fn LoadedExecutable_GetExecutable(loaded: &'static Executable, executable: Out<Box<Executable>>) {
        executable.set(Executable::of(loaded.program.clone()));
    }

    fn LoadedExecutable_AddressableDevices(executable: &'static Executable, devices: Out<List<*const Device>>) {
        devices.set(executable.program.device.alone());
    }

    fn LoadedExecutable_AddressableDeviceLogicalIds(_executable: Ignored, ids: Out<List<[c_int; 2]>>) {
        ids.set(List::of(&[[0, 0]]));
    }

    fn LoadedExecutable_GetDeviceAssignment(_executable: Ignored, assignment: Out<Serialized>) {
        assignment.set(DEVICE_ASSIGNMENT.to_vec().into());
    }

    fn Executable_Name(_executable: Ignored, name: Out<Text>) { name.set(List::of(b"main")) }
    fn one(_executable: Ignored, count: Out<usize>) { count.set(1) }

    fn Executable_NumOutputs(executable: &'static Executable, count: Out<usize>) {
        count.set(executable.program.results.len());
    }

    fn Executable_Fingerprint(executable: &'static Executable, fingerprint: Out<Text>) {
        fingerprint.set(List::of(executable.program.description.fingerprint.as_bytes()));
    }

    fn Executable_OutputElementTypes(executable: &'static Executable, elements: Out<List<ElementType>>) {
        elements.set(List::of(&executable.program.description.elements));
    }

    fn Executable_OutputDimensions(
        executable: &'static Executable,
        count: Out<usize>,
        extents: Out<*const i64>,
        ranks: Out<*const usize>,
    ) {
        let description = &executable.program.description;
        count.set(description.ranks.len());
        extents.set(description.extents.as_ptr());
        ranks.set(description.ranks.as_ptr());
    }

    fn Executable_OutputMemoryKinds(executable: &'static Executable, kinds: Out<MemoryKinds>) {
        kinds.set(executable.program.description.memory_kinds(executable.program.results.len()));
    }

    fn Executable_ParameterMemoryKinds(executable: &'static Executable, kinds: Out<MemoryKinds>) {
        kinds.set(executable.program.description.memory_kinds(executable.program.arguments.len()));
    }

    fn result_layouts(executable: &'static Executable, count: Out<usize>, list: Out<*const *mut RowMajor>) {
        layouts(&executable.program.results, count, list);
    }

    fn argument_layouts(executable: &'static Executable, count: Out<usize>, list: Out<*const *mut RowMajor>) {
        layouts(&executable.program.arguments, count, list);
    }
}
