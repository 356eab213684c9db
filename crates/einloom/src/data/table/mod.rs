//! The cells of CSV files, and the features that a [`Schema`](schema::Schema) makes of them.

pub mod averages;
pub mod dates;
pub mod header;
pub mod missing;
pub mod notation;
pub mod numbers;
pub mod outcomes;
mod records;
pub mod role;
pub mod schema;
pub mod sheet;
pub mod survey;
pub mod times;
mod units;
pub mod words;
