//! Recognises the contractions that a library can take, and that are worth a kernel of their own.

use einloom_core::DType;
use einloom_core::settings::Precision;
use einloom_loops::{Access, Assignment, Contraction, Index, LoopKind, LoopSet, Node, NodeId};

/// With fewer multiplications than this, a fused epilogue is worth more than a library's speed.
const MIN_PRODUCTS: usize = 1 << 22;
/// A batch of products needs more, since it is mostly attention's, which fuses with far more than an epilogue.
const MIN_BATCHED_PRODUCTS: usize = 1 << 26;
/// With fewer rows, columns or terms, a product goes at the speed of memory, and fusing it spares some of that.
const MIN_EXTENT: usize = 8;

/// A large sum of products of floats. Each pair of entries is for the left factor and for the right, whose side has the
/// innermost independent loop.
pub(super) struct Sum<'a> {
    pub assignment: &'a Assignment,
    /// The factors, before they are widened to the accumulator's dtype.
    pub factors: [NodeId; 2],
    /// What they are computed from.
    pub sources: [&'a Access; 2],
    /// The loops that only that factor varies with.
    pub sides: [LoopSet; 2],
    /// The other independent loops.
    pub batch: LoopSet,
    pub terms: LoopSet,
    /// The one dtype in which a library is to take both factors.
    pub dtype: DType,
    pub precision: Precision,
    /// The node through which alone the sum is read: it is in that dtype, or in the accumulator's.
    pub total: NodeId,
}

impl Sum<'_> {
    pub fn of(assignment: &Assignment) -> Option<Sum<'_>> {
        let is_large = assignment.points(assignment.all_loops()) >= MIN_PRODUCTS;
        let mut contraction = (is_large && takes_every_term(assignment)).then(|| Contraction::of(assignment))??;
        if contraction.sides[0].iter().next_back() > contraction.sides[1].iter().next_back() {
            contraction.sides.reverse();
            contraction.factors.reverse();
        }
        let (accumulator, wide) = (assignment.accumulators[0], assignment.dtype(contraction.factors[0]));
        let starts_at_zero = matches!(assignment.node(accumulator.initial), Node::Constant(zero) if zero.bits() == 0);
        if !(starts_at_zero && matches!(wide, DType::F32 | DType::F64) && is_worthwhile(assignment, &contraction)) {
            return None;
        }
        let factors = contraction.factors.map(|factor| match *assignment.node(factor) {
            Node::Convert(half) if wide == DType::F32 && matches!(assignment.dtype(half), DType::F16 | DType::BF16) => {
                half
            }
            _ => factor,
        });
        let dtype = match factors.map(|factor| assignment.dtype(factor)) {
            [left, right] if left == right => left,
            // Unlike `f16`, it has the range of the other.
            dtypes if accumulator.precision == Precision::Fast && dtypes.contains(&DType::BF16) => DType::BF16,
            _ => wide,
        };
        Some(Sum {
            assignment,
            factors,
            sources: contraction.loads(assignment).try_into().ok()?,
            sides: contraction.sides,
            batch: contraction.batch(assignment),
            terms: contraction.reduced,
            dtype,
            precision: accumulator.precision,
            total: total(assignment, dtype)?,
        })
    }

    /// The load that a factor is, if a library could make it.
    pub fn plain_load(&self, side: usize) -> Option<&Access> {
        let (factor, assignment) = (self.factors[side], self.assignment);
        let is_loaded = matches!(assignment.node(factor), Node::Load(_)) && assignment.dtype(factor) == self.dtype;
        Some(self.sources[side]).filter(|access| is_loaded && is_affine(access))
    }

    /// Where the sum goes, if there is no epilogue and a library could store it.
    pub fn plain_store(&self) -> Option<&Access> {
        let [write] = &self.assignment.writes[..] else { return None };
        Some(&write.target).filter(|access| write.value == self.total && is_affine(access))
    }
}

/// Whether all points may run. Where data bounds the work, as a cache's position does, most would be waste.
fn takes_every_term(assignment: &Assignment) -> bool {
    assignment.guards.is_empty()
        && assignment.loops_of(LoopKind::Ordered).is_empty()
        && assignment.bounds().next().is_none()
        && assignment.shortcuts.iter().all(|shortcut| !shortcut.obligatory)
}

fn is_worthwhile(assignment: &Assignment, contraction: &Contraction) -> bool {
    let Contraction { sides: [rows, columns], reduced: terms, .. } = *contraction;
    let (each, all) = (assignment.points(rows | columns | terms), assignment.points(assignment.all_loops()));
    (each >= MIN_PRODUCTS || all >= MIN_BATCHED_PRODUCTS)
        && [rows, columns, terms].into_iter().all(|loops| assignment.points(loops) >= MIN_EXTENT)
}

/// The sum rounded to `dtype` if nothing else reads it, and otherwise the sum itself.
fn total(assignment: &Assignment, dtype: DType) -> Option<NodeId> {
    let find = |wanted: (Node, DType)| assignment.nodes.iter().position(|node| *node == wanted).map(NodeId);
    let exact = find((Node::Reduced(0), dtype.accumulator()))?;
    let readers = assignment.nodes.iter().flat_map(|(node, _)| node.operands()).chain(assignment.roots());
    let is_read_once = readers.filter(|&node| node == exact).count() == 1;
    Some(find((Node::Convert(exact), dtype)).filter(|_| is_read_once).unwrap_or(exact))
}

fn is_affine(access: &Access) -> bool {
    access.guards.is_empty() && access.indices.iter().flat_map(Index::loaded).next().is_none()
}
