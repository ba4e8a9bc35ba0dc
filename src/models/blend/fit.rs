//! Trains the blend: signals on most rows, weights on the others, and then the signals again on all.

use std::borrow::Cow;
use std::sync::Arc;

use super::cold_start::{ColdStart, NewItems};
use super::hold_out::{Goal, HoldOut};
use super::learn::{Examples, FEWEST_USERS, Trial};
use super::model::{Blend, Learned};
use super::signal::{Reach, Signals, Sources};
use super::signals::{self, rating, reaching};
use crate::backend::device::Session;
use crate::backend::work::Work;
use crate::base::choices::Rank;
use crate::base::error::Result;
use crate::base::options::Options;
use crate::base::random::Key;
use crate::base::runtime::Event;
use crate::base::setting::Setting;
use crate::data::{Interactions, mean_of};
use crate::matrix::Sparse;
use crate::matrix::factors::{Scale, Weights as Factors};
use crate::models::mf::config::Config;
use crate::models::mf::model::Factorization;
use crate::models::mf::training_set::TrainingSet;
use crate::models::mf::{fit, tune};
use crate::rank::filter::Selection;
use crate::train::search::Tunable;

const STAGES: [&str; 4] =
    ["factors without the held-out rows", "signals without them", "weights", "signals on all rows"];
/// Among so few, who has what is mostly chance, so the predicted rating weighs this many times as much.
const RATING_AMONG_FEW: f32 = 10.0;
/// For ratings: the click factors, the most rows that their search runs on, and the epochs that take in the held-out.
const TASTE_FACTORS: usize = 64;
const SEARCH_ROWS: usize = 500_000;
const WARM_EPOCHS: usize = 3;

/// About what the blend adds to the work of the model's `own` factors: those of clicks for half a run, or for one.
pub fn work(history: &Sparse, own: &Config) -> Work {
    let taste = Options { implicit: true, factors: Some(TASTE_FACTORS), ..Options::default() };
    match Config::resolve(&taste, Scale::RAW, 0) {
        Ok(taste) if !own.is_for_clicks() => taste.work(history) + own.work(history) * 0.3,
        _ => own.shortened().work(history),
    }
}

/// `own` is the model's factorization of `data`, and `kept` that data as the model keeps it.
pub fn fit(
    data: &Interactions,
    kept: &Arc<Interactions>,
    own: &Arc<Factorization>,
    rank: Rank,
    session: &mut Session,
) -> Result<Blend> {
    let (history, runtime, is_rated) = (data.history("blend")?, session.runtime, !own.config.is_for_clicks());
    let stage = |number: usize| runtime.emit(Event::Stage { name: STAGES[number - 1], number, total: STAGES.len() });
    let least_liked = if is_rated { mean_of(history, own.config.scale) } else { f32::MIN };
    let held = HoldOut::new(data, history, least_liked, !is_rated, own.config.key("blend"));
    let rest = held.rest.history("blend")?;
    let (keeps_rows, cancel) = (kept.history.is_some(), &runtime.cancel);

    stage(1);
    let config = if is_rated { taste_config(history, &own.config, session)? } else { own.config.clone() };
    let taste = Arc::new(train(
        if is_rated { Cow::Owned(rest.pattern()) } else { Cow::Borrowed(rest) },
        &config.shortened(),
        None,
        session,
    )?);
    let rating = is_rated
        .then(|| train(Cow::Borrowed(rest), &own.config.stand_in(rest)?, None, session).map(Arc::new))
        .transpose()?;
    stage(2);
    let (sources, key) = (
        Sources { keeps_rows, ..Sources::new(&held.rest, &taste, rating.as_ref(), cancel) },
        own.config.key("candidates"),
    );
    let new_items = ColdStart { sources, least_liked, key }.new_items(session)?;
    let sources = new_items.as_ref().map_or(sources, |new| Sources { new_items: &new.weights, ..sources });
    let new_users =
        ColdStart { sources, least_liked, key }.new_users(held.next.as_ref().map(|[_, all]| &all.relevant), session)?;
    let signals = signals::all(sources)?;
    stage(3);
    let learned = learn(&signals, new_items.as_ref(), &held, rank, key, session)?;
    let mut learned = Learned { new_items: new_items.map(|new| new.weights).unwrap_or_default(), new_users, ..learned };
    learned.quality.iter().for_each(|quality| runtime.notice(quality.to_string()));
    drop((signals, rating, held));

    stage(4);
    let sources = |taste, rating| Sources { keeps_rows, ..Sources::new(data, taste, rating, cancel) };
    if !is_rated {
        return Blend::new(learned, sources(own, None), kept);
    }
    learned.taste = Some(config.report(&Options::default()));
    let mut warm = config.clone();
    warm.epochs = WARM_EPOCHS;
    let clicks = train(Cow::Owned(history.pattern()), &warm, Some(taste.standard_weights()), session)?;
    let clicks = Arc::new(clicks.with_newcomers(data, cancel)?);
    Blend::new(learned, sources(&clicks, Some(own)), kept)
}

