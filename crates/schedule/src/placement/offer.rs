//! The schedules that a kernel could have, for whoever can measure them to choose from.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use einloom_loops::{ArrayId, Arrays, Launch, Location, Place, Plan, Step, Table, Tree, Work};

use super::Placer;
use super::group::Group;
use super::launch::launch;
use super::tile::Tiling;

/// Each candidate costs a compilation and some runs, and the estimate is seldom wrong by more places than this.
const MAX_CANDIDATES: usize = 6;
/// A tiling that is estimated to take this many times as long as the heuristic's is not worth trying.
const MAX_HANDICAP: f64 = 2.0;

/// Gives the position of the candidate to use. Zero is the heuristic's, and any past the end is the last.
pub type Chooser<'a> = &'a dyn Fn(&mut Offer<'_>) -> usize;

/// A kernel's candidate schedules, which all give the same bits: the heuristic's, then the best others by estimate.
/// Only the first exists until the others are asked about.
///
/// Its hash covers the kernel's structure and the candidates, and nothing of the program around them.
pub struct Offer<'a> {
    group: &'a Group,
    arrays: &'a mut Arrays,
    stored: &'a Table<usize>,
    placer: &'a Placer<'a>,
    heuristic: Launch,
    others: OnceCell<Vec<Tiling>>,
}

/// The kernel of a group. One that is a single short task is not worth a choice.
pub(super) fn choose(group: &Group, arrays: &mut Arrays, stored: &Table<usize>, placer: &Placer<'_>) -> Launch {
    let heuristic = launch(group, &group.tiling, arrays, stored, placer);
    if heuristic.kernel.grid.is_empty() && heuristic.useful_threads == 1 {
        return heuristic;
    }
    let mut offer = Offer { group, arrays, stored, placer, heuristic, others: OnceCell::new() };
    match (placer.chooser)(&mut offer) {
        0 => offer.heuristic,
        position => offer.candidate(position),
    }
}

impl Offer<'_> {
    /// How many candidates there are.
    pub fn count(&self) -> usize {
        1 + self.others().len()
    }

    /// What the kernel does.
    pub fn work(&self) -> &Work {
        &self.heuristic.work
    }

    /// Whether the values in its arrays decide which points run, so that a trial on other values says nothing.
    pub fn depends_on_data(&self) -> bool {
        self.heuristic.kernel.nests().any(|nest| nest.bounds().next().is_some())
    }

    /// The size of a buffer for each array that the kernel reads or writes. Any may be meant for the arena, so all have
    /// its slack.
    pub fn operand_bytes(&self) -> Vec<usize> {
        let bytes = |array: ArrayId| self.arrays[array].ty.bytes().saturating_add(Place::SLACK_BYTES);
        self.operands().into_iter().map(bytes).collect()
    }

    /// A plan that runs one candidate alone, on inputs of the [`operand_bytes`](Self::operand_bytes).
    pub fn trial(&mut self, position: usize) -> Plan {
        let (mut launch, operands) = (self.candidate(position), self.operands());
        for array in &mut launch.arguments {
            *array = ArrayId(operands.binary_search(array).expect("a kernel's arguments are its group's operands"));
        }
        let mut plan = Plan { steps: vec![Tree::Leaf(Step::Launch(launch))], ..Plan::default() };
        for (position, ty) in operands.iter().map(|&array| &self.arrays[array].ty).enumerate() {
            let buffer = plan.add_buffer(ty.bytes(), Location::Input(position));
            plan.add_array(ty.clone(), buffer);
        }
        plan
    }

    fn candidate(&mut self, position: usize) -> Launch {
        match self.others().iter().take(position).next_back().cloned() {
            Some(tiling) => launch(self.group, &tiling, self.arrays, self.stored, self.placer),
            None => self.heuristic.clone(),
        }
    }

    fn others(&self) -> &[Tiling] {
        self.others.get_or_init(|| {
            let heuristic = &self.group.tiling;
            let mut others = Tiling::candidates(self.group, self.arrays, self.placer.machine);
            others.retain(|other| other.sizes != heuristic.sizes && other.cycles < MAX_HANDICAP * heuristic.cycles);
            others.sort_by(|one, other| one.cycles.total_cmp(&other.cycles));
            others.truncate(MAX_CANDIDATES - 1);
            others
        })
    }

    /// In order of their ids.
    fn operands(&self) -> Vec<ArrayId> {
        let members = &self.group.members;
        let accessed = members.iter().flat_map(|member| member.assignment.accesses()).map(|access| access.array);
        let stored = accessed.filter(|array| members.iter().all(|member| !member.scratch.contains(array)));
        BTreeSet::from_iter(stored).into_iter().collect()
    }
}

impl Hash for Offer<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.heuristic.kernel.hash(state);
        self.others().iter().for_each(|tiling| tiling.sizes.hash(state));
    }
}
