//! The order in which to multiply several operands, two at a time.
//!
//! A product costs one multiplication for each point of the labels that its two sides still hold.

use super::labels::Labels;

/// Up to this many operands, every order is weighed, which takes about `3^n / 2` steps.
const MAX_OPTIMAL: usize = 8;

/// The pairs to multiply. Operands are numbered from zero, and each product takes the next number.
pub(super) fn plan(operands: &[Labels], result: Labels, extents: &[usize]) -> Vec<[usize; 2]> {
    match operands.len() {
        2 => vec![[0, 1]],
        ..=MAX_OPTIMAL => optimal(operands, result, extents),
        _ => {
            let plans = [Greed::Shrinking, Greed::Cheapest].map(|greed| greedy(operands, result, extents, greed));
            plans.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are two plans").1
        }
    }
}

/// The cheapest way to multiply a subset of the operands, which is a mask of bits.
#[derive(Clone, Copy, Default)]
struct Best {
    cost: f64,
    /// The subset that is its last product's left side.
    left: usize,
}

fn optimal(operands: &[Labels], result: Labels, extents: &[usize]) -> Vec<[usize; 2]> {
    let all = (1_usize << operands.len()) - 1;
    let mut held = vec![Labels::default(); all + 1];
    for subset in 1..=all {
        held[subset] = held[subset & (subset - 1)] | operands[subset.trailing_zeros() as usize];
    }
    let remaining = |subset: usize| held[subset] & (held[all ^ subset] | result);

    let mut best = vec![Best::default(); all + 1];
    for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
        // Keeping the first operand on the left meets each split once.
        let others = subset & (subset - 1);
        let rights = std::iter::successors(Some(others), |right| Some((right - 1) & others).filter(|&next| next != 0));
        let split = |right: usize| {
            let left = subset ^ right;
            let cost = best[left].cost + best[right].cost + (remaining(left) | remaining(right)).size(extents);
            Best { cost, left }
        };
        best[subset] = rights.map(split).min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("two operands can be split");
    }

    /// Appends the products that make `subset`, and gives its number.
    fn unroll(subset: usize, best: &[Best], operands: usize, pairs: &mut Vec<[usize; 2]>) -> usize {
        if subset.is_power_of_two() {
            return subset.trailing_zeros() as usize;
        }
        let left = best[subset].left;
        let pair = [left, subset ^ left].map(|side| unroll(side, best, operands, pairs));
        pairs.push(pair);
        operands + pairs.len() - 1
    }
    let mut pairs = Vec::new();
    unroll(all, &best, operands.len(), &mut pairs);
    pairs
}

/// Which pair a greedy search multiplies next.
#[derive(Clone, Copy)]
enum Greed {
    /// The one that saves the most elements, which suits networks.
    Shrinking,
    /// The one that takes the fewest multiplications, which suits chains.
    Cheapest,
}

/// An order that leaves outer products to the end, after its cost.
fn greedy(operands: &[Labels], result: Labels, extents: &[usize], greed: Greed) -> (f64, Vec<[usize; 2]>) {
    let mut live = Vec::from_iter(operands.iter().copied().enumerate());
    let (mut cost, mut pairs) = (0.0, Vec::new());
    while live.len() > 1 {
        // The labels that at least one, two and three of the factors and the result hold.
        let [mut once, mut twice, mut thrice] = [result, Labels::default(), Labels::default()];
        for &(_, labels) in &live {
            [once, twice, thrice] = [once | labels, twice | (once & labels), thrice | (twice & labels)];
        }
        let product = |a: Labels, b: Labels| (((a | b) - (a & b)) & twice) | (a & b & thrice);
        let sizes = Vec::from_iter(live.iter().map(|(_, labels)| labels.size(extents)));
        let candidates = (0..live.len()).flat_map(|right| (0..right).map(move |left| (left, right)));
        let weighed = candidates.map(|(left, right)| {
            let (a, b) = (live[left].1, live[right].1);
            let weight = match greed {
                Greed::Shrinking => product(a, b).size(extents) - sizes[left] - sizes[right],
                Greed::Cheapest => ((a | b) & twice).size(extents),
            };
            ((a & b).is_empty(), weight, left, right)
        });
        let (.., left, right) = weighed.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).expect("two are left");
        let (right, left) = (live.remove(right), live.remove(left));
        live.push((operands.len() + pairs.len(), product(left.1, right.1)));
        pairs.push([left.0, right.0]);
        cost += ((left.1 | right.1) & twice).size(extents);
    }
    (cost, pairs)
}
