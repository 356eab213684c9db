//! Folds along axes.

use super::row;

table![row("sum", |[x]| x.sum([0, -1])), row("argmax", |[x]| x.argmax(-1)), row("cumprod", |[x]| x.cumprod(-1))];
