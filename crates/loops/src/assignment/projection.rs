//! Solves a producer's projection for its loops: which point wrote the cell that a reader asks for?

use crate::{Access, Assignment, Index, Loop, LoopId, LoopSet, Variable};

/// The loops of `index`, innermost first, if they count through `0..extent` like the digits of a number.
pub fn digits(index: &Index, extent: usize, loops: &[Loop]) -> Option<Vec<LoopId>> {
    let mut terms: Vec<(LoopId, i64)> = index.loop_terms().collect();
    terms.sort_by_key(|&(_, coefficient)| coefficient);
    let counted = terms.iter().try_fold(1, |weight: i64, &(id, coefficient)| {
        weight.checked_mul(loops[id.0].extent as i64).filter(|_| coefficient == weight)
    });
    let plain = index.offset == 0 && terms.len() == index.terms().len();
    (plain && counted == Some(extent as i64)).then(|| terms.into_iter().map(|(id, _)| id).collect())
}

/// Whether `access` reaches each cell of an array of `shape` at exactly one point of the loops that it uses.
pub(crate) fn covers(access: &Access, shape: &[usize], loops: &[Loop]) -> bool {
    let mut used = LoopSet::default();
    access.indices.iter().zip(shape).all(|(index, &extent)| {
        let repeats = used.meets(index.loops());
        used = used | index.loops();
        !repeats && digits(index, extent, loops).is_some()
    })
}

/// Why a projection cannot be solved yet.
pub(crate) enum Obstacle {
    /// It can once this loop of the reader is split into runs of this length.
    Split(LoopId, usize),
    /// It would take a division.
    Division,
}

/// The producer's counters at which `target`, which covers its array, is the cell at `indices`. Counters that the
/// target lacks are left at zero.
pub(crate) fn solve(
    producer: &Assignment,
    target: &Access,
    indices: &[Index],
    reader: &[Loop],
) -> Result<Vec<Index>, Obstacle> {
    let mut counters = vec![Index::default(); producer.loops.len()];
    for (written, read) in target.indices.iter().zip(indices) {
        let digits = digits(written, producer.points(written.loops()), &producer.loops).expect("the target covers");
        let Some((outermost, inner)) = digits.split_last() else { continue };
        let mut rest = read.clone();
        for id in inner {
            (rest, counters[id.0]) = divide(&rest, producer.extent(*id) as i64, reader)?;
        }
        counters[outermost.0] = rest;
    }
    Ok(counters)
}

/// The quotient and the remainder of `index` by `base`, where both are affine.
fn divide(index: &Index, base: i64, loops: &[Loop]) -> Result<(Index, Index), Obstacle> {
    let mut remainder = index.filter(|_, coefficient| coefficient % base != 0);
    remainder.offset = index.offset.rem_euclid(base);
    if remainder.escapes(base as usize, loops).next().is_none() {
        return Ok(((index.clone() - remainder.clone()).divide(base), remainder));
    }
    let split = remainder.terms().iter().find_map(|&(variable, coefficient)| {
        let Variable::Loop(id) = variable else { return None };
        let (run, extent) = ((base / coefficient.abs()) as usize, loops[id.0].extent);
        (base % coefficient == 0 && extent > run && extent % run == 0).then_some(Obstacle::Split(id, run))
    });
    Err(split.unwrap_or(Obstacle::Division))
}

#[cfg(test)]
mod tests {
    use einloom_core::Shape;

    use super::*;
    use crate::{LoopKind, Role};

    #[test]
    fn affine_division_agrees_with_integer_division() {
        let extents = Shape::from([4, 3]);
        let loops: Vec<Loop> =
            extents.iter().map(|&extent| Loop { extent, kind: LoopKind::Independent, role: Role::Serial }).collect();
        let mut solved = 0;
        for choice in Shape::from([25, 7, 20, 11]).indices() {
            let [outer, inner, offset, base] =
                [choice[0] as i64 - 12, choice[1] as i64 - 3, choice[2] as i64 - 5, choice[3] as i64 + 2];
            let index = Index::from(LoopId(0)) * outer + Index::from(LoopId(1)) * inner + offset;
            let Ok((quotient, remainder)) = divide(&index, base, &loops) else { continue };
            solved += 1;
            for point in extents.indices() {
                let at = |index: &Index| {
                    index.loop_terms().map(|(id, step)| step * point[id.0] as i64).sum::<i64>() + index.offset
                };
                assert_eq!((at(&quotient), at(&remainder)), (at(&index).div_euclid(base), at(&index).rem_euclid(base)));
            }
        }
        assert!(solved > 1000, "only {solved} divisions were affine");
    }
}
