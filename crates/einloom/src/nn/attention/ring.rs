//! Attention over a sequence that is cut among ranks.

use super::operands::{Operands, count};
use super::partial::Partial;
use super::{AttentionOptions, Layout};
use crate::distributed::Group;
use crate::error::CallerLine;
use crate::{DType, Tensor, Tree, checkpoint, unfold};

/// The keys and values of one rank, on their way round the ring.
#[derive(Clone, Tree)]
struct Travelling {
    keys: Tensor,
    values: Tensor,
    segments: Option<Tensor>,
}

/// [`attention`](super::attention) over a sequence of which each rank of `group` has its [part](Group::part). It takes this rank's
/// queries, keys and values, and gives its part of the result.
///
/// Keys and values go round the ranks, and each part travels while the one before is attended to, so no rank holds all the
/// scores. Positions count along the whole sequence, and the ids of segments are those of this rank's part. It takes
/// no mask, bias, position, pages or blocks.
///
/// ```
/// # use einloom::{distributed::simulate, prelude::*};
/// use einloom::nn::{AttentionOptions, ring_attention};
///
/// let means = simulate(3, |world| {
///     let (one, value) = (Tensor::ones([1, 1], DType::F32), Tensor::full([1, 1], 2.0 * world.rank() as f32));
///     ring_attention(&one, &one, &value, &AttentionOptions::new().causal(), world).item::<f32>()
/// })?;
/// assert_eq!(means, [0.0, 1.0, 2.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "context_parallel", alias = "sequence_parallel")]
#[track_caller]
pub fn ring_attention(
    queries: &Tensor,
    keys: &Tensor,
    values: &Tensor,
    options: &AttentionOptions,
    group: &Group,
) -> Tensor {
    options.require_only("ring", &["sinks", "segments"]);
    let layout = Layout::of([queries, keys, values].map(Tensor::shape));
    layout.check(options);

    let (_line, rank, ranks) = (CallerLine::hold(), group.rank_tensor(), group.size());
    let operands = |queries: &Tensor, part: &Travelling, hops: &Tensor| {
        let source = (&rank - hops).floor_mod(count(ranks));
        let ahead = &rank * count(layout.queries) - source * count(layout.keys);
        let places =
            [ahead + Tensor::arange(layout.queries, DType::I32).unsqueeze(1), Tensor::arange(layout.keys, DType::I32)];
        let segments = options.segments.clone().zip(part.segments.clone()).map(|([queries, _], keys)| [queries, keys]);
        let options = AttentionOptions { places: Some(places), segments, ..options.clone() };
        Operands::new(&layout, [queries, &part.keys, &part.values], &options)
    };
    // Reverse mode would otherwise keep the weights of every part.
    let attend =
        checkpoint(|(queries, part, hops): &(Tensor, Travelling, Tensor)| operands(queries, part, hops).partial());
    let attend = |part: &Travelling, hops: &Tensor| attend(&(queries.clone(), part.clone(), hops.clone()));
    let pass_on = |part: &Travelling| group.permute(part, |rank| Some((rank + 1) % ranks));

    let segments = options.segments.clone().map(|[_, keys]| keys);
    let own = Travelling { keys: keys.clone(), values: values.clone(), segments };
    let first = operands(queries, &own, &count(0));
    let start = (Partial::blind(&first.partial()), own, Tensor::scalar(0));
    let ((so_far, last, hops), ()) = unfold(ranks - 1, &start, |(so_far, part, hops)| {
        let next = pass_on(part);
        ((so_far.joined(&attend(part, hops)), next, hops + 1), ())
    });
    layout.ungrouped(&so_far.joined(&attend(&last, &hops)).beside(first.sinks.as_ref())).cast(queries.widened().1)
}
