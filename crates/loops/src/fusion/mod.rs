//! Fusion into registers: assignments inside their readers, reductions side by side, and masks that skip work.

mod early_reads;
mod inline;
mod mask;
mod siblings;

pub use early_reads::read_before_updating;
pub use inline::inline;
