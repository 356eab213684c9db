//! Runs a speech model over sound of any length, a window at a time.

use std::collections::VecDeque;
use std::fmt;
use std::iter::Fuse;

use einloom::Precompiled;
use einloom::prelude::*;

use super::prompt::Prompts;
use super::segments::{self, Piece, Segment};
use super::{Design, STRIDE, SpeechModel};
use crate::decoder::Runner;
use crate::generation::{Decoding, Recommended};
use crate::transformer::Memory;
use crate::{Error, LogProbabilities, Prompter, Result, Sampling, Source, Token, Tokenizer};

/// A window counts as silent if the model gives that more than this probability, and has less than the second, as a
/// geometric mean, for the tokens that it would write. Whisper's paper has both.
const SILENCE: f32 = 0.6;
const DOUBT: f32 = std::f32::consts::E.recip();

/// A [`SpeechModel`] with its tokenizer, its caches and its compiled programs.
///
/// ```no_run
/// # #[cfg(feature = "audio")] {
/// use einloom_models::{Listening, Recording, Source, Transcriber};
///
/// let mut transcriber = Transcriber::load(&Source::open("openai/whisper-base")?)?;
/// let sound = Recording::open("talk.mp3")?.samples(transcriber.model().sample_rate());
/// for segment in transcriber.transcribe(sound, &Listening::new().timestamps())? {
///     let segment = segment?;
///     println!("{:.2}:{}", segment.seconds.start, segment.text);
/// }
/// # }
/// # Ok::<(), einloom_models::Error>(())
/// ```
pub struct Transcriber {
    model: SpeechModel,
    memorise: Precompiled<(SpeechModel, Tensor), Memory>,
    runner: Runner,
    prompter: Prompter,
    prompts: Prompts,
}

/// What to write of a recording. At first that is its words, in the language that it starts in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listening {
    language: Option<String>,
    translate: bool,
    timestamps: bool,
    beams: Option<usize>,
}

impl Listening {
    /// The defaults.
    pub fn new() -> Listening {
        Listening::default()
    }

    /// Says which language is spoken, by a code such as `en`.
    pub fn language(self, code: impl Into<String>) -> Listening {
        Listening { language: Some(code.into()), ..self }
    }

    /// Writes in English, whatever is spoken.
    pub fn translate(self) -> Listening {
        Listening { translate: true, ..self }
    }

    /// Cuts even a recording of one window into timed segments. A longer one always is.
    pub fn timestamps(self) -> Listening {
        Listening { timestamps: true, ..self }
    }

    /// Searches among so many texts at a time, as [`Sampling::beams`] does.
    pub fn beams(self, beams: usize) -> Listening {
        Listening { beams: Some(beams), ..self }
    }
}

impl Transcriber {
    /// Loads a model and all that goes with it.
    pub fn load(source: &Source) -> Result<Transcriber> {
        Transcriber::load_for(source, &Listening::new())
    }

    /// As [`load`](Self::load), but it refuses a `listening` that the model cannot follow before it fetches any weights,
    /// and compiles all that this one needs.
    pub fn load_for(source: &Source, listening: &Listening) -> Result<Transcriber> {
        let design = Design::read(source)?;
        let (vocabulary, context) = (design.decoder.vocabulary, design.decoder.stack.context);
        source.file(crate::generation::FILES[0])?;
        let (recommended, prompts) = Recommended::load_with(source, |config| Prompts::read(config, vocabulary))?;
        prompts.language(listening.language.as_deref(), listening.translate)?;
        let sampling = listening.beams.into_iter().fold(recommended.sampling.clone(), Sampling::beams);
        sampling.check()?;

        let (model, tokenizer) = Tokenizer::load_beside(source, || design.load(&source.for_inference()))?;
        let silence = Tensor::zeros([1, model.window()], DType::F32);
        let blank = Tree::map(&model.memorise(&silence), Tensor::zeros_like);
        let mut runner = Runner::new(model.decoder.clone());
        runner.start(blank, sampling.width(), context).feed(0)?;
        let memorise = jit(|(model, sound): &(SpeechModel, Tensor)| model.memorise(sound));
        let memorise = memorise.compile([(model.clone(), silence)])?;
        let prompter = Prompter::new(tokenizer, recommended, context, vocabulary);
        Ok(Transcriber { model, memorise, runner, prompter, prompts })
    }

    /// The model.
    pub fn model(&self) -> &SpeechModel {
        &self.model
    }

