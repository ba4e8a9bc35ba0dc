//! Finds a factorization's settings on held-out rows.

use super::config::Config;
use super::fit::{Factorizer, Resident};
use super::training_set::TrainingSet;
use crate::backend::device::Session;
use crate::backend::traits::Backend;
use crate::base::error::{Result, counted, fail};
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::matrix::Sparse;
use crate::train::epochs::{Learner, run_through};
use crate::train::search::{Gain, Limits, Search, Trials, Tunable, reporting, search};

/// With fewer held-out clicks than this, a search would follow noise.
const FEWEST_CLICKS: usize = 200;

/// Turns every knob that is not `given`, judging by the mean over `sets`.
pub fn tune(
    sets: &[TrainingSet],
    config: &Config,
    given: &Options,
    bounds: Search,
    session: &mut Session,
) -> Result<Trials<Config>> {
    if sets.iter().any(|set| set.held_out() == 0 || set.matrix.len() == 0) {
        fail!(Data, "there are too few rows to hold some out; use train");
    }
    let (runtime, limits) =
        (session.runtime, bounds.limits(if config.is_for_clicks() { Gain::OfNdcg } else { Gain::USUAL }));
    session.run(|backend| {
        search(
            config,
            given,
            config.facts.knobs,
            limits,
            reporting(judge(sets, backend, runtime), config.rules().measure, runtime),
        )
    })
}

/// Whether `train` has to search, since good settings for clicks differ too much between data sets to guess.
pub fn is_unsettled(config: &Config, given: &Options) -> bool {
    config.facts.unsettled > 0 && given.regularization.is_none()
}

/// The short search that `train` makes.
pub fn settle(
    matrix: &Sparse,
    config: &Config,
    given: &Options,
    runtime: &Runtime,
    session: &mut Session,
) -> Result<Config> {
    // A catalogue can bring far more items than have rows. And a held-out click on an item with no other cannot be
    // found, so where most clicks are such, they would only make the trials slow.
    let counts = matrix.column_counts();
    let fewest = if 2 * counts.iter().filter(|&&count| count == 1).count() > matrix.len() { 2 } else { 1 };
    let used: Vec<u32> = (0..counts.len() as u32).filter(|&item| counts[item as usize] >= fewest).collect();
    let compact = (2 * used.len() < counts.len()).then(|| matrix.with_columns(&used));
    let sets = [TrainingSet::fold(config, compact.as_ref().unwrap_or(matrix), None, (0, 10))];
    if sets[0].held_out() < FEWEST_CLICKS {
        return Ok(config.clone());
    }
    runtime.notice(message!(
        "searching for settings on {}; {Regularization} skips this",
        counted(sets[0].held_out(), "held-out click")
    ));
    let (short, knobs) = (config.shortened(), &config.facts.knobs[..config.facts.unsettled]);
    let limits = Limits { trials: 12, refinements: 0, deadline: None, gain: Gain::OfNdcg };
    let trials = session.run(|backend| search(&short, given, knobs, limits, judge(&sets, backend, runtime)))?;
    let (mut best, loss) = trials.best().clone();
    let Options { regularization, confidence, .. } = best.report(given);
    let found = Options { regularization, confidence, ..Options::default() }.apart_from(&Options::default());
    runtime.notice(format!(
        "found {found} in {} (held-out NDCG@10 {:.4})",
        counted(trials.all.len(), "trial"),
        1.0 - loss
    ));
    best.epochs = config.epochs;
    Ok(best)
}

/// Gives the mean held-out loss of a config. Each set stays on the device while the factors do not change.
fn judge<'a>(
    sets: &'a [TrainingSet],
    backend: &'a dyn Backend,
    runtime: &'a Runtime,
) -> impl FnMut(&Config) -> Result<f64> {
    let mut residents: Vec<Resident> = sets.iter().map(|_| None).collect();
    move |config| {
        let mut total = 0.0;
        for (set, resident) in sets.iter().zip(&mut residents) {
            config.ensure_room(&set.matrix)?;
            let mut learner = Factorizer::new(set, config, backend, resident, None, 0, &runtime.cancel)?;
            run_through(&mut learner, 0, config.rules(), runtime)?;
            total += learner.validate(&runtime.cancel)?.filter(|loss| loss.is_finite()).unwrap_or(f64::INFINITY);
        }
        Ok(total / sets.len() as f64)
    }
}
