//! Reads tokens into a language model's paged caches, with a program for each of a few shapes of step.
//!
//! All sums are [ordered](Precision::Ordered), so a token's keys, values and logits have the same bits in a step of any shape.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use einloom::nn::KvCache;
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{Precision, PrecompiledMut};

use super::pages::{Duplicate, PAGE, Pages, SPARE, Sequence};
use crate::{LanguageModel, Result};

/// The sizes of a prompt's chunks, between which padding is less than a page.
const CHUNKS: [usize; 6] = [32, 48, 64, 96, USUAL_CHUNK, 128];
/// What a longer prompt is cut into. That is at full speed, and a multiple of each height of register tile.
const USUAL_CHUNK: usize = 120;
/// So many tokens of one sequence can go as rows, beside those of others.
pub const FEW: usize = 16;
/// Rows are padded to a multiple of this. So many cost little more than reading the weights does.
const ROW_STEP: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// So many tokens of one sequence, which give nothing.
    Chunk(usize),
    /// So many tokens of any sequences, which give logits.
    Rows(usize),
    /// A copy of one page.
    Copy,
}

/// The tensors of a step, after the packed model if its weights are floats. Programs that captured those might keep second
/// copies. Integers are never packed again, and capturing them makes a call quicker.
type Arguments = (Option<LanguageModel>, Vec<Tensor>);
type Program = PrecompiledMut<Vec<KvCache>, Arguments, Option<Tensor>>;

pub struct Reader {
    model: LanguageModel,
    /// Those of the last call, once there has been one.
    last: Option<Arguments>,
    pub pages: Pages,
    caches: Vec<KvCache>,
    programs: BTreeMap<Step, Program>,
    pub compile_time: Duration,
}

impl Reader {
    pub fn new(model: LanguageModel) -> Reader {
        Reader {
            model,
            last: None,
            pages: Pages::new(0),
            caches: Vec::new(),
            programs: BTreeMap::new(),
            compile_time: Duration::ZERO,
        }
    }

    pub fn model(&self) -> &LanguageModel {
        &self.model
    }

    /// Starts again with so many empty pages. No sequence may be used after this.
    pub fn reset(&mut self, pages: usize) {
        if pages != self.pages.capacity() {
            self.programs.clear();
            self.caches = self.model.caches(pages + 1, PAGE);
        }
        self.pages = Pages::new(pages);
    }

    /// Compiles all that steps of up to so many rows need.
    pub fn prepare(&mut self, rows: usize) -> Result<()> {
        let steps = CHUNKS.map(Step::Chunk).into_iter().chain((1..=rows).map(|rows| Step::Rows(padded(rows))));
        steps.chain([Step::Copy]).try_for_each(|step| self.compile(step))
    }

    /// A sequence with as much of `tokens` as the caches hold, short of the last, whose logits are needed.
    pub fn share(&mut self, tokens: &[u32]) -> Result<Sequence> {
        // Where a token sees those after it, a start that is alike has other keys.
        let shared = if self.model.is_causal() { &tokens[..tokens.len() - 1] } else { &[] };
        let (sequence, duplicate) = self.pages.share(shared);
        if let Some(Duplicate { from, to }) = duplicate {
            self.run(Step::Copy, Vec::from([from, to].map(|page| Tensor::scalar(page as i32))))?;
        }
        Ok(sequence)
    }

    /// Whether the rest of `tokens` can go as rows.
    pub fn is_near_end(&self, sequence: &Sequence, tokens: &[u32]) -> bool {
        tokens.len() - sequence.length() <= if self.model.is_causal() { FEW } else { 1 }
    }

    /// Reads some more of `tokens`, short of the last. The sequence has pages for them, and the first are a `prompt`.
    pub fn read_ahead(&mut self, sequence: &mut Sequence, tokens: &[u32], prompt: usize) -> Result<()> {
        let unread = &tokens[sequence.length()..tokens.len() - 1];
        let (chunk, size) = match self.model.is_causal() {
            true => match CHUNKS.into_iter().find(|&size| size >= unread.len()) {
                Some(size) => (unread, size),
                None => (&unread[..USUAL_CHUNK], USUAL_CHUNK),
            },
            // The tokens of the prompt all see each other, so it can be neither cut nor padded.
            false if sequence.length() == 0 && prompt > 1 => (&tokens[..prompt], prompt),
            false => (&unread[..1], 1),
        };
        let padded = chunk.iter().map(|&token| token as i32).chain(std::iter::repeat(0)).take(size).collect();
        let arguments = self.arguments(Tensor::from_vec([1, size], padded), &[(sequence.pages(), sequence.length())]);
        self.run(Step::Chunk(size), arguments)?;
        self.pages.record(sequence, &unread[..chunk.len().min(unread.len())]);
        Ok(())
    }

