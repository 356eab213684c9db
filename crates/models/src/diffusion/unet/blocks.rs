//! The blocks of a U-Net, and the stages that they make up.

use einloom::nn::{Activation, AttentionOptions, GroupNorm, attention};
use einloom::prelude::*;

use super::{Settings, Supply};
use crate::diffusion::layers::by_pixel;
use crate::filters::Filters;
use crate::{Result, heads};

/// The blocks at one resolution, and the step to the next.
#[derive(Clone, Debug, Tree)]
pub struct Stage {
    resnets: Vec<Residual>,
    attentions: Vec<Attention>,
    #[tree(rename = "downsamplers.0.conv")]
    pub down: Option<Conv>,
    #[tree(rename = "upsamplers.0.conv")]
    pub up: Option<Conv>,
}

#[derive(Clone, Debug, Tree)]
struct Residual {
    norm1: GroupNorm,
    conv1: Conv,
    time_emb_proj: Linear,
    norm2: GroupNorm,
    conv2: Conv,
    conv_shortcut: Option<Conv>,
    #[tree(static)]
    activation: Activation,
}

#[derive(Clone, Debug, Tree)]
struct Attention {
    group_norm: GroupNorm,
    to_q: Linear,
    to_k: Linear,
    to_v: Linear,
    #[tree(rename = "to_out.0")]
    to_out: Linear,
    #[tree(static)]
    head_features: usize,
}

impl Stage {
    /// A block for each of the `inputs`, of which the first `attending` have attention after them.
    pub fn new(
        supply: &Supply<'_>,
        settings: &Settings,
        inputs: impl IntoIterator<Item = usize>,
        width: usize,
        attending: usize,
    ) -> Result<Stage> {
        let residual = |(index, inputs)| Residual::new(&supply.at("resnets").at(index), settings, [inputs, width]);
        let attention = |index| Attention::new(&supply.at("attentions").at(index), settings, width);
        Ok(Stage {
            resnets: inputs.into_iter().enumerate().map(residual).collect::<Result<_>>()?,
            attentions: (0..attending).map(attention).collect::<Result<_>>()?,
            down: None,
            up: None,
        })
    }

    /// Each block with its attention, as a function of the features.
    pub fn blocks(&self, time: &Tensor) -> impl Iterator<Item = impl Fn(&Tensor) -> Tensor> {
        self.resnets.iter().enumerate().map(move |(index, residual)| {
            move |x: &Tensor| self.attentions.get(index).iter().fold(residual.forward(x, time), |x, it| it.forward(&x))
        })
    }
}

impl Residual {
    fn forward(&self, x: &Tensor, time: &Tensor) -> Tensor {
        let activate = |x: &Tensor| self.activation.forward(x);
        let time = self.time_emb_proj.forward(&activate(time)).unsqueeze([2, 3]);
        let y = self.conv1.forward(&activate(&self.norm1.forward(x))) + time;
        let y = self.conv2.forward(&activate(&self.norm2.forward(&y)));
        y + self.conv_shortcut.as_ref().map_or_else(|| x.clone(), |shortcut| shortcut.forward(x))
    }

    fn new(supply: &Supply<'_>, settings: &Settings, channels @ [inputs, outputs]: [usize; 2]) -> Result<Residual> {
        let shortcut = || supply.conv("conv_shortcut", Filters::square(channels, 1));
        Ok(Residual {
            norm1: norm(supply, "norm1", settings, inputs)?,
            conv1: supply.conv("conv1", Filters::square(channels, 3))?,
            time_emb_proj: supply.linear("time_emb_proj", [settings.time_features, outputs])?,
            norm2: norm(supply, "norm2", settings, outputs)?,
            conv2: supply.conv("conv2", Filters::square([outputs, outputs], 3))?,
            conv_shortcut: (inputs != outputs).then(shortcut).transpose()?,
            activation: settings.activation,
        })
    }
}

impl Attention {
    fn forward(&self, x: &Tensor) -> Tensor {
        x + by_pixel(&self.group_norm.forward(x), |x| {
            let [q, k, v] =
                [&self.to_q, &self.to_k, &self.to_v].map(|it| heads::split(&it.forward(x), self.head_features));
            self.to_out.forward(&heads::join(&attention(&q, &k, &v, &AttentionOptions::new())))
        })
    }

    fn new(supply: &Supply<'_>, settings: &Settings, width: usize) -> Result<Attention> {
        // The first models were published under other names.
        let linear =
            |name, old_name| supply.linear(if supply.has("query.weight") { old_name } else { name }, [width; 2]);
        Ok(Attention {
            group_norm: norm(supply, "group_norm", settings, width)?,
            to_q: linear("to_q", "query")?,
            to_k: linear("to_k", "key")?,
            to_v: linear("to_v", "value")?,
            to_out: linear("to_out.0", "proj_attn")?,
            head_features: settings.head_features.unwrap_or(width),
        })
    }
}

pub fn norm(supply: &Supply<'_>, name: &str, settings: &Settings, channels: usize) -> Result<GroupNorm> {
    supply.filled(name, GroupNorm::new(settings.groups, channels).epsilon(settings.epsilon))
}
