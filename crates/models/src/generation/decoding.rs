//! One text that is written in step with others, with a row of logits for each of its beams.

use super::beams::Search;
use super::writer::Writer;
use super::{Request, Token};
use crate::Result;

pub struct Decoding {
    writer: Writer,
    search: Option<Search>,
    written: Vec<Token>,
}

impl Decoding {
    /// The request's text, after an encoder has read these tokens, if it reads tokens.
    pub fn new(Request { mut writer }: Request, source: &[u32]) -> Decoding {
        writer.follow(source);
        let search = writer.beams().map(|beams| Search::new(beams, writer.prompt()));
        Decoding { writer, search, written: Vec::new() }
    }

    /// The rows whose logits it needs next: the row that each continues, and the token that it adds. At first that is the
    /// prompt's last token, and at the end there are none.
    pub fn rows(&self) -> Vec<(usize, u32)> {
        match &self.search {
            _ if self.writer.remaining() == 0 => Vec::new(),
            Some(search) => search.tips().collect(),
            None => Vec::from_iter(self.writer.tokens().last().map(|&token| (0, token))),
        }
    }

    /// Takes the logits of those rows.
    pub fn advance<'a>(&mut self, mut logits: impl Iterator<Item = &'a [f32]>) -> Result<()> {
        let mut next = || logits.next().expect("each row has logits").to_vec();
        match &mut self.search {
            Some(search) => {
                let (rules, extent) = self.writer.bounds();
                search.advance(&mut |_| Ok(next()), rules, extent)
            }
            None => self.writer.write(&mut next()).map(|token| self.written.push(token)),
        }
    }

    /// Its tokens, once it needs no more rows.
    pub fn finish(mut self) -> Result<Vec<Token>> {
        if let Some(search) = self.search.filter(|_| self.writer.remaining() > 0) {
            for &token in &search.best()?[self.writer.prompt().len()..] {
                if self.writer.remaining() > 0 {
                    self.written.push(self.writer.push(token)?);
                }
            }
        }
        Ok(self.written)
    }
}
