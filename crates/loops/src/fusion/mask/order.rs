//! Moves the computing of run-time bounds as early as it can go, so that what is written before a mask, as the scores
//! and the keys of attention often are, can skip by it too.

use crate::assignment::Mask;
use crate::routine::{Effects, writer_counts};
use crate::{Node, Routine, Statement};

pub(super) fn bounds_first(routine: &mut Routine) {
    let writers = writer_counts(&routine.arrays, &routine.statements);
    let (mut urgent, mut moves) = (routine.arrays.table(false), vec![false; routine.statements.len()]);
    for (statement, moves) in routine.statements.iter().zip(&mut moves).rev() {
        let Statement::Compute(assignment) = statement else { continue };
        *moves = assignment.writes.iter().all(|write| !assignment.dtype(write.value).is_float())
            && assignment.targets().any(|target| urgent[target.array])
            && assignment.targets().all(|target| writers[target.array] == 1);
        for (node, _) in &assignment.nodes {
            match node {
                Node::Load(access) => urgent[access.array] |= *moves,
                Node::Holds(test) => {
                    let bounds = Mask::of(test, assignment).into_iter().flat_map(|mask| mask.bounds);
                    bounds.for_each(|bound| urgent[bound.cell.array] = true);
                }
                _ => {}
            }
        }
    }
    // A statement that moves takes the rank of the last that it waits for, and the sort is stable.
    let (mut ready, mut ranked) = (routine.arrays.table(0), Vec::with_capacity(moves.len()));
    for ((statement, moves), own) in routine.statements.drain(..).zip(moves).zip(1..) {
        let rank: usize =
            if moves { statement.reads().into_iter().map(|array| ready[array]).fold(0, Ord::max) } else { own };
        statement.writes().into_iter().for_each(|array| ready[array] = rank);
        ranked.push((rank, statement));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    routine.statements.extend(ranked.into_iter().map(|(_, statement)| statement));
}
