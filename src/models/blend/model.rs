//! A trained blend: its signals, and a set of weights for each question.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ranker::{Ranker, in_order};
use super::signal::{Reach, Signals, Sources, Weights};
use super::signals::{self, popularity, rating, reaching, taste};
use super::similar::Similar;
use crate::base::choices::Rank;
use crate::base::error::Result;
use crate::base::options::Options;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::Interactions;
use crate::io::archive::{Reader, Writer};
use crate::matrix::Dense;
use crate::matrix::factors::{Scale, Side, Sides};
use crate::models::family::{Family, Growth};
use crate::models::knn::similar::Graph;
use crate::models::mf::config::Config;
use crate::models::mf::model::Factorization;
use crate::rank::lists::Chart;
use crate::rank::metrics::ListQuality;
use crate::rank::scorer::Scorer;

/// The tensors of the click factors that a model of ratings has besides its own start with this.
const TASTE: &str = "taste_";

/// What the blend has learned, as the header of a model file holds it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Learned {
    pub anytime: Weights,
    pub next: Option<Weights>,
    /// For what comes next where the user's own items may be listed.
    pub again: Option<Weights>,
    /// Among the items that have features and no rows.
    #[serde(default)]
    pub new_items: Weights,
    /// For such users: at any time, and next.
    #[serde(default)]
    pub new_users: [Weights; 2],
    /// For the exported vectors.
    pub vectors: Weights,
    /// For ratings: the options of the click factors.
    pub taste: Option<Options>,
    pub quality: Vec<ListQuality>,
}

#[derive(Debug)]
pub struct Blend {
    pub learned: Learned,
    taste: Arc<Factorization>,
    rating: Option<Arc<Factorization>>,
    signals: Signals,
    data: Arc<Interactions>,
    similar: Sides<Similar>,
}

impl Blend {
    /// `kept` is the data as the model keeps it.
    pub(super) fn new(learned: Learned, sources: Sources, kept: &Arc<Interactions>) -> Result<Self> {
        let (graph, sources) = (Graph::new(kept), Sources { new_items: &learned.new_items, ..sources });
        Ok(Self {
            taste: Arc::clone(sources.taste),
            rating: sources.rating.cloned(),
            signals: signals::all(sources)?,
            data: Arc::clone(kept),
            similar: Sides::new(|side| Similar::new(kept, graph.clone(), side, Arc::clone(sources.taste) as _)),
            learned,
        })
    }

    /// `own` is the model's factorization.
    pub fn parse(file: &Reader, learned: Learned, own: &Arc<Factorization>, data: &Arc<Interactions>) -> Result<Self> {
        let clicks = |options: &Options| {
            Config::check(options).ok().filter(|()| options.implicit).ok_or_else(|| file.damaged("settings"))?;
            Factorization::parse(file, TASTE, Config::resolve(options, Scale::RAW, 0)?, data).map(Arc::new)
        };
        let clicks = learned.taste.as_ref().map(clicks).transpose()?;
        let (taste, rating, keeps_rows) =
            (clicks.as_ref().unwrap_or(own), clicks.as_ref().map(|_| own), data.history.is_some());
        Self::new(
            learned,
            Sources { keeps_rows, file: Some(file), ..Sources::new(data, taste, rating, &Cancel::default()) },
            data,
        )
    }

