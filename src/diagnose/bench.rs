//! Times every kernel on one device. On a GPU it also times the kernels' variants, and sets each loss beside the CPU's.

use std::borrow::Cow;
use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;

use crate::backend::calibration::samples::FeatureSample;
use crate::backend::calibration::settings::list_alternatives;
use crate::backend::cpu::Cpu;
use crate::backend::device::Session;
use crate::backend::gpu::{Bandwidth, Gpu, Usage, adapters};
use crate::backend::resident::CacheOwner;
use crate::backend::search::{Candidates, Queries, UserRows};
use crate::backend::traits::Backend;
use crate::backend::work::{Family, Work};
use crate::base::choices::{Kind, Order, Solver};
use crate::base::error::{Result, fail, quoted};
use crate::base::options::Options;
use crate::base::runtime::{Device, Runtime};
use crate::data::{Ratings, Shape};
use crate::io::ReadOptions;
use crate::matrix::factors::{Sides, Weights};
use crate::matrix::{Entry, Sparse};
use crate::models::mf::config::Config;
use crate::models::mf::fit::Factorizer;
use crate::models::mf::training_set::TrainingSet;
use crate::train::epochs::Learner;

/// A job's name, and for a factorization its solver and whether it reads the rows as clicks.
const JOBS: [(&str, Option<(Solver, bool)>); 17] = [
    ("read", None),
    ("hogwild", Some((Solver::Hogwild, false))),
    ("alternating", Some((Solver::Alternating, false))),
    ("per-user", Some((Solver::PerUser, false))),
    ("batch", Some((Solver::Batch, false))),
    ("als", Some((Solver::Als, false))),
    ("bayes", Some((Solver::Bayes, false))),
    ("implicit-als", Some((Solver::Als, true))),
    ("bpr", Some((Solver::Bpr, true))),
    ("predict", None),
    ("top-n", None),
    ("fm", None),
    ("ffm", None),
    ("wide-deep", None),
    ("deepfm", None),
    ("dcn", None),
    ("xdeepfm", None),
];

/// What to time.
#[derive(Clone, Debug)]
pub struct Benchmark {
    /// Files of ratings. With none, the data is generated.
    pub files: Vec<PathBuf>,
    /// How to read them.
    pub read: ReadOptions,
    /// The size of generated data. By default it suits the device.
    pub shape: Option<Shape>,
    /// The length of a factorization's vectors.
    pub factors: usize,
    /// Epochs per job.
    pub epochs: usize,
    /// The jobs to run; all of them if this is empty.
    pub only: Vec<String>,
    /// Seeds the generated data.
    pub seed: u64,
}

impl Default for Benchmark {
    fn default() -> Self {
        Self {
            files: Vec::new(),
            read: ReadOptions::default(),
            shape: None,
            factors: 128,
            epochs: 8,
            only: Vec::new(),
            seed: 0,
        }
    }
}

/// The outcome of a [`Benchmark`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What ran it.
    pub device: String,
    /// The size of the data.
    pub shape: Shape,
    /// The length of the vectors.
    pub factors: usize,
    /// Bytes read and written per second when a GPU copies a large buffer.
    pub copy_bandwidth: Option<f64>,
    /// The same, with the rates of its transfers.
    pub bandwidth: Option<Bandwidth>,
    /// One per job and variant.
    pub jobs: Vec<Timing>,
}

/// One job's speed and result.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// The solver or kernel.
    pub job: &'static str,
    /// The tunable that was changed, as `GPUMF_GPU` spells it; empty for the defaults.
    pub variant: String,
    /// For one epoch or pass: the median.
    pub seconds: f64,
    /// Before the first pass, and the first pass itself: planning, uploading and compiling.
    pub first_seconds: Option<f64>,
    /// How many of `unit` in a second.
    pub per_second: f64,
    /// What is counted.
    pub unit: &'static str,
    /// For Hogwild on a GPU: the least traffic that this rate implies.
    pub bytes_per_second: Option<f64>,
    /// The held-out RMSE or `1 - NDCG@10`, or a feature model's training log loss.
    pub loss: Option<f64>,
    /// On a GPU: the loss of the same job on the CPU.
    pub cpu_loss: Option<f64>,
    /// On a GPU: the time of the same pass on the CPU.
    pub cpu_seconds: Option<f64>,
    /// On a GPU: what one pass asks of it.
    pub usage: Option<Usage>,
}

