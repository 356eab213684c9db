//! Copies an expression under a change of loop variables. Inlining, splitting, unrolling and reordering are all this.

use einloom_core::{DType, Shape};

use super::{
    Access, Accumulator, Assignment, Composer, Index, Loop, LoopId, LoopKind, LoopSet, Mask, Node, NodeId, Role,
    Shortcut, Update, Variable,
};

/// Where the loops and nodes of one assignment went in another.
pub struct Renaming<'a> {
    counters: &'a [Index],
    nodes: Vec<Option<NodeId>>,
}

impl Renaming<'_> {
    /// Where a node went.
    pub fn node(&self, id: NodeId) -> NodeId {
        self.nodes[id.0].expect("a node is copied before its readers")
    }

    /// An index in the terms of the assignment being built.
    pub fn index(&self, index: &Index, into: &Composer) -> Index {
        index.substitute(|variable| match variable {
            Variable::Loop(id) => self.counters[id.0].clone(),
            Variable::Loaded { node, limit } => into.clamped(self.node(node), limit),
        })
    }

    /// Likewise an access.
    pub fn access(&self, access: &Access, into: &Composer) -> Access {
        let rename = |indices: &[Index]| indices.iter().map(|index| self.index(index, into)).collect();
        Access { array: access.array, indices: rename(&access.indices), guards: rename(&access.guards) }
    }

    /// Likewise an accumulator.
    pub fn accumulator(&self, accumulator: Accumulator) -> Accumulator {
        let update = match accumulator.update {
            Update::Fold(function, term) => Update::Fold(function, self.node(term)),
            Update::Step(next) => Update::Step(self.node(next)),
        };
        Accumulator { initial: self.node(accumulator.initial), update, ..accumulator }
    }

    fn shortcut(&self, shortcut: &Shortcut, into: &Composer) -> Shortcut {
        Shortcut { guard: self.index(&shortcut.guard, into), ..*shortcut }
    }

    fn rename(&self, node: &Node, into: &Composer) -> Node {
        match *node {
            Node::Load(ref access) => Node::Load(self.access(access, into)),
            Node::Position(ref index) => Node::Position(self.index(index, into)),
            Node::Holds(ref index) => Node::Holds(self.index(index, into)),
            Node::Unary(function, x) => Node::Unary(function, self.node(x)),
            Node::Binary(function, x, y) => Node::Binary(function, self.node(x), self.node(y)),
            Node::AddProducts(kind, x, y, sum) => Node::AddProducts(kind, self.node(x), self.node(y), self.node(sum)),
            Node::Compare(comparison, x, y) => Node::Compare(comparison, self.node(x), self.node(y)),
            Node::Select(condition, x, y) => Node::Select(self.node(condition), self.node(x), self.node(y)),
            Node::Convert(x) => Node::Convert(self.node(x)),
            Node::Bitcast(x) => Node::Bitcast(self.node(x)),
            Node::Constant(_) | Node::Running(_) | Node::Reduced(_) => node.clone(),
        }
    }
}

impl Composer {
    /// Copies `nodes` of `source`, whose loops take the values `counters`. Each renamed node is added by `add`.
    pub fn import<'a>(
        &mut self,
        source: &Assignment,
        nodes: impl IntoIterator<Item = NodeId>,
        counters: &'a [Index],
        mut add: impl FnMut(&mut Composer, Node, DType) -> NodeId,
    ) -> Renaming<'a> {
        let mut renaming = Renaming { counters, nodes: vec![None; source.nodes.len()] };
        for id in nodes {
            let node = renaming.rename(source.node(id), self);
            renaming.nodes[id.0] = Some(add(self, node, source.dtype(id)));
        }
        renaming
    }

    /// Copies the guards, nodes and accumulators of `source`, but not its stores. Only one side may reduce.
    pub fn import_body<'a>(
        &mut self,
        source: &Assignment,
        counters: &'a [Index],
        add: impl FnMut(&mut Composer, Node, DType) -> NodeId,
    ) -> Renaming<'a> {
        let renaming = self.import(source, (0..source.nodes.len()).map(NodeId), counters, add);
        source.guards.iter().for_each(|guard| self.guard(renaming.index(guard, self)));
        source.shortcuts.iter().for_each(|shortcut| self.shortcut(renaming.shortcut(shortcut, self)));
        let accumulators = source.accumulators.iter().map(|&accumulator| renaming.accumulator(accumulator));
        self.assignment.accumulators.extend(accumulators);
        renaming
    }

    /// Copies all of `source`.
    pub fn import_all(
        &mut self,
        source: &Assignment,
        counters: &[Index],
        add: impl FnMut(&mut Composer, Node, DType) -> NodeId,
    ) {
        let renaming = self.import_body(source, counters, add);
        self.import_writes(source, &renaming);
    }

    /// Copies the stores of `source`, whose nodes have been copied.
    pub fn import_writes(&mut self, source: &Assignment, renaming: &Renaming) {
        for write in &source.writes {
            self.write(renaming.access(&write.target, self), renaming.node(write.value));
        }
    }
}

