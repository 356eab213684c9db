//! The classes of tokenizer in `transformers`, each of which lays its own settings over `tokenizer.json`.

use tokenizers::decoders::byte_fallback::ByteFallback;
use tokenizers::decoders::fuse::Fuse;
use tokenizers::decoders::sequence::Sequence;
use tokenizers::decoders::strip::Strip;
use tokenizers::normalizers::{BertNormalizer, Replace};
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::{ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use crate::Result;
use crate::source::Config;

/// How SentencePiece writes a space.
pub const SPACE: char = '▁';

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Bert,
    /// As that, with the frame of RoBERTa.
    Mpnet,
    Gpt2,
    Roberta,
    Qwen2,
    Llama,
    Gemma,
    /// It takes `tokenizer.json` as it is.
    Plain,
    /// There is no telling which settings it reads.
    Unknown,
}

impl Class {
    /// The class that the tokenizer's `settings` name, or the `model`'s, or else that of the model's family.
    pub fn read(settings: &Config, model: &Config) -> Result<Class> {
        const KEY: &str = "tokenizer_class";
        let named: Option<String> = settings.optional(KEY)?.or(model.optional(KEY)?);
        // Llamas have vocabularies of several sorts, so their family has no class of its own.
        let family = model.optional::<String>("model_type")?.filter(|family| family != "llama");
        let name = named.or(family).unwrap_or_default().to_lowercase();
        Ok(match name.trim_end_matches("fast").trim_end_matches("tokenizer") {
            "bert" | "distilbert" | "electra" => Class::Bert,
            "mpnet" => Class::Mpnet,
            "gpt2" | "whisper" => Class::Gpt2,
            "roberta" | "bart" => Class::Roberta,
            "qwen2" | "qwen3" => Class::Qwen2,
            "llama" => Class::Llama,
            "gemma" | "gemma2" => Class::Gemma,
            "" | "pretrained" | "tokenizersbackend" | "xlmroberta" | "xlm-roberta" | "modernbert" | "t5" | "clip" => {
                Class::Plain
            }
            _ => Class::Unknown,
        })
    }

    /// The special tokens that it has unless the model's files say otherwise.
    pub fn tokens(self) -> &'static [(&'static str, &'static str)] {
        const END: &str = "<|endoftext|>";
        match self {
            Class::Bert => {
                &[("unk", "[UNK]"), ("sep", "[SEP]"), ("pad", "[PAD]"), ("cls", "[CLS]"), ("mask", "[MASK]")]
            }
            Class::Mpnet => &[("unk", "[UNK]"), ("sep", "</s>"), ("pad", "<pad>"), ("cls", "<s>"), ("mask", "<mask>")],
            Class::Roberta => {
                &[("unk", "<unk>"), ("sep", "</s>"), ("pad", "<pad>"), ("cls", "<s>"), ("mask", "<mask>")]
            }
            Class::Gpt2 => &[("unk", END), ("bos", END), ("eos", END)],
            Class::Qwen2 => &[("unk", END), ("eos", END), ("pad", END)],
            Class::Llama => &[("unk", "<unk>"), ("bos", "<s>"), ("eos", "</s>")],
            Class::Gemma => {
                &[("unk", "<unk>"), ("bos", "<bos>"), ("eos", "<eos>"), ("pad", "<pad>"), ("mask", "<mask>")]
            }
            Class::Plain | Class::Unknown => &[],
        }
    }

    /// Makes `tokenizer` cut text as the `settings` of this class say. A vocabulary of another sort than the class was
    /// made for keeps the steps of its own file.
    pub fn configure(self, tokenizer: &mut Tokenizer, settings: &Config) -> Result<()> {
        let prefix_space = settings.optional("add_prefix_space")?;
        let unfit = |cause| settings.invalid("tokenizer_class", format_args!("does not fit tokenizer.json: {cause}"));
        match (self, tokenizer.get_model()) {
            (Class::Bert | Class::Mpnet, ModelWrapper::WordPiece(_)) => {
                let (chinese, lowercase) =
                    (settings.or("tokenize_chinese_chars", true)?, settings.or("do_lower_case", true)?);
                let normalizer = BertNormalizer::new(true, chinese, settings.optional("strip_accents")?, lowercase);
                tokenizer.with_normalizer(Some(normalizer)).map_err(unfit)?.with_pre_tokenizer(Some(BertPreTokenizer));
            }
            (Class::Llama, ModelWrapper::BPE(model)) if model.byte_fallback => {
                let scheme = match (prefix_space.unwrap_or(true), settings.or("legacy", false)?) {
                    (false, _) => PrependScheme::Never,
                    (true, false) => PrependScheme::First,
                    (true, true) => PrependScheme::Always,
                };
                mark_spaces(tokenizer, scheme).map_err(unfit)?;
            }
            (Class::Gpt2 | Class::Roberta | Class::Qwen2, _) => {
                set_prefix_space(tokenizer, prefix_space.unwrap_or(false))
            }
            (Class::Unknown, _) => {
                ["do_lower_case", "strip_accents"].iter().try_for_each(|key| settings.require(key, false))?;
                prefix_space.into_iter().for_each(|wanted| set_prefix_space(tokenizer, wanted));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Writes spaces as SentencePiece does, with one more before the pieces of text that `scheme` picks.
pub fn mark_spaces(tokenizer: &mut Tokenizer, scheme: PrependScheme) -> tokenizers::Result<()> {
    let added = Strip::new(' ', usize::from(scheme != PrependScheme::Never), 0);
    let steps = vec![
        Replace::new(SPACE.to_string(), " ")?.into(),
        ByteFallback::new().into(),
        Fuse::new().into(),
        added.into(),
    ];
    tokenizer.with_normalizer(None::<NormalizerWrapper>)?;
    tokenizer.with_pre_tokenizer(Some(Metaspace::new(SPACE, scheme, false))).with_decoder(Some(Sequence::new(steps)));
    Ok(())
}

/// Decides whether a vocabulary of bytes gets a space before a text's first word.
fn set_prefix_space(tokenizer: &mut Tokenizer, wanted: bool) {
    fn set(step: &mut PreTokenizerWrapper, wanted: bool) {
        match step {
            PreTokenizerWrapper::ByteLevel(bytes) => bytes.add_prefix_space = wanted,
            PreTokenizerWrapper::Sequence(steps) => steps.as_mut().iter_mut().for_each(|step| set(step, wanted)),
            _ => {}
        }
    }
    let mut steps = tokenizer.get_pre_tokenizer().cloned();
    steps.iter_mut().for_each(|steps| set(steps, wanted));
    tokenizer.with_pre_tokenizer(steps);
}
