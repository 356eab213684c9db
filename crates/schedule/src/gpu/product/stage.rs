//! Takes a sum apart into what a library computes, copies of the factors that it cannot read, and an epilogue.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::Binary;
use einloom_loops::{Access, Accumulator, Arrays, Assignment, Composer, Index, LoopId, LoopKind, Node, Origin, Update};

use super::roles::Roles;
use super::sum::Sum;
use crate::gpu::Limits;

/// A factor is worth a copy only if each of its elements takes part in so many products.
const MIN_REUSE: usize = 64;

/// The assignments that stand for a sum, in the order that they run.
pub(in crate::gpu) struct Staged {
    pub copies: Vec<Assignment>,
    pub product: Assignment,
    pub epilogue: Option<Assignment>,
}

/// Some roles, and the accesses that a library can make under them. The others go through temporaries.
struct Arrangement<'a> {
    roles: Roles<'a>,
    loads: [Option<&'a Access>; 2],
    store: Option<&'a Access>,
}

/// The way to give an assignment to a library that copies the least, if there is one that pays.
pub(in crate::gpu) fn for_library(assignment: &Assignment, arrays: &mut Arrays, limits: &Limits) -> Option<Staged> {
    let sum = limits.has_library.then(|| Sum::of(assignment))??;
    let all = Roles::all(&sum, &|access| arrays.position(access));
    let arrangements = all.into_iter().map(|roles| Arrangement::new(&sum, roles, arrays));
    let costed = arrangements.filter_map(|arrangement| Some((arrangement.copied_cells(&sum, arrays)?, arrangement)));
    let (_, best) = costed.min_by_key(|&(cells, _)| cells)?;
    Some(best.apply(&sum, arrays))
}

impl<'a> Arrangement<'a> {
    fn new(sum: &'a Sum<'_>, roles: Roles<'a>, arrays: &Arrays) -> Arrangement<'a> {
        let load = |side| sum.plain_load(side).filter(|it| roles.factor_strides(side, &arrays.position(it)).is_some());
        let store = sum.plain_store().filter(|it| roles.result_strides(&arrays.position(it)).is_some());
        Arrangement { loads: [load(0), load(1)], store, roles }
    }

    /// The cells of its temporaries, unless one of those does not pay.
    fn copied_cells(&self, sum: &Sum<'_>, arrays: &Arrays) -> Option<usize> {
        let [batch, rows, columns, terms] = self.roles.extents();
        let copy = |side: usize, own: usize, other: usize| {
            let cells = batch.saturating_mul(own).saturating_mul(terms);
            // Overlapping windows, as of a convolution, are better read where they lie than written out.
            let pays = other >= MIN_REUSE && cells <= arrays[sum.sources[side].array].len();
            if self.loads[side].is_some() { Some(0) } else { pays.then_some(cells) }
        };
        let results = if self.store.is_some() { 0 } else { batch.saturating_mul(rows).saturating_mul(columns) };
        Some(results.saturating_add(copy(0, rows, columns)? + copy(1, columns, rows)?))
    }

    fn apply(&self, sum: &Sum<'_>, arrays: &mut Arrays) -> Staged {
        let (assignment, mut copies) = (sum.assignment, Vec::new());
        let loads = [0, 1].map(|side| {
            self.loads[side].cloned().unwrap_or_else(|| {
                let (cell, copy) = self.copy(sum, side, arrays);
                copies.push(copy);
                cell
            })
        });
        let (order, dtype) = (self.roles.in_order(), assignment.dtype(sum.total));
        let (target, epilogue) = match self.store {
            Some(target) => (target.clone(), None),
            None => {
                let kept = order[..3].concat();
                let cell = temporary(assignment, &kept, dtype, "dot", arrays);
                let epilogue = assignment.epilogue(|composer, counters, _| {
                    let stored = composer.add(Node::Load(moved(&cell, &kept, counters)), dtype);
                    composer.convert(stored, dtype.accumulator())
                });
                (cell, Some(epilogue))
            }
        };
        Staged { copies, product: bare_product(sum, loads, target).reordered(&order.concat()), epilogue }
    }

    /// A factor's cell in a temporary, and what fills that. The role that is contiguous in its source stays so.
    fn copy(&self, sum: &Sum<'_>, side: usize, arrays: &mut Arrays) -> (Access, Assignment) {
        let (Roles { batch, sides, terms, .. }, assignment) = (&self.roles, sum.assignment);
        let step = |loops: &[LoopId]| loops.iter().map(|&id| arrays.stride(sum.sources[side], id).unsigned_abs()).min();
        let [outer, inner] =
            if step(terms) < step(&sides[side]) { [&sides[side], terms] } else { [terms, &sides[side]] };
        let loops = [&batch[..], outer, inner].concat();
        let cell = temporary(assignment, &loops, sum.dtype, "copy", arrays);

        let (mut composer, mut counters) = (Composer::default(), vec![Index::default(); assignment.loops.len()]);
        loops.iter().for_each(|&id| counters[id.0] = composer.counter(assignment.extent(id), LoopKind::Independent));
        let factor = sum.factors[side];
        let value = composer.import(assignment, assignment.needed([factor]), &counters, Composer::add).node(factor);
        let value = composer.convert(value, sum.dtype);
        composer.write(moved(&cell, &loops, &counters), value);
        (cell, composer.finish())
    }
}

/// Over the sum's own loops, the product of two loads, and nothing else.
fn bare_product(sum: &Sum<'_>, loads: [Access; 2], target: Access) -> Assignment {
    let (mut composer, wide) = (Composer::over(sum.assignment.loops.clone()), sum.dtype.accumulator());
    let [left, right] = loads.map(|load| {
        let factor = composer.add(Node::Load(load), sum.dtype);
        composer.convert(factor, wide)
    });
    let (initial, term) = (composer.constant(Scalar::zero(wide)), composer.binary(Binary::Mul, left, right));
    let update = Update::Fold(Binary::Add, term);
    let exact = composer.add_accumulator(Accumulator { initial, update, ..sum.assignment.accumulators[0] });
    let total = composer.convert(exact, sum.assignment.dtype(sum.total));
    composer.write(target, total);
    composer.finish()
}

/// The cell of a new array, which has an axis for each of some loops. Profiles know it by its `name`.
fn temporary(
    assignment: &Assignment,
    loops: &[LoopId],
    dtype: DType,
    name: &'static str,
    arrays: &mut Arrays,
) -> Access {
    let shape: Shape = loops.iter().map(|&id| assignment.extent(id)).collect();
    let array = arrays.declare(ArrayType::new(dtype, shape), Origin::Temporary);
    arrays[array].lineage.0 = name.into();
    Access::new(array, loops.iter().map(|&id| Index::from(id)).collect())
}

/// Such a cell, where its loops take the values `counters`.
fn moved(cell: &Access, loops: &[LoopId], counters: &[Index]) -> Access {
    Access::new(cell.array, loops.iter().map(|id| counters[id.0].clone()).collect())
}
