//! The bytes of single tokens, which need not be whole characters.

use tokenizers::{Decoder, DecoderWrapper};

use super::Tokenizer;

impl Tokenizer {
    /// The bytes that a token adds in the middle of a text. A special token gives its name, and an unknown one nothing.
    pub fn bytes(&self, token: u32) -> Vec<u8> {
        let piece = self.inner.id_to_token(token).unwrap_or_default();
        let is_added = self.inner.get_added_vocabulary().get_added_tokens_decoder().contains_key(&token);
        let decoded = self.inner.get_decoder().filter(|_| !is_added).and_then(|decoder| decode(decoder, &piece));
        decoded.unwrap_or(piece.into_bytes())
    }
}

fn decode(decoder: &DecoderWrapper, piece: &str) -> Option<Vec<u8>> {
    let steps = match decoder {
        DecoderWrapper::Sequence(sequence) => sequence.get_decoders(),
        one => std::slice::from_ref(one),
    };
    let raw = steps.iter().find_map(|step| match step {
        DecoderWrapper::ByteLevel(_) => piece.chars().map(byte_shown_as).collect(),
        DecoderWrapper::ByteFallback(_) => {
            let digits = piece.strip_prefix("<0x")?.strip_suffix('>')?;
            Some(vec![u8::from_str_radix(digits, 16).ok()?])
        }
        _ => None,
    });
    // A first word would lose its space.
    raw.or_else(|| Some(decoder.decode(vec!["a".into(), piece.into()]).ok()?.strip_prefix('a')?.into()))
}

/// Byte-level vocabularies write a printable byte as itself, and the others in turn as the letters from U+0100 on.
fn byte_shown_as(letter: char) -> Option<u8> {
    let mut unprintable = (0..=b' ').chain(0x7F..=0xA0).chain([0xAD]);
    u8::try_from(letter).ok().or_else(|| unprintable.nth(letter as usize - 0x100))
}
