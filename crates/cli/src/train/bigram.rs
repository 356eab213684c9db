//! The baseline for a language model: each token's probability, given only the one before it.

use std::collections::HashMap;

use anyhow::Result;
use einloom::data::Subset;

use super::data::Examples;

/// The mean cross-entropy on `test` of a bigram model of `parts`.
///
/// It has Witten and Bell's smoothing: the more kinds of token have followed one, the more it expects a new kind, in
/// proportion to that kind's own frequency.
pub fn loss<'a>(parts: impl IntoIterator<Item = &'a Subset>, test: &Subset, vocabulary: usize) -> Result<f64> {
    let mut counts = HashMap::<(usize, usize), f64>::new();
    for piece in parts.into_iter().flat_map(Subset::pieces) {
        pairs(piece?)?.for_each(|pair| *counts.entry(pair).or_default() += 1.0);
    }
    // Each token counts once more than it occurs, so that none is impossible.
    let (mut followers, mut kinds, mut occurrences) =
        (vec![0.0; vocabulary], vec![0.0; vocabulary], vec![1.0; vocabulary]);
    for (&(first, second), count) in &counts {
        followers[first] += count;
        kinds[first] += 1.0;
        occurrences[second] += count;
    }
    let total: f64 = occurrences.iter().sum();
    let surprise = |(first, second): (usize, usize)| {
        let (seen, novelty) = (counts.get(&(first, second)).unwrap_or(&0.0), f64::max(kinds[first], 1.0));
        -((seen + novelty * occurrences[second] / total) / (followers[first] + novelty)).ln()
    };
    let (mut sum, mut tested) = (0.0, 0.0);
    for piece in test.pieces() {
        for pair in pairs(piece?)? {
            sum += surprise(pair);
            tested += 1.0;
        }
    }
    Ok(sum / tested)
}

fn pairs((inputs, targets): Examples) -> Result<impl Iterator<Item = (usize, usize)>> {
    let pairs = inputs.to_vec::<i32>()?.into_iter().zip(targets.to_vec::<i32>()?);
    Ok(pairs.map(|(first, second)| (first as usize, second as usize)))
}

#[cfg(test)]
mod tests {
    use einloom::Tensor;
    use einloom::data::Subset;

    #[test]
    fn an_unseen_pair_gets_a_share_of_its_second_tokens_frequency() {
        let train = Subset::new(&(Tensor::from([0, 1, 0]), Tensor::from([1, 0, 1]))).unwrap();
        let test = Subset::new(&(Tensor::from([0, 0, 2]), Tensor::from([1, 2, 0]))).unwrap();
        // Alone, the three tokens have 2/6, 3/6 and 1/6.
        let probabilities = [(2.0 + 3.0 / 6.0) / 3.0, (1.0 / 6.0) / 3.0, 2.0 / 6.0];
        let expected = -probabilities.map(f64::ln).iter().sum::<f64>() / 3.0;
        assert!((super::loss([&train], &test, 3).unwrap() - expected).abs() < 1e-12);
    }
}
