//! A job whose ranks are threads of this process, on which programs for many ranks are tried and tested.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use einloom_core::{AllocationError, Array, ArrayType, Storage};
use einloom_graph::{Binary, scalar};
use rustc_hash::FxHashMap;

use crate::transport::{Messages, Transfer, Transport};

/// The tag of reductions and broadcasts.
const COLLECTIVE_TAG: u16 = Messages::MAX_TAG + 1;

/// A sender, a receiver and a tag.
type Channel = (usize, usize, u16);
/// A channel, and how many messages came before on it.
type Address = (Channel, u64);
type Mail = Arc<Mutex<FxHashMap<Address, Vec<u8>>>>;

/// One of some transports that share their memory.
pub struct InProcess {
    rank: usize,
    ranks: usize,
    mail: Mail,
    counts: FxHashMap<Channel, u64>,
}

impl InProcess {
    /// A transport for each of so many ranks.
    pub fn connect(ranks: usize) -> Vec<InProcess> {
        let mail = Mail::default();
        (0..ranks).map(|rank| InProcess { rank, ranks, mail: mail.clone(), counts: FxHashMap::default() }).collect()
    }

    fn next(&mut self, channel: Channel) -> Address {
        let count = self.counts.entry(channel).or_default();
        (channel, std::mem::replace(count, *count + 1))
    }

    fn send(&mut self, to: usize, tag: u16, bytes: &[u8]) {
        let address = self.next((self.rank, to, tag));
        self.mail.lock().unwrap_or_else(PoisonError::into_inner).insert(address, bytes.to_vec());
    }

    fn receive(&mut self, tag: u16, receives: Vec<(usize, Range<usize>)>, incoming: Storage) -> Awaited {
        let parts = receives.into_iter().map(|(from, range)| (self.next((from, self.rank, tag)), range)).collect();
        Awaited { mail: self.mail.clone(), parts, incoming, fold: None }
    }
}

impl Transport for InProcess {
    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.ranks
    }

    fn exchange(&mut self, Messages { tag, outgoing, sends, incoming, receives }: Messages) -> Box<dyn Transfer> {
        sends.into_iter().for_each(|(to, range)| self.send(to, tag, &bytes(&outgoing)[range]));
        Box::new(self.receive(tag, receives, incoming))
    }

    fn reduce(&mut self, fold: Binary, operand: Array, result: Storage) -> Box<dyn Transfer> {
        // A rank's own copy is counted as it is received, and would be twice if it were sent as the others are.
        let (own, len) = (self.rank, result.len());
        let others = Vec::from_iter((0..self.ranks).filter(|&rank| rank != own));
        others.iter().for_each(|&to| self.send(to, COLLECTIVE_TAG, bytes(&operand)));
        let mut awaited = self.receive(COLLECTIVE_TAG, (0..self.ranks).map(|from| (from, 0..len)).collect(), result);
        self.mail.lock().unwrap_or_else(PoisonError::into_inner).insert(awaited.parts[own].0, bytes(&operand).to_vec());
        awaited.fold = Some((fold, operand.ty().clone()));
        Box::new(awaited)
    }

    fn broadcast(&mut self, root: usize, bytes: Storage) -> Box<dyn Transfer> {
        let mut receives = vec![(root, 0..bytes.len())];
        if self.rank == root {
            let others = (0..self.ranks).filter(|&rank| rank != root);
            others.for_each(|to| self.send(to, COLLECTIVE_TAG, bytes.allocated().unwrap_or_default()));
            receives.clear();
        }
        Box::new(self.receive(COLLECTIVE_TAG, receives, bytes))
    }
}

fn bytes(array: &Array) -> &[u8] {
    array.contiguous_bytes().ok().flatten().expect("what is sent is contiguous and allocated")
}

struct Awaited {
    mail: Mail,
    parts: Vec<(Address, Range<usize>)>,
    incoming: Storage,
    /// What folds each part into those before it, if they are not to lie side by side.
    fold: Option<(Binary, ArrayType)>,
}

impl Transfer for Awaited {
    fn poll(&mut self) -> bool {
        let mail = self.mail.lock().unwrap_or_else(PoisonError::into_inner);
        self.parts.iter().all(|(address, _)| mail.contains_key(address))
    }

    fn into_bytes(mut self: Box<Self>) -> Result<Storage, AllocationError> {
        for (position, (address, range)) in self.parts.into_iter().enumerate() {
            let part = self.mail.lock().unwrap_or_else(PoisonError::into_inner).remove(&address);
            let (part, target) = (part.expect("the transfer is over"), &mut self.incoming.bytes_mut()?[range]);
            let Some((fold, ty)) = self.fold.as_ref().filter(|_| position > 0) else {
                target.copy_from_slice(&part);
                continue;
            };
            for (old, new) in target.chunks_mut(ty.dtype.size()).zip(part.chunks(ty.dtype.size())) {
                let [x, y] = [&*old, new].map(|bytes| einloom_core::Scalar::from_bytes(ty.dtype, bytes));
                scalar::binary(*fold, x, y).write_to(old);
            }
        }
        Ok(self.incoming)
    }
}
