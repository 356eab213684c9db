//! Convolution, pooling and attention.

use einloom::nn::{self, AttentionOptions};
use einloom::{ConvOptions, DType, Padding, Tensor, Window};

use super::indexing::Mode;
use super::ops;
use crate::parameter::{Integers, Several};

type Extents = Several<usize>;

ops! {
    [conv = Tensor::conv, conv_transpose = Tensor::conv_transpose] as f (
        x: Tensor, filters: Tensor, stride: Extents, padding: Several<Padding>, dilation: Extents, groups: usize,
        output_padding: Extents,
    ) => {
        let options = ConvOptions::new().stride(&stride.0[..]).padding(&padding.0[..]).dilation(&dilation.0[..]);
        f(&x, &filters, &options.groups(groups).output_padding(&output_padding.0[..]))
    };
    [max_pool = Tensor::max_pool, avg_pool = Tensor::avg_pool]
    as f (x: Tensor, size: Extents, stride: Extents, padding: Several<Padding>, dilation: Extents) => {
        f(&x, &Window::new(&size.0[..]).stride(&stride.0[..]).padding(&padding.0[..]).dilation(&dilation.0[..]))
    };
    [adaptive_avg_pool = Tensor::adaptive_avg_pool, adaptive_max_pool = Tensor::adaptive_max_pool]
    as f (x: Tensor, extents: Extents) => f(&x, &extents.0[..]);

    attention(
        queries: Tensor, keys: Tensor, values: Tensor, mask: Option<Tensor>, bias: Option<Tensor>, causal: bool,
        scale: Option<f64>,
    ) => {
        let mut options = if causal { AttentionOptions::new().causal() } else { AttentionOptions::new() };
        options = mask.iter().fold(options, AttentionOptions::mask);
        options = bias.iter().fold(options, AttentionOptions::bias);
        nn::attention(&queries, &keys, &values, &scale.into_iter().fold(options, AttentionOptions::scale))
    };
    one_hot(x: Integers, classes: usize, dtype: DType, mode: Mode) => mode.of(&x.0)?.one_hot(classes, dtype);
}
