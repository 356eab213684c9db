//! The flags that decide a run's result.
//!
//! Each is optional, so that a resumed run can take from its checkpoint those that are left out. They serialise under
//! the names that they have on the command line, as a [`Recipe`](super::recipe::Recipe) does.

use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use einloom::data::{self, ReadOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::model::Architecture;
use crate::numbers::{magnitude, share};

/// A larger one would have more weights than the blocks of the GPT, and tokens too rare for a short run to learn.
const VOCABULARY_SIZE: usize = 1024;

/// What to train, and how.
#[derive(clap::Args, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Flags {
    /// The network to train [default: cnn for images, mlp for rows of features, gpt for text]
    #[arg(long, value_enum)]
    pub model: Option<Architecture>,
    /// Passes over the training data [default: enough for 2000 steps, from 3 to 200; 1000 steps for text]
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    pub epochs: Option<NonZero<usize>>,
    /// Batches to train on, instead of whole epochs
    #[arg(long, value_name = "N")]
    pub steps: Option<NonZero<usize>>,
    /// Examples in each batch [default: 64 for cnn and resnet, 16 for gpt, 128 for mlp on images and otherwise 32]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<NonZero<usize>>,
    /// Decides the first weights, the held-out examples, the order of the batches and their augmentation [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// AdamW's rate, before the schedule [default: 0.001]
    #[arg(long, value_name = "RATE", value_parser = magnitude, visible_alias = "lr")]
    pub learning_rate: Option<f64>,
    /// How the rate falls after the warm-up [default: constant]
    #[arg(long, value_enum)]
    pub schedule: Option<Decline>,
    /// Steps over which the rate first rises [default: 0]
    #[arg(long, value_name = "STEPS")]
    pub warm_up: Option<usize>,
    /// Decoupled decay of the weights, but not of biases or norms [default: 0.1 for gpt, otherwise 0]
    #[arg(long, value_name = "DECAY", value_parser = magnitude)]
    pub weight_decay: Option<f64>,
    /// Scale down gradients whose norm is above this; 0 for never [default: 1 for gpt, otherwise 0]
    #[arg(long, value_name = "NORM", value_parser = magnitude)]
    pub clip_norm: Option<f64>,
    /// Random changes to each training image
    #[arg(long, value_enum, value_delimiter = ',', value_name = "CHANGE,...")]
    pub augment: Option<Vec<Change>>,
    /// Stop after this many epochs without a lower validation loss, and keep the best weights
    /// [default, with neither --epochs nor --steps: 20 for rows of features, 3 for text]
    #[arg(long, value_name = "EPOCHS")]
    pub patience: Option<NonZero<usize>>,
    /// The share of the training data to validate on after each epoch [default: 0.1 with --patience, otherwise none]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    pub validation_share: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub source: Source,
}

impl Flags {
    /// These flags, with those of an earlier run's recipe in place of the ones that are left out.
    pub fn or(&self, earlier: &Map<String, Value>) -> Result<Flags> {
        let mut merged = earlier.clone();
        merged.extend(by_name(self)?.into_iter().filter(|(_, value)| !value.is_null()));
        let mut flags: Flags = serde_json::from_value(merged.into())?;
        // JSON cannot hold every path.
        flags.source.data = self.source.data.clone().or(flags.source.data);
        Ok(flags)
    }

    pub fn seed(&self) -> u64 {
        self.seed.unwrap_or(0)
    }
}

/// The value of each flag.
pub fn by_name(flags: &impl Serialize) -> Result<Map<String, Value>> {
    Ok(serde_json::from_value(serde_json::to_value(flags)?)?)
}

/// How the learning rate falls over a run.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decline {
    /// Not at all
    Constant,
    /// Along half a cosine wave, to zero
    Cosine,
    /// Along a straight line, to zero
    Linear,
    /// To a tenth, after each third of the run
    Step,
}

/// A random change to an image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// Mirror half of them, left to right
    Flip,
    /// Move it by whole pixels, up to an eighth of its shorter side
    Crop,
    /// Turn it by up to 10 degrees, and zoom and shift it by up to a tenth
    Affine,
    /// Warp it like rubber, by up to a sixteenth of its shorter side
    Elastic,
}

