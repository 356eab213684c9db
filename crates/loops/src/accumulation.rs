//! An assignment that a user wrote, as a primitive. Lowering takes it in like any other, and the plain evaluator here
//! defines what that must compute.

use std::error::Error;

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{Binary, CustomOp, scalar};

use crate::{Access, Assignment, Index, Node, Variable};

/// Gives its first operand, the *target*, after updating a cell at each point of some loops, in row-major order.
///
/// Whoever makes one has proved that the store stays in bounds, that the loops' kinds are true of it, and that no load
/// from the target meets a cell that an earlier point wrote.
pub struct Accumulation {
    /// The name in messages and printed programs.
    pub name: String,
    /// The operands' types.
    pub types: Vec<ArrayType>,
    /// Loops that are not empty, their guards, and one store, with no accumulators. Its arrays are the operands.
    pub body: Assignment,
    /// What combines a cell with the stored value, which otherwise replaces it.
    pub fold: Option<Binary>,
    /// Whether the independent loops reach every cell, and no loop is ordered.
    pub whole: bool,
}

impl CustomOp for Accumulation {
    fn name(&self) -> &str {
        &self.name
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        let given = operands.iter().copied();
        einloom_graph::check_arguments(self.types.iter(), given).map_err(|error| error.rule)?;
        Ok(vec![self.types[0].clone()])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        let (mut arrays, write) = (operands.to_vec(), &self.body.writes[0]);
        let extents: Shape = self.body.loops.iter().map(|each| each.extent).collect();
        extents.checked_numel()?;
        for counters in extents.indices() {
            let mut point = Point { counters: &counters, arrays: &arrays, values: Vec::new() };
            self.body.nodes.iter().for_each(|(node, dtype)| point.compute(node, *dtype));
            if self.body.guards.iter().all(|guard| point.index(guard) >= 0) {
                let cell = point.cell(&write.target).ok_or("a store is out of bounds")?;
                let new = point.values[write.value.0];
                let value = self.fold.map_or(new, |fold| scalar::binary(fold, arrays[0].get(&cell), new));
                arrays[0].set(&cell, value)?;
            }
        }
        arrays.truncate(1);
        Ok(arrays)
    }
}

/// One point of the loops, and the values of the nodes so far.
struct Point<'a> {
    counters: &'a [usize],
    arrays: &'a [Array],
    values: Vec<Scalar>,
}

impl Point<'_> {
    fn compute(&mut self, node: &Node, dtype: DType) {
        let values = &self.values;
        let value = match *node {
            Node::Constant(value) => value,
            Node::Load(ref access) => {
                self.cell(access).map_or(Scalar::zero(dtype), |cell| self.arrays[access.array.0].get(&cell))
            }
            Node::Position(ref index) => Scalar::from_integer(dtype, self.index(index).into()),
            Node::Holds(ref index) => Scalar::new(self.index(index) >= 0),
            Node::Unary(function, x) => scalar::unary(function, values[x.0]),
            Node::Binary(function, x, y) => scalar::binary(function, values[x.0], values[y.0]),
            Node::Compare(comparison, x, y) => Scalar::new(scalar::compare(comparison, values[x.0], values[y.0])),
            Node::Select(condition, x, y) => values[if values[condition.0].to() { x.0 } else { y.0 }],
            Node::Convert(x) => values[x.0].convert(dtype),
            Node::Bitcast(x) => Scalar::from_bits(dtype, values[x.0].bits()),
            Node::AddProducts(..) | Node::Running(_) | Node::Reduced(_) => unreachable!("only lowering makes these"),
        };
        self.values.push(value);
    }

    fn index(&self, index: &Index) -> i64 {
        let value = |variable| match variable {
            Variable::Loop(id) => self.counters[id.0] as i64,
            Variable::Loaded { node, limit } => self.values[node.0].to_integer().clamp(0, limit.into()) as i64,
        };
        index.offset + index.terms().iter().map(|&(variable, step)| value(variable) * step).sum::<i64>()
    }

    /// The cell that an access reaches, if that is inside its array.
    fn cell(&self, access: &Access) -> Option<Axes> {
        let axes = access.indices.iter().zip(self.arrays[access.array.0].shape().iter());
        axes.map(|(index, &extent)| usize::try_from(self.index(index)).ok().filter(|&at| at < extent)).collect()
    }
}
