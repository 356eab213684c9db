//! Times a kernel's candidates against each other.

use std::hint::black_box;
use std::time::{Duration, Instant};

use einloom_core::{Array, ArrayType, DType};
use einloom_schedule::Offer;

use crate::executor::Executor;
use crate::{Backend, RuntimeError};

/// How long a kernel's candidates run, together, once each has run [`MIN_ROUNDS`] times.
const BUDGET: Duration = Duration::from_millis(60);
const MIN_ROUNDS: usize = 5;
/// A candidate must be this many times as fast as the heuristic's to replace it: less is within the noise.
const MIN_SPEEDUP: f64 = 1.03;

/// A [`race`] of the schedules on offer, on arrays of zeros.
pub(super) fn race_schedules(
    offer: &mut Offer<'_>,
    backend: &dyn Backend,
    threads: usize,
) -> Result<(usize, f64), RuntimeError> {
    let positions = 0..offer.count();
    let compile = |position| Executor::new(offer.trial(position), backend);
    let executors = positions.map(compile).collect::<Result<Vec<_>, _>>()?;
    // Zero is a value of every dtype, and an index into any array.
    let zeros = |bytes| Array::zeros(ArrayType::new(DType::U8, [bytes]));
    let mut operands: Vec<Array> = offer.operand_bytes().into_iter().map(zeros).collect();
    for operand in &mut operands {
        // Pages that were never written are all the same page, which would always be in cache.
        black_box(operand.bytes_mut()?).fill(0);
    }
    race(executors.len(), |position| executors[position].run(&mut operands, &[], threads, &[]).map(drop))
}

/// The position of the candidate that runs fastest, and how many times as fast as the heuristic's it is.
pub fn race<E>(candidates: usize, mut run: impl FnMut(usize) -> Result<(), E>) -> Result<(usize, f64), E> {
    // Taking turns spreads the machine's drift over all the candidates.
    let (start, mut times) = (Instant::now(), vec![Vec::new(); candidates]);
    while times[0].len() < MIN_ROUNDS || start.elapsed() < BUDGET {
        for (position, times) in times.iter_mut().enumerate() {
            let start = Instant::now();
            run(position)?;
            times.push(start.elapsed());
        }
    }
    Ok(verdict(times))
}

/// Judges each candidate by its lower quartile: noise only adds time, but one lucky run should not decide.
fn verdict(times: Vec<Vec<Duration>>) -> (usize, f64) {
    let quartile = |mut times: Vec<Duration>| {
        times.sort_unstable();
        times[times.len() / 4]
    };
    let times: Vec<Duration> = times.into_iter().map(quartile).collect();
    let best = (0..times.len()).min_by_key(|&position| times[position]).expect("the heuristic's is a candidate");
    let speedup = times[0].div_duration_f64(times[best]);
    if speedup >= MIN_SPEEDUP { (best, speedup) } else { (0, 1.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_and_steady_lead_beats_the_heuristic() {
        let judge = |runs: &[[u64; 5]]| verdict(runs.iter().map(|run| run.map(Duration::from_secs).to_vec()).collect());
        assert_eq!(judge(&[[100; 5], [99; 5]]), (0, 1.0));
        assert_eq!(judge(&[[100; 5], [1, 200, 200, 200, 200]]), (0, 1.0));
        assert_eq!(judge(&[[100; 5], [80; 5], [900, 50, 900, 50, 50]]), (2, 2.0));
    }
}
