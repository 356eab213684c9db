//! Keeps a text that spells a special token from becoming that token, wherever a template puts it.
//!
//! A mark goes inside each such spelling, and comes out again once the real special tokens have been found.

use tokenizers::{Model, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer};

use super::{Tokenizer, unencodable};
use crate::Result;

/// One of the code points that Unicode keeps for a program's own use.
const MARK: char = '\u{FDD0}';

impl Tokenizer {
    /// `text`, with a mark inside each special token that it spells.
    pub(crate) fn mark_literal(&self, text: &str) -> String {
        let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
        let is_special = |token: &tokenizers::Token| added.get(&token.id).is_some_and(|it| it.special);
        let (pieces, mut marked, mut copied) = (self.split_at_added(text), String::new(), 0);
        for (_, (start, end), tokens) in pieces.get_splits(OffsetReferential::Original, OffsetType::Byte) {
            // A token may take in the spaces around it.
            let mut letters = text[start..end].char_indices().filter(|(_, letter)| !letter.is_whitespace());
            if let Some((second, _)) = letters.nth(1).filter(|_| tokens.iter().flatten().any(is_special)) {
                marked.push_str(&text[copied..start + second]);
                marked.push(MARK);
                copied = start + second;
            }
        }
        marked.push_str(&text[copied..]);
        // One spelling may have hidden another that overlaps it.
        if marked.len() > text.len() { self.mark_literal(&marked) } else { marked }
    }

    /// As [`encode_bare`](Self::encode_bare), for a text with parts from [`mark_literal`](Self::mark_literal).
    pub(crate) fn encode_marked(&self, text: &str) -> Result<Vec<u32>> {
        if !text.contains(MARK) {
            return self.encode_bare(text);
        }
        let mut pieces = self.split_at_added(text);
        let unmarked = pieces.normalize(|piece| {
            piece.filter(|letter| letter != MARK);
            Ok(())
        });
        let encoding = unmarked
            .and_then(|()| self.inner.get_pre_tokenizer().map_or(Ok(()), |it| it.pre_tokenize(&mut pieces)))
            .and_then(|()| pieces.tokenize(|piece| self.inner.get_model().tokenize(piece.get())))
            .and_then(|()| pieces.into_encoding(None, 0, OffsetType::None));
        Ok(encoding.map_err(unencodable)?.get_ids().to_vec())
    }

    fn split_at_added(&self, text: &str) -> PreTokenizedString {
        self.inner.get_added_vocabulary().extract_and_normalize(self.inner.get_normalizer(), text)
    }
}
