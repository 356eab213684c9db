//! Tests of the primitives, the interpreter and the rewrites.

mod arrays;
mod complex;
mod interpreter;
mod printer;
mod random;
mod routines;
mod scalars;
mod simplify;
mod transforms;
mod typing;
mod views;