    /// The segments of some `sound`, which comes in pieces of any length, in one channel at the model's
    /// [rate](SpeechModel::sample_rate). It is read only as far as they are asked for.
    pub fn transcribe<Sound: IntoIterator<Item = Result<Vec<f32>>>>(
        &mut self,
        sound: Sound,
        listening: &Listening,
    ) -> Result<Transcript<'_, Sound::IntoIter>> {
        let language = self.prompts.language(listening.language.as_deref(), listening.translate)?;
        Ok(Transcript {
            transcriber: self,
            sound: Some(sound.into_iter().fuse()),
            listening: Listening { language, ..listening.clone() },
            unheard: Vec::new(),
            heard: 0,
            ready: VecDeque::new(),
        })
    }

    /// The tokens for a window of `sound`, without the one that ends them. It notes the language that it detects.
    fn listen(&mut self, sound: &[f32], listening: &mut Listening) -> Result<Vec<u32>> {
        let Transcriber { model, prompts, prompter, .. } = self;
        let mut window = sound.to_vec();
        window.resize(model.window(), 0.0);
        let memory = self.memorise.call(&(model.clone(), Tensor::from_vec([1, window.len()], window)))?;
        let mut sampling = listening.beams.into_iter().fold(prompter.sampling(), Sampling::beams);
        if listening.timestamps {
            sampling = sampling.timestamps(prompts.timestamps);
        }
        sampling.check()?;

        let context = model.decoder.settings.stack.context;
        let first = self.runner.start(memory.clone(), sampling.width(), context).feed(prompts.start)?;
        let language = listening.language.clone().map_or_else(|| prompts.detect(&first), Ok)?;
        let prompt = prompts.tokens(&language, listening.translate, listening.timestamps);
        let decoding = Decoding::new(prompter.generate(&prompt, &sampling)?, &[]);
        let mut run = self.runner.start(memory.clone(), sampling.width(), context);
        prompt[..prompt.len() - 1].iter().try_for_each(|&token| run.feed(token).map(drop))?;
        let mut tokens = Vec::from_iter(run.finish(vec![decoding])?.concat().iter().map(Token::id));

        if LogProbabilities::new(&first, prompts.no_speech(), 0)?.chosen() > SILENCE.ln() {
            let (mut run, mut total) = (self.runner.start(memory, sampling.width(), context), 0.0);
            prompt[..prompt.len() - 1].iter().try_for_each(|&token| run.feed(token).map(drop))?;
            for (&read, &next) in prompt.last().into_iter().chain(&tokens).zip(&tokens) {
                total += LogProbabilities::new(&run.feed(read)?, next, 0)?.chosen();
            }
            if total < DOUBT.ln() * tokens.len() as f32 {
                return Ok(Vec::new());
            }
        }
        listening.language = Some(language);
        tokens.pop_if(|last| *last == prompts.timestamps.end);
        Ok(tokens)
    }
}

impl fmt::Debug for Transcriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcriber").finish_non_exhaustive()
    }
}

/// The segments of [`Transcriber::transcribe`]. An error ends them.
#[must_use = "nothing is transcribed until this is iterated"]
pub struct Transcript<'a, Sound> {
    transcriber: &'a mut Transcriber,
    /// It goes at an error.
    sound: Option<Fuse<Sound>>,
    listening: Listening,
    unheard: Vec<f32>,
    /// How many samples came before those.
    heard: usize,
    ready: VecDeque<Segment>,
}

impl<Sound: Iterator<Item = Result<Vec<f32>>>> Transcript<'_, Sound> {
    /// The code of the language that is spoken, once that is known.
    pub fn language(&self) -> Option<&str> {
        self.listening.language.as_deref()
    }

    /// How many seconds of the sound have been transcribed.
    pub fn seconds(&self) -> f64 {
        self.heard as f64 / self.transcriber.model.sample_rate() as f64
    }

    /// Transcribes one more window, and says whether there was one.
    fn advance(&mut self) -> Result<bool> {
        let (Some(sound), model) = (&mut self.sound, &self.transcriber.model) else { return Ok(false) };
        let (window, rate, step) = (model.window(), model.sample_rate() as f64, STRIDE * model.spectrogram.hop);
        while self.unheard.len() <= window {
            let Some(samples) = sound.next().transpose()? else { break };
            if !samples.iter().all(|sample| sample.is_finite()) {
                return Err(Error::input("the sound has samples that are not finite"));
            }
            self.unheard.extend(samples);
        }
        if self.unheard.len() < step {
            return Ok(false);
        }
        // Only timestamps tell where a window's last whole sentence ends.
        self.listening.timestamps |= self.unheard.len() > window;
        let length = self.unheard.len().min(window);
        let tokens = self.transcriber.listen(&self.unheard[..length], &mut self.listening)?;

        let Transcriber { prompts: Prompts { timestamps, .. }, prompter, .. } = &self.transcriber;
        let sample = |at: Option<usize>| at.map_or(length, |at| length.min(at * step));
        let (pieces, resumption) = segments::cut(&tokens, *timestamps);
        for Piece { tokens, start, end } in pieces {
            let words = Vec::from_iter(tokens.iter().copied().filter(|&token| token < timestamps.end));
            let [start, end] = [Some(start), end].map(|at| (self.heard + sample(at)) as f64 / rate);
            let text = prompter.tokenizer().decode(&words)?;
            if !text.trim().is_empty() {
                self.ready.push_back(Segment { seconds: start..end, text, tokens: tokens.to_vec() });
            }
        }
        self.unheard.drain(..sample(resumption));
        self.heard += sample(resumption);
        Ok(true)
    }
}

impl<Sound: Iterator<Item = Result<Vec<f32>>>> Iterator for Transcript<'_, Sound> {
    type Item = Result<Segment>;

    fn next(&mut self) -> Option<Result<Segment>> {
        while self.ready.is_empty() {
            match self.advance() {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    self.sound = None;
                    return Some(Err(error));
                }
            }
        }
        self.ready.pop_front().map(Ok)
    }
}

impl<Sound> fmt::Debug for Transcript<'_, Sound> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transcript").field("listening", &self.listening).finish_non_exhaustive()
    }
}
