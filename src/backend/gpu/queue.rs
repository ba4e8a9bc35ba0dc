//! Launches kernels in submissions short enough for any watchdog, and checks that all their work was done.
//!
//! One submission runs while the next is prepared, which also double-buffers streamed data.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::Instant;

use bytemuck::Pod;
use wgpu::{Buffer, BufferUsages};

use super::context::Gpu;
use super::layout::{Layout, WORD};
use super::pipeline::{Pipeline, create_launch_layout};
use super::shader::Kernel;
use super::staging::Staging;
use super::stopwatch::Stopwatch;
use crate::base::error::{Result, fail};
use crate::base::runtime::Cancel;

/// The time a submission aims for.
const MILLISECONDS: u32 = 50;
const MAX_DISPATCHES: usize = 512;
/// Workgroups in a dispatch, and in a submission.
const MAX_GROUPS: usize = 65_535;
const TALLY: usize = 4 * MAX_GROUPS;
/// The room for one uniform: the largest alignment that a device may ask for.
const UNIFORM: usize = 256;
/// Words of memory traffic that even a slow device moves in time.
const LEAST_ALLOWANCE: usize = 1 << 21;

/// Some units of a kernel's work.
pub struct Launch<'a, P> {
    pub kernel: Kernel,
    pub params: P,
    /// In the order of their bindings.
    pub buffers: &'a [&'a Buffer],
    pub units: Range<usize>,
    /// Roughly how many words one unit moves.
    pub cost: usize,
}

struct Dispatch {
    kernel: Kernel,
    pipeline: wgpu::ComputePipeline,
    buffers: wgpu::BindGroup,
    /// The offsets of the launch header and of the parameters in the uniform buffer.
    uniform_offsets: [u32; 2],
    groups: u32,
}

#[derive(Default)]
struct Batch {
    dispatches: Vec<Dispatch>,
    uniforms: Vec<u8>,
    /// Repeated launches share a bind group. It is not kept longer, because it keeps streamed buffers alive.
    bind_groups: HashMap<(Kernel, Vec<Buffer>), wgpu::BindGroup>,
    groups: usize,
    units: usize,
    cost: usize,
}

struct InFlight {
    reports: Staging,
    groups: usize,
    since: Instant,
    units: usize,
    cost: usize,
}

pub struct Queue {
    pub gpu: Gpu,
    pub layout: Layout,
    pub cancel: Cancel,
    uniforms: Buffer,
    tally: Buffer,
    /// Bind group 0 of every dispatch.
    launch_bindings: wgpu::BindGroup,
    staging: [Buffer; 2],
    batch: Batch,
    in_flight: Option<InFlight>,
    /// The cost that fits a submission, going by the last one.
    allowance: usize,
    loss: f64,
}

fn create_bind_group<'a>(
    gpu: &Gpu,
    layout: &wgpu::BindGroupLayout,
    buffers: impl IntoIterator<Item = wgpu::BufferBinding<'a>>,
) -> wgpu::BindGroup {
    let create_entry =
        |(buffer, binding)| wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(buffer) };
    let entries: Vec<_> = buffers.into_iter().zip(0..).map(create_entry).collect();
    gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}

