//! From files to batches: a [`Dataset`] reads examples, a [`Loader`] deals them out, and a [`Preparation`] treats new
//! data as the training data was treated.

// In layers: no group uses one below it.
mod files;
mod inputs;
mod messages;
mod order;
mod rows;
mod scaling;
mod target;
mod tokens;

// Examples in memory.
mod augmentation;
mod loader;
mod prefetch;
mod subset;

// What is learnt from the training part.
#[cfg(feature = "bpe")]
mod byte_pairs;
mod preparation;
mod table;
mod vocabulary;

// A data set, and what is asked of it.
mod dataset;
mod labels;
mod options;

// From files to data sets.
mod formats;
mod reading;

pub use augmentation::Augmentation;
pub use dataset::Dataset;
pub use formats::idx::read_idx;
#[cfg(feature = "images")]
pub use formats::images::decode::read_image;
pub use inputs::Inputs;
pub use loader::Loader;
pub use options::ReadOptions;
pub use prefetch::prefetch;
pub use preparation::{Form, Preparation};
pub use subset::{Subset, split};
pub use target::Task;
pub use tokens::Tokens;
pub use vocabulary::Vocabulary;
