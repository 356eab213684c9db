//! Keeps vast arrays from passing into and out of loops and branches, where they would have to be whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use einloom_core::{Axes, Scalar};
use rustc_hash::FxHashMap;

use super::Blocking;
use super::cuts::with_rows;
use super::roles::{Role, Roles};
use crate::counting::counts_up;
use crate::expression::{Emitter, Expr};
use crate::regions::{region, stacked, types};
use crate::rewrite::replay;
use crate::{Binary, Instruction, Op, Program, Region, ValueId, counting};

/// The most turns that are written out. JAX rolls each random draw up into five.
const MAX_UNROLLED_TURNS: usize = 8;

/// The program with its short loops of integer arithmetic on wide arrays written out.
pub(super) fn unrolled(program: &Program, blocking: &Blocking) -> Region {
    let roles = Roles::of(program, blocking);
    let is_wide = |body: &Program, value: ValueId| blocking.is_wide(&body.ty(value).shape);
    let hashes = |body: &Program| {
        let mut steps = body.instructions().iter().filter(|step| step.results.iter().any(|&x| is_wide(body, x)));
        let suits = |Instruction { op, results, .. }: &Instruction| {
            body.ty(results[0]).dtype.is_integer() && (op.is_elementwise() || matches!(op, Op::Broadcast { .. }))
        };
        steps.clone().next().is_some() && steps.all(suits)
    };
    region(&Vec::from_iter(program.input_types().cloned()), |emitter, inputs| {
        replay(program, inputs, |step, operands| match (&step.op, turns(&roles, step)) {
            (Op::While { body, .. }, Some(turns)) if turns <= MAX_UNROLLED_TURNS && hashes(body) => {
                (0..turns).fold(operands.to_vec(), |state, _| emitter.inline(body, &state))
            }
            (op, _) if op.is_control() => emitter.apply_many(op.map_regions(|body| unrolled(body, blocking)), operands),
            (op, _) => emitter.apply_many(op.clone(), operands),
        })
    })
}

/// How to compute a value again: as an output of `program`.
#[derive(Clone)]
struct Recipe {
    program: Region,
    output: usize,
    arguments: Vec<ValueId>,
    /// Whether it gives each row of the value from that row of each argument.
    by_rows: bool,
}

/// The program in which a loop or a branch computes for itself the vast formulas that it was given, and the rows that it
/// read from a vast stack. The loop that made that stack now stacks what those come from. It leaves dead code.
pub(super) fn without_vast_operands(program: &Program, blocking: &Blocking) -> Program {
    let (roles, emitter) = (Roles::of(program, blocking), &Emitter::default());
    let mut known = FxHashMap::from_iter(program.inputs().iter().map(|&x| (x, emitter.input(program.ty(x)))));
    let mut stacks = FxHashMap::<ValueId, Recipe>::default();
    for step @ Instruction { op, operands, results } in program.instructions() {
        let recipe = |operand: ValueId| {
            stacks.get(&operand).cloned().or_else(|| {
                let is_formula = roles.role(operand) == Role::Formula && roles.grows(operand);
                let (program, arguments) = is_formula.then(|| sources(&roles, &[operand]))?;
                let is_repeated = matches!(op, Op::While { .. });
                (!is_repeated || is_cheap(&program, blocking)).then_some(Recipe {
                    program,
                    output: 0,
                    arguments,
                    by_rows: false,
                })
            })
        };
        let recipes = match op {
            Op::Case(_) => Vec::from_iter(operands[1..].iter().map(|&operand| recipe(operand))),
            Op::While { body, .. } => {
                let passed_on = body.inputs().iter().zip(body.outputs()).map(|(input, output)| input == output);
                operands.iter().zip(passed_on).map(|(&x, stays)| stays.then(|| recipe(x)).flatten()).collect()
            }
            _ => Vec::new(),
        };
        let further = Vec::from_iter(BTreeSet::from_iter(recipes.iter().flatten().flat_map(|it| it.arguments.clone())));
        let mut given = Vec::from_iter(operands.iter().chain(&further).map(|operand| known[operand]));
        let op = match op {
            Op::Case(_) => op.map_regions(|branch| recomputing(branch, &recipes, &further, &given[1..], Kind::Other)),
            Op::While { condition, body } => {
                let body = recomputing(body, &recipes, &further, &given, Kind::Body);
                let (body, rows) = stacking_sources(&Roles::of(&body, blocking), turns(&roles, step), &mut given);
                // The new stacks have no values in the old program, so they get numbers past its own.
                let first = known.len() + program.value_count();
                let names = Vec::from_iter((first..).take(given.len()).map(|name| ValueId(name as u32)));
                let arguments = names[operands.len() + further.len()..].to_vec();
                stacks.extend(rows.into_iter().enumerate().map(|(output, (position, program))| {
                    (results[position], Recipe { program, output, arguments: arguments.clone(), by_rows: true })
                }));
                let condition = recomputing(condition, &[], &[], &given, Kind::Other);
                let last = emitter.apply_many(Op::While { condition, body }, &given);
                known.extend(names.into_iter().zip(last.clone()).chain(results.iter().copied().zip(last)));
                continue;
            }
            op => op.clone(),
        };
        known.extend(results.iter().copied().zip(emitter.apply_many(op, &given)));
    }
    emitter.finish(&Vec::from_iter(program.outputs().iter().map(|output| known[output])))
}

