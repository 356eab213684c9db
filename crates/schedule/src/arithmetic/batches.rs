//! Cuts a loop whose examples never meet, as a mapped one's do not, into a loop over tiles of them. A tile goes through
//! all its turns while it is in cache, stops as soon as its own examples have, and needs no word with other cores.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::Binary;
use einloom_loops::{
    Access, Alias, ArrayId, Arrays, Assignment, Composer, Count, Effects, Index, LoopKind, Node, NodeId, Origin,
    Routine, Statement,
};

use super::cut::Cut;
use crate::placement::MAX_COPIED;

type Step = Statement<Assignment, Routine>;

/// The examples in a tile that waits for its slowest: a few vectors, so that their latencies overlap.
const MASKED_TILE: usize = 64;
/// The fewest in a tile that takes as many turns as any other, and the most.
const MIN_TILE: usize = 128;
const MAX_TILE: usize = 1024;
/// Tiles grow only once there are this many.
const ENOUGH_TILES: usize = 32;
/// The most cycles in one turn of a tile, which is to be compiled whole.
const MAX_CYCLES: f64 = 16_000.0;
/// Fewer turns than this do not repay copying the tiles in and out.
const MIN_TURNS: usize = 4;

pub(crate) fn tile_batched_loops(routine: Routine) -> Routine {
    let outputs = routine.outputs.clone();
    routine.map(|statements, arrays| {
        let (mut is_read_later, mut replaced) = (arrays.table(false), Vec::new());
        outputs.iter().for_each(|&output| is_read_later[output] = true);
        for statement in statements.into_iter().rev() {
            let tiles = Tiles::of(&statement, arrays, |array| is_read_later[array]);
            statement.reads().into_iter().for_each(|array| is_read_later[array] = true);
            replaced.push(match tiles {
                Some(tiles) => tiles.statements(&statement, arrays),
                None => vec![statement.map(|same| same, tile_batched_loops)],
            });
        }
        replaced.into_iter().rev().flatten().collect()
    })
}

/// How a loop is cut.
struct Tiles {
    cut: Cut,
    /// The examples in all.
    extent: usize,
    /// Those in a tile. What is left over is a smaller one.
    size: usize,
}

impl Tiles {
    fn of(repeat: &Step, arrays: &Arrays, is_read_later: impl Fn(ArrayId) -> bool) -> Option<Tiles> {
        let Statement::While { carried, count, .. } = repeat else { return None };
        let goes_round = count.is_none_or(|count| count.turns >= MIN_TURNS);
        let largest = *carried.iter().max_by_key(|&&array| arrays[array].len()).filter(|_| goes_round)?;
        let axes = arrays[largest].ty.shape.iter().copied().enumerate();
        let mut long = axes.filter(|(_, extent)| (2 * MASKED_TILE..i32::MAX as usize).contains(extent));
        long.find_map(|(axis, extent)| {
            let cut = Cut::find(repeat, arrays, largest, axis)?;
            // Every tile computes what is alike for all examples, and none hands that on.
            let keeps_results = carried.iter().all(|&array| cut.axis(array).is_some() || !is_read_later(array));
            let size = Tiles::size(repeat, arrays, &cut, extent).filter(|_| keeps_results)?;
            Some(Tiles { cut, extent, size })
        })
    }

    /// The largest tile that is worth having, and can be compiled whole.
    fn size(repeat: &Step, arrays: &Arrays, cut: &Cut, extent: usize) -> Option<usize> {
        let (least, most) = match cut.has_masked_loop(repeat) {
            true => (MASKED_TILE, MASKED_TILE),
            false => (MIN_TILE, (extent / ENOUGH_TILES).clamp(MIN_TILE, MAX_TILE)),
        };
        let (cycles, operands, carried) = (cut.cycles(repeat), repeat.reads(), repeat.writes());
        let fits = |&size: &usize| {
            let copied = |array: ArrayId| match cut.axis(array) {
                Some(_) => arrays[array].ty.bytes() / extent * size,
                None => usize::from(carried.contains(&array)) * arrays[array].ty.bytes(),
            };
            let share = size as f64 / extent as f64;
            2 * size <= extent
                && cycles.alike <= cycles.sure * share
                && cycles.alike + cycles.cut * share <= MAX_CYCLES
                && operands.iter().all(|&array| copied(array) <= MAX_COPIED)
        };
        (least.ilog2()..=most.ilog2()).rev().map(|bits| 1 << bits).find(fits)
    }

    fn statements(&self, repeat: &Step, arrays: &mut Arrays) -> Vec<Step> {
        let (whole, left) = (self.extent / self.size, self.extent % self.size);
        let mut statements = Vec::from(self.run_of_tiles(repeat, arrays, 0, self.size, whole));
        if left > 0 {
            statements.extend(self.run_of_tiles(repeat, arrays, self.extent - left, left, 1));
        }
        statements
    }

