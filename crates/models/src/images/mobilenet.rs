//! MobileNetV2 (Sandler et al., 2018), with timm's names.

use einloom::prelude::*;

use super::CHANNELS;
use super::conv_norm::ConvNorm;
use super::unnumbered::Unnumbered;
use crate::Result;
use crate::filters::Filters;
use crate::source::Scope;

/// The paper's table: each stage's expansion, channels, blocks and stride.
const STAGES: [[usize; 4]; 7] =
    [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 3, 2], [6, 64, 4, 2], [6, 96, 3, 1], [6, 160, 3, 2], [6, 320, 1, 1]];
const STEM: usize = 32;
const FEATURES: usize = 1280;

#[derive(Clone, Debug, Tree)]
pub struct MobileNet {
    #[tree(flatten)]
    stem: ConvNorm,
    #[tree(rename = "blocks")]
    stages: Vec<Vec<Block>>,
    #[tree(flatten)]
    last: ConvNorm,
}

/// An inverted residual: it widens the channels, filters each alone, and narrows them again.
#[derive(Clone, Debug, Tree)]
struct Block {
    #[tree(flatten)]
    layers: Unnumbered<ConvNorm>,
    #[tree(static)]
    is_residual: bool,
}

impl MobileNet {
    /// From images to `(batch, features, height, width)`.
    pub fn forward(&self, images: &Tensor) -> Tensor {
        let x = self.stages.iter().flatten().fold(relu6(&self.stem.forward(images)), |x, block| block.forward(&x));
        relu6(&self.last.forward(&x))
    }

    pub fn load(weights: &Scope<'_>, settings: &Settings) -> Result<MobileNet> {
        let mut inputs = settings.at_an_end(STEM);
        let stem = ConvNorm::load(weights, ["conv_stem", "bn1"], Filters::square([CHANNELS, inputs], 3).stride(2))?;
        let mut stages = Vec::new();
        for (stage, [expansion, channels, blocks, stride]) in STAGES.into_iter().enumerate() {
            let outputs = settings.widened(channels);
            stages.push(weights.each(&format!("blocks.{stage}"), settings.deepened(blocks), |block, weights| {
                let inputs = std::mem::replace(&mut inputs, outputs);
                Block::load(&weights, [inputs, inputs * expansion, outputs], if block == 0 { stride } else { 1 })
            })?);
        }
        let last = ConvNorm::load(weights, ["conv_head", "bn2"], Filters::square([inputs, settings.features()], 1))?;
        Ok(MobileNet { stem, stages, last })
    }
}

impl Block {
    fn forward(&self, x: &Tensor) -> Tensor {
        let y = ConvNorm::chain(&self.layers, x, relu6);
        if self.is_residual { x + y } else { y }
    }

    fn load(weights: &Scope<'_>, [inputs, inner, outputs]: [usize; 3], stride: usize) -> Result<Block> {
        let depthwise = ("conv_dw", Filters::square([inner, inner], 3).stride(stride).groups(inner));
        let (widening, narrowing) = (Filters::square([inputs, inner], 1), Filters::square([inner, outputs], 1));
        let layers = if inner == inputs {
            vec![depthwise, ("conv_pw", narrowing)]
        } else {
            vec![("conv_pw", widening), depthwise, ("conv_pwl", narrowing)]
        };
        let layers = layers.into_iter().zip(["bn1", "bn2", "bn3"]);
        let layers = layers.map(|((name, filters), norm)| ConvNorm::load(weights, [name, norm], filters));
        Ok(Block { layers: layers.collect::<Result<_>>()?, is_residual: stride == 1 && inputs == outputs })
    }
}

fn relu6(x: &Tensor) -> Tensor {
    x.clamp(0.0, 6.0)
}

/// The channels and the blocks, in hundredths of the paper's.
pub struct Settings {
    width: usize,
    depth: usize,
}

impl Settings {
    /// Those of timm's `architecture`, unless it is no MobileNetV2 that is known.
    pub fn of_timm(architecture: &str) -> Option<Settings> {
        let (width, depth) = match architecture.strip_prefix("mobilenetv2_")? {
            width @ ("035" | "050" | "075" | "100" | "140") => (width.parse().ok()?, 100),
            "110d" => (110, 120),
            "120d" => (120, 140),
            _ => return None,
        };
        Some(Settings { width, depth })
    }

    /// How many features the network gives.
    pub fn features(&self) -> usize {
        self.at_an_end(FEATURES).max(FEATURES)
    }

    /// The nearest multiple of eight, or the next if that would lose over a tenth.
    fn widened(&self, channels: usize) -> usize {
        let hundredths = channels * self.width;
        let nearest = (hundredths + 400) / 800 * 8;
        if 1000 * nearest < 9 * hundredths { nearest + 8 } else { nearest }
    }

    /// The deeper networks keep the paper's channels in their first and last layers.
    fn at_an_end(&self, channels: usize) -> usize {
        if self.depth == 100 { self.widened(channels) } else { channels }
    }

    /// The first and the last stage keep their single block.
    fn deepened(&self, blocks: usize) -> usize {
        if blocks == 1 { 1 } else { (blocks * self.depth).div_ceil(100) }
    }
}
