//! Cutting, joining and padding.

use einloom::{DType, PadMode, Tensor};

use super::{Op, along, axes_from};
use crate::evaluate::Call;
use crate::fault::{refuse, require};

pub(super) const OPS: &[Op] = &[
    Op::one("Slice", slice).reading(&[1, 2, 3, 4]),
    Op::many("Split", split).reading(&[1]),
    Op::one("Concat", concatenate),
    Op::one("Pad", pad).reading(&[1, 3]).not_training(&[2]).since(2),
    Op::one("CenterCropPad", centre).reading(&[1]),
    Op::one("ReverseSequence", reverse_sequence),
];

fn slice(call: &Call) -> Tensor {
    let [starts, ends]: [Vec<i64>; 2] =
        [("starts", 1), ("ends", 2)].map(|(name, input)| call.get(name).unwrap_or_else(|| call.read(input)));
    let axes: Vec<isize> = call.setting("axes", 3).unwrap_or_else(|| (0..).take(starts.len()).collect());
    let steps: Vec<i64> = call.read_optional(4).unwrap_or_else(|| vec![1; starts.len()]);
    let agree = [ends.len(), axes.len(), steps.len()] == [starts.len(); 3];
    require!(agree, "the starts {starts:?}, ends {ends:?}, axes {axes:?} and steps {steps:?} differ in length");
    let cut = |x: Tensor, at: usize| strided(&x, axes[at], [starts[at], ends[at]], steps[at]);
    (0..starts.len()).fold(call.input(0).clone(), cut)
}

fn strided(x: &Tensor, axis: isize, bounds: [i64; 2], step: i64) -> Tensor {
    require!(step != 0, "a step is zero");
    let extent = x.size(axis) as i64;
    // ONNX Runtime takes the greatest end for an open one in either direction, and some exporters count on that.
    let bounds = if step < 0 && bounds[1] >= i32::MAX.into() { [bounds[0], i64::MIN] } else { bounds };
    let [start, end] = bounds.map(|bound| if bound < 0 { bound + extent } else { bound });
    let (x, start, end) = match step > 0 || extent == 0 {
        true => (x.clone(), start.clamp(0, extent), end.clamp(0, extent)),
        false => (x.flip(axis), extent - 1 - start.clamp(0, extent - 1), extent - 1 - end.clamp(-1, extent - 1)),
    };
    let run = x.narrow(axis, start as usize, (end - start).max(0) as usize);
    if step.unsigned_abs() == 1 {
        run
    } else {
        run.step_by(axis, step.unsigned_abs().min(extent.max(1) as u64) as usize)
    }
}

fn split(call: &Call) -> Vec<Tensor> {
    let (x, axis, count) = (call.input(0), call.axis(0), call.output_count().max(1));
    let even = || {
        let length = x.size(axis).div_ceil(count);
        Vec::from_iter((0..count).map(|part| x.size(axis).saturating_sub(part * length).min(length)))
    };
    x.split(&call.setting::<Vec<usize>>("split", 1).filter(|lengths| !lengths.is_empty()).unwrap_or_else(even), axis)
}

fn concatenate(call: &Call) -> Tensor {
    let (mut parts, axis) = (call.variadic(), call.or("axis", 1));
    // Exporters join empty tensors of any shape, as PyTorch lets them.
    if parts.iter().any(|part| part.numel() > 0) {
        parts.retain(|part| part.numel() > 0);
    }
    Tensor::concatenate(parts, axis)
}

fn pad(call: &Call) -> Tensor {
    let x = call.input(0);
    let pads: Vec<i64> = call.get("pads").unwrap_or_else(|| call.read(1));
    let axes: Vec<isize> = call.read_optional(3).unwrap_or_else(|| axes_from(0, x));
    require!(pads.len() == 2 * axes.len(), "the pads {pads:?} are not two for each of the axes {axes:?}");
    let modes = [
        ("constant", None),
        ("reflect", Some(PadMode::Reflect)),
        ("edge", Some(PadMode::Edge)),
        ("wrap", Some(PadMode::Wrap)),
    ];
    let margins = Margins::of(x, axes.iter().enumerate().map(|(at, &axis)| (axis, [pads[at], pads[at + axes.len()]])));
    let stated = || Tensor::scalar(call.or("value", 0.0)).cast(x.dtype());
    match (call.choice("mode", &modes), call.optional(2).filter(|value| value.numel() > 0)) {
        (Some(mode), _) => margins.crop(x).pad_with(&margins.added, mode),
        (None, value) => margins.crop(&x.pad(&margins.added, value.map_or_else(stated, |value| value.reshape([])))),
    }
}

/// The cells that are added at both ends of each axis, and those that are taken off.
struct Margins {
    added: Vec<(usize, usize)>,
    taken: Vec<(usize, usize)>,
}

impl Margins {
    fn of(x: &Tensor, pads: impl Iterator<Item = (isize, [i64; 2])>) -> Margins {
        let (mut added, mut taken, rank) = (vec![(0, 0); x.rank()], vec![(0, 0); x.rank()], x.rank() as isize);
        for (axis, pads) in pads {
            require!((-rank..rank).contains(&axis), "axis {axis} is out of range for {}", x.shape());
            added[axis.rem_euclid(rank) as usize] = pads.map(|pad| pad.max(0) as usize).into();
            taken[axis.rem_euclid(rank) as usize] = pads.map(|pad| pad.min(0).unsigned_abs() as usize).into();
        }
        Margins { added, taken }
    }

    fn crop(&self, x: &Tensor) -> Tensor {
        (0..).zip(&self.taken).fold(x.clone(), |x, (axis, &(low, high))| {
            let length = x.size(axis).checked_sub(low).and_then(|rest| rest.checked_sub(high));
            x.narrow(axis, low, length.unwrap_or_else(|| refuse!("the pads take more than all of axis {axis}")))
        })
    }
}

fn centre(call: &Call) -> Tensor {
    let (x, extents) = (call.input(0), call.read::<Vec<usize>>(1));
    let axes = call.or("axes", axes_from(0, x));
    require!(axes.len() == extents.len(), "the shape {extents:?} has no extent for each of the axes {axes:?}");
    let pads = axes.into_iter().zip(extents).map(|(axis, extent)| {
        let added = extent as i64 - x.size(axis) as i64;
        (axis, [added / 2, added - added / 2])
    });
    let margins = Margins::of(x, pads);
    margins.crop(x).pad(&margins.added, false)
}

fn reverse_sequence(call: &Call) -> Tensor {
    let [x, lengths] = call.inputs();
    let (batch, time): (isize, isize) = (call.or("batch_axis", 1), call.or("time_axis", 0));
    require!(matches!((batch, time), (0, 1) | (1, 0)), "the axes of the batch and of time must be the first two");
    require!(lengths.has_shape([x.size(batch)]), "the lengths, {}, do not suit {}", lengths.shape(), x.shape());
    let steps = along(&Tensor::arange(x.size(time), DType::I64), time, x.rank());
    let lengths = along(&lengths.within("a length", 0..=x.size(time) as i64), batch, x.rank());
    x.take_along_axis(&steps.lt(&lengths).select(&lengths - 1 - &steps, &steps).clamped(), time)
}
