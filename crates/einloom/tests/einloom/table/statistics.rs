//! Quantiles, histograms and interpolation.

use einloom::QuantileMethod::{Higher, Linear, Lower, Midpoint, Nearest};
use einloom::{Bins, Tensor, keep};

use super::row;

fn spanning(x: &Tensor, count: usize) -> [Tensor; 2] {
    let bins = Bins::spanning(count, x);
    [x.histogram(&bins), bins.edges().clone()]
}

table![
    row("median", |[x]| [x.median(0), x.median(1), x.median(..)]),
    row("median of integers", |[x]| x.median(-1)),
    row("median with NaN", |[x]| x.median(1)).at_edges(),
    row("quantile", |[x]| x.quantile(0.35, keep([0, 2]))),
    row("quantiles", |[x]| {
        [Linear, Lower, Higher, Nearest, Midpoint].map(|method| x.quantiles(&[0., 0.1, 0.3, 0.5, 0.9, 1.], 0, method))
    }),
    row("histogram", |[x]| x.histogram(&Bins::even(5, -1.0..=1.5))),
    row("histogram, on the edges", |[x]| x.histogram(&Bins::even(10, 0.0..=1.0))),
    row("histogram of integers", |[x]| x.histogram(&Bins::even(4, -5.0..=5.0))),
    row("histogram, spanning", |[x]| spanning(x, 4)).without_derivatives(),
    row("histogram, spanning one value", |[x]| spanning(x, 2)),
    row("histogram between edges", |[x, edges]| x.histogram(&Bins::between(edges))),
    row("histogram of times", |[x, edges]| x.histogram(&Bins::between(edges))),
    row("histogram of halves", |[x]| x.histogram(&Bins::even(2, 0.1..=0.3))),
    row("interpolate times", |[x, knots, values]| x.interpolate(knots, values)),
    row("weighted histogram", |[x, weights]| x.weighted_histogram(&Bins::even(3, -1.5..=1.5), weights)),
    row("bincount", |[x]| x.bincount(5)),
    row("interpolate", |[x, knots, values]| x.interpolate(knots, values)),
    row("interpolate columns", |[x, knots, values]| x.interpolate(knots, values)),
    row("interpolate one knot", |[x, knots, values]| x.interpolate(knots, values)),
    row("interpolate at the edges", |[x, knots, values]| x.interpolate(knots, values)).at_edges(),
];
