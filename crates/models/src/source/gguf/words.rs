//! The ways of cutting text into words before its bytes are merged. A GGUF file only names its way.

use tokenizers::SplitDelimiterBehavior::Isolated;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};

use crate::Result;
use crate::source::Config;

// The patterns are those of each model's `tokenizer.json`.
const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}",
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

const PLAIN: Words = Words { names: &[], patterns: &[GPT2], keeps_whole: false, adds_start: false, composes: false };
static KNOWN: [Words; 6] = [
    Words { names: &["gpt-2"], ..PLAIN },
    Words { names: &["smollm", "starcoder", "refact"], patterns: &[r"\p{N}", GPT2], ..PLAIN },
    Words {
        names: &["llama-bpe", "llama3", "llama-v3"],
        patterns: &[LLAMA3],
        keeps_whole: true,
        adds_start: true,
        ..PLAIN
    },
    Words { names: &["dbrx", "smaug-bpe"], patterns: &[LLAMA3], ..PLAIN },
    Words { names: &["qwen2", "deepseek-r1-qwen"], patterns: &[QWEN2], composes: true, ..PLAIN },
    Words { names: &["tekken"], patterns: &[TEKKEN], keeps_whole: true, adds_start: true, ..PLAIN },
];

#[derive(Debug)]
pub struct Words {
    names: &'static [&'static str],
    /// Each cuts the pieces that those before it leave.
    patterns: &'static [&'static str],
    /// Whether a word that is a token is taken whole, even if no merges lead to it.
    pub keeps_whole: bool,
    /// Whether a text gets the start token, unless the file says.
    pub adds_start: bool,
    /// Whether text is put in Unicode's composed form, unless the file says.
    pub composes: bool,
}

impl Words {
    pub fn read(keys: &Config) -> Result<&'static Words> {
        let name: String = keys.get("pre")?;
        KNOWN.iter().find(|words| words.names.contains(&name.as_str())).ok_or_else(|| {
            let names = Vec::from_iter(KNOWN.iter().flat_map(|words| words.names).copied());
            keys.unsupported("pre", format_args!("one of {}", names.join(", ")))
        })
    }

    pub fn pre_tokenizer(&self) -> tokenizers::Result<Sequence> {
        let cut = |&pattern: &&str| Ok(Split::new(SplitPattern::Regex(pattern.into()), Isolated, false)?.into());
        let bytes = ByteLevel::default().add_prefix_space(false).use_regex(false);
        self.patterns.iter().map(cut).chain([Ok(bytes.into())]).collect::<tokenizers::Result<_>>().map(Sequence::new)
    }
}
