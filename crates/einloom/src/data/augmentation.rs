//! Random changes to images, as tensor code.

use crate::distributed::Shard;
use crate::error::require;
use crate::{Alignment, DType, Index, Interpolation, Key, ResizeOptions, Tensor};

/// Random flips, crops, affine maps and elastic warps, drawn anew for each image. It is tensor code, so it compiles into
/// a jitted step.
///
/// Each amount is the most that is drawn, uniformly and in either direction. All changes make one map of positions, so
/// an image is resampled once: exactly for flips and crops, and otherwise bilinearly.
///
/// ```
/// # use einloom::{data::Augmentation, prelude::*};
/// let images = Tensor::zeros([16, 3, 32, 32], DType::U8);
/// let changed = Augmentation::new().flip().crop(4).apply(&Key::new(0), &images);
/// assert_eq!(changed.ty(), images.ty());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Augmentation {
    flip: bool,
    padding: usize,
    affine: Affine,
    elastic: Option<Elastic>,
}

/// A smooth warp, in pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Elastic {
    reach: f64,
    spacing: usize,
}

/// The changes that fall between pixels. Angles are in radians.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Affine {
    rotation: f64,
    shear: f64,
    zoom: f64,
    shift: f64,
}

impl Augmentation {
    /// Changes nothing.
    pub fn new() -> Augmentation {
        Augmentation::default()
    }

    /// Mirrors half of the images, left to right.
    pub fn flip(self) -> Augmentation {
        Augmentation { flip: true, ..self }
    }

    /// Pads each side with so many pixels, and cuts out a random part of the original size.
    pub fn crop(self, padding: usize) -> Augmentation {
        Augmentation { padding, ..self }
    }

    /// Turns about the centre by up to so many degrees.
    #[track_caller]
    pub fn rotate(mut self, degrees: f64) -> Augmentation {
        require!("rotate", (0.0..=180.0).contains(&degrees), "the angle must be from 0 to 180, not {degrees}");
        self.affine.rotation = degrees.to_radians();
        self
    }

    /// Slants the columns by up to so many degrees.
    #[track_caller]
    pub fn shear(mut self, degrees: f64) -> Augmentation {
        require!("shear", (0.0..90.0).contains(&degrees), "the angle must be at least 0 and below 90, not {degrees}");
        self.affine.shear = degrees.to_radians();
        self
    }

    /// Magnifies by a factor between `1 - share` and `1 + share`.
    #[track_caller]
    pub fn zoom(mut self, share: f64) -> Augmentation {
        require!("zoom", (0.0..1.0).contains(&share), "the share must be at least 0 and below 1, not {share}");
        self.affine.zoom = share;
        self
    }

    /// Moves by up to this share of the height, and of the width.
    #[track_caller]
    pub fn shift(mut self, share: f64) -> Augmentation {
        require!("shift", (0.0..=1.0).contains(&share), "the share must be from 0 to 1, not {share}");
        self.affine.shift = share;
        self
    }

    /// Warps as if the image were rubber, which suits handwriting and tissue. The knots of a grid, at most `spacing`
    /// pixels apart, each move by up to so many `pixels` along each axis, and the points between follow cubic curves.
    ///
    /// Past about a third of the spacing, the image may fold over.
    #[track_caller]
    pub fn elastic(self, pixels: f64, spacing: usize) -> Augmentation {
        require!(
            "elastic",
            (0.0..f64::INFINITY).contains(&pixels),
            "the move must be finite and at least 0, not {pixels}"
        );
        require!("elastic", spacing > 0, "the knots must be at least one pixel apart");
        Augmentation { elastic: (pixels > 0.0).then_some(Elastic { reach: pixels, spacing }), ..self }
    }

    /// Changed copies of `images`, which are `(count, channels, height, width)`, in their dtype. What comes from outside
    /// an image is zero.
    #[track_caller]
    pub fn apply(&self, key: &Key, images: &Tensor) -> Tensor {
        self.changed(key, images, None)
    }

    /// As [`apply`](Self::apply), for one rank's shard of a batch. Each image changes as it would in the whole.
    #[track_caller]
    pub fn apply_sharded(&self, key: &Key, images: &Tensor, shard: &Shard) -> Tensor {
        self.changed(key, images, Some(shard))
    }

