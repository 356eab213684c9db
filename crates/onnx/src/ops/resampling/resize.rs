//! `Resize`, and `Upsample` before it.
//!
//! Extents and positions are worked out in `f32`, as ONNX Runtime does, since its roundings decide which cell is nearest.

use einloom::{Alignment, Edges, Interpolation, ResizeOptions, Tensor};

use crate::evaluate::Call;
use crate::fault::{refuse, require};
use crate::ops::along;

/// The most cells along a resized axis: `f32` counts no further.
const MAX_EXTENT: usize = 1 << f32::MANTISSA_DIGITS;

/// ONNX Runtime counts a position this near to the middle of two cells as a tie.
const TIE: f32 = 1e-6;

/// What becomes of one axis.
struct Stretch {
    axis: isize,
    old: usize,
    new: usize,
    scale: f32,
    /// The part that [`Mapping::Crop`] reads, as fractions of the axis.
    crop: [f32; 2],
}

/// A `coordinate_transformation_mode`.
#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    HalfPixel,
    Symmetric,
    PyTorch,
    Corners,
    Asymmetric,
    Shifted,
    Crop,
}

/// Makes a position whole, given the scale.
type Rounding = fn(f32, f32) -> f32;

fn past_half(position: f32) -> f32 {
    position - position.floor() - 0.5
}

impl Stretch {
    /// Where each new cell lies among the old ones.
    fn positions(&self, mapping: Mapping) -> impl Iterator<Item = f32> {
        let (old, new, scale, [start, end]) = (self.old as f32, self.new as f32, self.scale, self.crop);
        (0..self.new).map(|cell| cell as f32).map(move |cell| match mapping {
            Mapping::PyTorch | Mapping::Corners if new == 1.0 => 0.0,
            Mapping::HalfPixel | Mapping::PyTorch => (cell + 0.5) / scale - 0.5,
            Mapping::Symmetric => old / 2.0 * (1.0 - new / (scale * old)) + (cell + 0.5) / scale - 0.5,
            Mapping::Corners => cell * (old - 1.0) / (new - 1.0),
            Mapping::Asymmetric => cell / scale,
            Mapping::Shifted => (cell + 0.5) / scale,
            Mapping::Crop if new == 1.0 => 0.5 * (start + end) * (old - 1.0),
            Mapping::Crop => start * (old - 1.0) + cell * (end - start) * (old - 1.0) / (new - 1.0),
        })
    }

    fn changes_nothing(&self) -> bool {
        self.new == self.old && (self.old == 0 || self.scale == 1.0 && self.crop == [0.0, 1.0])
    }
}

pub(super) fn upsample(call: &Call) -> Tensor {
    let scales: Vec<f64> = call.setting("scales", 1).unwrap_or_else(|| refuse!("`scales` is missing"));
    let rounding: Rounding = |position, scale| if scale < 1.0 { position.ceil() } else { position.floor() };
    stretched(call, by_scales(call, &scales), Mapping::Asymmetric, rounding)
}

pub(super) fn resize(call: &Call) -> Tensor {
    use Mapping::*;
    if call.opset() < 11 {
        return upsample(call);
    }
    let mapping = call.choice(
        "coordinate_transformation_mode",
        &[
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", Symmetric),
            ("pytorch_half_pixel", PyTorch),
            ("align_corners", Corners),
            ("asymmetric", Asymmetric),
            ("tf_half_pixel_for_nn", Shifted),
            ("tf_crop_and_resize", Crop),
        ],
    );
    let rounding = call.choice::<Rounding>(
        "nearest_mode",
        &[
            ("round_prefer_floor", |position, _| position.floor() + f32::from(past_half(position) > TIE)),
            ("round_prefer_ceil", |position, _| position.floor() + f32::from(past_half(position) >= -TIE)),
            ("floor", |position, _| position.floor()),
            ("ceil", |position, _| position.ceil()),
        ],
    );
    let is_given = |position| call.optional(position).is_some_and(|input| input.numel() > 0);
    require!(is_given(2) != is_given(3), "it needs either scales or sizes");
    let mut stretches = match is_given(2) {
        true => by_scales(call, &call.read::<Vec<f64>>(2)),
        false => by_sizes(call, &call.read::<Vec<usize>>(3)),
    };
    if mapping == Crop && is_given(1) {
        let (region, count) = (call.read::<Vec<f64>>(1), stretches.len());
        require!(region.len() == 2 * count, "the region must have {} numbers, not {region:?}", 2 * count);
        for (nth, stretch) in stretches.iter_mut().enumerate() {
            stretch.crop = [region[nth] as f32, region[count + nth] as f32];
        }
    }
    stretched(call, stretches, mapping, rounding)
}