    /// Writes these tokens after each sequence, and gives a row of logits for each. The caller records those that it keeps.
    pub fn rows(&mut self, reads: &[(&Sequence, &[u32])]) -> Result<Tensor> {
        let mut tokens = Vec::from_iter(reads.iter().flat_map(|(_, tokens)| tokens.iter().map(|&token| token as i32)));
        let mut places = Vec::new();
        for (sequence, tokens) in reads {
            places.extend((0..tokens.len()).map(|step| (sequence.pages(), sequence.length() + step)));
        }
        let rows = padded(tokens.len());
        tokens.resize(rows, 0);
        places.resize(rows, (&[], 0));
        let logits = self.run(Step::Rows(rows), self.arguments(Tensor::from_vec([rows, 1], tokens), &places))?;
        Ok(logits.expect("rows give logits"))
    }

    /// The logits after `tokens`, of which the first are a `prompt`. Enough pages for them must be available.
    pub fn logits_after(&mut self, tokens: &[u32], prompt: usize) -> Result<Vec<f32>> {
        let mut sequence = self.share(tokens)?;
        assert!(self.pages.reserve(&mut sequence, tokens.len()), "there is room for the tokens");
        while !self.is_near_end(&sequence, tokens) {
            self.read_ahead(&mut sequence, tokens, prompt)?;
        }
        let unread = &tokens[sequence.length()..];
        let logits = self.rows(&[(&sequence, unread)])?;
        self.pages.record(&mut sequence, unread);
        self.pages.release(sequence);
        let vocabulary = self.model.vocabulary();
        Ok(logits.as_slice()?[(unread.len() - 1) * vocabulary..][..vocabulary].to_vec())
    }

    /// The tokens, and for each row of them, its position and its table of pages.
    fn arguments(&self, tokens: Tensor, places: &[(&[usize], usize)]) -> Vec<Tensor> {
        // One more entry takes a chunk's padding.
        let entries = self.pages.capacity().min(self.model.context().div_ceil(PAGE)).max(tokens.size(1) / PAGE) + 1;
        let table =
            places.iter().flat_map(|(pages, _)| (0..entries).map(|entry| *pages.get(entry).unwrap_or(&SPARE) as i32));
        let positions = Vec::from_iter(places.iter().map(|&(_, position)| position as i32));
        vec![tokens, Tensor::from(positions), Tensor::from_vec([places.len(), entries], table.collect())]
    }

    fn run(&mut self, step: Step, tensors: Vec<Tensor>) -> Result<Option<Tensor>> {
        self.compile(step)?;
        let arguments = self.last.as_mut().expect("compiling packs the model");
        arguments.1 = tensors;
        Ok(self.programs[&step].call(&mut self.caches, arguments)?)
    }

    fn compile(&mut self, step: Step) -> Result<()> {
        if self.programs.contains_key(&step) {
            return Ok(());
        }
        let start = Instant::now();
        let passed = match &self.last {
            Some((passed, _)) => passed.clone(),
            None => (!self.model.has_integers()).then(|| self.model.for_inference()).transpose()?,
        };
        self.last = Some((passed.clone(), Vec::new()));
        let blank = |rows, steps| self.arguments(Tensor::zeros([rows, steps], DType::I32), &vec![(&[][..], 0); rows]);
        let example = match step {
            Step::Chunk(steps) => blank(1, steps),
            Step::Rows(rows) => blank(rows, 1),
            Step::Copy => vec![Tensor::scalar(0); 2],
        };
        let function = jit_mut(|caches: &mut Vec<KvCache>, (passed, arguments): &Arguments| {
            let model = passed.as_ref().unwrap_or(&self.model);
            let [tokens, positions, table] = &arguments[..] else {
                let [from, to] = [0, 1].map(|position| arguments[position].clamped());
                *caches = Tree::map(caches, |pool| pool.at(to.clone()).set(pool.index(from.clone())));
                return None;
            };
            Settings::new().precision(Precision::Ordered).scope(|| {
                let features = model.advance(caches, tokens, positions, table);
                matches!(step, Step::Rows(_)).then(|| model.logits(&features))
            })
        });
        let program = function.compile([(self.caches.clone(), (passed, example))])?;
        drop(function);
        self.compile_time += start.elapsed();
        self.programs.insert(step, program);
        Ok(())
    }
}

fn padded(rows: usize) -> usize {
    if rows == 1 { 1 } else { rows.next_multiple_of(ROW_STEP) }
}