    #[track_caller]
    fn changed(&self, key: &Key, images: &Tensor, shard: Option<&Shard>) -> Tensor {
        let fits = images.rank() == 4 && (images.dtype().is_integer() || images.dtype().is_float());
        require!("augment", fits, "images are real numbers of (count, channels, height, width), not {}", images.ty());
        if *self == Augmentation::new() || images.numel() == 0 {
            return images.clone();
        }
        let (count, height, width) = (images.size(0), images.size(2), images.size(3));
        let (start, whole) = if let Some(shard) = shard { shard.span("augment", images) } else { (0, count) };
        // Only a warp splits the key, so the other changes keep their draws without one.
        let [key, for_warp] = if self.elastic.is_some() { key.split() } else { [key.clone(), key.clone()] };
        let draws = key.uniform([8, whole, 1, 1, 1], DType::F32).narrow(1, start, count);
        let [mirror, down, across, affine @ ..]: [Tensor; 8] = std::array::from_fn(|draw| draws.index(draw));

        // Where each pixel of the result comes from, measured from the centre.
        let centre = |extent: usize| (extent as f64 - 1.0) / 2.0;
        let mut y = Tensor::arange(height, DType::F32).reshape([1, 1, height, 1]) - centre(height);
        let mut x = Tensor::arange(width, DType::F32).reshape([1, 1, 1, width]) - centre(width);
        if let Some(elastic) = self.elastic {
            let [rows, columns] = [height, width].map(|extent| elastic.knots(extent));
            let draws = for_warp.uniform([2, whole, 1, rows, columns], DType::F32).narrow(1, start, count);
            let moves = elastic.moves(&draws, [height, width]);
            (y, x) = (y + moves.index(0), x + moves.index(1));
        }
        if self.flip {
            x = mirror.lt(0.5).select(-&x, &x);
        }
        let offset = |draw: &Tensor| (draw * (2.0 * self.padding as f64 + 1.0)).floor() - self.padding as f64;
        (y, x) = (y + offset(&down), x + offset(&across));
        if self.affine == Affine::default() && self.elastic.is_none() {
            return pixels_at(images, &(y + centre(height)), &(x + centre(width)));
        }
        (y, x) = self.affine.source(affine, (y, x), (height, width));
        interpolate(images, &(y + centre(height)), &(x + centre(width)))
    }
}

impl Affine {
    /// Where the point `(y, x)` comes from, under the map that uniform `draws` choose.
    fn source(
        &self,
        draws: [Tensor; 5],
        (y, x): (Tensor, Tensor),
        (height, width): (usize, usize),
    ) -> (Tensor, Tensor) {
        let [angle, slant, zoom, down, across] = draws.map(|draw| draw * 2.0 - 1.0);
        let (y, x) = (y + down * (self.shift * height as f64), x + across * (self.shift * width as f64));
        let (angle, factor) = (angle * self.rotation, zoom * self.zoom + 1.0);
        let (cos, sin) = (angle.cos() / &factor, angle.sin() / &factor);
        let (y, x) = (&cos * &y - &sin * &x, &sin * &y + &cos * &x);
        let slanted = x + (slant * self.shear).tan() * &y;
        (y, slanted)
    }
}

impl Elastic {
    /// How many knots an axis has, the first and the last of which are at its ends.
    fn knots(&self, extent: usize) -> usize {
        (extent - 1).div_ceil(self.spacing) + 1
    }

    /// How far each pixel moves, given a uniform draw for each knot.
    fn moves(&self, draws: &Tensor, size: [usize; 2]) -> Tensor {
        // With this slope the curves are Catmull and Rom's, which keep a straight line straight.
        let smooth = ResizeOptions::new(Interpolation::Cubic).cubic_slope(-0.5).alignment(Alignment::Corners);
        ((draws * 2.0 - 1.0) * self.reach).resize(size, &smooth)
    }
}

/// The pixels at whole positions, which broadcast to `(count, 1, height, width)`.
fn pixels_at(images: &Tensor, y: &Tensor, x: &Tensor) -> Tensor {
    let (height, width) = (images.size(2) as f64, images.size(3) as f64);
    let inside = y.ge(0.0) & y.lt(height) & x.ge(0.0) & x.lt(width);
    let example = Tensor::arange(images.size(0), DType::I32).reshape([images.size(0), 1, 1, 1]);
    let channel = Tensor::arange(images.size(1), DType::I32).reshape([images.size(1), 1, 1]);
    let indices = [example, channel, y.cast(DType::I32), x.cast(DType::I32)];
    inside.select(images.index(Index::from_iter(indices.map(|indices| indices.clamped().into()))), 0)
}

/// The blend of the four pixels around each position.
fn interpolate(images: &Tensor, y: &Tensor, x: &Tensor) -> Tensor {
    let working = if images.dtype().is_float() { images.dtype().accumulator() } else { DType::F32 };
    let blend = |position: &Tensor, at: &dyn Fn(&Tensor) -> Tensor| {
        let before = position.floor();
        let (near, far) = (at(&before), at(&(&before + 1.0)));
        (far - &near) * (position - before) + near
    };
    let blended = blend(y, &|y| blend(x, &|x| pixels_at(images, y, x).cast(working)));
    if images.dtype().is_float() { blended } else { blended.round() }.cast(images.dtype())
}