#[derive(PartialEq)]
enum Kind {
    /// A loop's body, which passes on what it only reads.
    Body,
    Other,
}

/// A region that takes the `further` values too, and follows the recipes for its old inputs.
fn recomputing(
    old: &Program,
    recipes: &[Option<Recipe>],
    further: &[ValueId],
    given: &[Expr<'_>],
    kind: Kind,
) -> Region {
    region(&types(given), |emitter, inputs| {
        let (own, added) = inputs.split_at(old.inputs().len());
        let follow = |recipe: &Recipe, row: Option<_>| {
            let whole = recipe.arguments.iter().map(|x| added[further.binary_search(x).expect("it was added")]);
            let arguments = whole.map(|whole| match row {
                Some(row) => {
                    let sizes = with_rows(&whole.shape(), 0, 1);
                    whole.apply(Op::Gather { axes: Axes::from_elem(0, 1), sizes }, &[row]).reshape(&whole.shape()[1..])
                }
                None => whole,
            });
            emitter.inline(&recipe.program, &Vec::from_iter(arguments))[recipe.output]
        };
        let (mut arguments, mut stacks) = (own.to_vec(), FxHashMap::default());
        for (position, recipe) in recipes.iter().enumerate() {
            match recipe {
                Some(recipe) if recipe.by_rows => drop(stacks.insert(old.inputs()[position], recipe)),
                Some(recipe) => arguments[position] = follow(recipe, None),
                None => {}
            }
        }
        let mut outputs = replay(old, &arguments, |Instruction { op, operands: read, results }, operands| {
            match (op, read.first().and_then(|stack| stacks.get(stack))) {
                (Op::Gather { axes, .. }, Some(recipe)) if is_row(old, axes, results[0], read[0]) => {
                    vec![follow(recipe, Some(operands[1]))]
                }
                _ => emitter.apply_many(op.clone(), operands),
            }
        });
        if kind == Kind::Body {
            let passed_on = (0..own.len()).filter(|&at| old.inputs()[at] == old.outputs()[at]);
            passed_on.for_each(|at| outputs[at] = own[at]);
            outputs.extend(added);
        }
        outputs
    })
}

/// A loop's body that also stacks the sources of its vast rows, in operands that are added to those `given`. With it come
/// the positions of the stacks of those rows, each with the program that gives all of the rows from their sources.
fn stacking_sources(
    roles: &Roles<'_>,
    turns: Option<usize>,
    given: &mut Vec<Expr<'_>>,
) -> (Region, Vec<(usize, Region)>) {
    let body = roles.program;
    let first = |counter: ValueId| {
        let position = body.inputs().binary_search(&counter).ok().filter(|&position| counts_up(body, position))?;
        Some(given[position].as_constant()?.to_integer())
    };
    let filled = |position: usize| {
        let (_, Instruction { op: Op::Scatter { axes, combiner }, operands, .. }) =
            roles.definition(body.outputs()[position])?
        else {
            return None;
        };
        let (&[stack, index, row], turns) = (&operands[..], turns?) else { return None };
        let replaces = *combiner == Program::replacement(body.ty(row).dtype) && is_row(body, axes, row, stack);
        let is_vast = roles.is_vast(row) || roles.role(row) == Role::Formula && roles.grows(row);
        (replaces && is_vast && body.ty(stack).shape[0] == turns && stack == body.inputs()[position]).then_some(())?;
        let rows = (0..turns as i128).map(|turn| integer(roles, index, &|counter| Some(first(counter)? + turn)));
        rows.collect::<Option<BTreeSet<_>>>()?.into_iter().eq(0..turns as i128).then_some((position, index, row))
    };
    let mut found = Vec::from_iter((0..body.outputs().len()).filter_map(filled));
    let Some(&(_, index, _)) = found.first() else { return (Arc::new(body.clone()), Vec::new()) };
    found.retain(|&(_, own, _)| own == index);

    let (program, sources) = sources(roles, &Vec::from_iter(found.iter().map(|&(.., row)| row)));
    let (emitter, turns) = (given[0].emitter, given[found[0].0].shape()[0]);
    given.extend(program.input_types().map(|ty| emitter.full(&ty.with_shape(stacked(turns, &ty.shape)), 0.0)));
    let telling = Program { outputs: [body.outputs(), &[index], &sources].concat(), ..body.clone() };
    let body = region(&types(given), |emitter, inputs| {
        let (own, stacks) = inputs.split_at(body.inputs().len());
        let results = emitter.inline(&telling, own);
        let stacks = stacks.iter().zip(&results[own.len() + 1..]).map(|(stack, row)| {
            let write = Op::Scatter { axes: Axes::from_elem(0, 1), combiner: Program::replacement(row.dtype()) };
            stack.apply(write, &[results[own.len()], row.reshape(stacked(1, &row.shape()))])
        });
        results[..own.len()].iter().copied().chain(stacks).collect()
    });
    (body, found.into_iter().map(|(position, ..)| (position, program.clone())).collect())
}

/// The program that gives `values` from the stored ones that they are computed from, and those.
fn sources(roles: &Roles<'_>, values: &[ValueId]) -> (Region, Vec<ValueId>) {
    let (mut steps, mut stored, mut pending) = (BTreeMap::new(), BTreeSet::new(), values.to_vec());
    while let Some(value) = pending.pop() {
        match roles.definition(value).filter(|_| roles.role(value) != Role::Stored) {
            Some((position, step)) if steps.insert(position, step).is_none() => pending.extend(&step.operands),
            Some(_) => {}
            None => drop(stored.insert(value)),
        }
    }
    let program = region(&Vec::from_iter(stored.iter().map(|&x| roles.program.ty(x).clone())), |emitter, inputs| {
        let mut known = stored.iter().copied().zip(inputs.iter().copied()).collect();
        super::emit::copy(emitter, steps.into_values(), &mut known);
        values.iter().map(|value| known[value]).collect()
    });
    (program, Vec::from_iter(stored))
}

/// Whether a gather or a scatter along `axes` takes `row` for one whole row of `stack`.
fn is_row(program: &Program, axes: &[usize], row: ValueId, stack: ValueId) -> bool {
    axes == [0] && program.ty(row).shape == with_rows(&program.ty(stack).shape, 0, 1)
}

fn turns(roles: &Roles<'_>, Instruction { op, operands, .. }: &Instruction) -> Option<usize> {
    let Op::While { condition, body } = op else { return None };
    Some(counting(condition, body, |position| constant(roles, operands[position]))?.turns)
}

fn constant(roles: &Roles<'_>, value: ValueId) -> Option<Scalar> {
    if let Op::Constant(array) = &roles.definition(value)?.1.op { array.as_splat() } else { None }
}

/// An index on one turn of a loop, if it is a counter, perhaps clamped or reversed.
fn integer(roles: &Roles<'_>, value: ValueId, counter: &dyn Fn(ValueId) -> Option<i128>) -> Option<i128> {
    let Some((_, Instruction { op: Op::Binary(function), operands, .. })) = roles.definition(value) else {
        return constant(roles, value).map(Scalar::to_integer).or_else(|| counter(value));
    };
    let fixed = operands.iter().position(|&operand| constant(roles, operand).is_some())?;
    let [x, y] = [integer(roles, operands[fixed], counter)?, integer(roles, operands[1 - fixed], counter)?];
    match function {
        Binary::Min => Some(x.min(y)),
        Binary::Max => Some(x.max(y)),
        Binary::Sub if fixed == 0 && (0..=x).contains(&y) => Some(x - y),
        _ => None,
    }
}

/// Whether a formula takes no longer to compute at every turn than to load.
fn is_cheap(formula: &Program, blocking: &Blocking) -> bool {
    use Binary::{Add, And, Max, Min, Or, Sub};
    let mut wide = formula.instructions().iter().filter(|it| blocking.is_wide(&formula.ty(it.results[0]).shape));
    wide.all(|it| !matches!(it.op, Op::Binary(function) if !matches!(function, Add | Sub | Min | Max | And | Or)))
}
