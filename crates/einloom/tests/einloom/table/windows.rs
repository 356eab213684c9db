//! Convolution, pooling and attention.

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;

use super::row;

fn stride(stride: usize) -> ConvOptions {
    ConvOptions::new().stride(stride)
}

table![
    row("conv 1d", |[x, w]| x.conv(w, &stride(2).padding(1))),
    row("conv 2d", |[x, w]| x.conv(w, &stride(1).dilation([2, 1]).groups(2))),
    row("conv 3d", |[x, w]| x.conv(w, &stride(1).padding(Padding::Same))),
    row("conv_transpose 1d", |[x, w]| x.conv_transpose(w, &stride(3).padding(1).output_padding(2))),
    row("conv_transpose 2d", |[x, w]| x.conv_transpose(w, &stride(2).dilation([1, 2]).groups(2))),
    row("conv_transpose 3d", |[x, w]| x.conv_transpose(w, &stride(1).padding([0, 0, 2]))),
    row("conv_transpose same", |[x, w]| x.conv_transpose(w, &stride(2).padding(Padding::Same))),
    row("conv_transpose same, with gaps", |[x, w]| x.conv_transpose(w, &stride(3).padding(Padding::Same))),
    row("max_pool 1d", |[x]| x.max_pool(&Window::new(2).dilation(2))),
    row("max_pool 2d", |[x]| x.max_pool(&Window::new(3).stride(2).padding(1))),
    row("max_pool 3d", |[x]| x.max_pool(&Window::tiles(2).padding(Padding::Same))),
    row("avg_pool 1d", |[x]| x.avg_pool(&Window::tiles(3).padding(1))),
    row("avg_pool 2d", |[x]| x.avg_pool(&Window::new([2, 3]))),
    row("avg_pool 3d", |[x]| x.avg_pool(&Window::tiles(2))),
    row("adaptive_avg_pool 1d", |[x]| x.adaptive_avg_pool(5)),
    row("adaptive_avg_pool 2d", |[x]| x.adaptive_avg_pool([3, 2])),
    row("adaptive_avg_pool 3d", |[x]| x.adaptive_avg_pool(1)),
    row("adaptive_max_pool", |[x]| x.adaptive_max_pool([2, 3])),
    row("attention", |[q, k, v]| attention(q, k, v, &AttentionOptions::new())),
    row("attention, causal", |[q, k, v]| attention(q, k, v, &AttentionOptions::new().causal().scale(0.3))),
    row("attention, masked", |[q, k, v, mask]| attention(q, k, v, &AttentionOptions::new().mask(mask))),
    row("attention, biased", |[q, k, v, bias]| attention(q, k, v, &AttentionOptions::new().bias(bias))),
];
