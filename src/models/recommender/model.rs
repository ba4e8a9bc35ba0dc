//! A model of users and items, and its predictions.

use std::any::Any;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::backend::device::Session;
use crate::backend::solve::Vectors;
use crate::backend::work::Work;
use crate::base::access::Access;
use crate::base::error::{Result, fail};
use crate::base::ids::{Ids, UNKNOWN};
use crate::base::lazy::Lazy;
use crate::base::options::Options;
use crate::base::runtime::{Epoch, Runtime};
use crate::data::{Interactions, Ratings, Schema, Tables};
use crate::io::{self, Input, Purpose, ReadOptions};
use crate::matrix::factors::{Scale, Side, Sides};
use crate::matrix::{Cell, Sparse};
use crate::models::blend::model::Blend;
use crate::models::family::Family;
use crate::models::mf::config::Config;
use crate::models::mf::model::Factorization;
use crate::rank::filter::Selection;
use crate::rank::lists::Chart;
use crate::rank::metrics::ListQuality;
use crate::train::epochs::Log;
use crate::train::search::Tunable;

/// A recommender. Clones are cheap, and any number of threads may ask one at once.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) data: Arc<Interactions>,
    pub(super) family: Arc<dyn Family>,
    /// Ranks in the family's place, unless only the factors were trained.
    pub(super) blend: Option<Arc<Blend>>,
    pub(super) options: Options,
    pub(crate) log: Log,
    pub(crate) lineage: Lineage,
    /// The ids that lists may hold at all.
    pub(super) candidates: Sides<Lazy<Arc<Selection>>>,
    pub(super) popular: Lazy<Chart>,
}

/// Where a model's rows came from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// How they were read, if from a table.
    pub schema: Option<Schema>,
    /// Whether the ids are the indices of a matrix, some of which may have no rows.
    pub is_numbered: bool,
    /// How many rows updates have added since the model was last trained on all of them.
    pub added: usize,
    #[serde(skip)]
    pub access: Access,
    /// One for each file of clicks that the model has counted, oldest first.
    #[serde(skip)]
    pub fingerprints: Vec<u64>,
}

/// Which ids of a pair the model knows. An unknown one adds nothing to a prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// The user and the item.
    Both,
    /// Only the user.
    User,
    /// Only the item.
    Item,
    /// Neither.
    None,
}

/// A predicted rating or, for clicks, a score.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// A rating is clamped to the range of the training ratings.
    pub value: f32,
    /// Which ids it rests on.
    pub known: Known,
}

impl Known {
    /// `both`, `user`, `item` or `none`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Both => "both",
            Self::User => "user",
            Self::Item => "item",
            Self::None => "none",
        }
    }

    pub(crate) fn of(cell: &Cell) -> Self {
        Self::new(cell.row != UNKNOWN, cell.column != UNKNOWN)
    }

    pub(crate) fn new(user: bool, item: bool) -> Self {
        match (user, item) {
            (true, true) => Self::Both,
            (true, false) => Self::User,
            (false, true) => Self::Item,
            (false, false) => Self::None,
        }
    }
}

impl Model {
    pub(in crate::models) fn new(
        data: Arc<Interactions>,
        family: Arc<dyn Family>,
        options: Options,
        log: Log,
        lineage: Lineage,
    ) -> Self {
        Self {
            data,
            family,
            blend: None,
            options,
            log,
            lineage,
            candidates: Sides::default(),
            popular: Lazy::default(),
        }
    }

