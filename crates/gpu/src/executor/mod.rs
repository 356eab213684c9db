//! Runs a plan on a GPU: finds buffers for its arguments, results and workspace, and queues its commands.

mod block;
mod frame;
mod queue;

use einloom_core::{Array, ArrayType};
use einloom_loops::{Plan, Work};
use einloom_runtime::{Convention, Offloaded, RuntimeError, Tally, Tuning};

use self::block::Block;
use self::frame::Frame;
use self::queue::Queue;
use crate::Gpu;

/// A plan with its kernels compiled. Between runs it holds no memory of the device but its constants.
pub(crate) struct Executor {
    gpu: Gpu,
    block: Block,
    convention: Convention,
}

impl Executor {
    pub fn new(gpu: &Gpu, plan: Plan, tuning: Option<&Tuning<'_>>) -> Result<Executor, RuntimeError> {
        block::check_routines(gpu, &plan)?;
        Ok(Executor { gpu: gpu.clone(), convention: Convention::of(&plan), block: Block::new(plan, gpu, tuning)? })
    }
}

impl Offloaded for Executor {
    fn run(&self, arguments: &mut [Array], tallies: &[Tally]) -> Result<Vec<Array>, RuntimeError> {
        let (gpu, Convention { outputs: results, consumed, harmless_steps, may_fail_late }) =
            (&self.gpu, &self.convention);
        // All memory is found before any is written, so that a lack of it harms no argument. The workspace comes first,
        // since it then gets the same buffers on every call.
        let slots = self.block.slots.iter().map(|&bytes| gpu.allocate(bytes)).collect::<Result<Vec<_>, _>>()?;
        let input = |(position, argument)| match consumed.binary_search(&position) {
            Ok(_) => gpu.writable(argument, !may_fail_late),
            Err(_) => gpu.readable(argument),
        };
        let inputs = arguments.iter().enumerate().map(input).collect::<Result<Vec<_>, _>>()?;
        let output = |(ty, argument): &(ArrayType, Option<usize>)| match *argument {
            Some(position) => Ok(inputs[position].clone()),
            None => gpu.allocate(ty.bytes()),
        };
        let outputs = results.iter().map(output).collect::<Result<Vec<_>, _>>()?;

        let on_host = |(position, argument): (usize, &Array)| {
            let is_unchanged = consumed.binary_search(&position).is_err();
            (is_unchanged && !argument.storage().is_device_only()).then(|| argument.clone())
        };
        let on_host = Vec::from_iter(arguments.iter().enumerate().map(on_host));

        let mut queue = Queue::new(gpu, tallies);
        let (mut frame, (harmless, rest)) = (
            Frame::new(&self.block, [&inputs, &outputs, &slots], &on_host),
            self.block.steps.split_at(*harmless_steps),
        );
        frame.run(harmless, &mut queue)?;
        frame.run(rest, &mut queue).inspect_err(|_| self.convention.forfeit(arguments))?;
        queue.flush()?;
        Ok(outputs.into_iter().zip(results).map(|(output, (ty, _))| output.into_array(ty)).collect())
    }

    fn kernels(&self) -> &[Work] {
        &self.block.kernels
    }

    fn footprint(&self) -> usize {
        self.block.footprint
    }
}
