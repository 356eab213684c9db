//! Triangular solves. The right-hand sides are as independent as the batch is, and each is written out whole.

use einloom_graph::{Binary, Triangle};

use super::{less_product, positions};
use crate::lower::Lowering;
use crate::{Access, ArrayId, Composer, Index, LoopKind, NodeId};

impl Lowering {
    pub(super) fn substitute(
        &mut self,
        [a, b]: [ArrayId; 2],
        triangle: Triangle,
        unit_diagonal: bool,
        result: ArrayId,
    ) {
        let ((batch, [n, sides]), dtype) = (self.batch_and_matrix(b), self.working_dtype(a));
        let mut composer = Composer::default();
        let batch = composer.counters(batch, LoopKind::Independent);
        let side = composer.counter(sides, LoopKind::Independent);
        let solution = self.across_batch(self.ty(result).clone(), batch.len(), result);

        let cell = |i: &Index, j: &Index| Vec::from_iter(batch.iter().chain([i, j]).cloned());
        let load = |composer: &mut Composer, array, i: &Index, j: &Index| {
            let element = self.load(composer, array, &cell(i, j));
            composer.convert(element, dtype)
        };
        let mut rows = Vec::from_iter(positions(0..n));
        if triangle == Triangle::Upper {
            rows.reverse();
        }
        let mut unknowns: Vec<NodeId> = Vec::new();
        for i in &rows {
            let mut unknown = load(&mut composer, b, i, &side);
            for (j, &known) in rows.iter().zip(&unknowns) {
                let coefficient = load(&mut composer, a, i, j);
                unknown = less_product(&mut composer, [unknown, coefficient, known]);
            }
            if !unit_diagonal {
                let diagonal = load(&mut composer, a, i, i);
                unknown = composer.binary(Binary::Div, unknown, diagonal);
            }
            unknowns.push(unknown);
            let rounded = composer.convert(unknown, self.ty(result).dtype);
            composer.write(Access::new(solution, cell(i, &side)), rounded);
        }
        self.push(composer.finish());
        self.convert(solution, result);
    }
}
