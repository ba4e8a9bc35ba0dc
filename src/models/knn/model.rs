//! `item-knn` and `user-knn`. Their lists go by who has what, for ratings as for clicks.

use std::sync::Arc;

use rayon::prelude::*;

use super::config::Config;
use super::ratings::Residuals;
use super::similar::{Graph, Overlap};
use super::tables::{Weighting, neighbours, powers};
use crate::backend::device::Session;
use crate::backend::neighbours::Sums;
use crate::backend::packed::Hit;
use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::lazy::Lazy;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::{Interactions, scale_of};
use crate::io::archive::{Reader, Writer};
use crate::matrix::factors::{Scale, Side, Sides};
use crate::matrix::{Cell, Sparse, contains};
use crate::models::family::{Family, Growth};
use crate::rank::lists::Chart;
use crate::rank::scorer::{ItemScorer, Query, Reason, Scope, Scorer, strongest};

const TABLE: &str = "neighbours";

#[derive(Debug)]
pub struct Neighbourhoods {
    config: Config,
    /// For `item-knn`. A user's neighbours are found when a list is asked for, which serves a new history as well.
    table: Option<Sparse>,
    graph: Graph,
    overlaps: Sides<Overlap>,
    /// For users: the inverse root of each one's count, and for items a weight that falls with theirs.
    weights: Lazy<Sides<Vec<f32>>>,
    residuals: Lazy<Residuals>,
    popular: Lazy<Chart>,
}

impl Neighbourhoods {
    pub fn fit(config: Config, data: &Arc<Interactions>, cancel: &Cancel) -> Result<Self> {
        let (history, weighting) =
            (data.history("find neighbours")?, Weighting { n: config.listed(), ..Weighting::CLOSE });
        let table = (config.side == Side::Items)
            .then(|| neighbours(history, [weighting], |_| true, cancel).map(|[table]| table));
        Ok(Self::new(config, data, table.transpose()?))
    }

    pub fn parse(reader: &Reader, config: Config, data: &Arc<Interactions>) -> Result<Self> {
        match reader.weights(TABLE, data.ids.items.len())? {
            table if table.is_some() == (config.side == Side::Items) && data.history.is_some() => {
                Ok(Self::new(config, data, table))
            }
            _ => Err(reader.damaged(TABLE)),
        }
    }

    fn new(config: Config, data: &Arc<Interactions>, table: Option<Sparse>) -> Self {
        let graph = Graph::new(data).expect("neighbours are found among the training rows");
        let overlaps = Sides::new(|side| Overlap { graph: graph.clone(), side, filler: None });
        Self {
            config,
            table,
            graph,
            overlaps,
            weights: Lazy::default(),
            residuals: Lazy::default(),
            popular: Lazy::default(),
        }
    }

    fn weights(&self) -> &Sides<Vec<f32>> {
        self.weights.get(|| Sides {
            users: powers(&self.graph.rows(Side::Users).row_counts(), 0.5),
            items: powers(&self.graph.data.popularity, 0.25),
        })
    }

    /// The users nearest to a history, each with their weight.
    fn nearest_users(&self, query: &Query, sums: &mut Sums) -> Vec<(u32, f32)> {
        let (weights, items) = (self.weights(), query.history.iter());
        sums.set_to_sum(
            self.graph.rows(Side::Items),
            items.map(|item| (item.index, weights.items[item.index as usize])),
            |_| 1.0,
        );
        let nearest =
            Hit::ranked(&sums.top_scaled(self.config.listed(), Some(&weights.users), |user| Some(user) != query.row));
        nearest.iter().map(|hit| (hit.index, (hit.score / nearest[0].score).powi(3))).collect()
    }

    /// Leaves in `sums` what [`Self::score`] needs.
    fn gather(&self, query: &Query, sums: &mut Sums) {
        if let Some(table) = &self.table {
            return sums.set_to_sum(table, query.history.iter().map(|item| (item.index, 1.0)), |entry| entry.value);
        }
        let nearest = self.nearest_users(query, sums);
        sums.set_to_sum(self.graph.rows(Side::Users), nearest.into_iter(), |_| 1.0);
    }

    /// An item that no neighbour has comes after all others, by its popularity.
    fn score(&self, sums: &Sums, item: u32) -> f32 {
        if sums.get(item) > 0.0 {
            sums.get(item)
        } else {
            -1.0 / (1 + self.graph.data.popularity[item as usize]) as f32
        }
    }
}

