//! Makes a tokenizer from a GGUF file's lists of tokens, merges and scores.

use serde_json::{Map, Value, json};
use tokenizers::models::bpe::{BPE, BpeBuilder, Merges, Vocab};
use tokenizers::normalizers::{NFC, Prepend};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::PrependScheme;
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{AddedToken, Tokenizer};

use super::container::Container;
use super::model::object;
use super::words::Words;
use crate::source::Config;
use crate::tokenizer::{SPACE, mark_spaces};
use crate::{Error, ErrorKind, Result};

const TOKENS: &str = "tokenizer.ggml.tokens";
const TYPES: &str = "tokenizer.ggml.token_type";
const SCORES: &str = "tokenizer.ggml.scores";
const MERGES: &str = "tokenizer.ggml.merges";
/// The most bytes in a token. Finding merges takes time that grows as the square of this.
const MAX_TOKEN: usize = 1 << 10;

/// The numbers of the types of token.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const UNUSED: i32 = 5;

/// All that the metadata says of a tokenizer, but for its long lists.
#[derive(Debug)]
pub struct Vocabulary {
    pub size: usize,
    kind: Kind,
    /// Whether text is first put in Unicode's composed form.
    composes: bool,
    start: Option<Token>,
    end: Option<Token>,
    unknown: Option<Token>,
    /// Whether the start is put before each text, and the end after it.
    framing: [bool; 2],
    /// The tokens that end a text or a turn.
    pub ends: Vec<u32>,
}

#[derive(Debug)]
enum Kind {
    /// Merges of bytes, within words.
    Bytes(&'static Words),
    /// SentencePiece, with a space before each piece of text, or with none.
    Pieces { spaced: bool },
    /// SentencePiece's tokens, with spaces as `transformers` adds them.
    Metaspace(PrependScheme),
}

#[derive(Debug)]
struct Token {
    id: u32,
    text: String,
}

impl Vocabulary {
    pub fn read(container: &Container, metadata: &Config) -> Result<Vocabulary> {
        let keys = metadata.under("tokenizer.ggml");
        let kind = Kind::read(&keys)?;
        let tokens: Vec<String> = required_list(container, TOKENS)?;
        let token = |key, default: Option<u32>| -> Result<Option<Token>> {
            let Some(id) = keys.optional(key)?.or(default) else { return Ok(None) };
            let past = || keys.invalid(key, format_args!("is {id}, but there are {} tokens", tokens.len()));
            Ok(Some(Token { id, text: tokens.get(id as usize).ok_or_else(past)?.clone() }))
        };
        let words = if let Kind::Bytes(words) = kind { Some(words) } else { None };
        // SentencePiece's first two special tokens have these numbers unless it is told otherwise.
        let [start, end] = [1, 2].map(|id| words.is_none().then_some(id));
        let (start, end) = (token("bos_token_id", start)?, token("eos_token_id", end)?);
        let turn_ends = [token("eot_token_id", None)?, token("eom_token_id", None)?];
        ["remove_extra_whitespaces", "add_sep_token", "normalizer.lowercase", "normalizer.strip_accents"]
            .iter()
            .try_for_each(|key| keys.require(key, false))?;
        Ok(Vocabulary {
            size: tokens.len(),
            kind,
            composes: keys.or("normalizer.nfc", words.is_some_and(|words| words.composes))?,
            framing: [
                keys.or("add_bos_token", words.is_none_or(|words| words.adds_start))?,
                keys.or("add_eos_token", false)?,
            ],
            ends: turn_ends.iter().chain([&end]).flatten().map(|token| token.id).collect(),
            unknown: token("unknown_token_id", None)?,
            start,
            end,
        })
    }

    /// The `tokenizer_config.json` that the model would have.
    pub fn settings(&self, metadata: &Config) -> Result<Map<String, Value>> {
        let [start, end, unknown] = [&self.start, &self.end, &self.unknown].map(|it| it.as_ref().map(|it| &it.text));
        Ok(object(json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": start,
            "eos_token": end,
            "unk_token": unknown,
            "chat_template": templates(metadata)?,
        })))
    }

    /// What the model's `tokenizer.json` would hold.
    pub fn tokenizer(&self, container: &Container) -> Result<Tokenizer> {
        let tokens: Vec<String> = required_list(container, TOKENS)?;
        let types = container.list(TYPES)?.unwrap_or_else(|| vec![NORMAL; tokens.len()]);
        let numbers = numbered(container, &tokens, &types)?;
        let typed = || tokens.iter().zip(types.iter().copied());
        let model = match self.kind {
            Kind::Bytes(words) => {
                let merges = listed_merges(container, &numbers)?;
                BPE::builder().vocab_and_merges(numbers, merges).ignore_merges(words.keeps_whole)
            }
            Kind::Pieces { .. } | Kind::Metaspace(_) => {
                let merges = implied_merges(container, &tokens, &types, &numbers)?;
                let model = BPE::builder().vocab_and_merges(numbers, merges).byte_fallback(true).fuse_unk(true);
                let unknown = typed().find(|&(_, kind)| kind == UNKNOWN);
                unknown.into_iter().fold(model, |model, (text, _)| model.unk_token(text.clone()))
            }
        };
        let whole = typed().filter(|(_, kind)| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
        let added = whole.map(|(text, kind)| AddedToken::from(text, kind != USER_DEFINED).normalized(false));
        let malformed = |cause| format!("its tokenizer is wrong: {cause}");
        self.assemble(model, added.collect())
            .map_err(|it| Error::in_file(ErrorKind::Format, &container.path, malformed(it)))
    }

    fn assemble(&self, model: BpeBuilder, added: Vec<AddedToken>) -> tokenizers::Result<Tokenizer> {
        let (mut tokenizer, mut normalizers) = (Tokenizer::new(model.build()?), Vec::new());
        normalizers.extend(self.composes.then(|| NFC.into()));
        match self.kind {
            Kind::Bytes(words) => {
                tokenizer.with_pre_tokenizer(Some(words.pre_tokenizer()?)).with_decoder(Some(ByteLevel::default()));
            }
            Kind::Pieces { spaced: true } => {
                // `Metaspace` alone would add no space before text that starts with one.
                normalizers.push(Prepend::new(SPACE.into()).into());
                mark_spaces(&mut tokenizer, PrependScheme::Always)?;
            }
            Kind::Pieces { spaced: false } => mark_spaces(&mut tokenizer, PrependScheme::Never)?,
            Kind::Metaspace(scheme) => mark_spaces(&mut tokenizer, scheme)?,
        }
        tokenizer.with_normalizer(Some(tokenizers::normalizers::Sequence::new(normalizers)))?;
        tokenizer.with_post_processor(Some(self.frame()?)).add_tokens(added)?;
        Ok(tokenizer)
    }

    fn frame(&self) -> tokenizers::Result<TemplateProcessing> {
        let (mut template, mut special) = (vec!["$A"], Vec::new());
        for (name, token, wanted) in [("start", &self.start, self.framing[0]), ("end", &self.end, self.framing[1])] {
            let Some(Token { id, text }) = token.as_ref().filter(|_| wanted) else { continue };
            template.insert(if name == "start" { 0 } else { template.len() }, name);
            special.push(SpecialToken::new(name.into(), vec![*id], vec![text.clone()])?);
        }
        Ok(TemplateProcessing::builder().try_single(template)?.special_tokens(special).build()?)
    }
}

