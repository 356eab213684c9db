//! The walk over blocks. It binds the text's values to a program's, across the regions that are being built.

use std::ops::Range;

use einloom_core::{Array, ArrayType};
use einloom_graph::{Builder, Op, Program, ValueId, Values, evaluate};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::site::Site;
use super::{Callbacks, barriers, limits, rules};
use crate::assertion::Assertion;
use crate::compose::Emit;
use crate::error::{Result, fault, require};
use crate::names::{joined, tensor};
use crate::syntax::{Block, Function, Module, Operation, Slot, TensorType, Type};

/// The most elements in a value that is worked out while importing: enough for any shape or padding.
const MAX_FOLDED: usize = 2 * einloom_core::MAX_RANK;

pub(super) struct Importer<'m, 'a> {
    pub module: &'m Module<'a>,
    pub callbacks: Callbacks<'m>,
    pub assertions: Vec<Assertion>,
    /// The entry function, then each region that is under way inside it.
    frames: Vec<Frame>,
    /// The frame that each slot was last bound in, and its arrays there. No function runs inside itself, so
    /// one binding is enough.
    slots: Vec<(usize, Values)>,
    size: usize,
}

/// One program under construction.
#[derive(Default)]
struct Frame {
    builder: Builder,
    /// Constants, and the small values that follow from them. The program still computes the latter.
    known: FxHashMap<ValueId, Array>,
    /// What stands here for values of the enclosing frame.
    outer: FxHashMap<ValueId, ValueId>,
    captures: Values,
}

/// A region, whose program takes `captures` after the block's own arguments.
pub(super) struct Closure {
    pub program: Program,
    pub captures: Values,
}

impl<'m, 'a> Importer<'m, 'a> {
    /// Imports a function as the outermost one, and gives its results.
    pub fn run(module: &'m Module<'a>, entry: &Function<'a>, callbacks: Callbacks<'m>) -> Result<(Self, Values)> {
        let slots = vec![(0, Values::new()); module.types.len()];
        let mut importer =
            Importer { module, callbacks, assertions: Vec::new(), frames: vec![Frame::default()], slots, size: 0 };
        let mut import = || {
            limits::enforce(module, &entry.body)?;
            let arguments = importer.inputs(importer.declared_arguments(&entry.body)?);
            importer.call(entry, &arguments)
        };
        let results = import().map_err(|fault| fault.at(entry.offset))?;
        Ok((importer, results))
    }

    pub fn finish(mut self, outputs: &[ValueId]) -> (Program, Vec<Assertion>) {
        (barriers::resolve(self.frames.swap_remove(0).builder.finish(outputs)), self.assertions)
    }

    pub fn is_inside_region(&self) -> bool {
        self.frames.len() > 1
    }

    /// The array that a value is known to hold.
    pub fn known(&self, value: ValueId) -> Option<&Array> {
        self.frame().known.get(&value)
    }

    /// The arrays that a block declares as its arguments.
    pub fn declared_arguments(&self, block: &Block) -> Result<Vec<ArrayType>> {
        self.module.types[block.arguments.clone()].iter().flat_map(Type::leaves).map(TensorType::fixed).collect()
    }

    /// Inlines a function.
    pub fn call(&mut self, function: &Function<'a>, arguments: &[ValueId]) -> Result<Values> {
        let results = self.block(&function.body, arguments)?;
        self.conform("the function's results", &function.results, &results).map(|()| results)
    }

    /// Makes a program of a block, for arguments of these types.
    pub fn closure(&mut self, block: &Block<'a>, arguments: Vec<ArrayType>) -> Result<Closure> {
        self.frames.push(Frame::default());
        let arguments = self.inputs(arguments);
        let results = self.block(block, &arguments);
        let Frame { builder, captures, .. } = self.frames.pop().expect("the frame was just pushed");
        Ok(Closure { program: barriers::resolve(builder.finish(&results?)), captures })
    }

    fn block(&mut self, block: &Block<'a>, arguments: &[ValueId]) -> Result<Values> {
        self.bind("the arguments", block.arguments.clone(), arguments)?;
        for operation in &block.operations {
            self.operation(operation).map_err(|fault| fault.at(operation.offset))?;
        }
        self.resolve(&block.results)
    }

    fn operation(&mut self, operation: &Operation<'a>) -> Result<()> {
        let rule = rules::find(operation.name)?;
        let operands = self.resolve(&operation.operands)?;
        let results = rule.apply(&mut Site { importer: self, operation, operands });
        let bound = results.and_then(|results| self.bind("the results", operation.results.clone(), &results));
        bound.map_err(|mut fault| {
            if fault.offset.is_none() {
                fault.cause = format!("{}: {}", operation.name, fault.cause);
            }
            fault
        })
    }

