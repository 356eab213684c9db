//! Branches and loops.
//!
//! Each takes the form that what is known allows. A known condition leaves only its branch. A loop is traced once if its
//! carries keep their shapes, and is otherwise followed on the host, turn by turn.

use einloom::{
    ArrayType, DType, Error, ErrorKind, Tensor, Tree, at_once, catch_misuse, cond, scan, unfold, while_loop,
};

use super::{Nature, Op};
use crate::evaluate::{Call, Value};
use crate::fault::{Outcome, refuse, require};
use crate::graph::Graph;

pub(super) const OPS: &[Op] = &[
    Op::values("If", branch).reading(&[0]),
    Op::values("Loop", repeat).reading(&[0, 1]).that(Nature::Repeats),
    Op::values("Scan", scan_slices).since(9),
];

/// The value of a condition, unless it is being traced.
fn truth(condition: &Tensor) -> Option<bool> {
    match condition.untraced().item() {
        Err(error) if error.kind() == ErrorKind::Trace => None,
        known => Some(known.or_raise()),
    }
}

fn branch(call: &Call) -> Vec<Value> {
    let (condition, run) = (call.input(0), |name| call.run(call.required(name), Vec::new()));
    match truth(condition) {
        Some(holds) => run(if holds { "then_branch" } else { "else_branch" }),
        None => cond(&condition.reshape([]), || run("then_branch"), || run("else_branch")),
    }
}

/// A loop between two turns.
#[derive(Clone, Tree)]
struct State {
    turn: Tensor,
    goes_on: Tensor,
    carries: Vec<Value>,
}

struct Loop<'a> {
    call: &'a Call<'a>,
    body: &'a Graph,
    first: State,
}

fn repeat(call: &Call) -> Vec<Value> {
    let goes_on = call.optional(1).map_or_else(|| Tensor::scalar(true), |condition| condition.reshape([]));
    let first = State { turn: Tensor::scalar(0_i64), goes_on, carries: call.values(2) };
    let repeated = Loop { call, body: call.required("body"), first };
    // A failure that is not the traced form's own comes again on the host.
    let (last, stacked) = catch_misuse(|| repeated.counted()).ok().flatten().unwrap_or_else(|| repeated.on_host());
    last.carries.into_iter().chain(stacked.into_iter().map(Value::Tensor)).collect()
}

impl Loop<'_> {
    /// The next state, and the outputs that are stacked.
    fn turn(&self, state: &State) -> (State, Vec<Tensor>) {
        let given = [&state.turn, &state.goes_on].into_iter().zip(&self.body.input_types).map(|(scalar, declared)| {
            Value::Tensor(scalar.reshape(vec![1; declared.as_ref().map_or(0, |ty| ty.shape.rank())]))
        });
        let mut outputs = self.call.run_turn(self.body, &state.turn, given.chain(state.carries.clone()).collect());
        let rows = rows(&mut outputs, state.carries.len() + 1);
        // The standard would ignore this where the loop starts without a condition, but exporters count on it.
        let goes_on = outputs.remove(0).tensor().reshape([]);
        (State { turn: at_once(|| &state.turn + 1), goes_on, carries: outputs }, rows)
    }

    /// Whether there is another turn.
    fn continues(&self, state: &State) -> Tensor {
        let limit = self.call.optional(0).map(|limit| state.turn.lt(limit.reshape([])));
        limit.into_iter().fold(state.goes_on.clone(), |goes_on, is_below| goes_on & is_below)
    }

    /// The loop, if the number of its turns is known. This form can be differentiated.
    fn counted(&self) -> Option<(State, Vec<Tensor>)> {
        let limit = self.call.optional(0)?.untraced().cast(DType::I64).item::<i64>().ok()?;
        let turns = if truth(&self.first.goes_on)? { limit.max(0) as usize } else { 0 };
        let mut runs_all = false;
        let unfolded = unfold(turns, &self.first, |state| {
            let (next, rows) = self.turn(&State { goes_on: Tensor::scalar(true), ..state.clone() });
            runs_all = turns == 0 || truth(&next.goes_on) == Some(true);
            (next, rows)
        });
        runs_all.then_some(unfolded)
    }

    /// Follows the loop for as long as it is known to go on. Any rest becomes a loop of the program.
    fn on_host(&self) -> (State, Vec<Tensor>) {
        let (mut state, mut turns, carried) = (self.first.clone(), Vec::new(), self.first.carries.len() + 1);
        loop {
            match truth(&at_once(|| self.continues(&state))) {
                Some(true) => {
                    let (next, rows) = self.turn(&state);
                    turns.push(rows);
                    state = next;
                }
                Some(false) => return (state, stacked(&turns, self.body, carried)),
                None if self.body.outputs.len() > carried => {
                    let cause = "its shapes depend on when it stops, which is not known within `jit` or `vmap`";
                    Error::new(ErrorKind::Trace, format_args!("{cause}: a `Session` runs such a model")).raise()
                }
                None => return (while_loop(&state, |it| self.continues(it), |it| self.turn(it).0), Vec::new()),
            }
        }
    }
}

