//! Ops that only move elements: they are projections, with guards where there is padding.

use std::ops::Range;

use super::Lowering;
use crate::assignment::{Composer, linear};
use crate::{Access, ArrayId, Index, LoopKind};

/// Up to this many parts are joined by a chain of selects, which fuses into its reader. More are stored one by one.
const SELECTED_PARTS: usize = 4;

impl Lowering {
    fn view(&mut self, source: ArrayId, result: ArrayId, project: impl Fn(usize, &[Index]) -> Index) {
        self.map(result, |this, composer, indices| {
            let indices: Vec<Index> = (0..this.ty(source).shape.rank()).map(|axis| project(axis, indices)).collect();
            this.load(composer, source, &indices)
        });
    }

    pub(super) fn broadcast(&mut self, source: ArrayId, axes: &[usize], result: ArrayId) {
        let shape = self.ty(source).shape.clone();
        self.view(source, result, |axis, indices| indices[axes[axis]].clone() * i64::from(shape[axis] != 1));
    }

    pub(super) fn transpose(&mut self, source: ArrayId, permutation: &[usize], result: ArrayId) {
        let moved_to = |axis| permutation.iter().position(|&from| from == axis).expect("a permutation has every axis");
        self.view(source, result, |axis, indices| indices[moved_to(axis)].clone());
    }

    pub(super) fn reverse(&mut self, source: ArrayId, axes: &[usize], result: ArrayId) {
        let shape = self.ty(source).shape.clone();
        self.view(source, result, |axis, indices| match axes.contains(&axis) {
            true => -indices[axis].clone() + (shape[axis] as i64 - 1),
            false => indices[axis].clone(),
        });
    }

    pub(super) fn slice(&mut self, source: ArrayId, start: &[usize], stride: &[usize], result: ArrayId) {
        self.view(source, result, |axis, indices| indices[axis].clone() * stride[axis] as i64 + start[axis] as i64);
    }

    /// Merges each run of axes into one, then splits that into the new ones. Both steps are affine, and a merge
    /// inlines wherever its reader's loops can be split to match.
    pub(super) fn reshape(&mut self, source: ArrayId, result: ArrayId) {
        let (from, to) = (self.ty(source).shape.clone(), self.ty(result).shape.clone());
        let runs = matching_runs(&from, &to);
        let split = |run: usize, indices: &[Index]| linear(&indices[runs[run].1.clone()], &to[runs[run].1.clone()]);
        let long: Vec<usize> = (0..from.rank()).filter(|&axis| from[axis] != 1).collect();
        if long.len() == runs.len() {
            // There is nothing to merge.
            let run = |axis: usize| long.binary_search(&axis).ok();
            return self.view(source, result, |axis, indices| run(axis).map_or(0.into(), |run| split(run, indices)));
        }
        let extents: Vec<usize> = runs.iter().map(|(run, _)| from[run.clone()].iter().product()).collect();
        let merged = self.temporary(self.ty(source).with_shape(extents));

        let mut composer = Composer::default();
        let indices = composer.counters(&from, LoopKind::Independent);
        let value = self.load(&mut composer, source, &indices);
        let flat = runs.iter().map(|(run, _)| linear(&indices[run.clone()], &from[run.clone()]));
        composer.write(Access::new(merged, flat.collect()), value);
        self.push(composer.finish());

        self.view(merged, result, split);
    }

    pub(super) fn pad(&mut self, source: ArrayId, filler: ArrayId, low: &[isize], interior: &[usize], result: ArrayId) {
        let shape = self.ty(source).shape.clone();
        if shape.iter().zip(interior).all(|(&extent, &holes)| extent <= 1 || holes == 0) {
            return self.map(result, |this, composer, indices| {
                let indices: Vec<Index> =
                    indices.iter().zip(low).map(|(index, &low)| index.clone() - low as i64).collect();
                let inside = composer.inside(&indices, &shape);
                let (value, filler) = (this.load(composer, source, &indices), this.load(composer, filler, &[]));
                if shape.contains(&0) { filler } else { composer.select(inside, value, filler) }
            });
        }
        self.prefill(result, filler);
        self.place(source, result, |axis, index| index * (interior[axis] as i64).wrapping_add(1) + low[axis] as i64);
    }

    pub(super) fn concatenate(&mut self, parts: &[ArrayId], axis: usize, result: ArrayId) {
        let mut end = 0;
        let parts: Vec<(ArrayId, i64)> = (parts.iter())
            .filter(|&&part| self.ty(part).shape[axis] > 0)
            .map(|&part| {
                let start = end;
                end += self.ty(part).shape[axis] as i64;
                (part, start)
            })
            .collect();
        if parts.len() > SELECTED_PARTS {
            for (part, start) in parts {
                self.place(part, result, |each, index| index + if each == axis { start } else { 0 });
            }
            return;
        }
        self.map(result, |this, composer, indices| {
            let mut earlier = None;
            for (part, start) in parts {
                let mut indices = indices.to_vec();
                indices[axis].offset -= start;
                let (reached, value) = (composer.holds([indices[axis].clone()]), this.load(composer, part, &indices));
                earlier = Some(earlier.map_or(value, |earlier| composer.select(reached, value, earlier)));
            }
            earlier.expect("a result with elements has a part")
        });
    }

    /// Stores each element of `source` where `project` sends it, if that is inside `target`.
    fn place(&mut self, source: ArrayId, target: ArrayId, project: impl Fn(usize, Index) -> Index) {
        let mut composer = Composer::default();
        let indices = composer.counters(&self.ty(source).shape, LoopKind::Independent);
        let value = self.load(&mut composer, source, &indices);
        let cell: Vec<Index> = indices.into_iter().enumerate().map(|(axis, index)| project(axis, index)).collect();
        self.write_inside(&mut composer, target, cell, value);
        self.push(composer.finish());
    }

    /// Stores `value`, skipping the points whose cell is outside `target`.
    pub(super) fn write_inside(
        &self,
        composer: &mut Composer,
        target: ArrayId,
        cell: Vec<Index>,
        value: crate::NodeId,
    ) {
        for (index, &extent) in cell.iter().zip(self.ty(target).shape.iter()) {
            index.within(extent).into_iter().for_each(|guard| composer.guard(guard));
        }
        composer.write(Access::new(target, cell), value);
    }
}

/// Cuts two shapes with the same nonzero count into the shortest runs of axes that hold equally many elements.
fn matching_runs(from: &[usize], to: &[usize]) -> Vec<(Range<usize>, Range<usize>)> {
    let mut runs = Vec::new();
    let (mut left, mut right) = (0..0, 0..0);
    while left.end < from.len() || right.end < to.len() {
        let count = |shape: &[usize], run: &Range<usize>| shape[run.clone()].iter().product::<usize>();
        if right.end == to.len() || (left.end < from.len() && count(from, &left) <= count(to, &right)) {
            left.end += 1;
        } else {
            right.end += 1;
        }
        if count(from, &left) == count(to, &right) && count(from, &left) > 1 {
            runs.push((left.clone(), right.clone()));
            (left, right) = (left.end..left.end, right.end..right.end);
        }
    }
    runs
}
