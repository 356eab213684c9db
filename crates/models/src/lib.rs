//! Pretrained models on [`einloom`]: language models and mixtures of experts, encoders of text with their heads, T5, BART,
//! Whisper, models of images, and diffusion.
//!
//! ```no_run
//! use einloom::nn::WeightFormat;
//! use einloom_models::{Generator, Source};
//!
//! let source = Source::open("HuggingFaceTB/SmolLM2-135M-Instruct")?.packed(WeightFormat::Int8);
//! let mut generator = Generator::load(&source)?;
//! let prompt = generator.tokenizer().encode("The history of the printing press begins")?;
//! for token in generator.generate(&prompt, &generator.sampling().max_tokens(64))? {
//!     print!("{}", token?.text());
//! }
//! # Ok::<(), einloom_models::Error>(())
//! ```
//!
//! Each model, such as a [`LanguageModel`] or an [`ImageModel`], is a tree of plain tensors, so every transform takes it.
#![forbid(unsafe_code)]

mod batches;
mod decoder;
mod diffusion;
mod error;
mod filters;
mod generation;
mod heads;
mod images;
mod kind;
mod labels;
mod language;
mod named;
mod scoring;
mod sentences;
mod source;
mod speech;
mod text;
mod tokenizer;
mod transformer;
mod translation;

pub use diffusion::{Diffuser, Drawing, LatentDecoder, NoiseSchedule, Sampler, SanaTransformer, UNet, Wish, save_grid};
pub use error::{Error, ErrorKind, Result};
pub use generation::{
    ChatTemplate, Drafts, Finish, Generation, Generator, Limits, LogProbabilities, Message, Prompter, Request,
    RequestId, Sampling, Token,
};
#[cfg(feature = "grammar")]
pub use generation::{Grammar, Grammars};
pub use images::{Clip, ImageEncoder, ImageModel, Preprocessor};
pub use kind::ModelKind;
pub use language::LanguageModel;
pub use scoring::{Encoded, Entity, Scorer, ScoringModel, Task};
pub use sentences::{Embedder, SentenceModel};
pub use source::Source;
#[cfg(feature = "audio")]
pub use speech::Recording;
pub use speech::{Listening, Segment, SpeechModel, Transcriber, Transcript};
pub use tokenizer::Tokenizer;
pub use translation::{Translation, TranslationModel, Translator};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/models.md")]
mod manual {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/generation.md")]
mod generation_manual {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/vision.md")]
mod vision_manual {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/text.md")]
mod text_manual {}

#[cfg(all(doctest, feature = "audio"))]
#[doc = include_str!("../../../docs/guides/speech.md")]
mod speech_manual {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/diffusion.md")]
mod diffusion_manual {}
