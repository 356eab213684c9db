//! Control flow over arrays that change. A plan is such a tree of kernels, and a kernel is one of loop nests, so a loop
//! or a branch has one form whether an executor follows it or it is compiled whole.

use std::convert::Infallible;
use std::fmt::{self, Display, Formatter};

use crate::ArrayId;
use crate::routine::{Effects, indented};

/// One item of a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tree<Leaf> {
    /// Work with no control flow in it, at this level.
    Leaf(Leaf),
    /// A serial loop. What it carries lies in arrays that were written before it.
    Loop {
        /// How often it goes round.
        turns: Turns<Leaf>,
        /// One turn.
        body: Vec<Tree<Leaf>>,
        /// The carries that a turn cannot update in place. A kernel has none.
        swaps: Vec<Swap>,
    },
    /// Runs the branch at an index, or the last if there is none.
    Case {
        /// An `i32` scalar.
        index: ArrayId,
        /// At least one.
        branches: Vec<Vec<Tree<Leaf>>>,
    },
}

/// How often a loop goes round.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Turns<Leaf> {
    /// A number of times that is known beforehand.
    Counted(Count),
    /// For as long as a test holds before the turn.
    While {
        /// What writes the verdict.
        test: Vec<Tree<Leaf>>,
        /// A bool scalar.
        verdict: ArrayId,
    },
}

/// What is known of a counted loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Count {
    /// The number of turns.
    pub turns: usize,
    /// An integer scalar, to which the body adds one. A GPU's kernel keeps none, and this names nothing there.
    pub counter: ArrayId,
    /// Its value at first.
    pub first: i128,
}

/// A carry whose next value a turn leaves in a spare array. The two trade buffers after each turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swap {
    /// What a turn reads.
    pub carry: ArrayId,
    /// What it writes.
    pub spare: ArrayId,
}

impl<Leaf> Tree<Leaf> {
    /// The sequences directly inside, a loop's test first.
    pub fn sequences(&self) -> Vec<&[Tree<Leaf>]> {
        match self {
            Tree::Leaf(_) => Vec::new(),
            Tree::Loop { turns: Turns::Counted(_), body, .. } => vec![body],
            Tree::Loop { turns: Turns::While { test, .. }, body, .. } => vec![test, body],
            Tree::Case { branches, .. } => branches.iter().map(Vec::as_slice).collect(),
        }
    }

    /// As [`sequences`](Self::sequences), to be changed.
    pub fn sequences_mut(&mut self) -> Vec<&mut Vec<Tree<Leaf>>> {
        match self {
            Tree::Leaf(_) => Vec::new(),
            Tree::Loop { turns: Turns::Counted(_), body, .. } => vec![body],
            Tree::Loop { turns: Turns::While { test, .. }, body, .. } => vec![test, body],
            Tree::Case { branches, .. } => branches.iter_mut().collect(),
        }
    }

    /// Every node of a sequence, at any depth, each before those inside it.
    pub fn nodes(trees: &[Tree<Leaf>]) -> impl Iterator<Item = &Tree<Leaf>> + Clone {
        let (mut current, mut waiting) = (trees.iter(), Vec::new());
        std::iter::from_fn(move || {
            let node = loop {
                match current.next() {
                    Some(node) => break node,
                    None => current = waiting.pop()?,
                }
            };
            for sequence in node.sequences().into_iter().rev() {
                waiting.push(std::mem::replace(&mut current, sequence.iter()));
            }
            Some(node)
        })
    }

    /// Every leaf of a sequence, in the order that they are written.
    pub fn leaves(trees: &[Tree<Leaf>]) -> impl Iterator<Item = &Leaf> + Clone {
        Tree::nodes(trees).filter_map(|node| if let Tree::Leaf(leaf) = node { Some(leaf) } else { None })
    }

    /// Calls `visit` on every node of a sequence, each before those inside it.
    pub fn visit_mut(trees: &mut [Tree<Leaf>], visit: &mut impl FnMut(&mut Tree<Leaf>)) {
        for node in trees {
            visit(node);
            node.sequences_mut().into_iter().for_each(|sequence| Tree::visit_mut(sequence, visit));
        }
    }

