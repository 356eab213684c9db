//! Plans repeated layers once. A decision follows from [`Pattern`]s alone, so it is kept under them, with its arrays
//! numbered as their blanks are, and filled in again wherever they recur.

use std::cell::RefCell;
use std::rc::Rc;

use einloom_core::Axes;
use einloom_loops::{ArrayId, Arrays, Assignment, Declaration, Launch, Pattern};
use rustc_hash::FxHashMap;

use crate::placement::group::Group;
use crate::placement::tile::Tiling;

/// How each pattern has been scheduled, for each set of its arrays whose layouts were open.
#[derive(Default)]
pub(crate) struct Schedules(RefCell<FxHashMap<(Pattern, Vec<bool>), Schedule>>);

struct Schedule {
    assignments: Vec<Assignment>,
    /// The layout of each blank afterwards.
    orders: Vec<Axes>,
    /// The arrays that were added, which are numbered after the blanks.
    added: Vec<Declaration>,
}

impl Schedules {
    /// The assignments that `schedule` makes of one. It may lay out the `free` arrays, and declare others.
    pub fn get(
        &self,
        assignment: Assignment,
        free: Vec<ArrayId>,
        arrays: &mut Arrays,
        schedule: impl FnOnce(Assignment, Vec<ArrayId>, &mut Arrays) -> Vec<Assignment>,
    ) -> Vec<Assignment> {
        let (pattern, mut own) = Pattern::of(&assignment, arrays);
        let (key, blanks) = ((pattern, own.iter().map(|array| free.contains(array)).collect()), own.len());
        if let Some(known) = self.0.borrow().get(&key) {
            own.iter().zip(&known.orders).for_each(|(&array, order)| arrays[array].order.clone_from(order));
            own.extend(known.added.iter().map(|declaration| arrays.adopt(declaration)));
            return renamed(&known.assignments, |array| own[array.0]);
        }
        let scheduled = schedule(assignment, free, arrays);
        let assignments = renamed(&scheduled, |array| array.numbered_in(&mut own));
        let orders = own[..blanks].iter().map(|&array| arrays[array].order.clone()).collect();
        let added = own[blanks..].iter().map(|&array| arrays[array].clone()).collect();
        self.0.borrow_mut().insert(key, Schedule { assignments, orders, added });
        scheduled
    }
}

fn renamed(assignments: &[Assignment], mut rename: impl FnMut(ArrayId) -> ArrayId) -> Vec<Assignment> {
    let mut assignments = assignments.to_vec();
    assignments.iter_mut().for_each(|each| each.map_accesses(|access| access.array = rename(access.array)));
    assignments
}

/// How each pattern of group in one routine has been tiled, and its kernel.
#[derive(Default)]
pub(crate) struct Groups {
    patterns: FxHashMap<Pattern, usize>,
    /// Each member's pattern, by the address of its assignment, which is held so that no other can have it.
    members: FxHashMap<*const Assignment, (Rc<Assignment>, usize, Vec<ArrayId>)>,
    tilings: FxHashMap<GroupPattern, Tiling>,
    launches: FxHashMap<GroupPattern, Launch>,
}

/// For each member, the number of its pattern, and then for each of its blanks, which of the group's arrays fills it and
/// whether that is the member's scratch.
type GroupPattern = Vec<usize>;

impl Groups {
    pub fn tiling(&mut self, group: &Group, arrays: &Arrays, choose: impl FnOnce() -> Tiling) -> Tiling {
        let (pattern, _) = self.pattern(group, arrays);
        self.tilings.entry(pattern).or_insert_with(choose).clone()
    }

    /// The kernel that `make` makes of a group. Its `work` may be that of an earlier one.
    pub fn launch(&mut self, group: &Group, arrays: &mut Arrays, make: impl FnOnce(&mut Arrays) -> Launch) -> Launch {
        let (pattern, mut own) = self.pattern(group, arrays);
        let known = self.launches.entry(pattern).or_insert_with(|| {
            let mut launch = make(arrays);
            launch.arguments.iter_mut().for_each(|array| *array = array.numbered_in(&mut own));
            launch
        });
        let mut launch = known.clone();
        launch.arguments.iter_mut().for_each(|array| *array = own[array.0]);
        launch
    }

    fn pattern(&mut self, group: &Group, arrays: &Arrays) -> (GroupPattern, Vec<ArrayId>) {
        let (mut pattern, mut own) = (Vec::new(), Vec::new());
        for member in &group.members {
            let (_, number, used) = self.members.entry(Rc::as_ptr(&member.assignment)).or_insert_with(|| {
                let ((pattern, used), next) = (Pattern::of(&member.assignment, arrays), self.patterns.len());
                (member.assignment.clone(), *self.patterns.entry(pattern).or_insert(next), used)
            });
            pattern.push(*number);
            for array in used {
                pattern.extend([array.numbered_in(&mut own).0, member.scratch.contains(array).into()]);
            }
        }
        (pattern, own)
    }
}
