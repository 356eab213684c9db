//! The heads: perhaps a pooling and a hidden layer, and then the logits.

use einloom::nn::Activation;
use einloom::prelude::*;

use super::Task;
use crate::Result;
use crate::named::Named;
use crate::sentences::Pooling;
use crate::source::{Config, Scope};
use crate::text::{Family, NormSettings};
use crate::transformer::Wanted;

#[derive(Clone, Debug, Tree)]
pub struct Head {
    #[tree(flatten)]
    hidden: Option<Named<Linear>>,
    #[tree(rename = "head.norm")]
    norm: Option<LayerNorm>,
    #[tree(flatten)]
    logits: Named<Linear>,
    #[tree(static)]
    pooling: Option<Pooling>,
    /// That of the hidden layer. Without one, it takes `tanh`.
    #[tree(static)]
    activation: Option<Activation>,
}

impl Head {
    pub fn wanted(&self) -> Wanted {
        self.pooling.map_or(Wanted::All, Pooling::wanted)
    }

    pub fn forward(&self, features: &Tensor, mask: &Tensor) -> Tensor {
        let x = self.pooling.iter().fold(features.clone(), |x, pooling| pooling.forward(&x, mask));
        let activate = |x: Tensor| self.activation.map_or_else(|| x.tanh(), |activation| activation.forward(&x));
        let x = self.hidden.iter().fold(x, |x, hidden| activate(hidden.forward(&x)));
        self.logits.forward(&self.norm.iter().fold(x, |x, norm| norm.forward(&x)))
    }

    pub fn renewed(self, key: &Key, classes: usize) -> Head {
        Head { logits: self.logits.map_part(|old| Linear::new(key, old.inputs(), classes)), ..self }
    }
}

pub struct Settings {
    pooling: Option<Pooling>,
    hidden: Option<&'static str>,
    hidden_bias: bool,
    activation: Option<Activation>,
    norm: Option<NormSettings>,
    logits: &'static str,
}

impl Settings {
    pub fn read(config: &Config, family: Family, task: Task) -> Result<Settings> {
        let pooling = (task != Task::Tag).then_some(Pooling::FIRST);
        let plain =
            Settings { pooling, hidden: None, hidden_bias: true, activation: None, norm: None, logits: "classifier" };
        Ok(match family {
            Family::ModernBert => {
                let chosen = match config.or("classifier_pooling", "cls".to_owned())?.as_str() {
                    "cls" => Pooling::FIRST,
                    "mean" => Pooling::MEAN,
                    _ => return Err(config.unsupported("classifier_pooling", "cls or mean")),
                };
                Settings {
                    pooling: pooling.and(Some(chosen)),
                    hidden: Some("head.dense"),
                    hidden_bias: config.or("classifier_bias", false)?,
                    activation: Some(config.activation("classifier_activation", Activation::Gelu)?),
                    norm: Some(NormSettings::read(config)?),
                    ..plain
                }
            }
            _ if task == Task::Tag => plain,
            Family::Bert => Settings { hidden: Some("bert.pooler.dense"), ..plain },
            Family::DistilBert => {
                Settings { hidden: Some("pre_classifier"), activation: Some(Activation::Relu), ..plain }
            }
            Family::Roberta | Family::Mpnet => {
                Settings { hidden: Some("classifier.dense"), logits: "classifier.out_proj", ..plain }
            }
        })
    }

    pub fn load(&self, weights: &Scope<'_>, width: usize, classes: usize) -> Result<Head> {
        let linear = |name, outputs, bias| Named::load(name, |name| weights.linear(name, [width, outputs], bias));
        Ok(Head {
            hidden: self.hidden.map(|name| linear(name, width, self.hidden_bias)).transpose()?,
            norm: self.norm.map(|norm| norm.load(weights, "head.norm", width)).transpose()?,
            logits: linear(self.logits, classes, true)?,
            pooling: self.pooling,
            activation: self.activation,
        })
    }
}
