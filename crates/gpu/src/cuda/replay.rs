//! Turns a list of commands that comes a second time into a CUDA graph, which then starts them all in one call.

#![expect(unsafe_code, reason = "foreign calls")]

use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaGraph, CudaStream, result};
use einloom_runtime::Cache;

use super::CudaBuffer;
use super::kernel::{CudaCode, enqueue};
use crate::{Code, Command, GpuError};

/// A graph is no quicker to launch than fewer commands are.
const MIN_COMMANDS: usize = 4;
/// A guess at what the driver keeps for each command of a graph.
const NODE_BYTES: usize = 4 << 10;
/// Room for some sixteen thousand commands.
const CACHE_BYTES: usize = 64 << 20;
/// Capturing a command takes as long as several launches, and is lost on a caller whose addresses seldom come again. So
/// beyond a first cacheful, only one in this many is captured.
const COMMANDS_PER_CAPTURE: usize = 32;
const MAX_CREDIT: usize = CACHE_BYTES / NODE_BYTES * COMMANDS_PER_CAPTURE;

pub(super) struct Replays {
    /// Commands are captured on a stream of their own, where no other thread's allocations and frees can join them.
    recorder: Arc<CudaStream>,
    known: Cache<Vec<u64>, Sighting>,
    /// Each command earns one, and capturing it costs [`COMMANDS_PER_CAPTURE`].
    credit: usize,
}

#[derive(Clone)]
enum Sighting {
    Once,
    Captured(Arc<Graph>),
    Refused,
}

struct Graph {
    graph: CudaGraph,
    /// Its kernels stay loaded. Its buffers need not stay: a list names one only while there is memory at its address.
    _code: Vec<Arc<dyn Code>>,
}

// SAFETY: a graph may be used by any thread, if by one at a time. Only `Replays` reaches it, through `&mut self`.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Sync for Graph {}

impl Replays {
    pub fn new(recorder: Arc<CudaStream>) -> Replays {
        Replays { recorder, known: Cache::new(CACHE_BYTES), credit: MAX_CREDIT }
    }

    /// Starts commands on a stream, whose context is this thread's.
    pub fn submit(&mut self, commands: &[Command], stream: &CudaStream) -> Result<(), GpuError> {
        match self.graph(commands) {
            // SAFETY: the graph does what the commands say, and their buffers are alive.
            Some(found) => Ok(unsafe { result::graph::launch(found.graph.cu_graph_exec(), stream.cu_stream()) }?),
            None => commands.iter().try_for_each(|command| enqueue(command, stream)),
        }
    }

    fn graph(&mut self, commands: &[Command]) -> Option<Arc<Graph>> {
        let key = (commands.len() >= MIN_COMMANDS).then(|| key(commands))?;
        let key_bytes = size_of_val(&*key);
        self.credit = MAX_CREDIT.min(self.credit + commands.len());
        match self.known.get(&key) {
            Some(Sighting::Captured(graph)) => return Some(graph),
            Some(Sighting::Refused) => {}
            None => self.known.insert(key, Sighting::Once, key_bytes),
            Some(Sighting::Once) if self.credit < COMMANDS_PER_CAPTURE * commands.len() => {}
            // A graph only ever adds speed. If a command itself is at fault, launching it will tell.
            Some(Sighting::Once) => match self.capture(commands) {
                None => self.known.insert(key, Sighting::Refused, key_bytes),
                Some(graph) => {
                    self.known.insert(key, Sighting::Captured(graph.clone()), key_bytes + NODE_BYTES * commands.len());
                    return Some(graph);
                }
            },
        }
        None
    }

    fn capture(&mut self, commands: &[Command]) -> Option<Arc<Graph>> {
        self.credit -= COMMANDS_PER_CAPTURE * commands.len();
        self.recorder.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED).ok()?;
        let recorded = commands.iter().try_for_each(|command| enqueue(command, &self.recorder));
        let graph = self.recorder.end_capture(CUgraphInstantiate_flags(0)).ok()?.filter(|_| recorded.is_ok())?;
        let code = commands.iter().filter_map(|command| match command {
            Command::Launch { code, .. } => Some(code.clone()),
            Command::Copy { .. } => None,
        });
        Some(Arc::new(Graph { graph, _code: code.collect() }))
    }
}

/// Equal only for the same commands on the same buffers: what an identity stands for tells how many words follow it.
fn key(commands: &[Command]) -> Vec<u64> {
    let mut key = Vec::new();
    for command in commands {
        match command {
            Command::Launch { code, arguments } => {
                key.extend([CudaCode::of(&**code).identity, arguments.len() as u64]);
                key.extend(arguments.iter().map(|buffer| CudaBuffer::of(&**buffer).identity));
            }
            Command::Copy { source, offset, target, bytes } => {
                key.extend([source, target].map(|buffer| CudaBuffer::of(&**buffer).identity));
                key.extend([*offset as u64, *bytes as u64]);
            }
        }
    }
    key
}
