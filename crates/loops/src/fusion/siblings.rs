//! Merges reductions that run over the same loops and load the same cells, so that those are read once.

use rustc_hash::FxHashMap;

use super::inline::MAX_NODES;
use crate::assignment::Composer;
use crate::assignment::Contraction;
use crate::routine::{Effects, writer_counts};
use crate::{Access, Assignment, Loop, LoopKind, Node, Routine, Statement};

/// More accumulators than this, each in several registers, would spill.
const MAX_ACCUMULATORS: usize = 4;

pub(super) fn merge_siblings(routine: &mut Routine) {
    let writers = writer_counts(&routine.arrays, &routine.statements);
    let mut placed: Vec<Option<Statement<Assignment, Routine>>> = Vec::new();
    // Positions in `placed`: of each array's writer, and of the latest reduction that makes a load.
    let (mut writer, mut read) = (routine.arrays.table(None), routine.arrays.table(false));
    let mut latest: FxHashMap<(Vec<Loop>, Access), usize> = FxHashMap::default();
    for mut statement in std::mem::take(&mut routine.statements) {
        let mut position = placed.len();
        if let Statement::Compute(later) = &statement
            && is_plain_fold(later)
            && later.accesses().all(|access| writers[access.array] <= 1)
        {
            let streams = later.loads().filter(|(_, load)| load.loops() == later.all_loops());
            let streams: Vec<_> = streams.map(|(_, load)| (later.loops.clone(), load.clone())).collect();
            if let Some(at) = streams.iter().filter_map(|stream| latest.get(stream).copied()).max()
                && let Some(Statement::Compute(earlier)) = &placed[at]
            {
                let ready =
                    |assignment: &Assignment| assignment.reads().into_iter().all(|array| writer[array] < Some(at));
                let unread = |assignment: &Assignment| assignment.writes().into_iter().all(|array| !read[array]);
                let needs_earlier = later.reads().into_iter().any(|array| writer[array] == Some(at));
                let (hoistable, delayable) =
                    (ready(later) && unread(later), ready(earlier) && unread(earlier) && !needs_earlier);
                let possible = (hoistable || delayable) && routine.processor.reaches([earlier, later]);
                if let Some(both) = possible.then(|| merged(earlier, later)).flatten() {
                    (placed[at], statement) = (None, Statement::Compute(both));
                    position = if hoistable { at } else { position };
                }
            }
            latest.extend(streams.into_iter().map(|stream| (stream, position)));
        }
        statement.reads().into_iter().for_each(|array| read[array] = true);
        statement.writes().into_iter().for_each(|array| writer[array] = Some(position));
        placed.resize_with(placed.len().max(position + 1), || None);
        placed[position] = Some(statement);
    }
    routine.statements = placed.into_iter().flatten().collect();
}

fn is_plain_fold(assignment: &Assignment) -> bool {
    let unguarded = assignment.guards.is_empty() && assignment.loops_of(LoopKind::Ordered).is_empty();
    let folds = !assignment.accumulators.is_empty() && assignment.reassociates();
    unguarded && folds && Contraction::of(assignment).is_none()
}

/// Both, in one sweep of their loops.
fn merged(earlier: &Assignment, later: &Assignment) -> Option<Assignment> {
    let (before, counters) = (earlier.accumulators.len(), earlier.counters());
    let small =
        before + later.accumulators.len() <= MAX_ACCUMULATORS && earlier.nodes.len() + later.nodes.len() <= MAX_NODES;
    (small && earlier.lane_bytes() == later.lane_bytes()).then(|| {
        let mut composer = Composer::over(earlier.loops.clone());
        composer.import_all(earlier, &counters, Composer::add);
        composer.import_all(later, &counters, |composer, node, dtype| match node {
            Node::Reduced(accumulator) => composer.add(Node::Reduced(before + accumulator), dtype),
            node => composer.add(node, dtype),
        });
        composer.finish()
    })
}
