//! Chooses between the CPU and a GPU, and falls back from one to the other. Nothing else names both.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use crate::backend::calibration::choice::{Calibration, Machine, Size, size};
use crate::backend::calibration::{cache, measure};
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{self, Adapter, Fault, Gpu, Tuning};
use crate::backend::traits::Backend;
use crate::backend::work::Work;
use crate::base::error::{Error, Result, fail, quoted};
use crate::base::random::Key;
use crate::base::runtime::{Cancel, Device, Event, Runtime};
use crate::matrix::Cell;
use crate::matrix::factors::{Factors, Sides};

/// What a [`Runtime`] keeps between calls.
#[derive(Default)]
struct Kept {
    /// The caller's own device, or else the machine's adapters once they are needed.
    adapters: OnceLock<Vec<Adapter>>,
    /// A call takes a GPU from here and puts it back, so calls at the same time never hear of each other's faults.
    idle: Mutex<Vec<Gpu>>,
    /// Those in the cache, and any since.
    calibrations: OnceLock<Mutex<Vec<Calibration>>>,
}

impl Kept {
    fn of(runtime: &Runtime) -> &Self {
        runtime.kept.get_or_init(|| Box::new(Self::default())).downcast_ref().expect("only this module fills the slot")
    }

    /// Enumerates the adapters on the first call, and then tells `runtime` if none is a hardware GPU.
    fn get_adapters(&self, runtime: &Runtime) -> &[Adapter] {
        self.adapters.get().unwrap_or_else(|| {
            let adapters = self.adapters.get_or_init(gpu::adapters);
            if let Some(notice) = gpu::describe_missing_gpu(adapters) {
                runtime.notice(notice);
            }
            adapters
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Gpu>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn calibrations(&self) -> MutexGuard<'_, Vec<Calibration>> {
        self.calibrations.get_or_init(|| cache::load().into()).lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, adapter: &Adapter, tuning: Tuning, budget: Option<u64>) -> Result<Gpu> {
        let suits = |gpu: &mut Gpu| gpu.adapter.place == adapter.place && gpu.tuning == tuning && gpu.budget == budget;
        self.idle().iter().for_each(|gpu| gpu.release_unowned_handles());
        let found = self.idle().extract_if(.., suits).next();
        found.map_or_else(|| start(adapter, tuning, budget), Ok)
    }

    /// Measures `adapter` and remembers the result. The device stays open for the job that follows.
    fn calibrate(&self, adapter: &Adapter, runtime: &Runtime) -> Result<Calibration> {
        runtime.notice(format!("measuring {} beside the CPU; later runs will remember this", adapter.info.name));
        let (began, gpu) = (Instant::now(), start(adapter, Tuning::default(), runtime.gpu_memory)?);
        let calibration = measure::calibrate(&gpu, adapter.seconds + began.elapsed().as_secs_f64(), runtime)?;
        self.idle().push(gpu.tuned(calibration.tuning));
        cache::replace(&mut self.calibrations(), &calibration);
        if let Err(error) = cache::save(&calibration) {
            runtime.notice(format!("the measurement could not be kept: {error}"));
        }
        Ok(calibration)
    }

    /// That of `adapter`, which a large job makes if there is none.
    fn calibration(&self, adapter: &Adapter, size: Size, runtime: &Runtime) -> Result<Option<Calibration>> {
        let machine = Machine::new(&adapter.info, Cpu::new().name());
        let known = self.calibrations().iter().find(|known| known.machine == machine).cloned();
        match known {
            None if size == Size::Large && !adapter.is_software() => self.calibrate(adapter, runtime).map(Some),
            known => Ok(known),
        }
    }

    /// The GPU for `work`, if it is to have one.
    fn choose(&self, runtime: &Runtime, work: Work) -> Result<Option<Gpu>> {
        let size = size(work, rayon::current_num_threads());
        let favours_gpu = |calibration: &Calibration| calibration.favours_gpu(work, !self.idle().is_empty());
        let is_faulty = Tuning::from_env()?.fault.is_some();
        let adapter = match &runtime.device {
            Device::Cpu => None,
            Device::Auto if is_faulty => self.get_adapters(runtime).first(),
            // Even looking for adapters would be a good part of such a job.
            Device::Auto
                if size == Size::Small || size == Size::Medium && !self.calibrations().iter().any(favours_gpu) =>
            {
                None
            }
            Device::Auto => self.get_adapters(runtime).first().filter(|adapter| !adapter.is_software()),
            _ => Some(find(runtime)?),
        };
        let Some(adapter) = adapter else { return Ok(None) };
        let calibration = self.calibration(adapter, size, runtime)?;
        if runtime.device == Device::Auto && !is_faulty && !calibration.as_ref().is_some_and(favours_gpu) {
            return Ok(None);
        }
        let tuning = calibration.map_or(Tuning::default(), |calibration| calibration.tuning).with_env()?;
        self.take(adapter, tuning, runtime.gpu_memory).map(Some)
    }
}

/// Measures the adapter that `runtime` names, or the best one, whatever is known of it.
pub(crate) fn calibrate(runtime: &Runtime) -> Result<Calibration> {
    runtime.install(|| Kept::of(runtime).calibrate(find(runtime)?, runtime))
}

impl Runtime {
    /// Computes on a device that the caller has opened. Its error handlers stay as they are.
    ///
    /// The kernels are fastest with the features `SUBGROUP` and `MEMORY_DECORATION_COHERENT` and the adapter's limits.
    pub fn on_wgpu(self, device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let kept = Kept { adapters: vec![Adapter::lent(device, queue)].into(), ..Kept::default() };
        let mut runtime = self.device(Device::Gpu);
        runtime.kept = Arc::new(OnceLock::from(Box::new(kept) as Box<_>));
        runtime
    }

    /// Closes the devices that this runtime and its clones keep open between calls.
    #[cfg(feature = "python")]
    pub(crate) fn close_devices(&self) {
        Kept::of(self).idle().clear();
    }
}

/// The backend that one call runs on.
pub(crate) struct Session<'a> {
    pub runtime: &'a Runtime,
    cpu: Cpu,
    gpu: Option<Gpu>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let gpu = self.gpu.take().filter(|gpu| gpu.budget == self.runtime.gpu_memory && !std::thread::panicking());
        gpu.into_iter().for_each(|gpu| Kept::of(self.runtime).idle().push(gpu));
    }
}

