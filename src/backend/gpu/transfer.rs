//! Moves data between the host and the device, through a few staging buffers that are used again and again.
//!
//! All cores fill or empty one of them while the device copies another.

use std::time::Instant;

use bytemuck::Pod;
use rayon::prelude::*;
use wgpu::{Buffer, BufferUsages, MapMode};

use super::context::{Context, lock};
use super::staging::{Staging, lost};
use crate::base::error::Result;

/// The bytes of a staging buffer.
const PIECE: usize = 16 << 20;
/// The bytes that one thread prepares at a time.
const BLOCK: usize = 128 << 10;
/// Writes of up to this many bytes are staged by wgpu.
const SMALL_WRITE: usize = 8 * BLOCK;
/// The most staging buffers in each direction. Running out of staging memory loses the device.
const PIECES: usize = 4;

impl Context {
    /// Hands `read` the first bytes of `staging`, and gives the buffer back for another use.
    pub(super) fn read_staged(&self, staging: Staging, bytes: usize, read: impl FnOnce(&[u8])) -> Result<Buffer> {
        let buffer = staging.ready(|| self.wait())?;
        read(&buffer.get_mapped_range(..).map_err(lost)?[..bytes]);
        buffer.unmap();
        self.usage().downloaded += bytes;
        Ok(buffer)
    }

    pub(super) fn upload<T: Pod + Sync>(&self, label: &str, data: &[T]) -> Result<Buffer> {
        let buffer = self.storage(label, size_of_val(data))?;
        self.write(&buffer, data).map(|()| buffer)
    }

    /// Fills the start of `buffer`, before any work that is submitted later.
    pub(super) fn write<T: Pod + Sync>(&self, buffer: &Buffer, data: &[T]) -> Result<()> {
        let bytes: &[u8] = bytemuck::cast_slice(data);
        if bytes.len() <= SMALL_WRITE {
            return self.write_small(buffer, bytes);
        }
        self.write_staged(buffer, data.len(), size_of::<T>(), |first, mut target| {
            target.copy_from_slice(&bytes[first * size_of::<T>()..][..target.len()])
        })
    }

    /// The same for rows of `length` values. `fill` gets the number of a row, and zeros for it and some that follow.
    pub(super) fn write_rows<T: Pod>(
        &self,
        buffer: &Buffer,
        rows: usize,
        length: usize,
        fill: impl Fn(usize, &mut [T]) + Sync,
    ) -> Result<()> {
        let row_bytes = length * size_of::<T>();
        let block = |first: usize, rows: usize| {
            let mut block = vec![T::zeroed(); rows * length];
            fill(first, &mut block);
            block
        };
        if rows * row_bytes <= SMALL_WRITE {
            return self.write_small(buffer, bytemuck::cast_slice(&block(0, rows)));
        }
        self.write_staged(buffer, rows, row_bytes, |first, mut target| {
            target.copy_from_slice(bytemuck::cast_slice(&block(first, target.len() / row_bytes)))
        })
    }

    /// Uploads `rows` through the staging buffers. `fill` gets a row's index, and the memory for it and the next rows.
    fn write_staged(
        &self,
        buffer: &Buffer,
        rows: usize,
        row_bytes: usize,
        fill: impl Fn(usize, wgpu::WriteOnly<[u8]>) + Sync,
    ) -> Result<()> {
        self.usage().uploaded += rows * row_bytes;
        let block_rows = BLOCK.div_ceil(row_bytes);
        for first in (0..rows).step_by(PIECE / row_bytes) {
            let (staging, bytes) = (self.empty_staging()?, (rows - first).min(PIECE / row_bytes) * row_bytes);
            let mut view = staging.get_mapped_range_mut(..).map_err(lost)?;
            let mut rest = view.slice(..bytes);
            let parts = std::iter::from_fn(|| rest.split_off(..rest.len().clamp(1, block_rows * row_bytes)));
            let parts = Vec::from_iter(parts).into_par_iter().enumerate();
            parts.for_each(|(part, target)| fill(first + part * block_rows, target));
            drop(view);
            staging.unmap();
            let offset = (first * row_bytes) as u64;
            self.submit(|encoder| encoder.copy_buffer_to_buffer(&staging, 0, buffer, offset, bytes as u64))?;
            lock(&self.pool).up.push_back(Staging::map(staging, MapMode::Write));
        }
        Ok(())
    }

