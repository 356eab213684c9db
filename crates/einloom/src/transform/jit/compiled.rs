//! One compiled form of a jitted function, on flat lists of tensors.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use einloom_core::{Array, ArrayType, DType};
use einloom_graph::{Builder, Program, rewrite};
use einloom_runtime::{Alias, Executable, Stage};

use crate::backend::{self, Target};
use crate::devices::Commitment;
use crate::tensor::evaluate;
use crate::tensor::graph::{Scalars, replay};
use crate::tensor::tracing::Trace;
use crate::{Profile, Result, Tensor};

/// A program from `(state..., arguments..., captured...)` to `(updated state..., results...)`.
pub(super) struct Compiled {
    program: Arc<Program>,
    /// One for each leaf of the state that is updated.
    aliases: Vec<Alias>,
    captured: Vec<Tensor>,
    target: Target,
    executable: Executable,
}

impl Compiled {
    /// Ends `trace`, in which the state's leaves went from `before` to `after`, and compiles it for the device that
    /// its arguments, with this `commitment`, and what it captured call for. Its last placeholders stand for `weights`,
    /// which then count as captured.
    pub(super) fn new(
        trace: Trace,
        [before, after]: [&[&Tensor]; 2],
        results: &[&Tensor],
        weights: &[&Tensor],
        commitment: Commitment,
    ) -> Result<Compiled> {
        let updated = (0..before.len()).filter(|&leaf| !before[leaf].is(after[leaf]));
        let aliases: Vec<Alias> = updated.enumerate().map(|(output, input)| Alias { input, output }).collect();
        let outputs = Vec::from_iter(aliases.iter().map(|alias| after[alias.input]).chain(results.iter().copied()));
        let (program, captured) = trace.finish(&outputs, Scalars::Constants);
        let (captured, fixed) = settle(weights, &captured)?;
        let target = Target::following(captured.iter().map(Tensor::commitment).chain([commitment]).collect())?;
        let executable = target.compile(&program, &aliases, &fixed)?;
        Ok(Compiled { executable, program: Arc::new(program), aliases, captured, target })
    }

    /// The same code for other `weights`, of the same types and on the same device.
    pub(super) fn with_weights(&self, weights: &[&Tensor]) -> Result<Compiled> {
        let (captured, fixed) = settle(weights, &self.captured[weights.len()..])?;
        let executable = self.target.reuse(&self.executable, &fixed)?;
        Ok(Compiled { executable, program: self.program.clone(), aliases: self.aliases.clone(), captured, ..*self })
    }

    /// Updates the evaluated `state` in place, and gives the other results. After a failure, each leaf is as it was,
    /// or else lost.
    pub(super) fn run(
        &self,
        state: &mut [&mut Tensor],
        arguments: &[&Tensor],
    ) -> Result<impl Iterator<Item = Tensor> + use<>> {
        static EMPTY: LazyLock<Array> = LazyLock::new(|| Array::zeros(ArrayType::new(DType::U8, [0])));
        let mut arrays = Vec::with_capacity(self.program.inputs().len());
        arrays.resize(state.len(), EMPTY.clone());
        for argument in arguments.iter().copied().chain(&self.captured) {
            arrays.push(argument.array()?.clone());
        }

        let mut loan = Loan::new(state, arrays);
        let mut results = match self.target.run(&self.executable, &mut loan.arrays) {
            Ok(results) => results.into_iter(),
            Err(error) => {
                drop(loan);
                let is_taken = |leaf: &&mut &mut Tensor| leaf.evaluated().is_some_and(|array| array.ty() != leaf.ty());
                state.iter_mut().filter(is_taken).for_each(|leaf| leaf.overwrite(leaf.lost(&error)));
                return Err(error);
            }
        };
        self.aliases.iter().zip(&mut results).for_each(|(alias, array)| loan.update(alias.input, array));
        Ok(results.map(Tensor::from_array))
    }

