//! Gathers the commands of one run, and submits them together unless the host needs a value before.

use std::sync::Arc;
use std::time::Instant;

use einloom_runtime::Tally;

use super::block::Compiled;
use crate::memory::WORD;
use crate::{Buffer, Command, Gpu, GpuError};

/// A long loop is submitted in parts of this many commands, so that the device need not wait for all of it.
const MAX_COMMANDS: usize = 4096;

pub(super) struct Queue<'a> {
    gpu: &'a Gpu,
    commands: Vec<Command>,
    /// What they add up to, in the units of [`Description::submission_work`](crate::Description::submission_work).
    work: usize,
    tallies: &'a [Tally],
}

impl<'a> Queue<'a> {
    /// With a tally for each kernel, each launch runs alone and is timed.
    pub fn new(gpu: &'a Gpu, tallies: &'a [Tally]) -> Queue<'a> {
        Queue { gpu, commands: Vec::new(), work: 0, tallies }
    }

    pub fn launch(&mut self, kernel: &Compiled, arguments: Vec<Arc<dyn Buffer>>) -> Result<(), GpuError> {
        let command = Command::Launch { code: kernel.code.clone(), arguments };
        let Some(tally) = self.tallies.get(kernel.number) else { return self.push(command, kernel.work) };
        self.flush()?;
        self.gpu.wait()?;
        let start = Instant::now();
        self.gpu.submit(&[command])?;
        self.gpu.wait().map(|()| tally.add(start.elapsed()))
    }

    pub fn copy(&mut self, source: &Arc<dyn Buffer>, target: &Arc<dyn Buffer>, bytes: usize) -> Result<(), GpuError> {
        if bytes == 0 || Arc::ptr_eq(source, target) {
            return Ok(());
        }
        let (source, target, bytes) = (source.clone(), target.clone(), bytes.next_multiple_of(WORD));
        self.push(Command::Copy { source, offset: 0, target, bytes }, bytes)
    }

    pub fn read(&mut self, buffer: &Arc<dyn Buffer>, bytes: &mut [u8]) -> Result<(), GpuError> {
        self.flush()?;
        self.gpu.read(&**buffer, bytes)
    }

    pub fn read_scalar<const BYTES: usize>(&mut self, buffer: &Arc<dyn Buffer>) -> Result<[u8; BYTES], GpuError> {
        let mut bytes = [0; BYTES];
        self.read(buffer, &mut bytes).map(|()| bytes)
    }

    pub fn write(&mut self, buffer: &Arc<dyn Buffer>, bytes: &[u8]) -> Result<(), GpuError> {
        self.flush()?;
        self.gpu.driver().write(&**buffer, bytes)
    }

    pub fn flush(&mut self) -> Result<(), GpuError> {
        if !self.commands.is_empty() {
            self.gpu.submit(&self.commands)?;
            self.commands.clear();
            self.work = 0;
        }
        Ok(())
    }

    fn push(&mut self, command: Command, work: usize) -> Result<(), GpuError> {
        if self.gpu.description().submission_work.is_some_and(|most| self.work.saturating_add(work) > most) {
            self.flush()?;
        }
        self.commands.push(command);
        self.work = self.work.saturating_add(work);
        if self.commands.len() < MAX_COMMANDS { Ok(()) } else { self.flush() }
    }
}
