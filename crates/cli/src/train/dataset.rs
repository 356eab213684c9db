//! Labelled grey images, held as bytes.

use std::io;

use anyhow::Result;
use einloom::Tensor;
use flate2::read::GzDecoder;

/// By E. Alpaydin and C. Kaynak: see the README beside it.
const DIGITS: &[u8] = include_bytes!("../../data/digits.csv.gz");

/// Images to learn from, and others to test on.
pub struct Dataset {
    pub train: Examples,
    pub test: Examples,
    pub classes: usize,
    /// The pixel value that the model sees as one.
    pub full_scale: u8,
}

/// Images of one size, each with its label.
pub struct Examples {
    /// `u8`, of `(count, height, width)`.
    pub images: Tensor,
    pub labels: Vec<i32>,
}

/// Images of `(count, height, width)`, and their labels.
pub type Batch = (Tensor, Tensor);

impl Dataset {
    /// The embedded 8×8 digits, of which every fifth is held out.
    pub fn digits() -> Result<Dataset> {
        let text = io::read_to_string(GzDecoder::new(DIGITS))?;
        let rows =
            text.lines().map(|row| row.split(',').map(str::parse).collect()).collect::<Result<Vec<Vec<u8>>, _>>()?;
        let part = |held_out: bool| {
            let chosen = rows.iter().enumerate().filter(|(index, _)| (index % 5 == 4) == held_out);
            let (pixels, labels): (Vec<_>, Vec<_>) = chosen.map(|(_, row)| (&row[..64], i32::from(row[64]))).unzip();
            Examples { images: Tensor::from_slice([labels.len(), 8, 8], &pixels.concat()), labels }
        };
        Ok(Dataset { train: part(false), test: part(true), classes: 10, full_scale: 16 })
    }
}

impl Examples {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// The height and the width of each image.
    pub fn size(&self) -> [usize; 2] {
        [self.images.size(1), self.images.size(2)]
    }

    /// A copy of the examples at `indices`.
    pub fn batch(&self, indices: &[usize]) -> Result<Batch> {
        let (pixels, [height, width]) = (self.images.as_slice::<u8>()?, self.size());
        let example = |&index: &usize| (&pixels[index * height * width..][..height * width], self.labels[index]);
        let (images, labels): (Vec<_>, Vec<_>) = indices.iter().map(example).unzip();
        Ok((Tensor::from_slice([indices.len(), height, width], &images.concat()), Tensor::from(labels)))
    }
}
