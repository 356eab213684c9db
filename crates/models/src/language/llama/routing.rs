//! How a token chooses its experts, and what it weighs them by.

use einloom::keep;
use einloom::prelude::*;

use crate::Result;
use crate::source::Config;

/// The keys that describe the experts, and how a token chooses among them.
#[derive(Clone, Copy, PartialEq)]
pub enum Routers {
    Mixtral,
    Qwen,
    DeepSeek2,
    DeepSeek3,
}

/// It keeps sigmoids that are all zero from being divided by zero.
const LEAST_TOTAL: f64 = 1e-20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Routing {
    pub experts: usize,
    chosen: usize,
    pub scores: Scores,
    groups: Option<Groups>,
    /// Whether the weights of those that are chosen add up to one, before the scale.
    normalised: bool,
    scale: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scores {
    Softmax,
    /// With a bias for each expert, which sways the choice but not the weights.
    Sigmoid,
}

/// Equal runs of the experts. A token chooses only within those whose best few have the highest scores in all.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Groups {
    count: usize,
    kept: usize,
    best: usize,
}

impl Routing {
    /// From a router's logits of `(..., experts)` to the choices and their weights, each of `(..., chosen)`.
    pub fn choose(&self, logits: &Tensor, bias: Option<&Tensor>) -> (Tensor, Tensor) {
        let scores = if self.scores == Scores::Softmax { logits.softmax(-1) } else { logits.sigmoid() };
        let merits = bias.into_iter().fold(scores.detach(), |merits, bias| merits + bias);
        let (_, choices) =
            self.groups.iter().fold(merits, |merits, groups| groups.limit(&merits)).top_k(self.chosen, -1);
        let weights = scores.take_along_axis(&choices.clamped(), -1);
        let weights = if self.normalised { &weights / (weights.sum(keep(-1)) + LEAST_TOTAL) } else { weights };
        (choices, super::scaled(weights, self.scale))
    }

    pub fn read(config: &Config, routers: Routers) -> Result<Routing> {
        let either = |default| -> Result<usize> {
            Ok(config.optional_size("num_local_experts")?.or(config.optional_size("num_experts")?).unwrap_or(default))
        };
        let chosen = config.size("num_experts_per_tok")?;
        let plain =
            |experts| Routing { experts, chosen, scores: Scores::Softmax, groups: None, normalised: true, scale: None };
        let deepseek = |scores, groups| -> Result<Routing> {
            let (normalised, scale) = (config.or("norm_topk_prob", false)?, config.positive("routed_scaling_factor")?);
            Ok(Routing { scores, groups, normalised, scale, ..plain(config.size("n_routed_experts")?) })
        };
        let routing = match routers {
            Routers::Mixtral => plain(either(8)?),
            Routers::Qwen => Routing { normalised: config.or("norm_topk_prob", false)?, ..plain(either(128)?) },
            Routers::DeepSeek2 => {
                config.require("scoring_func", "softmax")?;
                // `transformers` would pass this over, and the makers' code would not.
                config.require("norm_topk_prob", false)?;
                let groups = match config.optional::<String>("topk_method")?.as_deref() {
                    None | Some("greedy") => {
                        ["n_group", "topk_group"].iter().try_for_each(|key| config.optional::<usize>(key).map(drop))?;
                        None
                    }
                    Some("group_limited_greedy") => Some(Groups::read(config, 1)?),
                    Some(_) => return Err(config.unsupported("topk_method", "greedy or group_limited_greedy")),
                };
                deepseek(Scores::Softmax, groups)?
            }
            Routers::DeepSeek3 => {
                config.require("scoring_func", "sigmoid")?;
                config.require("topk_method", "noaux_tc")?;
                deepseek(Scores::Sigmoid, Some(Groups::read(config, 2)?))?
            }
        };
        let open = routing.groups.map_or(routing.experts, |groups| routing.experts / groups.count * groups.kept);
        if chosen > open {
            return Err(config
                .invalid("num_experts_per_tok", format_args!("is {chosen}, but a token has {open} to choose from")));
        }
        Ok(routing)
    }
}

impl Groups {
    /// The merits, with none for the experts outside the groups that are kept.
    fn limit(&self, merits: &Tensor) -> Tensor {
        let leading = &merits.shape()[..merits.rank() - 1];
        let grouped = merits.reshape([leading, &[self.count, merits.size(-1) / self.count]].concat());
        let (_, kept) = grouped.top_k(self.best, -1).0.sum(-1).top_k(self.kept, -1);
        let is_kept = kept.unsqueeze(-1).eq(Tensor::arange(self.count, kept.dtype())).any(-2);
        is_kept.unsqueeze(-1).select(grouped, f32::NEG_INFINITY).reshape(merits.shape())
    }

    fn read(config: &Config, best: usize) -> Result<Groups> {
        let (count, kept) = (config.size("n_group")?, config.size("topk_group")?);
        if config.quotient("n_routed_experts", "n_group")? < best {
            return Err(config.invalid("n_group", format_args!("is {count}, but each group needs {best} experts")));
        } else if kept > count {
            return Err(config.invalid("topk_group", format_args!("is {kept}, but there are {count} groups")));
        }
        Ok(Groups { count, kept, best })
    }
}
