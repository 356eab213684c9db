//! Drops what no store depends on, such as the side of a select that peeling decided against.

use super::{Function, Statement, ValueId};

impl Function {
    pub(super) fn pruned(mut self) -> Function {
        let mut live = vec![false; self.types.len()];
        // A variable can be needed by a statement above the one that sets it.
        while mark(&self.body, &mut live) {}
        sweep(&mut self.body, &live);
        self
    }

    /// Drops the prefetches, and the words that only they need.
    #[cfg(any(target_arch = "aarch64", feature = "portable"))]
    pub fn without_prefetches(mut self) -> Function {
        fn strip(body: &mut Vec<Statement>) {
            body.retain(|statement| !matches!(statement, Statement::Prefetch(_)));
            for statement in body {
                if let Statement::Repeat(_, body) | Statement::RepeatWhile(_, body) | Statement::When(_, body) =
                    statement
                {
                    strip(body);
                }
            }
        }
        strip(&mut self.body);
        self.pruned()
    }
}

/// Whether a variable was found to be needed after one of its settings had been passed over.
fn mark(body: &[Statement], live: &mut [bool]) -> bool {
    let mut passed = Vec::new();
    visit(body, live, &mut passed);
    passed.iter().any(|value| live[value.index()])
}

fn visit(body: &[Statement], live: &mut [bool], passed: &mut Vec<ValueId>) {
    for statement in body.iter().rev() {
        match statement {
            Statement::Set(value, _) if !live[value.index()] => passed.push(*value),
            Statement::Set(_, op) => op.operands().iter().for_each(|operand| live[operand.index()] = true),
            Statement::Store(cells, value) => (live[cells.address.base.index()], live[value.index()]) = (true, true),
            Statement::Prefetch(address) => live[address.base.index()] = true,
            Statement::Repeat(word, body) | Statement::RepeatWhile(word, body) | Statement::When(word, body) => {
                live[word.index()] = true;
                visit(body, live, passed);
            }
        }
    }
}

fn sweep(body: &mut Vec<Statement>, live: &[bool]) {
    body.retain_mut(|statement| match statement {
        Statement::Set(value, _) => live[value.index()],
        Statement::Store(..) | Statement::Prefetch(_) => true,
        Statement::Repeat(_, body) | Statement::RepeatWhile(_, body) | Statement::When(_, body) => {
            sweep(body, live);
            !body.is_empty()
        }
    });
}
