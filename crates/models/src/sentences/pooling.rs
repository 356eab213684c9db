//! Makes one vector of a text's, as the files of `sentence-transformers` say.

use einloom::prelude::*;

use crate::Result;
use crate::source::Config;
use crate::transformer::Wanted;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pooling {
    mode: Mode,
    normalize: bool,
    /// How many of the first tokens are left out.
    pub skipped: usize,
    /// How many of the first features are kept, last of all.
    kept: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    First,
    Mean,
    Max,
}

impl Pooling {
    pub const MEAN: Pooling = Pooling { mode: Mode::Mean, normalize: false, skipped: 0, kept: None };
    pub const FIRST: Pooling = Pooling { mode: Mode::First, ..Pooling::MEAN };

    pub fn read(config: &Config, normalize: bool, kept: Option<usize>) -> Result<Pooling> {
        Ok(Pooling { mode: Mode::read(config)?, normalize, skipped: 0, kept })
    }

    /// How many features it makes of an encoder's.
    pub fn features(self, width: usize) -> usize {
        self.kept.map_or(width, |kept| kept.min(width))
    }

    pub fn wanted(self) -> Wanted {
        if (self.mode, self.skipped) == (Mode::First, 0) { Wanted::First } else { Wanted::All }
    }

    /// From `(batch, steps, features)` to `(batch, features)`, over the steps in `mask`.
    pub fn forward(self, x: &Tensor, mask: &Tensor) -> Tensor {
        let [x, mask] = &[x, &mask.unsqueeze(-1)].map(|it| it.index(ix![.., self.skipped..]));
        let pooled = match self.mode {
            Mode::First => x.index(ix![.., 0]),
            Mode::Mean => mask.select(x, 0.0).sum(1) / mask.cast(x.dtype()).sum(1).maximum(1.0),
            Mode::Max => mask.select(x, f64::NEG_INFINITY).max(1),
        };
        let whole = if self.normalize { &pooled / pooled.norm(keep(-1)).maximum(1e-12) } else { pooled };
        whole.narrow(-1, 0, self.features(x.size(-1)))
    }
}

impl Mode {
    /// Newer files name the mode, and older ones have a flag for each.
    fn read(config: &Config) -> Result<Mode> {
        const KEY: &str = "pooling_mode";
        let mut flagged = Vec::new();
        for key in config.keys() {
            if let Some(mode) = key.strip_prefix("pooling_mode_")
                && config.or(key, false)?
            {
                flagged.push(mode);
            }
        }
        let config = config.clone().with_default(KEY, flagged);
        match config.list::<String>(KEY)?.unwrap_or_default().join(" ").as_str() {
            "cls" | "cls_token" => Ok(Mode::First),
            "" | "mean" | "mean_tokens" => Ok(Mode::Mean),
            "max" | "max_tokens" => Ok(Mode::Max),
            _ => Err(config.unsupported(KEY, "one of cls, mean and max")),
        }
    }
}
