//! A program as a list of assignments to arrays, with control flow and opaque routines in between.

use std::fmt::{self, Display, Formatter};

use einloom_graph::Op;

use crate::arrays::{Arrays, Origin, Table};
use crate::{ArrayId, Assignment, Count, Processor};

/// An output that is computed in an input's buffer. The two have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias {
    /// The input's position.
    pub input: usize,
    /// The output's position.
    pub output: usize,
}

/// One step of a routine, in which `Body` is a routine too. `Work` is an assignment at first, and in the end a kernel.
#[derive(Clone, Debug)]
pub enum Statement<Work, Body> {
    /// Loops over arrays.
    Compute(Work),
    /// Copies all bytes of one row-major array to another, unless the memory plan gives the two one buffer.
    Copy {
        /// The array that is read.
        source: ArrayId,
        /// The array that is written.
        target: ArrayId,
    },
    /// Calls a routine that the compiler cannot see into.
    Opaque {
        /// The primitive.
        op: Op,
        /// The arrays that it reads.
        operands: Vec<ArrayId>,
        /// The arrays that it writes.
        results: Vec<ArrayId>,
    },
    /// Runs the body, which updates some of the operands in place, for as long as the condition gives true.
    While {
        /// From the operands to a bool.
        condition: Body,
        /// From the operands to the next values of those that it carries.
        body: Body,
        /// The arrays that the body reads. The condition reads the first of them, or all.
        operands: Vec<ArrayId>,
        /// The operands that the body updates.
        carried: Vec<ArrayId>,
        /// Where the condition leaves its verdict.
        verdict: ArrayId,
        /// What decides how often it goes round, where that is known beforehand.
        count: Option<Count>,
        /// Whether it goes on while any cell of a mask holds, and changes nothing under the other cells.
        is_masked: bool,
    },
    /// Runs the branch at an index, or the last if there is none.
    Case {
        /// An `i32` scalar.
        index: ArrayId,
        /// Each from the operands to the results.
        branches: Vec<Body>,
        /// The arrays that a branch reads.
        operands: Vec<ArrayId>,
        /// The arrays that a branch writes. Those that are operands too, it updates in place.
        results: Vec<ArrayId>,
    },
}

/// Work whose effects on arrays are known.
pub trait Effects {
    /// The arrays that it reads, once for each load.
    fn reads(&self) -> Vec<ArrayId>;
    /// The arrays that it writes.
    fn writes(&self) -> Vec<ArrayId>;
}

impl Effects for Assignment {
    fn reads(&self) -> Vec<ArrayId> {
        self.loads().map(|(_, access)| access.array).collect()
    }

    fn writes(&self) -> Vec<ArrayId> {
        self.targets().map(|access| access.array).collect()
    }
}

impl<Work: Effects, Body> Effects for Statement<Work, Body> {
    fn reads(&self) -> Vec<ArrayId> {
        match self {
            Statement::Compute(work) => work.reads(),
            Statement::Copy { source, .. } => vec![*source],
            Statement::Opaque { operands, .. } | Statement::While { operands, .. } => operands.clone(),
            Statement::Case { index, operands, .. } => [&[*index], &operands[..]].concat(),
        }
    }

    fn writes(&self) -> Vec<ArrayId> {
        match self {
            Statement::Compute(work) => work.writes(),
            Statement::Copy { target, .. } => vec![*target],
            Statement::Opaque { results, .. } | Statement::Case { results, .. } => results.clone(),
            Statement::While { carried, verdict, .. } => [&[*verdict], &carried[..]].concat(),
        }
    }
}

impl<Work, Body> Statement<Work, Body> {
    /// The same statement at a later stage.
    pub fn map<NewWork, NewBody>(
        self,
        work: impl FnOnce(Work) -> NewWork,
        mut nested: impl FnMut(Body) -> NewBody,
    ) -> Statement<NewWork, NewBody> {
        match self {
            Statement::Compute(old) => Statement::Compute(work(old)),
            Statement::Copy { source, target } => Statement::Copy { source, target },
            Statement::Opaque { op, operands, results } => Statement::Opaque { op, operands, results },
            Statement::While { condition, body, operands, carried, verdict, count, is_masked } => {
                let (condition, body) = (nested(condition), nested(body));
                Statement::While { condition, body, operands, carried, verdict, count, is_masked }
            }
            Statement::Case { index, branches, operands, results } => {
                Statement::Case { index, branches: branches.into_iter().map(nested).collect(), operands, results }
            }
        }
    }

