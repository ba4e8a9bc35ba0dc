//! An open device: its faults, buffers, submissions and compiled kernels.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wgpu::{Buffer, BufferUsages};

use super::adapter::{Adapter, COOPERATIVE_FEATURES, Handle};
use super::cache::HandleCache;
use super::layout::{Layout, SweepShape};
use super::pipeline::Pipeline;
use super::shader::Kernel;
use super::staging::Pool;
use super::tile::{Tile, TileShape};
use super::tuning::{Fault, ProductTuning, Tuning};
use super::usage::Usage;
use crate::base::error::{Error, Result, fail};

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A shared handle to an open device, and how its kernels are set.
#[derive(Clone)]
pub(crate) struct Gpu {
    context: Arc<Context>,
    pub tuning: Tuning,
}

pub(crate) struct Context {
    pub adapter: Adapter,
    /// What it was opened with. Only the faults, the checks and the size of buffers come from here.
    opened: Tuning,
    /// The bytes of training data that may be on the device at once.
    pub budget: Option<u64>,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// The first thing that went wrong. wgpu reports errors through callbacks only.
    fault: Arc<FirstError>,
    pipelines: Mutex<HashMap<(Kernel, Layout), Pipeline>>,
    pub(super) handles: HandleCache,
    pub(super) pool: Mutex<Pool>,
    usage: Mutex<Usage>,
    /// Whether each dispatch is timed.
    pub(super) timed: AtomicBool,
    /// The cost that fitted the last full submission of any queue, or 0 before the first.
    pub(super) submission_cost: AtomicUsize,
}

#[derive(Default)]
struct FirstError(Mutex<Option<Error>>);

impl FirstError {
    fn record(&self, error: Error) {
        lock(&self.0).get_or_insert(error);
    }
}

fn error_of(error: wgpu::Error) -> Error {
    if let wgpu::Error::OutOfMemory { .. } = error { Error::GpuMemory } else { Error::Gpu(error.to_string().into()) }
}

/// Opens a device of our own, whose errors all go to `fault`.
fn request(
    adapter: &wgpu::Adapter,
    has_cooperative_matrices: bool,
    fault: &Arc<FirstError>,
) -> Result<(wgpu::Device, wgpu::Queue), wgpu::RequestDeviceError> {
    let mut features =
        wgpu::Features::SUBGROUP | wgpu::Features::MEMORY_DECORATION_COHERENT | wgpu::Features::TIMESTAMP_QUERY;
    if has_cooperative_matrices {
        features |= COOPERATIVE_FEATURES;
    }
    let descriptor = wgpu::DeviceDescriptor {
        required_features: features & adapter.features(),
        // SAFETY: the only experimental feature is cooperative matrices, whose kernels index within their arrays.
        // They run only where the calibration has checked their results, or where `GPUMF_GPU` asks for them.
        experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor))?;
    let (on_loss, on_error) = (Arc::clone(fault), Arc::clone(fault));
    device.set_device_lost_callback(move |_, message| {
        on_loss.record(Error::Gpu(format!("the device was lost. {message}").trim().into()))
    });
    device.on_uncaptured_error(Arc::new(move |error| on_error.record(error_of(error))));
    Ok((device, queue))
}

impl Deref for Gpu {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Gpu {
    pub fn open(adapter: &Adapter, tuning: Tuning, budget: Option<u64>) -> Result<Self> {
        if tuning.fault == Some(Fault::Start) {
            fail!(Gpu, "{} did not start (injected fault)", adapter.info.name);
        }
        let fault = Arc::default();
        let (device, queue) = match &adapter.handle {
            Handle::Lent(device, queue) => (device.clone(), queue.clone()),
            Handle::Closed(closed) => request(closed, adapter.cooperative.is_some(), &fault)
                .map_err(|error| Error::Gpu(format!("{} did not start: {error}", adapter.info.name).into()))?,
        };
        let context = Arc::new(Context {
            adapter: adapter.clone(),
            opened: tuning,
            budget,
            device,
            queue,
            fault,
            pipelines: Mutex::default(),
            handles: HandleCache::default(),
            pool: Mutex::default(),
            usage: Mutex::default(),
            timed: false.into(),
            submission_cost: 0.into(),
        });
        Ok(Self { context, tuning })
    }

    /// The same device with other lanes, workers or precision.
    pub fn tuned(&self, tuning: Tuning) -> Self {
        Self { context: Arc::clone(&self.context), tuning }
    }

    /// Returns the layout for f32 rows of `factors`.
    pub(super) fn layout(&self, factors: usize) -> Layout {
        self.get_sweep_layout(factors, SweepShape::PLAIN)
    }

    pub(super) fn get_sweep_layout(&self, factors: usize, shape: SweepShape) -> Layout {
        let coherent = self.device.features().contains(wgpu::Features::MEMORY_DECORATION_COHERENT);
        let tile = self.choose_tile(ProductTuning::default(), TileShape::Large);
        Layout { tile: Some(tile), ..Layout::new(factors, shape, self.adapter.info.lanes, self.tuning, coherent) }
    }

