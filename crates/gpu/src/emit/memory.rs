//! Where a kernel's arrays lie. Its scratch, and then the space that its steps work in, are one shared array of words.

use einloom_core::ArrayType;
use einloom_loops::{Access, ArrayId, Assignment, Kernel, Place};
use einloom_schedule::gpu::{VECTOR, WORD_BYTES};

use crate::shader::{Builder, Memory, Parameter, Type, Value};

pub(super) fn parameters(kernel: &Kernel, arguments: &[ArrayType]) -> Vec<Parameter> {
    let parameter = |ty: &ArrayType| Parameter { dtype: ty.dtype, len: ty.shape.numel(), is_written: false };
    let mut parameters = Vec::from_iter(arguments.iter().map(parameter));
    for target in kernel.nests().flat_map(Assignment::targets) {
        if let Some(position) = kernel.places[target.array.0].argument() {
            parameters[position].is_written = true;
        }
    }
    parameters
}

/// An array that loads and stores reach.
#[derive(Clone, Copy)]
pub(super) struct Array<'b> {
    builder: &'b Builder,
    memory: Memory,
    /// In shared memory, the word at which it starts.
    start: Option<usize>,
    pub len: usize,
}

pub(super) struct Arrays<'b> {
    /// Those of the nests, by their ids.
    own: Vec<Array<'b>>,
    /// What follows the scratch.
    working: Option<Array<'b>>,
}

impl<'b> Arrays<'b> {
    pub fn new(builder: &'b Builder, kernel: &Kernel, arguments: &[ArrayType], shared_words: usize) -> Arrays<'b> {
        let words = (shared_words > 0).then(|| builder.shared(Type::U32, shared_words));
        let shared =
            |offset: usize, len| Some(Array { builder, memory: words?, start: Some(offset / WORD_BYTES), len });
        let array = |(id, &place): (usize, &Place)| match place {
            Place::Argument(position) | Place::Temporary(position) => {
                Array { builder, memory: Memory::Global(position), start: None, len: arguments[position].shape.numel() }
            }
            Place::Registers(_) => unreachable!("only a CPU's kernels hold arrays in registers"),
            Place::Scratch { offset, .. } => {
                let ends = kernel.nests().flat_map(|nest| {
                    let stores = nest.targets().filter(|target| target.array.0 == id);
                    stores.map(|target| *target.indices[0].range(&nest.loops).end() as usize + 1)
                });
                shared(offset, ends.max().unwrap_or(0)).expect("scratch takes some words")
            }
        };
        Arrays { own: kernel.places.iter().enumerate().map(array).collect(), working: shared(kernel.scratch_bytes, 0) }
    }

    pub fn of(&self, access: &Access) -> Array<'b> {
        self.own[access.array.0]
    }

    /// An `i32` scalar that all threads load here. Each has it before any can overwrite it.
    pub fn uniform(&self, array: ArrayId) -> Value<'b> {
        let array = self.own[array.0];
        let value = array.load(array.builder.bits(Type::I32, 0), Type::I32);
        array.builder.barrier();
        value
    }

    /// Arrays of these types and lengths, one after another in the working space.
    pub fn working(&self, arrays: impl IntoIterator<Item = (Type, usize)>) -> Vec<Array<'b>> {
        let mut next = self.working.expect("the step asked for working space");
        let mut place = |(ty, len): (Type, usize)| {
            let array = Array { len, ..next };
            next.start = next.start.map(|start| start + len * ty.size() / WORD_BYTES);
            array
        };
        arrays.into_iter().map(&mut place).collect()
    }
}

impl<'b> Array<'b> {
    pub fn load(self, position: Value<'b>, ty: Type) -> Value<'b> {
        let Some(start) = self.start else { return self.builder.load(self.memory, position) };
        Value::from_words(ty, |part| self.builder.load(self.memory, word_of(position, ty, start + part)))
    }

    /// The elements from a position on, which is a multiple of their number.
    pub fn load_vector(self, position: Value<'b>, ty: Type) -> [Value<'b>; VECTOR] {
        match self.start {
            None if ty.size() == WORD_BYTES => self.builder.load_vector(self.memory, position),
            Some(start) if ty.size() == WORD_BYTES && start.is_multiple_of(VECTOR) => {
                let words = self.builder.load_vector(self.memory, word_of(position, ty, start));
                words.map(|word| Value::from_words(ty, |_| word))
            }
            _ => std::array::from_fn(|step| self.load(position + step as i64, ty)),
        }
    }

    pub fn store(self, position: Value<'b>, value: Value<'b>) {
        let Some(start) = self.start else { return self.builder.store(self.memory, position, value) };
        for (part, word) in value.words().into_iter().enumerate() {
            self.builder.store(self.memory, word_of(position, value.ty(), start + part), word);
        }
    }
}

fn word_of(position: Value, ty: Type, start: usize) -> Value {
    position.convert(Type::I32) * (ty.size() / WORD_BYTES) as i64 + start as i64
}
