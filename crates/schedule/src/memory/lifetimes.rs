//! When each buffer of a tree is needed.

use einloom_loops::{ArrayId, Effects, Tree};

use super::arena::Lifetime;

/// The lifetimes of buffers of these sizes, where `buffer` gives the position of an array's. One that nothing touches
/// takes no room.
pub(crate) fn lifetimes<Leaf: Effects>(
    trees: &[Tree<Leaf>],
    sizes: impl Iterator<Item = usize>,
    buffer: impl Fn(ArrayId) -> usize,
) -> Vec<Lifetime> {
    let lifetimes = sizes.map(|bytes| Lifetime { first: usize::MAX, last: 0, bytes }).collect();
    let mut walk = Walk { buffer: &buffer, lifetimes, touched: Vec::new(), now: 0 };
    walk.sequence(trees);
    walk.lifetimes.iter_mut().filter(|lifetime| lifetime.first == usize::MAX).for_each(|unused| unused.bytes = 0);
    walk.lifetimes
}

struct Walk<'a> {
    buffer: &'a dyn Fn(ArrayId) -> usize,
    lifetimes: Vec<Lifetime>,
    /// The buffers that have been touched, once for each time.
    touched: Vec<usize>,
    now: usize,
}

impl Walk<'_> {
    fn sequence<Leaf: Effects>(&mut self, trees: &[Tree<Leaf>]) {
        for tree in trees {
            let (start, touched_before) = (self.now, self.touched.len());
            for buffer in tree.own_arrays().into_iter().map(self.buffer) {
                let lifetime = &mut self.lifetimes[buffer];
                (lifetime.first, lifetime.last) = (lifetime.first.min(start), start);
                self.touched.push(buffer);
            }
            self.now += 1;
            tree.sequences().into_iter().for_each(|sequence| self.sequence(sequence));

            // What a loop finds there at its start, the next turn needs too.
            if let Tree::Loop { .. } = tree {
                for &buffer in &self.touched[touched_before..] {
                    if self.lifetimes[buffer].first <= start {
                        self.lifetimes[buffer].last = self.now - 1;
                    }
                }
            }
        }
    }
}
