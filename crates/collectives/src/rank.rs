//! One rank's part in a job: its transfers, and the proof that the others are doing the same.
//!
//! Whatever a rank does with the others, leaving included, it first *claims* in words. The hashes of all claims go
//! through one small reduction, which matches whatever they are, while the data is already on its way. So all ranks find
//! a disagreement at the same point, and can say what it is.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use einloom_core::{Array, ArrayType, DType, Storage};
use einloom_graph::ranks::{Member, Ticket};
use einloom_graph::{Binary, Collective, EvalError, Groups, Pattern};
use rustc_hash::FxBuildHasher;

use crate::transport::{Messages, Transfer, Transport};
use crate::{route, verdict};

/// A rank that has waited this long is waiting for more than a step, and leaves its core to others between polls.
const SPIN: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(100);
/// The tag of the claims' words. Data has any other.
const WORDS_TAG: u16 = 0;
/// How much of a claim is shown to the others.
const WORDS_BYTES: usize = 2048;

pub(crate) struct Rank {
    transport: Box<dyn Transport>,
    /// The number of the latest claim, which is also that of the transfer that goes with it.
    issued: Ticket,
    /// The latest claims, oldest first, with the reductions that will tell whether all made them.
    unconfirmed: VecDeque<(Arc<str>, Box<dyn Transfer>)>,
    in_flight: Vec<(Ticket, Box<dyn Transfer>)>,
    /// Why the job cannot go on.
    broken: Option<String>,
}

impl Member for Rank {
    fn place(&self) -> (usize, usize) {
        (self.transport.rank(), self.transport.ranks())
    }

    fn start(&mut self, collective: &Collective, claim: &Arc<str>, x: &Array) -> Result<Ticket, EvalError> {
        let rank = self.transport.rank();
        // Whatever can fail comes before the claim, which is a promise.
        let transfer = match collective.pattern {
            Pattern::AllReduce(fold) => {
                let (operand, mut result) = (x.to_contiguous()?, Storage::recycled(x.ty().bytes())?);
                operand.contiguous_bytes()?;
                result.bytes_mut()?;
                // The transport's own collectives have no tag to keep them from matching another kind.
                self.agree(claim)?;
                self.transport.reduce(fold, operand, result)
            }
            Pattern::Broadcast(root) if collective.groups.is_whole() => {
                let mut bytes = Storage::recycled(x.ty().bytes())?;
                if rank == root {
                    let x = x.to_contiguous()?;
                    bytes.bytes_mut()?.copy_from_slice(x.contiguous_bytes()?.expect("the array is contiguous"));
                }
                self.agree(claim)?;
                self.transport.broadcast(root, bytes)
            }
            _ => {
                let tag = WORDS_TAG + 1 + (hash(claim).unsigned_abs() % u64::from(Messages::MAX_TAG)) as u16;
                let messages = route::messages(collective, rank, tag, x)?;
                self.claim(claim)?;
                self.transport.exchange(messages)
            }
        };
        self.in_flight.push((self.issued, transfer));
        Ok(self.issued)
    }

    fn finish(&mut self, ticket: Ticket) -> Result<Storage, EvalError> {
        self.confirm(ticket)?;
        let at = self.in_flight.iter().position(|flying| flying.0 == ticket).expect("a transfer is finished once");
        wait(self.in_flight.remove(at).1)
    }

    fn agree(&mut self, claim: &Arc<str>) -> Result<(), EvalError> {
        self.claim(claim)?;
        self.confirm(self.issued)
    }

    fn poll(&mut self) {
        // One poll moves all that is in flight.
        self.in_flight.iter_mut().all(|(_, transfer)| transfer.poll());
    }
}

impl Rank {
    pub fn new(transport: Box<dyn Transport>) -> Rank {
        Rank { transport, issued: 0, unconfirmed: VecDeque::new(), in_flight: Vec::new(), broken: None }
    }

    fn claim(&mut self, claim: &Arc<str>) -> Result<(), EvalError> {
        self.require_whole()?;
        // The greatest complement is that of the least hash.
        let hashes = Array::from_slice([2], &[hash(claim), !hash(claim)])?;
        let result = Storage::recycled(hashes.ty().bytes())?;
        self.unconfirmed.push_back((claim.clone(), self.transport.reduce(Binary::Max, hashes, result)));
        self.issued = self.issued.wrapping_add(1);
        Ok(())
    }

    /// Waits until all have made the claims up to this one.
    fn confirm(&mut self, ticket: Ticket) -> Result<(), EvalError> {
        self.require_whole()?;
        while self.unconfirmed.len() > self.issued.wrapping_sub(ticket) as usize {
            let (claim, reduction) = self.unconfirmed.pop_front().expect("there are more than none");
            let extremes = wait(reduction)?;
            let [greatest, complement] = bytemuck::pod_read_unaligned::<[i64; 2]>(extremes.bytes()?);
            if greatest != !complement {
                self.broken = Some(verdict::of(&self.claims(&claim)?));
                self.require_whole()?;
            }
        }
        Ok(())
    }

    /// What each rank claimed in place of this one's `claim`.
    fn claims(&mut self, claim: &str) -> Result<Vec<String>, EvalError> {
        let mut words = claim.as_bytes()[..claim.floor_char_boundary(WORDS_BYTES)].to_vec();
        words.resize(WORDS_BYTES, 0);
        let words = Array::from_bytes(ArrayType::new(DType::U8, [WORDS_BYTES]), &words)?;
        let gather = Collective { pattern: Pattern::AllGather, groups: Groups::whole(self.transport.ranks()) };
        let messages = route::messages(&gather, self.transport.rank(), WORDS_TAG, &words)?;
        let all = wait(self.transport.exchange(messages))?;
        let text = |words| String::from_utf8_lossy(words).trim_end_matches('\0').to_owned();
        Ok(all.bytes()?.chunks(WORDS_BYTES).map(text).collect())
    }

    fn require_whole(&self) -> Result<(), EvalError> {
        self.broken.clone().map_or(Ok(()), |cause| Err(EvalError::Ranks(cause)))
    }
}

/// The same in every process.
fn hash(claim: &str) -> i64 {
    FxBuildHasher.hash_one(claim) as i64
}

fn wait(mut transfer: Box<dyn Transfer>) -> Result<Storage, EvalError> {
    let mut start = None;
    while !transfer.poll() {
        if start.get_or_insert_with(Instant::now).elapsed() < SPIN { thread::yield_now() } else { thread::sleep(NAP) }
    }
    Ok(transfer.into_bytes()?)
}