impl<'a> Session<'a> {
    /// `work` decides what `auto` takes.
    pub fn open(runtime: &'a Runtime, work: Work) -> Result<Self> {
        let mut session = Self { runtime, cpu: Cpu::new(), gpu: None };
        match Kept::of(runtime).choose(runtime, work) {
            Ok(gpu) => session.switch(gpu),
            Err(error) => session.recover(error)?,
        }
        Ok(session)
    }

    /// Whether the device for `work` depends on the speeds of both, so that timing a sample of it is worthwhile.
    pub fn depends_on_speed(runtime: &Runtime, work: Work) -> bool {
        runtime.device == Device::Auto && size(work, rayon::current_num_threads()) != Size::Small
    }

    pub fn gpu(&self) -> Option<&Gpu> {
        self.gpu.as_ref()
    }

    pub fn backend(&self) -> &dyn Backend {
        self.gpu.as_ref().map_or(&self.cpu, |gpu| gpu as &dyn Backend)
    }

    /// Runs `job`, and again after each GPU fault that there is a way around.
    pub fn run<T>(&mut self, mut job: impl FnMut(&dyn Backend) -> Result<T>) -> Result<T> {
        loop {
            match job(self.backend()) {
                Err(error) if self.gpu.is_some() => self.recover(error)?,
                result => return result,
            }
        }
    }

    fn switch(&mut self, gpu: Option<Gpu>) {
        self.gpu = gpu;
        self.runtime.emit(Event::Device(&self.backend().name()));
    }

