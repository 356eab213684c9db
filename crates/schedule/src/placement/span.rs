//! The axes along which a group can be cut, and the part of each member that a tile of one needs.

use einloom_loops::{Arrays, Assignment, Index, LoopId, LoopKind, digits};

use super::group::{Group, Member};

/// How a member's loop follows a shared axis: a tile that spans `a..=b` of the axis runs the loop over
/// `scale * a + low ..= scale * b + high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub along: LoopId,
    pub scale: i64,
    pub low: i64,
    pub high: i64,
}

impl Span {
    /// The iterations in a tile of this size.
    pub fn extent(&self, tile: usize) -> usize {
        (self.scale * (tile as i64 - 1) + self.high - self.low + 1) as usize
    }
}

/// An axis along which a group can be tiled.
#[derive(Clone, Debug)]
pub(crate) struct SharedAxis {
    pub extent: usize,
    /// One for each member.
    pub spans: Vec<Span>,
}

impl SharedAxis {
    /// The same axis, counted in steps of `factor`.
    fn coarsened(&self, factor: i64) -> SharedAxis {
        let coarse =
            |span: &Span| Span { scale: span.scale * factor, high: span.high + span.scale * (factor - 1), ..*span };
        SharedAxis { extent: self.extent.div_ceil(factor as usize), spans: self.spans.iter().map(coarse).collect() }
    }
}

/// Why a producer cannot follow an axis.
enum Obstacle {
    /// It writes several steps of the axis at a time, so it can once the axis is coarsened by this factor.
    Finer(i64),
    Tangled,
}

impl Group {
    /// `axis` with a span for `producer` too, if one of its loops follows that axis.
    pub(super) fn extended(&self, axis: &SharedAxis, producer: &Member, arrays: &Arrays) -> Option<SharedAxis> {
        match self.span(axis, producer, arrays) {
            Ok(span) => Some(SharedAxis { extent: axis.extent, spans: [&axis.spans[..], &[span]].concat() }),
            Err(Obstacle::Finer(factor)) if (factor as usize) < axis.extent => {
                self.extended(&axis.coarsened(factor), producer, arrays)
            }
            Err(_) => None,
        }
    }

    /// The part of `producer` that the members need for a tile of `axis`.
    fn span(&self, axis: &SharedAxis, producer: &Member, arrays: &Arrays) -> Result<Span, Obstacle> {
        let source = &producer.assignment;
        let mut union: Option<Span> = None;
        for (member, span) in self.members.iter().zip(&axis.spans) {
            for (_, read) in member.assignment.loads() {
                let Some(written) = source.targets().find(|written| written.array == read.array) else { continue };
                let mut moving =
                    (0..read.indices.len()).filter(|&each| read.indices[each].loops().contains(span.along));
                let (Some(each), None) = (moving.next(), moving.next()) else { return Err(Obstacle::Tangled) };
                let extent = arrays[read.array].ty.shape[each];
                let needed =
                    follow(span, &member.assignment, &read.indices[each], source, &written.indices[each], extent)?;
                let known = union.get_or_insert(needed);
                if (known.along, known.scale) != (needed.along, needed.scale) {
                    return Err(Obstacle::Tangled);
                }
                (known.low, known.high) = (known.low.min(needed.low), known.high.max(needed.high));
            }
        }
        let span = union.ok_or(Obstacle::Tangled)?;
        let extent = source.extent(span.along) as i64;
        // What outlives the kernel must be written once: by no two tasks, and by some task.
        let partitions = (span.low, span.high) == (0, span.scale - 1) && span.scale * axis.extent as i64 >= extent;
        let private = source.targets().all(|target| producer.scratch.contains(&target.array));
        let narrow = 2 * (span.high - span.low + 1 - span.scale) < extent;
        let independent = source.loops[span.along.0].kind == LoopKind::Independent;
        if independent && (partitions || private && narrow) { Ok(span) } else { Err(Obstacle::Tangled) }
    }
}

/// The span of the producer whose `written` index must cover what `read` reaches over the reader's `span`.
fn follow(
    span: &Span,
    reader: &Assignment,
    read: &Index,
    producer: &Assignment,
    written: &Index,
    extent: usize,
) -> Result<Span, Obstacle> {
    let step = read.coefficient(span.along);
    if read.loaded().next().is_some() || read.loop_terms().any(|(_, other)| other.abs() > step) {
        return Err(Obstacle::Tangled);
    }
    let (low, high) = read.without(span.along.into()).range(&reader.loops).into_inner();
    let moved =
        |own: i64, rest: i64| own.checked_mul(step).and_then(|own| own.checked_add(rest)).ok_or(Obstacle::Tangled);
    // A ragged split counts past the end of its axis, under a guard.
    let digits = digits(written, producer.points(written.loops()).max(extent), &producer.loops);
    let along = digits.and_then(|digits| digits.last().copied()).ok_or(Obstacle::Tangled)?;
    let (weight, scale) = (written.coefficient(along), moved(span.scale, 0)?);
    if scale % weight != 0 {
        return Err(if weight % scale == 0 { Obstacle::Finer(weight / scale) } else { Obstacle::Tangled });
    }
    let (low, high) = (moved(span.low, low)?.div_euclid(weight), moved(span.high, high)?.div_euclid(weight));
    Ok(Span { along, scale: scale / weight, low, high })
}
