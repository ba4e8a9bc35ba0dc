//! What a calibration holds, and what follows from it. Nothing here touches a device, a clock or a file.

use serde::{Deserialize, Serialize};

use crate::backend::gpu::{AdapterInfo, Tuning, compute_source_checksum};
use crate::backend::work::{Family, Work};

/// Before anything is measured: how many factors one thread steps in a second.
const GUESSED_RATE: f64 = 4e9;
/// No GPU starts in less than this, and a calibration takes about this long.
const LEAST_START: f64 = 0.1;
const CALIBRATION: f64 = 3.0;
/// A difference in time that is put down to chance.
const NOISE: f64 = 1.05;
/// How far the error under races and in f16 may be above the CPU's. A hit rate is noisier than an RMSE.
const MAX_ERROR_RATIO: f64 = 1.005;
const MAX_RANKING_ERROR_RATIO: f64 = 1.02;

/// How fast one device runs one family of kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Speed {
    /// Seconds to compile them.
    pub start: f64,
    /// Seconds to put an entry in order, and to upload it.
    pub per_entry: f64,
    /// Seconds to step a factor.
    pub per_factor: f64,
}

/// One family of kernels on both devices.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measured {
    /// Which kernels.
    pub family: Family,
    /// On the CPU.
    pub cpu: Speed,
    /// On the adapter.
    pub gpu: Speed,
    /// The error of the chosen variant over the CPU's, for the least accurate of the family's solvers.
    pub error_ratio: f64,
}

/// What a calibration holds for. With any of it changed, it is stale.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Machine {
    /// Its name and its API.
    pub adapter: String,
    /// The driver and its version.
    pub driver: String,
    /// The CPU's SIMD level and threads.
    pub cpu: String,
    /// That of gpumf.
    pub version: String,
    /// A checksum of the shaders' source.
    pub kernels: String,
}

impl Machine {
    pub(crate) fn new(adapter: &AdapterInfo, cpu: String) -> Self {
        let (driver, version) = (adapter.driver.clone(), env!("CARGO_PKG_VERSION").into());
        let kernels = format!("{:08x}", compute_source_checksum());
        Self { adapter: format!("{} ({})", adapter.name, adapter.backend), driver, cpu, version, kernels }
    }
}

/// An adapter's speed beside the CPU's, and the settings that suit it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calibration {
    /// What was measured.
    pub machine: Machine,
    /// Seconds to find and open the adapter.
    pub start: f64,
    /// For each family of kernels.
    pub families: Vec<Measured>,
    /// Hogwild's held-out error under this adapter's races, over that on the CPU.
    pub error_ratio: f64,
    pub(crate) tuning: Tuning,
}

impl Calibration {
    /// The chosen settings, as `GPUMF_GPU` spells them.
    pub fn settings(&self) -> String {
        self.tuning.to_string()
    }

    /// Whether the adapter would finish `work` first, start-up included unless it `is_open`.
    pub(crate) fn favours_gpu(&self, work: Work, is_open: bool) -> bool {
        let mut cpu_seconds = 0.0;
        let mut gpu_seconds = if is_open { 0.0 } else { self.start };
        for measured in self.families.iter().filter(|measured| work.factors[measured.family as usize] > 0.0) {
            if !is_accurate(measured.family, measured.error_ratio) {
                return false;
            }
            let factors = work.factors[measured.family as usize];
            let entries = work.entries[measured.family as usize];
            let estimate_seconds = |speed: Speed| speed.start + entries * speed.per_entry + factors * speed.per_factor;
            cpu_seconds += estimate_seconds(measured.cpu);
            gpu_seconds += estimate_seconds(measured.gpu);
        }
        is_faster(gpu_seconds, work.cpu_seconds.unwrap_or(cpu_seconds))
    }
}

