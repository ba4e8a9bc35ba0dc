//! The one thing that a family of models has to do for lists.

use super::filter::Selection;
use super::probe::SearchProbe;
use crate::backend::packed::Hit;
use crate::backend::resident::Resident;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::data::Interactions;
use crate::matrix::{Entry, Sparse};

/// Whom, or what, a list is for.
#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    /// The user or item among the model's own. Without one, the list goes by `history` alone.
    pub row: Option<u32>,
    /// The user's items, sorted, with their values.
    pub history: &'a [Entry],
    /// The same items oldest first, with their times, if the model has times.
    pub events: &'a [Entry],
    /// What must not be listed, sorted.
    pub excluded: &'a [Entry],
}

impl<'a> Query<'a> {
    pub fn of_user(data: &'a Interactions, user: u32, include_seen: bool) -> Self {
        let history = data.of(user);
        Self {
            row: Some(user),
            history,
            events: data.events_of(user),
            excluded: if include_seen { &[] } else { history },
        }
    }
}

/// What some lists may hold, and where they are made.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub selection: &'a Selection,
    pub n: usize,
    /// In a request for many of the model's users: all of their rows, which a device may keep.
    pub history: Option<Resident<'a, Sparse>>,
    /// Times the searches, if the device for later queries depends on that.
    pub probe: Option<&'a SearchProbe>,
    pub backend: &'a dyn Backend,
    pub cancel: &'a Cancel,
}

/// Why an item is listed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// The user's item that contributed most.
    Item(u32),
    Popular,
    Trending,
}

/// Ranks items for users, or the ids near an id.
pub trait Scorer: Sync {
    /// About how many factors one query multiplies, which decides whether a GPU repays its start-up.
    fn work(&self) -> f64;

    /// For each query its best candidates, best first: `n` of them, or all that there are.
    fn top(&self, queries: &[Query], scope: Scope) -> Result<Vec<Vec<Hit>>>;
}

/// A scorer of items for users.
pub trait ItemScorer: Scorer {
    /// The scores that a list would give these items.
    fn score_items(&self, query: Query, items: &[u32], cancel: &Cancel) -> Result<Vec<f32>>;

    fn explain(&self, query: Query, items: &[u32], cancel: &Cancel) -> Result<Vec<Reason>>;
}

/// The user's item with the highest `contribution`, if that is above 0.
pub fn strongest(items: impl Iterator<Item = (u32, f32)>) -> Option<Reason> {
    items.filter(|item| item.1 > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|item| Reason::Item(item.0))
}
