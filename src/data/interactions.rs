//! Who has what: the part of a model that every family shares.

use std::sync::Arc;

use super::catalogue::{Catalogue, Tables};
use super::timeline::Timeline;
use crate::base::error::{Result, counted, fail, quoted};
use crate::base::ids::{Ids, UNKNOWN};
use crate::base::runtime::Runtime;
use crate::matrix::factors::{Side, Sides};
use crate::matrix::{Entry, Sparse};

#[derive(Clone, Debug)]
pub(crate) struct Interactions {
    pub ids: Sides<Ids>,
    /// Users by items, each row sorted by item. `None` if the training rows were left out.
    pub history: Option<Sparse>,
    /// The same rows in time, if they had times and lists go by them.
    pub timeline: Option<Timeline>,
    /// How many users have each item.
    pub popularity: Vec<u32>,
    pub catalogues: Catalogues,
    /// The ids that have features and no rows, rising.
    pub newcomers: Sides<Vec<u32>>,
}

pub(crate) type Catalogues = Sides<Option<Arc<Catalogue>>>;

impl Interactions {
    pub fn new(ids: Sides<Ids>, history: Sparse, timeline: Option<Timeline>) -> Self {
        Self {
            ids,
            popularity: history.column_counts(),
            history: Some(history),
            timeline,
            catalogues: Sides::default(),
            newcomers: Sides::default(),
        }
    }

    /// Of rows that are kept elsewhere.
    pub fn without_rows(ids: Sides<Ids>, popularity: Vec<u32>) -> Self {
        Self {
            ids,
            history: None,
            timeline: None,
            popularity,
            catalogues: Sides::default(),
            newcomers: Sides::default(),
        }
    }

    /// With these catalogues, which must be of the same ids.
    pub fn described_by(self, catalogues: Catalogues) -> Self {
        let newcomers = Sides::new(|side| {
            let is_new =
                |&id: &u32| !self.has_rows(side, id) && catalogues[side].iter().any(|all| !all.row(id).is_empty());
            (0..catalogues[side].as_ref().map_or(0, |all| all.rows.rows()) as u32).filter(is_new).collect()
        });
        Self { catalogues, newcomers, ..self }
    }

    /// Other rows about the same users and items. It has no ids, only their indices.
    pub fn with_rows(&self, history: Sparse, timeline: Option<Timeline>) -> Self {
        Self::new(Sides::default(), history, timeline).described_by(self.catalogues.clone())
    }

    /// With the ids and the rows of `tables`, on top of the `old` catalogues.
    pub fn with_tables(mut self, Tables(tables): &Tables, old: &Catalogues, runtime: &Runtime) -> Result<Self> {
        let mut catalogues = old.clone();
        for (side, table) in Side::BOTH.into_iter().filter_map(|side| Some((side, tables[side].as_ref()?))) {
            let (ids, noun) = (&mut self.ids[side], side.noun());
            let shared = ids.translate(&table.ids).into_iter().filter(|&place| place != UNKNOWN).count();
            if shared == 0 && old[side].is_none() {
                let (own, theirs) = (quoted(table.ids.name(0)), quoted(ids.name(0)));
                fail!(
                    Data,
                    "{} has no {noun} in common with the data: it has ids such as {own}, and the data {theirs}",
                    table.name
                );
            }
            runtime.notice(format!(
                "read {}: {}, {} with no rows yet",
                table.name,
                counted(table.ids.len(), noun),
                table.ids.len() - shared
            ));
            let (places, first) = (ids.absorb(&table.ids), old[side].clone());
            let catalogue = first.map_or_else(|| Catalogue::fit(table, runtime).map(Arc::new), Ok)?;
            catalogues[side] = Some(Arc::new(catalogue.with(table, &places, ids.len())?));
        }
        let (users, items) = (self.ids.users.len(), self.ids.items.len());
        self.popularity.resize(items, 0);
        self.history = self.history.map(|history| history.padded(users, items));
        self.timeline =
            self.timeline.map(|timeline| Timeline { events: timeline.events.padded(users, items), ..timeline });
        Ok(self.described_by(catalogues))
    }

    /// For a user, as far as the rows are kept.
    pub fn has_rows(&self, side: Side, id: u32) -> bool {
        if side == Side::Users { !self.of(id).is_empty() } else { self.popularity[id as usize] > 0 }
    }

    pub fn is_newcomer(&self, side: Side, id: u32) -> bool {
        self.newcomers[side].binary_search(&id).is_ok()
    }

    /// The training rows, which `purpose` cannot do without.
    pub fn history(&self, purpose: &str) -> Result<&Sparse> {
        match &self.history {
            Some(history) => Ok(history),
            None => {
                fail!(Usage, "the model was trained with {NoHistory}, and the training rows are needed to {purpose}")
            }
        }
    }

    /// A user's rows, as far as they are kept.
    pub fn of(&self, user: u32) -> &[Entry] {
        self.history.as_ref().map_or(&[], |history| history.row(user as usize))
    }

    /// A user's rows, oldest first; none if there are no times.
    pub fn events_of(&self, user: u32) -> &[Entry] {
        self.timeline.as_ref().map_or(&[], |timeline| timeline.events.row(user as usize))
    }

    /// Without anything that tells of one user, but for whether they had rows.
    pub fn without_history(&self) -> Self {
        let catalogues = Sides { users: None, items: self.catalogues.items.clone() };
        let (ids, popularity, newcomers) = (self.ids.clone(), self.popularity.clone(), self.newcomers.clone());
        Self { ids, history: None, timeline: None, popularity, catalogues, newcomers }
    }
}
