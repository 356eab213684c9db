//! Cuts what is written for one window at its timestamps.

use std::ops::Range;

use crate::generation::Timestamps;

/// A piece of a transcript.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// When it is spoken, in seconds from the recording's start.
    pub seconds: Range<f64>,
    /// It starts with a space, where its language writes those between words.
    pub text: String,
    /// Those of the text, and the timestamps around it.
    pub tokens: Vec<u32>,
}

/// Some tokens, and the steps of the window in which they are spoken. Without an end, they run to the window's.
#[derive(Debug, PartialEq)]
pub struct Piece<'a> {
    pub tokens: &'a [u32],
    pub start: usize,
    pub end: Option<usize>,
}

/// The pieces of `tokens`. If the window's end has cut off a last one, that is left out, and the second result is the step
/// from which to listen again.
pub fn cut(tokens: &[u32], timestamps: Timestamps) -> (Vec<Piece<'_>>, Option<usize>) {
    let step = |token: &u32| timestamps.step(*token);
    let mut pieces = Vec::from_iter(tokens.chunk_by(|a, b| step(a).and(step(b)).is_none()).map(|tokens| Piece {
        tokens,
        start: step(&tokens[0]).unwrap_or(0),
        end: tokens[1..].last().and_then(step),
    }));
    match &pieces[..] {
        [.., Piece { end: Some(end @ 1..), .. }, Piece { end: None, .. }] => {
            let resumption = *end;
            pieces.pop();
            (pieces, Some(resumption))
        }
        _ => (pieces, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(tokens: &[u32]) -> (Vec<(usize, Option<usize>)>, Option<usize>) {
        let (pieces, resumption) = cut(tokens, Timestamps { end: 50, first: 100, latest_start: None });
        (pieces.iter().map(|piece| (piece.start, piece.end)).collect(), resumption)
    }

    #[test]
    fn only_a_piece_that_the_window_has_cut_off_is_heard_again() {
        assert_eq!(spans(&[102, 1, 2, 110, 111, 3, 120]), (vec![(2, Some(10)), (11, Some(20))], None));
        assert_eq!(spans(&[102, 1, 2, 110, 111, 3]), (vec![(2, Some(10))], Some(10)));
        assert_eq!(spans(&[102, 1, 2, 110, 110]), (vec![(2, Some(10))], Some(10)));
        assert_eq!(spans(&[102, 1, 2]), (vec![(2, None)], None));
        assert_eq!(spans(&[1, 2]), (vec![(0, None)], None));
        assert_eq!(spans(&[]), (vec![], None));
    }
}