/// Takes the outputs of a turn that follow those which are `carried`.
fn rows(outputs: &mut Vec<Value>, carried: usize) -> Vec<Tensor> {
    require!(outputs.len() >= carried, "its body gives fewer outputs than it carries");
    outputs.split_off(carried).iter().map(|row| row.tensor().clone()).collect()
}

/// The [`rows`] of all turns. Without a turn, they have the types that the body declares.
fn stacked(turns: &[Vec<Tensor>], body: &Graph, carried: usize) -> Vec<Tensor> {
    let stack = |(output, declared): (usize, &Option<ArrayType>)| match (turns, declared) {
        ([], Some(row)) => Tensor::zeros([&[0], &row.shape[..]].concat(), row.dtype),
        ([], None) => refuse!("it has no turn, and its body does not declare the types of its outputs"),
        _ => Tensor::stack(turns.iter().map(|rows| &rows[output]), 0),
    };
    body.output_types.iter().skip(carried).enumerate().map(stack).collect()
}

fn scan_slices(call: &Call) -> Vec<Value> {
    let (mut carries, count) = (call.values(0), call.required::<usize>("num_scan_inputs"));
    require!((1..=carries.len()).contains(&count), "it cannot scan {count} of {} inputs", carries.len());
    let scanned = carries.split_off(carries.len() - count);
    let setting = |name, position: usize| call.or::<Vec<isize>>(name, Vec::new()).get(position).copied().unwrap_or(0);
    let in_order = |x: Tensor, name, position| if setting(name, position) == 0 { x } else { x.flip(0) };
    let slices =
        Vec::from_iter(scanned.iter().enumerate().map(|(at, x)| {
            in_order(x.tensor().moveaxis(setting("scan_input_axes", at), 0), "scan_input_directions", at)
        }));
    let (body, sequence) = (call.required("body"), (Tensor::arange(slices[0].size(0), DType::I64), slices));
    let step = |carries: &Vec<Value>, (turn, slices): &(Tensor, Vec<Tensor>)| {
        let inputs = carries.iter().cloned().chain(slices.iter().cloned().map(Value::Tensor)).collect();
        let mut outputs = call.run_turn(body, turn, inputs);
        let rows = rows(&mut outputs, carries.len());
        (outputs, rows)
    };
    let on_host = |_| {
        let (length, mut carries, mut turns) = (sequence.0.numel(), carries.clone(), Vec::new());
        require!(sequence.1.iter().all(|x| x.size(0) == length), "its inputs differ in length");
        for turn in 0..length {
            let (next, rows) = step(&carries, &sequence.map(|x| x.index(turn)));
            turns.push(rows);
            carries = next;
        }
        let stacked = stacked(&turns, body, carries.len());
        (carries, stacked)
    };
    let (last, stacked) = catch_misuse(|| scan(&carries, &sequence, step)).unwrap_or_else(on_host);
    let placed =
        |(at, x)| Value::Tensor(in_order(x, "scan_output_directions", at).moveaxis(0, setting("scan_output_axes", at)));
    last.into_iter().chain(stacked.into_iter().enumerate().map(placed)).collect()
}
