//! Runs every kernel in every variant that a device has, and compares the results with the CPU's.

use serde::Serialize;

use super::cases::{CASES, Case, difference};
use crate::backend::cpu::Cpu;
use crate::backend::device::find;
use crate::backend::gpu::{Adapter, Gpu, Tuning};
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::{Device, Event, Runtime};

/// The largest relative difference that rounding explains, in single precision and in half.
pub(crate) const TOLERANCE: f32 = 3e-4;
pub(crate) const HALF_TOLERANCE: f32 = 3e-3;

/// The result of one kernel in one variant.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The solver or job.
    pub kernel: &'static str,
    /// The team width or other setting.
    pub variant: String,
    /// The length of the vectors.
    pub factors: usize,
    /// The largest relative difference from the CPU.
    pub error: f32,
    /// What went wrong, if anything.
    pub failure: Option<String>,
}

/// One setting of a GPU's kernels, and the cases that it affects.
pub(crate) struct Variant {
    /// As `GPUMF_GPU` spells it.
    pub name: String,
    pub tuning: Tuning,
    pub factors: usize,
    /// The names of the cases to run; all of them if this is empty.
    case_names: &'static [&'static str],
}

const SWEEP_CASES: &[&str] = &["hogwild", "per-user", "alternating", "batch", "als", "implicit als", "bpr"];
const HALF_CASES: &[&str] = &["hogwild", "als", "implicit als", "bpr"];
const PRODUCT_CASES: &[&str] = &["top-n", "top-n in bulk", "long top-n", "wide-deep", "deepfm", "dcn", "xdeepfm"];

impl Variant {
    /// Applies the settings `name` to `base`.
    pub fn new(base: Tuning, name: &str, factors: usize, case_names: &'static [&'static str]) -> Result<Self> {
        // The cases have few entries, and are to be shared among many workers all the same.
        let tuning = base.with("share=1,f16=false")?.with(name)?;
        Ok(Self { name: name.into(), tuning, factors, case_names })
    }

    /// Returns the cases to run, each with its name and its tolerance.
    pub fn get_cases(&self) -> impl Iterator<Item = (&'static str, Case, f32)> {
        let is_selected = |(name, _): &(&str, Case)| self.case_names.is_empty() || self.case_names.contains(name);
        CASES.into_iter().filter(is_selected).map(|(name, case)| {
            // Top-N rescores in f32, so cooperative matrices must not change its results.
            let is_half = self.tuning.sgd.f16 == Some(true)
                || self.tuning.head.cooperative == Some(true) && !name.contains("top-n");
            (name, case, if is_half { HALF_TOLERANCE } else { TOLERANCE })
        })
    }
}

/// Returns the variants of the kernels on `adapter`, each with some awkward number of factors.
pub(crate) fn list_variants(adapter: &Adapter, base: Tuning) -> Result<Vec<Variant>> {
    let mut variants = Vec::new();
    for (lanes, factors) in [(1, 5), (2, 31), (4, 33), (8, 100), (16, 70), (32, 128)] {
        if lanes <= adapter.info.lanes {
            variants.push(Variant::new(base, &format!("lanes={lanes}"), factors, &[])?);
        }
    }
    let mut others: Vec<(&str, usize, &[&str])> = vec![
        ("f16=true", 96, HALF_CASES),
        ("f16=true,words=2", 131, HALF_CASES),
        ("rows_in_flight=1", 40, SWEEP_CASES),
        ("rows_in_flight=2,run=7", 40, &["hogwild", "per-user", "batch", "als", "bayes"]),
        ("rows_in_flight=8", 12, SWEEP_CASES),
        ("tile=small", 37, PRODUCT_CASES),
        ("tile=medium", 37, PRODUCT_CASES),
        ("tile=large", 37, PRODUCT_CASES),
        ("subgroups=false", 50, &[]),
        ("binding=4096", 3, &[]),
        ("checks=true", 1024, &[]),
    ];
    if adapter.cooperative.is_some() {
        others.extend([
            ("cooperative=true,tile=small", 37, PRODUCT_CASES),
            ("cooperative=true,tile=medium", 70, PRODUCT_CASES),
            ("cooperative=true,tile=large", 128, PRODUCT_CASES),
            ("cooperative=true,binding=4096", 3, PRODUCT_CASES),
        ]);
    }
    for (name, factors, case_names) in others {
        variants.push(Variant::new(base, name, factors, case_names)?);
    }
    Ok(variants)
}

/// Checks the GPU that `runtime` names, or the best one. With [`Device::Cpu`] it compares the SIMD levels.
pub fn check(runtime: &Runtime) -> Result<Vec<Check>> {
    runtime.install(|| {
        let mut checks = Vec::new();
        if runtime.device == Device::Cpu {
            for cpu in Cpu::levels() {
                let variant = Variant { name: cpu.name(), tuning: Tuning::default(), factors: 33, case_names: &[] };
                checks.extend(compare(&cpu, &variant, runtime)?);
            }
            return Ok(checks);
        }
        let adapter = find(runtime)?;
        for variant in list_variants(adapter, Tuning::from_env()?)? {
            let gpu = Gpu::open(adapter, variant.tuning, None)?;
            runtime.emit(Event::Device(&gpu.name()));
            checks.extend(compare(&gpu, &variant, runtime)?);
        }
        Ok(checks)
    })
}

fn compare(backend: &dyn Backend, variant: &Variant, runtime: &Runtime) -> Result<Vec<Check>> {
    let factors = variant.factors;
    let mut checks = Vec::new();
    for (kernel, case, tolerance) in variant.get_cases() {
        runtime.cancel.check()?;
        let expected = case(&Cpu::new(), factors)?;
        let (error, failure) = match case(backend, factors).map(|found| difference(&found, &expected)) {
            Ok(error) => (error, (error > tolerance).then(|| "differs from the CPU".to_owned())),
            Err(error) => (f32::NAN, Some(error.to_string())),
        };
        checks.push(Check { kernel, variant: variant.name.clone(), factors, error, failure });
    }
    Ok(checks)
}
