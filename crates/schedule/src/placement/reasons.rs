//! Says why a kernel is as it is: what was fused, how it was cut, and why it is not part of its reader's.

use std::iter::successors;

use einloom_loops::{ArrayId, Arrays, Effects};

use super::Placer;
use super::cost::Model;
use super::group::{Group, Member, Refusal};
use super::launch::VIEWS;
use super::tile::Tiling;

/// A line for each member in the order that they run, one for the tiles, and one for any refusal.
pub(super) fn reasons(group: &Group, tiling: &Tiling, arrays: &Arrays, placer: &Placer<'_>) -> Vec<String> {
    let members = group.members.iter().rev().map(|member| fusion(member, arrays));
    let refusal = group.refusal.map(|refusal| format!("not in its reader's kernel: {}", refused(refusal, arrays)));
    members.chain([tiles(group, tiling, arrays, placer)]).chain(refusal).collect()
}

fn fusion(Member { assignment, scratch, cycles, saving, .. }: &Member, arrays: &Arrays) -> String {
    let result = |array| name(array, arrays) + if scratch.contains(&array) { " in scratch" } else { "" };
    let results = Vec::from_iter(assignment.writes().into_iter().map(result)).join(" and ");
    let fused = if *saving > 0.0 { format!("; fused, which saves {saving:.0}") } else { String::new() };
    format!("{results}: {cycles:.0} cycles of work{fused}")
}

fn tiles(group: &Group, Tiling { sizes, cycles }: &Tiling, arrays: &Arrays, placer: &Placer<'_>) -> String {
    let (whole, machine) = (Vec::from_iter(group.axes.iter().map(|axis| axis.extent)), placer.machine);
    if *sizes == whole {
        return format!("one tile of {whole:?}: {cycles:.0} cycles");
    }
    let model = Model::new(group, arrays, machine);
    let (cores, uncut) = (model.useful_threads.min(machine.cores), model.cycles(&whole));
    format!(
        "tiles of {sizes:?} in {whole:?}: {cycles:.0} cycles on {cores} of the cores, against {uncut:.0} as one tile"
    )
}

fn refused(refusal: Refusal, arrays: &Arrays) -> String {
    match refusal {
        Refusal::SharesResults => "others write parts of its result".into(),
        Refusal::Corrects => "it chooses between a short cut and its correction, which must share its tiles".into(),
        Refusal::Idle => "just one of the two runs only where a guard is in doubt".into(),
        Refusal::Full => "that has as many nests as a kernel may".into(),
        Refusal::Retains => "that would keep a large operand for the sake of a small result".into(),
        Refusal::Overwritten => "it must read an operand before that is updated".into(),
        Refusal::Slower { together, apart, axes } => {
            format!("{together:.0} cycles together, against {apart:.0} apart; shared axes: {axes}")
        }
        Refusal::Strands { saving, operand, loss } => {
            let operand = name(operand, arrays);
            format!("that would save {saving:.0} cycles, but lose {loss:.0} by keeping {operand} out of the tiles")
        }
    }
}

/// An array by the op that computes it and its type, since its number differs from stage to stage.
fn name(array: ArrayId, arrays: &Arrays) -> String {
    let lineage = successors(Some(&arrays[array].lineage), |(_, operands)| Some(&arrays[*operands.first()?].lineage));
    let op = lineage.map(|(op, _)| &**op).find(|op| !VIEWS.contains(op)).unwrap_or("copy");
    format!("{op} {}", arrays[array].ty)
}
