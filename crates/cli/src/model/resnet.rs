//! ResNet-20, the small-image network of He and others, under torchvision's names.

use einloom::prelude::*;

const BLOCKS_PER_STAGE: u32 = 3;

/// Three stages of residual blocks, with 16, 32 and 64 channels.
#[derive(Clone, Tree)]
pub struct ResNet {
    conv1: Conv,
    bn1: BatchNorm,
    layer1: Vec<Block>,
    layer2: Vec<Block>,
    layer3: Vec<Block>,
    fc: Linear,
}

#[derive(Clone, Tree)]
struct Block {
    conv1: Conv,
    bn1: BatchNorm,
    conv2: Conv,
    bn2: BatchNorm,
    downsample: Option<(Conv, BatchNorm)>,
}

impl ResNet {
    /// The least height and width that leave the last stage more than one pixel to normalise, even in a batch of one.
    pub const MIN_SIDE: usize = 5;

    pub fn new(key: &Key, channels: usize, outputs: usize) -> ResNet {
        let [for_stem, for_first, for_second, for_third, for_head] = key.split();
        let stage = |key: Key, inputs: usize, outputs: usize| {
            let block = |index| Block::new(&key.fold_in(index), if index == 0 { inputs } else { outputs }, outputs);
            (0..BLOCKS_PER_STAGE).map(block).collect()
        };
        ResNet {
            conv1: convolution(&for_stem, channels, 16, 3, 1),
            bn1: BatchNorm::new(16),
            layer1: stage(for_first, 16, 16),
            layer2: stage(for_second, 16, 32),
            layer3: stage(for_third, 32, 64),
            fc: Linear::new(&for_head, 64, outputs),
        }
    }

    pub fn forward(&mut self, images: &Tensor, mode: &Mode) -> Tensor {
        let x = self.bn1.forward(&self.conv1.forward(images), mode).relu();
        let blocks = self.layer1.iter_mut().chain(&mut self.layer2).chain(&mut self.layer3);
        let x = blocks.fold(x, |x, block| block.forward(&x, mode));
        self.fc.forward(&x.mean([2, 3]))
    }
}

impl Block {
    /// A block that widens the channels also halves the image.
    fn new(key: &Key, inputs: usize, outputs: usize) -> Block {
        let [for_first, for_second, for_shortcut] = key.split();
        let stride = if inputs == outputs { 1 } else { 2 };
        let shortcut = || (convolution(&for_shortcut, inputs, outputs, 1, stride), BatchNorm::new(outputs));
        Block {
            conv1: convolution(&for_first, inputs, outputs, 3, stride),
            bn1: BatchNorm::new(outputs),
            conv2: convolution(&for_second, outputs, outputs, 3, 1),
            bn2: BatchNorm::new(outputs),
            downsample: (inputs != outputs).then(shortcut),
        }
    }

    fn forward(&mut self, x: &Tensor, mode: &Mode) -> Tensor {
        let y = self.bn1.forward(&self.conv1.forward(x), mode).relu();
        let y = self.bn2.forward(&self.conv2.forward(&y), mode);
        let shortcut = self.downsample.as_mut().map(|(conv, norm)| norm.forward(&conv.forward(x), mode));
        (y + shortcut.as_ref().unwrap_or(x)).relu()
    }
}

/// It has no bias, which the norm after it would cancel.
fn convolution(key: &Key, inputs: usize, outputs: usize, size: usize, stride: usize) -> Conv {
    Conv::new(key, inputs, outputs, [size; 2], ConvOptions::new().padding(size / 2).stride(stride)).without_bias()
}