    fn write_small(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.usage().uploaded += bytes.len();
        self.scoped(|| self.queue.write_buffer(buffer, 0, bytes))?;
        lock(&self.pool).staged += bytes.len();
        if lock(&self.pool).staged > PIECE { self.submit(|_| ()).and_then(|()| self.wait()) } else { Ok(()) }
    }

    fn empty_staging(&self) -> Result<Buffer> {
        let oldest =
            Some(lock(&self.pool)).filter(|pool| pool.up.len() >= PIECES).and_then(|mut pool| pool.up.pop_front());
        let fresh = || self.buffer("upload staging", PIECE, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
        oldest.map_or_else(|| fresh().map(|buffer| Staging::map(buffer, MapMode::Write)), Ok)?.ready(|| self.wait())
    }

    /// Fills `out` from the start of `buffer`, after all submitted work.
    pub(super) fn read<T: Pod + Send + Sync>(&self, buffer: &Buffer, out: &mut [T]) -> Result<()> {
        self.read_rows(buffer, out.len(), 1, |first, piece: &[T]| {
            let blocks = out[first..][..piece.len()].par_chunks_mut(BLOCK).zip(piece.par_chunks(BLOCK));
            blocks.for_each(|(out, block)| out.copy_from_slice(block));
        })
    }

    /// Hands `take` some rows of `length` values at a time, with the number of the first.
    pub(super) fn read_rows<T: Pod>(
        &self,
        buffer: &Buffer,
        rows: usize,
        length: usize,
        mut take: impl FnMut(usize, &[T]),
    ) -> Result<()> {
        let row_bytes = length * size_of::<T>();
        let bytes_from = |first: usize| (rows - first).min(PIECE / row_bytes) * row_bytes;
        let fetch = |first: usize| -> Result<(usize, Staging)> {
            let spare = lock(&self.pool).down.pop();
            let staging = spare.map_or_else(
                || self.buffer("download staging", PIECE, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
                Ok,
            )?;
            let (offset, bytes) = ((first * row_bytes) as u64, bytes_from(first) as u64);
            self.submit(|encoder| encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, bytes))?;
            Ok((first, Staging::map(staging, MapMode::Read)))
        };
        let mut pieces = (0..rows).step_by(PIECE / row_bytes).map(fetch);
        let mut next = pieces.next().transpose()?;
        while let Some((first, staging)) = next {
            self.wait()?;
            next = pieces.next().transpose()?;
            let spare =
                self.read_staged(staging, bytes_from(first), |bytes| take(first, bytemuck::cast_slice(bytes)))?;
            lock(&self.pool).down.push(spare);
        }
        Ok(())
    }

    /// Times copies of a buffer far larger than any cache.
    pub fn bandwidth(&self) -> Result<Bandwidth> {
        let bytes = self.binding().min(512 << 20) & !15;
        let (source, target, mut host) =
            (self.storage("copy source", bytes)?, self.storage("copy target", bytes)?, vec![1u8; bytes / 4]);
        let rate = |bytes: usize, copy: &mut dyn FnMut() -> Result<()>| {
            let mut timed = || {
                let start = Instant::now();
                copy().and_then(|()| self.wait()).map(|()| bytes as f64 / start.elapsed().as_secs_f64())
            };
            timed().and_then(|_| timed())
        };
        let eight = |encoder: &mut wgpu::CommandEncoder| {
            (0..8).for_each(|_| encoder.copy_buffer_to_buffer(&source, 0, &target, 0, bytes as u64))
        };
        Ok(Bandwidth {
            copy: rate(16 * bytes, &mut || self.submit(eight))?,
            upload: rate(host.len(), &mut || self.write(&source, &host))?,
            download: rate(host.len(), &mut || self.read(&source, &mut host))?,
        })
    }
}

/// Bytes per second.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Bandwidth {
    /// Read plus written, within the device.
    pub copy: f64,
    /// From the host.
    pub upload: f64,
    /// To the host.
    pub download: f64,
}