    /// A model of clicks that scores by the inner products of given vectors. It has seen no rows.
    ///
    /// There must be an id for each vector; [`Ids::numbered`] gives the indices.
    pub fn from_factors(
        user_factors: Vectors,
        item_factors: Vectors,
        users: Ids,
        items: Ids,
        runtime: &Runtime,
    ) -> Result<Self> {
        runtime.install(|| {
            let weights = Sides { users: user_factors.to_factors()?, items: item_factors.to_factors()? };
            if user_factors.factors != item_factors.factors
                || (users.len(), items.len()) != (weights.users.rows(), weights.items.rows())
            {
                fail!(Data, "the vectors must be of one length, and each must have an id of its own");
            }
            // For fold-in, a penalty that is small beside the items' Gram matrix whatever their scale.
            let squares: f64 = item_factors.values.iter().map(|&x| f64::from(x).powi(2)).sum();
            let regularization = Some((0.1 * squares / item_factors.factors as f64).min(1e30) as f32);
            let given =
                Options { implicit: true, factors: Some(item_factors.factors), regularization, ..Options::default() };
            let config = Config::resolve(&given, Scale::RAW, 0)?;
            let history = Sparse::group(users.len(), items.len(), std::iter::empty);
            let (data, options) = (Interactions::new(Sides { users, items }, history, None), config.report(&given));
            Ok(Self::new(
                Arc::new(data),
                Arc::new(Factorization::in_own_units(weights, config)),
                options,
                Log::NONE,
                Lineage::default(),
            ))
        })
    }

    /// The factors of only these `users`, with ids of the types that all can be written in.
    pub(in crate::models) fn of_users(&self, users: Range<usize>) -> Self {
        let Factorization { config, weights, .. } = self.factorization().expect("a cluster trains factors");
        let own = self.users().iter().skip(users.start).take(users.len()).collect();
        let mut ids = Sides { users: own, items: self.items().clone() };
        Side::BOTH
            .into_iter()
            .for_each(|side| ids[side].id_type = self.data.ids[side].type_of(self.data.ids[side].iter()));
        let weights = Sides { users: weights.users.span(users), items: weights.items.clone() };
        let (data, family) = (
            Interactions::without_rows(ids, self.data.popularity.clone()),
            Factorization::in_own_units(weights, config.clone()),
        );
        Self::new(Arc::new(data), Arc::new(family), self.options.clone(), Log::NONE, Lineage::default())
    }

    /// With its users' rows.
    pub(in crate::models) fn with_history(mut self, history: Sparse) -> Self {
        Arc::make_mut(&mut self.data).history = Some(history);
        self
    }

    pub(in crate::models) fn factorization(&self) -> Option<&Factorization> {
        (&*self.family as &dyn Any).downcast_ref()
    }

