//! The cells that one access of a nest reaches, as constraints: can it leave its array, or meet another task's?

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use super::system::{Form, System};
use crate::{Access, ArrayId, Assignment, Index, LoopKind, Node, NodeId, Role, Variable, Write};

/// A load or a store.
#[derive(Clone, Copy)]
pub(super) struct Touch<'a> {
    pub nest: &'a Assignment,
    pub access: &'a Access,
    /// The bytes in a cell.
    pub size: usize,
    kind: Kind<'a>,
}

#[derive(Clone, Copy)]
enum Kind<'a> {
    Load(NodeId),
    Store(&'a Write),
}

/// Which points of its nest a load is taken at. A store happens only where it counts.
#[derive(Clone, Copy)]
enum Points {
    /// Those at which generated code may run it, even if it then discards the value.
    Run,
    /// Those at which its value counts.
    Counted,
}

impl<'a> Touch<'a> {
    pub fn all_of(nest: &'a Assignment) -> impl Iterator<Item = Touch<'a>> {
        let touch = move |access, value, kind| Touch { nest, access, size: nest.dtype(value).size(), kind };
        let loads = nest.loads().map(move |(node, access)| touch(access, node, Kind::Load(node)));
        loads.chain(nest.writes.iter().map(move |write| touch(&write.target, write.value, Kind::Store(write))))
    }

    pub fn is_store(self) -> bool {
        matches!(self.kind, Kind::Store(_))
    }

    /// Whether it may reach a position outside `0..cells`.
    pub fn may_escape(self, cells: usize) -> bool {
        if self.access.indices[0].escapes(cells, &self.nest.loops).next().is_none() {
            return false;
        }
        let mut system = System::default();
        let position = self.point(Points::Run, &mut system).position;
        let outside = [Form::sum(&[(-1, &position)], -1), Form::sum(&[(1, &position)], -(cells as i128))];
        outside.into_iter().any(|guard| system.and(guard).may_hold())
    }

    /// Whether it may share a byte with `other` in another task of `grid`. Their arrays start at one address. `is_fixed`
    /// says of an array whether all tasks see the same values there.
    pub fn may_meet(self, other: Touch<'_>, grid: &[usize], is_fixed: impl Fn(ArrayId) -> bool) -> bool {
        let (mut system, unit) = (System::default(), self.size.min(other.size));
        let [ours, theirs] = [self, other].map(|touch| touch.point(Points::Counted, &mut system));
        let [here, there] = [(self, &ours), (other, &theirs)].map(|(touch, point)| {
            let units = (touch.size / unit) as i128;
            Form::sum(&[(units, &point.position), (1, &Form::new([(system.variable(0, units - 1), 1)], 0))], 0)
        });
        system.equations.push(Form::sum(&[(1, &here), (-1, &there)], 0));

        let mut coordinate = |point: &Point, axis: usize| match point.nest.loops.get(axis) {
            Some(each) if each.role == Role::Grid => point.counters[axis],
            _ => system.variable(0, grid[axis] as i128 - 1),
        };
        let tasks = Vec::from_iter((0..grid.len()).map(|axis| [coordinate(&ours, axis), coordinate(&theirs, axis)]));
        let links = if std::ptr::eq(self.nest, other.nest) { ours.links(&theirs, is_fixed) } else { Vec::new() };
        differing(&system, &tasks).any(|case| may_hold_with(case, &links))
    }

    /// Adds variables for a point at which this happens.
    fn point(self, points: Points, system: &mut System) -> Point<'a> {
        let counters = self.nest.loops.iter().map(|each| system.variable(0, each.extent as i128 - 1)).collect();
        let mut point = Point { nest: self.nest, counters, loaded: FxHashMap::default(), position: Form::new([], 0) };
        for guard in self.guards(points) {
            let guard = point.form(guard, system);
            system.guards.push(guard);
        }
        let position = point.form(&self.access.indices[0], system);
        Point { position: wrapped(position, system), ..point }
    }

