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

pub struct Session {
    model: LanguageModel,
    caches: Vec<KvCache>,
    capacity: usize,
    /// The tokens that the caches hold.
    tokens: Vec<u32>,
    /// A program for each size of chunk, at this capacity. Decoding runs the one for a single token.
    programs: BTreeMap<usize, PrecompiledMut<Vec<KvCache>, Step, Tensor>>,
    chunks: Buckets,
    compile_time: Duration,
}

impl Session {
    pub fn new(model: LanguageModel) -> Session {
        Session {
            model,
            caches: Vec::new(),
            capacity: 0,
            tokens: Vec::new(),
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

    pub fn forget(&mut self) {
        self.tokens.clear();
    }

    /// Makes room for `prompt` and `more` tokens, and gives the part of the prompt that the caches do not hold yet.
    /// That is at least its last token, whose logits are needed. The time spent compiling counts from here.
    pub fn rewind<'p>(&mut self, prompt: &'p [u32], more: usize) -> &'p [u32] {
        // Padding is less than half a chunk. Powers of two let a conversation that grows compile seldom.
        let needed = prompt.len() + more.max(CHUNK / 2);
        if needed > self.capacity {
            self.capacity = needed.next_power_of_two();
            self.caches = self.model.caches(self.capacity);
            self.tokens.clear();
            self.programs.clear();
        }
        let shared = self.tokens.iter().zip(&prompt[..prompt.len() - 1]).take_while(|(held, new)| held == new).count();
        self.tokens.truncate(shared);
        self.compile_time = Duration::ZERO;
        &prompt[shared..]
    }

    /// Adds some tokens, and gives the logits of the next.
    pub fn extend(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let mut logits = None;
        for chunk in tokens.chunks(CHUNK) {
            logits = Some(self.run(chunk)?);
        }
        Ok(logits.expect("there is a token to add"))
    }

    fn run(&mut self, chunk: &[u32]) -> Result<Tensor> {
        let size = self.chunks.fit(chunk.len())?;
        let mut padded = Vec::from_iter(chunk.iter().map(|&token| token as i32));
        padded.resize(size, 0);
        let [position, last] = [self.tokens.len(), chunk.len() - 1].map(|index| Tensor::scalar(index as i32));
        let step = (Tensor::from_vec([1, size], padded), position, last);

        let program = match self.programs.entry(size) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let start = Instant::now();
                let advance = jit_mut(|caches: &mut Vec<KvCache>, (tokens, position, last): &Step| {
                    self.model.advance(caches, tokens, position, last)
                });
                let program = advance.compile([(self.caches.clone(), step.clone())])?;
                self.compile_time += start.elapsed();
                place.insert(program)
            }
        };
        let logits = program.call(&mut self.caches, &step)?;
        self.tokens.extend(chunk);
        Ok(logits)
    }
}