impl Timing {
    fn new(mut seconds: Vec<f64>, count: usize, unit: &'static str) -> Self {
        seconds.sort_by(f64::total_cmp);
        let seconds = seconds[(seconds.len() - 1) / 2];
        Self { seconds, per_second: count as f64 / seconds, unit, ..Self::default() }
    }
}

/// Times passes on one device, from the moment it is made.
struct Timer<'a> {
    backend: &'a dyn Backend,
    gpu: Option<&'a Gpu>,
    start: Instant,
}

impl<'a> Timer<'a> {
    fn on(gpu: Option<&'a Gpu>, cpu: &'a Cpu) -> Self {
        Self { backend: gpu.map_or(cpu, |gpu| gpu as &dyn Backend), gpu, start: Instant::now() }
    }

    /// The first pass counts as start-up. On a GPU the last one times each kernel. The median is that of the others.
    fn time(
        &self,
        passes: usize,
        count: usize,
        unit: &'static str,
        mut pass: impl FnMut(usize) -> Result<()>,
    ) -> Result<Timing> {
        let (mut seconds, mut first_seconds, mut usage) = (Vec::new(), None, None::<Usage>);
        for number in 0..passes {
            let start = Instant::now();
            match (self.gpu, &mut usage) {
                (Some(gpu), Some(usage)) if number > 1 && number + 1 == passes => {
                    usage.kernels = gpu.metered(true, || pass(number))?.kernels;
                    break;
                }
                (Some(gpu), _) => usage = Some(gpu.metered(false, || pass(number))?),
                (None, _) => pass(number)?,
            }
            first_seconds.get_or_insert(self.start.elapsed().as_secs_f64());
            seconds.push(start.elapsed().as_secs_f64());
        }
        let steady = seconds.split_off(usize::from(seconds.len() > 1));
        Ok(Timing { first_seconds, usage, ..Timing::new(steady, count, unit) })
    }
}

