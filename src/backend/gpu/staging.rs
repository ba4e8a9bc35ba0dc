//! Buffers that both the host and the device can reach, in turns.

use std::collections::VecDeque;
use std::sync::mpsc;

use wgpu::{Buffer, MapMode};

use crate::base::error::{Error, Result};

/// A buffer that the host can see, once the device is done with it.
pub struct Staging {
    buffer: Buffer,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl Staging {
    /// Asks for `buffer` to be mapped after all submitted work.
    pub fn map(buffer: Buffer, mode: MapMode) -> Self {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(mode, .., move |result| _ = sender.send(result));
        Self { buffer, mapped }
    }

    /// The mapped buffer, after a `wait` for the device if it takes one.
    pub fn ready(self, wait: impl FnOnce() -> Result<()>) -> Result<Buffer> {
        let mapped = self.mapped.try_recv().or_else(|_| wait().and_then(|()| self.mapped.recv().map_err(lost)))?;
        mapped.map(|()| self.buffer).map_err(lost)
    }
}

/// Why a buffer cannot be mapped.
pub fn lost<E>(_: E) -> Error {
    Error::Gpu("the device was lost".into())
}

/// The staging buffers that are not in the host's hands.
#[derive(Default)]
pub struct Pool {
    /// The oldest first.
    pub up: VecDeque<Staging>,
    pub down: Vec<Buffer>,
    /// Bytes of small writes, which wgpu stages itself until the next wait.
    pub staged: usize,
}
