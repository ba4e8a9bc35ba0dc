//! Chooses the variant of each kernel on an adapter, checking its accuracy, and times it beside the CPU.

use super::choice::{Calibration, Machine, Measured, Speed, is_accurate, is_faster};
use super::jobs::{Jobs, Run};
use super::settings::{list_alternatives, list_fallbacks};
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Gpu, Tuning};
use crate::backend::traits::Backend;
use crate::backend::work::Family;
use crate::base::choices::Solver;
use crate::base::error::Result;
use crate::base::runtime::Runtime;
use crate::data::Shape;

/// As many workers race on each item as the schedule ever allows.
const HARDWARE: Shape = Shape { users: 60_000, items: 2048, ratings: 8_000_000 };
const SOFTWARE: Shape = Shape { users: 600, items: 200, ratings: 20_000 };
/// So little that its time is all start-up.
const TINY: Shape = Shape { users: 64, items: 32, ratings: 512 };

/// The racing solvers need several epochs to show their accuracy.
fn get_pass_count(family: Family) -> usize {
    match family {
        Family::Steps => 8,
        Family::Pairs => 20,
        _ => 3,
    }
}

fn estimate_speed(tiny: &Run, large: &Run) -> Speed {
    let per_entry = (large.first_seconds - large.pass_seconds).max(0.0) / large.entries as f64;
    Speed { start: tiny.first_seconds, per_entry, per_factor: large.pass_seconds / large.factors }
}

/// One variant's run on the adapter.
struct Trial {
    tuning: Tuning,
    run: Run,
    /// The worst of the family's solvers, over the CPU's.
    error_ratio: f64,
}

/// The search for one family's variant.
struct Tuner<'a> {
    family: Family,
    jobs: &'a Jobs<'a>,
    gpu: &'a Gpu,
    /// The family's job on the CPU, which has no races and no f16.
    reference: Run,
    /// The same for `per-user`, which shares the settings of Hogwild.
    per_user_reference: Option<Run>,
}

impl Tuner<'_> {
    fn run_trial(&self, tuning: Tuning) -> Result<Trial> {
        let run = self.jobs.run(self.family, get_pass_count(self.family), &self.gpu.tuned(tuning))?;
        Ok(Trial { tuning, error_ratio: run.get_error_ratio(&self.reference), run })
    }

    /// Includes the family's other racing solver in the error ratio of `trial`.
    fn check_other_solvers(&self, mut trial: Trial) -> Result<Trial> {
        if let Some(reference) = &self.per_user_reference {
            let run = self.jobs.train(Solver::PerUser, get_pass_count(self.family), &self.gpu.tuned(trial.tuning))?;
            trial.error_ratio = trial.error_ratio.max(run.get_error_ratio(reference));
        }
        Ok(trial)
    }

    /// Makes `tuning` accurate if it can, and then keeps each alternative that is clearly faster and accurate too.
    fn choose_variant(&self, tuning: Tuning) -> Result<Trial> {
        let mut best = self.check_other_solvers(self.run_trial(tuning)?)?;
        for fallback in list_fallbacks(self.family) {
            if !is_accurate(self.family, best.error_ratio) {
                best = self.check_other_solvers(self.run_trial(best.tuning.with(fallback)?)?)?;
            }
        }
        for alternative in list_alternatives(self.family, &self.gpu.adapter).concat() {
            let trial = match self.run_trial(best.tuning.with(alternative)?) {
                Ok(trial) => trial,
                // A driver may refuse a variant that it seems to support.
                Err(error) if error.is_gpu_fault() => continue,
                Err(error) => return Err(error),
            };
            if is_faster(trial.run.pass_seconds, best.run.pass_seconds) && is_accurate(self.family, trial.error_ratio) {
                let trial = self.check_other_solvers(trial)?;
                if is_accurate(self.family, trial.error_ratio) {
                    best = trial;
                }
            }
        }
        Ok(best)
    }
}

/// `gpu` took so many `seconds` to find and to open. Its own settings are where the search starts.
pub fn calibrate(gpu: &Gpu, seconds: f64, runtime: &Runtime) -> Result<Calibration> {
    let cpu = Cpu::new();
    let runtime = runtime.silent();
    let tiny_jobs = Jobs::new(TINY, &runtime)?;
    let jobs = Jobs::new(if gpu.adapter.is_software() { SOFTWARE } else { HARDWARE }, &runtime)?;
    let mut calibration = Calibration {
        machine: Machine::new(&gpu.adapter.info, cpu.name()),
        start: seconds,
        families: Vec::new(),
        error_ratio: 1.0,
        tuning: gpu.tuning,
    };
    for family in Family::ALL {
        let cpu_start = tiny_jobs.run(family, 1, &cpu)?;
        let gpu_start = tiny_jobs.run(family, 1, gpu)?;
        let pass_count = get_pass_count(family);
        let reference = jobs.run(family, pass_count, &cpu)?;
        let per_user_reference =
            (family == Family::Steps).then(|| jobs.train(Solver::PerUser, pass_count, &cpu)).transpose()?;
        let tuner = Tuner { family, jobs: &jobs, gpu, reference, per_user_reference };
        let best = tuner.choose_variant(calibration.tuning)?;
        // The chosen trial's first pass included compiling its kernels, which `gpu_start` counts.
        let gpu_run = tuner.run_trial(best.tuning)?.run;
        if family == Family::Steps {
            calibration.error_ratio = gpu_run.get_error_ratio(&tuner.reference);
        }
        calibration.tuning = best.tuning;
        calibration.families.push(Measured {
            family,
            cpu: estimate_speed(&cpu_start, &tuner.reference),
            gpu: estimate_speed(&gpu_start, &gpu_run),
            error_ratio: best.error_ratio,
        });
    }
    gpu.release_unowned_handles();
    Ok(calibration)
}
