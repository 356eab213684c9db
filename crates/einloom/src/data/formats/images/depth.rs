//! Pixels of 8 and of 16 bits.

use image::DynamicImage;

use crate::Element;

/// How many bits an image's pixels need.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Also where a file has 16 bits that only repeat 8.
    Bytes,
    Deep,
}

impl Depth {
    pub fn of(image: &DynamicImage) -> Depth {
        let is_wide = image.color().bytes_per_pixel() > image.color().channel_count();
        let is_deep = is_wide && image.as_bytes().as_chunks().0.iter().any(|[high, low]| high != low);
        if is_deep { Depth::Deep } else { Depth::Bytes }
    }
}

/// One channel of a pixel.
pub trait Sample: Element + PartialEq + Send {
    /// The image as a viewer shows it on a white page, in these samples, which make every colour mode scale alike.
    fn on_white(image: DynamicImage) -> DynamicImage;

    /// The pixels of an opaque image, with one channel or three.
    fn pixels(image: DynamicImage, channels: usize) -> Vec<Self>;
}

macro_rules! sample {
    ($type:ty, $grey:ident, $colour:ident, $translucent:ident) => {
        impl Sample for $type {
            fn on_white(image: DynamicImage) -> DynamicImage {
                if !image.color().has_alpha() {
                    return if image.color().has_color() { image.$colour().into() } else { image.$grey().into() };
                }
                let (mut image, white) = (image.$translucent(), u32::from(Self::MAX));
                for [colours @ .., alpha] in image.as_chunks_mut::<4>().0 {
                    for colour in colours {
                        let ink = u32::from(Self::MAX - *colour) * u32::from(*alpha);
                        *colour = Self::MAX - ((ink + white / 2) / white) as Self;
                    }
                    *alpha = Self::MAX;
                }
                image.into()
            }

            fn pixels(image: DynamicImage, channels: usize) -> Vec<Self> {
                if channels == 1 { image.$grey().into_raw() } else { image.$colour().into_raw() }
            }
        }
    };
}

sample!(u8, into_luma8, into_rgb8, into_rgba8);
sample!(u16, into_luma16, into_rgb16, into_rgba16);