    /// The loop over `turns` tiles of `size` examples, from the example `start` on, after what sets its counter.
    fn run_of_tiles(&self, repeat: &Step, outer: &mut Arrays, start: usize, size: usize, turns: usize) -> [Step; 2] {
        let Statement::While { operands, carried, verdict, .. } = repeat else { unreachable!("only loops are cut") };
        let counter = outer.declare(ArrayType::scalar(DType::I32), Origin::Interface);
        let (mut body, all_operands): (Routine, _) = (Routine::default(), [&operands[..], &[counter]].concat());
        body.inputs = all_operands.iter().map(|&array| declare(&mut body.arrays, outer[array].ty.clone())).collect();
        let tile = Tile { number: body.inputs[operands.len()], start, size, turns };

        let parts = Vec::from_iter(operands.iter().enumerate().map(|(input, &operand)| match self.cut.axis(operand) {
            Some(axis) => tile.load(&mut body, input, axis),
            None if carried.contains(&operand) => copy_of_input(&mut body, input),
            None => body.inputs[input],
        }));
        let position = |carry: ArrayId| operands.iter().position(|&it| it == carry).expect("a carry is an operand");
        let own_verdict = declare(&mut body.arrays, outer[*verdict].ty.clone());
        let inner = self.cut.narrowed(repeat, size, parts.clone(), |carry| parts[position(carry)], own_verdict);
        body.statements.push(inner);

        let mut updated = Vec::new();
        for (carry, axis) in carried.iter().filter_map(|&carry| Some((carry, self.cut.axis(carry)?))) {
            tile.store(&mut body, position(carry), axis, parts[position(carry)]);
            updated.push(carry);
        }
        tile.count(&mut body, operands.len());
        updated.push(counter);

        let tiles = Statement::While {
            condition: Routine::default(),
            body,
            operands: all_operands,
            carried: updated,
            verdict: *verdict,
            count: Some(Count { turns, counter, first: 0 }),
            is_masked: false,
        };
        [scalar(counter, |composer| composer.constant(Scalar::new(0))), tiles]
    }
}

/// One of a run of tiles.
struct Tile {
    /// The array that says which.
    number: ArrayId,
    start: usize,
    size: usize,
    turns: usize,
}

impl Tile {
    /// Copies this tile of an input into an array of its own.
    fn load(&self, body: &mut Routine, input: usize, axis: usize) -> ArrayId {
        let (whole, ty) = (body.inputs[input], &body.arrays[body.inputs[input]].ty);
        let ty = ty.with_shape(narrowed(&ty.shape, axis, self.size));
        let part = declare(&mut body.arrays, ty.clone());
        let (composer, [in_whole, in_part]) = self.cells(&ty, axis);
        body.statements.push(transfer(composer, Access::new(whole, in_whole), Access::new(part, in_part), ty.dtype));
        part
    }

    /// Writes `part` over this tile of an input.
    fn store(&self, body: &mut Routine, input: usize, axis: usize, part: ArrayId) {
        let (whole, ty) = (copy_of_input(body, input), &body.arrays[part].ty);
        let (composer, [in_whole, in_part]) = self.cells(ty, axis);
        body.statements.push(transfer(composer, Access::new(part, in_part), Access::new(whole, in_whole), ty.dtype));
        carry(body, input, whole);
    }

    /// Moves on to the next tile, whose number is this input.
    fn count(&self, body: &mut Routine, input: usize) {
        let next = declare(&mut body.arrays, ArrayType::scalar(DType::I32));
        body.statements.push(scalar(next, |composer| {
            let number = self.load_number(composer);
            composer.with(Binary::Add, number, 1.0)
        }));
        carry(body, input, next);
    }

    fn load_number(&self, composer: &mut Composer) -> NodeId {
        composer.add(Node::Load(Access::new(self.number, Vec::new())), DType::I32)
    }

    /// Loops over a tile of type `ty`. Gives each cell's indices in the whole array, and in the tile.
    fn cells(&self, ty: &ArrayType, axis: usize) -> (Composer, [Vec<Index>; 2]) {
        let mut composer = Composer::default();
        let (within, number) = (composer.counters(&ty.shape, LoopKind::Independent), self.load_number(&mut composer));
        let first = composer.clamped(number, self.turns as i64 - 1) * self.size as i64 + self.start as i64;
        let mut whole = within.clone();
        whole[axis] = first + within[axis].clone();
        (composer, [whole, within])
    }
}

fn declare(arrays: &mut Arrays, ty: ArrayType) -> ArrayId {
    arrays.declare(ty, Origin::Interface)
}

fn copy_of_input(body: &mut Routine, input: usize) -> ArrayId {
    let (source, ty) = (body.inputs[input], body.arrays[body.inputs[input]].ty.clone());
    let target = declare(&mut body.arrays, ty);
    body.statements.push(Statement::Copy { source, target });
    target
}

/// Makes `next` the value that an input has in the next turn.
fn carry(body: &mut Routine, input: usize, next: ArrayId) {
    body.aliases.push(Alias { input, output: body.outputs.len() });
    body.outputs.push(next);
}

fn transfer(mut composer: Composer, source: Access, target: Access, dtype: DType) -> Step {
    let value = composer.add(Node::Load(source), dtype);
    composer.write(target, value);
    Statement::Compute(composer.finish())
}

fn scalar(target: ArrayId, value: impl FnOnce(&mut Composer) -> NodeId) -> Step {
    let mut composer = Composer::default();
    let value = value(&mut composer);
    composer.write(Access::new(target, Vec::new()), value);
    Statement::Compute(composer.finish())
}

/// A shape with another extent along one axis.
pub(super) fn narrowed(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}
