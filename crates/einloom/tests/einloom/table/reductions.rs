//! Folds along axes, running folds, and folds by label.

use einloom::keep;

use super::row;

table![
    row("sum", |[x]| (x.sum([0, -1]), x.sum(..))),
    row("sum of bools", |[x]| x.sum(keep(1))),
    row("prod", |[x]| x.prod(-1)),
    row("max", |[x]| x.max([0, 2])),
    row("min", |[x]| x.min(keep(0))),
    row("argmax", |[x]| (x.argmax(-1), x.argmax(..))),
    row("argmin", |[x]| x.argmin(keep(0))),
    row("all, any", |[x]| (x.all(1), x.any(1))),
    row("count_nonzero", |[x]| x.count_nonzero(1)),
    row("mean", |[x]| x.mean(0)),
    row("variance", |[x]| (x.variance(1), x.variance_corrected(.., 1.0))),
    row("std", |[x]| (x.std(1), x.std_corrected(0, 0.5))),
    row("variance of too few", |[x]| x.variance_corrected(1, 2.0)).at_edges(),
    row("complex statistics", |[z]| (z.mean(0), z.variance(0))),
    row("norm", |[x]| x.norm(1)),
    row("softmax", |[x]| x.softmax(0)),
    row("log_softmax", |[x]| x.log_softmax(-1)),
    row("logsumexp", |[x]| x.logsumexp([0, 2])),
    row("cumsum", |[x]| x.cumsum(0)),
    row("cumprod", |[x]| x.cumprod(-1)),
    row("cummax", |[x]| x.cummax(-1)),
    row("cummin", |[x]| x.cummin(0)),
    row("cummax past NaN", |[x]| x.cummax(0)),
    row("cumlogsumexp", |[x]| x.cumlogsumexp(-1)),
    row("cumlogsumexp far out", |[x]| x.cumlogsumexp(0)).at_edges(),
    row("diff", |[x]| [0, 1, 2, 9].map(|order| x.diff(order, -1))),
    row("diff of bools", |[x]| x.diff(1, 0)),
    row("segment_sum", |[x, ids]| x.segment_sum(&ids.skipping(), 4)),
    row("segment_max", |[x, ids]| x.segment_max(&ids.skipping(), 2)),
    row("segment_min", |[x, ids]| x.segment_min(ids, 2)),
    row("empty segments", |[x, ids]| x.segment_max(&ids.skipping(), 4)),
];