impl Assignment {
    /// Each loop's own counter: the change of variables that changes nothing.
    pub fn counters(&self) -> Vec<Index> {
        (0..self.loops.len()).map(|position| LoopId(position).into()).collect()
    }

    /// The same work over other `loops`, in which the old ones take the values `counters`.
    pub fn reindexed(&self, loops: Vec<Loop>, counters: &[Index]) -> Assignment {
        let mut composer = Composer::over(loops);
        composer.import_all(self, counters, Composer::add);
        composer.finish()
    }

    /// The same work with each access changed by `change`.
    pub fn map_accesses(&mut self, mut change: impl FnMut(&mut Access)) {
        let loads = self
            .nodes
            .iter_mut()
            .filter_map(|(node, _)| if let Node::Load(access) = node { Some(access) } else { None });
        loads.chain(self.writes.iter_mut().map(|write| &mut write.target)).for_each(&mut change);
    }

    /// Splits a loop into a serial one over runs of `step`, and right after it, one within a run that keeps the role.
    pub fn split(&self, id: LoopId, step: usize) -> Assignment {
        let whole = self.loops[id.0];
        let (mut loops, inner) = (self.loops.clone(), LoopId(id.0 + 1));
        loops[id.0] = Loop { extent: whole.extent.div_ceil(step), role: Role::Serial, ..whole };
        loops.insert(inner.0, Loop { extent: step, ..whole });
        let mut counters: Vec<Index> =
            (0..loops.len()).map(LoopId).filter(|&new| new != inner).map(Index::from).collect();
        counters[id.0] = Index::from(id) * step as i64 + inner;
        let mut composer = Composer::over(loops);
        composer.guard(-counters[id.0].clone() + (whole.extent as i64 - 1));
        composer.import_all(self, &counters, Composer::add);
        composer.finish()
    }

    /// The same work with its loops in this order. Loops that are left out stay at zero.
    pub fn reordered(&self, order: &[LoopId]) -> Assignment {
        let mut counters = vec![Index::default(); self.loops.len()];
        order.iter().enumerate().for_each(|(position, id)| counters[id.0] = LoopId(position).into());
        self.reindexed(order.iter().map(|id| self.loops[id.0]).collect(), &counters)
    }

    /// Writes the reduction loops out as one expression. They have no guards or stores of their own.
    pub(crate) fn with_reduction_unrolled(&self) -> Assignment {
        let reduced = self.loops_of(LoopKind::Reduction);
        let mut composer = Composer::default();
        let mut counters: Vec<Index> = (self.all_loops().iter())
            .map(|id| composer.counter(if reduced.contains(id) { 1 } else { self.extent(id) }, self.loops[id.0].kind))
            .collect();
        let with = |state: Vec<NodeId>| {
            move |composer: &mut Composer, node: Node, dtype: DType| match node {
                Node::Running(accumulator) | Node::Reduced(accumulator) => state[accumulator],
                node => composer.add(node, dtype),
            }
        };

        let initial = self.accumulators.iter().map(|accumulator| accumulator.initial);
        let start = composer.import(self, self.needed(initial.clone()), &counters, Composer::add);
        let mut state: Vec<NodeId> = initial.map(|node| start.node(node)).collect();
        let body = self.needed(self.accumulators.iter().map(|accumulator| accumulator.update.node()));
        for point in reduced.iter().map(|id| self.extent(id)).collect::<Shape>().indices() {
            reduced.iter().zip(point).for_each(|(id, value)| counters[id.0] = (value as i64).into());
            let step = composer.import(self, body.iter().copied(), &counters, with(state.clone()));
            for (value, accumulator) in state.iter_mut().zip(&self.accumulators) {
                *value = match accumulator.update {
                    Update::Fold(function, term) => composer.binary(function, *value, step.node(term)),
                    Update::Step(next) => step.node(next),
                };
            }
        }
        let guards = self.guards.iter().filter(|guard| !guard.loops().meets(reduced));
        let stored = self.writes.iter().flat_map(|write| write.operands());
        let epilogue = self.needed(stored.chain(guards.clone().flat_map(Index::loaded)));
        let end = composer.import(self, epilogue, &counters, with(state));
        guards.for_each(|guard| composer.guard(end.index(guard, &composer)));
        composer.import_writes(self, &end);
        composer.finish()
    }

