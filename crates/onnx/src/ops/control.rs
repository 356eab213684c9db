//! Branches and loops.
//!
//! Each takes the form that what is known allows. A known condition leaves only its branch. A loop is traced once if its
//! carries keep their shapes, and is otherwise followed on the host, turn by turn.

use einloom::{DType, ErrorKind, Tensor, catch_misuse, cond, scan, unfold, while_loop};

use super::{Nature, Op};
use crate::evaluate::{Call, Value};
use crate::fault::{Outcome, require};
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
#[derive(Clone, einloom::Tree)]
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
    // A failure that is not one of these forms' own comes again on the host.
    let traced = catch_misuse(|| repeated.counted().or_else(|| repeated.while_traced()));
    let (last, stacked) = traced.ok().flatten().unwrap_or_else(|| repeated.on_host());
    last.carries.into_iter().chain(stacked.into_iter().map(Value::Tensor)).collect()
}

impl Loop<'_> {
    /// The next state, and the outputs that are stacked.
    fn turn(&self, state: &State) -> (State, Vec<Tensor>) {
        let given = [&state.turn, &state.goes_on].map(|scalar| Value::Tensor(scalar.clone()));
        let mut outputs = self.call.run_turn(self.body, &state.turn, [&given[..], &state.carries].concat());
        require!(outputs.len() > state.carries.len(), "its body gives fewer outputs than it carries");
        let rows = outputs.split_off(state.carries.len() + 1).iter().map(|row| row.tensor().clone()).collect();
        let goes_on = outputs.remove(0).tensor().reshape([]);
        // Without a condition at the start, the body's is ignored.
        let goes_on = if self.call.optional(1).is_some() { goes_on } else { state.goes_on.clone() };
        (State { turn: &state.turn + 1, goes_on, carries: outputs }, rows)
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

    /// The loop as one of the program, where the host could not follow it.
    fn while_traced(&self) -> Option<(State, Vec<Tensor>)> {
        let (next, rows) = self.turn(&self.first);
        let is_hidden = [&self.first, &next].into_iter().any(|state| truth(&self.continues(state)).is_none());
        let last = || while_loop(&self.first, |state| self.continues(state), |state| self.turn(state).0);
        (is_hidden && rows.is_empty()).then(|| (last(), rows))
    }

    fn on_host(&self) -> (State, Vec<Tensor>) {
        let (mut state, mut turns) = (self.first.clone(), Vec::new());
        while self.must_continue(&state) {
            let (mut next, rows) = self.turn(&state);
            next.turn = Tensor::scalar(turns.len() as i64 + 1);
            turns.push(rows);
            state = next;
        }
        let count = self.body.outputs.len().saturating_sub(state.carries.len() + 1);
        let stacked = |output: usize| match turns.is_empty() {
            true => self.turn(&state).1[output].unsqueeze(0).narrow(0, 0, 0),
            false => Tensor::stack(turns.iter().map(|rows| &rows[output]), 0),
        };
        (state.clone(), (0..count).map(stacked).collect())
    }

    fn must_continue(&self, state: &State) -> bool {
        let unknown =
            "its shapes depend on when it stops, which is not known within `jit` or `vmap`: a `Session` runs it";
        truth(&self.continues(state)).unwrap_or_else(|| einloom::Error::new(ErrorKind::Trace, unknown).raise())
    }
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
    let turns = Tensor::arange(slices[0].size(0), DType::I64);
    let (last, stacked) = scan(&carries, &(turns, slices), |carries, (turn, slices)| {
        let inputs = carries.iter().cloned().chain(slices.iter().cloned().map(Value::Tensor)).collect();
        let mut outputs = call.run_turn(call.required("body"), turn, inputs);
        require!(outputs.len() >= carries.len(), "its body gives fewer outputs than it carries");
        let rows = Vec::from_iter(outputs.split_off(carries.len()).iter().map(|row| row.tensor().clone()));
        (outputs, rows)
    });
    let placed =
        |(at, x)| Value::Tensor(in_order(x, "scan_output_directions", at).moveaxis(0, setting("scan_output_axes", at)));
    last.into_iter().chain(stacked.into_iter().enumerate().map(placed)).collect()
}
