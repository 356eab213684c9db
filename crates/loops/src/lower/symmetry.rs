//! The product of an array with itself, as in a covariance, is symmetric, so one triangle of it is enough.

use einloom_core::settings::Precision;

use super::Lowering;
use super::contraction::Terms;
use crate::{ArrayId, Composer, Index, LoopKind, Order, Shortcut};

/// A smaller triangle leaves out few whole tiles.
const MIN_ORDER: usize = 96;
/// A result with more rows than this for each term of its sums had better not be stored whole, as mirroring needs.
const ROWS_PER_TERM: usize = 2;

/// An array, and the cell of it that a product takes.
type Factor = (ArrayId, Vec<Index>);

impl Lowering {
    /// Whether the factors are one and the same once the last two indices of the result's `cell` are.
    pub(super) fn is_large_and_symmetric(&self, composer: &Composer, factors: &[Factor; 2], cell: &[Index]) -> bool {
        let [.., row, column] = cell else { return false };
        let reduced = composer.loops().iter().filter(|each| each.kind == LoopKind::Reduction);
        let terms = reduced.fold(1_usize, |terms, each| terms.saturating_mul(each.extent));
        let [rows, columns] = [row, column].map(|index| *index.range(composer.loops()).end() as usize + 1);
        let is_large = rows == columns && (MIN_ORDER..=terms.saturating_mul(ROWS_PER_TERM)).contains(&rows);
        let [(left, left_cell), (right, right_cell)] = factors;
        let are_sides = !left_cell.contains(column) && !right_cell.contains(row);
        is_large && are_sides && self.routine.processor.is_cpu() && {
            let mirrored =
                Vec::from_iter(left_cell.iter().map(|index| if index == row { column } else { index }.clone()));
            let mut probe = Composer::over(composer.loops().to_vec());
            self.load(&mut probe, *left, &mirrored) == self.load(&mut probe, *right, right_cell)
        }
    }

    pub(super) fn mirrored(&mut self, mut composer: Composer, factors: [Factor; 2], result: ArrayId, cell: Vec<Index>) {
        let (lower, last) = (self.like(result), cell.len() - 1);
        let depth = |cell: &[Index]| cell[last - 1].clone() - cell[last].clone();
        self.routine.arrays[lower].pinned = true;
        composer.shortcut(Shortcut { guard: depth(&cell), cuts: LoopKind::Independent, obligatory: false });
        self.sum_of_products(composer, factors, (Terms::All, Order::Any, Precision::Default), lower, cell);
        self.map(result, |this, composer, cell| {
            let mut image = cell.to_vec();
            image.swap(last - 1, last);
            let is_lower = composer.holds([depth(cell)]);
            let [own, opposite] = [cell, &image].map(|cell| this.load(composer, lower, cell));
            composer.select(is_lower, own, opposite)
        });
    }
}