impl Benchmark {
    /// Runs on the device of `runtime`; `auto` takes a hardware GPU if there is one.
    pub fn run(&self, runtime: &Runtime) -> Result<Report> {
        if let Some(name) = self.only.iter().find(|&name| JOBS.iter().all(|job| job.0 != name)) {
            fail!(Usage, "{Only}: there is no job {}; the jobs are {}", quoted(name), JOBS.map(|job| job.0).join(", "));
        }
        self.options(Solver::Hogwild, false).validate()?;
        runtime.install(|| {
            let has_hardware =
                runtime.device == Device::Auto && adapters().iter().any(|adapter| !adapter.is_software());
            let chosen = if has_hardware { runtime.clone().device(Device::Gpu) } else { runtime.clone() };
            let session = Session::open(&chosen, Work::default())?;
            let suited = session
                .gpu()
                .map_or(Shape::MEDIUM, |gpu| if gpu.adapter.is_software() { Shape::SMALL } else { Shape::NETFLIX });
            let start = Instant::now();
            let ratings = match self.files[..] {
                [] => Ratings::generate(self.shape.unwrap_or(suited), self.seed, runtime)?,
                _ => Ratings::read(&self.files, &self.read, runtime)?,
            };
            let reading = Timing::new(vec![start.elapsed().as_secs_f64()], ratings.len(), "rows");
            let matrix = ratings.index(false, Order::Shuffle, runtime)?.matrix;
            let shape = Shape { users: matrix.rows(), items: matrix.columns(), ratings: matrix.len() };
            let bandwidth = session.gpu().map(|gpu| gpu.bandwidth()).transpose()?;
            let copy_bandwidth = bandwidth.map(|bandwidth| bandwidth.copy);
            let copies =
                copy_bandwidth.map_or(String::new(), |bytes| format!("; a copy moves {:.0} GB/s", bytes / 1e9));
            runtime.notice(format!(
                "{} x {}, {} ratings, {} factors{copies}",
                shape.users, shape.items, shape.ratings, self.factors
            ));
            let mut jobs = Vec::new();
            for (job, solver) in
                JOBS.into_iter().filter(|job| self.only.is_empty() || self.only.iter().any(|name| name == job.0))
            {
                let timings = match job {
                    "read" if self.files.is_empty() => continue,
                    "read" => vec![reading.clone()],
                    _ => self.job(job, solver, &matrix, &session)?,
                };
                runtime.notice(format!("{job}: {:.1} M {}/s", timings[0].per_second / 1e6, timings[0].unit));
                jobs.extend(timings.into_iter().map(|timing| Timing { job, ..timing }));
            }
            for kernel in jobs.iter_mut().flat_map(|job| &mut job.usage).flat_map(|usage| usage.kernels.values_mut()) {
                let timed = kernel.seconds.filter(|&seconds| seconds > 0.0).zip(copy_bandwidth);
                kernel.bandwidth_share = timed.map(|(seconds, copy)| kernel.bytes as f64 / seconds / copy);
            }
            Ok(Report {
                device: session.backend().name(),
                shape,
                factors: self.factors,
                copy_bandwidth,
                bandwidth,
                jobs,
            })
        })
    }

    fn options(&self, solver: Solver, implicit: bool) -> Options {
        Options {
            solver: Some(solver),
            implicit,
            factors: Some(self.factors),
            epochs: Some(self.epochs),
            ..Options::default()
        }
    }

    fn job(
        &self,
        job: &str,
        solver: Option<(Solver, bool)>,
        matrix: &Sparse,
        session: &Session,
    ) -> Result<Vec<Timing>> {
        let (runtime, (kind, implicit)) = (session.runtime.silent(), solver.unwrap_or((Solver::Hogwild, false)));
        let mut matrix = Cow::Borrowed(matrix);
        if implicit {
            matrix.to_mut().entries_mut().iter_mut().for_each(|entry| entry.value = 1.0);
        }
        let config = Config::new(&self.options(kind, implicit), &matrix)?;
        config.ensure_room(&matrix)?;
        let set = TrainingSet::fold(&config, &matrix, None, (0, 50));
        // Lengths vary in a trained model, which lets the CPU skip candidates; equal ones are the worst case.
        let (weights, cpu) = (config.initial(&set.counts), Cpu::new());
        let time = |gpu: Option<&Gpu>| {
            let timer = Timer::on(gpu, &cpu);
            match job {
                "predict" => time_predictions(&weights, &matrix, &timer, &runtime),
                "top-n" => time_lists(&weights, &matrix, &timer, &runtime),
                _ => match serde_json::from_value::<Kind>(job.into()) {
                    Ok(kind) => time_fm(
                        kind,
                        matrix.len().min(1_000_000) / if kind.is_neural() { 4 } else { 1 },
                        self.epochs,
                        &timer,
                        &runtime,
                    ),
                    Err(_) => time_epochs(&set, &config, &timer, &runtime),
                },
            }
        };
        let on_cpu = time(None)?;
        let Some(gpu) = session.gpu() else { return Ok(vec![on_cpu]) };
        let timed = |variant: String, gpu: &Gpu| {
            let timing = time(Some(gpu))?;
            // An entry is read, and its shared row is read and written.
            let bytes =
                8 + 2 * (self.factors * if gpu.tuning.sgd.f16.unwrap_or(self.factors >= 64) { 2 } else { 4 } + 8);
            let bytes_per_second = (job == "hogwild").then_some(timing.per_second * bytes as f64);
            Ok(Timing { variant, bytes_per_second, cpu_loss: on_cpu.loss, cpu_seconds: Some(on_cpu.seconds), ..timing })
        };
        let mut timings = vec![timed(String::new(), gpu)?];
        let variants = list_variants(job, gpu)?;
        for variant in variants {
            let other = Gpu::open(&gpu.adapter, gpu.tuning.with(&variant)?, gpu.budget)?;
            timings.push(timed(variant, &other)?);
        }
        Ok(timings)
    }
}

