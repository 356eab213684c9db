//! What a rule sees of the operation that it imports.

use std::sync::Arc;

use einloom_core::{ArrayType, Axes, DType, MAX_RANK};
use einloom_graph::{Op, Region, ValueId, Values};

use super::importer::Importer;
use crate::compose::Emit;
use crate::error::{Result, fault, require};
use crate::syntax::{Attributes, Block, Operation, TensorType, Type};

/// One use of an operation, with its operands flattened to arrays.
pub(super) struct Site<'s, 'm, 'a> {
    pub importer: &'s mut Importer<'m, 'a>,
    pub operation: &'s Operation<'a>,
    pub operands: Values,
}

impl<'s, 'm, 'a> Site<'s, 'm, 'a> {
    pub fn attributes(&self) -> &'s Attributes<'a> {
        &self.operation.attributes
    }

    /// The operands, of which there must be exactly `N`.
    pub fn operands<const N: usize>(&self) -> Result<[ValueId; N]> {
        self.operands[..].try_into().map_err(|_| fault!("takes {N} operands, not {}", self.operands.len()))
    }

    /// The first `N` operands, and the rest.
    pub fn leading_operands<const N: usize>(&self) -> Result<([ValueId; N], Values)> {
        let split = self.operands.split_first_chunk().map(|(first, rest)| (*first, rest.into()));
        split.ok_or_else(|| fault!("takes at least {N} operands, not {}", self.operands.len()))
    }

    /// The regions, of which there must be exactly `N`.
    pub fn regions<const N: usize>(&self) -> Result<&'s [Block<'a>; N]> {
        let regions = &self.operation.regions[..];
        regions.try_into().map_err(|_| fault!("takes {N} regions, not {}", regions.len()))
    }

    /// The declared type of one result.
    pub fn declared(&self, result: usize) -> Result<&'m TensorType> {
        match self.operation.results.clone().nth(result).map(|slot| &self.importer.module.types[slot]) {
            Some(Type::Tensor(tensor)) => Ok(tensor),
            _ => Err(fault!("result {result} must be declared as a tensor")),
        }
    }

    /// The integers in an operand that gives a shape or the like, and so must follow from constants.
    pub fn fold<T: TryFrom<i128>>(&self, operand: ValueId) -> Result<Axes<T>> {
        let array = self.importer.known(operand).ok_or("its shape must follow from constants alone")?;
        require!(array.dtype().is_integer(), "a shape must hold integers, not {}", array.dtype());
        require!(array.shape().numel() <= 2 * MAX_RANK, "{} is too long to be a shape", array.ty());
        let integer = |element: einloom_core::Scalar| T::try_from(element.to_integer()).ok();
        array.elements().map(integer).collect::<Option<_>>().ok_or_else(|| fault!("{array:?} is out of range"))
    }

    /// A region on scalars, such as a combiner or a comparator, with the dtypes of its arguments.
    pub fn scalar_region(&mut self, block: &Block<'a>) -> Result<(Region, Vec<DType>)> {
        let arguments = self.importer.declared_arguments(block)?;
        let dtypes = arguments.iter().map(|ty| ty.dtype).collect();
        let closure = self.importer.closure(block, arguments)?;
        require!(closure.captures.is_empty(), "its region can only use outer values that follow from constants");
        Ok((Arc::new(closure.program), dtypes))
    }

    /// Converts each array to its dtype, since a combiner may work in wider ones than its operands'.
    pub fn promote(&mut self, arrays: &[ValueId], dtypes: &[DType]) -> Result<Values> {
        require!(arrays.len() <= dtypes.len(), "its region takes too few arguments");
        arrays.iter().zip(dtypes).map(|(&array, &dtype)| self.convert(array, dtype)).collect()
    }
}

impl Emit for Site<'_, '_, '_> {
    fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        self.importer.apply_many(op, operands)
    }

    fn ty(&self, value: ValueId) -> &ArrayType {
        self.importer.ty(value)
    }
}
