//! Buffers, and copying between them and the host.

use std::any::Any;
use std::sync::mpsc;

use wgpu::BufferUsages;

use super::WgpuDriver;
use crate::{Buffer, Driver, GpuError};

/// What kernels and copies need of a buffer.
const USAGE: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

/// Large arrays go to and from the host in pieces of this size, so that they never need twice their memory.
const STAGING_BYTES: usize = 32 << 20;

/// A smaller write waits in the host's memory for the next submission.
const EAGER_BYTES: usize = 1 << 20;

/// The unit of every copy.
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

/// Memory on a device that `wgpu` has opened.
#[derive(Clone, Debug)]
pub struct WgpuBuffer(wgpu::Buffer);

impl WgpuBuffer {
    /// Takes a buffer that was made on [`WgpuDriver::device`].
    pub fn new(buffer: wgpu::Buffer) -> Result<WgpuBuffer, GpuError> {
        let (size, usage) = (buffer.size(), buffer.usage());
        if !usage.contains(USAGE) {
            return Err(GpuError::Unsupported(format!("a buffer needs {USAGE:?}, but this one has {usage:?}")));
        }
        if size == 0 || !size.is_multiple_of(WORD as u64) {
            return Err(GpuError::Unsupported(format!("a buffer's size must be a positive multiple of 4, not {size}")));
        }
        Ok(WgpuBuffer(buffer))
    }

    /// The buffer itself. Elements narrower than four bytes are packed, as they are on the host.
    pub fn raw(&self) -> &wgpu::Buffer {
        &self.0
    }
}

impl Buffer for WgpuBuffer {
    fn bytes(&self) -> usize {
        self.0.size() as usize
    }
}

pub(super) fn raw(buffer: &dyn Buffer) -> &wgpu::Buffer {
    (buffer as &dyn Any).downcast_ref::<WgpuBuffer>().expect("the buffer is this driver's").raw()
}

impl WgpuDriver {
    pub(super) fn storage(&self, bytes: usize) -> Result<WgpuBuffer, GpuError> {
        if bytes as u64 > self.limits.max_buffer_size / WORD as u64 * WORD as u64 {
            return Err(self.out_of_memory(bytes));
        }
        // A binding holds at least one element, of any dtype.
        self.create(bytes.max(size_of::<u64>()), USAGE).map(WgpuBuffer)
    }

    fn create(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer, GpuError> {
        let size = bytes.next_multiple_of(WORD) as u64;
        let descriptor = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        let attempt = || self.checked(bytes, || self.device.create_buffer(&descriptor));
        match attempt() {
            // Buffers that were dropped are freed once their kernels have run.
            Err(GpuError::OutOfMemory { .. }) => self.finish().and_then(|()| attempt()),
            result => result,
        }
    }

    pub(super) fn upload(&self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<(), GpuError> {
        for (offset, piece) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks(STAGING_BYTES)) {
            let (words, rest) = piece.as_chunks::<WORD>();
            self.checked(piece.len(), || {
                if !words.is_empty() {
                    self.queue.write_buffer(buffer, offset, words.as_flattened());
                }
                if !rest.is_empty() {
                    let mut last = [0; WORD];
                    last[..rest.len()].copy_from_slice(rest);
                    self.queue.write_buffer(buffer, offset + size_of_val(words) as u64, &last);
                }
                if piece.len() >= EAGER_BYTES {
                    self.queue.submit([]);
                }
            })?;
            if piece.len() == STAGING_BYTES {
                self.finish()?;
            }
        }
        Ok(())
    }

    pub(super) fn download(&self, buffer: &wgpu::Buffer, bytes: &mut [u8]) -> Result<(), GpuError> {
        if bytes.is_empty() {
            return self.finish();
        }
        let failure = |error: &dyn std::error::Error| GpuError::Driver(format!("cannot read a buffer: {error}"));
        let staging = self.create(bytes.len().min(STAGING_BYTES), BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        for (offset, piece) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks_mut(STAGING_BYTES)) {
            let (size, (sender, mapped)) = (piece.len().next_multiple_of(WORD) as u64, mpsc::channel());
            self.checked(piece.len(), || {
                let mut encoder = self.device.create_command_encoder(&Default::default());
                encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, size);
                self.queue.submit([encoder.finish()]);
                staging.map_async(wgpu::MapMode::Read, ..size, move |result| drop(sender.send(result)));
            })?;
            self.finish()?;
            // Another thread's wait may be the one that calls back.
            mapped.recv().map_err(|error| failure(&error))?.map_err(|error| failure(&error))?;
            let view = staging.get_mapped_range(..size).map_err(|error| failure(&error))?;
            piece.copy_from_slice(&view[..piece.len()]);
            drop(view);
            self.checked(0, || staging.unmap())?;
        }
        Ok(())
    }
}
