//! The guard around a short cut that is right only on some data. A check says where its result is in *doubt*, the
//! plain form runs only then, and each cell takes one or the other.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Unary};

use super::Lowering;
use crate::assignment::Composer;
use crate::{Access, ArrayId, Index, LoopKind, Node, NodeId, Statement, Update};

impl Lowering {
    /// A doubt, which is an `i32` of one or zero, for each cell of `shape`: whether `test` holds at any point of `over`.
    pub(super) fn doubt(
        &mut self,
        shape: &[usize],
        over: &[usize],
        test: impl FnOnce(&Lowering, &mut Composer, &[Index]) -> NodeId,
    ) -> ArrayId {
        let mut composer = Composer::default();
        let cell = composer.counters(shape, LoopKind::Independent);
        let point = [cell.clone(), composer.counters(over, LoopKind::Reduction)].concat();
        let holds = test(self, &mut composer, &point);
        let (none, term) = (composer.constant(Scalar::new(0)), composer.convert(holds, DType::I32));
        let any = composer.accumulate(none, Update::Fold(Binary::Or, term));
        let doubt = self.evidence(DType::I32, shape);
        self.finish(composer, &[doubt], cell, vec![any]);
        doubt
    }

    /// Whether an array has an infinity or a NaN, for each cell of its first `kept` axes.
    pub(super) fn doubt_unless_finite(&mut self, array: ArrayId, kept: usize) -> ArrayId {
        let shape = self.ty(array).shape.clone();
        self.doubt(&shape[..kept], &shape[kept..], |this, composer, point| {
            let value = this.load(composer, array, point);
            let size = composer.unary(Unary::Abs, value);
            composer.fails(Comparison::Lt, size, f64::INFINITY)
        })
    }

    /// Whether any cell is in doubt.
    pub(super) fn any_doubt(&mut self, doubt: ArrayId) -> ArrayId {
        let shape = self.ty(doubt).shape.clone();
        self.doubt(&[], &shape, |this, composer, point| this.is_in_doubt(composer, doubt, point))
    }

    /// An array that a check fills.
    pub(super) fn evidence(&mut self, dtype: DType, shape: impl Into<Shape>) -> ArrayId {
        let array = self.temporary(ArrayType::new(dtype, shape.into()));
        let declaration = &mut self.routine.arrays[array];
        (declaration.pinned, declaration.lineage.0) = (true, "guard".into());
        array
    }

    /// Adds the assignments of `plain`, to run only where there is doubt. Its axes are the first of each of their targets.
    pub(super) fn in_case_of(&mut self, doubt: ArrayId, plain: impl FnOnce(&mut Lowering)) {
        self.switched(doubt, |flag| flag - 1, plain);
    }

    /// Adds the assignments of a short cut, to run only where there is no doubt.
    pub(super) fn unless<T>(&mut self, doubt: Option<ArrayId>, fast: impl FnOnce(&mut Lowering) -> T) -> T {
        match doubt {
            Some(doubt) => self.switched(doubt, |flag| -flag, fast),
            None => fast(self),
        }
    }

    fn switched<T>(&mut self, doubt: ArrayId, guard: fn(Index) -> Index, lower: impl FnOnce(&mut Lowering) -> T) -> T {
        let (start, rank) = (self.routine.statements.len(), self.ty(doubt).shape.rank());
        let lowered = lower(self);
        for statement in &mut self.routine.statements[start..] {
            let Statement::Compute(assignment) = statement else { unreachable!("either form is only assignments") };
            let mut composer = Composer::over(assignment.loops.clone());
            let cell = Access::new(doubt, assignment.writes[0].target.indices[..rank].to_vec());
            let flag = composer.add(Node::Load(cell), DType::I32);
            composer.guard(guard(composer.clamped(flag, 1)));
            composer.import_all(assignment, &assignment.counters(), Composer::add);
            *assignment = composer.finish();
        }
        lowered
    }

    /// Whether there is doubt at a cell, whose first indices are the doubt's.
    pub(super) fn is_in_doubt(&self, composer: &mut Composer, doubt: ArrayId, cell: &[Index]) -> NodeId {
        let flag = self.load(composer, doubt, &cell[..self.ty(doubt).shape.rank()]);
        composer.fails(Comparison::Eq, flag, 0.0)
    }

    /// Gives `result` the cells of `fast`, but where there is doubt, those that `plain` computes into an array like it.
    pub(super) fn guarded(
        &mut self,
        result: ArrayId,
        fast: ArrayId,
        doubt: ArrayId,
        plain: impl FnOnce(&mut Lowering, ArrayId),
    ) {
        let exact = self.like(result);
        self.in_case_of(doubt, |this| plain(this, exact));
        self.map(result, |this, composer, cell| {
            let in_doubt = this.is_in_doubt(composer, doubt, cell);
            let [exact, fast] = [exact, fast].map(|array| this.load(composer, array, cell));
            composer.select(in_doubt, exact, fast)
        });
    }

    /// A temporary for another way to the values of `result`.
    pub(super) fn like(&mut self, result: ArrayId) -> ArrayId {
        let array = self.temporary(self.ty(result).clone());
        self.routine.arrays[array].lineage = self.routine.arrays[result].lineage.clone();
        array
    }
}
