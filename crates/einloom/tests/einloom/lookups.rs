//! Tables that are short enough to be read from registers.

use einloom::prelude::*;

use crate::checks::{counting, elements};

#[test]
fn every_length_of_table_gives_its_cells() {
    for cells in [1, 2, 5, 8, 9, 16, 17, 31, 32, 33] {
        let (tables, picks) = (counting([3, cells]), Vec::from_iter((0..75).map(|at| at * 7 % 37)));
        let found =
            jit(|[tables, picks]: &[Tensor; 2]| tables.take(&picks.clamped(), 1)).call(&[tables, picks.clone().into()]);
        let expected = (0..3)
            .flat_map(|row| picks.iter().map(move |&pick: &i32| (row * cells + (pick as usize).min(cells - 1)) as f64));
        assert_eq!(elements(&found.unwrap()), Vec::from_iter(expected), "{cells}");
    }
}
