//! What was learnt from a data set's training part, as a value that is saved with a model.

use std::fmt;
use std::str::FromStr;

use einloom_core::{ArrayType, DType};
use serde::{Deserialize, Serialize};

use super::Vocabulary;
use super::messages::check_size;
use super::scaling::Scaling;
use super::table::schema::Schema;
use super::target::Target;
use super::vocabulary::SavedVocabulary;
use crate::error::misuse;
use crate::{Error, ErrorKind, Result, Tensor};

/// The newest version of the saved form, which `docs/reference/saved-files.md` describes. The third adds only byte pairs.
const VERSION: u64 = 3;

/// How files become a model's inputs, and what its outputs mean.
///
/// Save its [`Display`](fmt::Display) form, which is versioned JSON, with the model, and [`parse`](str::parse) that to
/// [`read`](Preparation::read) new data as the training data was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Preparation {
    saved: Saved,
}

/// The names of these fields and variants, and of those within, are the saved form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Saved {
    version: u64,
    inputs: Recipe,
    target: Target,
}

/// How inputs are made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Recipe {
    /// Bytes, of channels, height and width.
    Images {
        shape: [usize; 3],
    },
    /// Pixels from 0 to 65535, with a scaling for each channel.
    DeepImages {
        shape: [usize; 3],
        scalings: Vec<Scaling>,
    },
    /// Features or images, with a scaling for each position of their first axis.
    Arrays {
        shape: Vec<usize>,
        scalings: Vec<Scaling>,
    },
    Table(Schema),
    Text {
        context: usize,
        #[serde(with = "SavedVocabulary")]
        vocabulary: Vocabulary,
    },
}

/// What an example is, to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// `(channels, height, width)`: `u8` from 0 to 255, or standardised `f32` where the pixels were not bytes.
    Images,
    /// A vector of `f32`: standardised numbers, and one-hot categories.
    Features,
    /// A window of `i32` tokens. Its target is the window that starts one token later.
    Text,
}

impl Preparation {
    /// It has the first version that can hold it.
    pub(super) fn new(inputs: Recipe, target: Target) -> Preparation {
        let version = match &inputs {
            Recipe::Table(schema) => schema.version(),
            Recipe::DeepImages { .. } => 2,
            Recipe::Text { vocabulary, .. } if vocabulary.is_learnt() => 3,
            Recipe::Images { .. } | Recipe::Arrays { .. } | Recipe::Text { .. } => 1,
        };
        Preparation { saved: Saved { version, inputs, target } }
    }

    #[cfg(feature = "images")]
    pub(super) fn since_version(self, version: u64) -> Preparation {
        Preparation { saved: Saved { version: version.max(self.version()), ..self.saved } }
    }

    #[cfg(feature = "images")]
    pub(super) fn version(&self) -> u64 {
        self.saved.version
    }

    pub(super) fn recipe(&self) -> &Recipe {
        &self.saved.inputs
    }

    pub(super) fn target(&self) -> &Target {
        &self.saved.target
    }

    /// What an example is.
    pub fn form(&self) -> Form {
        match &self.saved.inputs {
            Recipe::Text { .. } => Form::Text,
            _ if self.input_type().shape.rank() == 3 => Form::Images,
            _ => Form::Features,
        }
    }

    /// The dtype and the shape of one example's input.
    pub fn input_type(&self) -> ArrayType {
        match &self.saved.inputs {
            Recipe::Images { shape } => ArrayType::new(DType::U8, *shape),
            Recipe::DeepImages { shape, .. } => ArrayType::new(DType::F32, *shape),
            Recipe::Arrays { shape, .. } => ArrayType::new(DType::F32, &shape[..]),
            Recipe::Table(schema) => ArrayType::new(DType::F32, [schema.features()]),
            Recipe::Text { context, .. } => ArrayType::new(DType::I32, [*context]),
        }
    }

    /// How many numbers a model gives for a prediction: one for each class or token, or just one for regression.
    pub fn outputs(&self) -> usize {
        self.classes().map(<[String]>::len).or(self.vocabulary().map(Vocabulary::size)).unwrap_or(1)
    }

    /// The names of the classes, if the targets are their `i32` numbers.
    pub fn classes(&self) -> Option<&[String]> {
        if let Target::Classes(names) = &self.saved.target { Some(names) } else { None }
    }

    /// The vocabulary, if the data is text.
    pub fn vocabulary(&self) -> Option<&Vocabulary> {
        if let Recipe::Text { vocabulary, .. } = &self.saved.inputs { Some(vocabulary) } else { None }
    }

    /// Regression's targets are standardised `f32` of `(count, 1)`. This takes them, or `predictions` of them, back to
    /// the label's units, as `f64`.
    ///
    /// # Panics
    /// If the task is not regression.
    #[track_caller]
    pub fn unscale(&self, predictions: &Tensor) -> Tensor {
        let Target::Number(scaling) = &self.saved.target else { misuse("unscale", "the task is not regression") };
        predictions.cast(DType::F64) * scaling.deviation + scaling.mean
    }
}

impl Saved {
    /// Whether the parts agree as those that were fitted do, which the readers rely on.
    fn is_sound(&self) -> bool {
        let is_held = |shape: &[usize]| !shape.contains(&0) && check_size(shape, DType::F32).is_ok();
        let is_scaled = |shape: &[usize], scalings: &[Scaling]| {
            is_held(shape) && shape[0] == scalings.len() && scalings.iter().all(Scaling::is_sound)
        };
        let inputs = match &self.inputs {
            Recipe::Images { shape } => is_held(shape),
            Recipe::DeepImages { shape, scalings } => is_scaled(shape, scalings),
            Recipe::Arrays { shape, scalings } => matches!(shape.len(), 1 | 3) && is_scaled(shape, scalings),
            Recipe::Table(schema) => schema.is_sound(),
            Recipe::Text { context, vocabulary } => {
                is_held(&[*context]) && vocabulary.size() > 0 && vocabulary.is_in_order()
            }
        };
        let target = match &self.target {
            Target::Classes(names) => !names.is_empty(),
            Target::Number(scaling) => scaling.is_sound(),
            Target::NextToken => true,
        };
        inputs && target && matches!(self.inputs, Recipe::Text { .. }) == (self.target == Target::NextToken)
    }
}

impl fmt::Display for Preparation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(&self.saved).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Preparation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Preparation> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let refuse = |cause: String| Error::new(ErrorKind::Format, format_args!("the data's preparation {cause}"));
        let malformed = |cause: serde_json::Error| refuse(format!("is malformed: {cause}"));
        let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
        if !(1..=VERSION).contains(&version) {
            return Err(refuse(format!("has version {version}, but this build of einloom reads 1 to {VERSION}")));
        }
        if version == 3 && !cfg!(feature = "bpe") {
            return Err(refuse("has byte pairs, which need einloom's cargo feature `bpe`".into()));
        }
        let saved: Saved = serde_json::from_str(text).map_err(malformed)?;
        if saved.is_sound() {
            Ok(Preparation { saved })
        } else {
            Err(refuse("is malformed: its parts disagree".into()))
        }
    }
}