/// Returns the settings that the calibration can choose for `job`, apart from those that `gpu` has.
fn list_variants(job: &str, gpu: &Gpu) -> Result<Vec<String>> {
    let family = match job {
        "hogwild" => Family::Steps,
        "bpr" => Family::Pairs,
        "implicit-als" => Family::Rows,
        "top-n" => Family::Search,
        "deepfm" => Family::Networks,
        _ => return Ok(Vec::new()),
    };
    let mut variants = Vec::new();
    for setting in list_alternatives(family, &gpu.adapter).concat() {
        match setting.split_once('=') {
            // In place of a setting that is in effect, the kernel's default.
            Some((name, _)) if gpu.tuning.with(setting)? == gpu.tuning => variants.push(format!("{name}=null")),
            _ => variants.push(setting.into()),
        }
    }
    Ok(variants)
}

fn time_epochs(set: &TrainingSet, config: &Config, timer: &Timer, runtime: &Runtime) -> Result<Timing> {
    let mut engine = None;
    let mut learner = Factorizer::new(set, config, timer.backend, &mut engine, None, 0, &runtime.cancel)?;
    let timing = timer
        .time(config.epochs, set.matrix.len(), "entries", |epoch| learner.epoch(epoch, &runtime.cancel).map(drop))?;
    Ok(Timing { loss: learner.validate(&runtime.cancel)?, ..timing })
}

fn time_predictions(weights: &Weights, matrix: &Sparse, timer: &Timer, runtime: &Runtime) -> Result<Timing> {
    let pairs: Vec<_> = matrix.sample(4_000_000).collect();
    let owners = Sides::<CacheOwner>::default();
    timer.time(5, pairs.len(), "pairs", |_| {
        timer
            .backend
            .score_pairs(Sides::new(|side| owners[side].wrap(&weights[side])), &pairs, &runtime.cancel)
            .map(drop)
    })
}

/// Times the top 10 of every user. After the first pass the factors and the `history` are on the device.
fn time_lists(weights: &Weights, history: &Sparse, timer: &Timer, runtime: &Runtime) -> Result<Timing> {
    let [users_owner, items_owner, history_owner] = <[CacheOwner; 3]>::default();
    let rows: Vec<u32> = (0..history.rows() as u32).collect();
    let excluded: Vec<&[Entry]> = (0..history.rows()).map(|user| history.row(user)).collect();
    let source =
        UserRows { factors: users_owner.wrap(&weights.users), history: history_owner.wrap(history), rows: &rows };
    let queries = Queries { vectors: &weights.users.vectors, excluded: &excluded, source: Some(source) };
    let candidates = Candidates::from_factors(items_owner.wrap(&weights.items));
    timer.time(5, history.rows() * history.columns(), "scores", |_| {
        timer.backend.search(candidates, queries, 10, &runtime.cancel).map(drop)
    })
}

fn time_fm(kind: Kind, count: usize, epochs: usize, timer: &Timer, runtime: &Runtime) -> Result<Timing> {
    let (sample, mut loss) = (FeatureSample::new(kind, count), 0.0);
    let mut engine = sample.engine(timer.backend)?;
    let timing =
        timer.time(epochs, count, "rows", |_| sample.epoch(&mut *engine, &runtime.cancel).map(|sum| loss = sum))?;
    Ok(Timing { loss: Some(loss / count as f64), ..timing })
}
