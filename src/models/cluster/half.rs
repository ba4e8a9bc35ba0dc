//! A worker's users or its items: their rows, their weights, and who else needs those.

use super::message::{decode, encode};
use crate::backend::cpu::Cpu;
use crate::backend::resident::CacheOwner;
use crate::backend::solve::RowProblems;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::ids::{IdType, Ids, Shard};
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Side};
use crate::matrix::{Cell, Dense, Sparse, sort_and_sum};
use crate::models::mf::config::Config;

pub struct Half {
    pub ids: Ids,
    /// Its columns are the vectors that come in: those of one worker after another, each in the order it sends them.
    pub rows: Sparse,
    /// Keeps `rows` on the device from the first sweep on, after which they do not change.
    rows_owner: CacheOwner,
    /// For each worker, the rows whose vectors it needs.
    sends: Vec<Vec<u32>>,
    pub weights: Factors,
}

/// The vectors of the other side that a [`Half`] touches, and for clicks the Gram matrix of all of them.
pub struct Fixed {
    vectors: Factors,
    gram: Option<Dense>,
}

impl Half {
    /// The users of `matrix`, the ids of their columns, and for each of so many `workers` the entries of its items.
    pub fn of_users(users: Ids, items: &Ids, matrix: Sparse, workers: usize) -> (Self, Ids, Vec<Vec<u8>>) {
        let (owned, by_item) = (Shard::deal(items, workers), matrix.transposed());
        let message = |owned: &Vec<u32>| {
            let (entries, touched) = by_item.select(owned).compacted();
            let ids: Ids = owned.iter().map(|&item| items.name(item)).collect();
            let bytes = encode(&touched.len(), |writer| {
                writer.add_ids("item", &ids);
                writer.add_sparse("rows", &entries);
            });
            (touched, bytes)
        };
        let (sends, outbox) = owned.iter().map(message).unzip();
        drop(by_item);
        let order = owned.concat();
        let mut rows = matrix.with_columns(&order);
        rows.edit_rows(sort_and_sum);
        let columns = order.iter().map(|&item| items.name(item)).collect();
        (
            Self { ids: users, rows, rows_owner: CacheOwner::default(), sends, weights: Factors::zeros(0, 0) },
            columns,
            outbox,
        )
    }

    /// The items, from each worker's entries for them.
    pub fn of_items(inbox: &[&[u8]]) -> Result<Self> {
        let (mut ids, mut parts, mut sends, mut columns) = (Ids::default(), Vec::new(), Vec::new(), 0);
        for bytes in inbox {
            let (users, reader) = decode::<usize>(bytes)?;
            let items = reader.ids("item", IdType::Text)?;
            parts.push((reader.sparse("rows", items.len(), users)?.ok_or_else(|| reader.damaged("rows"))?, columns));
            sends.push(ids.absorb(&items));
            columns += users as u32;
        }
        let cells = || {
            parts.iter().zip(&sends).flat_map(|((entries, first), places)| {
                let place =
                    move |cell: Cell| Cell { row: places[cell.row as usize], column: first + cell.column, ..cell };
                entries.cells().map(place)
            })
        };
        let rows = Sparse::group(ids.len(), columns as usize, cells);
        Ok(Self { ids, rows, rows_owner: CacheOwner::default(), sends, weights: Factors::zeros(0, 0) })
    }

    /// For each worker the vectors that it needs, and for clicks the Gram matrix of all of these.
    pub fn send(&self, config: &Config) -> Vec<Vec<u8>> {
        let gram = config.is_for_clicks().then(|| Cpu::new().cross(&self.weights.vectors, &self.weights.vectors));
        let message = |rows: &Vec<u32>| {
            let vectors = self.weights.select(rows);
            encode(&rows.len(), |writer| {
                writer.add_factors("fixed", &vectors);
                gram.iter().for_each(|gram| writer.add_dense("gram", gram));
            })
        };
        self.sends.iter().map(message).collect()
    }

    /// Takes in what every worker has sent.
    pub fn receive(&self, inbox: &[&[u8]], config: &Config) -> Result<Fixed> {
        let (factors, mut first) = (config.factors, 0);
        let mut vectors = Factors::zeros(self.rows.columns(), factors);
        let mut gram = config.is_for_clicks().then(|| Dense::zeros(factors, factors));
        for bytes in inbox {
            let (rows, reader) = decode::<usize>(bytes)?;
            vectors.place_from(first, &reader.factors("fixed", rows, factors)?);
            first += rows;
            if let Some(gram) = &mut gram {
                let part = reader.dense("gram", factors)?;
                gram.values_mut().iter_mut().zip(part.values()).for_each(|(sum, part)| *sum += part);
            }
        }
        Ok(Fixed { vectors, gram })
    }

    /// Half a sweep. Returns the loss.
    pub fn solve(&mut self, fixed: &Fixed, config: &Config, backend: &dyn Backend, cancel: &Cancel) -> Result<f64> {
        let Config { scale, biased, .. } = *config;
        let (rows, ridge, gram) = (&self.rows, config.ridge(), fixed.gram.as_ref());
        let problems = RowProblems { rows, fixed: &fixed.vectors, rescale: 1.0, scale, biased, ridge, gram };
        let (weights, loss) = problems.sweep(self.weights.clone(), self.rows_owner.get_key(), backend, cancel)?;
        self.weights = weights;
        Ok(loss)
    }
}

/// The side that a command names.
pub fn side(items: bool) -> Side {
    if items { Side::Items } else { Side::Users }
}