impl Queue {
    pub fn new(gpu: &Gpu, layout: Layout) -> Result<Self> {
        let staging =
            || gpu.buffer("workgroup results staging", 8 * TALLY, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let uniforms =
            gpu.buffer("uniforms", 2 * UNIFORM * MAX_DISPATCHES, BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        let tally = gpu.buffer(
            "workgroup results",
            8 * TALLY,
            BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        )?;
        let uniform = wgpu::BufferBinding { buffer: &uniforms, offset: 0, size: wgpu::BufferSize::new(UNIFORM as u64) };
        let bindings = [uniform.clone(), uniform, tally.as_entire_buffer_binding()];
        let launch_bindings = gpu.scoped(|| create_bind_group(gpu, &create_launch_layout(&gpu.device), bindings))?;
        Ok(Self {
            gpu: gpu.clone(),
            layout,
            cancel: Cancel::default(),
            uniforms,
            tally,
            launch_bindings,
            staging: [staging()?, staging()?],
            batch: Batch::default(),
            in_flight: None,
            allowance: gpu.submission_cost.load(Ordering::Relaxed).max(LEAST_ALLOWANCE),
            loss: 0.0,
        })
    }

    /// Queues the units, which must not depend on each other, after everything queued before.
    pub fn launch<P: Pod>(&mut self, launch: Launch<P>) -> Result<()> {
        let pipeline = self.gpu.get_pipeline(launch.kernel, self.layout)?;
        let teams = launch.kernel.group(self.layout) / launch.kernel.lanes(self.layout);
        let Range { mut start, end } = launch.units;
        while start < end {
            // Whole workgroups only, so that sums do not depend on where the timing made the cuts.
            let groups =
                (end - start).div_ceil(teams).min(self.allowance.div_ceil(teams * launch.cost.max(1))).min(MAX_GROUPS);
            let units = (groups * teams).min(end - start);
            let batch = &self.batch;
            if batch.cost + units * launch.cost > self.allowance
                || batch.groups + groups > TALLY
                || batch.dispatches.len() == MAX_DISPATCHES
            {
                self.submit()?;
            }
            let header = [start as u32, (start + units) as u32, self.batch.groups as u32];
            let uniform_offsets = [bytemuck::bytes_of(&header), bytemuck::bytes_of(&launch.params)].map(|bytes| {
                let offset = self.batch.uniforms.len();
                self.batch.uniforms.extend(bytes);
                self.batch.uniforms.resize(offset + UNIFORM, 0);
                offset as u32
            });
            let kernel = launch.kernel;
            let buffers = self.get_bind_group(kernel, &pipeline, launch.buffers);
            self.batch.dispatches.push(Dispatch {
                kernel,
                pipeline: pipeline.compute.clone(),
                buffers,
                uniform_offsets,
                groups: groups as u32,
            });
            self.gpu.usage().of(kernel).dispatches += 1;
            self.gpu.usage().of(kernel).bytes += units * launch.cost * WORD;
            self.batch.groups += groups;
            self.batch.units += units;
            self.batch.cost += units * launch.cost;
            start += units;
        }
        Ok(())
    }

    fn get_bind_group(&mut self, kernel: Kernel, pipeline: &Pipeline, buffers: &[&Buffer]) -> wgpu::BindGroup {
        let key = (kernel, buffers.iter().copied().cloned().collect());
        let bindings = buffers.iter().map(|buffer| buffer.as_entire_buffer_binding());
        let create = || create_bind_group(&self.gpu, &pipeline.buffer_layout, bindings);
        self.batch.bind_groups.entry(key).or_insert_with(create).clone()
    }

    /// Waits for the last submission, and sends what is queued.
    pub fn submit(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        if batch.dispatches.is_empty() {
            return Ok(());
        }
        self.cancel.check()?;
        self.gpu.write(&self.uniforms, &batch.uniforms)?;
        self.staging.swap(0, 1);
        let kernels = || batch.dispatches.iter().map(|dispatch| dispatch.kernel).collect();
        let stopwatch =
            self.gpu.timed.load(Ordering::Relaxed).then(|| Stopwatch::new(&self.gpu, kernels())).transpose()?;
        let commands = self.gpu.encode(|encoder| self.encode(&batch, stopwatch.as_ref(), encoder))?;
        let previous = self.land()?;
        self.gpu.send(commands)?;
        let reports = Staging::map(self.staging[0].clone(), wgpu::MapMode::Read);
        let Batch { groups, units, cost, .. } = batch;
        self.in_flight = Some(InFlight { reports, groups, since: Instant::now(), units, cost });
        stopwatch.map_or(Ok(()), |stopwatch| stopwatch.record(&self.gpu))?;
        self.collect(previous)
    }

    fn encode(&self, batch: &Batch, stopwatch: Option<&Stopwatch>, encoder: &mut wgpu::CommandEncoder) {
        // Only a whole pass can be timed.
        let per_pass = if stopwatch.is_some() { 1 } else { MAX_DISPATCHES };
        for (number, dispatches) in batch.dispatches.chunks(per_pass).enumerate() {
            let timestamp_writes = stopwatch.map(|stopwatch| stopwatch.around(number));
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for Dispatch { pipeline, buffers, uniform_offsets, groups, .. } in dispatches {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &self.launch_bindings, uniform_offsets);
                pass.set_bind_group(1, buffers, &[]);
                pass.dispatch_workgroups(*groups, 1, 1);
            }
        }
        let bytes = 8 * batch.groups as u64;
        encoder.copy_buffer_to_buffer(&self.tally, 0, &self.staging[0], 0, bytes);
        // A workgroup that never runs must not pass on an earlier report.
        encoder.clear_buffer(&self.tally, 0, Some(bytes));
    }

    /// Waits for the submission in flight, and sizes the next by how long it took.
    fn land(&mut self) -> Result<Option<InFlight>> {
        let Some(flight) = self.in_flight.take() else { return Ok(None) };
        self.gpu.wait()?;
        let seconds = flight.since.elapsed().as_secs_f64();
        let aim = f64::from(self.gpu.tuning.milliseconds.unwrap_or(MILLISECONDS)) / 1000.0;
        if flight.cost > self.allowance / 2 || seconds > aim {
            self.allowance =
                ((flight.cost as f64 * aim / seconds) as usize).clamp(LEAST_ALLOWANCE, 16 * self.allowance);
            self.gpu.submission_cost.store(self.allowance, Ordering::Relaxed);
        }
        Ok(Some(flight))
    }

    /// Adds up the reports of a submission that is done.
    fn collect(&mut self, flight: Option<InFlight>) -> Result<()> {
        let Some(InFlight { reports, groups, units, .. }) = flight else { return Ok(()) };
        let mut finished = 0;
        self.gpu.read_staged(reports, 8 * groups, |bytes| {
            for &[loss, count] in bytemuck::cast_slice::<_, [f32; 2]>(bytes) {
                self.loss += f64::from(loss);
                finished += count as usize;
            }
        })?;
        if finished != units {
            fail!(Gpu, "the driver cut a kernel short: {finished} of {units} units finished; use {Device} cpu");
        }
        Ok(())
    }

    /// Queues the zeroing of `buffer`, after every queued dispatch that uses it.
    pub fn clear(&mut self, buffer: &Buffer) -> Result<()> {
        if self.batch.bind_groups.keys().any(|(_, buffers)| buffers.contains(buffer)) {
            self.submit()?;
        }
        self.gpu.submit(|encoder| encoder.clear_buffer(buffer, 0, None))
    }

    /// Queues a copy of one buffer into another of the same size.
    pub fn copy(&mut self, source: &Buffer, target: &Buffer) -> Result<()> {
        self.submit()?;
        self.gpu.submit(|encoder| encoder.copy_buffer_to_buffer(source, 0, target, 0, source.size()))
    }

    /// Waits for everything, and returns the loss that the kernels reported since the last call.
    pub fn finish(&mut self) -> Result<f64> {
        self.submit()?;
        let last = self.land()?;
        self.collect(last)?;
        Ok(std::mem::take(&mut self.loss))
    }
}
