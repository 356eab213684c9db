//! Loads and stores, by the best means that the stride along the vector allows.

use std::ops::Range;

use einloom_core::DType;
use einloom_loops::{Access, Index, LoopId, Node, NodeId, Place, Role, TABLE_REGISTERS, Variable};

use super::fields::BLOCK;
use super::indices::{Predicate, with_lane};
use super::{ARGUMENTS, Emitter, SCRATCH, Source, entry, parameter};
use crate::elementwise::{from_memory, lane_type, to_memory};
use crate::vector::{Address, Builder, Cells, GATHERED_LANES, Op, Type, Value};

pub(super) const LINE_BYTES: i64 = 64;

impl<'b> Emitter<'b> {
    pub(super) fn load(&self, access: &'b Access, node: NodeId) -> Value<'b> {
        let (dtype, varies) = (self.nest.dtype(node), self.dependencies[node.0]);
        let (builder, position, size) = (self.builder, &access.indices[0], dtype.size());
        if let Place::Registers(_) = self.places[access.array.0] {
            return self.held.load(access.array, self.cell(access), dtype);
        }
        let ty = if dtype == DType::Bool { Type::I32 } else { lane_type(builder, dtype) };
        // A guard that varies where the load does not cannot be what keeps it inside its array, nor can a run-time
        // bound protect the loads that bounds come from.
        let protects = |guard: &&Index| {
            (guard.loops_behind(&self.dependencies) - varies).is_empty()
                && !(guard.loaded().next().is_some() && self.bounding.contains(&node))
        };
        let guards = Vec::from_iter(self.guards.iter().copied().filter(protects).chain(&access.guards));
        let uniform = self.is_uniform(position);
        let predicate =
            self.and(if uniform { self.everywhere() } else { self.within_extent() }, guards.iter().copied());
        if predicate.lanes.is_empty() {
            return builder.bits(lane_type(builder, dtype), 0);
        }

        self.look_ahead(access, size);
        self.prefetch_sweep(access, size);
        if predicate.undecided.is_empty() {
            self.look_ahead_through(access, size);
        }
        let read = |op: Op| self.read(access, op, ty);
        let one = |lane: usize| read(Op::LoadOne(self.harmless(access, size, lane, &predicate), size));
        let together = !self.is_scattered(position) && predicate.undecided.iter().all(|guard| self.is_uniform(guard));
        let run = |shift: i64, width: usize, len: usize| {
            let address = self.address(access, &(position.clone() + shift), size, 0);
            read(Op::Load(Cells { address, size: width, lanes: 0..len }))
        };
        let loaded = match self.lane_step(position) {
            0 if together => one(0),
            1 if together => {
                // A tail is loaded whole where there is memory to run into, which spares a mask and its register.
                let overruns = predicate.lanes.start == 0 && !matches!(self.places[access.array.0], Place::Argument(_));
                let lanes = if overruns { 0..builder.lanes() } else { predicate.lanes.clone() };
                read(Op::Load(Cells { address: self.harmless(access, size, 0, &predicate), size, lanes }))
            }
            step => {
                let is_sure = predicate.undecided.is_empty();
                let column = (is_sure && step.unsigned_abs() > 2).then(|| self.load_column(access, size, ty, &guards));
                column.flatten().unwrap_or_else(|| {
                    if is_sure && self.is_dense(position) {
                        let is_full = predicate.lanes.len() == builder.lanes();
                        let narrow =
                            is_full.then(|| self.load_narrow_field(position, size, |shift| run(shift, 4, BLOCK)));
                        let lanes = predicate.lanes.clone();
                        return narrow
                            .flatten()
                            .unwrap_or_else(|| self.load_field(position, lanes, |shift, len| run(shift, size, len)));
                    }
                    if let Some(found) = self.look_up(access, size, ty, &predicate) {
                        return found;
                    }
                    if let Some(gather) = self.gather(access, size, ty, &predicate) {
                        return read(gather);
                    }
                    let later = predicate.lanes.clone().skip(1);
                    later.fold(one(predicate.lanes.start), |vector, lane| with_lane(vector, lane, one(lane)))
                })
            }
        };
        from_memory(loaded, dtype)
    }

    /// A load, which may move and be shared unless the nest writes its array.
    pub(super) fn read(&self, access: &Access, op: Op, ty: Type) -> Value<'b> {
        let changes = self.nest.targets().any(|target| target.array == access.array);
        if changes { self.builder.pinned(op, ty) } else { self.builder.pure(op, ty) }
    }

