//! The one epoch loop: progress, early stopping, divergence, checkpoints and interruption, for every model.

use std::path::Path;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::backend::problem::{Aside, Fetch};
use crate::base::error::{Error, Result};
use crate::base::runtime::{Cancel, Epoch, Event, Measure, Runtime};
use crate::base::setting::message;

const PATIENCE: usize = 5;
/// A loss this many times that of predicting nothing has diverged.
const DIVERGED: f64 = 10.0;
/// An epoch shorter than this is finished when interrupted. Before a longer one the weights are copied.
const QUICK_SECONDS: f64 = 0.4;

/// A model in training, on some device.
pub(crate) trait Learner {
    type Weights: Clone;

    /// Runs an epoch, counted from 0, and returns its training loss.
    fn epoch(&mut self, epoch: usize, cancel: &Cancel) -> Result<f64>;

    /// The loss on the validation data, if there is any.
    fn validate(&mut self, cancel: &Cancel) -> Result<Option<f64>>;

    fn weights(&mut self) -> Result<Self::Weights>;

    /// The weights of an epoch that a later one may beat.
    fn set_aside(&mut self) -> Result<Aside<Self::Weights>> {
        self.weights().map(Aside::Host)
    }
}

/// The record of a model's training. A model that was not trained by epochs has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Log {
    pub history: Vec<Epoch>,
    /// The epoch whose weights the model has.
    pub kept: usize,
    /// False for a checkpoint.
    pub finished: bool,
}

impl Log {
    pub const NONE: Self = Self { history: Vec::new(), kept: 0, finished: true };

    /// The validation loss of the epoch that was kept; infinite if there was no validation.
    pub fn best_loss(&self) -> f64 {
        self.history[self.kept - 1].valid.unwrap_or(f64::INFINITY)
    }

    pub fn is_sound(&self) -> bool {
        self.history.iter().all(|epoch| epoch.train.is_finite())
            && (self.history.len().min(1)..=self.history.len()).contains(&self.kept)
    }
}

/// What ends a run before its last epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stop {
    pub patience: Option<usize>,
    pub tolerance: Option<f64>,
}

/// When a run ends.
pub struct Rules {
    pub epochs: usize,
    pub stop: Stop,
    pub measure: Measure,
    /// About the loss of a model that has learned nothing.
    pub baseline: f64,
    /// What to change if the run diverges.
    pub advice: String,
}

impl Rules {
    /// Fails if the training loss of an epoch, counted from 1, has run away.
    fn check(&self, epoch: usize, loss: f64) -> Result<f64> {
        if loss <= DIVERGED * self.baseline { Ok(loss) } else { Err(self.diverged(epoch)) }
    }

    pub fn diverged(&self, epoch: usize) -> Error {
        Error::Diverged { epoch, advice: self.advice.as_str().into() }
    }
}

/// Runs the epochs after the first `done`, unseen and with no validation on the way.
pub fn run_through<L: Learner>(learner: &mut L, done: usize, rules: Rules, runtime: &Runtime) -> Result<()> {
    let (rules, mut progress) =
        (Rules { stop: Stop::default(), ..rules }, Progress { validates: false, ..Progress::new() });
    progress.history.resize(done, Epoch { epoch: 0, seconds: 0.0, train: 0.0, valid: None });
    progress.epochs(learner, &rules, None, &runtime.silent())
}

type Logged<W> = (W, Log);
/// Saves the latest weights, and the best if those are from an earlier epoch.
type Save<'a, W> = dyn Fn(Logged<W>, Option<Logged<W>>) -> Result<()> + 'a;

/// Where and how often checkpoints are saved.
pub struct Keeper<'a, W> {
    pub path: &'a Path,
    pub every: Option<usize>,
    pub save: Box<Save<'a, W>>,
}

impl<W> Keeper<'_, W> {
    /// Saves a run that was stopped, and says so.
    pub fn interrupted(&self, latest: Logged<W>, best: Option<Logged<W>>, runtime: &Runtime) -> Result<()> {
        let epoch = latest.1.kept;
        (self.save)(latest, best)?;
        runtime.notice(message!("epoch {epoch} is saved as {}; go on with {Resume}", self.path.display()));
        Ok(())
    }
}

/// The weights after some epochs.
#[derive(Clone)]
struct Snapshot<W> {
    epochs: usize,
    weights: W,
}

