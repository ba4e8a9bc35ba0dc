//! Tables that link items to items, summed over the user's own: their neighbours, and what tends to follow them.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::error::Result;
use crate::io::archive::{Reader, Writer};
use crate::matrix::{Cell, Sparse};
use crate::models::blend::signal::{Reach, Signal, Sources, User, Wanted, bend_all, normalizer};
use crate::models::family::due_ids;
use crate::models::knn::tables::{Weighting, neighbours, successors};
use crate::rank::scorer::{Query, Reason, strongest};

/// The signals that store their tables.
const NEIGHBOURS: &str = "neighbours";
const CLOSEST: &str = "closest";
const SUCCESSORS: &str = "successors";
/// How many items a second step starts from.
const SECOND_STEP: usize = 50;
/// A longer history is thinned out evenly to this many items.
const MOST_ITEMS: usize = 1000;
/// Older items than those that weigh this much are passed over.
const FAINTEST: f32 = 0.02;
/// An update finds an item's links again for certain once one in so many of its users has new rows.
const USERS_PER_CHANGE: usize = 50;

pub fn signals(Sources { data, keeps_rows, file, earlier, cancel, .. }: Sources) -> Result<Vec<Box<dyn Signal>>> {
    let Some(history) = data.history.as_ref().filter(|_| keeps_rows) else { return Ok(Vec::new()) };
    let read = |file: &Reader, name| file.weights(name, history.columns())?.ok_or_else(|| file.damaged(name));
    let due = earlier.map(|(_, added)| due_items(history, &data.popularity, added));
    let is_due = |item: u32| due.as_ref().is_none_or(|due| due[item as usize]);
    let completed = |name, table: Sparse| {
        let old = earlier.and_then(|(signals, _)| signals.iter().find(|signal| signal.name() == name)?.table());
        Arc::new(old.map(|old| table.or_rows_of(old, is_due)).unwrap_or(table))
    };
    let [walk, closest] = match file {
        Some(file) => [read(file, NEIGHBOURS)?, read(file, CLOSEST)?],
        None => neighbours(history, [Weighting::WALK, Weighting::CLOSE], is_due, cancel)?,
    };
    let (walk, closest) = (completed(NEIGHBOURS, walk), completed(CLOSEST, closest));
    let links = |name, table: &Arc<Sparse>, start, proposed| Links { name, table: Arc::clone(table), start, proposed };
    let mut all = vec![
        links(NEIGHBOURS, &walk, Start::History, 80),
        links(CLOSEST, &closest, Start::History, 40),
        links("second neighbours", &walk, Start::Neighbours(closest), 0),
    ];
    if let Some(timeline) = &data.timeline {
        let table = file.map_or_else(|| successors(data, timeline, is_due, cancel), |file| read(file, SUCCESSORS))?;
        let table = &completed(SUCCESSORS, table);
        all.extend([
            links(SUCCESSORS, table, Start::Newest(0.9), 50),
            links("successors of the last", table, Start::Newest(0.5), 20),
        ]);
    }
    Ok(all.into_iter().map(|signal| Box::new(signal) as _).collect())
}

/// A user's new rows change the links of all of their items.
fn due_items(history: &Sparse, popularity: &[u32], added: &[Cell]) -> Vec<bool> {
    let users = BTreeSet::from_iter(added.iter().map(|cell| cell.row as usize));
    let held = users.into_iter().flat_map(|user| history.row(user)).map(|item| item.index);
    due_ids(held.chain(added.iter().map(|cell| cell.column)), USERS_PER_CHANGE, popularity)
}

/// The items whose rows are summed.
#[derive(Debug)]
enum Start {
    History,
    /// Each older item weighs this share of the one after it.
    Newest(f32),
    /// The best new items by this other table. The weight tends to be negative, which sharpens the first step.
    Neighbours(Arc<Sparse>),
}

#[derive(Debug)]
struct Links {
    name: &'static str,
    table: Arc<Sparse>,
    start: Start,
    proposed: usize,
}

impl Links {
    /// The user's items that count, with their weights.
    fn sources<'a>(&self, query: &Query<'a>) -> impl Iterator<Item = (u32, f32)> + Clone + 'a {
        let (items, stride, fade) = match self.start {
            Start::Newest(fade) => (query.events, 1, fade),
            _ => (query.history, query.history.len().div_ceil(MOST_ITEMS).max(1), 1.0),
        };
        let weights =
            std::iter::successors(Some(1.0), move |weight| Some(weight * fade).filter(|&weight| weight >= FAINTEST));
        items.iter().rev().step_by(stride).map(|item| item.index).zip(weights)
    }
}

impl Signal for Links {
    fn name(&self) -> &'static str {
        self.name
    }

    fn reach(&self) -> Reach {
        if let Start::Newest(_) = self.start { Reach::Next } else { Reach::Anytime }
    }

    fn fixed_weights(&self) -> [f32; 2] {
        match self.start {
            Start::History => [0.1, 0.4],
            Start::Newest(_) => [0.0, 0.1],
            Start::Neighbours(_) => [0.0, 0.0],
        }
    }

    fn table(&self) -> Option<&Sparse> {
        Some(&self.table)
    }

    fn open(&self, user: &mut User) {
        let Start::Neighbours(first) = &self.start else {
            return user.sums.set_to_sum(&self.table, self.sources(user.query), |entry| entry.value);
        };
        user.sums.set_to_sum(first, self.sources(user.query), |entry| entry.value);
        user.query.history.iter().for_each(|own| user.sums.remove(own.index));
        let mut nearest = user.sums.top(SECOND_STEP, |_| true);
        nearest.sort_unstable_by_key(|hit| hit.index);
        user.sums.set_to_sum(&self.table, nearest.iter().map(|hit| (hit.index, hit.score)), |entry| entry.value);
    }

    fn propose(&self, user: &User, wanted: Wanted, candidates: &mut Vec<u32>) {
        if self.proposed == 0 {
            return;
        }
        let best = user.sums.top(self.proposed.max(wanted.n), |item| wanted.allows(user.query, item));
        candidates.extend(best.iter().map(|hit| hit.index));
    }

    fn features(&self, user: &User, items: &[u32], scores: &mut [f32], second: &mut [f32]) {
        scores.iter_mut().zip(items).for_each(|(score, &item)| *score = user.sums.get(item));
        bend_all(normalizer(user.sums.norm()), scores, second);
    }

    fn explain(&self, query: &Query, item: u32) -> Option<Reason> {
        if let Start::Neighbours(_) = self.start {
            return None;
        }
        strongest(
            self.sources(query).map(|(own, weight)| (own, weight * self.table.get(own as usize, item).unwrap_or(0.0))),
        )
    }

    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        if [NEIGHBOURS, CLOSEST, SUCCESSORS].contains(&self.name) {
            writer.add_sparse(self.name, &self.table);
        }
    }
}