    /// The lanes' cells, if they all lie in a table that is so short that it is quicker to load whole and pick from in registers.
    fn look_up(&self, access: &Access, size: usize, ty: Type, predicate: &Predicate) -> Option<Value<'b>> {
        let (builder, lanes) = (self.builder, self.builder.lanes());
        let (rest, indices) = self.apart(&access.indices[0]);
        let (least, greatest) = self.range(&(access.indices[0].clone() - rest.clone().into_owned())).into_inner();
        let is_short = least == 0 && greatest < (TABLE_REGISTERS * lanes) as i64;
        let fills_register = size == 4 && ty.size() == 4 && lanes >= GATHERED_LANES && lanes == builder.capacity(ty);
        let indices = indices
            .filter(|_| is_short && fills_register && predicate.undecided.is_empty() && self.is_uniform(&rest))?;
        let cells = greatest as usize + 1;
        let picked_from = |first: usize| {
            let address = self.address(access, &(rest.clone().into_owned() + first as i64), size, 0);
            let part = self.read(access, Op::Load(Cells { address, size, lanes: 0..lanes.min(cells - first) }), ty);
            builder.pure(Op::Permute(part.id, indices.id), ty)
        };
        let later = (lanes..cells).step_by(lanes);
        Some(later.fold(picked_from(0), |found, first| indices.lt(first as i64).select(found, picked_from(first))))
    }

    /// The op that loads all lanes at once from wherever they lie, if there is one for them.
    fn gather(&self, access: &Access, size: usize, ty: Type, predicate: &Predicate) -> Option<Op> {
        let (builder, lanes) = (self.builder, predicate.lanes.clone());
        let (rest, scattered) = self.apart(&access.indices[0]);
        let (step, varying) = (self.lane_step(&rest), access.indices[0].clone() - rest.clone().into_owned());
        let fits = |index: &Index, step: i64| {
            let (least, greatest) = self.range(index).into_inner();
            [least, greatest, step.saturating_mul(lanes.end as i64)].iter().all(|it| it.unsigned_abs() < 1 << 30)
        };
        let is_narrow = fits(&varying, step) && predicate.undecided.iter().all(|it| fits(it, self.lane_step(it)));
        if size < 4 || lanes.len() < GATHERED_LANES || self.is_scattered(&rest) || !is_narrow {
            return None;
        }
        let offsets = builder.lane_bits(Type::I32, |lane| step.wrapping_mul(lane as i64) as u64);
        let offsets = scattered.map_or(offsets, |scattered| if step == 0 { scattered } else { scattered + offsets });
        // Lanes that mean nothing have any offsets.
        let wanted = (0..builder.capacity(ty)).map(|lane| if lanes.contains(&lane) { ty.ones() } else { 0 });
        let wanted = builder.pure(Op::Constant(wanted.collect()), ty.mask());
        let mask = self.mask(predicate, &lanes).convert(ty.mask()) & wanted;
        Some(Op::Gather(self.address(access, &rest, size, 0), offsets.id, mask.id))
    }

    pub(super) fn store(&mut self, target: &Access, dtype: DType, value: Value<'b>, predicate: &Predicate) {
        let (position, size, value) = (&target.indices[0], dtype.size(), to_memory(value, dtype));
        let contiguous = self.lane_step(position) == 1 && !self.is_scattered(position);
        let is_plain = predicate.undecided.is_empty() && !matches!(self.places[target.array.0], Place::Registers(_));
        let mut keepers = [Emitter::keep_column, Emitter::keep_field].into_iter();
        if !contiguous && is_plain && keepers.any(|keep| keep(self, target, size, value, predicate.lanes.clone())) {
            return;
        }
        let store = |first: usize, lanes: Range<usize>| {
            let store = || match self.places[target.array.0] {
                Place::Registers(_) => self.held.store(target.array, self.cell(target), value, lanes.start),
                _ => {
                    let address = self.address(target, &(position.clone() - first as i64), size, first);
                    self.builder.store(Cells { address, size, lanes }, value);
                }
            };
            match self.test(predicate, first) {
                Some(test) => self.builder.when(test, store),
                None => store(),
            }
        };
        if contiguous && predicate.undecided.iter().all(|guard| self.is_uniform(guard)) {
            store(0, predicate.lanes.clone());
        } else {
            predicate.lanes.clone().for_each(|lane| store(lane, lane..lane + 1));
        }
    }

    /// Which cell of an array in registers an access reaches.
    fn cell(&self, access: &Access) -> usize {
        *self.range(&access.indices[0]).start() as usize
    }

    /// A processor does not foresee loads that step from page to page. While the innermost loop walks down such a
    /// column, it asks for the one beside it, which comes next.
    fn look_ahead(&self, access: &Access, size: usize) {
        const FAR_BYTES: u64 = 1024;
        let position = &access.indices[0];
        let running = |id: &LoopId| matches!(self.bindings[id.0].source, Source::Running { .. });
        let step = self.nest.all_loops().iter().rfind(running).map_or(0, |id| position.coefficient(id));
        let narrow = self.tile_loops().iter().all(|id| matches!(position.coefficient(id), 0 | 1));
        if step.unsigned_abs().saturating_mul(size as u64) >= FAR_BYTES && narrow {
            self.prefetch(access, size, 2 * LINE_BYTES);
        }
    }

    /// Nor does it foresee the rows or the pages that a list of indices picks. This asks for the same place in a later one.
    fn look_ahead_through(&self, access: &Access, size: usize) {
        const LARGE_BYTES: i64 = 1 << 20;
        const PAGE_BYTES: i64 = 4096;
        let (builder, position) = (self.builder, &access.indices[0]);
        let mut loaded = position.terms().iter().filter(|(variable, _)| matches!(variable, Variable::Loaded { .. }));
        let (Some(&(Variable::Loaded { node, limit }, step)), None) = (loaded.next(), loaded.next()) else { return };
        let Node::Load(list) = self.nest.node(node) else { return };
        let is_row = self.lane_step(position) == 1 && !self.is_scattered(position) && list.guards.is_empty();
        let apart = step.saturating_mul(size as i64);
        let entry = match self.places[list.array.0] {
            _ if !is_row || self.nest.dtype(node) != DType::I32 => None,
            Place::Argument(_) if apart >= PAGE_BYTES => self.next_entry(list),
            Place::Temporary(_) | Place::Scratch { .. } if limit.saturating_mul(apart) >= LARGE_BYTES => {
                // Past the end of those there is this much to read.
                let (pointer, displacement) = self.pointer(list, &list.indices[0], 4, 0);
                Some(builder.address(pointer, displacement + Place::SLACK_BYTES as i64 * 3 / 4))
            }
            _ => None,
        };
        let Some(entry) = entry else { return };
        let row = builder.pure(Op::Lane(builder.pure(Op::LoadOne(entry, 4), Type::I32).id, 0), Type::Word);
        let rest = position.filter(|variable, _| !matches!(variable, Variable::Loaded { .. }));
        let (pointer, displacement) = self.pointer(access, &rest, size, 0);
        builder.prefetch(builder.address(pointer + row * apart, displacement & -LINE_BYTES));
    }

    /// Where the entry after this one lies in a list of `i32`, or this one if its loop ends here.
    fn next_entry(&self, list: &Access) -> Option<Address> {
        let position = &list.indices[0];
        let along = position.loops().iter().next_back().filter(|&id| self.nest.loops[id.0].role == Role::Serial)?;
        if position.loaded().next().is_some() || self.nest.guards.iter().any(|guard| guard.loops().contains(along)) {
            return None;
        }
        let left = -Index::from(along) + (self.nest.extent(along) as i64 - 2);
        let ((varying, constant), (pointer, displacement)) =
            (self.word(self.builder.word(0), &left, 1, 0), self.pointer(list, position, 4, 0));
        let next = (varying + constant).select(pointer + position.coefficient(along) * 4, pointer);
        Some(self.builder.address(next, displacement))
    }

    /// Asks for the line that lies some bytes past an access, unless that is scratch, or not known yet.
    pub(super) fn prefetch(&self, access: &Access, size: usize, ahead: i64) {
        let position = &access.indices[0];
        if self.places[access.array.0].argument().is_some() && position.loaded().next().is_none() {
            let (pointer, displacement) = self.pointer(access, position, size, 0);
            self.builder.prefetch(self.builder.address(pointer, (displacement & -LINE_BYTES).wrapping_add(ahead)));
        }
    }

    pub(super) fn pointer(&self, access: &Access, position: &Index, size: usize, lane: usize) -> (Value<'b>, i64) {
        let (base, offset) = start_of(self.builder, self.places[access.array.0]);
        let (pointer, displacement) = self.word(base, position, size as i64, lane);
        (pointer, displacement.wrapping_add(offset))
    }

    pub(super) fn address(&self, access: &Access, position: &Index, size: usize, lane: usize) -> Address {
        let (pointer, displacement) = self.pointer(access, position, size, lane);
        self.builder.address(pointer, displacement)
    }

    /// The address of a lane or, where the predicate turns out not to hold, of some memory that is safe to load.
    fn harmless(&self, access: &Access, size: usize, lane: usize, predicate: &Predicate) -> Address {
        static NOTHING: [u8; 64] = [0; 64];
        let (pointer, displacement) = self.pointer(access, &access.indices[0], size, lane);
        match self.test(predicate, lane) {
            Some(test) => self
                .builder
                .address(test.select(pointer + displacement, NOTHING.as_ptr().expose_provenance() as i64), 0),
            None => self.builder.address(pointer, displacement),
        }
    }
}

/// Where an array in memory starts, as a word and a constant.
pub(super) fn start_of(builder: &Builder, place: Place) -> (Value<'_>, i64) {
    match place {
        Place::Argument(argument) | Place::Temporary(argument) => (entry(builder, ARGUMENTS, argument), 0),
        Place::Scratch { offset, .. } => (parameter(builder, SCRATCH), offset as i64),
        Place::Registers(_) => unreachable!("registers have no address"),
    }
}
