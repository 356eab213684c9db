//! The tokens of MLIR text, read on demand.

use super::{LINE_ENDS, MAX_NESTING};
use crate::error::{Fault, Result, fault};

/// A position in the text. Every method first steps over white space and comments.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    depth: usize,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$')
}

impl<'a> Cursor<'a> {
    /// A cursor at byte `start` of `text`.
    pub fn new(text: &'a str, start: usize) -> Cursor<'a> {
        let offset = text.len() - text[start..].trim_start_matches('\u{feff}').len();
        Cursor { text, offset, depth: 0 }
    }

    /// Where the next token starts.
    #[inline]
    pub fn offset(&mut self) -> usize {
        if matches!(self.text.as_bytes().get(self.offset), Some(..=b' ' | b'/')) {
            self.skip_blanks();
        }
        self.offset
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.text.as_bytes()[self.offset..] {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => self.offset += 1,
                [b'/', b'/', ..] => {
                    self.offset =
                        self.text[self.offset..].find(LINE_ENDS).map_or(self.text.len(), |end| self.offset + end);
                }
                _ => return,
            }
        }
    }

    /// The text from the next token on.
    pub fn rest(&mut self) -> &'a str {
        let text = self.text;
        &text[self.offset()..]
    }

    /// The first byte of the next token.
    pub fn peek(&mut self) -> Option<u8> {
        self.rest().bytes().next()
    }

    /// Takes the longest run of these bytes, which must all be ASCII.
    pub fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let len = rest.bytes().take_while(|&byte| belongs(byte)).count();
        self.offset += len;
        &rest[..len]
    }

    /// Takes this punctuation, if it is next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.offset += if found { token.len() } else { 0 };
        found
    }

    /// Takes this whole word, if it is next.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let goes_on = self.rest().as_bytes().get(word.len()).is_some_and(|&byte| is_word_byte(byte));
        !goes_on && self.eat(word)
    }

    /// Takes these tokens, separated by spaces, or fails.
    pub fn expect(&mut self, tokens: &str) -> Result<()> {
        match tokens.split(' ').find(|token| !self.eat(token)) {
            Some(token) => Err(self.expected(&format!("`{token}`"))),
            None => Ok(()),
        }
    }

    /// The fault of finding the next token in place of `wanted`.
    pub fn expected(&mut self, wanted: &str) -> Fault {
        let found: String = self.rest().chars().take_while(|c| !c.is_ascii_whitespace()).take(20).collect();
        match found.as_str() {
            "" => fault!("expected {wanted}, but the text ends"),
            _ => fault!("expected {wanted}, but found `{}`", found.replace(char::is_control, "\u{fffd}")),
        }
        .at(self.offset)
    }

    /// A bare identifier, such as `dims` or `stablehlo.add`.
    pub fn word(&mut self) -> Result<&'a str> {
        match self.peek() {
            Some(b'a'..=b'z' | b'A'..=b'Z' | b'_') => Ok(self.take_while(is_word_byte)),
            _ => Err(self.expected("a name")),
        }
    }

    /// What stands between double quotes, with its escapes left as they are.
    pub fn string(&mut self) -> Result<&'a str> {
        let start = self.offset();
        let Some(body) = self.rest().strip_prefix('"') else { return Err(self.expected("a string")) };
        let mut from = 0;
        while let Some(found) = body[from..].find('"') {
            let len = from + found;
            if body[..len].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0 {
                self.offset += len + 2;
                return Ok(&body[..len]);
            }
            from = len + 1;
        }
        Err(Fault::from("this string does not end").at(start))
    }

    /// A bare identifier or a string.
    pub fn name(&mut self) -> Result<&'a str> {
        if self.peek() == Some(b'"') { self.string() } else { self.word() }
    }

    /// The name after a sigil, such as `%` or `@`.
    pub fn prefixed(&mut self, sigil: &str) -> Result<&'a str> {
        self.expect(sigil)?;
        match self.take_while(|byte| is_word_byte(byte) || byte == b'-') {
            "" => self.name(),
            name => Ok(name),
        }
    }

    /// The spelling of a number: decimal, with any sign, fraction and exponent, or hexadecimal.
    pub fn number(&mut self) -> Result<&'a str> {
        match self.rest().as_bytes() {
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
                Ok(self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'+' | b'-')))
            }
            _ => Err(self.expected("a number")),
        }
    }

    /// A run of decimal digits.
    pub fn count(&mut self) -> Result<usize> {
        let start = self.offset();
        match self.take_while(|byte| byte.is_ascii_digit()) {
            "" => Err(self.expected("a whole number")),
            digits => digits.parse().map_err(|_| Fault::from("this number is too large").at(start)),
        }
    }

    /// After an item of a list: whether another follows, as opposed to the closing bracket.
    pub fn continues(&mut self, close: &str) -> Result<bool> {
        match self.eat(",") {
            false if !self.eat(close) => Err(self.expected(&format!("`,` or `{close}`"))),
            more => Ok(more),
        }
    }

    /// The items between two brackets, such as `"[]"`, separated by commas.
    pub fn list<T>(&mut self, brackets: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        self.descend()?;
        let (mut items, mut more) = (Vec::new(), !self.eat(close));
        while more {
            items.push(item(self)?);
            more = self.continues(close)?;
        }
        self.ascend();
        Ok(items)
    }

    /// Counts one more level of nesting.
    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        match self.depth > MAX_NESTING {
            true => Err(fault!("the text nests past the limit of {MAX_NESTING}").at(self.offset)),
            false => Ok(()),
        }
    }

    /// Undoes [`descend`](Self::descend).
    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    /// Steps from an opening bracket to past its partner, whatever lies between.
    pub fn skip_brackets(&mut self) -> Result<()> {
        let (start, mut open) = (self.offset(), 0usize);
        loop {
            let len = match self.rest().as_bytes() {
                [] => return Err(Fault::from("this bracket is never closed").at(start)),
                [b'"', ..] => self.string().map(|_| 0)?,
                [b'-', b'>', ..] => 2,
                [b'(' | b'[' | b'{' | b'<', ..] => {
                    open += 1;
                    1
                }
                [b')' | b']' | b'}' | b'>', ..] => {
                    open = open.saturating_sub(1);
                    1
                }
                [_, rest @ ..] => 1 + rest.iter().take_while(|&&byte| !is_special(byte)).count(),
            };
            self.offset += len;
            if open == 0 {
                return Ok(());
            }
        }
    }

    /// Steps over a debug location, if one is next.
    pub fn skip_location(&mut self) -> Result<()> {
        if self.eat_word("loc") { self.skip_brackets() } else { Ok(()) }
    }
}

/// Whether [`Cursor::skip_brackets`] must stop at this byte.
fn is_special(byte: u8) -> bool {
    matches!(byte, b'"' | b'-' | b'/' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>')
}
