//! Makes one vector of a text's, as the files of `sentence-transformers` say.

use einloom::prelude::*;
use serde::Deserialize;

use crate::source::Config;
use crate::{Error, ErrorKind, Result, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pooling {
    mode: Mode,
    normalize: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    First,
    Mean,
    Max,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Pooling {
    /// From `(batch, steps, features)` to `(batch, features)`, over the steps in `mask`.
    pub fn forward(self, x: &Tensor, mask: &Tensor) -> Tensor {
        let mask = mask.unsqueeze(-1);
        let pooled = match self.mode {
            Mode::First => x.index(ix![.., 0]),
            Mode::Mean => mask.select(x, 0.0).sum(1) / mask.cast(x.dtype()).sum(1).maximum(1.0),
            Mode::Max => mask.select(x, f64::NEG_INFINITY).max(1),
        };
        if self.normalize { &pooled / pooled.norm(keep(-1)).maximum(1e-12) } else { pooled }
    }

    /// A model that says nothing gets the mean.
    pub fn load(source: &Source) -> Result<Pooling> {
        let mut pooling = Pooling { mode: Mode::Mean, normalize: false };
        let Some(file) = source.find("modules.json")? else { return Ok(pooling) };
        for Module { path, class } in Config::parse::<Vec<Module>>(&file)? {
            match class.rsplit('.').next() {
                Some("Transformer") if path.is_empty() => {}
                Some("Pooling") => {
                    pooling.mode = Mode::read(&Config::read(&source.file(&format!("{path}/config.json"))?)?)?
                }
                Some("Normalize") => pooling.normalize = true,
                _ => {
                    let cause = format_args!("the module `{class}` in `{path}` is not supported");
                    return Err(Error::in_file(ErrorKind::Unsupported, &file, cause));
                }
            }
        }
        Ok(pooling)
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
            "mean" | "mean_tokens" => Ok(Mode::Mean),
            "max" | "max_tokens" => Ok(Mode::Max),
            _ => Err(config.unsupported(KEY, "one of cls, mean and max")),
        }
    }
}