impl Kind {
    fn read(keys: &Config) -> Result<Kind> {
        match keys.get::<String>("model")?.as_str() {
            "gpt2" => keys.require("add_space_prefix", false).and_then(|()| Words::read(keys)).map(Kind::Bytes),
            "llama" => {
                keys.require("pre", "default")?;
                let spaced = keys.or("add_space_prefix", true)?;
                let scheme = keys.optional("metaspace.prepend_scheme")?.filter(|_| spaced);
                Ok(scheme.map_or(Kind::Pieces { spaced }, Kind::Metaspace))
            }
            _ => Err(keys.unsupported("model", "gpt2 (byte-level BPE) or llama (SentencePiece)")),
        }
    }
}

/// The chat template, or if there are several, each with its name.
fn templates(metadata: &Config) -> Result<Value> {
    const KEY: &str = "tokenizer.chat_template";
    let (usual, others) = (metadata.optional::<String>(KEY)?, metadata.under(KEY));
    if others.keys().next().is_none() {
        return Ok(usual.into());
    }
    let named = |name: &str, template: String| json!({ "name": name, "template": template });
    let others = others.keys().map(|name| Ok(named(name, others.get(name)?)));
    usual.map(|template| Ok(named("default", template))).into_iter().chain(others).collect()
}

/// The number of each token. Those that only pad the table are left out, and so have no text.
fn numbered(container: &Container, tokens: &[String], types: &[i32]) -> Result<Vocab> {
    check_length(container, TYPES, types.len(), tokens.len())?;
    let mut numbers = Vocab::with_capacity(tokens.len());
    for ((id, text), _) in (0..).zip(tokens).zip(types).filter(|&(_, &kind)| kind != UNUSED) {
        if text.len() > MAX_TOKEN {
            let cause = format_args!("has a token of {} bytes, and the limit is {MAX_TOKEN}", text.len());
            return Err(container.metadata().invalid(TOKENS, cause));
        } else if numbers.insert(text.clone(), id).is_some() {
            return Err(container.metadata().invalid(TOKENS, format_args!("has {text:?} twice")));
        }
    }
    Ok(numbers)
}

fn listed_merges(container: &Container, numbers: &Vocab) -> Result<Merges> {
    let pair = |merge: String| match merge.split_once(' ') {
        // The library panics if a pair is longer than every token.
        Some((left, right)) if numbers.contains_key(&[left, right].concat()) => Ok((left.into(), right.into())),
        _ => Err(container.metadata().invalid(MERGES, format_args!("has {merge:?}, which makes no token"))),
    };
    container.list(MERGES)?.unwrap_or_default().into_iter().map(pair).collect()
}

/// SentencePiece joins whichever neighbours make the token of the highest score, so each way to cut a token is a merge.
fn implied_merges(container: &Container, tokens: &[String], types: &[i32], numbers: &Vocab) -> Result<Merges> {
    let scores: Vec<f32> = required_list(container, SCORES)?;
    check_length(container, SCORES, scores.len(), tokens.len())?;
    let mut ranked = Vec::from_iter((0..tokens.len()).filter(|&id| types[id] == NORMAL));
    ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let cuts =
        ranked.iter().flat_map(|&id| tokens[id].char_indices().skip(1).map(move |(at, _)| tokens[id].split_at(at)));
    let merges = cuts.filter(|&(left, right)| numbers.contains_key(left) && numbers.contains_key(right));
    Ok(merges.map(|(left, right)| (left.into(), right.into())).collect())
}

fn required_list<T: serde::de::DeserializeOwned>(container: &Container, key: &str) -> Result<Vec<T>> {
    container.list(key)?.ok_or_else(|| container.metadata().invalid(key, "is missing"))
}

fn check_length(container: &Container, key: &str, length: usize, tokens: usize) -> Result<()> {
    let unequal = || container.metadata().invalid(key, format_args!("has {length} items, for {tokens} tokens"));
    (length == tokens).then_some(()).ok_or_else(unequal)
}