    /// Deals arrays out to slots, whose declared types they must have.
    fn bind(&mut self, role: &str, slots: Range<Slot>, mut arrays: &[ValueId]) -> Result<()> {
        self.conform(role, &self.module.types[slots.clone()], arrays)?;
        for slot in slots {
            let (own, rest) = arrays.split_at(self.module.types[slot].leaves().len());
            (self.slots[slot], arrays) = ((self.frames.len() - 1, own.into()), rest);
        }
        Ok(())
    }

    fn conform(&self, role: &str, declared: &[Type], arrays: &[ValueId]) -> Result<()> {
        let leaves: SmallVec<[_; 4]> = declared.iter().flat_map(Type::leaves).collect();
        let agree = leaves.len() == arrays.len() && leaves.iter().zip(arrays).all(|(ty, &x)| ty.admits(self.ty(x)));
        let actual = || joined(self.types(arrays).iter().map(tensor));
        require!(agree, "{role} are declared as ({}), but come out as ({})", joined(declared), actual());
        Ok(())
    }

    /// The arrays in these slots, as values of the innermost frame.
    fn resolve(&mut self, slots: &[Slot]) -> Result<Values> {
        let mut resolved = Values::new();
        for &slot in slots {
            let (home, arrays) = &self.slots[slot];
            let frames = self.frames.get_mut(*home..).ok_or_else(|| fault!("a value is used outside its region"))?;
            resolved.extend(arrays.iter().map(|&array| {
                (1..frames.len()).fold(array, |array, level| {
                    let (outer, inner) = frames.split_at_mut(level);
                    inner[0].capture(&outer[level - 1], array)
                })
            }));
        }
        Ok(resolved)
    }

    fn inputs(&mut self, types: Vec<ArrayType>) -> Values {
        types.into_iter().map(|ty| self.frame_mut().builder.input(ty)).collect()
    }

    fn frame(&self) -> &Frame {
        self.frames.last().expect("the entry function has a frame")
    }

    fn frame_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the entry function has a frame")
    }
}

impl Emit for Importer<'_, '_> {
    fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        // Some ops become hundreds of primitives, which the measure of the text cannot foresee.
        self.size += 2 + operands.len();
        limits::require_size(self.size)?;
        self.frame_mut().apply(op, operands)
    }

    fn ty(&self, value: ValueId) -> &ArrayType {
        self.frame().builder.ty(value)
    }
}

impl Frame {
    fn apply(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        let foldable = is_cheap(&op) && operands.iter().all(|operand| self.known.contains_key(operand));
        let copy = foldable.then(|| op.clone());
        let results = self.builder.apply_many(op, operands)?;
        let small = |value: &ValueId| self.builder.ty(*value).shape.numel() <= MAX_FOLDED;
        match copy {
            Some(Op::Constant(array)) => self.known.extend([(results[0], array)]),
            Some(op) if operands.iter().chain(&results).all(small) => {
                let arguments: Vec<Array> = operands.iter().map(|operand| self.known[operand].clone()).collect();
                let folded = evaluate(&op, &arguments).map_err(|error| error.to_string())?;
                self.known.extend(results.iter().copied().zip(folded));
            }
            _ => {}
        }
        Ok(results)
    }

    /// What stands here for a value of the enclosing frame: a copy if it is known, and otherwise one more input.
    fn capture(&mut self, enclosing: &Frame, value: ValueId) -> ValueId {
        *self.outer.entry(value).or_insert_with(|| match enclosing.known.get(&value) {
            Some(array) => {
                let copy = self.builder.constant(array.clone());
                self.known.insert(copy, array.clone());
                copy
            }
            None => {
                self.captures.push(value);
                self.builder.input(enclosing.builder.ty(value).clone())
            }
        })
    }
}

/// Whether the op is one that shapes are computed with, and takes no longer than its operands and results are large.
fn is_cheap(op: &Op) -> bool {
    use Op::*;
    match op {
        Reduce { combiner, .. } => combiner.as_binary().is_some(),
        Constant(_) | Iota { .. } | Bitcast(_) | Broadcast { .. } | Reshape(_) | Transpose(_) | Reverse(_) => true,
        Slice { .. } | Pad { .. } | Concatenate(_) | Gather { .. } => true,
        _ => op.is_elementwise(),
    }
}
