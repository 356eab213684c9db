//! Whisper (Radford et al., 2022): from speech to text.

mod prompt;
#[cfg(feature = "audio")]
mod recording;
#[cfg(feature = "audio")]
mod resampling;
mod segments;
mod spectrogram;
mod transcriber;

use std::path::Path;

use einloom::nn::Activation;
use einloom::prelude::*;

#[cfg(feature = "audio")]
pub use self::recording::Recording;
pub use self::segments::Segment;
use self::spectrogram::Spectrogram;
pub use self::transcriber::{Listening, Transcriber, Transcript};
use crate::decoder::{self, Decoder};
use crate::source::{Weights, harmless};
use crate::tokenizer::check_batch;
use crate::transformer::{self, Biases, Memory, Names, Placement, Stack, Wanted, steps};
use crate::translation::bart;
use crate::{Result, Source, generation, tokenizer};

/// The frames of the spectrogram in a step of the encoder.
const STRIDE: usize = 2;

/// Whisper, from the samples of one window on. Its leaves have the names that `transformers` saves.
///
/// A [`Transcriber`] runs it on recordings of any length.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "Whisper")]
pub struct SpeechModel {
    #[tree(rename = "model.encoder")]
    encoder: Encoder,
    #[tree(flatten)]
    decoder: Decoder,
    #[tree(static)]
    spectrogram: Spectrogram,
}

#[derive(Clone, Debug, Tree)]
struct Encoder {
    conv1: Conv,
    conv2: Conv,
    #[tree(flatten)]
    stack: Stack,
}

/// All that a model's files say of it. It is read whole before any weights are fetched.
struct Design {
    spectrogram: Spectrogram,
    encoder: transformer::Settings,
    decoder: decoder::Settings,
}

impl Design {
    fn read(source: &Source) -> Result<Design> {
        let config = source.config()?;
        if config.get::<String>("model_type")? != "whisper" {
            return Err(config.unsupported("model_type", "whisper, to transcribe"));
        }
        config.refuse_scoring_head("text")?;
        config.require("scale_embedding", false)?;
        let (encoder, decoder) = bart::stacks(&config, ["max_source_positions", "max_target_positions"])?;
        let [encoder, stack] = [encoder, decoder.stack].map(|stack| transformer::Settings {
            names: Names { first_norm: None, last_norm: Some("layer_norm"), ..stack.names },
            placement: Placement::Before,
            biases: Biases::AllButKeys,
            first_position: 0,
            ..stack
        });
        let bands = config.size("num_mel_bins")?;
        config.refuse_unread(&[harmless::MODEL, &[harmless::BART, harmless::WHISPER]].concat())?;
        let spectrogram = Spectrogram::read(source, bands, STRIDE * encoder.context)?;
        Ok(Design { spectrogram, encoder, decoder: decoder::Settings { stack, ..decoder } })
    }

    fn load(&self, source: &Source) -> Result<SpeechModel> {
        let (weights, width) = (Weights::open(source)?, self.encoder.width);
        let body = weights.body("model");
        let conv = |name, inputs, stride| {
            let options = ConvOptions::new().padding(1).stride(stride);
            body.at("encoder").filled(name, Conv::new(&Key::new(0), inputs, width, [3], options))
        };
        Ok(SpeechModel {
            decoder: Decoder::load(&weights.root(), &body, "model.", &["decoder.embed_tokens"], self.decoder)?,
            encoder: Encoder {
                conv1: conv("conv1", self.spectrogram.bands, 1)?,
                conv2: conv("conv2", width, STRIDE)?,
                stack: Stack::load(&body.at("encoder"), &self.encoder)?,
            },
            spectrogram: self.spectrogram,
        })
    }
}

impl SpeechModel {
    /// Loads a model, with the settings of its spectrogram.
    pub fn load(source: &Source) -> Result<SpeechModel> {
        Design::read(source)?.load(source)
    }

    /// Writes a folder that [`Source::open`] and `transformers` read: these weights, and the other files of the `source`
    /// that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let files = [&generation::FILES[..], &spectrogram::FILES, &tokenizer::files(source)?].concat();
        source.save(folder.as_ref(), self, source.config()?, &files)
    }

    /// The samples in a second of the sound that it takes.
    pub fn sample_rate(&self) -> usize {
        self.spectrogram.rate
    }

    /// The most samples that it takes at once.
    pub fn window(&self) -> usize {
        self.spectrogram.window()
    }

    /// From sound of `(batch, samples)`, between -1 and 1, to the log-mel spectrogram that the encoder reads, of
    /// `(batch, bands, frames)`. Silence fills up the window.
    #[track_caller]
    pub fn spectrogram(&self, sound: &Tensor) -> Tensor {
        let (window, shape) = (self.window(), sound.shape());
        let fits = sound.rank() == 2 && sound.size(1) <= window;
        assert!(fits, "SpeechModel: the sound must be (batch, samples) with at most {window} samples, not {shape}");
        self.spectrogram.forward(&sound.pad(&[(0, window - sound.size(1))], 0.0))
    }

    /// The logits of the token after each of `written`, as `(batch, steps, vocabulary)`, for such `sound`. The tokens are
    /// `(batch, steps)`, and start with Whisper's prompt.
    #[track_caller]
    pub fn forward(&self, sound: &Tensor, written: &Tensor) -> Tensor {
        check_batch("SpeechModel", written, self.decoder.settings.stack.context);
        let (memory, texts) = (self.memorise(sound), written.size(0));
        assert!(memory.texts() == texts, "SpeechModel: {} sounds do not go with {texts} texts", memory.texts());
        self.decoder.forward(written, &memory)
    }

    #[track_caller]
    fn memorise(&self, sound: &Tensor) -> Memory {
        let Encoder { conv1, conv2, stack } = &self.encoder;
        let convolve = |x: Tensor, conv: &Conv| Activation::Gelu.forward(&conv.forward(&x));
        let x = [conv1, conv2].into_iter().fold(self.spectrogram(sound), convolve).transpose(1, 2);
        self.decoder.memorise(&stack.encode(&x, &steps(&x), None, Wanted::All), None)
    }
}
