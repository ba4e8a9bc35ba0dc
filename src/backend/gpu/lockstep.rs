//! A model of a large GPU, for the kernels that race: all workers read their rows in flight, then all write, and the
//! last write wins.
//!
//! A software driver runs too few workers at once to show what races cost. This follows the real schedule and the real
//! random numbers, so with one worker it must agree with the shaders.

use half::f16;

use super::engines::rules::{get_rules, get_sufficient_steps, get_write_cap};
use super::engines::sgd::get_max_boost;
use super::engines::state::get_matrices;
use super::layout::Layout;
use super::parameters::Task;
use super::schedule::{Dispatch, Schedule};
use super::shader::BOOST_PRIOR;
use super::tuning::Tuning;
use crate::backend::problem::{BPR_DRAWS, CURVATURE_FLOOR, Problem, Step};
use crate::base::choices::Solver;
use crate::base::random::Key;
use crate::matrix::factors::{Factors, Weights};
use crate::matrix::{Entry, Sparse, contains};

/// The dither that rounds to the nearest f16.
const ROUND_TO_NEAREST: u32 = 0x1000;

/// Writes that are not visible yet: for each a row, then its factors, its bias and its count of steps.
#[derive(Default)]
struct PendingWrites {
    rows: Vec<usize>,
    values: Vec<f32>,
}

impl PendingWrites {
    fn push(&mut self, row: usize, vector: impl Iterator<Item = f32>, bias: f32, step_count: f32) {
        self.rows.push(row);
        self.values.extend(vector);
        self.values.extend([bias, step_count]);
    }

    fn apply(&mut self, side: &mut Factors, step_counts: &mut [f32]) {
        let factors = side.vectors.columns();
        for (row, values) in self.rows.drain(..).zip(self.values.chunks(factors + 2)) {
            side.vectors.row_mut(row).copy_from_slice(&values[..factors]);
            side.biases[row] = values[factors];
            if let Some(step_count) = step_counts.get_mut(row) {
                *step_count = values[factors + 1];
            }
        }
        self.values.clear();
    }
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).fold(0.0, |sum, (a, b)| sum.algebraic_add(a * b))
}

/// The twin of `pack_quad` in `shaders/rows/store.wgsl`, but for the subnormal numbers of f16.
fn round_to_half(value: f32, dither: u32) -> f32 {
    f32::from_bits((value.to_bits() + dither) & 0xFFFF_E000)
}

/// One worker's position in a dispatch.
struct Worker {
    index: usize,
    round: usize,
    /// The next step of the round's task.
    step: u32,
}

impl Worker {
    /// The twin of `get_task_index` in `shaders/sweep/sweep.wgsl`. `None` once the worker has finished.
    fn get_task(&self, dispatch: &Dispatch, tasks: &[Task]) -> Option<Task> {
        let position = if self.round % 2 == 1 { dispatch.worker_count - 1 - self.index } else { self.index };
        tasks[dispatch.tasks.clone()].get(self.round * dispatch.worker_count + position).copied()
    }
}

/// What the workers of one trip share.
struct Trip {
    step: Step,
    key: Key,
    own_writes: PendingWrites,
    shared_writes: PendingWrites,
    /// The own row of the worker at hand.
    vector: Vec<f32>,
    bias: f32,
}

pub struct LockStep<'a> {
    problem: Problem<'a>,
    layout: Layout,
    write_cap: f32,
    /// The entries by rows of the owning side.
    matrix: Sparse,
    pub schedule: Schedule,
    pub weights: Weights,
    /// The limit on a shared row's boost, and the steps past which it compensates for no losses.
    pub max_boost: f32,
    pub sufficient_steps: f32,
    boosts: Vec<f32>,
    surviving_steps: Vec<f32>,
    /// For `per-user`: each own row's negative gradient, and the sum of its neighbours' squared lengths.
    gradients: Factors,
    curvatures: Vec<f32>,
}

