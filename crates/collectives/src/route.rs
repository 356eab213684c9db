//! Which bytes a collective sends where.

use std::ops::Range;

use einloom_core::{AllocationError, Array, Storage};
use einloom_graph::{Collective, Pattern};

use crate::transport::Messages;

/// The messages of `rank` in a collective that only moves data. What it would send to itself is copied at once.
pub(crate) fn messages(collective: &Collective, rank: usize, tag: u16, x: &Array) -> Result<Messages, AllocationError> {
    let (members, own) = collective.groups.place_of(rank);
    let (outgoing, len, size) = (x.to_contiguous()?, x.ty().bytes(), members.len());
    let each = |range: &dyn Fn(usize) -> Range<usize>| Vec::from_iter((0..size).map(|peer| (peer, range(peer))));
    let part = |position: usize, len: usize| position * len..(position + 1) * len;
    let (mut sends, mut receives, total) = match &collective.pattern {
        Pattern::AllGather => (each(&|_| 0..len), each(&|peer| part(peer, len)), size * len),
        Pattern::AllToAll => (each(&|peer| part(peer, len / size)), each(&|peer| part(peer, len / size)), len),
        &Pattern::Broadcast(root) => (if own == root { each(&|_| 0..len) } else { vec![] }, vec![(root, 0..len)], len),
        Pattern::Permute(pairs) => (
            pairs.iter().filter(|pair| pair.0 == own).map(|pair| (pair.1, 0..len)).collect(),
            pairs.iter().filter(|pair| pair.1 == own).map(|pair| (pair.0, 0..len)).collect(),
            len,
        ),
        Pattern::Position | Pattern::AllReduce(_) | Pattern::ReduceScatter(_) => unreachable!("this is not a movement"),
    };

    let mut incoming = if receives.is_empty() { Storage::zeros(total) } else { Storage::recycled(total)? };
    let (source, target) = (outgoing.contiguous_bytes()?.expect("the array is contiguous"), incoming.bytes_mut()?);
    let [sent, received] = [&mut sends, &mut receives].map(|list| {
        // Each begins with the rank after it, so that they do not all turn to the same one first.
        list.sort_by_key(|&(peer, _)| (peer + size - 1 - own) % size);
        let to_itself = list.pop_if(|(peer, _)| *peer == own);
        list.iter_mut().for_each(|(peer, _)| *peer = members[*peer]);
        to_itself
    });
    if let (Some((_, from)), Some((_, to))) = (sent, received) {
        target[to].copy_from_slice(&source[from]);
    }
    Ok(Messages { tag, outgoing, sends, incoming, receives })
}