    /// The same sequence with each leaf replaced, in order.
    pub fn try_map<New, Error>(
        trees: Vec<Tree<Leaf>>,
        replace: &mut impl FnMut(Leaf) -> Result<New, Error>,
    ) -> Result<Vec<Tree<New>>, Error> {
        let node = |node| {
            Ok(match node {
                Tree::Leaf(leaf) => Tree::Leaf(replace(leaf)?),
                Tree::Loop { turns, body, swaps } => {
                    let turns = match turns {
                        Turns::Counted(count) => Turns::Counted(count),
                        Turns::While { test, verdict } => Turns::While { test: Tree::try_map(test, replace)?, verdict },
                    };
                    Tree::Loop { turns, body: Tree::try_map(body, replace)?, swaps }
                }
                Tree::Case { index, branches } => {
                    let branches = branches.into_iter().map(|branch| Tree::try_map(branch, replace));
                    Tree::Case { index, branches: branches.collect::<Result<_, _>>()? }
                }
            })
        };
        trees.into_iter().map(node).collect()
    }

    /// As [`try_map`](Self::try_map), where nothing can fail.
    pub fn map<New>(trees: Vec<Tree<Leaf>>, mut replace: impl FnMut(Leaf) -> New) -> Vec<Tree<New>> {
        let Ok(trees) = Tree::try_map::<_, Infallible>(trees, &mut |leaf| Ok(replace(leaf)));
        trees
    }

    /// The array that decides where control goes from this node.
    pub fn selector(&self) -> Option<ArrayId> {
        match *self {
            Tree::Loop { turns: Turns::While { verdict, .. }, .. } => Some(verdict),
            Tree::Case { index, .. } => Some(index),
            _ => None,
        }
    }

    fn swaps(&self) -> &[Swap] {
        if let Tree::Loop { swaps, .. } = self { swaps } else { &[] }
    }
}

impl<Leaf: Effects> Tree<Leaf> {
    /// The arrays that this node touches itself, whatever those inside it do.
    pub fn own_arrays(&self) -> Vec<ArrayId> {
        [self.own_reads(), self.own_writes()].concat()
    }

    fn own_reads(&self) -> Vec<ArrayId> {
        let Tree::Leaf(leaf) = self else {
            return self.swaps().iter().map(|swap| swap.spare).chain(self.selector()).collect();
        };
        leaf.reads()
    }

    fn own_writes(&self) -> Vec<ArrayId> {
        let Tree::Leaf(leaf) = self else { return self.swaps().iter().map(|swap| swap.carry).collect() };
        leaf.writes()
    }
}

impl<Leaf: Effects> Effects for Tree<Leaf> {
    fn reads(&self) -> Vec<ArrayId> {
        Tree::nodes(std::slice::from_ref(self)).flat_map(Tree::own_reads).collect()
    }

    fn writes(&self) -> Vec<ArrayId> {
        Tree::nodes(std::slice::from_ref(self)).flat_map(Tree::own_writes).collect()
    }
}

impl<Leaf: Display> Display for Tree<Leaf> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let section = |f: &mut Formatter<'_>, title: String, trees: &[Tree<Leaf>]| {
            writeln!(f, "{title}")?;
            trees.iter().try_for_each(|tree| indented(f, tree))
        };
        match self {
            Tree::Leaf(leaf) => leaf.fmt(f),
            Tree::Loop { turns, body, swaps } => {
                match turns {
                    Turns::Counted(Count { turns, .. }) => section(f, format!("repeat {turns} times"), body)?,
                    Turns::While { test, verdict } => {
                        section(f, format!("while {verdict}, from"), test)?;
                        section(f, "repeat".into(), body)?;
                    }
                }
                swaps.iter().try_for_each(|Swap { carry, spare }| writeln!(f, "  swap {carry} and {spare}"))
            }
            Tree::Case { index, branches } => {
                (0..).zip(branches).try_for_each(|(value, branch)| section(f, format!("if {index} is {value}"), branch))
            }
        }
    }
}
