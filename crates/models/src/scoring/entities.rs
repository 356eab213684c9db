//! From a tag for each token to the spans of a text.

use std::ops::Range;

use tokenizers::Encoding;

use crate::Result;
use crate::generation::likeliest;

/// The tag of what belongs to no entity.
const OUTSIDE: &str = "O";

/// A span of a text, such as a name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entity {
    /// Its tag, without `B-` or `I-`.
    pub label: String,
    /// Where it lies in the text, in bytes.
    pub span: Range<usize>,
    /// The mean probability of its words' tags.
    pub score: f32,
}

/// A word has the tag of its first token. It continues the entity before it if that has its label, unless it is a `B-`.
pub fn find(text: &Encoding, logits: &[f32], tags: &[String]) -> Result<Vec<Entity>> {
    // Each has the sum of its scores so far, and how many there are.
    let mut found: Vec<(Entity, u32)> = Vec::new();
    let words = text.get_word_ids();
    for (token, logits) in logits.chunks(tags.len()).enumerate().take(text.len()).filter(|it| words[it.0].is_some()) {
        let ((class, peak), (start, end)) = (likeliest(logits)?, text.get_offsets()[token]);
        let (tag, score) =
            (&tags[class as usize], logits.iter().map(|logit| (logit - peak).exp()).sum::<f32>().recip());
        let label = tag.strip_prefix("B-").or(tag.strip_prefix("I-")).unwrap_or(tag);
        match found.last_mut() {
            Some((last, _)) if words[token - 1] == words[token] => last.span.end = end,
            Some((last, count)) if last.label == label && !tag.starts_with("B-") => {
                (last.span.end, last.score, *count) = (end, last.score + score, *count + 1);
            }
            _ => found.push((Entity { label: label.to_owned(), span: start..end, score }, 1)),
        }
    }
    let inside = found.into_iter().filter(|(entity, _)| entity.label != OUTSIDE);
    Ok(inside.map(|(entity, count)| Entity { score: entity.score / count as f32, ..entity }).collect())
}
