//! From statements to a pure program, in which each accumulation is an op from its target's old value to its new one.

use std::sync::Arc;

use einloom_core::{ArrayLike, DType, Scalar};
use einloom_graph::{Builder, CustomRoutine, Op, ValueId};
use einloom_loops::{self as loops, Access, ArrayId, Assignment, LoopId, Node, NodeId, Role, Write};
use rustc_hash::FxHashMap;

use super::accumulation::Accumulation;
use super::array::Cell;
use super::expression::Term;
use super::index::Variable;
use super::{Array, Binary, Index, Symbol};

/// A program under construction, and the value that each array and symbol has so far.
#[derive(Default)]
pub(super) struct Lowering {
    pub builder: Builder,
    pub arrays: FxHashMap<Array, ValueId>,
    pub symbols: FxHashMap<Symbol, ValueId>,
}

impl Lowering {
    /// Adds an accumulation that has been proved, as an op called `name`.
    pub fn accumulate(&mut self, name: String, accumulation: &Accumulation) {
        let (target, dtype) = (&accumulation.target.array, accumulation.target.array.dtype());
        let neutral = accumulation.fold.and_then(|fold| fold.neutral(dtype)).filter(|_| accumulation.from_neutral);
        let mut value = match self.arrays.get(target) {
            Some(&held) if neutral.is_none() => held,
            // Without a neutral element either, every cell is about to be overwritten.
            _ => {
                let filler = neutral.unwrap_or(Scalar::zero(dtype));
                self.builder.constant(einloom_core::Array::splat(filler, target.shape()))
            }
        };
        if !accumulation.is_empty() {
            let sums = matches!(accumulation.fold, Some(Binary::Add | Binary::Mul));
            let wide = if sums && dtype.is_float() { dtype.accumulator() } else { dtype };
            let start = self.apply(Op::Convert(wide), &[value]);
            let (body, operands) = Body::of(accumulation, start, self);
            let types = operands.iter().map(|&operand| self.builder.ty(operand).clone()).collect();
            let op = loops::Accumulation { name, types, body, fold: accumulation.fold, whole: accumulation.is_whole() };
            let result = self.apply(Op::Custom(CustomRoutine(Arc::new(op))), &operands);
            value = self.apply(Op::Convert(dtype), &[result]);
        }
        self.arrays.insert(target.clone(), value);
    }

    fn apply(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        self.builder.apply(op, operands).expect("the statement was checked when it was made")
    }
}

/// One accumulation's loops and nodes, under construction.
struct Body<'a> {
    lowering: &'a Lowering,
    target: &'a Array,
    assignment: Assignment,
    /// The values that its arrays stand for. The first is the target's.
    operands: Vec<ValueId>,
    variables: FxHashMap<Variable, loops::Index>,
}

impl Body<'_> {
    fn of(accumulation: &Accumulation, start: ValueId, lowering: &Lowering) -> (Assignment, Vec<ValueId>) {
        let (target, assignment, variables) = (&accumulation.target.array, Default::default(), Default::default());
        let mut body = Body { lowering, target, assignment, operands: vec![start], variables };
        for variable in accumulation.variables() {
            if let Variable::Symbol(symbol) = variable {
                let node = body.load(lowering.symbols[&symbol], Vec::new());
                body.variables.insert(variable, loops::Variable::Loaded { node, limit: symbol.greatest.into() }.into());
            }
        }
        for (position, (each, kind)) in accumulation.kinds().into_iter().enumerate() {
            // A loop of one iteration vanishes, but a run-time extent needs a loop to cut short.
            let extent = each.bound().max(if each.extent().terms.is_empty() { 1 } else { 2 }) as usize;
            body.assignment.loops.push(loops::Loop { extent, kind, role: Role::Serial });
            body.variables.insert(Variable::Loop(each), LoopId(position).into());
            body.assignment.guards.push(body.index(&each.extent()) - LoopId(position) - 1);
        }
        let value = accumulation.value.fold(|term, dtype, operands| body.term(term, dtype, &operands));
        let value = body.add(Node::Convert(value), lowering.builder.ty(start).dtype);
        let target = Access { array: ArrayId(0), indices: body.indices(&accumulation.target), guards: Vec::new() };
        body.assignment.writes.push(Write { target, value });
        (body.assignment, body.operands)
    }

    fn term(&mut self, term: &Term, dtype: DType, operands: &[NodeId]) -> NodeId {
        let node = match *term {
            Term::Constant(value) => Node::Constant(value),
            Term::Read(ref cell, None) => return self.read(cell),
            Term::Read(ref cell, Some(padding)) if cell.array.shape().contains(&0) => Node::Constant(padding),
            Term::Read(ref cell, Some(padding)) => {
                let mut inside = self.add(Node::Constant(Scalar::new(true)), DType::Bool);
                for (index, &extent) in self.indices(cell).iter().zip(cell.array.shape().iter()) {
                    for guard in index.within(extent) {
                        let holds = self.add(Node::Holds(guard), DType::Bool);
                        inside = self.add(Node::Binary(Binary::And, inside, holds), DType::Bool);
                    }
                }
                Node::Select(inside, self.read(cell), self.add(Node::Constant(padding), dtype))
            }
            Term::Index(ref index) => Node::Position(self.index(index)),
            Term::Unary(function) => Node::Unary(function, operands[0]),
            Term::Binary(function) => Node::Binary(function, operands[0], operands[1]),
            Term::Compare(comparison) => Node::Compare(comparison, operands[0], operands[1]),
            Term::Select => Node::Select(operands[0], operands[1], operands[2]),
            Term::Cast => Node::Convert(operands[0]),
        };
        self.add(node, dtype)
    }

    fn read(&mut self, cell: &Cell) -> NodeId {
        if cell.array != *self.target {
            return self.load(self.lowering.arrays[&cell.array], self.indices(cell));
        }
        let access = Access { array: ArrayId(0), indices: self.indices(cell), guards: Vec::new() };
        let held = self.add(Node::Load(access), self.lowering.builder.ty(self.operands[0]).dtype);
        self.add(Node::Convert(held), cell.array.dtype())
    }

    /// Loads from an operand other than the target.
    fn load(&mut self, value: ValueId, indices: Vec<loops::Index>) -> NodeId {
        let access = Access { array: ArrayId(self.operands.len()), indices, guards: Vec::new() };
        self.operands.push(value);
        self.add(Node::Load(access), self.lowering.builder.ty(value).dtype)
    }

    fn add(&mut self, node: Node, dtype: DType) -> NodeId {
        self.assignment.nodes.push((node, dtype));
        NodeId(self.assignment.nodes.len() - 1)
    }

    fn indices(&self, cell: &Cell) -> Vec<loops::Index> {
        cell.indices.iter().map(|index| self.index(index)).collect()
    }

    fn index(&self, index: &Index) -> loops::Index {
        let terms = index.terms.iter().map(|(variable, &step)| self.variables[variable].clone() * step as i64);
        terms.fold((index.offset as i64).into(), |sum: loops::Index, term| sum + term)
    }
}
