//! Finds a feature model's epochs and settings on held-out rows, and then refits on all of them.

use super::config::{Config, KNOBS};
use super::fit::{Fold, Job};
use super::model::FeatureModel;
use crate::backend::device::Session;
use crate::backend::fm::FmState;
use crate::base::error::{Result, counted, fail};
use crate::base::runtime::Runtime;
use crate::base::setting::Setting;
use crate::train::Checkpoints;
use crate::train::epochs::{Log, Progress};
use crate::train::search::{Gain, Knob, Limits, Search, Trials, reporting, search};

/// If no later epoch is the best, half the rate is tried.
const HASTY_EPOCHS: usize = 2;
const HALVING: Limits = Limits { trials: usize::MAX, refinements: 0, deadline: None, gain: Gain::OfLoss(2e-3) };

/// Unless told how long to train, it finds that by validation.
pub fn fit(job: &Job, checkpoints: Option<&Checkpoints>, runtime: &Runtime) -> Result<FeatureModel> {
    let resumed = checkpoints.map(|checkpoints| checkpoints.resumed(&job.given, |model| job.unpack(model), runtime));
    let (mut progress, options) =
        resumed.transpose()?.flatten().unwrap_or_else(|| (Progress::new(), job.given.clone()));
    let mut config = job.config(&options);
    let mut session = Session::open(runtime, job.work(&config))?;
    if config.epochs.is_none() {
        let fold = job.fold(&config, job.valid.is_none().then_some((0, (job.rows() / 50_000).max(10))));
        let (best, state, log) = settle_rate(job, &fold, &config, progress, checkpoints, &mut session)?;
        if job.valid.is_some() {
            return job.finish(&best, state, log, &runtime.cancel);
        }
        let (name, epochs, loss) = (job.measure().name(), counted(log.kept, "epoch"), log.best_loss());
        runtime.notice(format!("held-out {name} was best after {epochs}, at {loss:.4}; refitting on all rows"));
        (config, progress) = (best.settled(Some(log.kept)), Progress::new());
    }
    let (state, log) = job.run(&job.fold(&config, None), &config, progress, checkpoints, &mut session)?;
    job.finish(&config, state, log, &runtime.cancel)
}

/// A model that is at its best almost at once has taken steps that are too long, so the rate halves while that helps.
fn settle_rate(
    job: &Job,
    fold: &Fold,
    start: &Config,
    progress: Progress<FmState>,
    checkpoints: Option<&Checkpoints>,
    session: &mut Session,
) -> Result<(Config, FmState, Log)> {
    let (mut runs, mut progress) = (Vec::<(Config, FmState, Log)>::new(), Some(progress));
    let trials = search(start, &job.given, &[Knob(&[Setting::LearningRate], &[0.5])], HALVING, |config| {
        // Every run but the last was the best of its time, so only that one is still wanted.
        runs.drain(..runs.len().saturating_sub(1));
        if runs.last().is_some_and(|(.., log)| log.kept > HASTY_EPOCHS || log.history.len() == log.kept) {
            return Ok(f64::INFINITY);
        }
        let (state, log) =
            job.run(fold, config, progress.take().unwrap_or_else(Progress::new), checkpoints, session)?;
        let loss = log.best_loss();
        runs.push((config.clone(), state, log));
        Ok(loss)
    })?;
    Ok(runs.into_iter().find(|run| run.0 == trials.best().0).expect("the best is one of the last two runs"))
}

/// Searches the settings that are not given, then trains on all rows with the best.
pub fn tune(
    mut job: Job,
    bounds: Search,
    checkpoints: Option<&Checkpoints>,
    runtime: &Runtime,
) -> Result<(FeatureModel, Trials<Config>)> {
    let (start, limits) = (job.config(&job.given), bounds.limits(Gain::USUAL));
    let folds: Vec<Fold> = bounds.parts(job.valid.is_some())?.into_iter().map(|part| job.fold(&start, part)).collect();
    if folds.iter().any(|fold| !fold.can_judge()) {
        fail!(Data, "there are too few rows to hold some out; use train");
    }
    let mut session = Session::open(runtime, job.work(&start) * (30 * folds.len()) as f64)?;
    // Each trial stops by itself, and so also finds its number of epochs.
    let (mut epochs, quiet) = (Vec::new(), runtime.silent());
    let trials = session.run(|backend| {
        let judge = |config: &Config| {
            let logs =
                folds.iter().map(|fold| Ok(job.run_on(fold, config, &mut Progress::new(), None, backend, &quiet)?.1));
            let logs = logs.collect::<Result<Vec<_>>>()?;
            epochs.push((config.clone(), logs.iter().map(|log| log.kept).sum::<usize>().div_ceil(logs.len())));
            Ok(logs.iter().map(Log::best_loss).sum::<f64>() / logs.len() as f64)
        };
        search(&start, &job.given, KNOBS, limits, reporting(judge, job.measure(), runtime))
    })?;
    drop(folds);
    let found = epochs.into_iter().find(|(config, _)| *config == trials.best().0).map(|found| found.1);
    let config = trials.best().0.settled(job.given.epochs.or(found));
    job.valid = None;
    let (state, log) = job.run(&job.fold(&config, None), &config, Progress::new(), checkpoints, &mut session)?;
    Ok((job.finish(&config, state, log, &runtime.cancel)?, trials))
}
