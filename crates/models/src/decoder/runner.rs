//! Runs a decoder for several texts in step, a token at a time.
//!
//! Each token's keys and values have a page of their own, so a beam that branches copies only a list of numbers.

use einloom::JitMut;
use einloom::nn::KvCache;
use einloom::prelude::*;

use super::Decoder;
use crate::Result;
use crate::generation::{Decoding, Token};
use crate::transformer::{self, Memory};

/// The caches start with at most so many pages, and double when they are full.
const FIRST_PAGES: usize = 2048;
/// The page that idle rows write and read.
const SPARE: i32 = 0;
/// The compiler bounds attention by the position only where a table has so many entries.
const TABLE_STEP: usize = 64;

/// The decoder and its memory; a token for each row, their position, and each row's pages.
type Arguments = ((Decoder, Memory), [Tensor; 3]);
type Step = fn(&mut Vec<KvCache>, &Arguments) -> Tensor;

pub struct Runner {
    decoder: Decoder,
    step: JitMut<Vec<KvCache>, Arguments, Tensor, Step>,
    caches: Vec<KvCache>,
    pages: usize,
}

const STEP: Step = |caches, ((decoder, memory), [tokens, position, table])| {
    let mut caches = caches.iter_mut();
    decoder.logits(tokens, &position.reshape([1, 1]), memory, table.size(1), &mut |queries, (keys, values), options| {
        let cache = caches.next().expect("each layer has a cache");
        cache.attend(queries, keys, values, &options.clone().position(position).pages(table))
    })
};

impl Runner {
    pub fn new(decoder: Decoder) -> Runner {
        Runner { decoder, step: jit_mut(STEP), caches: Vec::new(), pages: 0 }
    }

    /// Starts on the texts of a `memory`, each with `width` rows of which none reads more than `longest` tokens.
    pub fn start(&mut self, memory: Memory, width: usize, longest: usize) -> Run<'_> {
        let transformer::Settings { layers, heads, head_features, .. } = self.decoder.settings.stack;
        let texts = memory.texts();
        let pages = (texts * width * longest + 1).next_power_of_two().min(FIRST_PAGES);
        if pages > self.pages {
            let cache = |_| KvCache::new([pages, heads, 1, head_features], DType::F32);
            (self.caches, self.pages) = ((0..layers).map(cache).collect(), pages);
        }
        Run {
            arguments: ((self.decoder.clone(), memory), [0; 3].map(Tensor::scalar)),
            runner: self,
            places: (0..texts).map(Some).collect(),
            histories: vec![vec![Vec::new()]; texts],
            width,
            entries: longest.next_multiple_of(TABLE_STEP),
            position: 0,
            used: SPARE,
        }
    }

    fn grow(&mut self) {
        self.caches = Tree::map(&self.caches, |pool| pool.pad(&[(0, self.pages), (0, 0), (0, 0), (0, 0)], 0.0));
        self.pages *= 2;
    }
}

pub struct Run<'a> {
    runner: &'a mut Runner,
    arguments: Arguments,
    /// The text at each place of the memory. Some places only fill up a batch.
    places: Vec<Option<usize>>,
    /// The pages of each row of each text.
    histories: Vec<Vec<Vec<i32>>>,
    width: usize,
    entries: usize,
    position: usize,
    /// The last page that has been given out.
    used: i32,
}

impl Run<'_> {
    /// Reads a token of the prompt that all texts share, and gives the logits after it for the first.
    pub fn feed(&mut self, token: u32) -> Result<Vec<f32>> {
        let logits = self.read(&vec![vec![(0, token)]; self.histories.len()])?;
        Ok(logits.as_slice()?[..logits.size(-1)].to_vec())
    }

    /// Writes each text to its end. All but the last token of the prompt must have been fed.
    pub fn finish(mut self, mut texts: Vec<Decoding>) -> Result<Vec<Vec<Token>>> {
        loop {
            let rows = Vec::from_iter(texts.iter().map(Decoding::rows));
            let is_open = |text: &usize| !rows[*text].is_empty();
            self.places.iter_mut().for_each(|text| *text = text.filter(is_open));
            if self.places.iter().all(Option::is_none) {
                return texts.into_iter().map(Decoding::finish).collect();
            }
            self.close_ranks()?;
            let logits = self.read(&rows)?;
            let vocabulary = logits.size(-1);
            for (text, logits) in self.places.iter().zip(logits.as_slice()?.chunks(self.width * vocabulary)) {
                text.iter().try_for_each(|&text| texts[text].advance(logits.chunks(vocabulary)))?;
            }
        }
    }

    /// Drops texts that have ended. It keeps a power of two of places, since each count needs a program.
    fn close_ranks(&mut self) -> Result<()> {
        let count = self.places.iter().flatten().count().next_power_of_two();
        if count < self.places.len() {
            let mut kept = Vec::from_iter(0..self.places.len());
            kept.sort_by_key(|&place| self.places[place].is_none());
            kept.truncate(count);
            self.places = kept.iter().map(|&place| self.places[place]).collect();
            let kept = Tensor::from(Vec::from_iter(kept.into_iter().map(|place| place as i32)));
            let ((_, memory), _) = &mut self.arguments;
            *memory = Tree::map(memory, |leaf| leaf.take(&kept.clamped(), 0));
            memory.evaluate_all()?;
        }
        Ok(())
    }

    /// Takes the [rows](Decoding::rows) of each text, and gives `width` rows of logits for each place.
    fn read(&mut self, rows: &[Vec<(usize, u32)>]) -> Result<Tensor> {
        let count = self.places.len() * self.width;
        let (mut tokens, mut table) = (vec![0; count], vec![SPARE; count * self.entries]);
        for (place, text) in self.places.iter().enumerate().filter_map(|(place, text)| Some((place, (*text)?))) {
            let parents = std::mem::take(&mut self.histories[text]);
            for (row, &(parent, token)) in (place * self.width..).zip(&rows[text]) {
                self.used += 1;
                let history = [&parents[parent][..], &[self.used]].concat();
                tokens[row] = token as i32;
                table[row * self.entries..][..history.len()].copy_from_slice(&history);
                self.histories[text].push(history);
            }
        }
        while self.used as usize >= self.runner.pages {
            self.runner.grow();
        }
        let (tokens, table) = (Tensor::from_vec([count, 1], tokens), Tensor::from_vec([count, self.entries], table));
        self.arguments.1 = [tokens, Tensor::scalar(self.position as i32), table];
        self.position += 1;
        Ok(self.runner.step.call(&mut self.runner.caches, &self.arguments)?)
    }
}
