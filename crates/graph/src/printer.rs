//! Prints a program for people to read.

use std::fmt::{self, Display, Formatter};

use einloom_core::settings::Precision;

use crate::{Convolution, Dot, Instruction, Op, Program, ValueId, WindowAxis};

impl Display for ValueId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

/// One instruction a line. Each region numbers its values afresh, since it sees no others.
impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        print(f, self, 0)
    }
}

/// The size, and whatever else differs from [`WindowAxis::UNIT`].
impl Display for WindowAxis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.size)?;
        if (self.low, self.high) != (0, 0) {
            write!(f, " padding ({}, {})", self.low, self.high)?;
        }
        let steps = [("stride", self.stride), ("dilation", self.dilation), ("base dilation", self.base_dilation)];
        steps.iter().filter(|(_, step)| *step != 1).try_for_each(|(name, step)| write!(f, " {name} {step}"))
    }
}

fn print(f: &mut Formatter<'_>, program: &Program, indent: usize) -> fmt::Result {
    let typed = |values: &[ValueId]| list(values.iter().map(|&value| format!("{value}: {}", program.ty(value))));
    let inner = indent + 2;
    writeln!(f, "({}) {{", typed(program.inputs()))?;
    for Instruction { op, operands, results } in program.instructions() {
        write!(f, "{:inner$}{} = {}", "", typed(results), op.name())?;
        if !operands.is_empty() {
            write!(f, "({})", list(operands))?;
        }
        attributes(f, op)?;
        for region in op.regions() {
            f.write_str(" ")?;
            match region.as_binary() {
                Some(function) => write!(f, "{{ {} }}", function.name())?,
                None => print(f, region, inner)?,
            }
        }
        writeln!(f)?;
    }
    write!(f, "{:inner$}return {}\n{:indent$}}}", "", list(program.outputs()), "")
}

/// Leaves out what the results' types already show.
fn attributes(f: &mut Formatter<'_>, op: &Op) -> fmt::Result {
    match op {
        Op::Constant(array) => match array.as_splat() {
            Some(value) => write!(f, " {value}"),
            None => write!(f, " {array:?}"),
        },
        Op::Collective(collective) => write!(f, " {collective}"),
        Op::Check(check) => write!(f, " {check}"),
        Op::Iota { axis, .. } | Op::Concatenate(axis) | Op::Sort { axis, .. } => write!(f, " axis={axis}"),
        Op::Broadcast { axes, .. }
        | Op::Transpose(axes)
        | Op::Reverse(axes)
        | Op::Gather { axes, .. }
        | Op::Scatter { axes, .. }
        | Op::Reduce { axes, .. } => write!(f, " axes={axes:?}"),
        Op::Slice { start, limit, stride } => write!(f, " start={start:?} limit={limit:?} stride={stride:?}"),
        Op::Pad { low, high, interior } => write!(f, " low={low:?} high={high:?} interior={interior:?}"),
        Op::ReduceWindow { window, .. } | Op::SelectAndGather { window, .. } | Op::SelectAndScatter { window, .. } => {
            write!(f, " window=[{}]", list(window))
        }
        Op::Cumulative { axis, direction, .. } => write!(f, " axis={axis} {direction:?}"),
        Op::BlockDot(format) => write!(f, " bits={} zero={}", format.bits, format.zero),
        Op::Dot(Dot { batch, contracted, sparse, precision }) => {
            write!(f, " batch={batch:?} contracted={contracted:?}")?;
            sparse.iter().try_for_each(|part| write!(f, " sparse={part:?}"))?;
            unusual(f, *precision)
        }
        Op::Convolution(Convolution { window, groups, transposed, precision }) => {
            write!(f, " window=[{}] groups={groups}{}", list(window), if *transposed { " transposed" } else { "" })?;
            unusual(f, *precision)
        }
        Op::Fft { kind, lengths } => write!(f, " {kind:?} lengths={lengths}"),
        Op::TriangularSolve { triangle, unit_diagonal } => write!(f, " {triangle:?} unit_diagonal={unit_diagonal}"),
        Op::Scan { length, constants, carries, direction, .. } => {
            write!(f, " length={length} constants={constants} carries={carries} {direction:?}")
        }
        _ => Ok(()),
    }
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn unusual(f: &mut Formatter<'_>, precision: Precision) -> fmt::Result {
    if precision == Precision::Default { Ok(()) } else { write!(f, " precision={precision}") }
}
