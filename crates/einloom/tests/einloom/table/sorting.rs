//! Sorting, searching and sets.

use einloom::{Side, Tensor};

use super::row;

fn unique_all([x]: &[Tensor; 1]) -> [Tensor; 4] {
    let unique = x.unique().unwrap();
    [unique.values(), unique.indices(), unique.inverse(), unique.counts()]
}

table![
    row("sort", |[x]| x.sort(0)),
    row("sort_descending", |[x]| x.sort_descending(-1)),
    row("argsort", |[x]| x.argsort(-1)),
    row("argsort special", |[x]| x.argsort(0)),
    row("argsort f16", |[x]| x.argsort(0)),
    row("argsort bools", |[x]| x.argsort(0)),
    row("argsort_descending", |[x]| x.argsort_descending(0)),
    row("sort complex", |[z]| z.sort(0)).without_derivatives(),
    row("top_k", |[x]| x.top_k(2, -1)),
    row("top_k with ties", |[x]| x.top_k(4, 0)),
    row("searchsorted left", |[x, v]| x.searchsorted(v, Side::Left)),
    row("searchsorted right", |[x, v]| x.searchsorted(v, Side::Right)),
    row("searchsorted a scalar", |[x]| x.searchsorted(2.5, Side::Left)),
    row("searchsorted nothing", |[x, v]| x.searchsorted(v, Side::Left)),
    row("isin", |[x, members]| x.isin(members)),
    row("isin special", |[x, members]| x.isin(members)),
    row("isin complex", |[z]| z.isin(z.narrow(0, 0, 2))),
    row("isin nothing", |[x, members]| x.isin(members)),
    row("nonzero", |[x]| x.nonzero().unwrap()).untraced(),
    row("nonzero special", |[x]| x.nonzero().unwrap()).untraced(),
    row("nonzero of nothing", |[x]| x.nonzero().unwrap()).untraced(),
    row("unique", unique_all).untraced(),
    row("unique special", unique_all).untraced(),
    row("unique of nothing", unique_all).untraced(),
];
