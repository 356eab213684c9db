//! From files to batches: a [`Dataset`] reads examples, a [`Loader`] deals them out, and a [`Preparation`] treats new
//! data as the training data was treated.

mod augmentation;
#[cfg(feature = "bpe")]
mod byte_pairs;
mod dataset;
mod formats;
mod labels;
mod loader;
mod options;
mod order;
mod prefetch;
mod preparation;
mod rows;
mod scaling;
mod subset;
mod vocabulary;

pub use augmentation::Augmentation;
pub use dataset::Dataset;
pub use formats::idx::read_idx;
#[cfg(feature = "images")]
pub use formats::images::decode::read_image;
pub use loader::Loader;
pub use options::{ReadOptions, Task, Tokens};
pub use order::split;
pub use prefetch::prefetch;
pub use preparation::{Form, Inputs, Preparation};
pub use subset::Subset;
pub use vocabulary::Vocabulary;
