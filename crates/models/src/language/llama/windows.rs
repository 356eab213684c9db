//! Which layers see only the last few tokens.

use super::family::Windows;
use crate::Result;
use crate::source::Config;

impl Windows {
    /// How far back each layer looks, where that has a limit.
    pub fn read(self, config: &Config, layers: usize) -> Result<Vec<Option<usize>>> {
        let (is_asked, first) = (config.or("use_sliding_window", false)?, config.or("max_window_layers", 28)?);
        let width = match self {
            // Such attention has no window, but in `transformers` its cache would.
            Windows::None => config.require("sliding_window", ()).map(|()| None)?,
            Windows::AllIfAsked | Windows::LaterIfAsked if !is_asked => {
                config.optional::<usize>("sliding_window").map(|_| None)?
            }
            Windows::Local => Some(config.size("sliding_window")?),
            _ => config.optional_size("sliding_window")?,
        };
        if width.is_some() && !config.or("is_causal", true)? {
            return Err(config.unsupported("is_causal", "true beside a sliding window"));
        }
        let period = match self {
            Windows::All | Windows::AllIfAsked => return Ok(vec![width; layers]),
            Windows::None | Windows::LaterIfAsked => None,
            Windows::Alternate => Some(2),
            Windows::Local => config.optional_size("sliding_window_pattern")?.or(Some(6)),
        };
        let Some(types) = config.optional::<Vec<String>>("layer_types")? else {
            let slides = |layer: usize| period.map_or(layer >= first, |period| !(layer + 1).is_multiple_of(period));
            return Ok((0..layers).map(|layer| width.filter(|_| slides(layer))).collect());
        };
        if types.len() != layers {
            return Err(config.invalid("layer_types", format!("must have an entry for each of the {layers} layers")));
        }
        let window = |kind: &String| match kind.as_str() {
            "full_attention" => Ok(None),
            "sliding_attention" => Ok(width),
            _ => Err(config.unsupported("layer_types", "a list of full_attention and sliding_attention")),
        };
        types.iter().map(window).collect()
    }
}
