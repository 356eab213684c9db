//! Large matrix products, which a vendor's library computes faster than generated code does.
//!
//! `sum` finds the contractions that are worth it, `roles` sees their loops as those of matrices, and `stage` leaves a
//! kernel that is nothing but such a product.

mod roles;
mod stage;
mod sum;

use einloom_core::settings::Precision;
use einloom_core::{ArrayType, DType};
use einloom_loops::{Access, ArrayId, Arrays, Assignment, Kernel, Order};

use self::roles::Roles;
pub(super) use self::stage::{Staged, for_library};
use self::sum::Sum;
use super::Limits;
use crate::placement::nest::flattened;

/// A kernel that is nothing but a batch of matrix products, each summed in the accumulator of its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The dtype of both factors: a float.
    pub dtype: DType,
    /// That of the result: the same, or its accumulator.
    pub result_dtype: DType,
    /// Whether the factors may be rounded, which only [`Precision::Fast`] allows.
    pub precision: Precision,
    /// How many products there are.
    pub batch: usize,
    /// The result's rows.
    pub rows: usize,
    /// The result's columns.
    pub columns: usize,
    /// The terms in each sum.
    pub terms: usize,
    /// The factor of `rows` by `terms`.
    pub left: Matrices,
    /// The factor of `terms` by `columns`.
    pub right: Matrices,
    /// The result, whose rows are contiguous.
    pub result: Matrices,
}

/// Where a batch of matrices lies. Either its rows or its columns are contiguous, and the others do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// The position of its array among the kernel's arguments.
    pub argument: usize,
    /// The position of its first element.
    pub offset: usize,
    /// The elements from one matrix to the next, from one row to the next, and from one column to the next.
    pub strides: [usize; 3],
}

impl Product {
    /// The large product that a kernel is, if it is one.
    pub fn of(kernel: &Kernel, arguments: &[ArrayType]) -> Option<Product> {
        let argument = |array: ArrayId| {
            kernel.places[array.0].argument().map(|position| (position, arguments[position].shape.numel()))
        };
        Product::of_nest(kernel.sole_nest()?, &argument)
    }

    /// About how many times as fast a library is as generated code, which does not use tensor cores.
    pub(super) fn speed(&self) -> f64 {
        match self.dtype {
            DType::F16 | DType::BF16 => 16.0,
            DType::F32 if self.precision == Precision::Fast => 8.0,
            _ => 1.5,
        }
    }

    /// `argument` gives an array's position and length.
    fn of_nest(nest: &Assignment, argument: &dyn Fn(ArrayId) -> Option<(usize, usize)>) -> Option<Product> {
        let sum = Sum::of(nest)?;
        let (loads, target) = ([sum.plain_load(0)?, sum.plain_load(1)?], sum.plain_store()?);
        let flat = |access: &Access| access.indices[0].clone();
        Roles::all(&sum, &flat).into_iter().find_map(|roles| {
            let matrices = |access: &Access, strides| {
                let ((argument, len), position) = (argument(access.array)?, flat(access));
                let is_inside = position.escapes(len, &nest.loops).next().is_none();
                is_inside.then_some(Matrices { argument, offset: position.offset as usize, strides })
            };
            let factor = |side: usize| matrices(loads[side], roles.factor_strides(side, &flat(loads[side]))?);
            let [batch, rows, columns, terms] = roles.extents();
            Some(Product {
                dtype: sum.dtype,
                result_dtype: nest.dtype(sum.total),
                precision: sum.precision,
                batch,
                rows,
                columns,
                terms,
                left: factor(0)?,
                right: factor(1)?,
                result: matrices(target, roles.result_strides(&flat(target))?)?,
            })
        })
    }
}

/// A library sums in an order of its own. Where there is one, small products gain nothing by keeping theirs, which would
/// leave each sum to a single thread.
pub(super) fn in_any_order(mut assignment: Assignment, limits: &Limits) -> Assignment {
    let ordered = assignment.accumulators.iter_mut().filter(|each| each.precision == Precision::Ordered);
    ordered.filter(|_| limits.has_library).for_each(|each| each.order = Order::Any);
    assignment
}

/// The product that a library will take in the place of this assignment, so that nothing should be fused with it.
pub(super) fn library_product(assignment: &Assignment, arrays: &Arrays, limits: &Limits) -> Option<Product> {
    let argument = |array: ArrayId| Some((array.0, arrays[array].len()));
    let is_likely = limits.has_library && Sum::of(assignment).is_some();
    is_likely.then(|| Product::of_nest(&flattened(assignment.clone(), arrays), &argument))?
}
