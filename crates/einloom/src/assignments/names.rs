//! Unique identifiers for the arrays, loops and symbols of a statement.

use rustc_hash::{FxHashMap, FxHashSet};

use super::array::Kind;
use super::fetch::Source;
use super::index::Variable;
use super::statement::{Step, identifier};
use super::{Array, Id, Statement};

pub(super) struct Names(FxHashMap<Id, String>);

impl Statement {
    /// What the printed forms call `array`, if it appears: its label, numbered if something else has that too.
    pub fn identifier(&self, array: &Array) -> Option<String> {
        let names = Names::of(self);
        names.contains(array).then(|| names.array(array))
    }
}

impl Variable {
    fn labelled(self) -> (Id, &'static str) {
        match self {
            Variable::Loop(each) => (each.id, each.name),
            Variable::Symbol(symbol) => (symbol.id, symbol.name),
        }
    }
}

impl Names {
    /// Those that share a label are numbered in the order of their appearance.
    pub(super) fn of(statement: &Statement) -> Names {
        let (mut seen, mut wanted) = (FxHashSet::default(), Vec::new());
        for step in &statement.steps {
            let (operands, variables): (Vec<&Array>, Vec<Variable>) = match step {
                Step::Accumulate(each) => (each.operands().collect(), each.variables().into_iter().collect()),
                Step::Fetch(_, Source::Slice(source, batch)) => (vec![source], batch.terms.keys().copied().collect()),
                Step::Fetch(_, Source::Symbol(symbol)) => (vec![], vec![Variable::Symbol(*symbol)]),
                _ => Default::default(),
            };
            let arrays = step.target().into_iter().chain(operands).map(|array| (array.id, array.label()));
            let all = arrays.chain(variables.into_iter().map(|variable| variable.labelled()));
            wanted.extend(all.filter(|&(id, _)| seen.insert(id)).map(|(id, label)| (id, identifier(label))));
        }

        let (mut users, mut numbers) = (FxHashMap::<&str, usize>::default(), FxHashMap::<&str, usize>::default());
        wanted.iter().for_each(|(_, name)| *users.entry(name).or_default() += 1);
        let mut names = FxHashMap::default();
        for (id, name) in &wanted {
            let (mut unique, number) = (name.clone(), numbers.entry(name).or_default());
            while users[&name[..]] > 1 && users.contains_key(&unique[..]) {
                *number += 1;
                unique = format!("{name}_{number}");
            }
            names.insert(*id, unique);
        }
        Names(names)
    }

    fn contains(&self, array: &Array) -> bool {
        self.0.contains_key(&array.id)
    }

    pub(super) fn array(&self, array: &Array) -> String {
        format!("{}{}", self.0[&array.id], if array.kind == Kind::MergeBuffer { ".merge" } else { "" })
    }

    pub(super) fn variable(&self, variable: Variable) -> &str {
        let (id, label) = variable.labelled();
        // A fetch's loops are never printed, and so have no entry.
        self.0.get(&id).map_or(label, |name| name)
    }
}
