//! A neural head on the device, and the launches of its passes.

use wgpu::{Buffer, BufferUsages};

use super::context::Gpu;
use super::fm_weights::upload_copy_source;
use super::head_schedule::{HeadCompiler, HeadDispatch, MIN_PART_DEPTH};
use super::parameters::{HeadParams, HeadStepParams};
use super::queue::{Launch, Queue};
use super::shader::Kernel;
use super::tile::Tile;
use crate::backend::fm::HEAD_RATE;
use crate::backend::heads::program::{Array, Dropout, Op, Program};
use crate::base::error::{Result, fail};

/// A gradient sums over a whole batch, so it is computed in parts, each into its own copy of the gradients.
const MAX_GRADIENT_COPIES: usize = 32;

/// One buffer holds the activations, the weights, their sums of squares, and the copies of the gradients.
pub struct Network {
    pub program: Program,
    pub numbers: Buffer,
    statements: Buffer,
    forward: Vec<HeadDispatch>,
    backward: Vec<HeadDispatch>,
    gradient_copies: usize,
}

fn count_gradient_copies(program: &Program) -> usize {
    let gradients = program.backward.iter().filter(|statement| statement.out.array == Array::Gradients);
    let term_counts = gradients.map(|statement| if let Op::Product(left, _) = statement.op { left.columns } else { 0 });
    let part_count = term_counts.max().unwrap_or(0) / MIN_PART_DEPTH;
    part_count.min((16 << 20) / program.weights).clamp(1, MAX_GRADIENT_COPIES)
}

impl Network {
    /// Without `squares` it only scores.
    pub fn new(gpu: &Gpu, tile: Tile, program: Program, weights: &Buffer, squares: Option<&[f32]>) -> Result<Self> {
        let gradient_copies = squares.map_or(0, |_| count_gradient_copies(&program));
        let (bytes, limit) =
            (4 * (program.activations + (2 + gradient_copies) * program.weights), gpu.adapter.info.binding);
        if bytes as u64 > limit {
            fail!(Gpu, "the network needs a buffer of {bytes} bytes, and the limit is {limit}; use {Device} cpu");
        }
        let numbers =
            gpu.buffer("head", bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)?;
        let copy_values = |source: &Buffer, offset: usize, count: usize| {
            gpu.submit(|encoder| {
                encoder.copy_buffer_to_buffer(source, 0, &numbers, 4 * offset as u64, 4 * count as u64)
            })
        };
        let ones = vec![1.0; program.ones.span().len()];
        copy_values(&upload_copy_source(gpu, "ones", &ones)?, program.ones.start, ones.len())?;
        copy_values(weights, program.activations, program.weights)?;
        if let Some(squares) = squares {
            let source = upload_copy_source(gpu, "head squares", squares)?;
            copy_values(&source, program.activations + program.weights, squares.len())?;
        }
        let compiler = HeadCompiler { program: &program, tile, gradient_copies };
        let mut statements = Vec::new();
        let forward = compiler.compile(&program.forward, &mut statements);
        let backward = squares.map(|_| compiler.compile(&program.backward, &mut statements)).unwrap_or_default();
        Ok(Self {
            statements: gpu.upload("head statements", &statements)?,
            program,
            numbers,
            forward,
            backward,
            gradient_copies,
        })
    }

    /// Room for the weights and their squares.
    pub fn spare(&self, gpu: &Gpu) -> Result<Buffer> {
        gpu.buffer("head snapshot", 8 * self.program.weights, BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    /// The queue must have finished.
    pub fn copy_state(&self, gpu: &Gpu, spare: &Buffer) -> Result<()> {
        let (start, bytes) = (4 * self.program.activations as u64, 8 * self.program.weights as u64);
        gpu.submit(|encoder| encoder.copy_buffer_to_buffer(&self.numbers, start, spare, 0, bytes))
    }

    fn launch_pass(&self, queue: &mut Queue, dispatches: &[HeadDispatch], dropout: Dropout) -> Result<()> {
        for &HeadDispatch { params, unit_count, cost } in dispatches {
            let params = HeadParams {
                dropout_key: dropout.key.0,
                dropout_threshold: dropout.threshold(),
                dropout_scale: dropout.scale(),
                ..params
            };
            let buffers = [&self.numbers, &self.statements];
            queue.launch(Launch { kernel: Kernel::Head, params, buffers: &buffers, units: 0..unit_count, cost })?;
        }
        Ok(())
    }

    /// Queues the pass from the input to the scores.
    pub fn launch_forward(&self, queue: &mut Queue, dropout: Dropout) -> Result<()> {
        self.launch_pass(queue, &self.forward, dropout)
    }

    /// Queues the pass from the errors to the gradients, and a step of the weights at `rate`.
    pub fn launch_backward(&self, queue: &mut Queue, dropout: Dropout, rate: f32) -> Result<()> {
        self.launch_pass(queue, &self.backward, dropout)?;
        let params = HeadStepParams {
            first_weight: self.program.activations as u32,
            weight_count: self.program.weights as u32,
            gradient_copies: self.gradient_copies as u32,
            rate: HEAD_RATE * rate,
        };
        let cost = 1 + self.gradient_copies / 4;
        queue.launch(Launch {
            kernel: Kernel::HeadStep,
            params,
            buffers: &[&self.numbers],
            units: 0..self.program.weights,
            cost,
        })
    }
}
