//! Learns the weights for items and for users that have features and no rows, by hiding all rows of some that have both.

use std::sync::Arc;

use super::hold_out::Goal;
use super::learn::{Examples, FEWEST_USERS, Trial};
use super::signal::{Reach, Signal, Signals, Sources, Weights};
use super::signals::{self, content, newcomers, reaching, taste};
use crate::backend::device::Session;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::data::Interactions;
use crate::matrix::factors::Side;
use crate::matrix::{Cell, Sparse};
use crate::models::mf::model::Factorization;
use crate::rank::filter::Selection;

/// The share of a side that is hidden.
const HIDDEN: f32 = 0.2;
/// The weight of each feature of the content, before any case has been seen.
const CONTENT_WEIGHT: f32 = 0.4;

/// What hiding some items has given.
pub struct NewItems {
    /// Among new items.
    pub weights: Weights,
    /// Those of the features, for which the hidden items are new.
    signals: Signals,
    /// The logarithm of how many real new items share the attention that one hidden item got.
    crowding: f32,
}

impl NewItems {
    /// The weights of `all` signals, given those that the `rows`' own have earned in a `trial`.
    ///
    /// Where items really arrived during the newest rows, those show how new items fare. Otherwise the hidden ones do.
    pub fn join(
        &self,
        rows: &Weights,
        all: &[&dyn Signal],
        goal: &Goal,
        trial: Trial,
        reach: Reach,
        session: &mut Session,
    ) -> Result<Weights> {
        let found_one = |user: &&u32| {
            goal.relevant.row(**user as usize).iter().any(|hit| trial.data.is_newcomer(Side::Items, hit.index))
        };
        let have_arrived = reach != Reach::Anytime && goal.users.iter().filter(found_one).count() >= FEWEST_USERS;
        let of_rows = all.iter().copied().filter(|signal| !signal.is_of_features());
        let (with_hidden, listable) =
            (Vec::from_iter(of_rows.chain(reaching(&self.signals, reach))), listable(trial.data));
        let (signals, trial) =
            if have_arrived { (all, Trial { selection: &listable, ..trial }) } else { (&with_hidden[..], trial) };
        let cases = trial.cases(signals, goal, session)?;
        let mut weights = Examples { signals, cases: cases.iter().collect() }.with_features(rows);
        weights
            .get_mut(newcomers::NAME)
            .into_iter()
            .filter(|_| !have_arrived)
            .for_each(|[_, offset]| *offset -= self.crowding);
        Ok(weights)
    }
}

/// The signals' own rows, with a part of one side hidden.
pub struct ColdStart<'a> {
    pub sources: Sources<'a>,
    /// A row is a hit from this value on.
    pub least_liked: f32,
    pub key: Key,
}

impl ColdStart<'_> {
    /// The rows that are left, and the hits among the hidden ones.
    fn hide(&self, side: Side) -> Result<(Interactions, Sparse)> {
        let (data, history) = (self.sources.data, self.sources.data.history("blend")?);
        let is_described = |id: u32| data.catalogues[side].iter().any(|catalogue| !catalogue.row(id).is_empty());
        let is_hidden = |cell: Cell| {
            self.key.with(side as u32).with(side.of(cell)).uniform() < HIDDEN && is_described(side.of(cell))
        };
        let timeline = data.timeline.as_ref().map(|timeline| timeline.filtered(|cell| !is_hidden(cell)));
        let hits = history.filtered(|cell| is_hidden(cell) && cell.value >= self.least_liked);
        Ok((data.with_rows(history.filtered(|cell| !is_hidden(cell)), timeline), hits))
    }

    /// `None` without a table of the items.
    pub fn new_items(&self, session: &mut Session) -> Result<Option<NewItems>> {
        if self.sources.data.catalogues.items.is_none() {
            return Ok(None);
        }
        let (data, hits) = self.hide(Side::Items)?;
        let sources = Sources { data: &data, ..self.sources };
        let mut all: Signals = taste::by_content(sources)?.into_iter().chain(content::signals(sources)?).collect();
        let signals = reaching(&all, Reach::Anytime);
        let was_hidden = |item: u32| !data.has_rows(Side::Items, item) && self.sources.data.has_rows(Side::Items, item);
        let selection = &Selection::of((0..data.popularity.len() as u32).map(was_hidden).collect());
        let goal = Goal::among(hits, |user| data.has_rows(Side::Users, user));
        let trial = Trial { data: &data, selection, includes_seen: false, folds_in: true, key: self.key };
        let cases = trial.cases(&signals, &goal, session)?;
        let examples = Examples { signals: &signals, cases: cases.iter().collect() };
        let weights = examples.named(&examples.polished(examples.fit_around(&vec![CONTENT_WEIGHT; 2 * signals.len()])));
        all.extend(newcomers::signals(Sources { new_items: &weights, ..sources })?);
        let crowding = (self.sources.data.newcomers.items.len() as f32 / selection.len.max(1) as f32).max(1.0).ln();
        Ok(Some(NewItems { weights, signals: all, crowding }))
    }

    /// At any time, and for what comes next, where the hits are the `newest` rows.
    pub fn new_users(&self, newest: Option<&Sparse>, session: &mut Session) -> Result<[Weights; 2]> {
        if self.sources.data.catalogues.users.is_none() {
            return Ok(Default::default());
        }
        let (data, hits) = self.hide(Side::Users)?;
        let inferred = |own: &Arc<Factorization>| {
            let copy = Factorization::in_own_units(own.weights.clone(), own.config.clone());
            copy.with_newcomers(&data, self.sources.cancel).map(Arc::new)
        };
        let (taste, rating) = (&inferred(self.sources.taste)?, self.sources.rating.map(inferred).transpose()?);
        let all =
            signals::all(Sources { data: &data, taste, rating: rating.as_ref(), keeps_rows: false, ..self.sources })?;
        let trial =
            Trial { data: &data, selection: &listable(&data), includes_seen: false, folds_in: false, key: self.key };
        let mut learn = |hits: Sparse, reach: Reach| {
            let (signals, goal) =
                (reaching(&all, reach), Goal::among(hits, |user| data.is_newcomer(Side::Users, user)));
            let cases = trial.cases(&signals, &goal, session)?;
            let examples = Examples { signals: &signals, cases: cases.iter().collect() };
            Ok(examples.named(&examples.polished(examples.fit_around(&cautious(&signals)))))
        };
        Ok([learn(hits, Reach::Anytime)?, newest.map_or(Ok(Weights::new()), |hits| learn(hits.clone(), Reach::Next))?])
    }
}

/// Where features say little of a user, what is popular is the best guess.
fn cautious(signals: &[&dyn Signal]) -> Vec<f32> {
    signals
        .iter()
        .flat_map(|signal| if signal.chart().is_some() { [0.5, 0.0] } else { signal.fixed_weights() })
        .collect()
}

/// The items that have rows or features.
fn listable(data: &Interactions) -> Selection {
    let is_known = |item| data.has_rows(Side::Items, item) || data.is_newcomer(Side::Items, item);
    Selection::of((0..data.popularity.len() as u32).map(is_known).collect())
}
