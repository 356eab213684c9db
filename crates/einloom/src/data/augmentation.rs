//! Random changes to images, as tensor code.

use crate::distributed::Shard;
use crate::error::require;
use crate::{DType, Index, Key, Tensor};

/// Random flips, crops and affine maps, drawn anew for each image. It is tensor code, so it compiles into a jitted step.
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
        let draws = key.uniform([8, whole, 1, 1, 1], DType::F32).narrow(1, start, count);
        let [mirror, down, across, affine @ ..]: [Tensor; 8] = std::array::from_fn(|draw| draws.index(draw));

        // Where each pixel of the result comes from, measured from the centre.
        let centre = |extent: usize| (extent as f64 - 1.0) / 2.0;
        let mut y = Tensor::arange(height, DType::F32).reshape([1, 1, height, 1]) - centre(height);
        let mut x = Tensor::arange(width, DType::F32).reshape([1, 1, 1, width]) - centre(width);
        if self.flip {
            x = mirror.lt(0.5).select(-&x, &x);
        }
        let offset = |draw: &Tensor| (draw * (2.0 * self.padding as f64 + 1.0)).floor() - self.padding as f64;
        (y, x) = (y + offset(&down), x + offset(&across));
        if self.affine == Affine::default() {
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
