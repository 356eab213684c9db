//! Loads and stores that stride from lane to lane, but are contiguous along an unrolled loop. Each lane's *row* moves whole,
//! and the square of them is transposed in registers, so that each iteration of that loop has a *column*.

use std::ops::Range;

use einloom_loops::{Access, Index, LoopId, Role};

use super::Emitter;
use crate::vector::{Cells, Op, Type, Value, ValueId};

/// Rows that are further apart than this, in bytes, are long enough for a processor to stream, and too long to keep in cache.
const MAX_PITCH: u64 = 16 << 10;

/// A column that is to be stored.
pub(super) struct Column<'b> {
    square: Square,
    /// Which of the square's columns it is, in the order of memory.
    place: usize,
    rows: Range<usize>,
    value: Value<'b>,
}

/// Where a square lies. All but the pointer count bytes.
#[derive(Clone, Copy, PartialEq)]
struct Square {
    pointer: ValueId,
    displacement: i64,
    pitch: i64,
    size: usize,
}

impl<'b> Emitter<'b> {
    /// The square around an access, the loop along its rows, and the place of this iteration's column.
    fn square(&self, access: &Access, size: usize) -> Option<(Square, LoopId, usize)> {
        let (position, lanes) = (&access.indices[0], self.builder.lanes());
        let unrolled = self.nest.loops_where(|each| matches!(each.role, Role::Unrolled(step) if step >= lanes));
        let across = unrolled.iter().find(|&id| position.coefficient(id).unsigned_abs() == 1)?;
        let is_changed = self.nest.loads().any(|(_, load)| load.array == access.array)
            && self.nest.targets().any(|target| target.array == access.array);
        if is_changed || self.lane_step(position) == 0 || position.loaded().next().is_some() {
            return None;
        }
        let turn = *self.bindings[across.0].range.start() as usize % lanes;
        let place = if position.coefficient(across) > 0 { turn } else { lanes - 1 - turn };
        let (pointer, displacement) = self.pointer(access, &(position.clone() - place as i64), size, 0);
        let pitch = self.lane_step(position).wrapping_mul(size as i64);
        Some((Square { pointer: pointer.id, displacement, pitch, size }, across, place))
    }

    /// This iteration's column, if there is a square. Of each row, only the cells at which `guards` surely hold are loaded.
    pub(super) fn load_column(&self, access: &Access, size: usize, ty: Type, guards: &[&Index]) -> Option<Value<'b>> {
        let (square, across, place) = self.square(access, size)?;
        let (lanes, sense) = (self.builder.lanes(), access.indices[0].coefficient(across));
        let extent = Index::from(across).within(self.nest.extent(across));
        let slopes = Vec::from_iter(guards.iter().copied().chain(&extent).map(|guard| {
            [*self.range(guard).start(), self.lane_step(guard), guard.coefficient(across) * sense].map(i128::from)
        }));
        let load = |row: usize| {
            let holds = |&column: &usize| {
                let offset = column as i128 - place as i128;
                slopes.iter().all(|[here, down, along]| here + down * row as i128 + along * offset >= 0)
            };
            let columns = (0..lanes).find(holds)?..(0..lanes).rfind(holds)? + 1;
            let cells = self.row(square, row, columns);
            Some(self.builder.pure(Op::Load(cells), ty))
        };
        let rows = Vec::from_iter(self.within_extent().lanes.map(load));
        if place == 0 {
            self.ask_ahead(square);
        }
        let any = rows.iter().find_map(|&row| row)?;
        Some(transposed((0..lanes).map(|row| rows.get(row).copied().flatten().unwrap_or(any)).collect(), place))
    }

    /// A processor does not foresee so many short streams, so a fold in order asks for the square of its next register.
    fn ask_ahead(&self, square: Square) {
        let (lanes, pitch) = (self.builder.lanes(), square.pitch.unsigned_abs());
        if !self.nest.reassociates() && pitch <= MAX_PITCH {
            (lanes..2 * lanes).for_each(|row| self.builder.prefetch(self.row(square, row, 0..1).address));
        }
    }

    /// Keeps some rows of a column for [`store_squares`](Self::store_squares), if there is a square.
    pub(super) fn keep_column(&mut self, target: &Access, size: usize, value: Value<'b>, rows: Range<usize>) -> bool {
        let column = self.square(target, size).map(|(square, _, place)| Column { square, place, rows, value });
        column.map(|column| self.columns.push(column)).is_some()
    }

    /// Stores the columns that have been kept, row by row.
    pub(super) fn store_squares(&mut self) {
        let lanes = self.builder.lanes();
        while let Some(&Column { square, value: any, .. }) = self.columns.first() {
            let mut columns = vec![(0..0, any); lanes];
            for Column { place, rows, value, .. } in self.columns.extract_if(.., |column| column.square == square) {
                columns[place] = (rows, value);
            }
            for row in 0..lanes {
                let places = Vec::from_iter((0..lanes).filter(|&place| columns[place].0.contains(&row)));
                for run in places.chunk_by(|place, next| place + 1 == *next) {
                    let value = transposed(columns.iter().map(|&(_, value)| value).collect(), row);
                    self.builder.store(self.row(square, row, run[0]..run[0] + run.len()), value);
                }
            }
        }
    }

    fn row(&self, Square { pointer, displacement, pitch, size }: Square, row: usize, lanes: Range<usize>) -> Cells {
        let displacement = displacement.wrapping_add(pitch.wrapping_mul(row as i64));
        Cells { address: self.builder.address(self.builder.value(pointer), displacement), size, lanes }
    }
}

/// One column of a square of registers. Each round swaps one bit between the row's number and the lane's; the rounds
/// that the columns have in common are written once.
fn transposed(mut rows: Vec<Value>, column: usize) -> Value {
    let capacity = rows[0].builder.capacity(rows[0].ty());
    while rows.len() > 1 {
        let bit = rows.len() / 2;
        let source = |lane: usize| (lane & !bit | column & bit) + if lane & bit == 0 { 0 } else { capacity };
        rows = (0..bit).map(|row| rows[row].shuffle(rows[row + bit], source)).collect();
    }
    rows[0]
}
