//! The part that reads text, in a model that also sees images.

use crate::Result;
use crate::source::Config;

/// What its weights lie under.
pub const WEIGHTS: &str = "language_model";

/// The settings of that part, as a model of text alone would have them, if this `model` has one.
pub fn text_part(model: &Config) -> Result<Option<Config>> {
    if model.get::<String>("model_type")? != "gemma3" {
        return Ok(None);
    }
    let text = model.section("text_config")?.ok_or_else(|| model.invalid("text_config", "is missing"))?;
    // `transformers` would pass this over.
    text.require("final_logit_softcapping", ())?;
    let text = text.with_default("model_type", "gemma3_text");
    text.require("model_type", "gemma3_text")?;
    text.optional::<bool>("tie_word_embeddings")?;
    Ok(Some(text.with("tie_word_embeddings", model.or("tie_word_embeddings", true)?)))
}
