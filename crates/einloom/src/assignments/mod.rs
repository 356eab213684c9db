//! The compiler's middle stage, open to users: build a routine from loops and projections, print it, compile it, and
//! run it alone or as an op within [`jit`](crate::jit). It is fused and scheduled like any other program.
//!
//! ```
//! use einloom::assignments::{Array, Binary, Bindings, Loop, Symbol};
//! use einloom::{DType, Tensor};
//!
//! let (x, total) = (Array::new("x", DType::I32, [4]), Array::new("total", DType::I32, []));
//! let length = Symbol::up_to("length", 4);
//! let i = Loop::new("i", length);
//! let sum = total.accumulate((), Binary::Add, x.at(i) * x.at(i)).initialize_neutral();
//! assert_eq!(sum.to_string(), "for i < length: total[] add= x[i] * x[i], from neutral\n");
//!
//! let routine = sum.compile()?;
//! let mut bindings = Bindings::new();
//! routine.run(bindings.set(&x, Tensor::from([1, 2, 3, 4])).set_symbol(length, 3))?;
//! assert_eq!(bindings[&total].item::<i32>()?, 14);
//! # Ok::<(), einloom::Error>(())
//! ```
//!
//! A wrong dtype or rank panics at the caller's line. Whatever takes a proof, such as staying in bounds, is an error
//! from [`Statement::compile`].

// In layers: no group uses one below it.
mod array;
mod index;

mod accumulation;
mod bindings;
mod expression;
mod fetch;
mod statement;

mod lower;
mod names;
mod print;
mod proof;

mod routine;
mod variants;

use std::sync::atomic::{AtomicU64, Ordering};

pub use array::Array;
pub use bindings::Bindings;
pub use einloom_graph::{Binary, Comparison, Unary};
pub use expression::{Expression, Value};
pub use fetch::Fetch;
pub use index::{Index, Loop, Projection, Symbol};
pub use routine::Routine;
pub use statement::Statement;
pub use variants::Variants;

/// What tells an array, a loop or a symbol from others of its name. One that is made later is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Id(u64);

impl Id {
    fn new() -> Id {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Id(MADE.fetch_add(1, Ordering::Relaxed))
    }
}