/// How much trouble a job deserves, before anything is known of the devices.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Size {
    /// Any GPU would start too late.
    Small,
    /// An earlier calibration may favour a GPU.
    Medium,
    /// It repays a calibration.
    Large,
}

pub(crate) fn size(work: Work, threads: usize) -> Size {
    // Threads share the memory bus, so twice as many are not twice as fast.
    let guessed_seconds = work.factors.iter().sum::<f64>() / GUESSED_RATE / (threads as f64).powf(0.75);
    match work.cpu_seconds.unwrap_or(guessed_seconds) {
        ..LEAST_START => Size::Small,
        ..CALIBRATION => Size::Medium,
        _ => Size::Large,
    }
}

pub(crate) fn is_accurate(family: Family, error_ratio: f64) -> bool {
    error_ratio <= if family == Family::Pairs { MAX_RANKING_ERROR_RATIO } else { MAX_ERROR_RATIO }
}

/// Whether `seconds` is below `other_seconds` by more than noise.
pub(crate) fn is_faster(seconds: f64, other_seconds: f64) -> bool {
    NOISE * seconds < other_seconds
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A card that starts in a second, and is so many times as fast as a CPU that steps 1e10 factors a second.
    fn card(ratios: [f64; 6]) -> Calibration {
        let speed = |ratio: f64, per_entry| Speed { start: 0.0, per_entry, per_factor: 1e-10 / ratio };
        let measured = |family| Measured {
            family,
            cpu: speed(1.0, 1e-8),
            gpu: speed(ratios[family as usize], 3e-8),
            error_ratio: 1.0,
        };
        let machine = Machine {
            adapter: "a".into(),
            driver: "d".into(),
            cpu: "c".into(),
            version: "v".into(),
            kernels: "k".into(),
        };
        let families = Family::ALL.map(measured).into();
        Calibration { machine, start: 1.0, families, error_ratio: 1.0, tuning: Tuning::default() }
    }

    #[test]
    fn a_job_goes_to_the_device_that_finishes_first() {
        let (card, steps) =
            (card([10.0, 10.0, 10.0, 0.5, 10.0, 10.0]), |factors, entries| Work::of(Family::Steps, factors, entries));
        assert!(card.favours_gpu(steps(1e11, 0), false));
        assert!(!card.favours_gpu(steps(1e10, 0), false) && card.favours_gpu(steps(1e10, 0), true));
        assert!(!card.favours_gpu(steps(1e11, 1_000_000_000), false), "one epoch does not repay its upload");
        assert!(!card.favours_gpu(Work::of(Family::Features, 1e13, 0), true));
        assert!(card.favours_gpu(Work::of(Family::Features, 1e10, 0) + steps(1e11, 0), false));
    }

    #[test]
    fn a_card_whose_races_cost_accuracy_gets_only_the_other_jobs() {
        let mut card = card([10.0; 6]);
        card.families[Family::Pairs as usize].error_ratio = 1.1;
        assert!(!card.favours_gpu(Work::of(Family::Pairs, 1e13, 0), true));
        assert!(card.favours_gpu(Work::of(Family::Steps, 1e13, 0), true));
    }

    #[test]
    fn a_hundred_million_ratings_are_large_on_a_desktop() {
        let ratings = |count: f64| Work::of(Family::Steps, count * 96.0 * 30.0, count as usize);
        assert_eq!([1e5, 1e7, 1e8].map(|count| size(ratings(count), 16)), [Size::Small, Size::Medium, Size::Large]);
    }

    #[test]
    fn a_timed_sample_overrides_the_estimate_of_the_cpu() {
        let pruned_search = Work { cpu_seconds: Some(0.9), ..Work::search(1e11) };
        assert!(card([10.0; 6]).favours_gpu(Work::search(1e11), false));
        assert!(!card([10.0; 6]).favours_gpu(pruned_search, false));
        assert_eq!([Work::search(1e11), pruned_search].map(|work| size(work, 2)), [Size::Large, Size::Medium]);
    }
}
