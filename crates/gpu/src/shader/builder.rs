//! Writes a shader, sharing equal values.

use std::cell::RefCell;

use einloom_schedule::gpu::VECTOR;
use rustc_hash::FxHashMap;

use super::{Floats, Memory, Op, Parameter, Shader, Statement, Type, Value, ValueId};

/// A shader under construction.
pub struct Builder {
    pub floats: Floats,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    types: Vec<Type>,
    /// The bits of each value that is a constant.
    constants: Vec<Option<u64>>,
    parameters: Vec<Parameter>,
    shared: Vec<(Type, usize)>,
    /// The block being written.
    statements: Vec<Statement>,
    /// The pure values that can be read here.
    known: FxHashMap<(Op, Type), ValueId>,
}

/// A register that can be set again.
#[derive(Clone, Copy)]
pub struct Variable<'b>(Value<'b>);

impl<'b> Variable<'b> {
    pub fn get(self) -> Value<'b> {
        self.0.builder.define(Op::Get(self.0.id), self.0.ty())
    }

    pub fn set(self, value: Value<'b>) {
        debug_assert_eq!(self.0.ty(), value.ty());
        self.0.builder.push(Statement::Set(self.0.id, value.id));
    }
}

impl Builder {
    pub fn new(parameters: Vec<Parameter>, floats: Floats) -> Builder {
        Builder { floats, state: RefCell::new(State { parameters, ..State::default() }) }
    }

    pub fn finish(self, threads: usize, workgroups: usize) -> Shader {
        let State { types, parameters, shared, statements, .. } = self.state.into_inner();
        Shader { parameters, shared, threads, workgroups, types, body: statements }
    }

    pub fn ty(&self, id: ValueId) -> Type {
        self.state.borrow().types[id.0]
    }

    pub fn as_constant(&self, id: ValueId) -> Option<u64> {
        self.state.borrow().constants[id.0]
    }

    /// A value that depends on its operands alone.
    pub fn pure(&self, op: Op, ty: Type) -> Value<'_> {
        let key = (op, ty);
        if let Some(&id) = self.state.borrow().known.get(&key) {
            return Value { builder: self, id };
        }
        let value = self.define(key.0.clone(), ty);
        self.state.borrow_mut().known.insert(key, value.id);
        value
    }

    /// The constant with the low bits of `bits`.
    pub fn bits(&self, ty: Type, bits: u64) -> Value<'_> {
        let width = if ty == Type::Bool { 1 } else { 8 * ty.size() };
        self.pure(Op::Constant(bits & u64::MAX >> (64 - width)), ty)
    }

    pub fn truth(&self, holds: bool) -> Value<'_> {
        self.bits(Type::Bool, holds.into())
    }

    pub fn variable<'b>(&'b self, initial: Value<'b>) -> Variable<'b> {
        let variable = self.fresh(initial.ty(), None);
        self.push(Statement::Declare(variable.id, initial.id));
        Variable(variable)
    }

    /// Declares an array that a workgroup's threads share.
    pub fn shared(&self, ty: Type, len: usize) -> Memory {
        let shared = &mut self.state.borrow_mut().shared;
        shared.push((ty, len));
        Memory::Shared(shared.len() - 1)
    }

    pub fn load<'b>(&'b self, memory: Memory, position: Value<'b>) -> Value<'b> {
        let ((ty, changes), load) = (self.elements(memory), Op::Load(memory, position.id));
        if changes { self.define(load, ty) } else { self.pure(load, ty) }
    }

    /// See [`Statement::LoadVector`].
    pub fn load_vector<'b>(&'b self, memory: Memory, position: Value<'b>) -> [Value<'b>; VECTOR] {
        let values = [self.elements(memory).0; VECTOR].map(|ty| self.fresh(ty, None));
        self.push(Statement::LoadVector(values.map(|value| value.id), memory, position.id));
        values
    }

    pub fn store(&self, memory: Memory, position: Value, value: Value) {
        self.push(Statement::Store(memory, position.id, value.id));
    }

    pub fn barrier(&self) {
        self.push(Statement::Barrier);
    }

    pub fn when(&self, condition: Value, body: impl FnOnce()) {
        match condition.as_constant() {
            Some(0) => {}
            Some(_) => body(),
            None => self.push(Statement::When(condition.id, self.block(body).0)),
        }
    }

    /// Runs `body` for each value in `start..end`.
    pub fn count<'b>(&'b self, start: Value<'b>, end: Value<'b>, body: impl FnOnce(Value<'b>)) {
        if start.as_constant().zip(end.as_constant()).is_some_and(|(start, end)| start.wrapping_add(1) == end) {
            return body(start);
        }
        let counter = self.fresh(start.ty(), None);
        let (body, ()) = self.block(|| body(counter));
        self.push(Statement::For { counter: counter.id, start: start.id, end: end.id, body });
    }

    /// Runs `body`, and again for as long as it gives true.
    pub fn repeat<'b>(&'b self, body: impl FnOnce() -> Value<'b>) {
        let (body, again) = self.block(body);
        self.push(Statement::Repeat(body, again.id));
    }

    /// The type of an array's elements, and whether they may change.
    fn elements(&self, memory: Memory) -> (Type, bool) {
        let State { parameters, shared, .. } = &*self.state.borrow();
        match memory {
            Memory::Global(at) => (Type::of(parameters[at].dtype), parameters[at].is_written),
            Memory::Shared(at) => (shared[at].0, true),
        }
    }

    fn block<R>(&self, body: impl FnOnce() -> R) -> (Vec<Statement>, R) {
        let outer = std::mem::take(&mut self.state.borrow_mut().statements);
        let result = body();
        let State { statements, known, types, .. } = &mut *self.state.borrow_mut();
        for statement in &*statements {
            if let Statement::Let(id, op) = statement {
                known.remove(&(op.clone(), types[id.0]));
            }
        }
        (std::mem::replace(statements, outer), result)
    }

    fn define(&self, op: Op, ty: Type) -> Value<'_> {
        let value = self.fresh(ty, if let Op::Constant(bits) = op { Some(bits) } else { None });
        self.push(Statement::Let(value.id, op));
        value
    }

    fn fresh(&self, ty: Type, constant: Option<u64>) -> Value<'_> {
        let state = &mut *self.state.borrow_mut();
        state.types.push(ty);
        state.constants.push(constant);
        Value { builder: self, id: ValueId(state.types.len() - 1) }
    }

    fn push(&self, statement: Statement) {
        self.state.borrow_mut().statements.push(statement);
    }
}