fn train(matrix: Cow<Sparse>, config: &Config, start: Option<Factors>, session: &mut Session) -> Result<Factorization> {
    config.ensure_room(&matrix)?;
    let (set, runtime) = (TrainingSet::new(config, matrix, None, Vec::new()), session.runtime);
    let weights = session.run(|backend| fit::run_unseen(&set, config, start.clone(), backend, runtime))?;
    Ok(Factorization::new(config.clone(), weights))
}

/// For ratings: the settings of factors for who has what, searched on a sample of the users.
fn taste_config(history: &Sparse, own: &Config, session: &mut Session) -> Result<Config> {
    let stride = history.len().div_ceil(SEARCH_ROWS);
    let sample = history.select(&Vec::from_iter((0..history.rows() as u32).step_by(stride))).pattern();
    let given = Options { implicit: true, factors: Some(TASTE_FACTORS), seed: Some(own.seed), ..Options::default() };
    // Every rating counts 1, so a light confidence and penalty suit them, and the search starts there.
    let start = Config::resolve(
        &Options { confidence: Some(3.33), regularization: Some(20.0), ..given.clone() },
        Scale::RAW,
        0,
    )?;
    let mut config = tune::settle(&sample, &start, &given, &session.runtime.silent(), session)?;
    // The penalty acts on singular values, which grow with the root of the users.
    config.scale(Setting::Regularization, (stride as f64).sqrt());
    Ok(config)
}

/// The weights for users who have rows. The `signals` have not seen those that are `held` out.
fn learn(
    all: &Signals,
    new_items: Option<&NewItems>,
    held: &HoldOut,
    rank: Rank,
    key: Key,
    session: &mut Session,
) -> Result<Learned> {
    // An item whose rows are all held out would give itself away by having none.
    let selection = &Selection::of(held.rest.popularity.iter().map(|&users| users > 0).collect());
    let mut learned = Learned::default();
    let timed = held.next.iter().flat_map(|[new, all]| [(new, Reach::Next), (all, Reach::Again)]);
    for (goal, reach) in [(&held.anytime, Reach::Anytime)].into_iter().chain(timed) {
        let has_repeats = |[new, all]: &[Goal; 2]| all.relevant.len() > new.relevant.len() + FEWEST_USERS;
        if reach == Reach::Again && !held.next.as_ref().is_some_and(has_repeats) {
            continue;
        }
        let all = reaching(all, reach);
        let signals: Vec<_> = all.iter().copied().filter(|signal| !signal.is_of_features()).collect();
        let trial = Trial { data: &held.rest, selection, includes_seen: reach == Reach::Again, folds_in: false, key };
        let cases = trial.cases(&signals, goal, session)?;
        let examples = Examples { signals: &signals, cases: cases.iter().collect() };
        let (weights, this_rank) = (examples.fit(), if reach == Reach::Anytime { Rank::Anytime } else { Rank::Next });
        if reach != Reach::Again && !cases.is_empty() {
            learned.quality.push(examples.quality(&weights, this_rank));
        }
        if reach != Reach::Again && this_rank == rank {
            learned.vectors = examples.named(&examples.fit_linear());
        }
        let mut weights = examples.named(&examples.polished(weights));
        if let Some(rating) = weights.get_mut(rating::NAME).filter(|_| held.anytime.users.len() < FEWEST_USERS) {
            *rating = rating.map(|weight| RATING_AMONG_FEW * weight);
        }
        if let Some(new_items) = new_items {
            weights = new_items.join(&weights, &all, goal, trial, reach, session)?;
        }
        match reach {
            Reach::Anytime => learned.anytime = weights,
            Reach::Next => learned.next = Some(weights),
            Reach::Again => learned.again = Some(weights),
        }
    }
    Ok(learned)
}