impl<'a> LockStep<'a> {
    pub fn new(problem: Problem<'a>, mut weights: Weights, layout: Layout, max_trips: usize, tuning: Tuning) -> Self {
        let side = problem.owner();
        let matrix = get_matrices(&problem, side).next().unwrap().into_owned();
        let row_starts: Vec<u32> = matrix.starts().iter().map(|&start| start as u32).collect();
        if layout.half {
            for value in weights[side.other()].vectors.values_mut() {
                *value = f16::from_f32(round_to_half(*value, ROUND_TO_NEAREST)).to_f32();
            }
        }
        Self {
            problem,
            layout,
            write_cap: get_write_cap(&problem, tuning),
            schedule: Schedule::new(&row_starts, get_rules(&problem, layout, max_trips, tuning), |_| true),
            weights,
            max_boost: f32::MAX,
            sufficient_steps: get_sufficient_steps(problem.solver),
            boosts: vec![1.0; matrix.columns()],
            surviving_steps: vec![0.0; matrix.columns()],
            gradients: Factors::zeros(matrix.rows(), layout.factors),
            curvatures: vec![0.0; matrix.rows()],
            matrix,
        }
    }

    /// Switches to the scheme that the schedule avoids: `worker_count` workers take a random entry each, whichever row
    /// it is in, and no lost step is compensated.
    pub fn schedule_single_entries(&mut self, worker_count: usize) {
        let split = |&task: &Task| {
            (task.offset..task.offset + task.length).map(move |offset| Task { offset, length: 1, ..task })
        };
        let mut tasks: Vec<Task> = self.schedule.tasks.iter().flat_map(split).collect();
        tasks.sort_by_key(|task| Key(0).with(task.row_begin + task.offset).0);
        let create_dispatch = |first: usize| {
            let tasks = first..tasks.len().min(first + worker_count);
            Dispatch { worker_count: tasks.len(), entry_count: tasks.len(), tasks }
        };
        let dispatches = (0..tasks.len()).step_by(worker_count).map(create_dispatch).collect();
        self.schedule = Schedule { tasks, dispatches };
        self.max_boost = 1.0;
    }

    pub fn run_epoch(&mut self, step: Step, epoch: usize) {
        let side = self.problem.owner();
        let key = self.problem.key.with(epoch as u32).with(0).with(0);
        let (own_writes, shared_writes) = Default::default();
        let mut trip = Trip { step, key, own_writes, shared_writes, vector: Vec::new(), bias: 0.0 };
        for dispatch in self.schedule.dispatches.clone() {
            let mut workers: Vec<_> =
                (0..dispatch.worker_count).map(|index| Worker { index, round: 0, step: 0 }).collect();
            while !workers.is_empty() {
                workers.retain_mut(|worker| self.advance_worker(worker, &dispatch, &mut trip));
                trip.own_writes.apply(&mut self.weights[side], &mut []);
                trip.shared_writes.apply(&mut self.weights[side.other()], &mut self.surviving_steps);
            }
        }
        let max_boost = get_max_boost(step).min(self.max_boost);
        for (row, &entry_count) in self.problem.counts[side.other()].iter().enumerate() {
            let attempted = self.sufficient_steps.min(entry_count as f32);
            let survived = std::mem::take(&mut self.surviving_steps[row]);
            self.boosts[row] = ((attempted + BOOST_PRIOR) / (survived + BOOST_PRIOR)).clamp(1.0, max_boost);
        }
        if self.problem.solver == Solver::PerUser {
            self.descend_users(step);
        }
    }

    /// Takes the steps of one set of rows in flight. Returns false if the worker has no task left.
    fn advance_worker(&mut self, worker: &mut Worker, dispatch: &Dispatch, trip: &mut Trip) -> bool {
        let Some(task) = worker.get_task(dispatch, &self.schedule.tasks) else { return false };
        let row = task.row as usize;
        let own = &self.weights[self.problem.owner()];
        trip.vector.clear();
        trip.vector.extend(own.vectors.row(row));
        trip.bias = own.biases[row];
        let rotation = Key(!trip.key.0).with(task.row).0 % task.row_length;
        let end = task.length.min(worker.step + self.layout.rows_in_flight as u32);
        for offset in task.offset + worker.step..task.offset + end {
            let entry = self.matrix.row(row)[((rotation + offset) % task.row_length) as usize];
            let key = trip.key.with(task.row_begin + offset);
            match self.problem.solver {
                Solver::Bpr => self.visit_pair(row, entry, key, trip),
                _ => self.visit_rating(row, entry, key, trip),
            }
        }
        trip.own_writes.push(row, trip.vector.iter().copied(), trip.bias, 0.0);
        worker.step = if end == task.length { 0 } else { end };
        worker.round += usize::from(end == task.length);
        true
    }

