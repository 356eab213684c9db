//! Every op, against the values of NumPy, JAX or PyTorch, against finite differences, and under `vmap`.
//!
//! Each area lists its rows here, and under the same names in `scripts/op_table/area_NAME.py`, which chooses the
//! operands. `scripts/op_table/make.py` writes those and the expected results into `fixtures/`.

/// Makes an area's tests from its rows.
macro_rules! table {
    ($($row:expr),* $(,)?) => {
        fn rows() -> Vec<super::Row> {
            vec![$($row),*]
        }

        #[test]
        fn values_are_those_of_the_fixtures() {
            super::run(module_path!(), rows(), super::properties::values);
        }

        #[test]
        fn derivatives_match_finite_differences() {
            super::run(module_path!(), rows(), super::properties::derivatives);
        }

        #[test]
        fn vmap_matches_a_loop() {
            super::run(module_path!(), rows(), super::properties::mapping);
        }

        #[test]
        fn faults_name_the_line_of_the_caller() {
            super::run(module_path!(), rows(), super::properties::blame);
        }
    };
}

mod fixture;
mod properties;

mod complex_functions;
mod creation;
mod einsum;
mod elementwise;
mod fft;
mod indexing;
#[cfg(feature = "linalg")]
mod linalg;
mod manipulation;
mod narrow_floats;
mod optimisers;
mod products;
mod random;
mod reductions;
mod resampling;
mod sequences;
mod sorting;
mod sparse;
mod special_values;
mod statistics;
mod windows;

use std::panic::{AssertUnwindSafe, catch_unwind};

use einloom::prelude::*;
use fixture::Case;

type Function = dyn Fn(&[Tensor]) -> Vec<Tensor>;

/// One use of an op. Its derivatives are checked with respect to each operand of `f64` or `c128`.
struct Row {
    name: &'static str,
    function: Box<Function>,
    smooth: bool,
    traceable: bool,
    strict: bool,
}

/// A row whose function takes the fixture's operands, as in `|[x, y]|`, and gives any tree of results.
fn row<const ARITY: usize, R: Tree + 'static>(name: &'static str, function: fn(&[Tensor; ARITY]) -> R) -> Row {
    let function = move |inputs: &[Tensor]| {
        let results = function(inputs.try_into().expect("the fixture has an operand for each of the function's"));
        results.leaves().into_iter().cloned().collect()
    };
    Row { name, function: Box::new(function), smooth: true, traceable: true, strict: false }
}

impl Row {
    /// For an op that has no derivative at these operands.
    fn without_derivatives(self) -> Row {
        Row { smooth: false, ..self }
    }

    /// For extreme and special values: even tiny results must be right to a few roundings, and zeros in their sign.
    fn at_edges(self) -> Row {
        Row { strict: true, ..self.without_derivatives() }
    }

    /// For an op whose shapes depend on data, and so cannot be traced.
    fn untraced(self) -> Row {
        Row { traceable: false, ..self.without_derivatives() }
    }
}

/// Checks a property of every row of the area in `module`, and reports all that lack it.
fn run(module: &str, rows: Vec<Row>, property: fn(&Row, &Case)) {
    let cases = fixture::read(module.rsplit("::").next().unwrap());
    let mut names = Vec::from_iter(rows.iter().map(|row| row.name));
    names.sort_unstable();
    assert_eq!(names, Vec::from_iter(cases.keys()), "the rows in Rust (left) and in Python (right) must pair up");
    let fails = |row: &&Row| catch_unwind(AssertUnwindSafe(|| property(row, &cases[row.name]))).is_err();
    let failed = Vec::from_iter(rows.iter().filter(fails).map(|row| row.name));
    assert!(failed.is_empty(), "these rows failed: {failed:?}");
}
