//! The factors of who has what: with the user's own vector, with the sum of their newest items' vectors, and with the
//! vectors that the items' features suggest.

use std::sync::Arc;

use crate::backend::cpu::Cpu;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::io::archive::Writer;
use crate::matrix::factors::{Factors, Side};
use crate::matrix::{Chunk, Dense, Entry};
use crate::models::blend::signal::{Prepared, Reach, Signal, Sources, User, Wanted, bend_all, normalizer};
use crate::models::mf::infer::infer;
use crate::models::mf::model::Factorization;
use crate::rank::scorer::{Query, Reason, Scope};

pub const NAME: &str = "taste";
const RECENT: &str = "recent taste";
pub const CONTENT: &str = "content taste";
const PROPOSED: usize = 100;
/// Each older item weighs this share of the one after it, and so many count.
const FADE: f32 = 0.8;
const RECENT_ITEMS: usize = 30;

pub fn signals(sources: Sources) -> Result<Vec<Box<dyn Signal>>> {
    let has_order = sources.keeps_rows && sources.data.timeline.is_some();
    let mut all = vec![Taste::boxed(NAME, Arc::clone(sources.taste), sources)];
    all.extend(has_order.then(|| Taste::boxed(RECENT, Arc::clone(sources.taste), sources)));
    all.extend(by_content(sources)?);
    Ok(all)
}

/// With each item's vector inferred from its features, if there are such.
pub fn by_content(sources: Sources) -> Result<Option<Box<dyn Signal>>> {
    let (Factorization { config, weights, .. }, count) = (&**sources.taste, sources.data.popularity.len());
    let inferred = match sources.file {
        Some(file) => {
            file.has("content_factors").then(|| file.factors("content", count, config.factors)).transpose()?
        }
        None => infer(&weights.items, sources.data, Side::Items, &Vec::from_iter(0..count as u32), sources.cancel)?,
    };
    if let Some((file, _)) = sources.file.zip(inferred.as_ref()).filter(|(_, inferred)| !inferred.is_finite()) {
        return Err(file.damaged("content"));
    }
    let items = |items| Factorization::of_items(items, config.clone(), &sources.data.newcomers.items);
    Ok(inferred.map(|inferred| Taste::boxed(CONTENT, Arc::new(items(inferred)), sources)))
}

/// What a user's inner products are multiplied by. Their norm over all items comes from the Gram matrix.
pub fn scale_of(factors: &Factorization, vector: &[Chunk]) -> f32 {
    let rows: Vec<u32> = (0..factors.config.factors as u32).collect();
    let mut products = vec![0.0; rows.len()];
    Cpu::new().products(vector, factors.gram(), &rows, &mut products);
    normalizer(products.iter().zip(bytemuck::cast_slice::<_, f32>(vector)).map(|(a, b)| a * b).sum::<f32>().sqrt())
}

#[derive(Debug)]
struct Taste {
    name: &'static str,
    /// What gives the users their vectors, and what has those of the items.
    users: Arc<Factorization>,
    factors: Arc<Factorization>,
    is_of_ratings: bool,
}

impl Taste {
    fn boxed(name: &'static str, factors: Arc<Factorization>, sources: Sources) -> Box<dyn Signal> {
        Box::new(Self { name, users: Arc::clone(sources.taste), factors, is_of_ratings: sources.rating.is_some() })
    }

    fn recent(&self, queries: &[Query]) -> Factors {
        let items = &self.factors.weights.items.vectors;
        let vectors = Dense::from_rows(queries.len(), items.columns(), |at, sum| {
            for (event, age) in queries[at].events.iter().rev().take(RECENT_ITEMS).zip(0..) {
                let weight = FADE.powi(age);
                sum.iter_mut().zip(items.row(event.index as usize)).for_each(|(sum, q)| *sum += weight * q);
            }
        });
        Factors { vectors, biases: vec![0.0; queries.len()] }
    }
}

impl Signal for Taste {
    fn name(&self) -> &'static str {
        self.name
    }

    fn reach(&self) -> Reach {
        if self.name == RECENT { Reach::Next } else { Reach::Anytime }
    }

    fn is_of_features(&self) -> bool {
        self.name == CONTENT
    }

    fn fixed_weights(&self) -> [f32; 2] {
        match self.name {
            NAME => [0.5, 0.8],
            RECENT => [0.0, 0.2],
            _ => [0.1, 0.1],
        }
    }

    fn prepare(&self, queries: &[Query], scope: Option<Scope>, cancel: &Cancel) -> Result<Prepared> {
        self.factors.gram();
        if self.name == RECENT {
            return Ok(Prepared { users: Some(self.recent(queries)), hits: Vec::new() });
        }
        // A history of ratings folds in as clicks, whatever its values.
        let clicks = |query: &Query| {
            Vec::from_iter(
                query.history.iter().filter(|_| query.row.is_none()).map(|&entry| Entry { value: 1.0, ..entry }),
            )
        };
        let histories: Vec<Vec<Entry>> = queries.iter().filter(|_| self.is_of_ratings).map(clicks).collect();
        let as_clicks: Vec<Query> =
            queries.iter().zip(&histories).map(|(query, history)| Query { history, ..*query }).collect();
        let users = self.users.users_of(if self.is_of_ratings { &as_clicks } else { queries }, cancel)?;
        let hits = scope.map(|scope| {
            self.factors.top_for(&self.users, &users, queries, Scope { n: PROPOSED.max(scope.n), ..scope })
        });
        Ok(Prepared { hits: hits.transpose()?.unwrap_or_default(), users: Some(users) })
    }

    fn propose(&self, user: &User, _: Wanted, candidates: &mut Vec<u32>) {
        candidates.extend(user.prepared.hits.get(user.at).into_iter().flatten().map(|hit| hit.index));
    }

    fn features(&self, user: &User, items: &[u32], scores: &mut [f32], second: &mut [f32]) {
        let Some(vector) = user.prepared.users.as_ref().map(|users| users.vectors.padded(user.at)) else { return };
        self.factors.products(vector, items, scores);
        bend_all(scale_of(&self.factors, vector), scores, second);
    }

    fn explain(&self, query: &Query, item: u32) -> Option<Reason> {
        let history =
            if self.name == RECENT { &query.events[query.events.len().saturating_sub(5)..] } else { query.history };
        self.factors.nearest(history.iter(), item)
    }

    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        if self.name == CONTENT {
            writer.add_factors("content", &self.factors.weights.items);
        }
    }
}