    fn descend_users(&mut self, step: Step) {
        let users = &mut self.weights.users;
        for (row, &count) in self.problem.counts.users.iter().enumerate().filter(|row| *row.1 > 0) {
            let penalty = step.penalties.vector.total(count as usize);
            let curvature = std::mem::take(&mut self.curvatures[row]) + penalty + CURVATURE_FLOOR * count as f32;
            for (value, gradient) in users.vectors.row_mut(row).iter_mut().zip(self.gradients.vectors.row_mut(row)) {
                *value += step.relative_rate / curvature * (std::mem::take(gradient) - penalty * *value);
            }
            let bias_penalty = step.penalties.bias.total(count as usize);
            let gradient = std::mem::take(&mut self.gradients.biases[row]) - bias_penalty * users.biases[row];
            users.biases[row] += step.relative_rate / (count as f32 + bias_penalty) * gradient;
        }
    }

    fn visit_pair(&self, row: usize, entry: Entry, key: Key, trip: &mut Trip) {
        let items = &self.weights.items;
        let mut draws = (0..BPR_DRAWS).map(|draw| key.with(draw).0 % items.rows() as u32);
        let Some(unseen) = draws.find(|&item| !contains(self.matrix.row(row), item)) else { return };
        let [seen, unseen] = [entry.index as usize, unseen as usize];
        let get_score = |item: usize| items.biases[item] + dot(&trip.vector, items.vectors.row(item));
        let error = 1.0 / (1.0 + (get_score(seen) - get_score(unseen)).exp());
        self.step_shared_row(seen, error, 1.0, key, trip);
        self.step_shared_row(unseen, -error, 0.0, key, trip);
        let decay = 1.0 - trip.step.rate * trip.step.penalties.vector.share(self.problem.counts.users[row] as usize);
        for ((value, seen), unseen) in
            trip.vector.iter_mut().zip(items.vectors.row(seen)).zip(items.vectors.row(unseen))
        {
            *value = decay * *value + trip.step.rate * error * (seen - unseen);
        }
    }

    fn visit_rating(&mut self, row: usize, entry: Entry, key: Key, trip: &mut Trip) {
        let side = self.problem.owner();
        let shared = &self.weights[side.other()];
        let index = entry.index as usize;
        let factors = shared.vectors.row(index);
        let error =
            self.problem.scale.target(entry.value) - trip.bias - shared.biases[index] - dot(&trip.vector, factors);
        self.step_shared_row(index, error, 1.0, key, trip);
        if self.problem.solver == Solver::PerUser {
            for (gradient, factor) in self.gradients.vectors.row_mut(row).iter_mut().zip(factors) {
                *gradient += error * factor;
            }
            self.gradients.biases[row] += error;
            self.curvatures[row] += dot(factors, factors);
            return;
        }
        let Step { rate, bias_rate, penalties, .. } = trip.step;
        let count = self.problem.counts[side][row] as usize;
        let decay = 1.0 - rate * penalties.vector.share(count);
        for (value, factor) in trip.vector.iter_mut().zip(factors) {
            *value = decay * *value + rate * error * factor;
        }
        trip.bias += bias_rate * (error - penalties.bias.share(count) * trip.bias);
    }

    /// The twin of `step_other_row` in `shaders/rows/shared.wgsl`.
    fn step_shared_row(&self, row: usize, error: f32, step_count: f32, key: Key, trip: &mut Trip) {
        let side = self.problem.owner().other();
        let count = self.problem.counts[side][row] as usize;
        if key.uniform() >= self.write_cap * (1.0 / count.max(1) as f32) {
            return;
        }
        let shared = &self.weights[side];
        let penalties = trip.step.penalties;
        let rate = self.boosts[row] * trip.step.rate;
        let decay = 1.0 - rate * penalties.vector.share(count);
        let dither = (key.0 ^ key.0 << 4) & 0x1FFF;
        let round = |value| if self.layout.half { round_to_half(value, dither) } else { value };
        let vector = shared.vectors.row(row).iter().zip(&trip.vector).map(|(q, p)| round(decay * q + rate * error * p));
        let bias_gradient = error - penalties.bias.share(count) * shared.biases[row];
        let bias = shared.biases[row] + self.boosts[row] * trip.step.bias_rate * bias_gradient;
        trip.shared_writes.push(row, vector, bias, self.surviving_steps[row] + step_count);
    }
}
