//! Runs many texts at once. They join and leave at each step, which reads a chunk of one prompt, and then a row for each text
//! that is being written. The oldest has the first claim on the pages.

mod drafts;
mod pages;
mod reader;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

use self::drafts::Drafter;
pub use self::drafts::Drafts;
use self::pages::{PAGE, Sequence};
use self::reader::{FEW, Reader};
use self::window::Window;
use super::beams::Search;
use super::limits::MOST_REQUESTS;
use super::writer::Writer;
use super::{Limits, RequestId, Token};
use crate::{Error, LanguageModel, Result};

/// Guesses fill a step up to so many rows. More would wait for arithmetic rather than for the weights.
const GUESSING_ROWS: usize = 8;
/// The fewest pages that are made, so that short texts compile once.
const LEAST_PAGES: usize = 8;

/// What a step gives.
pub type Written = Vec<(RequestId, Result<Token>)>;

struct Job {
    writer: Writer,
    search: Option<Search>,
    /// Its pages, and how many tokens the window had dropped when it got them.
    held: Option<(Sequence, usize)>,
}

/// The tokens that a job gives to a step: those that are unread, and then its guesses.
struct Rows {
    id: RequestId,
    tokens: Vec<u32>,
    unread: usize,
}

pub struct Engine {
    reader: Reader,
    drafter: Drafter,
    pub limits: Limits,
    jobs: BTreeMap<RequestId, Job>,
}

impl Engine {
    pub fn new(model: LanguageModel) -> Engine {
        let drafter = Drafter::new(Drafts::default());
        Engine { reader: Reader::new(model), drafter, limits: Limits::new(), jobs: BTreeMap::new() }
    }

    pub fn model(&self) -> &LanguageModel {
        self.reader.model()
    }

    pub fn set_drafts(&mut self, drafts: Drafts) {
        self.drafter = Drafter::new(drafts);
    }

    /// All the time that has gone into compiling.
    pub fn compile_time(&self) -> Duration {
        self.drafter.reader.iter().chain([&self.reader]).map(|reader| reader.compile_time).sum()
    }

    /// The most tokens that the caches may have to hold for a text.
    fn need(&self, writer: &Writer) -> usize {
        (writer.tokens().len() - 1).saturating_add(writer.remaining()).min(self.window().0)
    }

    /// Refuses a text that the caches could never hold.
    pub fn check(&self, writer: &Writer) -> Result<()> {
        match (self.need(writer), self.limits.cache_tokens) {
            (needed, Some(room)) if needed > room => {
                Err(Error::input(format_args!("the request may need {needed} tokens, but the caches hold {room}")))
            }
            _ => Ok(()),
        }
    }

    pub fn add(&mut self, id: RequestId, writer: Writer) {
        let search = writer.beams().map(|beams| Search::new(beams, writer.tokens()));
        self.jobs.insert(id, Job { writer, search, held: None });
    }

    pub fn remove(&mut self, id: RequestId) {
        if let Some((sequence, _)) = self.jobs.remove(&id).and_then(|job| job.held) {
            self.reader.pages.release(sequence);
        }
    }

    /// Each job, and whether it has started.
    pub fn jobs(&self) -> impl Iterator<Item = (RequestId, bool)> {
        self.jobs.iter().map(|(&id, job)| (id, job.held.is_some() || job.search.is_some()))
    }

    /// Empties the caches. The jobs read their tokens again.
    pub fn forget(&mut self) {
        self.reset(self.reader.pages.capacity());
    }

    /// Compiles what any step may need, until the caches must grow.
    pub fn prepare(&mut self) -> Result<()> {
        self.fit_pages(self.limits.requests);
        self.drafter.reader.iter_mut().try_for_each(|reader| reader.prepare(FEW))?;
        self.reader.prepare(self.most_rows())
    }

