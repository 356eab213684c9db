//! Writes a function. Each op is placed in the outermost loop that has its operands, and only once: that is all the
//! hoisting, and the sharing between unrolled iterations, that the code gets.

use std::cell::{Cell, RefCell};

use einloom_loops::Products;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::interleave::interleave;
use super::{Address, Binary, Cells, Function, Op, Statement, Type, Value, ValueId};

/// The depth of a nest's scope, just inside the function's.
const NEST: usize = 1;

pub(crate) struct Builder {
    vector_bytes: usize,
    /// The lanes that mean something in the nest at hand.
    lanes: Cell<usize>,
    /// The type of that nest's bools.
    truth: Cell<Type>,
    state: RefCell<State>,
}

struct State {
    values: Vec<Definition>,
    /// The function's body, and then the loops and branches that are open inside it.
    scopes: Vec<Scope>,
}

struct Definition {
    ty: Type,
    scope: usize,
    /// What it was computed by, unless it is a variable.
    op: Option<Op>,
}

#[derive(Default)]
struct Scope {
    statements: Vec<Statement>,
    known: FxHashMap<(Op, Type), ValueId>,
    /// The outermost scope that ops may move to from here.
    floor: usize,
    prefetched: Vec<Address>,
    /// Words that move by a step in each iteration, by their start and their step.
    inductions: Vec<(ValueId, i64, ValueId)>,
}

/// A loop that is open.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter(usize);

/// A register that is set more than once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable(ValueId);

impl Builder {
    pub fn new(vector_bytes: usize) -> Builder {
        let state = RefCell::new(State { values: Vec::new(), scopes: vec![Scope::default()] });
        Builder { vector_bytes, lanes: Cell::new(1), truth: Cell::new(Type::Mask32), state }
    }

    pub fn finish(self) -> Function {
        let State { values, mut scopes } = self.state.into_inner();
        Function { types: values.iter().map(|value| value.ty).collect(), body: scopes.remove(0).statements }.pruned()
    }

    /// The lanes that mean something.
    pub fn lanes(&self) -> usize {
        self.lanes.get()
    }

    /// The lanes of this type that fill a register.
    pub fn capacity(&self, ty: Type) -> usize {
        self.vector_bytes / ty.size()
    }

    /// The type of bools.
    pub fn truth(&self) -> Type {
        self.truth.get()
    }

