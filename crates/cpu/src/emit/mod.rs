//! Writes a kernel's tree in the vector IR.
//!
//! Serial loops are peeled where a guard changes its answer, so that within each piece most guards are known at compile
//! time: tails, ragged tiles, padding and joins all come out as plain code. What stays unknown is masked at run time.

mod bounds;
mod fields;
mod indices;
mod loops;
mod memory;
mod narrow;
mod operands;
mod registers;
mod squares;
mod streams;
mod tile;
mod tree;

use std::ops::RangeInclusive;

use einloom_loops::{Access, Assignment, Index, Kernel, Loop, LoopId, LoopSet, Node, NodeId, Place, Role};
use einloom_schedule::Target;

use self::fields::Fields;
use self::operands::{Lead, leads, swept_once};
use self::registers::{Held, Registers};
use self::squares::Column;
use self::streams::{Stream, upcoming};
pub(crate) use self::tree::emit;
use crate::vector::{Builder, Counter, Op, Type, Value, Variable};

/// The function's parameters.
const ARGUMENTS: usize = 0;
const COORDINATES: usize = 1;
const SCRATCH: usize = 2;

/// Writes one nest of a kernel, inside the loops of its tree that have these counters.
fn emit_nest<'b>(
    builder: &'b Builder,
    kernel: &'b Kernel,
    nest: &'b Assignment,
    turns: &[Counter],
    registers: &'b Registers,
    target: &Target,
) {
    let vector = nest.loops_where(|each| matches!(each.role, Role::Vector(_))).iter().next();
    let truth = if nest.lane_bytes() == 4 { Type::Mask32 } else { Type::Mask64 };
    let tests =
        nest.nodes.iter().filter_map(|(node, _)| if let Node::Holds(index) = node { Some(index) } else { None });
    let binding = |each: &Loop| match each.role {
        Role::Turn(depth) => {
            Binding { source: Source::Running { skipped: None, counter: turns[depth] }, ..Binding::open(each.extent) }
        }
        _ => Binding::open(each.extent),
    };
    builder.nest(vector.map_or(1, |_| target.lanes(nest)), truth, || {
        let mut emitter = Emitter {
            builder,
            places: &kernel.places,
            held: registers.for_nest(builder, nest),
            upcoming: upcoming(kernel, nest),
            leads: leads(nest, &kernel.places),
            swept_once: swept_once(nest, &kernel.places),
            nest,
            vector,
            dependencies: nest.dependencies(),
            conditions: tests.chain(nest.accesses().flat_map(|access| &access.guards)).collect(),
            bindings: nest.loops.iter().map(binding).collect(),
            guards: nest.guards.iter().collect(),
            obligations: nest.shortcuts.iter().filter(|each| each.obligatory).map(|each| &each.guard).collect(),
            bounding: nest.needed(nest.bounds()),
            copies: 1,
            accumulators: Vec::new(),
            columns: Vec::new(),
            fields: Vec::new(),
            sole_lane: None,
            values: vec![None; nest.nodes.len()],
        };
        emitter.outer_loops();
    });
}

/// What is known of a loop's counter at the place being written.
#[derive(Clone)]
struct Binding<'b> {
    range: RangeInclusive<i64>,
    source: Source<'b>,
}

#[derive(Clone, Copy)]
enum Source<'b> {
    /// The loop is not entered yet.
    Open,
    /// The counter is the start of the range; in the vector loop, plus the lane.
    Fixed,
    /// The counter is the start of the range, plus the iterations that were skipped, plus those so far.
    Running { skipped: Option<Value<'b>>, counter: Counter },
    /// The counter is this word.
    Word(Value<'b>),
}

impl Binding<'_> {
    fn open(extent: usize) -> Self {
        Binding { range: 0..=extent as i64 - 1, source: Source::Open }
    }

    fn fixed(value: i64) -> Self {
        Binding { range: value..=value, source: Source::Fixed }
    }
}

struct Emitter<'b> {
    builder: &'b Builder,
    places: &'b [Place],
    held: Held<'b>,
    /// What other nests will stream through memory, and this one asks for while it computes.
    upcoming: Vec<Stream<'b>>,
    /// What this nest will read itself, and asks for while it reduces.
    leads: Vec<Lead<'b>>,
    swept_once: Vec<&'b Access>,
    nest: &'b Assignment,
    vector: Option<LoopId>,
    dependencies: Vec<LoopSet>,
    /// The tests in the expression and its loads, which peeling may decide.
    conditions: Vec<&'b Index>,
    bindings: Vec<Binding<'b>>,
    /// The nest's guards, but for those that a loop's bound has taken care of.
    guards: Vec<&'b Index>,
    /// The same for the guards of its obligatory shortcuts.
    obligations: Vec<&'b Index>,
    /// The nodes that run-time bounds are computed from.
    bounding: Vec<NodeId>,
    /// How many times peeling has multiplied the code at this place.
    copies: usize,
    /// For each register of the tile, a variable for each accumulator.
    accumulators: Vec<Vec<Variable>>,
    /// The stores that wait for the rest of their squares.
    columns: Vec<Column<'b>>,
    /// Those that wait for the cells between their lanes.
    fields: Vec<Fields<'b>>,
    /// The lane whose turn it is, if the vector loop is ordered.
    sole_lane: Option<usize>,
    /// Each node's value at the point being written.
    values: Vec<Option<Value<'b>>>,
}

fn parameter(builder: &Builder, position: usize) -> Value<'_> {
    builder.pure(Op::Parameter(position), Type::Word)
}

/// An entry of the arguments or the coordinates.
fn entry(builder: &Builder, list: usize, position: usize) -> Value<'_> {
    let address = builder.address(parameter(builder, list), (position * size_of::<usize>()) as i64);
    builder.pure(Op::LoadOne(address, size_of::<usize>()), Type::Word)
}
