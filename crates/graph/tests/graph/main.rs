//! Tests of the primitives, the interpreter and the rewrites.

mod random;
