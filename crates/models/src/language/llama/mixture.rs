//! A mixture of experts (Shazeer et al., 2017) in place of a layer's feed-forward half, and how files hold one.

use einloom::Frozen;
use einloom::nn::{Activation, Experts};
use einloom::prelude::*;

use super::Mlp;
use super::routing::{Routers, Routing, Scores};
use crate::Result;
use crate::source::{Config, Scope};

#[derive(Clone, Debug, Tree)]
pub struct Mixture {
    gate: Linear,
    #[tree(rename = "gate.e_score_correction_bias")]
    bias: Option<Frozen<Tensor>>,
    experts: Experts,
    /// Those that every token takes, side by side.
    shared_experts: Option<Mlp>,
    #[tree(static)]
    routing: Routing,
}

impl Mixture {
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (choices, weights) = self.routing.choose(&self.gate.forward(x), self.bias.as_deref());
        self.shared_experts.iter().fold(self.experts.forward(x, &choices, &weights), |y, shared| y + shared.forward(x))
    }
}

/// What a family's files call a layer's mixture, and its parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub block: &'static str,
    pub router: &'static str,
    pub experts: Names,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Names {
    /// The two weights of [`Experts`].
    Stacked([&'static str; 2]),
    /// Each expert's gate, and its projections up and down.
    Apart([&'static str; 3]),
}

impl Layout {
    /// The tensors that stand for the leaf at `path` in a file, if it is a router's or a stack of experts.
    pub fn stored(self, path: &str, leaf: &Tensor) -> Option<Vec<(String, Tensor)>> {
        let (layer, part) = path.strip_suffix(".weight")?.split_once(".mlp.")?;
        let named = |name: &str, weight: &Tensor| (format!("{layer}.{}.{name}.weight", self.block), weight.clone());
        let each = |name: &str, stack: &Tensor| {
            Vec::from_iter(
                stack.unstack(0).iter().enumerate().map(|(at, it)| named(&format!("experts.{at}.{name}"), it)),
            )
        };
        Some(match (part, self.experts) {
            ("gate", _) => vec![named(self.router, leaf)],
            ("experts.gate_up_proj", Names::Stacked([name, _])) | ("experts.down_proj", Names::Stacked([_, name])) => {
                vec![named(name, leaf)]
            }
            ("experts.gate_up_proj", Names::Apart([gate, up, _])) => {
                let [gates, ups] = leaf.chunk(1);
                [each(gate, &gates), each(up, &ups)].concat()
            }
            ("experts.down_proj", Names::Apart([.., down])) => each(down, leaf),
            _ => return None,
        })
    }
}

/// What a configuration says of its mixtures.
pub struct Settings {
    pub layout: Layout,
    routing: Routing,
    hidden: usize,
    /// The hidden features of the shared experts, in all.
    pub shared: Option<usize>,
    /// A layer has one if it is the last of a run of `step`, and neither before the `first` nor listed as `dense`.
    first: usize,
    step: usize,
    dense: Vec<usize>,
}

impl Settings {
    pub fn read(config: &Config, routers: Routers, layout: Layout) -> Result<Settings> {
        let hidden =
            config.size(if routers == Routers::Mixtral { "intermediate_size" } else { "moe_intermediate_size" })?;
        let routing = Routing::read(config, routers)?;
        let everywhere = Settings { layout, routing, hidden, shared: None, first: 0, step: 1, dense: Vec::new() };
        Ok(match routers {
            Routers::Mixtral => everywhere,
            Routers::Qwen => {
                config.require("shared_expert_intermediate_size", 0)?;
                config.require("qkv_bias", false)?;
                config.require("use_qk_norm", true)?;
                let step = config.optional_size("decoder_sparse_step")?.unwrap_or(1);
                Settings { step, dense: config.or("mlp_only_layers", Vec::new())?, ..everywhere }
            }
            Routers::DeepSeek2 | Routers::DeepSeek3 => {
                config.require("moe_layer_freq", 1)?;
                let shared = Some(hidden * config.size("n_shared_experts")?);
                Settings { shared, first: config.or("first_k_dense_replace", 0)?, ..everywhere }
            }
        })
    }

    pub fn is_in(&self, layer: usize) -> bool {
        layer >= self.first && (layer + 1).is_multiple_of(self.step) && !self.dense.contains(&layer)
    }

    pub(super) fn load(
        &self,
        block: &Scope<'_>,
        width: usize,
        activation: Activation,
        shared_experts: Option<Mlp>,
    ) -> Result<Mixture> {
        let (&Settings { layout, routing, hidden, .. }, count) = (self, self.routing.experts);
        let (gate_up, down) = match layout.experts {
            Names::Stacked([gate_up, down]) => (
                block.grouped_linear(gate_up, [count, 2 * hidden, width])?,
                block.grouped_linear(down, [count, width, hidden])?,
            ),
            Names::Apart([gate, up, down]) => (
                block.stacked_linears("experts", count, &[gate, up], [width, hidden])?,
                block.stacked_linears("experts", count, &[down], [hidden, width])?,
            ),
        };
        let bias = (routing.scores == Scores::Sigmoid)
            .then(|| block.at(layout.router).tensor("e_score_correction_bias", [count]));
        Ok(Mixture {
            gate: block.exact_linear(layout.router, [width, count])?,
            bias: bias.transpose()?.map(Frozen::new),
            experts: Experts::from_layers(gate_up, down, activation),
            shared_experts,
            routing,
        })
    }
}
