//! Turns tokens into text as they come, holding back whatever is not yet certain.

use crate::{Result, Tokenizer};

/// Decodes one token at a time, and gives only whole characters.
#[derive(Clone)]
pub struct Decoder {
    /// Tokens whose text is given, as context, and then those whose text is not. A token's text can depend on those
    /// before it: a first word loses its space.
    tokens: Vec<u32>,
    given: usize,
}

impl Decoder {
    pub fn after(prompt: &[u32]) -> Decoder {
        Decoder { tokens: prompt.to_vec(), given: prompt.len() }
    }

    /// The text that `token` completes. After the `last`, nothing is held back.
    pub fn push(&mut self, tokenizer: &Tokenizer, token: Option<u32>, last: bool) -> Result<String> {
        self.tokens.extend(token);
        let whole = tokenizer.decode(&self.tokens)?;
        if whole.ends_with(char::REPLACEMENT_CHARACTER) && !last {
            return Ok(String::new());
        }
        let (context, new) = self.tokens.split_at(self.given);
        let text = whole
            .strip_prefix(&tokenizer.decode(context)?)
            .map_or_else(|| tokenizer.decode(new), |it| Ok(it.into()))?;
        if !text.is_empty() {
            self.tokens.drain(..self.given);
            self.given = self.tokens.len();
        }
        Ok(text)
    }
}

/// Ends a stream of text before the first of some strings.
#[derive(Clone)]
pub struct Stops {
    stops: Vec<String>,
    /// The end of the text so far, with which a stop could start.
    held: String,
}

impl Stops {
    pub fn new(stops: &[String]) -> Stops {
        Stops { stops: stops.to_vec(), held: String::new() }
    }

    /// The text that can be given now, and whether a stop has come. After the `last`, nothing is held back.
    pub fn push(&mut self, text: &str, last: bool) -> (String, bool) {
        self.held.push_str(text);
        let stop = self.stops.iter().filter_map(|stop| self.held.find(stop)).min();
        let could_stop = |&start: &usize| !last && self.stops.iter().any(|stop| stop.starts_with(&self.held[start..]));
        let end = stop.or_else(|| self.held.char_indices().map(|(start, _)| start).find(could_stop));
        (self.held.drain(..end.unwrap_or(self.held.len())).collect(), stop.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(stops: &[&str], pieces: &[&str]) -> Vec<(String, bool)> {
        let mut stops = Stops::new(&Vec::from_iter(stops.iter().map(|&stop| stop.to_owned())));
        pieces.iter().enumerate().map(|(index, piece)| stops.push(piece, index + 1 == pieces.len())).collect()
    }

    #[test]
    fn a_stop_may_span_pieces_and_is_never_given() {
        let given = stream(&["zzz", "é!?"], &["café", "!", "? more"]);
        assert_eq!(given, [("caf".into(), false), (String::new(), false), (String::new(), true)]);
    }

    #[test]
    fn what_only_looked_like_a_stop_is_given_later() {
        let given = stream(&["aab"], &["xa", "a", "a", "ca"]);
        assert_eq!(Vec::from_iter(given.iter().map(|(text, _)| text)), ["x", "", "a", "aaca"]);
        assert!(given.iter().all(|(_, stopped)| !stopped));
    }
}
