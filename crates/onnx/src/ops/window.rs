//! The attributes that convolutions and pools share.

use einloom::{ConvOptions, DType, Padding, Tensor, Window};

use super::along;
use crate::evaluate::Call;
use crate::fault::require;

/// The most cells of a window that is larger than its input. Pads would let a few bytes ask for any amount of work.
const MAX_CELLS: usize = 1 << 20;

/// How a window slides along each spatial axis.
pub(super) struct Sliding {
    pub sizes: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub pads: Vec<(usize, usize)>,
}

/// Where `auto_pad` puts an odd cell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    /// It adds none: `pads` does.
    Off,
    High,
    Low,
}

impl AutoPad {
    pub fn of(call: &Call) -> AutoPad {
        use AutoPad::*;
        call.choice(
            "auto_pad",
            &[("NOTSET", Off), ("", Off), ("VALID", Off), ("SAME_UPPER", High), ("SAME_LOWER", Low)],
        )
    }

    /// So many cells, shared between the two ends.
    pub fn shares(self, total: i64) -> [i64; 2] {
        let half = total.div_euclid(2);
        if self == AutoPad::High { [half, total - half] } else { [total - half, half] }
    }
}

impl Sliding {
    /// A window of these sizes, with the pads that the node states.
    pub fn stated(call: &Call, sizes: &[usize]) -> Sliding {
        let [strides, dilations] = ["strides", "dilations"].map(|name| per_axis(call, name, sizes.len(), 1));
        require!(![sizes, &strides, &dilations].concat().contains(&0), "a window's size, stride or dilation is zero");
        let pads = per_axis(call, "pads", 2 * sizes.len(), 0);
        let pads = pads.iter().copied().zip(pads[sizes.len()..].iter().copied()).collect();
        Sliding { sizes: sizes.to_vec(), strides, dilations, pads }
    }

    /// A window of these sizes over `x`, with the pads that `auto_pad` may ask for.
    pub fn over(call: &Call, x: &Tensor, sizes: &[usize]) -> Sliding {
        require!(spatial(x).len() == sizes.len(), "a window of {sizes:?} does not suit {}", x.shape());
        let cells = sizes.iter().fold(1_usize, |cells, &size| cells.saturating_mul(size));
        require!(cells <= MAX_CELLS.max(x.numel()), "a window of {sizes:?} is too large for {}", x.shape());
        let (mut sliding, automatic) = (Sliding::stated(call, sizes), AutoPad::of(call));
        for (axis, &extent) in spatial(x).iter().enumerate().filter(|_| automatic != AutoPad::Off) {
            let (low, high) = Padding::Same.amounts(extent, sliding.span(axis), sliding.strides[axis]);
            sliding.pads[axis] = if automatic == AutoPad::High { (low, high) } else { (high, low) };
        }
        sliding
    }

    /// The cells from a window's first to its last.
    pub fn span(&self, axis: usize) -> usize {
        (self.sizes[axis] - 1) * self.dilations[axis] + 1
    }

    /// How many windows fit along an axis of this extent.
    pub fn count(&self, axis: usize, extent: usize) -> usize {
        let (low, high) = self.pads[axis];
        (low + extent + high).checked_sub(self.span(axis)).map_or(0, |room| room / self.strides[axis] + 1)
    }

    /// Where along `axis` each cell of so many `windows` lies. It broadcasts to `(sizes..., windows...)`.
    pub fn places(&self, axis: usize, windows: &[usize]) -> Tensor {
        let rank = windows.len();
        let steps = |count, step: usize, at: usize| {
            along(&(Tensor::arange(count, DType::I64) * step as i64), at as isize, 2 * rank)
        };
        let within = steps(self.sizes[axis], self.dilations[axis], axis);
        within + steps(windows[axis], self.strides[axis], rank + axis) - self.pads[axis].0 as i64
    }

    pub fn window(&self) -> Window {
        Window::new(&self.sizes[..]).stride(&self.strides[..]).dilation(&self.dilations[..]).padding(&self.pads[..])
    }

    pub fn conv_options(&self, call: &Call) -> ConvOptions {
        let options = ConvOptions::new().stride(&self.strides[..]).dilation(&self.dilations[..]);
        options.padding(&self.pads[..]).groups(call.or("group", 1))
    }
}

/// The extents after the batch and the channels.
pub(super) fn spatial(x: &Tensor) -> &[usize] {
    require!(x.rank() > 2, "{} must be (batch, channels, spatial...)", x.shape());
    &x.shape()[2..]
}

/// An attribute with `count` numbers.
pub(super) fn per_axis(call: &Call, name: &str, count: usize, default: usize) -> Vec<usize> {
    let given = call.get::<Vec<usize>>(name).filter(|given| !given.is_empty()).unwrap_or_else(|| vec![default; count]);
    require!(given.len() == count, "`{name}` must have {count} numbers, not {given:?}");
    given
}
