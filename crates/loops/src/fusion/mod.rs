//! Fusion into registers: assignments inside their readers, reductions side by side, and masks that skip work.

mod inline;
mod mask;
mod siblings;

pub use inline::inline;
