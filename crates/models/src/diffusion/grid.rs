//! Lays pictures side by side in a PNG file.

use std::path::Path;

use einloom::io;
use einloom::prelude::*;
use png::{ColorType, Encoder, EncodingError};

use crate::{Error, ErrorKind, Result};

/// The rate of SANA's videos.
const FRAMES_PER_SECOND: u16 = 16;

/// Writes what a [`Diffuser`](crate::Diffuser) draws as a PNG file: pictures in rows, as near to a square as they go.
/// They have one channel or three, and values from 0 to 1. Videos make an animated PNG.
pub fn save_grid(path: impl AsRef<Path>, pictures: &Tensor) -> Result<()> {
    let (path, videos) = (path.as_ref(), if pictures.rank() == 4 { pictures.unsqueeze(2) } else { pictures.clone() });
    let (&[count, 1 | 3, ..], 5, 1..) = (&videos.shape()[..], videos.rank(), videos.numel()) else {
        let wanted = "(count, 1 or 3 channels, height, width), perhaps with frames before the height";
        return Err(Error::input(format_args!("a PNG file takes pictures of {wanted}, not {}", pictures.shape())));
    };
    if !videos.is_finite().all(..).item::<bool>()? {
        return Err(Error::input("the pictures hold numbers that are not finite: the model's weights may be damaged"));
    }
    let columns = (count - 1).isqrt() + 1;
    let cells = videos.pad(&[(0, count.next_multiple_of(columns) - count), (0, 0), (0, 0), (0, 0), (0, 0)], 0.0);
    let frames = cells.rearrange("(row column) c t h w -> t (row h) (column w) c", &[("column", columns)]);
    let bytes = (&frames * 255.0).round().cast(DType::U8).to_vec::<u8>()?;
    let file = encode([0, 1, 2, 3].map(|axis| frames.size(axis)), &bytes);
    Ok(io::write_atomically(path, file.map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?)?)
}

fn encode([frames, height, width, channels]: [usize; 4], bytes: &[u8]) -> Result<Vec<u8>, EncodingError> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(if channels == 1 { ColorType::Grayscale } else { ColorType::Rgb });
    if frames > 1 {
        encoder.set_animated(frames as u32, 0)?;
        encoder.set_frame_delay(1, FRAMES_PER_SECOND)?;
    }
    let mut writer = encoder.write_header()?;
    bytes.chunks(bytes.len() / frames).try_for_each(|frame| writer.write_image_data(frame))?;
    writer.finish()?;
    Ok(file)
}
