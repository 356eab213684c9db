//! Resizing, and sampling at a grid.

use einloom::Interpolation::{Cubic, Linear, Nearest};
use einloom::{Alignment, Border, GridSampleOptions, ResizeOptions, Tensor};

use super::row;

fn with_each_border(x: &Tensor, grid: &Tensor, options: &GridSampleOptions) -> [Tensor; 3] {
    [Border::Zeros, Border::Repeat, Border::Reflect].map(|border| x.grid_sample(grid, &options.clone().border(border)))
}

table![
    row("nearest", |[x]| x.resize([7, 2], &ResizeOptions::new(Nearest))),
    row("nearest, from the starts", |[x]| x.resize([7, 3], &ResizeOptions::new(Nearest).alignment(Alignment::Starts))),
    row("nearest, at whole scales", |[x]| x.resize([6, 3], &ResizeOptions::new(Nearest))),
    row("linear 1d", |[x]| x.resize([7], &ResizeOptions::new(Linear))),
    row("linear 2d, by corners", |[x]| x.resize([5, 1], &ResizeOptions::new(Linear).alignment(Alignment::Corners))),
    row("linear 3d", |[x]| x.resize([3, 2, 3], &ResizeOptions::new(Linear))),
    row("linear, by scales", |[x]| x.resize([4, 3], &ResizeOptions::new(Linear).scales(&[1.5, 0.7]))),
    row("linear, along named axes", |[x]| x.resize([2, 4], &ResizeOptions::new(Linear).axes(&[-2, 0]))),
    row("linear, antialiased", |[x]| x.resize([2, 5], &ResizeOptions::new(Linear).antialias())),
    row("linear, at positions", |[x]| {
        x.resize([3], &ResizeOptions::new(Linear).alignment(Alignment::At(vec![vec![2.5, -4.0, 0.25]])))
    }),
    row("cubic", |[x]| x.resize([5, 3], &ResizeOptions::new(Cubic))),
    row("cubic, antialiased", |[x]| x.resize([3, 4], &ResizeOptions::new(Cubic).antialias())),
    row("grid nearest", |[x, grid]| with_each_border(x, grid, &GridSampleOptions::new(Nearest))),
    row("grid linear", |[x, grid]| with_each_border(x, grid, &GridSampleOptions::new(Linear))),
    row("grid linear 3d", |[x, grid]| with_each_border(x, grid, &GridSampleOptions::new(Linear).align_corners())),
    row("grid cubic", |[x, grid]| with_each_border(x, grid, &GridSampleOptions::new(Cubic))),
    row("grid cubic, by corners", |[x, grid]| with_each_border(
        x,
        grid,
        &GridSampleOptions::new(Cubic).align_corners()
    )),
    row("grid in cells", |[x, grid]| x
        .grid_sample(grid, &GridSampleOptions::new(Linear).in_cells().border(Border::Repeat))),
];
