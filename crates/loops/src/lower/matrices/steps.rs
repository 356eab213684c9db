//! An algorithm on small matrices, as steps that each define a table for every matrix of the batch.
//!
//! A short algorithm is written out as one assignment, in which a table's cells are nodes. That code grows with the cube
//! of the size, so in a longer one each step is an assignment with loops, and its table is stored.

use std::ops::{Deref, DerefMut};

use einloom_core::{ArrayType, DType, Shape};

use crate::assignment::{Composer, linear};
use crate::lower::Lowering;
use crate::{Access, ArrayId, Index, LoopKind, Node, NodeId};

/// The most columns that are eliminated, times the cells of the matrix, in an algorithm that is written out.
const WRITTEN_OUT: usize = 6 * 6 * 6;

/// What a step defines: a scalar, a vector or a matrix.
pub(super) enum Table<const RANK: usize> {
    Stored(ArrayId, DType),
    Held([usize; RANK], Vec<NodeId>),
}

/// An assignment under construction, at one matrix of the batch.
pub(super) struct Point {
    composer: Composer,
    batch: Vec<Index>,
}

impl Point {
    fn new(batch: &[usize]) -> Point {
        let mut composer = Composer::default();
        Point { batch: composer.counters(batch, LoopKind::Independent), composer }
    }

    pub fn at<const RANK: usize>(&mut self, table: &Table<RANK>, cell: [&Index; RANK]) -> NodeId {
        match table {
            &Table::Stored(array, dtype) => {
                self.composer.add(Node::Load(Access::new(array, self.indices(cell))), dtype)
            }
            Table::Held(extents, cells) => {
                let position = linear(&cell.map(Index::clone), extents).as_constant();
                cells[position.expect("written-out code has no loops over a matrix") as usize]
            }
        }
    }

    /// One of three values, as `index` is before, at or after `mark`.
    pub fn around(&mut self, index: &Index, mark: &Index, [before, at, after]: [NodeId; 3]) -> NodeId {
        let distance = index.clone() - mark.clone();
        let (is_before, is_after) = (self.holds([-distance.clone() - 1]), self.holds([distance - 1]));
        let otherwise = self.select(is_after, after, at);
        self.select(is_before, before, otherwise)
    }

    fn indices<const RANK: usize>(&self, cell: [&Index; RANK]) -> Vec<Index> {
        self.batch.iter().chain(cell).cloned().collect()
    }
}

impl Deref for Point {
    type Target = Composer;

    fn deref(&self) -> &Composer {
        &self.composer
    }
}

impl DerefMut for Point {
    fn deref_mut(&mut self) -> &mut Composer {
        &mut self.composer
    }
}

/// The steps so far.
pub(super) struct Steps<'a> {
    lowering: &'a mut Lowering,
    batch: Vec<usize>,
    /// The first result, after which profiles name the work.
    namesake: ArrayId,
    /// The one assignment, if the algorithm is written out.
    whole: Option<Point>,
    /// Each result, after the array that has its values.
    results: Vec<[ArrayId; 2]>,
}

impl<'a> Steps<'a> {
    /// Starts to factorise `operand`, whose matrices it gives in the working dtype.
    pub fn start(lowering: &'a mut Lowering, operand: ArrayId, namesake: ArrayId) -> (Steps<'a>, Table<2>) {
        let ((batch, [m, n]), dtype) = (lowering.batch_and_matrix(operand), lowering.working_dtype(operand));
        let (batch, whole) = (batch.to_vec(), (m.min(n) * m * n <= WRITTEN_OUT).then(|| Point::new(batch)));
        let mut steps = Steps { lowering, batch, namesake, whole, results: Vec::new() };
        let matrix = steps.define_with([m, n], |lowering, point, cell| {
            let cell = point.indices(cell);
            let element = lowering.load(point, operand, &cell);
            point.convert(element, dtype)
        });
        (steps, matrix)
    }

    /// The table that has `value` in each cell.
    pub fn define<const RANK: usize>(
        &mut self,
        extents: [usize; RANK],
        value: impl Fn(&mut Point, [&Index; RANK]) -> NodeId,
    ) -> Table<RANK> {
        self.define_with(extents, |_, point, cell| value(point, cell))
    }

    fn define_with<const RANK: usize>(
        &mut self,
        extents: [usize; RANK],
        value: impl Fn(&Lowering, &mut Point, [&Index; RANK]) -> NodeId,
    ) -> Table<RANK> {
        if let Some(point) = &mut self.whole {
            let values = cells(extents).into_iter().map(|cell| value(self.lowering, point, cell.each_ref()));
            return Table::Held(extents, values.collect());
        }
        let mut point = Point::new(&self.batch);
        let cell = extents.map(|extent| point.counter(extent, LoopKind::Independent));
        let value = value(self.lowering, &mut point, cell.each_ref());
        let dtype = point.dtype(value);
        let array = self.temporary(ArrayType::new(dtype, [&self.batch[..], &extents].concat()));
        point.composer.write(Access::new(array, point.indices(cell.each_ref())), value);
        self.lowering.push(point.composer.finish());
        Table::Stored(array, dtype)
    }

    /// Makes `result` a table, rounded to its dtype.
    pub fn give<const RANK: usize>(&mut self, table: Table<RANK>, result: ArrayId) {
        let array = match table {
            Table::Stored(array, _) => array,
            Table::Held(extents, values) => {
                let ty = self.lowering.ty(result).clone();
                let (dtype, array) = (ty.dtype, self.temporary(ty));
                let point = self.whole.as_mut().expect("a table is held by written-out code");
                for (cell, value) in cells(extents).iter().zip(values) {
                    let (target, value) = (point.indices(cell.each_ref()), point.convert(value, dtype));
                    point.write(Access::new(array, target), value);
                }
                array
            }
        };
        self.results.push([array, result]);
    }

    pub fn finish(self) {
        self.whole.into_iter().for_each(|point| self.lowering.push(point.composer.finish()));
        self.results.into_iter().for_each(|[array, result]| self.lowering.convert(array, result));
    }

    fn temporary(&mut self, ty: ArrayType) -> ArrayId {
        self.lowering.across_batch(ty, self.batch.len(), self.namesake)
    }
}

/// The cells of a table, in row-major order.
fn cells<const RANK: usize>(extents: [usize; RANK]) -> Vec<[Index; RANK]> {
    Shape::from(extents).indices().map(|cell| std::array::from_fn(|axis| Index::from(cell[axis] as i64))).collect()
}
