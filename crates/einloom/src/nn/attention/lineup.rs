//! Lines up, for each block of queries or of keys, the blocks of the other side that it meets.
//!
//! All of those are in line, the ones that it meets in front, and a mask cuts off the rest. So shapes are static, and the mask
//! bounds the compiler's loops.

use einloom_graph::Op;

use super::OP;
use super::operands::{Operands, count};
use crate::ops::{merged, trailed};
use crate::{DType, Tensor, Tree, keep, scan};

pub const QUERIES: usize = 0;
pub const KEYS: usize = 1;

/// Whatever is stored of a line has room for all of it, so the lines of one turn have only about so many elements.
const TURN_ELEMENTS: usize = 1 << 23;

pub struct Lineup {
    side: usize,
    sizes: [usize; 2],
    /// Where each block in line starts, as `(..., own blocks, other blocks)`.
    starts: Tensor,
    /// How many of the other side's rows each own block meets, as `(..., own blocks, 1)`.
    met: Tensor,
    /// The own blocks, unless they are all of them.
    own: Option<Tensor>,
}

impl Lineup {
    /// The lines of one `side` of a pattern, whose blocks have these `sizes`.
    pub fn new(pattern: &Tensor, side: usize, sizes: [usize; 2]) -> Lineup {
        let (pattern, size) = (if side == QUERIES { pattern.clone() } else { pattern.t() }, count(sizes[1 - side]));
        Lineup {
            side,
            sizes,
            starts: pattern.argsort_descending(-1) * &size,
            met: pattern.sum(keep(-1)) * size,
            own: None,
        }
    }

    /// The rows of this side that `work` gives, a few blocks at a time. It gets their lines, and the operands as [`arranged`](Self::arranged) for those.
    pub fn in_turns<R: Tree>(&self, operands: &Operands, work: impl Fn(&Lineup, &Operands) -> R) -> R {
        let (blocks, group, features) = (self.starts.size(-2), operands.queries.size(-3), operands.keys.size(-1));
        let for_each_row = if self.side == QUERIES {
            group * self.sizes[QUERIES] + features
        } else {
            group * (self.sizes[KEYS] + features)
        };
        let for_each_block = self.starts.numel() / blocks * self.sizes[1 - self.side] * for_each_row;
        // A power of two divides the usual lengths.
        let each = (TURN_ELEMENTS / for_each_block.max(1)).next_power_of_two();
        let results = if each >= blocks {
            work(self, &self.operands(operands))
        } else {
            let own = Tensor::arange(blocks.next_multiple_of(each), DType::I32).reshape([blocks.div_ceil(each), each]);
            let turn = |(): &(), own: &Tensor| {
                let [starts, met] = [&self.starts, &self.met].map(|x| x.take(&own.clamped(), -2));
                let lineup = Lineup { starts, met, own: Some(own.clone()), ..*self };
                ((), work(&lineup, &lineup.operands(operands)))
            };
            scan(&(), &own, turn).1.map(|x| merged(&x.moveaxis(0, -5), -5).narrow(-4, 0, blocks))
        };
        results.map(|x| merged(&x.transpose(-4, -3), -3))
    }

    /// An operand, which has the queries and the keys along these axes, with an axis of own blocks before that of the group. Each
    /// of those has its own rows, and the other side's in line.
    pub fn arranged(&self, x: &Tensor, axes: [Option<isize>; 2]) -> Tensor {
        let x = match axes[self.side] {
            Some(axis) => {
                let (at, size) = (x.axis(OP, axis), self.sizes[self.side]);
                let blocks =
                    x.reshape([&x.shape()[..at], &[x.shape()[at] / size, size], &x.shape()[at + 1..]].concat());
                self.own.iter().fold(blocks.moveaxis(axis - 1, -4), |blocks, own| blocks.take(&own.clamped(), -4))
            }
            None => x.unsqueeze(-4),
        };
        axes[1 - self.side].map_or_else(|| x.clone(), |axis| self.in_line(&x, axis))
    }

    fn operands(&self, operands: &Operands) -> Operands {
        let mut operands = operands.map(|x, axes| self.arranged(x, axes));
        let rows = Tensor::arange(self.starts.size(-1) * self.sizes[1 - self.side], DType::I32);
        let rows = if self.side == QUERIES { rows } else { rows.unsqueeze(1) };
        operands.masks.push(rows.lt(trailed(&self.met, operands.queries.rank())));
        operands
    }

    /// `x` with the other side's blocks, which lie along `axis`, in the order of each line.
    fn in_line(&self, x: &Tensor, axis: isize) -> Tensor {
        let (outer, at) = (x.rank() - 3, x.axis(OP, axis));
        let counted = Vec::from_iter((0..outer).filter(|&leading| x.shape()[leading] > 1));
        let mut starts = Vec::from_iter(counted.iter().map(|&leading| Tensor::iota(self.starts.ty().clone(), leading)));
        starts.push(self.starts.clone());
        let mut sizes = [&vec![1; outer], &x.shape()[outer..]].concat();
        sizes[at] = self.sizes[1 - self.side];
        let gather = Op::Gather { axes: counted.into_iter().chain([at]).collect(), sizes: sizes[..].into() };
        let blocks =
            x.apply(OP, gather, &Vec::from_iter(&starts)).reshape([&self.starts.shape()[..], &sizes[outer..]].concat());
        merged(&blocks.moveaxis(-4, axis - 1), axis - 1)
    }
}
