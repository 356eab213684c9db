//! The form of a timed transcript: each piece of text stands between two timestamps, and time never runs backwards.

use super::rules::BANNED;

/// The last tokens of Whisper's vocabulary are the times within a window, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timestamps {
    /// The token that ends a transcript. Those before it are text.
    pub end: u32,
    /// The token for the window's start. The one before it asks for a transcript without timestamps.
    pub first: u32,
    /// How many steps after that a transcript starts at the latest.
    pub latest_start: Option<u32>,
}

impl Timestamps {
    /// The step within the window that a token stands for, if it is a timestamp.
    pub fn step(self, token: u32) -> Option<usize> {
        token.checked_sub(self.first).map(|step| step as usize)
    }

    /// Bans what cannot follow the `written` tokens.
    pub(super) fn apply(self, scores: &mut [f32], written: &[u32]) {
        let (others, times) = scores.split_at_mut(self.first as usize);
        others[self.first as usize - 1] = BANNED;
        let is_time = |back: usize| written.iter().nth_back(back).is_none_or(|&token| token >= self.first);
        let latest = written.iter().rev().find_map(|&token| self.step(token));
        match (latest, is_time(0), is_time(1)) {
            (None, ..) => {
                others.fill(BANNED);
                self.latest_start.iter().for_each(|&last| times.iter_mut().skip(last as usize + 1).for_each(ban));
            }
            // A piece has just opened.
            (Some(_), true, true) => times.fill(BANNED),
            // It has just closed, and the next may open at the same time.
            (Some(latest), true, false) => {
                others[..self.end as usize].fill(BANNED);
                times[..latest].fill(BANNED);
            }
            (Some(latest), false, _) => times[..=latest].fill(BANNED),
        }
        // The timestamps share one meaning, so together they compete with each other token.
        let peak = others.iter().copied().fold(BANNED, f32::max);
        if times.iter().map(|score| (score - peak).exp()).sum::<f32>() > 1.0 {
            others.fill(BANNED);
        }
    }
}

fn ban(score: &mut f32) {
    *score = BANNED;
}
