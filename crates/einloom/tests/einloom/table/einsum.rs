//! Einstein summation, and einops' patterns.

use einloom::{Einsum, Reduction, einsum};

use super::row;

/// A row that is named after its spec, which NumPy reads too.
macro_rules! numpy {
    ($spec:literal, $operands:literal) => {
        row::<$operands, _>($spec, |operands| einsum($spec, operands))
    };
}

table![
    numpy!("ba", 1),
    numpy!("iij->ji", 1),
    numpy!("i...i", 1),
    numpy!("bA,Aa", 2),
    numpy!("...ij,...jk->...ik", 2),
    numpy!("ij,ij->j", 2),
    numpy!("i,ij,jk,k->", 4),
    numpy!("i,j->ji", 2),
    numpy!("ij,j", 2),
    numpy!("i,i", 2),
    row("diagonal result", |[x]| einsum("i->ii", [x])),
    row("position", |[x, y]| einsum("i1,ij->j", [x, y])),
    row("convolution", |[x, w]| einsum("batch in 2*at+tap-1, out in tap -> batch out at", [x, w])),
    row("depthwise", |[x, w]| einsum("c o+2*k, c k -> c o", [x, w])),
    row("overlap", |[x, w]| einsum("i,k->i+k", [x, w])),
    row("max", |[x, y]| Einsum::new("ij,jk").reduction(Reduction::Max).apply([x, y])),
    row("min of windows", |[x]| x.reduce_by("2*o+k -> o", Reduction::Min, &[("k", 3)])),
    row("rearrange", |[x]| x.rearrange("time (head d) -> head (d time)", &[("head", 2)])),
    row("repeat", |[x]| x.rearrange("n -> copy (n 2)", &[("copy", 3)])),
    row("mean", |[x]| x.reduce_by("... (w 2) -> 1 w", Reduction::Mean, &[])),
    row("prod", |[x]| x.reduce_by("rows columns -> columns", Reduction::Prod, &[])),
];