/// The state of a run that outlives its device.
pub struct Progress<W> {
    history: Vec<Epoch>,
    latest: Option<Snapshot<W>>,
    best: Option<Snapshot<W>>,
    /// A better epoch than `best`, whose weights the device still has.
    aside: Option<Snapshot<Fetch<W>>>,
    validates: bool,
}

impl<W: Clone> Progress<W> {
    /// From the beginning.
    pub fn new() -> Self {
        Self { history: Vec::new(), latest: None, best: None, aside: None, validates: true }
    }

    /// From the `latest` weights, after the epochs of `history`. `best` has an earlier epoch that validated better.
    pub fn resume(history: Vec<Epoch>, latest: W, best: Option<(usize, W)>) -> Self {
        let latest = Snapshot { epochs: history.len(), weights: latest };
        let best = best
            .filter(|best| (1..=history.len()).contains(&best.0))
            .map(|(epochs, weights)| Snapshot { epochs, weights });
        let best = best.or_else(|| history.last()?.valid.map(|_| latest.clone()));
        Self { history, latest: Some(latest), best, aside: None, validates: true }
    }

    pub fn epochs_done(&self) -> usize {
        self.history.len()
    }

    fn best_epoch(&self) -> Option<usize> {
        self.aside.as_ref().map(|aside| aside.epochs).or(self.best.as_ref().map(|best| best.epochs))
    }

    fn fetch_best(&mut self) -> Result<()> {
        if let Some(Snapshot { epochs, weights: fetch }) = self.aside.take() {
            self.best = Some(Snapshot { epochs, weights: fetch()? });
        }
        Ok(())
    }

    /// Goes back to the newest weights that the host has, and returns them; `None` at the beginning.
    pub fn rewind(&mut self) -> Option<W> {
        // A device that has failed is not asked for anything.
        self.aside = None;
        let newest = self.latest.iter().chain(&self.best).max_by_key(|snapshot| snapshot.epochs);
        self.history.truncate(newest.map_or(0, |snapshot| snapshot.epochs));
        newest.map(|snapshot| snapshot.weights.clone())
    }

    /// Trains to the end. Returns the weights of the best epoch, or without validation those of the last.
    pub fn run(
        &mut self,
        learner: &mut impl Learner<Weights = W>,
        rules: &Rules,
        keeper: Option<&Keeper<W>>,
        runtime: &Runtime,
    ) -> Result<(W, Log)> {
        let outcome = self.epochs(learner, rules, keeper, runtime);
        if let (Err(Error::Interrupted), Some(keeper), Some((latest, best))) =
            (&outcome, keeper, outcome.is_err().then(|| self.checkpoint()).flatten())
        {
            keeper.interrupted(latest, best, runtime)?;
        }
        outcome?;
        // `latest` is the recovery point, so it is kept until the weights have been read.
        self.fetch_best()?;
        let Snapshot { epochs: kept, weights } = match self.best.take() {
            Some(best) => best,
            None => Snapshot { epochs: self.history.len(), weights: learner.weights()? },
        };
        self.latest = None;
        Ok((weights, Log { history: std::mem::take(&mut self.history), kept, finished: true }))
    }

    fn epochs(
        &mut self,
        learner: &mut impl Learner<Weights = W>,
        rules: &Rules,
        keeper: Option<&Keeper<W>>,
        runtime: &Runtime,
    ) -> Result<()> {
        let (mut quick, never) = (false, Cancel::default());
        for epoch in self.history.len()..rules.epochs {
            let cancel = if quick { &never } else { &runtime.cancel };
            cancel.check()?;
            let start = Instant::now();
            let train = rules.check(epoch + 1, learner.epoch(epoch, cancel)?)?;
            let seconds = start.elapsed().as_secs_f64();
            let record = Epoch {
                epoch: epoch + 1,
                seconds,
                train,
                valid: if self.validates { learner.validate(cancel)? } else { None },
            };
            if record.valid.is_some_and(|loss| !loss.is_finite()) {
                return Err(rules.diverged(epoch + 1));
            }
            quick = start.elapsed().as_secs_f64() < QUICK_SECONDS;
            self.history.push(record);
            runtime.emit(Event::Epoch { record, measure: rules.measure, total: rules.epochs });

            let best = self.best_epoch().and_then(|best| self.history[best - 1].valid);
            if record.valid.is_some_and(|loss| best.is_none_or(|best| loss < best)) {
                match learner.set_aside()? {
                    Aside::Host(weights) => self.best = Some(Snapshot { epochs: record.epoch, weights }),
                    Aside::Device(fetch) => self.aside = Some(Snapshot { epochs: record.epoch, weights: fetch }),
                }
            }
            let waited = self.best_epoch().map_or(0, |best| record.epoch - best);
            let is_close = rules.stop.tolerance.is_some_and(|tolerance| train < tolerance);
            if is_close || waited >= rules.stop.patience.unwrap_or(PATIENCE) || record.epoch == rules.epochs {
                break;
            }
            let interrupted = runtime.cancel.check();
            if let Some(keeper) = keeper {
                let is_due = keeper.every.is_some_and(|every| record.epoch.is_multiple_of(every));
                if is_due || !quick || interrupted.is_err() {
                    self.fetch_best()?;
                    self.latest = Some(Snapshot { epochs: record.epoch, weights: learner.weights()? });
                }
                if let Some((latest, best)) = is_due.then(|| self.checkpoint()).flatten() {
                    (keeper.save)(latest, best)?;
                }
            }
            interrupted?;
        }
        Ok(())
    }

