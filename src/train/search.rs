//! The one search over settings: turn one knob while that helps, then the next, then again in finer steps.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::base::error::{Error, Result, fail};
use crate::base::options::Options;
use crate::base::runtime::{Measure, Runtime};
use crate::base::setting::Setting;

/// The bounds of a search for settings.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// Judge by this many folds. Otherwise by the validation data, or else by a tenth of the rows.
    pub folds: Option<usize>,
    /// No trial starts after this long.
    pub budget: Duration,
}

impl Default for Search {
    fn default() -> Self {
        Self { folds: None, budget: Duration::from_secs(120) }
    }
}

impl Search {
    /// Which of how many random parts each run holds out; `None` where the validation data judges.
    pub(crate) fn parts(&self, has_valid: bool) -> Result<Vec<Option<(usize, usize)>>> {
        match (self.folds, has_valid) {
            (Some(_), true) => fail!(Usage, "use {Folds} or {Valid}, not both"),
            (Some(folds @ 2..=100), false) => Ok((0..folds).map(|fold| Some((fold, folds))).collect()),
            (Some(_), false) => fail!(Usage, "{Folds} must be from 2 to 100"),
            (None, _) => Ok(vec![(!has_valid).then_some((0, 10))]),
        }
    }

    pub(crate) fn limits(&self, gain: Gain) -> Limits {
        Limits { trials: usize::MAX, refinements: 2, deadline: Instant::now().checked_add(self.budget), gain }
    }
}

/// Settings that were tried.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The settings.
    pub options: Options,
    /// The held-out loss: RMSE, log loss or `1 - NDCG@10`. It is infinite if training diverged or did not fit.
    pub loss: f64,
}

/// A family's config, as a search sees it.
pub(crate) trait Tunable: Clone + PartialEq {
    /// Multiplies one setting, if the config has it. False if that leaves its range.
    fn scale(&mut self, setting: Setting, factor: f64) -> bool;

    /// The `given` options, with the rest as this config has them.
    fn report(&self, given: &Options) -> Options;
}

/// Multiplies a rate or a penalty, and rounds it to three digits.
pub(crate) fn scale_number(number: &mut f32, factor: f64) -> bool {
    let exact: f64 = number.to_string().parse().unwrap_or_default();
    *number = format!("{:.2e}", exact * factor).parse().unwrap_or(*number);
    number.is_finite()
}

pub(crate) fn scale_count(count: &mut usize, factor: f64, most: usize) -> bool {
    *count = (*count as f64 * factor).round() as usize;
    (1..=most).contains(count)
}

/// Settings that are multiplied together, and the first factors to try on them.
pub(crate) struct Knob(pub &'static [Setting], pub &'static [f64]);

pub(crate) const BY_TWO: &[f64] = &[2.0, 0.5];
pub(crate) const BY_THREE: &[f64] = &[3.0, 1.0 / 3.0];

/// What a move has to gain, or the search would chase noise into ever larger models.
#[derive(Clone, Copy)]
pub(crate) enum Gain {
    /// This share of the loss.
    OfLoss(f64),
    /// A hundredth of the NDCG, which is far noisier. Finer steps need less.
    OfNdcg,
}

impl Gain {
    pub const USUAL: Self = Self::OfLoss(2e-4);

    fn margin(self, loss: f64, refinement: i32) -> f64 {
        match self {
            Self::OfLoss(share) => share * loss,
            Self::OfNdcg => 0.01 * 0.25f64.powi(refinement) * (1.0 - loss),
        }
    }
}

/// How far a search may go.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub trials: usize,
    /// How often the steps are refined.
    pub refinements: i32,
    pub deadline: Option<Instant>,
    pub gain: Gain,
}

/// The configs that were tried with their losses, in order, and the position of the best.
pub(crate) struct Trials<C> {
    pub all: Vec<(C, f64)>,
    best: usize,
}

impl<C: Tunable> Trials<C> {
    pub fn best(&self) -> &(C, f64) {
        &self.all[self.best]
    }

    pub fn report(&self, given: &Options) -> Vec<Trial> {
        self.all.iter().map(|(config, loss)| Trial { options: config.report(given), loss: *loss }).collect()
    }
}

/// Searches from `start`. The settings that are `given` stay as they are.
pub(crate) fn search<C: Tunable>(
    start: &C,
    given: &Options,
    knobs: &[Knob],
    limits: Limits,
    mut judge: impl FnMut(&C) -> Result<f64>,
) -> Result<Trials<C>> {
    let mut trials = Trials { all: vec![(start.clone(), judge(start)?)], best: 0 };
    let mut improves = |settings: &[Setting], factor: f64, refinement: i32| -> Result<bool> {
        let (mut config, before) = trials.best().clone();
        let is_valid = settings.iter().all(|&setting| given.is_given(setting) || config.scale(setting, factor));
        let is_spent =
            trials.all.len() >= limits.trials || limits.deadline.is_some_and(|deadline| Instant::now() > deadline);
        if is_spent || !is_valid || trials.all.iter().any(|trial| trial.0 == config) {
            return Ok(false);
        }
        let loss = match judge(&config) {
            Err(Error::Diverged { .. } | Error::TooLarge(_)) => f64::INFINITY,
            loss => loss?,
        };
        trials.all.push((config, loss));
        let is_better = loss < before - limits.gain.margin(before, refinement);
        trials.best = if is_better { trials.all.len() - 1 } else { trials.best };
        Ok(is_better)
    };
    // Sizes only double or halve: between those the loss is flat, and large trials are slow.
    let is_size = |knob: &Knob| matches!(knob.0, [Setting::Factors | Setting::Epochs]);
    for refinement in 0..=limits.refinements {
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for knob in knobs.iter().filter(|knob| refinement == 0 || !is_size(knob)) {
                for factor in knob.1.iter().map(|factor| factor.powf(0.5f64.powi(refinement))) {
                    while improves(knob.0, factor, refinement)? {
                        moved = true;
                        // A larger model wants another penalty, so that is settled before it grows again.
                        if is_size(knob) {
                            break;
                        }
                    }
                }
            }
        }
    }
    Ok(trials)
}

/// Tells each trial's loss, with the options in which it differs from the first.
pub(crate) fn reporting<C: Tunable>(
    mut judge: impl FnMut(&C) -> Result<f64>,
    measure: Measure,
    runtime: &Runtime,
) -> impl FnMut(&C) -> Result<f64> {
    let mut first = None;
    move |config| {
        let (loss, options) = (judge(config)?, config.report(&Options::default()));
        let changes = options.apart_from(first.get_or_insert_with(|| options.clone()));
        let figure = if measure == Measure::Loss {
            format!("ndcg@10 {:.4}", 1.0 - loss)
        } else {
            format!("{} {loss:.4}", measure.name())
        };
        runtime.notice(format!("{figure} with {}", if changes.is_empty() { "the defaults" } else { &changes }));
        Ok(loss)
    }
}
