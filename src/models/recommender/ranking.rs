//! Which scorer answers a request, among which candidates, and what a user of whom nothing is known gets.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::model::Model;
use crate::base::choices::Rank;
use crate::base::error::{Result, fail, quoted};
use crate::base::runtime::Runtime;
use crate::base::setting::Setting;
use crate::matrix::factors::Side;
use crate::rank::filter::Selection;
use crate::rank::lists::Chart;
use crate::rank::scorer::{ItemScorer, Query, Reason, Scorer};

/// One way to rank items.
pub struct Ranking<'a> {
    blended: Option<Box<dyn ItemScorer + 'a>>,
    model: &'a Model,
    /// `None` for a family that has no other way than its own.
    pub rank: Option<Rank>,
}

impl Ranking<'_> {
    pub fn scorer(&self) -> &dyn ItemScorer {
        self.blended.as_deref().unwrap_or(&*self.model.family)
    }

    /// The items for a user of whom nothing is known, and why.
    pub fn fallback(&self) -> (&Chart, Reason) {
        let trend = self.model.blend.as_ref().filter(|_| self.rank == Some(Rank::Next)).and_then(|blend| blend.trend());
        trend.map_or_else(|| (self.model.popular(), Reason::Popular), |trend| (trend, Reason::Trending))
    }
}

impl Model {
    /// The `wanted` ranking, or else the one that the model was trained for.
    pub(super) fn ranking(&self, wanted: Option<Rank>, include_seen: bool) -> Result<Ranking<'_>> {
        let usual = if self.blend.is_some() { self.options.rank } else { self.factorization().map(|_| Rank::Factors) };
        let blended = match (wanted.or(usual), &self.blend) {
            (Some(_), _) if usual.is_none() => {
                fail!(Usage, "{Rank} does not apply to a neighbourhood model; leave it out")
            }
            (None | Some(Rank::Factors), _) => None,
            (Some(rank), None) => fail!(Usage, "this model has only its factors; for {Rank} {rank}, train it again"),
            (Some(rank), Some(blend)) => match blend.ranker(rank, include_seen) {
                Some(ranker) => Some(Box::new(ranker) as _),
                None => fail!(Usage, "{Rank} next needs a model that was trained on rows with times"),
            },
        };
        Ok(Ranking { blended, model: self, rank: wanted.or(usual) })
    }

    pub(super) fn similarity(&self, side: Side, wanted: Option<Rank>) -> Result<&dyn Scorer> {
        let is_blended = self.ranking(wanted, false)?.blended.is_some();
        Ok(self
            .blend
            .as_ref()
            .filter(|_| is_blended)
            .map_or_else(|| self.family.similar(side), |blend| blend.similar(side)))
    }

    /// `None` for a user with neither rows nor features.
    pub(super) fn query(&self, user: u32, include_seen: bool) -> Option<Query<'_>> {
        let history = self.data.of(user);
        let may_be_idle = self.lineage.is_numbered || self.data.catalogues.users.is_some();
        let is_idle = may_be_idle
            && history.is_empty()
            && self.data.history.is_some()
            && !self.data.is_newcomer(Side::Users, user);
        (!is_idle).then(|| Query::of_user(&self.data, user, include_seen))
    }

    /// All ids of a side, except indices of a matrix of which nothing is known.
    pub(super) fn candidates(&self, side: Side) -> &Arc<Selection> {
        self.candidates[side].get(|| {
            let is_numbered = self.lineage.is_numbered;
            Arc::new(Selection::of(match side {
                Side::Users => (0..self.users().len() as u32).map(|user| self.query(user, true).is_some()).collect(),
                Side::Items => (0..self.items().len() as u32)
                    .map(|item| !is_numbered || self.data.has_rows(side, item) || self.data.is_newcomer(side, item))
                    .collect(),
            }))
        })
    }

    /// For each id, whether its row of the side's table meets the `conditions`, which are pairs of a column and a value.
    fn meets(&self, side: Side, conditions: &[(String, String)], runtime: &Runtime) -> Result<Vec<bool>> {
        let Some(catalogue) = &self.data.catalogues[side] else {
            let table = if side == Side::Users { Setting::Users } else { Setting::Items };
            fail!(Usage, "{Where} needs a model that keeps a table of {}s; train with {table}", side.noun());
        };
        let count = self.data.ids[side].len();
        let mut by_column = BTreeMap::new();
        for (column, value) in conditions {
            let matches = catalogue.matches(column, value)?;
            if !matches.contains(&true) {
                runtime.notice(format!("no {} has {} in column {}", side.noun(), quoted(value), quoted(column)));
            }
            let any = by_column.entry(column.to_lowercase()).or_insert_with(|| vec![false; count]);
            any.iter_mut().zip(matches).for_each(|(any, this)| *any |= this);
        }
        Ok((0..count).map(|id| by_column.values().all(|any| any[id])).collect())
    }

    /// The ids that [`Request::conditions`](crate::Request::conditions) would leave, as for a [`Filter`](crate::Filter).
    pub fn matching(&self, side: Side, conditions: &[(String, String)], runtime: &Runtime) -> Result<Vec<String>> {
        let ids = self.data.ids[side].iter().zip(self.meets(side, conditions, runtime)?);
        Ok(ids.filter(|id| id.1).map(|id| id.0.to_owned()).collect())
    }

    /// Those of `selection` that meet the `conditions`.
    pub(super) fn meeting(
        &self,
        selection: &Selection,
        side: Side,
        conditions: &[(String, String)],
        runtime: &Runtime,
    ) -> Result<Selection> {
        Ok(Selection::of(
            self.meets(side, conditions, runtime)?
                .into_iter()
                .zip(0..)
                .map(|(meets, id)| meets && selection.has(id))
                .collect(),
        ))
    }

    pub(super) fn popular(&self) -> &Chart {
        self.popular.get(|| Chart::new(self.data.popularity.iter().map(|&users| users as f32)))
    }
}
