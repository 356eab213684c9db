//! The examples of a run: those to learn from, to validate on and to test on.

use std::io;

use anyhow::{Result, ensure};
use einloom::ArrayType;
use einloom::data::{Dataset, Form, Preparation, ReadOptions, Subset};
use einloom::prelude::*;
use flate2::Crc;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};

use super::flags::Flags;
use super::recipe::Recipe;

/// By E. Alpaydin and C. Kaynak: see the README beside it.
const DIGITS: &[u8] = include_bytes!("../../data/digits.csv.gz");

/// Inputs, and their targets.
pub type Examples = (Tensor, Tensor);

/// The data that the flags name, with this `preparation` or else one that is fitted to it.
pub fn read(flags: &Flags, preparation: Option<Preparation>) -> Result<Dataset<Subset>> {
    let options = preparation.into_iter().fold(flags.source.read_options(flags.seed())?, ReadOptions::preparation);
    match &flags.source.data {
        Some(path) => Ok(Dataset::open(path, &options)?),
        None => digits(&options),
    }
}

/// The embedded 8×8 digits, of which every fifth is held out.
fn digits(options: &ReadOptions) -> Result<Dataset<Subset>> {
    let text = io::read_to_string(GzDecoder::new(DIGITS))?;
    let rows = text.lines().map(|row| row.split(',').map(str::parse).collect()).collect::<Result<Vec<Vec<u8>>, _>>()?;
    let part = |held_out: bool| {
        let chosen = rows.iter().enumerate().filter(|(index, _)| (index % 5 == 4) == held_out);
        let (pixels, labels): (Vec<_>, Vec<_>) = chosen.map(|(_, row)| (&row[..64], i32::from(row[64]))).unzip();
        // The file's pixels go up to 16, and those of the images that the model will be given up to 255.
        let bytes = pixels.concat().into_iter().map(|pixel| ((255 * u16::from(pixel) + 8) / 16) as u8);
        (Tensor::from_vec([labels.len(), 8, 8], bytes.collect()), Tensor::from(labels))
    };
    Ok(Dataset::new(part(false), part(true), options)?.into_subsets()?)
}

/// A data set in its three parts.
pub struct Data {
    pub train: Subset,
    pub validation: Option<Subset>,
    pub test: Subset,
    pub preparation: Preparation,
    pub fingerprint: Fingerprint,
}

impl Data {
    pub fn new(dataset: Dataset<Subset>, recipe: &Recipe) -> Result<Data> {
        let (all, preparation) = (dataset.train(), dataset.preparation().clone());
        let examples = all.len();
        ensure!(!dataset.test().is_empty(), "there are no examples to test on: give a larger --test-share");
        let (train, validation) = match recipe.validation_count(examples) {
            0 => (all.clone(), None),
            // Passages from among those that it learns would flatter a language model.
            count if preparation.form() == Form::Text => {
                (all.slice(0..examples - count), Some(all.slice(examples - count..examples)))
            }
            count => {
                let (train, validation) = all.split(count as f64 / examples as f64, recipe.seed);
                (train, Some(validation))
            }
        };
        Ok(Data {
            train,
            validation,
            test: dataset.test().clone(),
            preparation,
            fingerprint: Fingerprint::of(&dataset)?,
        })
    }

    /// Such as "1438 images of 8x8".
    pub fn describe(&self, examples: &Subset) -> String {
        let (count, shape) = (examples.len(), self.preparation.input_type().shape);
        match (self.preparation.form(), shape.extents()) {
            (Form::Images, [_, height, width]) => format!("{count} images of {height}x{width}"),
            (Form::Text, _) => format!("{} tokens", count * shape[0]),
            _ => format!("{count} rows of {} features", shape[0]),
        }
    }

    /// Whether the targets are classes or tokens, rather than amounts.
    pub fn is_discrete(&self) -> bool {
        self.preparation.classes().is_some() || self.preparation.form() == Form::Text
    }
}

/// Tells one data set from another, wherever its files lie and however they are packed.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The types of the inputs to train and to test on.
    types: [String; 2],
    examples: u32,
    preparation: u32,
}

impl Fingerprint {
    pub fn of(dataset: &Dataset<Subset>) -> Result<Fingerprint> {
        let (mut examples, mut preparation) = (Crc::new(), Crc::new());
        for part in [dataset.train(), dataset.test()] {
            // All of a part's inputs count before any of its targets.
            let mut targets = Crc::new();
            for piece in part.pieces() {
                let piece = piece?;
                examples.update(bytes_of(&piece.0)?);
                targets.update(bytes_of(&piece.1)?);
            }
            examples.combine(&targets);
        }
        preparation.update(dataset.preparation().to_string().as_bytes());
        let ArrayType { dtype, shape } = dataset.preparation().input_type();
        let ty = |part: &Subset| ArrayType::new(dtype, [&[part.len()], shape.extents()].concat());
        let types = [dataset.train(), dataset.test()].map(|part| ty(part).to_string());
        Ok(Fingerprint { types, examples: examples.sum(), preparation: preparation.sum() })
    }

    /// How the data has changed, if it has.
    pub fn change_from(&self, earlier: &Fingerprint) -> Option<String> {
        let ([train, test], [old_train, old_test]) = (&self.types, &earlier.types);
        if self.types != earlier.types {
            Some(format!("the data is {train} to train and {test} to test, but was {old_train} and {old_test}"))
        } else if self.examples != earlier.examples {
            Some("the data is of the same size, but has other values or another order".into())
        } else {
            (self != earlier).then(|| "the data has other names or units for its columns or classes".into())
        }
    }
}

fn bytes_of(examples: &Tensor) -> Result<&[u8]> {
    Ok(match examples.dtype() {
        DType::U8 => examples.as_slice::<u8>()?,
        DType::I32 => bytemuck::cast_slice(examples.as_slice::<i32>()?),
        _ => bytemuck::cast_slice(examples.as_slice::<f32>()?),
    })
}
