//! How a call is differentiated.

use crate::Region;

/// What [`Op::Call`](super::Op::Call) asks of differentiation.
///
/// A custom rule covers the call's *arguments*, which are its operands after the first `captured`. Those first ones
/// are differentiated through the body. Tangents and cotangents of discrete values are zeros, and are ignored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Derivative {
    /// Nothing: the body is differentiated as if it stood in the call's place.
    Plain,
    /// Reverse mode keeps only the operands, and computes the rest again.
    Checkpoint,
    /// A checkpoint that is that second computation, so the compiler must not share it with the first.
    Recomputation,
    /// A custom forward rule.
    Forward {
        /// How many operands the rule does not cover.
        captured: usize,
        /// From `(operands..., results..., tangents of the arguments...)` to the tangents of the results.
        rule: Region,
    },
    /// A custom backward rule.
    Backward {
        /// How many operands the rule does not cover.
        captured: usize,
        /// From `(operands..., results..., cotangents of the results...)` to the cotangents of the arguments.
        rule: Region,
    },
    /// What reverse mode makes of a backward rule until it transposes: a map from `(residuals..., tangents...)` that
    /// is known only by this region, from `(residuals..., cotangents...)`. The body is its value at tangents of zero.
    Transpose(Region),
    /// A custom rule that was not traced, since it lies within too many others.
    TooDeep,
}

impl Derivative {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Derivative::Plain => "call",
            Derivative::Checkpoint => "checkpoint",
            Derivative::Recomputation => "recomputation",
            Derivative::Forward { .. } => "custom_jvp",
            Derivative::Backward { .. } | Derivative::Transpose(_) => "custom_vjp",
            Derivative::TooDeep => "custom_rule",
        }
    }

    pub(super) fn rule(&self) -> Option<&Region> {
        match self {
            Derivative::Forward { rule, .. } | Derivative::Backward { rule, .. } | Derivative::Transpose(rule) => {
                Some(rule)
            }
            _ => None,
        }
    }

    pub(super) fn rule_mut(&mut self) -> Option<&mut Region> {
        match self {
            Derivative::Forward { rule, .. } | Derivative::Backward { rule, .. } | Derivative::Transpose(rule) => {
                Some(rule)
            }
            _ => None,
        }
    }
}