    /// Returns the variant of the matrix product that `tuning` selects and the device supports.
    pub(super) fn choose_tile(&self, tuning: ProductTuning, default_shape: TileShape) -> Tile {
        let cooperative = self.adapter.cooperative.filter(|_| tuning.cooperative == Some(true));
        Tile::new(tuning.tile.unwrap_or(default_shape), cooperative, self.get_workgroup_memory())
    }
}

impl Context {
    /// Frees the copies of host data that has been dropped.
    pub fn release_unowned_handles(&self) {
        self.handles.release_unowned();
    }

    /// The size of the largest buffer, in bytes.
    pub(super) fn binding(&self) -> usize {
        self.adapter.info.binding.min(self.opened.binding.unwrap_or(u64::MAX)) as usize
    }

    /// The most workgroup memory of a kernel, in bytes.
    pub(super) fn get_workgroup_memory(&self) -> usize {
        self.device.limits().max_compute_workgroup_storage_size as usize
    }

    /// How many loop trips one invocation may make. Mesa's software driver silently ends all loops after 65,535.
    pub(super) fn trips(&self) -> usize {
        if self.adapter.is_software() { 60_000 } else { 4_000_000 }
    }

    pub(super) fn check(&self) -> Result<()> {
        lock(&self.fault.0).take().map_or(Ok(()), Err)
    }

    /// Makes a resource or a submission. Its errors come back here, and never reach the handler of a lent device.
    pub(super) fn scoped<T>(&self, make: impl FnOnce() -> T) -> Result<T> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let made = make();
        scopes
            .into_iter()
            .rev()
            .filter_map(|scope| pollster::block_on(scope.pop()))
            .for_each(|error| self.fault.record(error_of(error)));
        self.check().map(|()| made)
    }

    /// How many kernels have been compiled.
    #[cfg(test)]
    pub fn compiled(&self) -> usize {
        lock(&self.pipelines).len()
    }

    pub(super) fn usage(&self) -> MutexGuard<'_, Usage> {
        lock(&self.usage)
    }

    /// What `work` asks of the device. Timing its dispatches adds waits and buffers of its own.
    pub fn metered(&self, timed: bool, work: impl FnOnce() -> Result<()>) -> Result<Usage> {
        *self.usage() = Usage::default();
        self.timed.store(timed && self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY), Ordering::Relaxed);
        let outcome = work();
        self.timed.store(false, Ordering::Relaxed);
        outcome.map(|()| self.usage().clone())
    }

    pub(super) fn encode(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<wgpu::CommandBuffer> {
        self.scoped(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            record(&mut encoder);
            encoder.finish()
        })
    }

    pub(super) fn send(&self, commands: wgpu::CommandBuffer) -> Result<()> {
        self.scoped(|| _ = self.queue.submit([commands]))
    }

    pub(super) fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        self.send(self.encode(record)?)
    }

    /// Waits for all that was submitted.
    pub(super) fn wait(&self) -> Result<()> {
        self.usage().waits += 1;
        lock(&self.pool).staged = 0;
        // `wgpu::Device::poll` panics when the driver has lost the device. The layer below it returns the error.
        let Some(core) = self.device.as_core() else { fail!(Gpu, "the device is not one of wgpu's native ones") };
        let polled = core.poll(wgpu::wgt::PollType::wait_indefinitely());
        self.check()?;
        polled.map(drop).map_err(|error| Error::Gpu(error.to_string().into()))
    }

    pub(super) fn buffer(&self, label: &str, bytes: usize, usage: BufferUsages) -> Result<Buffer> {
        self.usage().allocations += 1;
        // The least size holds one element of any array that a kernel declares.
        let size = bytes.max(128).next_multiple_of(16) as u64;
        self.scoped(|| {
            self.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some(label),
                size,
                usage,
                mapped_at_creation: false,
            })
        })
    }

    /// A zeroed buffer for kernels.
    pub(super) fn storage(&self, label: &str, bytes: usize) -> Result<Buffer> {
        match self.opened.fault {
            Some(Fault::Memory) => return Err(Error::GpuMemory),
            Some(Fault::Tight) if bytes > 1 << 20 => return Err(Error::GpuMemory),
            _ if bytes > self.binding() => {
                fail!(
                    Gpu,
                    "the job needs a buffer of {bytes} bytes for the {label}, and the limit is {}; use {Device} cpu",
                    self.binding()
                )
            }
            _ => {}
        }
        self.buffer(label, bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// Returns the pipeline of `kernel` for `layout`, and compiles it on first use.
    pub(super) fn get_pipeline(&self, kernel: Kernel, layout: Layout) -> Result<Pipeline> {
        let layout = kernel.normalize_layout(layout);
        let mut pipelines = lock(&self.pipelines);
        if let Some(pipeline) = pipelines.get(&(kernel, layout)) {
            return Ok(pipeline.clone());
        }
        let is_checked = self.opened.checks.unwrap_or(false);
        let pipeline =
            self.scoped(|| Pipeline::compile(&self.device, kernel.name(), &kernel.source(layout), is_checked))?;
        pipelines.insert((kernel, layout), pipeline.clone());
        Ok(pipeline)
    }
}
