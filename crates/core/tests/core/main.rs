//! Tests of dtypes, shapes, storage and settings.

mod arrays;
mod devices;
mod process;
mod scalars;
mod shapes;
mod value_types;
mod windows;