/// The axes that so many scales or sizes are for, as they are.
fn unstretched(call: &Call, count: usize) -> Vec<Stretch> {
    let x = call.input(0);
    let axes: Vec<isize> = call.or("axes", (0..x.rank() as isize).collect());
    require!(axes.len() == count, "{count} scales or sizes do not suit the axes {axes:?} of {}", x.shape());
    let stretch = |axis| Stretch { axis, old: x.size(axis), new: x.size(axis), scale: 1.0, crop: [0.0, 1.0] };
    axes.into_iter().map(stretch).collect()
}

fn by_scales(call: &Call, scales: &[f64]) -> Vec<Stretch> {
    require!(scales.iter().all(|&scale| scale > 0.0), "the scales must be positive, not {scales:?}");
    let scaled = |(same, &scale): (Stretch, &f64)| match scale as f32 {
        1.0 => same,
        scale => Stretch { new: (same.old as f32 * scale) as usize, scale, ..same },
    };
    unstretched(call, scales.len()).into_iter().zip(scales).map(scaled).collect()
}

fn by_sizes(call: &Call, sizes: &[usize]) -> Vec<Stretch> {
    let sized = |(same, &new): (Stretch, &usize)| Stretch { new, scale: new as f32 / same.old as f32, ..same };
    let mut stretches = Vec::from_iter(unstretched(call, sizes.len()).into_iter().zip(sizes).map(sized));
    let policy = call.choice::<Option<fn(f32, f32) -> f32>>(
        "keep_aspect_ratio_policy",
        &[("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))],
    );
    if let Some(scale) = policy.and_then(|choose| stretches.iter().map(|stretch| stretch.scale).reduce(choose)) {
        for stretch in &mut stretches {
            (stretch.new, stretch.scale) = ((stretch.old as f32 * scale).round() as usize, scale);
        }
    }
    stretches
}

fn stretched(call: &Call, mut stretches: Vec<Stretch>, mapping: Mapping, rounding: Rounding) -> Tensor {
    use Interpolation::*;
    let x = call.input(0);
    let mode = call.choice("mode", &[("nearest", Nearest), ("linear", Linear), ("bilinear", Linear), ("cubic", Cubic)]);
    stretches.retain(|stretch| !stretch.changes_nothing());
    if stretches.is_empty() {
        return x.clone();
    }
    let extents = Vec::from_iter(stretches.iter().map(|stretch| stretch.new));
    require!(extents.iter().all(|&extent| extent <= MAX_EXTENT), "cannot resize to {extents:?}: the limit is 2²⁴");
    let positions = |stretch: &Stretch| {
        let placed = |position| if mode == Nearest { rounding(position, stretch.scale) } else { position };
        stretch.positions(mapping).map(placed).map(f64::from).collect()
    };
    let options = ResizeOptions::new(mode)
        .axes(&Vec::from_iter(stretches.iter().map(|stretch| stretch.axis)))
        .scales(&Vec::from_iter(stretches.iter().map(|stretch| stretch.scale.max(f32::MIN_POSITIVE).into())))
        .alignment(Alignment::At(stretches.iter().map(positions).collect()))
        .cubic_slope(call.or("cubic_coeff_a", -0.75))
        .edges(if call.or("exclude_outside", false) { Edges::Exclude } else { Edges::Repeat });
    let mut resized = x.resize(extents, &if call.or("antialias", false) { options.antialias() } else { options });
    for stretch in stretches.iter().filter(|_| mapping == Mapping::Crop) {
        let inside = stretch.positions(mapping).map(|position| (0.0..=stretch.old as f32 - 1.0).contains(&position));
        let inside = along(&Tensor::from(Vec::from_iter(inside)), stretch.axis.rem_euclid(x.rank() as isize), x.rank());
        resized = inside.select(&resized, resized.full_like(call.or::<f64>("extrapolation_value", 0.0)));
    }
    if resized.dtype() == x.dtype() { resized } else { resized.round().cast(x.dtype()) }
}
