//! Ops on boxes in images.

mod bins;
mod regions;

use einloom::{BoxFormat, SuppressionOptions, Tensor};

use super::sifting::joined;
use super::{Nature, Op};
use crate::evaluate::Call;
use crate::fault::{Outcome, require};

pub(super) const OPS: &[Op] = &[
    Op::one("NonMaxSuppression", suppress).reading(&[2, 3, 4]).that(Nature::Sifts),
    Op::one("RoiAlign", regions::align).not_training(&[1]),
    Op::one("MaxRoiPool", regions::max_pool).not_training(&[1]),
];

fn suppress(call: &Call) -> Tensor {
    let [boxes, scores] = call.inputs();
    let fits = boxes.rank() == 3 && scores.rank() == 3;
    require!(fits, "the boxes and the scores must have three axes, not be {} and {}", boxes.shape(), scores.shape());
    let number = |position| call.optional(position).filter(|it| it.numel() > 0).map(|_| call.read::<f64>(position));
    let overlap = number(3).unwrap_or(0.0);
    require!((0.0..=1.0).contains(&overlap), "the threshold of overlap must be from 0 to 1, not {overlap}");
    let format = if call.or("center_point_box", false) { BoxFormat::Centered } else { BoxFormat::Corners };
    let options = SuppressionOptions::new(overlap).limit(number(2).unwrap_or(0.0) as usize).format(format);
    let options = number(4).into_iter().fold(options, SuppressionOptions::scores_above);
    joined(&boxes.non_max_suppression(scores, &options).or_raise()).t()
}