impl Scorer for Neighbourhoods {
    fn work(&self) -> f64 {
        0.0
    }

    fn top(&self, queries: &[Query], Scope { selection, n, cancel, .. }: Scope) -> Result<Vec<Vec<Hit>>> {
        let popular = self.popular.get(|| Chart::new(self.graph.data.popularity.iter().map(|&users| users as f32)));
        if self.table.is_none() {
            // Made once here, and not by each thread that finds them missing.
            _ = (self.weights(), self.graph.rows(Side::Items));
        }
        let list = |sums: &mut Sums, query: &Query| {
            cancel.check()?;
            self.gather(query, sums);
            let mut hits = Hit::ranked(&sums.top(n, |item| selection.allows(query.excluded, item)));
            let unreached =
                popular.iter(selection, query.excluded).filter(|hit| sums.get(hit.index) == 0.0).take(n - hits.len());
            hits.extend(unreached.map(|hit| Hit { score: self.score(sums, hit.index), ..hit }));
            Ok(hits)
        };
        queries.par_iter().map_init(Sums::default, list).collect()
    }
}

impl ItemScorer for Neighbourhoods {
    fn score_items(&self, query: Query, items: &[u32], _: &Cancel) -> Result<Vec<f32>> {
        let mut sums = Sums::default();
        self.gather(&query, &mut sums);
        Ok(items.iter().map(|&item| self.score(&sums, item)).collect())
    }

    fn explain(&self, query: Query, items: &[u32], _: &Cancel) -> Result<Vec<Reason>> {
        let (own, users, mut sums) =
            (query.history.iter().map(|entry| entry.index), self.graph.rows(Side::Users), Sums::default());
        let nearest = if self.table.is_none() { self.nearest_users(&query, &mut sums) } else { Vec::new() };
        let reason = |&item: &u32| match &self.table {
            Some(table) => strongest(own.clone().map(|own| (own, table.get(own as usize, item).unwrap_or(0.0)))),
            None => {
                sums.set_to_sum(
                    users,
                    nearest.iter().copied().filter(|user| contains(users.row(user.0 as usize), item)),
                    |_| 1.0,
                );
                strongest(own.clone().map(|own| (own, sums.get(own) * self.weights().items[own as usize])))
            }
        };
        Ok(items.iter().map(reason).map(|reason| reason.unwrap_or(Reason::Popular)).collect())
    }
}

impl Family for Neighbourhoods {
    fn scale(&self) -> Scale {
        self.config.scale
    }

    fn scores(&self, pairs: &[Cell], session: &mut Session) -> Result<Vec<f32>> {
        let (Config { side, neighbours, scale, .. }, data, cancel) =
            (self.config, &self.graph.data, &session.runtime.cancel);
        if !self.config.implicit {
            let residuals =
                self.residuals.get(|| Residuals::new(self.graph.rows(Side::Users), &data.popularity, scale));
            return residuals.scores(pairs, side, neighbours, cancel);
        }
        let run = |sums: &mut Sums, run: &[Cell]| {
            cancel.check()?;
            let row = Some(run[0].row).filter(|&user| user != UNKNOWN);
            self.gather(&Query { row, history: row.map_or(&[], |user| data.of(user)), ..Query::default() }, sums);
            Ok(run
                .iter()
                .map(|cell| if cell.column == UNKNOWN { -1.0 } else { self.score(sums, cell.column) })
                .collect())
        };
        Ok(pairs
            .par_chunk_by(|a, b| a.row == b.row)
            .map_init(Sums::default, run)
            .collect::<Result<Vec<Vec<f32>>>>()?
            .concat())
    }

    fn similar(&self, side: Side) -> &dyn Scorer {
        &self.overlaps[side]
    }

    fn updated(&self, growth: Growth, runtime: &Runtime) -> Result<Arc<dyn Family>> {
        let scale = if self.config.implicit { Scale::RAW } else { scale_of(growth.data.history("update")?, true) };
        Ok(Arc::new(Self::fit(Config { scale, ..self.config }, growth.data, &runtime.cancel)?))
    }

    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        self.table.iter().for_each(|table| writer.add_sparse(TABLE, table));
    }

    fn is_finite(&self) -> bool {
        true
    }
}
