//! Tests of dtypes, shapes, storage and settings.

mod arrays;
mod process;
mod scalars;
mod shapes;
mod value_types;
mod windows;
