//! Reading and updating by index.

use einloom::{IndexEntry, ix};

use super::row;

table![
    row("take", |[x, i]| x.take(i, 1)),
    row("take_along_axis", |[x, i]| x.take_along_axis(i, 1)),
    row("slices", |[x]| x.index(ix![-1, None, 3..0;-2])),
    row("separated arrays", |[x, i, j]| x.index(ix![i, .., j])),
    row("mask", |[x, mask]| x.index(ix![.., mask])).untraced(),
    row("span", |[x, i]| x.index(ix![.., IndexEntry::span(i, 2)])),
    row("set", |[x, i, u]| x.at(ix![i.skipping(), ..;2]).set(u)),
    row("set slices", |[x, u]| x.at(ix![1.., ..;-1]).set(u)),
    row("set mask", |[x, mask, u]| x.at(mask).set(u)),
    row("add", |[x, i, u]| x.at(i).add(u)),
    row("mul", |[x, u]| x.at(ix![..;2]).mul(u)),
    row("mul with repeats", |[x, i, u]| x.at(i).mul(u)),
    row("min", |[x, i, u]| x.at(i).min(u)),
    row("max", |[x, i, u]| x.at(i).max(u)),
];