    pub(super) fn shared_factorization(&self) -> Option<Arc<Factorization>> {
        (Arc::clone(&self.family) as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// How good the lists were on the rows that training held out, for each way to rank.
    pub fn list_quality(&self) -> &[ListQuality] {
        self.blend.as_ref().map_or(&[], |blend| &blend.learned.quality)
    }

    /// The users, in the order of their vectors.
    pub fn users(&self) -> &Ids {
        &self.data.ids.users
    }

    /// The items, in the order of their vectors.
    pub fn items(&self) -> &Ids {
        &self.data.ids.items
    }

    /// The options with their defaults filled in.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The losses of each epoch.
    pub fn history(&self) -> &[Epoch] {
        &self.log.history
    }

    /// The mean rating; zero for clicks and without biases.
    pub fn mean(&self) -> f32 {
        self.family.scale().mean
    }

    /// A side's vectors, one after another.
    pub fn vectors(&self, side: Side) -> Vec<f32> {
        self.factorization().map_or(Vec::new(), |model| model.weights[side].vectors.packed().into())
    }

    /// A side's biases.
    pub fn biases(&self, side: Side) -> &[f32] {
        self.factorization().map_or(&[], |model| &model.weights[side].biases)
    }

    /// Reads ratings or clicks as the model's own were read, wherever `options` and the file leave that open.
    pub fn read(
        &self,
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Ratings> {
        io::read_ratings(inputs, options, Purpose::Learn, self.lineage.schema.as_ref(), runtime)
    }

    /// As [`Self::read`], for only the users and items: one pair per row, to predict.
    pub fn read_pairs(
        &self,
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Ratings> {
        io::read_ratings(inputs, options, Purpose::Predict, self.lineage.schema.as_ref(), runtime)
    }

    /// Reads a list of a side's ids: one per line, or the column of a table that matches them.
    pub fn read_ids(
        &self,
        side: Side,
        input: impl Into<Input>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Vec<String>> {
        Ok(io::IdList::read(input.into(), options, self.key(side), false, runtime)?.ids())
    }

    /// Reads a table of a side's ids and their titles. The ids are spelled as the model has them.
    pub fn read_names(
        &self,
        side: Side,
        input: impl Into<Input>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<HashMap<String, String>> {
        Ok(io::IdList::read(input.into(), options, self.key(side), true, runtime)?.names())
    }

    /// As [`Ratings::read_tables`], for an update. For one with no rows, give them to [`Ratings::default`].
    pub fn read_tables(
        &self,
        users: Option<Input>,
        items: Option<Input>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Tables> {
        let key = |side: Side| {
            let name = self.data.catalogues[side].as_ref().map(|catalogue| catalogue.key.as_str());
            io::Key { name: name.or(self.key(side).name), ..self.key(side) }
        };
        io::read_tables(Sides { users, items }, Sides::new(key), options, runtime)
    }

    /// Whether the model was given a table of this side that has titles.
    pub fn has_titles(&self, side: Side) -> bool {
        self.data.catalogues[side].iter().any(|catalogue| catalogue.titles().is_some())
    }

    /// An id's title in that table.
    pub fn title(&self, side: Side, id: &str) -> Option<&str> {
        let (titles, row) = (self.data.catalogues[side].as_ref()?.titles()?, self.data.ids[side].index(id)? as usize);
        (row < titles.codes.len()).then(|| titles.cell(row))
    }

    fn key(&self, side: Side) -> io::Key<'_> {
        let name = self.lineage.schema.as_ref().and_then(|schema| schema.columns.get(side as usize));
        io::Key { side, ids: &self.data.ids[side], name: name.map(String::as_str) }
    }

    /// A prediction for each row of `pairs`, in order.
    pub fn predict(&self, pairs: &Ratings, runtime: &Runtime) -> Result<Vec<Prediction>> {
        runtime.install(|| {
            let cells = pairs.cells_in(&self.data.ids);
            let values = self.predict_cells(&cells, &mut Session::open(runtime, Work::default())?)?;
            let predictions = values.into_par_iter().zip(&cells).with_min_len(1 << 14);
            Ok(predictions.map(|(value, cell)| Prediction { value, known: Known::of(cell) }).collect())
        })
    }

    /// Predicts every cell. `each` gets one user after another, with a prediction per item.
    pub fn predict_all(
        &self,
        runtime: &Runtime,
        mut each: impl FnMut(&str, &[f32]) -> Result<()> + Send,
    ) -> Result<()> {
        runtime.install(|| {
            let (users, items, mut session) =
                (self.users().len() as u32, self.items().len(), Session::open(runtime, Work::default())?);
            let at_once = ((1 << 20) / items).max(1);
            for first in (0..users).step_by(at_once) {
                let rows = (first..users).take(at_once);
                let pairs =
                    rows.clone().flat_map(|row| (0..items as u32).map(move |column| Cell { row, column, value: 0.0 }));
                let values = self.predict_cells(&pairs.collect::<Vec<_>>(), &mut session)?;
                rows.zip(values.chunks(items)).try_for_each(|(row, values)| each(self.users().name(row), values))?;
                runtime.cancel.check()?;
            }
            Ok(())
        })
    }

    /// Sending a pair to a GPU costs as much as scoring it, so sessions for this count no work.
    pub(super) fn predict_cells(&self, cells: &[Cell], session: &mut Session) -> Result<Vec<f32>> {
        let scale = self.family.scale();
        Ok(self.family.scores(cells, session)?.into_iter().map(|score| scale.predict(score)).collect())
    }
}