    /// As [`run`](Self::run), but it only adds the program's ops to the graph behind the tensors.
    pub(super) fn replay(
        &self,
        state: &mut [&mut Tensor],
        arguments: &[&Tensor],
    ) -> impl Iterator<Item = Tensor> + use<> {
        let inputs = state.iter().map(|leaf| &**leaf).chain(arguments.iter().copied()).chain(&self.captured);
        let mut results = replay(&self.program, inputs.cloned().collect()).into_iter();
        self.aliases.iter().zip(&mut results).for_each(|(alias, value)| state[alias.input].overwrite(value));
        results
    }

    /// Whether something that the closure captured requires a gradient.
    pub(super) fn is_tracked(&self) -> bool {
        self.captured.iter().any(Tensor::is_tracked)
    }

    /// Profiles runs on a copy of `leaves`, which are the state's and then the arguments'.
    pub(super) fn profile(&self, leaves: &[&Tensor], duration: Duration) -> Result<Profile> {
        evaluate(leaves)?;
        let inputs = leaves.iter().copied().chain(&self.captured);
        let arrays = inputs.map(|input| input.array().cloned()).collect::<Result<Vec<_>>>()?;
        // Every rank must make as many runs, whatever its clock says.
        let duration = if self.program.has_effect() { Duration::ZERO } else { duration };
        Profile::measure(&self.executable, &self.aliases, arrays, duration)
    }

    pub(super) fn kernel_count(&self) -> usize {
        self.executable.kernel_count()
    }

    pub(super) fn describe(&self, stage: Stage) -> Result<String> {
        self.target.describe(&self.program, &self.aliases, self.captured.len(), stage)
    }

    /// The program as StableHLO text, with what it captured as constants.
    pub(super) fn to_stablehlo(&self) -> Result<String> {
        let mut builder = Builder::new();
        let passed = self.program.input_types().take(self.program.inputs().len() - self.captured.len());
        let mut inputs = Vec::from_iter(passed.map(|ty| builder.input(ty.clone())));
        for captured in &self.captured {
            inputs.push(builder.constant(captured.fetched()?.clone()));
        }
        let outputs = builder.inline(&self.program, &inputs).expect("these are the program's own inputs");
        crate::stablehlo::export(&rewrite::simplify(&builder.finish(&outputs)), &self.aliases)
    }

    pub(super) fn cost(&self) -> usize {
        backend::cost(&self.program, &self.executable)
    }
}

/// The inputs of a program that never change, evaluated and dense, and their arrays.
fn settle(weights: &[&Tensor], captured: &[Tensor]) -> Result<(Vec<Tensor>, Vec<Array>)> {
    let fixed = Vec::from_iter(weights.iter().copied().chain(captured));
    evaluate(&fixed)?;
    let fixed: Vec<Tensor> = fixed.into_iter().map(Tensor::contiguous).collect::<Result<_>>()?;
    let arrays = fixed.iter().map(|tensor| tensor.array().cloned()).collect::<Result<_>>()?;
    Ok((fixed, arrays))
}

/// A program's arguments, the first of them moved out of the state so that it owns them alone. However the call ends,
/// they go back.
struct Loan<'a, 'state> {
    state: &'a mut [&'state mut Tensor],
    arrays: Vec<Array>,
}

impl<'a, 'state> Loan<'a, 'state> {
    fn new(state: &'a mut [&'state mut Tensor], arrays: Vec<Array>) -> Self {
        let mut loan = Loan { state, arrays };
        loan.exchange();
        loan
    }

    fn update(&mut self, leaf: usize, array: Array) {
        self.arrays[leaf] = array;
        self.state[leaf].count_write();
    }

    fn exchange(&mut self) {
        self.state.iter_mut().zip(&mut self.arrays).for_each(|(leaf, array)| std::mem::swap(leaf.array_mut(), array));
    }
}

impl Drop for Loan<'_, '_> {
    fn drop(&mut self) {
        self.exchange();
    }
}
