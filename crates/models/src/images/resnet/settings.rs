//! The sizes of a ResNet, from the settings of `transformers` or from the name of one of timm's.

use einloom::nn::Activation;

use super::{Form, Naming};
use crate::Result;
use crate::filters::Filters;
use crate::images::CHANNELS;
use crate::source::Config;

/// A bottleneck block gives so many times the channels that it has inside.
const EXPANSION: usize = 4;
/// The channels of the paper's stem, and inside the blocks of its first stage.
const BASE: usize = 64;

pub struct Settings {
    /// The channels after each layer of the stem.
    stem: Vec<usize>,
    pub(super) stages: Vec<Stage>,
    pub(super) form: Form,
    pub(super) groups: usize,
    pub(super) averages: bool,
    pub(super) activation: Activation,
    pub(super) naming: Naming,
}

pub(super) struct Stage {
    pub depth: usize,
    pub stride: usize,
    /// The channels inside a bottleneck.
    pub inner: usize,
    pub width: usize,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Settings> {
        let (depths, widths) = (config.sizes("depths")?, config.sizes("hidden_sizes")?);
        if depths.len() != widths.len() {
            return Err(config.invalid("depths", "must be as many as the `hidden_sizes`"));
        }
        let (early, halves) =
            (config.or("downsample_in_bottleneck", false)?, config.or("downsample_in_first_stage", false)?);
        let form = match config.or("layer_type", "bottleneck".to_owned())?.as_str() {
            "basic" => Form::Basic,
            "bottleneck" if early => Form::EarlyBottleneck,
            "bottleneck" => Form::Bottleneck,
            _ => return Err(config.unsupported("layer_type", "basic or bottleneck")),
        };
        let stages = depths.into_iter().zip(widths).enumerate().map(|(index, (depth, width))| Stage {
            depth,
            stride: if index > 0 || halves { 2 } else { 1 },
            inner: width / EXPANSION,
            width,
        });
        Ok(Settings {
            stem: vec![config.size("embedding_size")?],
            stages: stages.collect(),
            form,
            groups: 1,
            averages: false,
            activation: config.activation("hidden_act", Activation::Relu)?,
            naming: Naming::Transformers,
        })
    }

    /// Those of timm's `architecture` as its `arguments` change them, unless it is no ResNet that is known.
    pub fn of_timm(architecture: &str, arguments: &Config) -> Result<Option<Settings>> {
        let Some(Name { form, depths, groups, base, variant }) = Name::parse(architecture) else { return Ok(None) };
        let arguments =
            arguments.clone().with_default("layers", depths).with_default("channels", [BASE, 128, 256, 512]);
        let (depths, channels) = (arguments.sizes("layers")?, arguments.sizes("channels")?);
        if depths.len() != channels.len() {
            return Err(arguments.invalid("layers", "must be as many as the `channels`"));
        }
        let deep = arguments.optional_size("stem_width")?.unwrap_or(BASE / 2);
        let stem = match variant {
            "" => vec![BASE],
            "t" => vec![deep / 4 * 3, deep, 2 * deep],
            _ => vec![deep, deep, 2 * deep],
        };
        let stages = depths.into_iter().zip(channels).enumerate().map(|(index, (depth, channels))| Stage {
            depth,
            stride: if index > 0 { 2 } else { 1 },
            inner: channels * base / BASE * groups,
            width: if form == Form::Basic { channels } else { channels * EXPANSION },
        });
        let (stages, averages) = (stages.collect(), matches!(variant, "d" | "t"));
        Ok(Some(Settings { stem, stages, form, groups, averages, activation: Activation::Relu, naming: Naming::Timm }))
    }

    /// How many features the network gives.
    pub fn features(&self) -> usize {
        self.stages.last().map_or(self.stem_width(), |stage| stage.width)
    }

    pub(super) fn stem_width(&self) -> usize {
        self.stem[self.stem.len() - 1]
    }

    /// The names and the filters of the stem's layers: one of wide filters, or several of narrow ones.
    pub(super) fn stem(&self) -> impl Iterator<Item = ([&str; 2], Filters)> {
        let first = Filters::square([CHANNELS, self.stem[0]], if self.stem.len() == 1 { 7 } else { 3 }).stride(2);
        let others = self.stem.windows(2).map(|pair| Filters::square([pair[0], pair[1]], 3));
        self.naming.stem(self.stem.len()).iter().copied().zip([first].into_iter().chain(others))
    }
}

/// What a name such as `resnet18`, `wide_resnet50_2` or `resnext50d_32x4d` says.
struct Name<'a> {
    form: Form,
    depths: [usize; 4],
    groups: usize,
    /// The channels of each group in the first stage.
    base: usize,
    /// The letter after the depth. `c` has a deep stem, `d` also averages, and `t` also starts narrower.
    variant: &'a str,
}

impl Name<'_> {
    fn parse(name: &str) -> Option<Name<'_>> {
        let (size, groups, base) = if let Some(rest) = name.strip_prefix("resnext") {
            let (size, groups) = rest.strip_suffix('d')?.split_once('_')?;
            let (groups, base) = groups.split_once('x')?;
            let count = |text: &str| text.parse::<u8>().ok().filter(|&count| count > 0).map(usize::from);
            (size, count(groups)?, count(base)?)
        } else if let Some(rest) = name.strip_prefix("wide_resnet") {
            (rest.strip_suffix("_2")?, 1, 2 * BASE)
        } else {
            (name.strip_prefix("resnet")?, 1, BASE)
        };
        let depth = size.strip_suffix(['c', 'd', 't']).unwrap_or(size);
        let (form, depths) = match depth {
            "10" => (Form::Basic, [1, 1, 1, 1]),
            "14" => (Form::Bottleneck, [1, 1, 1, 1]),
            "18" => (Form::Basic, [2, 2, 2, 2]),
            "26" => (Form::Bottleneck, [2, 2, 2, 2]),
            "34" => (Form::Basic, [3, 4, 6, 3]),
            "50" => (Form::Bottleneck, [3, 4, 6, 3]),
            "101" => (Form::Bottleneck, [3, 4, 23, 3]),
            "152" => (Form::Bottleneck, [3, 8, 36, 3]),
            "200" => (Form::Bottleneck, [3, 24, 36, 3]),
            _ => return None,
        };
        Some(Name { form, depths, groups, base, variant: &size[depth.len()..] })
    }
}
