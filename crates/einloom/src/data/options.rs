//! What a user may say about a data set, where its files leave a choice.

use super::preparation::Recipe;
use super::table::dates::DateOrder;
use super::table::numbers::DecimalMark;
use super::target::Target;
use super::{Preparation, Task, Tokens};
use crate::{Error, Result};

/// How to read a [`Dataset`](super::Dataset). An option that does not concern the data's format only gets a note.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) seed: u64,
    test_share: Option<f64>,
    pub(super) task: Option<Task>,
    pub(super) label: Option<String>,
    pub(super) ignored: Vec<String>,
    pub(super) categorical: Vec<String>,
    pub(super) header: Option<bool>,
    pub(super) decimal_mark: Option<char>,
    pub(super) date_order: Option<String>,
    pub(super) image_size: Option<[usize; 2]>,
    pub(super) tokens: Tokens,
    pub(super) context: Option<usize>,
    pub(super) stride: Option<usize>,
    pub(super) preparation: Option<Preparation>,
    /// An array with more bytes than this stays on disk. Without a limit, none does.
    pub(super) memory_limit: Option<usize>,
}

impl ReadOptions {
    /// Infers everything.
    pub fn new() -> ReadOptions {
        ReadOptions::default()
    }

    /// Decides which examples are held out, where the data has no test part.
    pub fn seed(self, seed: u64) -> ReadOptions {
        ReadOptions { seed, ..self }
    }

    /// How much is held out, where the data has no test part: by default 0.2 of the examples, or the last 0.1 of a text.
    pub fn test_share(self, share: f64) -> ReadOptions {
        ReadOptions { test_share: Some(share), ..self }
    }

    /// Says what the labels of a table or of arrays are.
    pub fn task(self, task: Task) -> ReadOptions {
        ReadOptions { task: Some(task), ..self }
    }

    /// The column to predict, by its name or else its number from 1. By default it is the last. For folders of images,
    /// the level of those that are the classes, from 1.
    pub fn label(self, column: impl Into<String>) -> ReadOptions {
        ReadOptions { label: Some(column.into()), ..self }
    }

    /// Columns to leave out.
    pub fn ignore(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> ReadOptions {
        self.ignored.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Columns that hold categories, whatever they look like.
    pub fn categorical(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> ReadOptions {
        self.categorical.extend(columns.into_iter().map(Into::into));
        self
    }

    /// Says whether a table's first row names its columns.
    pub fn header(self, present: bool) -> ReadOptions {
        ReadOptions { header: Some(present), ..self }
    }

    /// Says whether `'.'` or `','` starts the fraction of a table's numbers.
    pub fn decimal_mark(self, mark: char) -> ReadOptions {
        ReadOptions { decimal_mark: Some(mark), ..self }
    }

    /// Says whether a table's dates such as `01/02/03` are in the order `"dmy"`, `"mdy"` or `"ymd"`.
    pub fn date_order(self, order: impl Into<String>) -> ReadOptions {
        ReadOptions { date_order: Some(order.into()), ..self }
    }

    /// The size that the images of a folder are scaled to. By default it is their commonest, but at most 64 a side.
    pub fn image_size(self, height: usize, width: usize) -> ReadOptions {
        ReadOptions { image_size: Some([height, width]), ..self }
    }

    /// What a text is cut into.
    pub fn tokens(self, tokens: Tokens) -> ReadOptions {
        ReadOptions { tokens, ..self }
    }

    /// How many tokens make a window of a text: by default 64.
    pub fn context(self, tokens: usize) -> ReadOptions {
        ReadOptions { context: Some(tokens), ..self }
    }

    /// How many tokens apart the training windows start: by default the context, so that they do not overlap.
    pub fn stride(self, tokens: usize) -> ReadOptions {
        ReadOptions { stride: Some(tokens), ..self }
    }

    /// Prepares the data as other data was, to go on training a model on it. The columns, the classes, the sizes and
    /// the scalings are then those of `preparation`, whatever the other options say.
    pub fn preparation(self, preparation: Preparation) -> ReadOptions {
        ReadOptions { preparation: Some(preparation), ..self }
    }

    /// The most bytes that [`Dataset::open`](super::Dataset::open) takes into memory for one array: by default 64 MiB.
    pub fn memory_limit(self, bytes: usize) -> ReadOptions {
        ReadOptions { memory_limit: Some(bytes), ..self }
    }

    pub(super) fn recipe(&self) -> Option<&Recipe> {
        self.preparation.as_ref().map(Preparation::recipe)
    }

    pub(super) fn target(&self) -> Option<&Target> {
        self.preparation.as_ref().map(Preparation::target)
    }

    pub(super) fn share_of_examples(&self) -> f64 {
        self.test_share.unwrap_or(0.2)
    }

    pub(super) fn share_of_text(&self) -> f64 {
        self.test_share.unwrap_or(0.1)
    }

    pub(super) fn mark(&self) -> Option<DecimalMark> {
        DecimalMark::ALL.into_iter().find(|mark| Some(mark.symbol()) == self.decimal_mark)
    }

    pub(super) fn order(&self) -> Option<DateOrder> {
        DateOrder::ALL.into_iter().find(|order| Some(order.name()) == self.date_order.as_deref())
    }

    /// Options often come from a command line, so a bad one is an error rather than a panic.
    pub(super) fn check(&self) -> Result<()> {
        let fault = if !(0.0..1.0).contains(&self.share_of_examples()) {
            "the test share must be at least 0 and below 1"
        } else if self.decimal_mark.is_some() && self.mark().is_none() {
            "the decimal mark must be `.` or `,`"
        } else if self.date_order.is_some() && self.order().is_none() {
            "the date order must be `dmy`, `mdy` or `ymd`"
        } else if self.image_size.is_some_and(|size| !size.iter().all(|side| (1..=4096).contains(side))) {
            "each side of the image size must be from 1 to 4096"
        } else if self.context == Some(0) || self.stride == Some(0) {
            "the context and the stride must be at least 1"
        } else if !self.tokens.has_usable_size() {
            "a vocabulary of byte pairs must have from 256 to 1048576 tokens"
        } else {
            return Ok(());
        };
        Err(Error::settings(fault))
    }
}