    /// The latest weights, and the best if those are from an earlier epoch.
    fn checkpoint(&self) -> Option<(Logged<W>, Option<Logged<W>>)> {
        let latest = self.latest.as_ref().filter(|latest| latest.epochs > 0)?;
        let logged = |Snapshot { epochs, weights }| {
            (weights, Log { history: self.history[..epochs].to_vec(), kept: epochs, finished: false })
        };
        Some((logged(latest.clone()), self.best.clone().filter(|best| best.epochs < latest.epochs).map(logged)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its weights are the number of epochs run.
    struct Scripted(Vec<f64>, usize);

    impl Learner for Scripted {
        type Weights = usize;

        fn epoch(&mut self, epoch: usize, _: &Cancel) -> Result<f64> {
            self.1 += 1;
            Ok(1.0 / (epoch + 1) as f64)
        }

        fn validate(&mut self, _: &Cancel) -> Result<Option<f64>> {
            Ok(self.0.get(self.1 - 1).copied())
        }

        fn weights(&mut self) -> Result<usize> {
            Ok(self.1)
        }
    }

    /// The epoch that is kept, and how many ran.
    fn outcome(valid: &[f64], stop: Stop) -> (usize, usize) {
        let rules = Rules { stop, advice: String::new(), epochs: 4, measure: Measure::Rmse, baseline: 1.0 };
        let (weights, log) =
            Progress::new().run(&mut Scripted(valid.to_vec(), 0), &rules, None, &Runtime::default()).unwrap();
        assert_eq!(weights, log.kept);
        (weights, log.history.len())
    }

    #[test]
    fn the_best_epoch_is_kept() {
        assert_eq!(outcome(&[1.0, 0.8, 0.9, 0.95], Stop::default()), (2, 4));
        assert_eq!(outcome(&[0.6, 0.8, 0.7, 0.65].map(|auc| 1.0 - auc), Stop::default()), (2, 4));
    }

    /// Trains normally, but its device is lost when the weights are read back.
    struct LostOnReadback;

    impl Learner for LostOnReadback {
        type Weights = usize;

        fn epoch(&mut self, _: usize, _: &Cancel) -> Result<f64> {
            Ok(0.5)
        }

        fn validate(&mut self, _: &Cancel) -> Result<Option<f64>> {
            Ok(None)
        }

        fn weights(&mut self) -> Result<usize> {
            Err(Error::Gpu("the device was lost".into()))
        }
    }

    #[test]
    fn a_failed_readback_keeps_the_recovery_point() {
        let rules =
            Rules { stop: Stop::default(), advice: String::new(), epochs: 4, measure: Measure::Rmse, baseline: 1.0 };
        let checkpoint_writer = Keeper { path: Path::new("unused"), every: Some(1), save: Box::new(|_, _| Ok(())) };
        for checkpoint_writer in [None, Some(&checkpoint_writer)] {
            let mut progress = Progress::resume(Vec::new(), 7, None);
            assert!(progress.run(&mut LostOnReadback, &rules, checkpoint_writer, &Runtime::default()).is_err());
            assert_eq!(progress.rewind(), Some(7));
        }
    }

    #[test]
    fn patience_and_tolerance_end_a_run() {
        assert_eq!(outcome(&[1.0, 0.8, 0.9, 0.5], Stop { patience: Some(1), tolerance: None }), (2, 3));
        assert_eq!(outcome(&[], Stop { patience: None, tolerance: Some(0.4) }), (3, 3));
    }
}
