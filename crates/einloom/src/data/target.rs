//! What a model is to learn.

use serde::{Deserialize, Serialize};

use super::scaling::Scaling;

/// What a model is to learn from the labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// Each distinct label is a class.
    Classification,
    /// The labels are quantities.
    Regression,
}

/// What outputs mean. The names of the variants are part of a preparation's saved form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Target {
    Classes(Vec<String>),
    Number(Scaling),
    NextToken,
}

impl Target {
    pub fn task(&self) -> Task {
        if matches!(self, Target::Number(_)) { Task::Regression } else { Task::Classification }
    }
}
