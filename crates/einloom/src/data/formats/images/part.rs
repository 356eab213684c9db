//! The names of the folders that part a data set, such as `train`, `Test Data` or `seg_val`.

use std::cmp::Reverse;
use std::path::Path;

use crate::data::files;

/// In order of preference.
const TRAINING: &[&str] = &["train", "training", "trainval"];
const TESTING: &[&str] = &["test", "testing", "val", "valid", "validation", "eval", "evaluation", "dev", "holdout"];

/// Those that are known without any other word beside them to preparations of version 1.
const BARE: [&str; 7] = ["train", "training", "test", "testing", "val", "valid", "validation"];

/// Words that add nothing to a part's name.
const FILLERS: [&str; 9] = ["dataset", "set", "data", "images", "image", "imgs", "img", "split", "samples"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Train,
    Test,
}

/// What a folder's name says. Of two for the same part, the greater has the better claim.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PartName {
    pub part: Part,
    /// Whether it is just the usual word.
    pub is_bare: bool,
    /// Whether it says nothing else, as `training_set` and `val2017` do.
    pub is_pure: bool,
    preference: Reverse<usize>,
}

impl PartName {
    pub fn of(folder: &Path) -> Option<PartName> {
        let name = files::name(folder);
        let words = name.split(|character: char| !character.is_alphabetic()).map(without_filler);
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        [(Part::Train, TRAINING), (Part::Test, TESTING)].into_iter().find_map(|(part, known)| {
            let preference = Reverse(known.iter().position(|word| words.contains(word))?);
            Some(PartName { part, is_bare: BARE.contains(&&*name), is_pure: words.len() == 1, preference })
        })
    }
}

fn without_filler(word: &str) -> &str {
    FILLERS.iter().find_map(|filler| word.strip_suffix(filler)).unwrap_or(word)
}