    /// Starts an assignment over only `kept` of these loops, with the guards that mention no other. Also gives the
    /// values that the old loops take there.
    pub fn restricted_to(&self, kept: &[LoopId]) -> (Composer, Vec<Index>) {
        let mut composer =
            Composer::over(kept.iter().map(|id| Loop { role: Role::Serial, ..self.loops[id.0] }).collect());
        let mut counters = vec![Index::default(); self.loops.len()];
        kept.iter().enumerate().for_each(|(position, id)| counters[id.0] = LoopId(position).into());
        let kept: LoopSet = kept.iter().copied().collect();
        let guards: Vec<&Index> = self.guards.iter().filter(|guard| (guard.loops() - kept).is_empty()).collect();
        let loaded = self.needed(guards.iter().flat_map(|guard| guard.loaded()));
        let renaming = composer.import(self, loaded, &counters, Composer::add);
        guards.iter().for_each(|guard| composer.guard(renaming.index(guard, &composer)));
        (composer, counters)
    }

    /// The stores after the reduction, on their own. `reduced` stands in for an accumulator's final value, given the values
    /// that the old loops take.
    pub fn epilogue(&self, reduced: impl Fn(&mut Composer, &[Index], usize) -> NodeId) -> Assignment {
        let kept = Vec::from_iter((self.all_loops() - self.loops_of(LoopKind::Reduction)).iter());
        let ((mut composer, counters), mut stores) = (self.restricted_to(&kept), self.clone());
        stores.writes.retain(|write| !self.is_inner(write));
        let needed = self.needed(stores.writes.iter().flat_map(|write| write.operands()));
        let renaming = composer.import(self, needed, &counters, |composer, node, dtype| match node {
            Node::Reduced(accumulator) => reduced(composer, &counters, accumulator),
            node => composer.add(node, dtype),
        });
        composer.import_writes(&stores, &renaming);
        composer.finish()
    }

    /// Gives `copy`, which stores an operand for each point of the loops in `order`, leave to skip the cells that this
    /// assignment's shortcuts leave unused.
    pub fn pass_shortcuts_to(&self, copy: &mut Composer, order: &[LoopId]) {
        let cell: Vec<Index> = order.iter().map(|&id| id.into()).collect();
        let unused = self.shortcuts.iter().filter(|each| each.obligatory || each.cuts == LoopKind::Independent);
        for mask in unused.filter_map(|each| Mask::of(&each.guard, self)?.image(&cell, &self.loops)) {
            let guard = mask.guard(copy);
            copy.shortcut(Shortcut { guard, cuts: LoopKind::Independent, obligatory: false });
        }
    }

    /// Drops the nodes that nothing reads.
    pub(super) fn pruned(self) -> Assignment {
        let needed = self.needed(self.roots());
        if needed.len() == self.nodes.len() {
            return self;
        }
        let (mut composer, counters) = (Composer::over(self.loops.clone()), self.counters());
        let renaming = composer.import(&self, needed, &counters, Composer::push);
        composer.assignment.guards = self.guards.iter().map(|guard| renaming.index(guard, &composer)).collect();
        composer.assignment.accumulators = self.accumulators.iter().map(|&each| renaming.accumulator(each)).collect();
        composer.assignment.shortcuts = self.shortcuts.iter().map(|each| renaming.shortcut(each, &composer)).collect();
        composer.import_writes(&self, &renaming);
        composer.assignment
    }
}

impl Composer {
    /// Adds a node that is known to be new and as simple as it gets.
    fn push(&mut self, node: Node, dtype: DType) -> NodeId {
        self.assignment.nodes.push((node, dtype));
        NodeId(self.assignment.nodes.len() - 1)
    }
}
