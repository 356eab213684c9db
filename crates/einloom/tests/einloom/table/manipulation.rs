//! Rearranging, joining, cutting, repeating and padding.

use einloom::PadMode;
use einloom::prelude::*;

use super::row;

/// Some are narrower than the extents, and some wider.
const WIDTHS: &[(usize, usize)] = &[(1, 2), (7, 8)];

table![
    row("reshape", |[x]| x.t().reshape([2, Tensor::INFER])),
    row("flatten", |[x]| x.flatten(1)),
    row("unsqueeze", |[x]| (x.unsqueeze(-2), x.unsqueeze([-1, 0, 2]))),
    row("squeeze", |[x]| (x.squeeze(0), x.squeeze([0, -1]))),
    row("broadcast_to", |[x]| x.broadcast_to([2, 2, 3])),
    row("broadcast_all", |[x, y]| Tensor::broadcast_all([x, y])),
    row("permute", |[x]| x.permute(&[-1, 0, 1])),
    row("transpose", |[x]| x.transpose(0, -1)),
    row("moveaxis", |[x]| (x.moveaxis(0, -1), x.moveaxis(2, 0), x.moveaxis([0, -1], [1, 0]))),
    row("flip", |[x]| (x.flip(1), x.flip(..))),
    row("slice", |[x]| [x.slice(0, -6..=-2), x.narrow(0, 2, 3), x.step_by(0, 3)]),
    row("concatenate", |[x, y]| Tensor::concatenate([x, y, x], -1)),
    row("stack", |[x, y]| Tensor::stack([x, y], -1)),
    row("split", |[x]| x.split(&[1, 0, 2], -1)),
    row("chunk", |[x]| x.chunk::<3>(-1)),
    row("unstack", |[x]| x.unstack(1)),
    row("repeat", |[x]| [x.repeat(2, 0), x.repeat(3, -1), x.repeat(0, 0)]),
    row("repeat_each", |[x, n]| x.repeat_each(n, 1).unwrap()).untraced(),
    row("repeat_each alike", |[x, n]| x.repeat_each(n, 0).unwrap()).untraced(),
    row("tile", |[x]| (x.tile(&[2]), x.tile(&[2, 3, 1]))),
    row("roll", |[x]| [1, -6, 4].map(|shift| x.roll(shift, -1))),
    row("roll several", |[x]| [x.roll([1, -2], [-1, 0]), x.roll(2, ..), x.roll([1, 2], [1, 1])]),
    row("roll of nothing", |[x]| x.roll(1, 0)),
    row("pad", |[x, v]| x.pad(&[(1, 2)], v)),
    row("pad edge", |[x]| x.pad_with(WIDTHS, PadMode::Edge)),
    row("pad reflect", |[x]| x.pad_with(WIDTHS, PadMode::Reflect)),
    row("pad reflect one", |[x]| x.pad_with(&[(0, 2)], PadMode::Reflect)),
    row("pad symmetric", |[x]| x.pad_with(WIDTHS, PadMode::Symmetric)),
    row("pad wrap", |[x]| x.pad_with(WIDTHS, PadMode::Wrap)),
];
