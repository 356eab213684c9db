//! Examples without labels.

use crate::Tensor;

/// New examples, ready for a model.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub(super) tensor: Tensor,
    pub(super) names: Vec<String>,
    pub(super) notes: Vec<String>,
}

impl Inputs {
    /// An example at each position of the first axis.
    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    /// Where each example came from: an image's or a text's path, a table's line (`line 7`), or an array's index.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// What was left out or inferred, in sentences to show the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