    pub fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        if self.rating.is_some() {
            self.taste.write_as(TASTE, writer);
        }
        self.signals.iter().for_each(|signal| signal.write(writer));
    }

    pub fn is_finite(&self) -> bool {
        let Learned { anytime, next, again, new_items, new_users, vectors, .. } = &self.learned;
        let weights = [anytime, new_items, vectors]
            .into_iter()
            .chain(new_users)
            .chain(next)
            .chain(again)
            .flat_map(BTreeMap::values);
        weights.flatten().all(|weight| weight.abs() < 1e6) && (self.rating.is_none() || self.taste.is_finite())
    }

    /// With the signals fitted to the grown rows and the weights as they were. `own` has been updated already.
    pub fn updated(&self, growth: Growth, own: &Arc<Factorization>, runtime: &Runtime) -> Result<Self> {
        let clicks = self.rating.as_ref().map(|_| {
            let data = &Arc::new(growth.data.with_rows(growth.data.history("update")?.pattern(), None));
            self.taste.grown(Growth { data, scale: Scale::RAW, ..growth }, runtime).map(Arc::new)
        });
        let clicks = clicks.transpose()?;
        let (taste, rating) = (clicks.as_ref().unwrap_or(own), clicks.as_ref().map(|_| own));
        let sources = Sources::new(growth.data, taste, rating, &runtime.cancel);
        Self::new(
            self.learned.clone(),
            Sources { earlier: Some((&self.signals, growth.added)), ..sources },
            growth.data,
        )
    }

    /// `None` for `next` if the rows had no times.
    pub fn ranker(&self, rank: Rank, include_seen: bool) -> Option<Ranker<'_>> {
        let Learned { anytime, next, again, .. } = &self.learned;
        let (weights, reach) = match again.as_ref().filter(|_| include_seen) {
            _ if rank != Rank::Next => (anytime, Reach::Anytime),
            Some(again) => (again, Reach::Again),
            None => (next.as_ref()?, Reach::Next),
        };
        let signals = reaching(&self.signals, reach);
        let for_new = in_order(&self.learned.new_users[usize::from(rank == Rank::Next)], &signals);
        let (weights, new_users) = (in_order(weights, &signals), (&self.data.newcomers.users[..], for_new));
        Some(Ranker { signals, weights, new_users, work: self.taste.work() })
    }

    fn chart(&self, name: &str) -> Option<&Chart> {
        self.signals.iter().find(|signal| signal.name() == name)?.chart()
    }

    /// What is trending, if the rows had times.
    pub fn trend(&self) -> Option<&Chart> {
        self.chart(popularity::TRENDS[0].0)
    }

    pub fn similar(&self, side: Side) -> &dyn Scorer {
        &self.similar[side]
    }

    /// Vectors whose inner products give as much of the blend as is linear: taste, rating and popularity or trend.
    pub fn vectors(&self, side: Side) -> Dense {
        let weight = |name: &str| self.learned.vectors.get(name).map_or(0.0, |weights| weights[0]);
        let charts: Vec<(f32, &Chart)> =
            self.signals.iter().filter_map(|signal| Some((weight(signal.name()), signal.chart()?))).collect();
        let (taste, rating) = (
            &self.taste.weights[side],
            self.rating.as_ref().map(|model| (&model.weights[side], weight(rating::NAME) / model.config.scale.spread)),
        );
        let length = taste.vectors.columns() + 1 + rating.map_or(0, |(side, _)| side.vectors.columns()) + 1;
        self.taste.gram();
        Dense::from_rows(taste.rows(), length, |row, vector| {
            let is_user = side == Side::Users;
            let scale = if is_user {
                weight(taste::NAME) * taste::scale_of(&self.taste, taste.vectors.padded(row))
            } else {
                1.0
            };
            let of_taste = taste.vectors.row(row).iter().map(|x| scale * x).chain([if is_user {
                scale
            } else {
                taste.biases[row]
            }]);
            let of_rating = rating.iter().flat_map(|&(side, weight)| {
                side.vectors.row(row).iter().map(move |x| if is_user { weight * x } else { *x })
            });
            let counts =
                || charts.iter().map(|(weight, chart)| weight * popularity::views(chart.scores[row])[0]).sum::<f32>();
            let last =
                if is_user { 1.0 } else { counts() + rating.map_or(0.0, |(side, weight)| weight * side.biases[row]) };
            vector.iter_mut().zip(of_taste.chain(of_rating).chain([last])).for_each(|(to, from)| *to = from);
        })
    }
}