    /// The routines inside.
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Statement::While { condition, body, .. } => vec![condition, body],
            Statement::Case { branches, .. } => branches.iter().collect(),
            _ => Vec::new(),
        }
    }
}

/// A program as assignments. An array is complete before anything but its own writers reads it, and never changes
/// afterwards; only the memory plan brings in overwriting.
#[derive(Clone, Debug, Default)]
pub struct Routine<Work = Assignment> {
    /// Its arrays. The routines inside it have their own.
    pub arrays: Arrays,
    /// Those that it is given.
    pub inputs: Vec<ArrayId>,
    /// What it does, in order.
    pub statements: Vec<Statement<Work, Routine<Work>>>,
    /// Those that it gives.
    pub outputs: Vec<ArrayId>,
    /// The outputs that may take the place of inputs.
    pub aliases: Vec<Alias>,
    /// What it was lowered for.
    pub processor: Processor,
}

impl<Work> Routine<Work> {
    /// The same routine with the statements that `replace` makes of these.
    pub fn map<New>(
        self,
        replace: impl FnOnce(Vec<Statement<Work, Routine<Work>>>, &mut Arrays) -> Vec<Statement<New, Routine<New>>>,
    ) -> Routine<New> {
        let Routine { mut arrays, inputs, statements, outputs, aliases, processor } = self;
        let statements = replace(statements, &mut arrays);
        Routine { arrays, inputs, statements, outputs, aliases, processor }
    }
}

impl Routine {
    /// Checks every assignment, and that no array is read before it is written.
    pub fn verify(&self) -> Result<(), String> {
        let mut written = self.arrays.table(false);
        self.inputs.iter().for_each(|&input| written[input] = true);
        for statement in &self.statements {
            if let Statement::Compute(assignment) = statement {
                assignment
                    .verify(|access| (self.arrays[access.array].ty.dtype, self.arrays[access.array].order.len()))?;
            }
            let holds_nothing = |id: ArrayId| {
                !written[id] && self.arrays[id].len() > 0 && !matches!(self.arrays[id].origin, Origin::Constant(_))
            };
            if let Some(array) = statement.reads().into_iter().find(|&id| holds_nothing(id)) {
                return Err(format!("{array} is read before it is written in\n{self}"));
            }
            statement.writes().into_iter().for_each(|array| written[array] = true);
            statement.bodies().into_iter().try_for_each(Routine::verify)?;
        }
        Ok(())
    }
}

/// How many of `statements` write each array.
pub fn writer_counts(arrays: &Arrays, statements: &[impl Effects]) -> Table<usize> {
    let mut counts = arrays.table(0);
    for mut written in statements.iter().map(Effects::writes) {
        written.sort_unstable();
        written.dedup();
        written.into_iter().for_each(|array| counts[array] += 1);
    }
    counts
}

pub(crate) fn list(arrays: &[ArrayId]) -> String {
    arrays.iter().map(ArrayId::to_string).collect::<Vec<_>>().join(", ")
}

pub(crate) fn indented(f: &mut Formatter<'_>, item: &impl Display) -> fmt::Result {
    item.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))
}

impl<Work: Display, Body: Display> Display for Statement<Work, Body> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Statement::Compute(work) => work.fmt(f),
            Statement::Copy { source, target } => writeln!(f, "{target} = copy({source})"),
            Statement::Opaque { op, operands, results } => {
                writeln!(f, "{} = {}({})", list(results), op.name(), list(operands))
            }
            Statement::While { operands, carried, .. } => writeln!(f, "{} = while({})", list(carried), list(operands)),
            Statement::Case { index, operands, results, .. } => {
                writeln!(f, "{} = case {index} of ({})", list(results), list(operands))
            }
        }?;
        self.bodies().into_iter().try_for_each(|body| indented(f, body))
    }
}

impl Display for Routine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "routine({}) -> ({})", list(&self.inputs), list(&self.outputs))?;
        let mut declared = self.arrays.table(false);
        for statement in &self.statements {
            for array in statement.reads().into_iter().chain(statement.writes()) {
                if !std::mem::replace(&mut declared[array], true) {
                    writeln!(f, "  {array}: {}", self.arrays[array].ty)?;
                }
            }
            indented(f, statement)?;
        }
        Ok(())
    }
}
