//! One pass over the keys: the folds that it carries, and what each turn does to them.

use einloom_core::{ArrayType, Scalar};
use einloom_graph::{Binary, Unary};
use einloom_loops::{
    Access, Accumulator, ArrayId, Arrays, Assignment, Composer, Effects, Index, Node, NodeId, Origin, Update,
};
use rustc_hash::FxHashSet;

use super::Job;
use super::online::{Online, shift_of};
use super::web::{Web, total_of};

pub(super) struct Sweep<'a> {
    pub web: &'a Web,
    /// The folds as they were given. Their guards and shortcuts tell which turns are needed.
    pub folds: Vec<Assignment>,
    /// The arrays that only a turn sees: a block of scores, and then some with a cell for each row.
    pub scratch: Vec<ArrayId>,
    carries: Vec<Carry>,
}

/// A fold whose total so far waits in its array from one turn to the next.
struct Carry {
    fold: Assignment,
    /// If it is a maximum that online sums follow: where a turn leaves its shift, and the factor that their totals then need.
    leads: Option<[Access; 2]>,
    /// If it is an online sum: where it finds that factor.
    decay: Option<Access>,
}

impl<'a> Sweep<'a> {
    pub fn new(web: &'a Web, arrays: &mut Arrays) -> Sweep<'a> {
        let scores = arrays.adopt(&arrays[web.scores()].clone());
        Sweep { web, folds: Vec::new(), scratch: vec![scores], carries: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.folds.is_empty()
    }

    /// Takes a fold unless it must wait for the `late` arrays, and gives what is left of it for after the sweep.
    pub fn take(&mut self, fold: &Assignment, late: &FxHashSet<ArrayId>, arrays: &mut Arrays) -> Option<Vec<Job>> {
        let (accumulator, target) = (fold.accumulators[0], &fold.writes[0].target);
        let mut left = Vec::new();
        if [fold.reads(), fold.writes()].concat().iter().all(|array| !late.contains(array)) {
            self.carries.push(Carry { fold: bare(fold, accumulator, target), leads: None, decay: None });
        } else {
            let online = Online::of(fold, self.web.keys, late)?;
            let (peak, [shift, decay]) = self.peak(fold, online.operands()[0], arrays);
            let early = total_of(fold, accumulator.initial, arrays);
            let fold = bare(&online.early(shift), accumulator, &early);
            self.carries.push(Carry { fold, leads: None, decay: Some(decay) });
            left = online.finished(&early, &peak, arrays);
        }
        self.folds.push(fold.clone());
        Some(left)
    }

    /// The greatest value of a node of `fold`, with its shift and its factor. The sweep is likely to find that already.
    fn peak(&mut self, fold: &Assignment, x: NodeId, arrays: &mut Arrays) -> (Access, [Access; 2]) {
        let mut source = Assignment { loops: fold.loops[..=self.web.keys.0].into(), ..fold.clone() };
        source.nodes.push((Node::Constant(Scalar::lowest(fold.dtype(x))), fold.dtype(x)));
        let (initial, update) = (NodeId(fold.nodes.len()), Update::Fold(Binary::Max, x));
        let own = bare(&source, Accumulator { initial, update, ..fold.accumulators[0] }, &total_of(&source, x, arrays));
        let is_same = |Carry { fold, .. }: &Carry| {
            let is_maximum = fold.accumulators[0].update == own.accumulators[0].update;
            is_maximum && fold.loops == own.loops && fold.nodes == own.nodes && fold.guards.is_empty()
        };
        let position = self.carries.iter().position(is_same).unwrap_or_else(|| {
            self.carries.push(Carry { fold: own.clone(), leads: None, decay: None });
            self.carries.len() - 1
        });
        let Carry { fold: peak, leads, .. } = &mut self.carries[position];
        let rows = &peak.writes[0].target;
        let leads = leads.get_or_insert_with(|| {
            [(); 2].map(|()| {
                let array = arrays.declare(ArrayType::scalar(fold.dtype(x)), Origin::Temporary);
                self.scratch.push(array);
                Access::new(array, rows.indices.clone())
            })
        });
        (rows.clone(), leads.clone())
    }

    /// What comes before the first turn. These take no notice of their loop over the keys.
    pub fn starts(&self) -> impl Iterator<Item = Assignment> {
        self.carries.iter().map(|Carry { fold, .. }| {
            let (mut start, dependencies) =
                (Assignment { accumulators: Vec::new(), ..fold.clone() }, fold.dependencies());
            start.guards.retain(|guard| !guard.loops_behind(&dependencies).contains(self.web.keys));
            start.writes[0].value = fold.accumulators[0].initial;
            start
        })
    }

    /// What a turn does, given that the loop over the keys spans only its block.
    pub fn steps(&self) -> Vec<Assignment> {
        let product = Assignment { shortcuts: Vec::new(), ..self.web.product.clone() };
        let mut steps = Vec::from_iter([product].into_iter().chain(self.carries.iter().map(Carry::step)));
        let scores = Access::new(self.scratch[0], self.web.axes().iter().map(Index::from).collect());
        for step in &mut steps {
            step.map_accesses(|access| {
                if access.array == self.web.scores() {
                    *access = scores.clone();
                }
            });
        }
        steps
    }
}

impl Carry {
    /// Folds a block's terms, and then joins them to the total.
    fn step(&self) -> Assignment {
        let Carry { fold, leads, decay } = self;
        let Update::Fold(function, term) = fold.accumulators[0].update else { unreachable!("a web has only folds") };
        let (mut composer, counters, dtype) = (Composer::over(fold.loops.clone()), fold.counters(), fold.dtype(term));
        let terms = Assignment { accumulators: Vec::new(), ..fold.clone() };
        let accumulator = composer.import_body(&terms, &counters, Composer::add).accumulator(fold.accumulators[0]);
        let initial = composer.constant(function.neutral(dtype).expect("a fold has a neutral element"));
        let block = composer.add_accumulator(Accumulator { initial, ..accumulator });

        let total = &fold.writes[0].target;
        let mut old = composer.add(Node::Load(total.clone()), dtype);
        if let Some(decay) = decay {
            let decay = composer.add(Node::Load(decay.clone()), dtype);
            old = composer.binary(Binary::Mul, old, decay);
        }
        let new = composer.binary(function, old, block);
        composer.write(total.clone(), new);
        if let Some([shift, decay]) = leads {
            let [old, new] = [old, new].map(|peak| shift_of(&mut composer, peak));
            let gap = composer.binary(Binary::Sub, old, new);
            let factor = composer.unary(Unary::Exp, gap);
            composer.write(shift.clone(), new);
            composer.write(decay.clone(), factor);
        }
        composer.finish()
    }
}

/// One fold over the loops of `source`, under its guards. Its nodes come in an order that follows from what they compute.
fn bare(source: &Assignment, accumulator: Accumulator, total: &Access) -> Assignment {
    fn visit(source: &Assignment, node: NodeId, order: &mut Vec<NodeId>) {
        if !order.contains(&node) {
            source.node(node).operands().into_iter().for_each(|operand| visit(source, operand, order));
            order.push(node);
        }
    }
    let (mut order, bounds) = (Vec::new(), source.guards.iter().flat_map(Index::loaded));
    let roots = [accumulator.initial, accumulator.update.node()].into_iter().chain(bounds);
    roots.for_each(|root| visit(source, root, &mut order));
    let (mut composer, counters) = (Composer::over(source.loops.clone()), source.counters());
    let renaming = composer.import(source, order, &counters, Composer::add);
    source.guards.iter().for_each(|guard| composer.guard(renaming.index(guard, &composer)));
    let value = composer.add_accumulator(renaming.accumulator(accumulator));
    composer.write(total.clone(), value);
    composer.finish()
}