    /// Works on the `count` oldest jobs. A fault of the model ends them all.
    pub fn step(&mut self, count: usize) -> Written {
        let (ids, mut written) = (Vec::from_iter(self.jobs.keys().copied().take(count)), Vec::new());
        if let Err(error) = self.advance(&ids, &mut written) {
            written.extend(
                ids.iter().filter(|id| self.jobs[id].writer.remaining() > 0).map(|&id| (id, Err(error.clone()))),
            );
            ids.iter().for_each(|&id| self.remove(id));
            // The caches may have gone with the call.
            self.reset(0);
        }
        for id in ids {
            if self.jobs.get(&id).is_some_and(|job| job.writer.remaining() == 0) {
                self.remove(id);
            }
        }
        written
    }

    fn advance(&mut self, ids: &[RequestId], written: &mut Written) -> Result<()> {
        self.fit_pages(ids.len());
        let (mut batch, mut may_start) = (Vec::<Rows>::new(), true);
        for &id in ids {
            // The limits may have changed since it came.
            if let Err(error) = self.check(&self.jobs[&id].writer) {
                self.jobs.get_mut(&id).expect("the job is there").writer.abandon();
                written.push((id, Err(error)));
                continue;
            } else if self.jobs[&id].search.is_some() {
                self.search(id, written)?;
                continue;
            }
            // One that starts later may find its prompt in the pages of those before it.
            if !((may_start || self.jobs[&id].held.is_some()) && self.take_pages(id)?) {
                may_start = false;
                continue;
            }
            let (window, job) = (self.window(), self.jobs.get_mut(&id).expect("the job is there"));
            let (seen, (sequence, _)) = (window.view(job.writer.tokens()), job.held.as_mut().expect("it has pages"));
            if may_start && !self.reader.is_near_end(sequence, &seen) {
                self.reader.read_ahead(
                    sequence,
                    &seen,
                    window.seen_of(job.writer.prompt().len(), job.writer.tokens().len()),
                )?;
                may_start = false;
            }
            if self.reader.is_near_end(sequence, &seen) {
                let tokens = seen[sequence.length()..].to_vec();
                // Each of the others keeps a row.
                let taken = batch.iter().map(|rows| rows.unread - 1).sum::<usize>() + ids.len();
                if taken + tokens.len() - 1 <= self.most_rows() {
                    batch.push(Rows { id, unread: tokens.len(), tokens });
                }
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        let spare = GUESSING_ROWS.saturating_sub(batch.iter().map(|rows| rows.unread).sum()) / batch.len();
        batch.iter_mut().try_for_each(|rows| self.guess(rows, spare))?;
        self.write(&batch, written)
    }

    /// Gives a job the pages for all its tokens, at the cost of younger ones, and says whether there were enough.
    fn take_pages(&mut self, id: RequestId) -> Result<bool> {
        let (window, job) = (self.window(), self.jobs.get_mut(&id).expect("the job is there"));
        let (length, dropped) = (job.writer.tokens().len(), window.dropped(job.writer.tokens().len()));
        if let Some((sequence, _)) = job.held.take_if(|&mut (_, before)| before != dropped) {
            self.reader.pages.release(sequence);
        }
        let mut sequence = match job.held.take() {
            Some((sequence, _)) => sequence,
            None => self.reader.share(&window.view(job.writer.tokens()))?,
        };
        while !self.reader.pages.reserve(&mut sequence, length - dropped) {
            if !self.suspend_youngest(id) {
                self.reader.pages.release(sequence);
                return Ok(false);
            }
        }
        self.jobs.get_mut(&id).expect("the job is there").held = Some((sequence, dropped));
        Ok(true)
    }

    /// Takes the pages from the youngest job that has some, if there is one after `id`.
    fn suspend_youngest(&mut self, id: RequestId) -> bool {
        let held =
            self.jobs.iter_mut().rev().take_while(|(other, _)| **other > id).find_map(|(_, job)| job.held.take());
        held.map(|(sequence, _)| self.reader.pages.release(sequence)).is_some()
    }

    /// The next token of a beam search. Its texts find their pages as any prompt does.
    fn search(&mut self, id: RequestId, written: &mut Written) -> Result<()> {
        while self.reader.pages.available() * PAGE < self.need(&self.jobs[&id].writer) {
            if !self.suspend_youngest(id) {
                return Ok(());
            }
        }
        let (window, Job { writer, search, .. }) = (self.window(), self.jobs.get_mut(&id).expect("the job is there"));
        let (search, (rules, extent), mut fault) = (search.as_mut().expect("it searches"), writer.bounds(), None);
        let mut logits_after = |tokens: &[u32]| {
            let seen = window.view(tokens);
            self.reader
                .logits_after(&seen, window.seen_of(extent.prompt, tokens.len()))
                .inspect_err(|error| fault = Some(error.clone()))
        };
        let token = search.token(writer.tokens().len(), &mut logits_after, rules, extent);
        fault.map_or(Ok(()), Err)?;
        written.push((id, token.inspect_err(|_| writer.abandon()).and_then(|token| writer.push(token))));
        Ok(())
    }

    /// Adds at most so many guesses, if there are pages for them.
    fn guess(&mut self, rows: &mut Rows, most: usize) -> Result<()> {
        let (window, Job { writer, held, .. }) =
            (self.window(), self.jobs.get_mut(&rows.id).expect("the job is there"));
        let (seen, (sequence, _)) = (window.view(writer.tokens()), held.as_mut().expect("it has pages"));
        let most = most.min(writer.remaining() - 1).min(window.0 - seen.len());
        // The first token should not wait for them.
        if most > 0 && writer.tokens().len() > writer.prompt().len() {
            let guesses = self.drafter.guess(writer, &seen, most)?;
            if self.reader.pages.reserve(sequence, seen.len() + guesses.len()) {
                rows.tokens.extend(guesses);
            }
        }
        Ok(())
    }

    /// Runs the rows. Each job writes a token, and another after each that it had guessed.
    fn write(&mut self, batch: &[Rows], written: &mut Written) -> Result<()> {
        let sequence = |id: RequestId| &self.jobs[&id].held.as_ref().expect("it has pages").0;
        let mut logits =
            self.reader.rows(&Vec::from_iter(batch.iter().map(|rows| (sequence(rows.id), &rows.tokens[..]))))?;
        let mut logits = logits.as_mut_slice::<f32>()?.chunks_mut(self.model().vocabulary());
        for Rows { id, tokens, unread } in batch {
            let Job { writer, held, .. } = self.jobs.get_mut(id).expect("the job is there");
            let (own, mut kept) = (Vec::from_iter(logits.by_ref().take(tokens.len())), *unread);
            for logits in own.into_iter().skip(unread - 1) {
                let token = writer.write(logits);
                let was_guessed =
                    token.as_ref().is_ok_and(|it| it.finish().is_none() && tokens.get(kept) == Some(&it.id()));
                written.push((*id, token));
                if !was_guessed {
                    break;
                }
                kept += 1;
            }
            self.reader.pages.record(&mut held.as_mut().expect("it has pages").0, &tokens[..kept]);
        }
        Ok(())
    }

    /// Makes the caches as large as the limits say, or else as the `count` oldest jobs may need.
    fn fit_pages(&mut self, count: usize) {
        let texts = |job: &Job| job.search.as_ref().map_or(1, Search::width);
        let needed = self.jobs.values().take(count).map(|job| self.need(&job.writer).div_ceil(PAGE) * texts(job));
        // Powers of two let a conversation that grows compile seldom.
        let grown = needed.sum::<usize>().next_power_of_two().max(LEAST_PAGES).max(self.reader.pages.capacity());
        let useful = MOST_REQUESTS.saturating_mul(self.window().0);
        let pages = self.limits.cache_tokens.map_or(grown, |tokens| tokens.clamp(1, useful).div_ceil(PAGE));
        if self.drafter.reader.iter().chain([&self.reader]).any(|reader| reader.pages.capacity() != pages) {
            self.reset(pages);
        }
    }

    fn reset(&mut self, pages: usize) {
        self.jobs.values_mut().for_each(|job| job.held = None);
        self.drafter.reader.iter_mut().chain([&mut self.reader]).for_each(|reader| reader.reset(pages));
    }

    fn most_rows(&self) -> usize {
        self.limits.requests + FEW
    }

    fn window(&self) -> Window {
        Window(self.limits.window.unwrap_or(usize::MAX).min(self.model().context()))
    }
}
