//! Large matrix products, which a vendor's library computes faster than generated code does.

use einloom_core::{ArrayType, DType, Shape};
use einloom_loops::{
    Access, ArrayId, Arrays, Assignment, Contraction, Index, Kernel, LoopId, LoopKind, LoopSet, Node, NodeId, Origin,
    Write,
};

use super::Limits;
use crate::placement::nest::flattened;

/// With fewer multiplications than this, or a shorter side, a fused epilogue is worth more than a library's speed.
const MIN_PRODUCTS: usize = 1 << 26;
const MIN_SIDE: usize = 64;

/// A kernel that is nothing but a batch of matrix products, each summed in the accumulator of its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The dtype of both factors and of the result: a float.
    pub dtype: DType,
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

    /// `argument` gives an array's position and length.
    fn of_nest(nest: &Assignment, argument: &dyn Fn(ArrayId) -> Option<(usize, usize)>) -> Option<Product> {
        let ([write], (contraction, sum)) = (&nest.writes[..], rounded_sum(nest)?) else { return None };
        let initial = nest.node(nest.accumulators[0].initial);
        let is_bare = write.value == sum && matches!(initial, Node::Constant(zero) if zero.bits() == 0);
        let only = |loops: LoopSet| (loops.iter().count() <= 1).then(|| loops.iter().next());
        let [batch, first, second, terms] =
            [contraction.batch(nest), contraction.sides[0], contraction.sides[1], contraction.reduced].map(only);
        let (batch, terms, mut sides, mut factors) = (batch?, terms?, [first?, second?], contraction.loads(nest));
        if write.target.indices[0].coefficient(sides[0]?) == 1 {
            sides.reverse();
            factors.reverse();
        }
        let extent = |id: Option<LoopId>| id.map_or(1, |id| nest.extent(id));
        let matrices = |access: &Access, loops: [Option<LoopId>; 3]| {
            let ((argument, len), position) = (argument(access.array)?, &access.indices[0]);
            let [between, down, across] =
                loops.map(|id| usize::try_from(id.map_or(0, |id| position.coefficient(id))).ok());
            let (strides, [_, rows, columns]) = ([between?, down?, across?], loops.map(extent));
            let is_dense = strides[2] == 1 && strides[1] >= columns || strides[1] == 1 && strides[2] >= rows;
            let is_plain = position.loaded().next().is_none() && position.escapes(len, &nest.loops).next().is_none();
            (is_dense && is_plain && access.guards.is_empty()).then_some(Matrices {
                argument,
                offset: position.offset as usize,
                strides,
            })
        };
        let product = Product {
            dtype: nest.dtype(sum),
            batch: extent(batch),
            rows: extent(sides[0]),
            columns: extent(sides[1]),
            terms: extent(terms),
            left: matrices(factors[0], [batch, sides[0], terms])?,
            right: matrices(factors[1], [batch, terms, sides[1]])?,
            result: matrices(&write.target, [batch, sides[0], sides[1]]).filter(|result| result.strides[2] == 1)?,
        };
        is_bare.then_some(product)
    }
}

/// A large contraction of plain floats, and the node that holds its sum in their dtype, through which alone that is read.
fn rounded_sum(assignment: &Assignment) -> Option<(Contraction, NodeId)> {
    let is_large = assignment.points(assignment.all_loops()) >= MIN_PRODUCTS;
    let is_plain = assignment.guards.is_empty() && assignment.loops_of(LoopKind::Ordered).is_empty();
    let contraction = (is_large && is_plain).then(|| Contraction::of(assignment))??;
    let [left, right] = contraction.factors.map(|factor| match *assignment.node(factor) {
        Node::Convert(loaded) => loaded,
        _ => factor,
    });
    let dtype = assignment.dtype(left);
    let is_loaded = |factor| matches!(assignment.node(factor), Node::Load(_)) && assignment.dtype(factor) == dtype;
    let is_wide = contraction.sides.iter().all(|&side| assignment.points(side) >= MIN_SIDE);
    let find =
        |node: Node, dtype: DType| assignment.nodes.iter().position(|each| *each == (node.clone(), dtype)).map(NodeId);
    let exact = find(Node::Reduced(0), dtype.accumulator())?;
    let readers = assignment.nodes.iter().flat_map(|(node, _)| node.operands()).chain(assignment.roots());
    let sum = match dtype == dtype.accumulator() {
        true => exact,
        false => find(Node::Convert(exact), dtype).filter(|_| readers.filter(|&node| node == exact).count() == 1)?,
    };
    (dtype.is_float() && is_wide && is_loaded(left) && is_loaded(right)).then_some((contraction, sum))
}

/// Whether a library will take this assignment, so that nothing should be fused with it.
pub(super) fn is_for_library(assignment: &Assignment, arrays: &Arrays, limits: &Limits) -> bool {
    let argument = |array: ArrayId| Some((array.0, arrays[array].len()));
    limits.has_library
        && rounded_sum(assignment).is_some()
        && Product::of_nest(&flattened(assignment.clone(), arrays), &argument).is_some()
}

/// A product that a library will take, and then its epilogue.
pub(super) fn without_epilogue(
    assignment: &Assignment,
    arrays: &mut Arrays,
    limits: &Limits,
) -> Option<[Assignment; 2]> {
    let (contraction, sum) = rounded_sum(assignment).filter(|_| limits.has_library)?;
    let mut sides = contraction.sides;
    sides.sort_by_key(|side| side.iter().next_back());
    let kept = Vec::from_iter([contraction.batch(assignment), sides[0], sides[1]].into_iter().flat_map(LoopSet::iter));
    let shape: Shape = kept.iter().map(|&id| assignment.extent(id)).collect();
    let array = arrays.declare(ArrayType::new(assignment.dtype(sum), shape), Origin::Temporary);
    arrays[array].lineage.0 = "dot".into();
    let cell = Access::new(array, kept.iter().map(|&id| Index::from(id)).collect());

    let bare = Assignment { writes: vec![Write { target: cell, value: sum }], ..assignment.clone() };
    let bare = bare.reordered(&Vec::from_iter(kept.iter().copied().chain(contraction.reduced.iter())));
    let epilogue = assignment.epilogue(|composer, counters, _| {
        let cell = Access::new(array, kept.iter().map(|id| counters[id.0].clone()).collect());
        let stored = composer.add(Node::Load(cell), assignment.dtype(sum));
        composer.convert(stored, assignment.dtype(sum).accumulator())
    });
    is_for_library(&bare, arrays, limits).then_some([bare, epilogue])
}
