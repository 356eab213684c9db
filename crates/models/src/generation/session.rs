//! One sequence in a language model's caches, and the programs that extend it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use einloom::nn::KvCache;
use einloom::prelude::*;
use einloom::{Buckets, PrecompiledMut};

use crate::{LanguageModel, Result};

/// The most tokens of a prompt that run together. Their products are then at full speed, and more take only more memory.
const CHUNK: usize = 128;
/// The least that a chunk of several tokens is padded to. So few cost little more than reading the weights does.
const SMALL_CHUNK: usize = 8;

/// A chunk of tokens, its position, and which of them is the last that is not padding.
type Step = (Tensor, Tensor, Tensor);

/// Some tokens, and the caches that hold them. Clones share the caches until one is extended.
#[derive(Clone, Default)]
pub struct Sequence {
    tokens: Vec<u32>,
    caches: Vec<KvCache>,
}

pub struct Session {
    model: LanguageModel,
    sequence: Sequence,
    capacity: usize,
    /// A program for each size of chunk, at this capacity. Decoding runs the one for a single token.
    programs: BTreeMap<usize, PrecompiledMut<Vec<KvCache>, Step, Tensor>>,
    chunks: Buckets,
    compile_time: Duration,
}

impl Session {
    pub fn new(model: LanguageModel) -> Session {
        Session {
            model,
            sequence: Sequence::default(),
            capacity: 0,
            programs: BTreeMap::new(),
            chunks: Buckets::new(Buckets::powers_of_two(SMALL_CHUNK, CHUNK).sizes().chain([1])),
            compile_time: Duration::ZERO,
        }
    }

    pub fn model(&self) -> &LanguageModel {
        &self.model
    }

    pub fn compile_time(&self) -> Duration {
        self.compile_time
    }

    pub fn sequence(&self) -> Sequence {
        self.sequence.clone()
    }

    /// Goes on with a sequence that this session has had since it was last rewound.
    pub fn resume(&mut self, sequence: Sequence) {
        self.sequence = sequence;
    }

    pub fn forget(&mut self) {
        self.sequence.tokens.clear();
    }

    /// Makes room for `prompt` and `more` tokens, and keeps as much of the sequence as the prompt starts with, short of
    /// its last token, whose logits are needed. The time spent compiling counts from here.
    pub fn rewind(&mut self, prompt: &[u32], more: usize) {
        // Padding is less than half a chunk. Powers of two let a conversation that grows compile seldom.
        let needed = prompt.len() + more.max(CHUNK / 2);
        if needed > self.capacity {
            self.capacity = needed.next_power_of_two();
            self.sequence = Sequence { tokens: Vec::new(), caches: self.model.caches(self.capacity) };
            self.programs.clear();
        }
        let held = &mut self.sequence.tokens;
        let shared = held.iter().zip(&prompt[..prompt.len() - 1]).take_while(|(held, new)| held == new).count();
        held.truncate(if self.model.is_causal() { shared } else { 0 });
        self.compile_time = Duration::ZERO;
    }

    /// Extends the sequence to `tokens`, which start with it and are longer, and gives the logits of the next.
    pub fn next_logits(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let new = &tokens[self.sequence.tokens.len()..];
        if !self.model.is_causal() {
            // Each token of the prompt sees all the others, so it can be neither cut nor padded.
            return self.run(new, new.len());
        }
        let mut logits = None;
        for chunk in new.chunks(CHUNK) {
            logits = Some(self.run(chunk, self.chunks.fit(chunk.len())?)?);
        }
        Ok(logits.expect("there is a token to add"))
    }

    fn run(&mut self, chunk: &[u32], size: usize) -> Result<Tensor> {
        let Sequence { tokens: held, caches } = &mut self.sequence;
        let mut padded = Vec::from_iter(chunk.iter().map(|&token| token as i32));
        padded.resize(size, 0);
        let [position, last] = [held.len(), chunk.len() - 1].map(|index| Tensor::scalar(index as i32));
        let step = (Tensor::from_vec([1, size], padded), position, last);

        let program = match self.programs.entry(size) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let start = Instant::now();
                let advance = jit_mut(|caches: &mut Vec<KvCache>, (tokens, position, last): &Step| {
                    self.model.advance(caches, tokens, position, last)
                });
                let program = advance.compile([(caches.clone(), step.clone())])?;
                self.compile_time += start.elapsed();
                place.insert(program)
            }
        };
        let logits = program.call(caches, &step)?;
        held.extend(chunk);
        Ok(logits)
    }
}
