//! Assignments as text.

use std::fmt::{self, Display, Formatter};

use einloom_core::settings::Precision;

use super::{Access, Assignment, Index, Loop, LoopId, LoopKind, Node, NodeId, Order, Role, Shortcut, Update, Variable};

impl Display for LoopId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "i{}", self.0)
    }
}

impl Display for NodeId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Display for Index {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<String> = (self.terms().iter())
            .map(|&(variable, coefficient)| {
                let name = match variable {
                    Variable::Loop(id) => id.to_string(),
                    Variable::Loaded { node, limit } => format!("clamp({node}, {limit})"),
                };
                match coefficient {
                    1 => name,
                    -1 => format!("-{name}"),
                    _ => format!("{coefficient}*{name}"),
                }
            })
            .collect();
        if self.offset != 0 || parts.is_empty() {
            parts.push(self.offset.to_string());
        }
        f.write_str(&parts.join(" + ").replace("+ -", "- "))
    }
}

impl Display for Access {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let indices: Vec<String> = self.indices.iter().map(Index::to_string).collect();
        write!(f, "{}[{}]", self.array, indices.join(", "))?;
        self.guards.iter().try_for_each(|guard| write!(f, " if {guard} >= 0"))
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Node::Constant(value) => write!(f, "{value}"),
            Node::Load(access) => write!(f, "{access}"),
            Node::Position(index) => write!(f, "{index}"),
            Node::Holds(index) => write!(f, "{index} >= 0"),
            Node::Unary(function, x) => write!(f, "{} {x}", function.name()),
            Node::Binary(function, x, y) => write!(f, "{} {x} {y}", function.name()),
            Node::AddProducts(kind, x, y, sum) => write!(f, "add_products {kind:?} {x} {y} {sum}"),
            Node::Compare(comparison, x, y) => write!(f, "{} {x} {y}", comparison.name()),
            Node::Select(condition, x, y) => write!(f, "select {condition} {x} {y}"),
            Node::Convert(x) => write!(f, "convert {x}"),
            Node::Bitcast(x) => write!(f, "bitcast {x}"),
            Node::Running(accumulator) => write!(f, "running r{accumulator}"),
            Node::Reduced(accumulator) => write!(f, "reduced r{accumulator}"),
        }
    }
}

impl Display for Loop {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.extent)?;
        match self.kind {
            LoopKind::Independent => {}
            LoopKind::Ordered => f.write_str(" ordered")?,
            LoopKind::Reduction => f.write_str(" reduced")?,
        }
        match self.role {
            Role::Serial => Ok(()),
            Role::Grid => f.write_str(" grid"),
            Role::Turn(depth) => write!(f, " turns of loop {depth}"),
            Role::Unrolled(_) => f.write_str(" unrolled"),
            Role::Vector(_) => f.write_str(" vector"),
        }
    }
}

impl Display for Assignment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let loops: Vec<String> = self.all_loops().iter().map(|id| format!("{id} < {}", self.loops[id.0])).collect();
        write!(f, "for ({})", loops.join(", "))?;
        self.guards.iter().try_for_each(|guard| write!(f, " if {guard} >= 0"))?;
        for Shortcut { guard, obligatory, .. } in &self.shortcuts {
            write!(f, ", {} only if {guard} >= 0", if *obligatory { "folded" } else { "needed" })?;
        }
        writeln!(f)?;
        for (position, (node, dtype)) in self.nodes.iter().enumerate() {
            writeln!(f, "  {}: {dtype} = {node}", NodeId(position))?;
        }
        for (position, accumulator) in self.accumulators.iter().enumerate() {
            write!(f, "  r{position} from {}, ", accumulator.initial)?;
            if accumulator.order != Order::Any {
                write!(f, "{:?}, ", accumulator.order)?;
            }
            if accumulator.precision == Precision::Fast {
                write!(f, "{}, ", accumulator.precision)?;
            }
            match accumulator.update {
                Update::Fold(function, term) => writeln!(f, "{}= {term}", function.name())?,
                Update::Step(next) => writeln!(f, "then {next}")?,
            }
        }
        self.writes.iter().try_for_each(|write| writeln!(f, "  {} = {}", write.target, write.value))
    }
}