/// Where the data is, and how to read it.
#[derive(Clone, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Data")]
#[serde(rename_all = "kebab-case")]
pub struct Source {
    /// A folder of IDX files, of CIFAR-10 batches or of images by class, or a CSV, npz or text file
    /// [default: the embedded 8x8 digits]
    #[arg(long, value_name = "PATH")]
    #[serde(serialize_with = "absolute")]
    pub data: Option<PathBuf>,
    /// The share to test on, where the data has no test part [default: 0.2, or the last 0.1 of a text]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    test_share: Option<f64>,
    /// The column to predict, or the level of the folders that are the classes of images [default: the last column]
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// Whether the labels are classes or amounts [default: inferred]
    #[arg(long, value_enum)]
    task: Option<Task>,
    /// Columns to leave out
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,...")]
    ignore: Option<Vec<String>>,
    /// Columns whose numbers are names rather than amounts
    #[arg(long, value_delimiter = ',', value_name = "COLUMN,...")]
    categorical: Option<Vec<String>>,
    /// Whether a table's first line names its columns [default: inferred]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// What comes before the decimals in a table [default: inferred]
    #[arg(long, value_name = ".|,", value_parser = decimal_mark)]
    decimal_mark: Option<char>,
    /// How a table's dates such as 01/02/03 are read [default: inferred]
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy", "ymd"])]
    date_order: Option<String>,
    /// The size that a folder's images are brought to [default: the commonest, at most 64 a side]
    #[arg(long, value_name = "HEIGHTxWIDTH", value_parser = image_size)]
    image_size: Option<[NonZero<u16>; 2]>,
    /// What a text is cut into; bpe learns the commonest pieces of its words [default: characters]
    #[arg(long, value_enum)]
    tokens: Option<Tokens>,
    /// How many tokens --tokens bpe learns at most, the 256 bytes included [default: 1024]
    #[arg(long, value_name = "N")]
    vocabulary_size: Option<usize>,
    /// How many tokens a GPT sees at once [default: 64]
    #[arg(long, value_name = "N")]
    context: Option<NonZero<usize>>,
}

#[derive(Clone, Copy, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Task {
    Classification,
    Regression,
}

#[derive(Clone, Copy, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Tokens {
    Characters,
    Bytes,
    Bpe,
}

impl Source {
    pub fn read_options(&self, seed: u64) -> Result<ReadOptions> {
        let task = self.task.map(|task| match task {
            Task::Classification => data::Task::Classification,
            Task::Regression => data::Task::Regression,
        });
        let tokens = match (self.tokens, self.vocabulary_size) {
            #[cfg(feature = "bpe")]
            (Some(Tokens::Bpe), size) => data::Tokens::BytePairs(size.unwrap_or(VOCABULARY_SIZE)),
            #[cfg(not(feature = "bpe"))]
            (Some(Tokens::Bpe), _) => bail!("--tokens bpe needs the cargo feature `bpe`"),
            (_, Some(_)) => bail!("--vocabulary-size is for --tokens bpe"),
            (Some(Tokens::Bytes), None) => data::Tokens::Bytes,
            (Some(Tokens::Characters) | None, None) => data::Tokens::Characters,
        };
        let size = self.image_size.map(|sides| sides.map(|side| usize::from(side.get())));

        let mut options = ReadOptions::new().seed(seed).tokens(tokens);
        options = self.test_share.into_iter().fold(options, ReadOptions::test_share);
        options = self.label.iter().fold(options, ReadOptions::label);
        options = task.into_iter().fold(options, ReadOptions::task);
        options = self.ignore.iter().fold(options, ReadOptions::ignore);
        options = self.categorical.iter().fold(options, ReadOptions::categorical);
        options = self.header.into_iter().fold(options, ReadOptions::header);
        options = self.decimal_mark.into_iter().fold(options, ReadOptions::decimal_mark);
        options = self.date_order.iter().fold(options, ReadOptions::date_order);
        options = size.into_iter().fold(options, |options, [height, width]| options.image_size(height, width));
        Ok(self.context.map(NonZero::get).into_iter().fold(options, ReadOptions::context))
    }
}

/// A run may be resumed from another working folder.
fn absolute<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    let path = path.as_ref().map(std::path::absolute).transpose().map_err(serde::ser::Error::custom)?;
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

fn decimal_mark(text: &str) -> Result<char, &'static str> {
    text.parse().ok().filter(|mark| ['.', ','].contains(mark)).ok_or("it must be a point or a comma")
}

fn image_size(text: &str) -> Result<[NonZero<u16>; 2], &'static str> {
    let (height, width) = text.split_once(['x', 'X']).unwrap_or((text, text));
    height.parse().and_then(|height| Ok([height, width.parse()?])).or(Err("it must be like 32 or 48x64"))
}
