//! The size that an image is scaled to, and the part of it that is kept.

use std::ops::Range;

use crate::Result;
use crate::source::Config;

/// The longest side that an image may be brought to.
const MAX_SIDE: usize = 1 << 13;

#[derive(Clone, Copy, Debug)]
pub struct Framing {
    scaling: Scaling,
    /// The middle part that is kept after scaling.
    pub size: [usize; 2],
    margin: Margin,
}

#[derive(Clone, Copy, Debug)]
pub enum Scaling {
    /// To this height and width.
    Stretch([usize; 2]),
    /// In proportion, until the shorter side is so long.
    Shorter(usize),
}

/// How the first margin is rounded, where an odd number of pixels is cut off.
#[derive(Clone, Copy, Debug)]
pub enum Margin {
    Down,
    Even,
}

impl Framing {
    /// A fault is laid to the `key` of `config`.
    pub fn new(scaling: Scaling, size: [usize; 2], margin: Margin, config: &Config, key: &str) -> Result<Framing> {
        let least = scaling.of([1, 1]);
        if size.iter().any(|&side| side > MAX_SIDE) {
            Err(config.invalid(key, format!("must be at most {MAX_SIDE}")))
        } else if size[0] > least[0] || size[1] > least[1] {
            Err(config.unsupported(key, "no larger than the scaled image"))
        } else {
            Ok(Framing { scaling, size, margin })
        }
    }

    /// The height and the width that an `image` is scaled to, and the rows and the columns that are then kept.
    pub fn of(&self, image: [usize; 2]) -> ([usize; 2], [Range<usize>; 2]) {
        let scaled = self.scaling.of(image);
        let kept = [0, 1].map(|axis| {
            let cut = scaled[axis] - self.size[axis];
            let first = match self.margin {
                Margin::Down => cut / 2,
                Margin::Even => (cut as f64 / 2.0).round_ties_even() as usize,
            };
            first..first + self.size[axis]
        });
        (scaled, kept)
    }
}

impl Scaling {
    fn of(self, image @ [height, width]: [usize; 2]) -> [usize; 2] {
        match self {
            Scaling::Stretch(sides) => sides,
            Scaling::Shorter(length) => image.map(|side| length * side / height.min(width)),
        }
    }
}

/// The length of which `side` is the share that the `crop_pct` of `config` gives.
pub fn before_cropping(side: usize, config: &Config) -> Result<usize> {
    match config.or("crop_pct", 0.875)? {
        share @ 0.1..=1.0 => Ok((side as f64 / share) as usize),
        _ => Err(config.unsupported("crop_pct", "from 0.1 to 1")),
    }
}
