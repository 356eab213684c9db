//! The network and the classes in a `config.json` as timm writes it.

use std::collections::BTreeMap;

use super::body::Design;
use super::{CHANNELS, harmless, mobilenet, resnet};
use crate::Result;
use crate::source::Config;

/// The key of what timm knows of the weights: how images were prepared for them, and perhaps their classes.
pub const PRETRAINED: &str = "pretrained_cfg";

/// Far more than any of timm's networks has, and few enough to be given labels at once.
const MAX_CLASSES: usize = 1 << 20;
const KNOWN: &str = "a resnet, wide_resnet, resnext or mobilenetv2 such as resnet50d or mobilenetv2_100";

pub fn design(config: &Config) -> Result<Design> {
    let (architecture, arguments) = (config.get::<String>("architecture")?, config.part("model_args")?);
    let design = match resnet::Settings::of_timm(&architecture, &arguments)? {
        Some(settings) => Some(Design::ResNet(settings)),
        None => mobilenet::Settings::of_timm(&architecture).map(Design::MobileNet),
    };
    let design = design.ok_or_else(|| config.unsupported("architecture", KNOWN))?;
    config.part(PRETRAINED)?.require("label_offset", 0)?;
    [config, &arguments].iter().try_for_each(|settings| settings.require("global_pool", "avg"))?;
    arguments.require("in_chans", CHANNELS)?;
    arguments.refuse_unread(harmless::TIMM_ARGUMENTS).map(|()| design)
}

/// The label of each class. One without a name has its number, as in `transformers`.
pub fn labels(config: &Config) -> Result<Vec<String>> {
    let pretrained = config.part(PRETRAINED)?;
    let holder = |key| if config.keys().any(|it| it == key) { config } else { &pretrained };
    let (counter, namer) = (holder("num_classes"), holder("label_names"));
    let count = counter.or("num_classes", 1000)?;
    let mut names: BTreeMap<usize, String> = match namer.optional::<Vec<String>>("label_names") {
        Ok(list) => list.into_iter().flatten().enumerate().collect(),
        Err(_) => namer.get("label_names")?,
    };
    if count > MAX_CLASSES {
        return Err(counter.invalid("num_classes", format!("must be at most {MAX_CLASSES}")));
    } else if count > 0 && names.keys().any(|&class| class >= count) {
        return Err(namer.invalid("label_names", format!("names more than the {count} classes")));
    }
    Ok((0..count).map(|class| names.remove(&class).unwrap_or_else(|| format!("LABEL_{class}"))).collect())
}

/// `config` with these `labels` in place of its own.
pub fn with_labels(config: Config, labels: &[String]) -> Result<Config> {
    // timm builds the classifier from its arguments, where they have a count.
    let mut arguments = config.or("model_args", serde_json::Map::new())?;
    arguments.remove("num_classes");
    let config = config.without("label_descriptions").with("model_args", arguments);
    Ok(config.with("num_classes", labels.len()).with("label_names", labels))
}
