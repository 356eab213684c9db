//! Decides how each assignment runs: the order of its loops, which are vectors and which unrolled, how its targets are
//! laid out, and what is packed or summed in parts first. Every choice follows from shapes and the instruction set alone.

mod batches;
mod blocks;
mod contraction;
mod layout;
pub(crate) mod reduction;
mod vector;
mod weights;

pub(crate) use batches::tile_batched_loops;
pub(crate) use blocks::PANEL_REGISTERS;
use einloom_loops::{
    Access, ArrayId, Arrays, Assignment, Contraction, Origin, Routine, Statement, Table, writer_counts,
};
pub use vector::is_dense;

use crate::Target;
use crate::placement::hoist;
use crate::repeats::Schedules;

/// Half of the first-level cache that most processors have at least.
pub(crate) const NOMINAL_BLOCK_BYTES: usize = 16 << 10;

/// Schedules each assignment, in order, so that it sees the layouts that its producers chose.
pub(crate) fn schedule(routine: Routine, target: &Target) -> Routine {
    let known = Schedules::default();
    replace_assignments(routine, &|assignment, arrays, writers| {
        let open = |&array: &ArrayId| {
            writers[array] == 1 && arrays[array].origin == Origin::Temporary && !arrays[array].pinned
        };
        let free = assignment.targets().map(|target| target.array).filter(open).collect();
        known.get(assignment, free, arrays, |assignment, free, arrays| {
            let mut scheduler = Scheduler { arrays, target, free, scheduled: Vec::new() };
            scheduler.schedule(assignment);
            scheduler.scheduled
        })
    })
}

/// From an assignment, and how many write each array, to those that do its work.
type Replacer<'a> = &'a dyn Fn(Assignment, &mut Arrays, &Table<usize>) -> Vec<Assignment>;

/// Writes out the guards of each assignment and replaces it, and then moves out of loops what need not repeat.
pub(crate) fn replace_assignments(mut routine: Routine, replace: Replacer<'_>) -> Routine {
    let writers = writer_counts(&routine.arrays, &routine.statements);
    for statement in std::mem::take(&mut routine.statements) {
        let arrays = &mut routine.arrays;
        let mut statement = statement.map(|same| same, |body| replace_assignments(body, replace));
        let (assignments, rest) = match statement {
            Statement::Compute(assignment) => (replace(guarded(assignment, arrays), arrays, &writers), None),
            Statement::While { ref mut body, ref mut operands, .. } => {
                (hoist::out_of_loop(body, operands, arrays), Some(statement))
            }
            other => (Vec::new(), Some(other)),
        };
        routine.statements.extend(assignments.into_iter().map(Statement::Compute).chain(rest));
    }
    routine
}

/// Guards are found first, while ranges are exact: a ragged split would blur them.
fn guarded(mut assignment: Assignment, arrays: &Arrays) -> Assignment {
    let (loops, domain) = (assignment.loops.clone(), assignment.guards.clone());
    assignment.map_accesses(|access| {
        let shape = &arrays[access.array].ty.shape;
        let guards = access.indices.iter().zip(shape.iter()).flat_map(|(index, &extent)| index.escapes(extent, &loops));
        access.guards = guards.filter(|guard| !domain.iter().any(|known| guard.follows_from(known))).collect();
    });
    assignment
}

struct Scheduler<'a> {
    arrays: &'a mut Arrays,
    target: &'a Target,
    /// The targets at hand whose layouts are still open.
    free: Vec<ArrayId>,
    scheduled: Vec<Assignment>,
}

impl Scheduler<'_> {
    fn schedule(&mut self, assignment: Assignment) {
        let assignment = self.in_memory_order(assignment);
        let contraction = Contraction::of(&assignment).filter(|_| !assignment.deals());
        if let Some(contraction) = contraction.filter(|contraction| contraction.is_in_blocks) {
            let tiled = self.tile_blocks(assignment, contraction);
            self.lay_out_targets(&tiled);
            return self.scheduled.push(tiled);
        }
        let mut tiled = assignment.clone();
        match contraction {
            Some(contraction) => self.choose_register_tile(&mut tiled, contraction),
            None => self.choose_vector(&mut tiled),
        }
        if let Some(packed) = contraction.is_none().then(|| self.with_weights_packed(&assignment, &tiled)).flatten() {
            return self.schedule(packed);
        }
        if let Some([parts, total]) = self.split_long_reduction(&assignment, &tiled) {
            self.schedule(parts);
            return self.schedule(total);
        }
        self.lay_out_targets(&tiled);
        let packed = if contraction.is_some() { self.pack(tiled) } else { tiled };
        self.scheduled.push(packed);
    }

    fn is_free(&self, access: &Access) -> bool {
        self.free.contains(&access.array)
    }
}
