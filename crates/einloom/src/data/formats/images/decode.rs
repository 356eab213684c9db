//! Decodes image files to upright, opaque pixels of one size.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use einloom_core::{ArrayType, settings};
use image::imageops::FilterType;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::depth::{Depth, Sample};
use crate::data::files;
use crate::data::messages::{check_size, ensure, malformed};
use crate::io::spool::Spool;
use crate::{Error, Result, Tensor};

/// The most pixels that one image may have.
const MAX_PIXELS: u64 = 128 << 20;

/// How many bytes of pixels the threads decode between them before those go to the spool.
const ROUND_BYTES: usize = 16 << 20;

/// How many images are enough to tell the commonest size.
const SAMPLE: usize = 256;

/// The commonest height and width of `paths`, and the smallest of those that are as common.
pub fn commonest_size(paths: &[PathBuf]) -> Result<[usize; 2]> {
    let mut counts = BTreeMap::new();
    for path in paths.iter().step_by(paths.len().div_ceil(SAMPLE)) {
        let (decoder, orientation) = open(path)?;
        let (width, height) = decoder.dimensions();
        let on_its_side = matches!(
            orientation,
            Orientation::Rotate90 | Orientation::Rotate270 | Orientation::Rotate90FlipH | Orientation::Rotate270FlipH
        );
        *counts.entry(if on_its_side { [width, height] } else { [height, width] }).or_insert(0_usize) += 1;
    }
    let (size, _) = counts.into_iter().rev().max_by_key(|&(_, count)| count).expect("there are images");
    Ok(size.map(|side| side as usize))
}

/// Images to decode, which are in `folder`.
pub struct ImageFiles<'a> {
    pub folder: &'a Path,
    pub paths: &'a [PathBuf],
    /// More bytes of pixels than this go to disk.
    pub memory_limit: Option<usize>,
}

impl ImageFiles<'_> {
    /// The images as `(count, channels, height, width)` with one channel or three, and the depth of each.
    pub fn decode<S: Sample>(&self, shape: [usize; 3]) -> Result<(Tensor, Vec<Depth>)> {
        let ty = ArrayType::new(S::DTYPE, [&[self.paths.len()], &shape[..]].concat());
        let each = ArrayType::new(S::DTYPE, shape).bytes();
        if self.memory_limit.is_none_or(|limit| each.saturating_mul(self.paths.len()) <= limit) {
            check_size(&ty.shape, S::DTYPE).map_err(|cause| malformed(self.folder, cause))?;
            return decode_all::<S>(self.paths, shape);
        }
        let (mut spool, mut depths) = (Spool::new(self.memory_limit), Vec::new());
        let failure = |cause| files::failure(self.folder, cause);
        for paths in self.paths.chunks(ROUND_BYTES.div_ceil(each)) {
            let (images, found) = decode_all::<S>(paths, shape)?;
            spool.write_all(images.bytes_of(S::DTYPE)?).map_err(failure)?;
            depths.extend(found);
        }
        Ok((spool.finish(ty).map_err(failure)?, depths))
    }
}

fn decode_all<S: Sample>(paths: &[PathBuf], shape: [usize; 3]) -> Result<(Tensor, Vec<Depth>)> {
    let whole = [&[paths.len()], &shape[..]].concat();
    let (each, mut images) = (shape.iter().product::<usize>(), Tensor::zeros(whole, S::DTYPE));
    let share = paths.len().div_ceil(settings::threads().map_err(Error::settings)?);
    let pixels = images.as_mut_slice::<S>()?;
    let depths: Result<Vec<Vec<Depth>>> = thread::scope(|scope| {
        let workers =
            Vec::from_iter(paths.chunks(share).zip(pixels.chunks_mut(share * each)).map(|(paths, pixels)| {
                let jobs = paths.iter().zip(pixels.chunks_mut(each));
                scope.spawn(move || jobs.map(|(path, planes)| decode(path, shape, planes)).collect())
            }));
        workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    Ok((images, depths?.concat()))
}

/// Reads a PNG, JPEG, WebP, BMP or PNM file as `u8` of `(3, height, width)`: upright, and white where it is transparent.
pub fn read_image(path: impl AsRef<Path>) -> Result<Tensor> {
    let image = u8::on_white(upright(path.as_ref())?).into_rgb8();
    let shape = [image.height() as usize, image.width() as usize, 3];
    Ok(Tensor::from_vec(shape, image.into_raw()).moveaxis(-1, 0))
}

fn decode<S: Sample>(path: &Path, [channels, height, width]: [usize; 3], planes: &mut [S]) -> Result<Depth> {
    let image = upright(path)?;
    let depth = Depth::of(&image);
    let pixels =
        S::pixels(S::on_white(image).resize_exact(width as u32, height as u32, FilterType::Triangle), channels);
    for (channel, plane) in planes.chunks_mut(height * width).enumerate() {
        plane.iter_mut().zip(pixels[channel..].iter().step_by(channels)).for_each(|(cell, &value)| *cell = value);
    }
    Ok(depth)
}

fn upright(path: &Path) -> Result<DynamicImage> {
    let (decoder, orientation) = open(path)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(|cause| undecodable(path, cause))?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// The contents, not the extension, say what format a file has.
fn open(path: &Path) -> Result<(impl ImageDecoder + use<>, Orientation)> {
    let bytes = files::read(path)?;
    let format = image::guess_format(&bytes).map_err(|cause| undecodable(path, cause))?;
    ensure!(path, format != ImageFormat::Jpeg || is_whole_jpeg(&bytes), "the image is cut off");
    let reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut decoder = reader.into_decoder().map_err(|cause| undecodable(path, cause))?;
    let (width, height) = decoder.dimensions();
    let fits = (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height)));
    ensure!(path, fits, "it has {width}x{height} pixels, but an image must have from 1 to {MAX_PIXELS}");
    let orientation = decoder.orientation().map_err(|cause| undecodable(path, cause))?;
    Ok((decoder, orientation))
}

/// Whether the end marker follows the first scan. The decoder makes up what is missing, and says nothing.
fn is_whole_jpeg(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    // The segments before the scan are skipped, since one may hold a thumbnail with markers of its own.
    let mut rest = &bytes[2..];
    while let [0xff, marker, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        let len = if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
        rest = rest.get(len..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == END_OF_IMAGE)
}

fn undecodable(path: &Path, cause: ImageError) -> Error {
    malformed(path, format_args!("it is not a whole PNG, JPEG, WebP, BMP or PNM image: {cause}"))
}
