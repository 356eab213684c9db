//! CLIP (Radford et al., 2021), which puts images and texts in one space.

mod settings;
mod towers;

use einloom::prelude::*;

pub use self::settings::Settings;
pub use self::towers::ImageTower;
use self::towers::TextTower;
use super::{Family, check_images};
use crate::source::Weights;
use crate::tokenizer::{check_batch, check_vocabulary};
use crate::{Error, Result, Source, Tokenizer};

/// So many texts keep products efficient, and their activations small.
const BATCH: usize = 32;

/// Both towers of a CLIP. Its leaves have the names that `transformers` saves.
///
/// ```no_run
/// use einloom_models::{Clip, Preprocessor, Source, Tokenizer};
///
/// let source = Source::open("openai/clip-vit-base-patch32")?;
/// let (clip, preprocessor) = (Clip::load(&source)?, Preprocessor::load(&source)?);
/// let texts = clip.embed_texts(&Tokenizer::load(&source)?, &["a cat", "a loom"])?;
/// let image = preprocessor.resize(&einloom::data::read_image("cat.jpg")?)?;
/// let images = clip.image_vectors(&preprocessor.normalize(&image.unsqueeze(0)));
/// println!("{}", clip.logits(&images, &texts).softmax(-1));
/// # Ok::<(), einloom_models::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Clip {
    #[tree(flatten)]
    images: ImageTower,
    #[tree(flatten)]
    texts: TextTower,
    logit_scale: Tensor,
    #[tree(static)]
    vocabulary: usize,
    #[tree(static)]
    context: usize,
    #[tree(static)]
    features: usize,
}

impl Clip {
    /// Loads both towers. An [`ImageEncoder`](super::ImageEncoder) is the one for images alone.
    pub fn load(source: &Source) -> Result<Clip> {
        let config = source.config()?;
        if !matches!(Family::read(&config), Ok(Family::Clip)) {
            return Err(config.unsupported("model_type", "clip, to compare images with texts"));
        }
        let (settings, weights) = (Settings::read(&config)?, Weights::open(source)?);
        Ok(Clip {
            images: ImageTower::load(&weights.root(), &settings)?,
            texts: TextTower::load(&weights.root(), &settings)?,
            logit_scale: weights.root().tensor("logit_scale", Shape::scalar())?,
            vocabulary: settings.vocabulary,
            context: settings.texts.context,
            features: settings.features,
        })
    }

    /// The tokens of `texts`, as a batch for [`text_vectors`](Self::text_vectors). A text that is too long is an error.
    pub fn tokens(&self, tokenizer: &Tokenizer, texts: &[impl AsRef<str>]) -> Result<Tensor> {
        let mut rows = texts.iter().map(|text| self.encode(tokenizer, text.as_ref())).collect::<Result<Vec<_>>>()?;
        let steps = rows.iter().map(Vec::len).max().unwrap_or(1);
        // No token sees those after it, so the padding needs no mask.
        rows.iter_mut().for_each(|row| row.resize(steps, row[row.len() - 1]));
        Ok(Tensor::from_vec([rows.len(), steps], rows.concat()))
    }

    /// The vectors of any number of `texts`, computed now, a batch at a time.
    pub fn embed_texts(&self, tokenizer: &Tokenizer, texts: &[impl AsRef<str>]) -> Result<Tensor> {
        let (tokens, forward) = (self.tokens(tokenizer, texts)?, jit(|tokens: &Tensor| self.text_vectors(tokens)));
        let mut vectors = Vec::new();
        for first in (0..texts.len()).step_by(BATCH) {
            vectors.extend(forward.call(&tokens.narrow(0, first, BATCH.min(texts.len() - first)))?.to_vec::<f32>()?);
        }
        Ok(Tensor::from_vec([texts.len(), self.features], vectors))
    }

    fn encode(&self, tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
        let (tokens, context) = (tokenizer.encode(text)?, self.context);
        if !(1..=context).contains(&tokens.len()) {
            let count = tokens.len();
            return Err(Error::input(format_args!("`{text:.40}` has {count} tokens, but CLIP takes 1 to {context}")));
        }
        check_vocabulary(&tokens, self.vocabulary).map(|()| tokens)
    }

    /// From tokens of `(batch, steps)` to `(batch, features)`. Whatever follows a text's end token is passed over.
    #[track_caller]
    pub fn text_vectors(&self, tokens: &Tensor) -> Tensor {
        check_batch("Clip", tokens, self.context);
        self.texts.forward(tokens)
    }

    /// From [normalised](super::Preprocessor::normalize) images of `(batch, 3, height, width)` to `(batch, features)`.
    #[track_caller]
    pub fn image_vectors(&self, images: &Tensor) -> Tensor {
        check_images("Clip", images);
        self.images.forward(images)
    }

    /// How well each text fits each image, as `(images, texts)`: the cosine of their vectors, times a learned scale.
    #[track_caller]
    pub fn logits(&self, image_vectors: &Tensor, text_vectors: &Tensor) -> Tensor {
        let [images, texts] = [image_vectors, text_vectors].map(|vectors| vectors / vectors.norm(keep(-1)));
        images.matmul(&texts.t()) * self.logit_scale.exp()
    }
}