    fn recover(&mut self, error: Error) -> Result<()> {
        if let (Error::GpuMemory, Some(gpu)) = (&error, &self.gpu) {
            // No API tells how much memory a GPU has, so shrink until the job fits.
            let budget = gpu.budget.map_or(2 << 30, |budget| budget / 4);
            if budget >= 1 << 20
                && let Ok(gpu) = Gpu::open(&gpu.adapter, gpu.tuning, Some(budget))
            {
                let megabytes = budget >> 20;
                self.runtime.notice(format!(
                    "the GPU is out of memory; going back to the last saved weights, with {megabytes} MiB for the data"
                ));
                self.gpu = Some(gpu);
                return Ok(());
            }
        }
        if error.is_gpu_fault() {
            self.gpu = None;
        }
        if !(error.is_gpu_fault() && self.runtime.device == Device::Auto) {
            return Err(error);
        }
        let cause = error.message();
        self.runtime.notice(format!("{}; the CPU takes over", cause.text().split(';').next().unwrap_or_default()));
        self.switch(None);
        Ok(())
    }
}

/// The adapter that `--device gpu` or `--device NAME` means.
pub(crate) fn find(runtime: &Runtime) -> Result<&Adapter> {
    let adapters = Kept::of(runtime).get_adapters(runtime);
    let wanted = if let Device::Named(name) = &runtime.device { name.as_str() } else { "" };
    let matches = |adapter: &&Adapter| {
        format!("{} {}", adapter.info.name, adapter.info.backend).to_lowercase().contains(&wanted.to_lowercase())
    };
    // Cards of one make have one name.
    let alike = |adapter: &&Adapter| adapter.info.backend == adapters[0].info.backend;
    let found = match wanted.strip_prefix("gpu:").and_then(|number| number.parse().ok()) {
        Some(number) => adapters.iter().filter(alike).filter(|adapter| !adapter.is_software()).nth(number),
        None => adapters.iter().find(matches),
    };
    match found {
        Some(adapter) => Ok(adapter),
        None if wanted.is_empty() => fail!(Gpu, "no adapter found; install a Vulkan driver, or use {Device} cpu"),
        None => fail!(
            Usage,
            "{Device} {} matches no adapter; use auto, cpu, gpu or a name from `gpumf devices`",
            quoted(wanted)
        ),
    }
}

/// Opens a device, and checks on a few scores that it computes what the CPU does.
fn start(adapter: &Adapter, tuning: Tuning, budget: Option<u64>) -> Result<Gpu> {
    const ROWS: u32 = 40;
    let gpu = Gpu::open(adapter, tuning, budget)?;
    let weights = Sides::new(|side| Factors::random(&[1; ROWS as usize], 32, 0.5, Key(side as u32)));
    let pairs: Vec<Cell> = (0..ROWS).map(|row| Cell { row, column: row * 7 % ROWS, value: 0.0 }).collect();
    let mut scores = gpu.scores(&weights, &pairs, &Cancel::default())?;
    if tuning.fault == Some(Fault::Parity) {
        scores.reverse();
    }
    if !scores.iter().zip(Cpu::new().scores(&weights, &pairs, &Cancel::default())?).all(|(a, b)| (a - b).abs() < 1e-3) {
        fail!(Gpu, "{} disagrees with the CPU; run `gpumf devices --check`, or use {Device} cpu", adapter.info.name);
    }
    Ok(gpu)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, Options, Ratings, Request, Shape};

    #[test]
    fn a_second_call_opens_and_compiles_nothing() {
        let Some(_) = crate::testing::adapter() else { return };
        let runtime = Runtime::default().device(Device::Gpu);
        let ratings = Ratings::generate(Shape { users: 50, items: 30, ratings: 500 }, 0, &runtime).unwrap();
        let call = || {
            let model =
                Model::fit(ratings.clone(), &Options { epochs: Some(2), ..Options::default() }, &runtime.clone())
                    .unwrap();
            model.recommend(&["1"], &Request::default(), &runtime).unwrap();
            Vec::from_iter(Kept::of(&runtime).idle().iter().map(|gpu| (gpu.clone(), gpu.compiled())))
        };
        let (first, second) = (call(), call());
        assert!(first.len() == 1 && second.len() == 1 && std::ptr::eq(&*first[0].0, &*second[0].0));
        assert!(first[0].1 > 2 && second[0].1 == first[0].1);
    }
}
