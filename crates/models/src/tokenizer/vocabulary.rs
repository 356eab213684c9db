//! Tokenizers from the files that came before `tokenizer.json`.

use tokenizers::Tokenizer;
use tokenizers::decoders::wordpiece;
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use super::{Class, FILE};
use crate::source::{Config, read_text};
use crate::{Error, ErrorKind, Result, Source};

const PIECES: &str = "vocab.txt";
const BYTES: &str = "vocab.json";
const MERGES: &str = "merges.txt";
pub const FILES: [&str; 3] = [PIECES, BYTES, MERGES];

/// The vocabulary, and the steps that no setting changes.
pub fn read(source: &Source, class: Class) -> Result<Tokenizer> {
    let needed = |file| {
        let absent = || source.fault(ErrorKind::NotFound, format_args!("it has no {FILE}, nor a {file} in its place"));
        source.find(file)?.ok_or_else(absent)
    };
    match class {
        Class::Bert | Class::Mpnet => {
            let path = needed(PIECES)?;
            let vocabulary = Vocab::from_iter(read_text(&path)?.lines().map(str::to_owned).zip(0..));
            let model = WordPiece::builder().vocab(vocabulary).build();
            let mut tokenizer = Tokenizer::new(model.map_err(|cause| Error::in_file(ErrorKind::Format, &path, cause))?);
            tokenizer.with_decoder(Some(wordpiece::WordPiece::default()));
            Ok(tokenizer)
        }
        Class::Gpt2 | Class::Roberta => {
            let (vocabulary, path) = (Config::parse::<Vocab>(&needed(BYTES)?)?, needed(MERGES)?);
            let malformed = |cause: &dyn std::fmt::Display| Error::in_file(ErrorKind::Format, &path, cause);
            let merge = |line: &str| match Vec::from_iter(line.split_ascii_whitespace())[..] {
                [first, second] => Ok((first.to_owned(), second.to_owned())),
                _ => Err(malformed(&format_args!("`{line}` is not a pair of tokens"))),
            };
            let text = read_text(&path)?;
            let merges =
                text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("#version")).map(merge);
            let model = BPE::builder().vocab_and_merges(vocabulary, merges.collect::<Result<_>>()?).build();
            let mut tokenizer = Tokenizer::new(model.map_err(|cause| malformed(&cause))?);
            tokenizer.with_pre_tokenizer(Some(ByteLevel::default())).with_decoder(Some(ByteLevel::default()));
            Ok(tokenizer)
        }
        _ => Err(source.fault(ErrorKind::NotFound, format_args!("it has no {FILE}"))),
    }
}
