//! The syntax of specs.
//!
//! ```text
//! spec  = term {"," term} ["->" term]
//! term  = {item | "(" {item} ")"}
//! item  = "..." | ".." word ".." | part {"+" part | "-" number}
//! part  = number | label | number "*" label | label "*" number
//! ```

use super::fault::{Fallible, Fault, Span, ensure};

/// The longest spec, in bytes.
const MAX_BYTES: usize = 4096;
/// The most operands.
const MAX_OPERANDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Dialect {
    /// Each letter is a label, unless NumPy would refuse the spec and a space or a parenthesis stands within a term.
    /// A number alone is a position.
    Einsum,
    /// Labels are words, a number alone is an unnamed axis, and the result must be spelt out.
    Einops,
}

pub(super) struct Spec<'s> {
    pub(super) inputs: Vec<Term<'s>>,
    pub(super) output: Option<Term<'s>>,
    /// Whether each letter is a label.
    pub(super) letters: bool,
    pub(super) at: Span,
}

pub(super) struct Term<'s> {
    pub(super) items: Vec<Item<'s>>,
    pub(super) at: Span,
}

pub(super) struct Item<'s> {
    pub(super) form: Form<'s>,
    pub(super) at: Span,
}

pub(super) enum Form<'s> {
    Label(&'s str),
    /// A label that occurs nowhere else, with its extent.
    Unnamed(usize),
    /// Any number of axes. The ellipsis is the row whose name is empty.
    Row(&'s str),
    /// One axis that runs through labels and rows, the last fastest.
    Group(Vec<Item<'s>>),
    /// One axis, at `offset + Σ stride * label`. Without labels, it is a fixed position.
    Affine {
        strides: Vec<(usize, &'s str)>,
        offset: i64,
    },
}

impl<'s> Spec<'s> {
    /// Reads the spec for operands of these `ranks`.
    pub(super) fn parse(text: &'s str, dialect: Dialect, ranks: &[usize]) -> Fallible<Spec<'s>> {
        if text.len() > MAX_BYTES {
            return Err(Fault::general(format_args!(
                "a spec of {} bytes is past the limit of {MAX_BYTES}",
                text.len()
            )));
        }
        let letters = dialect == Dialect::Einsum && (!has_words(text) || suits_numpy(text, ranks));
        let mut parser = Parser { text, at: 0, dialect, letters };
        let mut inputs = vec![parser.term()?];
        while parser.eat(",") {
            ensure!(inputs.len() < MAX_OPERANDS, &parser.next(), "there may be at most {MAX_OPERANDS} operands");
            inputs.push(parser.term()?);
        }
        let output = if parser.eat("->") { Some(parser.term()?) } else { None };
        ensure!(parser.rest().is_empty(), &parser.next(), "there can be only one result");
        ensure!(output.is_some() || dialect == Dialect::Einsum, &parser.next(), "expected `->` and the result");
        Ok(Spec { inputs, output, letters: parser.letters, at: 0..text.len() })
    }
}

/// Whether a space or a parenthesis sets labels apart. Spaces round an ellipsis alone, as in `... ij`, do not.
fn has_words(text: &str) -> bool {
    let terms = || text.split("->").flat_map(|side| side.split(','));
    let is_lettered = |run: &str| run.trim().chars().all(|c| c.is_ascii_alphabetic());
    terms().any(|term| term.trim().contains(|c: char| c.is_whitespace() || c == '('))
        && !terms().flat_map(|term| term.split("...")).all(is_lettered)
}

/// Whether NumPy, which ignores spaces, takes this spec for operands of these ranks.
fn suits_numpy(text: &str, ranks: &[usize]) -> bool {
    let text = text.replace(' ', "");
    let (inputs, output) = text.split_once("->").unwrap_or((&text, "..."));
    let letters =
        |term: &str| Some(term.replacen("...", "", 1)).filter(|it| it.chars().all(|c| c.is_ascii_alphabetic()));
    let fits = |(term, &rank): (&str, &usize)| match letters(term) {
        Some(letters) if term.contains("...") && output.contains("...") => letters.len() <= rank,
        Some(letters) => letters.len() == rank,
        None => false,
    };
    let is_drawn = |letters: String| letters.chars().all(|c| inputs.contains(c) && letters.matches(c).count() == 1);
    inputs.split(',').zip(ranks).all(fits) && letters(output).is_some_and(is_drawn)
}

struct Parser<'s> {
    text: &'s str,
    /// The end of what has been read.
    at: usize,
    dialect: Dialect,
    letters: bool,
}

impl<'s> Parser<'s> {
    fn term(&mut self) -> Fallible<Term<'s>> {
        let (start, mut items) = (self.next().start, Vec::new());
        while !(self.rest().is_empty() || self.rest().starts_with(',') || self.rest().starts_with("->")) {
            let item = if self.rest().starts_with('(') { self.group()? } else { self.item()? };
            items.push(if self.dialect == Dialect::Einops { item.numbers_as_axes() } else { item });
        }
        Ok(Term { items, at: start..self.at.max(start) })
    }

    fn group(&mut self) -> Fallible<Item<'s>> {
        let (open, mut members) = (self.next(), Vec::new());
        self.eat("(");
        while !self.eat(")") {
            ensure!(!self.rest().starts_with('('), &self.next(), "groups do not nest");
            ensure!(!self.rest().is_empty() && !self.rest().starts_with([',', '-']), &open, "this is never closed");
            members.push(self.item()?);
        }
        if let [Item { form: Form::Label(_) | Form::Affine { .. }, .. }] = members[..] {
            return Ok(members.remove(0));
        }
        let mut members = Vec::from_iter(members.into_iter().map(Item::numbers_as_axes));
        for Item { form, at } in &members {
            ensure!(!matches!(form, Form::Affine { .. }), at, "an affine index cannot be part of a group");
        }
        members.retain(|member| !matches!(member.form, Form::Group(_)));
        Ok(Item { form: Form::Group(members), at: open.start..self.at })
    }

    fn item(&mut self) -> Fallible<Item<'s>> {
        let start = self.next().start;
        let form = if self.eat("...") {
            Form::Row("")
        } else if self.eat("..") {
            let name = self.word(false).filter(|_| self.eat(".."));
            Form::Row(name.ok_or_else(|| Fault::new(&(start..self.at), "a row is written `...` or `..name..`"))?)
        } else {
            self.affine()?
        };
        Ok(Item { form, at: start..self.at })
    }

    fn affine(&mut self) -> Fallible<Form<'s>> {
        let (mut strides, mut offset) = (Vec::<(usize, &str)>::new(), 0);
        loop {
            match self.part()? {
                (number, None) => offset += i64::from(number),
                (stride, Some(label)) => match strides.iter_mut().find(|(_, earlier)| *earlier == label) {
                    Some((earlier, _)) => *earlier += stride as usize,
                    None => strides.push((stride as usize, label)),
                },
            }
            while !self.rest().starts_with("->") && self.eat("-") {
                offset -= i64::from(self.number()?.ok_or_else(|| self.expected("a number to subtract"))?);
            }
            if !self.eat("+") {
                return Ok(match (&strides[..], offset) {
                    (&[(1, label)], 0) => Form::Label(label),
                    _ => Form::Affine { strides, offset },
                });
            }
        }
    }

    /// A number, or a label with its stride.
    fn part(&mut self) -> Fallible<(u32, Option<&'s str>)> {
        let start = self.next().start;
        let (stride, label) = if let Some(number) = self.number()? {
            if !self.eat("*") {
                let fused = !self.letters && self.text[self.at..].starts_with(char::is_alphabetic);
                ensure!(!fused, &self.next(), "expected `*` or a space after a number");
                return Ok((number, None));
            }
            (number, self.word(self.letters).ok_or_else(|| self.expected("a label"))?)
        } else {
            let label = self.word(self.letters).ok_or_else(|| self.expected("a label or a number"))?;
            (if self.eat("*") { self.number()?.ok_or_else(|| self.expected("a number"))? } else { 1 }, label)
        };
        ensure!(stride > 0, &(start..self.at), "a stride cannot be zero");
        Ok((stride, Some(label)))
    }

    fn number(&mut self) -> Fallible<Option<u32>> {
        let rest = self.rest();
        let digits = &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())];
        if digits.is_empty() {
            return Ok(None);
        }
        self.eat(digits);
        let too_large = |_| Fault::new(&(self.at - digits.len()..self.at), "a number must be less than 2^32");
        digits.parse().map(Some).map_err(too_large)
    }

    /// A name, or only its first letter.
    fn word(&mut self, letter: bool) -> Option<&'s str> {
        let rest = self.rest();
        let first = rest.chars().next().filter(|&c| c.is_alphabetic() || c == '_')?;
        let whole = || rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let word = &rest[..if letter { first.len_utf8() } else { whole() }];
        self.eat(word).then_some(word)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest().strip_prefix(token).map(|after| self.at = self.text.len() - after.len()).is_some()
    }

    /// What is left to read, from its first token on.
    fn rest(&self) -> &'s str {
        self.text[self.at..].trim_start()
    }

    /// Where the next character is.
    fn next(&self) -> Span {
        let start = self.text.len() - self.rest().len();
        start..start + self.rest().chars().next().map_or(0, char::len_utf8)
    }

    fn expected(&self, what: &str) -> Fault {
        Fault::new(&self.next(), format_args!("expected {what}"))
    }
}

impl Item<'_> {
    /// Reads a number as the extent of an unnamed axis. An axis of one needs no label at all.
    fn numbers_as_axes(self) -> Self {
        let form = match self.form {
            Form::Affine { strides, offset: 1 } if strides.is_empty() => Form::Group(Vec::new()),
            Form::Affine { strides, offset: extent @ 0.. } if strides.is_empty() => Form::Unnamed(extent as usize),
            other => other,
        };
        Item { form, ..self }
    }
}