    /// An op that depends on nothing but its operands, or loads memory that does not change in this nest.
    pub fn pure(&self, op: Op, ty: Type) -> Value<'_> {
        let state = &mut *self.state.borrow_mut();
        let earliest = op.operands().iter().map(|operand| state.values[operand.index()].scope).max();
        let floor = state.scopes.last().expect("the function's scope is open").floor;
        // Words are always safe to compute early, and a loop outside the branch may have to step them.
        let floor = if ty == Type::Word { floor.min(NEST) } else { floor };
        let scope = earliest.map_or(0, |earliest| earliest.max(floor));
        let key = (op, ty);
        let known = state.scopes[earliest.unwrap_or(0)..=scope].iter().find_map(|scope| scope.known.get(&key).copied());
        let id = known.unwrap_or_else(|| {
            let id = state.define(scope, key.0.clone(), ty);
            state.values[id.index()].op = Some(key.0.clone());
            state.scopes[scope].known.insert(key, id);
            id
        });
        self.value(id)
    }

    /// An op that runs here and now.
    pub fn pinned(&self, op: Op, ty: Type) -> Value<'_> {
        let state = &mut *self.state.borrow_mut();
        self.value(state.define(state.scopes.len() - 1, op, ty))
    }

    /// These bits in every lane, or in a word.
    pub fn bits(&self, ty: Type, bits: u64) -> Value<'_> {
        self.pure(Op::Constant(smallvec![bits & ty.ones()]), ty)
    }

    /// The constant with `bits(lane)` in each lane.
    pub fn lane_bits(&self, ty: Type, bits: impl Fn(usize) -> u64) -> Value<'_> {
        if (1..self.lanes()).all(|lane| bits(lane) == bits(0)) {
            return self.bits(ty, bits(0));
        }
        self.pure(Op::Constant((0..self.capacity(ty)).map(|lane| bits(lane) & ty.ones()).collect()), ty)
    }

    pub fn word(&self, value: i64) -> Value<'_> {
        self.bits(Type::Word, value as u64)
    }

    pub fn address(&self, base: Value, displacement: i64) -> Address {
        match i32::try_from(displacement) {
            // Some room is left for reaching the lanes.
            Ok(displacement) if displacement.unsigned_abs() < 1 << 30 => Address { base: base.id, displacement },
            _ => Address { base: (base + displacement).id, displacement: 0 },
        }
    }

    pub fn store(&self, cells: Cells, value: Value) {
        self.push(Statement::Store(cells, value.id));
    }

    /// Asks for a line, unless this iteration already has.
    pub fn prefetch(&self, address: Address) {
        let state = &mut *self.state.borrow_mut();
        let scope = state.scopes.last_mut().expect("the function's scope is open");
        if !scope.prefetched.contains(&address) {
            scope.prefetched.push(address);
            scope.statements.push(Statement::Prefetch(address));
        }
    }

    pub fn variable(&self, initial: Value) -> Variable {
        Variable(self.pinned(Op::Copy(initial.id), initial.ty()).id)
    }

    pub fn get(&self, variable: Variable) -> Value<'_> {
        self.pinned(Op::Copy(variable.0), self.ty(variable.0))
    }

    pub fn set(&self, variable: Variable, value: Value) {
        self.push(Statement::Set(variable.0, Op::Copy(value.id)));
    }

    /// `variable += term`.
    pub fn add_to(&self, variable: Variable, term: Value) {
        self.push(Statement::Set(variable.0, Op::Binary(Binary::Add, variable.0, term.id)));
    }

    /// `variable += x * y`: see [`Op::AddProduct`].
    pub fn add_product_to(&self, variable: Variable, x: Value, y: Value) {
        self.push(Statement::Set(variable.0, Op::AddProduct(x.id, y.id, variable.0)));
    }

    /// Adds the narrow products of `x` and `y` to `variable`: see [`Op::AddProducts`].
    pub fn add_products_to(&self, variable: Variable, kind: Products, x: Value, y: Value) {
        self.push(Statement::Set(variable.0, Op::AddProducts(kind, x.id, y.id, variable.0)));
    }

    /// Writes a nest. It sees the stores of those before it, since nothing moves out of it.
    pub fn nest(&self, lanes: usize, truth: Type, body: impl FnOnce()) {
        self.lanes.set(lanes);
        self.truth.set(truth);
        for statement in self.scoped(true, |_| body()) {
            self.push(statement);
        }
    }

    /// Runs `body` `count` times, which is at least once.
    pub fn repeat(&self, count: Value, body: impl FnOnce(Counter)) {
        let body = self.iteration(body);
        self.push(Statement::Repeat(count.id, body));
    }

    /// Runs `body`, and again for as long as the word that it gives is not zero.
    pub fn repeat_while<'b>(&'b self, body: impl FnOnce(Counter) -> Value<'b>) {
        let mut again = None;
        let body = self.iteration(|counter| again = Some(body(counter).id));
        self.push(Statement::RepeatWhile(again.expect("the body has run"), body));
    }

    /// Runs `body` unless `test` is negative.
    pub fn when(&self, test: Value, body: impl FnOnce()) {
        let body = self.scoped(true, |_| body());
        self.push(Statement::When(test.id, body));
    }

    /// Writes `count` runs of code that touch different cells and variables, and weaves them together.
    pub fn side_by_side(&self, count: usize, mut body: impl FnMut(usize)) {
        let swap = |statements| {
            std::mem::replace(
                &mut self.state.borrow_mut().scopes.last_mut().expect("a scope is open").statements,
                statements,
            )
        };
        let mut before = swap(Vec::new());
        let runs = (0..count).map(|run| {
            body(run);
            swap(Vec::new())
        });
        before.extend(interleave(runs.collect()));
        swap(before);
    }

    /// `start`, which is from outside the loop, plus `step` for each iteration so far.
    pub fn induction(&self, counter: Counter, start: Value, step: i64) -> Value<'_> {
        let state = &mut *self.state.borrow_mut();
        let known = state.scopes[counter.0].inductions.iter().find(|known| (known.0, known.1) == (start.id, step));
        let id = known.map(|known| known.2).unwrap_or_else(|| {
            let id = state.define(counter.0 - 1, Op::Copy(start.id), Type::Word);
            state.values[id.index()].scope = counter.0;
            state.scopes[counter.0].inductions.push((start.id, step, id));
            id
        });
        self.value(id)
    }

    /// How deep in the open scopes a value is computed.
    pub fn depth(&self, value: Value) -> usize {
        self.state.borrow().values[value.id.index()].scope
    }

    pub(super) fn ty(&self, id: ValueId) -> Type {
        self.state.borrow().values[id.index()].ty
    }

    /// Looks at the op that computed a value.
    pub(super) fn inspect<T>(&self, id: ValueId, look: impl FnOnce(&Op) -> Option<T>) -> Option<T> {
        self.state.borrow().values[id.index()].op.as_ref().and_then(look)
    }

    pub fn value(&self, id: ValueId) -> Value<'_> {
        Value { builder: self, id }
    }

    fn push(&self, statement: Statement) {
        self.state.borrow_mut().scopes.last_mut().expect("the function's scope is open").statements.push(statement);
    }

    /// The body of a loop, which ends by stepping the words that move with it.
    fn iteration(&self, body: impl FnOnce(Counter)) -> Vec<Statement> {
        self.scoped(false, |scope| {
            body(Counter(scope));
            let inductions = std::mem::take(&mut self.state.borrow_mut().scopes[scope].inductions);
            inductions.into_iter().for_each(|(_, step, word)| self.add_to(Variable(word), self.word(step)));
        })
    }

    fn scoped(&self, sealed: bool, body: impl FnOnce(usize)) -> Vec<Statement> {
        let depth = self.state.borrow().scopes.len();
        let floor = if sealed { depth } else { self.state.borrow().scopes[depth - 1].floor };
        self.state.borrow_mut().scopes.push(Scope { floor, ..Scope::default() });
        body(depth);
        self.state.borrow_mut().scopes.pop().expect("the scope was just opened").statements
    }
}

impl Counter {
    /// How deep in the open scopes the loop's body is.
    pub fn depth(self) -> usize {
        self.0
    }
}

impl State {
    fn define(&mut self, scope: usize, op: Op, ty: Type) -> ValueId {
        let id = ValueId(self.values.len() as u32);
        self.values.push(Definition { ty, scope, op: None });
        self.scopes[scope].statements.push(Statement::Set(id, op));
        id
    }
}
