//! The CNN and the MLP: convolutions with pooling, if any, and then fully connected layers.

use einloom::prelude::*;

/// A network with no branches.
#[derive(Clone, Tree)]
pub struct Plain {
    convolutions: Vec<Conv>,
    hidden: Vec<Linear>,
    output: Linear,
}

impl Plain {
    /// The least height and width that leave the CNN a pixel after pooling twice.
    pub const MIN_SIDE: usize = 4;

    pub fn cnn(key: &Key, [channels, height, width]: [usize; 3], outputs: usize) -> Plain {
        let features = 64 * (height / Plain::MIN_SIDE) * (width / Plain::MIN_SIDE);
        Plain::new(key, &[channels, 32, 64], &[features, 128], outputs)
    }

    pub fn mlp(key: &Key, inputs: usize, outputs: usize) -> Plain {
        Plain::new(key, &[], &[inputs, 512, 256], outputs)
    }

    /// A convolution joins each two neighbours in `channels`, and a hidden layer each two in `widths`.
    fn new(key: &Key, channels: &[usize], widths: &[usize], outputs: usize) -> Plain {
        let [for_convolutions, for_hidden, for_output] = key.split();
        let convolution = |(pair, layer): (&[usize], u32)| {
            Conv::new(&for_convolutions.fold_in(layer), pair[0], pair[1], [3, 3], ConvOptions::new().padding(1))
        };
        let linear = |(pair, layer): (&[usize], u32)| Linear::new(&for_hidden.fold_in(layer), pair[0], pair[1]);
        Plain {
            convolutions: channels.windows(2).zip(0..).map(convolution).collect(),
            hidden: widths.windows(2).zip(0..).map(linear).collect(),
            output: Linear::new(&for_output, widths[widths.len() - 1], outputs),
        }
    }

    pub fn forward(&self, x: Tensor) -> Tensor {
        let x = self.convolutions.iter().fold(x, |x, layer| layer.forward(&x).relu().max_pool(&Window::tiles(2)));
        let x = self.hidden.iter().fold(x.flatten(1), |x, layer| layer.forward(&x).relu());
        self.output.forward(&x)
    }
}