    /// The guards that hold at those points. A shortcut is not among them, since a back end need not take it.
    fn guards(self, points: Points) -> Vec<&'a Index> {
        let (nest, reduced) = (self.nest, self.nest.loops_of(LoopKind::Reduction));
        let node = match self.kind {
            Kind::Store(write) => {
                return nest.guards.iter().filter(|it| nest.is_inner(write) || !it.loops().meets(reduced)).collect();
            }
            Kind::Load(node) => node,
        };
        let (varies, is_bounding) = (nest.dependencies()[node.0], nest.needed(nest.bounds()).contains(&node));
        // A load may move out of the loops that it does not vary with, and so out of the guards on those.
        let holds = |guard: &&Index| match points {
            _ if is_bounding && guard.loaded().next().is_some() => false,
            Points::Run => (guard.loops() - varies).is_empty(),
            Points::Counted => varies.meets(reduced) || !guard.loops().meets(reduced),
        };
        nest.guards.iter().filter(holds).chain(&self.access.guards).collect()
    }
}

impl Display for Touch<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {}", if self.is_store() { "store to" } else { "load of" }, self.access)
    }
}

/// The variables of a system that stand for those of a nest.
struct Point<'a> {
    nest: &'a Assignment,
    counters: Vec<usize>,
    loaded: FxHashMap<(NodeId, i64), usize>,
    position: Form,
}

/// A loaded value at two points, which is the same if these pairs of counters are.
struct Link {
    values: [usize; 2],
    counters: Vec<[usize; 2]>,
}

impl Point<'_> {
    fn form(&mut self, index: &Index, system: &mut System) -> Form {
        let mut variable = |variable: Variable| match variable {
            Variable::Loop(id) => self.counters[id.0],
            Variable::Loaded { node, limit } => {
                *self.loaded.entry((node, limit)).or_insert_with(|| system.variable(0, limit.into()))
            }
        };
        Form::new(index.terms().iter().map(|&(each, step)| (variable(each), step.into())), index.offset.into())
    }

    /// The links to another point of the same nest.
    fn links(&self, other: &Point<'_>, is_fixed: impl Fn(ArrayId) -> bool) -> Vec<Link> {
        let is_pure = |&id: &NodeId| match self.nest.node(id) {
            Node::Load(access) => is_fixed(access.array),
            node => !matches!(node, Node::Running(_) | Node::Reduced(_)),
        };
        let pure = self.loaded.iter().filter(|((node, _), _)| self.nest.needed([*node]).iter().all(is_pure));
        let links = pure.filter_map(|(key @ (node, _), &value)| {
            let loops = self.nest.dependencies()[node.0].iter();
            let counters = loops.map(|id| [self.counters[id.0], other.counters[id.0]]).collect();
            Some(Link { values: [value, *other.loaded.get(key)?], counters })
        });
        links.collect()
    }
}

/// The cases in which some pair of variables differs.
fn differing(system: &System, pairs: &[[usize; 2]]) -> impl Iterator<Item = System> {
    pairs.iter().flat_map(move |&[a, b]| [1, -1].map(|sign| system.and(Form::new([(a, sign), (b, -sign)], -1))))
}

fn may_hold_with(mut system: System, links: &[Link]) -> bool {
    let may_hold = system.clone().may_hold();
    let (Some((link, others)), true) = (links.split_first(), may_hold) else { return may_hold };
    differing(&system, &link.counters).any(|case| may_hold_with(case, others)) || {
        system.equations.push(Form::new(link.values.into_iter().zip([1, -1]), 0));
        may_hold_with(system, others)
    }
}

/// A position as a machine's word holds it: the steps of a huge stride have wrapped, and so must their sum.
fn wrapped(position: Form, system: &mut System) -> Form {
    let [least, greatest] = system.range(&position).map(|end| (end + (1 << 63)) >> 64);
    let wraps = Form::new([(system.variable(least, greatest), 1)], 0);
    let word = Form::sum(&[(1, &position), (-1 << 64, &wraps)], 0);
    system.guards.extend([Form::sum(&[(1, &word)], 1 << 63), Form::sum(&[(-1, &word)], i64::MAX.into())]);
    word
}
