//! Normalisations of a sum, which they give too.

use einloom::{DType, Tensor};

use super::sum;
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::norms::{Standardized, in_groups};
use crate::ops::{along, wide};

/// BERT's, which these ops were made for.
const EPSILON: f64 = 1e-12;

pub(super) fn layer(call: &Call) -> Vec<Tensor> {
    skipped(call, &sum(call, &[1, 4]), Standardized::of, call.optional(3))
}

pub(super) fn root_mean_square(call: &Call) -> Vec<Tensor> {
    skipped(call, &sum(call, &[1, 3]), Standardized::about_zero, None)
}

fn skipped(
    call: &Call,
    sum: &Tensor,
    standardize: fn(&Tensor, &[isize], f64) -> Standardized,
    bias: Option<&Tensor>,
) -> Vec<Tensor> {
    let ([x, _, scale], standard) = (call.inputs(), standardize(sum, &[-1], call.or("epsilon", EPSILON)));
    let scaled = standard.scaled(scale, bias).cast(x.dtype());
    vec![scaled, standard.mean.cast(DType::F32), standard.gain.cast(DType::F32), sum.cast(x.dtype())]
}

/// The embeddings of words, positions and segments. The second output counts each sequence's words.
pub(super) fn of_embeddings(call: &Call) -> Vec<Tensor> {
    let (words, dtype) = (call.input(0), call.input(2).dtype());
    require!(words.rank() == 2, "the ids must be (batch, steps), not {}", words.shape());
    let rows = |table: usize, ids: &Tensor| {
        let table = call.input(table);
        wide(&table.take(&ids.within("an id", 0..=table.size(0) as i64 - 1).clamped(), 0))
    };
    let positions = call.optional(8).cloned().unwrap_or_else(|| Tensor::arange(words.size(1), DType::I32));
    let sum = call.optional(1).into_iter().fold(rows(2, words) + rows(3, &positions), |sum, ids| sum + rows(4, ids));
    let scaled = Standardized::of(&sum, &[-1], call.or("epsilon", EPSILON)).scaled(call.input(5), Some(call.input(6)));
    let counts = call.optional(7).map_or_else(|| words.zeros_like(), |mask| mask.eq(1)).count_nonzero(1);
    vec![scaled.cast(dtype), counts.cast(DType::I32), sum.cast(dtype)]
}

pub(super) fn grouped(call: &Call) -> Vec<Tensor> {
    let [x, scale, bias] = call.inputs();
    let channels = if call.or("channels_last", true) { -1 } else { 1 };
    let mut sum = wide(x).moveaxis(channels, 1);
    if let Some(skip) = call.optional(3) {
        sum += if skip.rank() == 2 { skip.unsqueeze([2, 3]) } else { skip.moveaxis(channels, 1) };
    }
    let sum = call.optional(4).into_iter().fold(sum, |sum, bias| sum + along(bias, 1, x.rank()));
    let scaled = in_groups(call, [&sum, scale, bias], call.required("groups"));
    let activated = if call.required("activation") { scaled.silu() } else { scaled };
    [activated, sum].map(|result| result.moveaxis(1, channels).cast(x.dtype())).into()
}
