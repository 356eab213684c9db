//! Tiles a stencil over time. Several turns of its loop are written out as one, and grouping then takes each tile, with a
//! halo, through all of them while it is in cache. Each turn keeps its assignments, and so its bits.

use einloom_loops::{Access, ArrayId, Assignment, Count, Effects, Origin, Routine, Statement};

use super::group::{MAX_MEMBERS, group};
use super::tile::Tiling;
use crate::Machine;

/// Twice the turns take twice as long to compile, so they must be estimated at less than this share of the time.
const WORTHWHILE: f64 = 0.97;

/// What does the work of `statement`: itself, or a loop of the odd turns and one that takes the rest several at a time.
pub(super) fn several_at_a_time(
    mut statement: Statement<Assignment, Routine>,
    machine: &Machine,
) -> impl Iterator<Item = Statement<Assignment, Routine>> + use<> {
    let mut rest = None;
    if let Statement::While { condition, body, operands, carried, verdict, count: Some(Count { turns, .. }), .. } =
        &mut statement
        && is_large_stencil(body, machine)
        && let Some((together, body)) = best_unrolling(body, *turns, machine)
    {
        *turns %= together;
        // Its counter goes up by more than one, so it ends by its condition.
        let (condition, operands, carried) = (condition.clone(), operands.clone(), carried.clone());
        rest = Some(Statement::While {
            condition,
            body,
            operands,
            carried,
            verdict: *verdict,
            count: None,
            is_masked: false,
        });
    }
    [statement].into_iter().chain(rest)
}

/// Whether a turn is all assignments, and reads several neighbours in a carry that a core's own cache cannot keep.
fn is_large_stencil(body: &Routine, machine: &Machine) -> bool {
    let assignments = body.statements.iter().map(|statement| match statement {
        Statement::Compute(assignment) => Some(assignment),
        _ => None,
    });
    let Some(assignments) = assignments.collect::<Option<Vec<_>>>() else { return false };
    let has_neighbours = |carry: ArrayId| {
        let mut loads = assignments.iter().flat_map(|each| each.loads()).filter(|(_, load)| load.array == carry);
        let Some((_, first)) = loads.next() else { return false };
        let slides = first.indices.iter().any(|index| index.loop_terms().filter(|&(_, step)| step == 1).count() > 1);
        let offsets = |load: &Access| Vec::from_iter(load.indices.iter().map(|index| index.offset));
        slides || loads.any(|(_, other)| offsets(other) != offsets(first))
    };
    let mut carries = body.aliases.iter().map(|alias| body.inputs[alias.input]);
    carries.any(|carry| body.arrays[carry].ty.bytes() > machine.l2_bytes / 2 && has_neighbours(carry))
}

/// How many turns are best taken at a time, if more than one, and the body that takes them.
fn best_unrolling(body: &Routine, turns: usize, machine: &Machine) -> Option<(usize, Routine)> {
    let most = turns.min(MAX_MEMBERS / body.statements.len());
    let (mut best, mut least) = (None, cycles(body, machine));
    for together in (1..).map(|doublings| 1 << doublings).take_while(|&together| together <= most) {
        let unrolled = unrolled(body, together);
        let each = cycles(&unrolled, machine) / together as f64;
        if each >= WORTHWHILE * least {
            break;
        }
        (best, least) = (Some((together, unrolled)), each);
    }
    best
}

fn cycles(Routine { statements, arrays, .. }: &Routine, machine: &Machine) -> f64 {
    let groups = group(statements.clone(), arrays, &|group| Tiling::choose(group, arrays, machine));
    groups.iter().map(|each| if let Statement::Compute(group) = each { group.tiling.cycles } else { 0.0 }).sum()
}

/// A body that takes so many turns. All but the last write temporaries, which are laid out as what they stand for.
fn unrolled(body: &Routine, turns: usize) -> Routine {
    let mut unrolled = Routine { statements: Vec::new(), ..body.clone() };
    let mut renamed = body.arrays.table(None);
    for turn in 1..=turns {
        for array in body.statements.iter().flat_map(Effects::writes) {
            renamed[array] = (turn < turns).then(|| {
                let copy = unrolled.arrays.adopt(&body.arrays[array]);
                unrolled.arrays[copy].origin = Origin::Temporary;
                copy
            });
        }
        let rename = |mut assignment: Assignment| {
            assignment.map_accesses(|access| access.array = renamed[access.array].unwrap_or(access.array));
            assignment
        };
        unrolled.statements.extend(body.statements.iter().map(|each| each.clone().map(rename, |body| body)));
        for alias in &body.aliases {
            renamed[body.inputs[alias.input]] = renamed[body.outputs[alias.output]];
        }
    }
    unrolled
}
