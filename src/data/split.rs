//! Train and test sets.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::index::number;
use super::ratings::{Ratings, Times};
use crate::base::error::{Result, fail};
use crate::base::random::Key;
use crate::base::runtime::Runtime;
use crate::matrix::{Cell, Entry};

/// Which rows go to the test set.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Split {
    /// A random share of the pairs, each with all of its rows.
    Random {
        /// Between 0 and 1.
        fraction: f64,
        /// Seeds the choice.
        seed: u64,
    },
    /// The newest share of the rows. Every test row is later than every training row, so a pair may be on both sides.
    Time {
        /// Between 0 and 1.
        fraction: f64,
    },
    /// Each user's last pairs, by the time or else the position of their latest row. A user keeps one at least.
    Last {
        /// How many per user.
        count: usize,
    },
}

impl Ratings {
    /// Returns the training rows and the test rows, each in their original order.
    pub fn split(&self, split: Split, runtime: &Runtime) -> Result<(Self, Self)> {
        runtime.install(|| {
            let held = held_rows(split, self.len(), Some(self), &self.times)?;
            let side = |test: bool| self.select((0..self.len()).filter(|&row| held[row] == test));
            Ok((side(false), side(true)))
        })
    }

    /// The pairs that `split` holds out, each as its rows. A row with the value NaN is no rating, and stays.
    fn hold_pairs(&self, split: Split, held: &mut [bool]) -> Result<()> {
        let matrix = self.by_pair();
        let are_rated = self.cells.par_iter().with_min_len(1 << 16).all(|cell| !cell.value.is_nan());
        let is_rated =
            |pair: &&[Entry]| are_rated || pair.iter().any(|entry| !self.cells[number(entry)].value.is_nan());
        let pairs = |user| matrix.row(user).chunk_by(|a, b| a.index == b.index).filter(is_rated);
        let users = (0..matrix.rows()).into_par_iter();
        let mut hold = |pairs: Vec<&[Entry]>| pairs.into_iter().flatten().for_each(|entry| held[number(entry)] = true);
        if let Split::Random { fraction, seed } = split {
            // The pairs with the highest draws are held out. A pair's first row breaks ties.
            let key = Key::new(seed, "split");
            let draw = |pair: &[Entry]| u64::from(key.with(number(&pair[0]) as u32).0) << 32 | number(&pair[0]) as u64;
            let mut draws: Vec<u64> = users.clone().flat_map_iter(pairs).map(draw).collect();
            let kept = training_share(fraction, draws.len())?;
            let least = if kept < draws.len() { *draws.select_nth_unstable(kept).1 } else { u64::MAX };
            hold(users.flat_map_iter(pairs).filter(|pair| draw(pair) >= least).collect());
        } else if let Split::Last { count } = split {
            let times = (!matches!(self.times, Times::Absent))
                .then(|| self.times.require("a split of the last rows"))
                .transpose()?;
            let moment = |entry: &Entry| (times.map_or(0.0, |times| times[number(entry)]), number(entry));
            let latest = |pair: &[Entry]| pair.iter().map(moment).fold((f64::MIN, 0), |a, b| if b > a { b } else { a });
            let last = |user| {
                let mut pairs: Vec<_> = pairs(user).collect();
                pairs.sort_by(|a, b| latest(a).partial_cmp(&latest(b)).unwrap_or(std::cmp::Ordering::Equal));
                pairs.split_off(pairs.len().saturating_sub(count).max(1).min(pairs.len()))
            };
            hold(users.flat_map_iter(last).collect());
        }
        Ok(())
    }
}

/// Whether each of so many rows is in the test set. Rows that are not `ratings` are each on their own.
pub(crate) fn held_rows(split: Split, rows: usize, ratings: Option<&Ratings>, times: &Times) -> Result<Vec<bool>> {
    let mut held = vec![false; rows];
    match (split, ratings) {
        (Split::Time { fraction }, _) => {
            let times = times.require("a split by time")?;
            let last = training_share(fraction, rows)?.checked_sub(1);
            let cut = last.map_or(f64::MIN, |last| *times.to_vec().select_nth_unstable_by(last, f64::total_cmp).1);
            held.iter_mut().zip(times).for_each(|(held, &time)| *held = time > cut);
        }
        (_, Some(ratings)) => ratings.hold_pairs(split, &mut held)?,
        (Split::Random { fraction, seed }, None) => {
            held[training_share(fraction, rows)?..].fill(true);
            held.shuffle(&mut Key::new(seed, "split").rng());
        }
        (Split::Last { .. }, None) => fail!(Usage, "{By} last needs users and items; name them with {Columns}"),
    }
    match (held.contains(&false), held.contains(&true)) {
        (true, true) => Ok(held),
        (_, has_test) => fail!(Data, "this split leaves the {} set empty", if has_test { "training" } else { "test" }),
    }
}

fn training_share(fraction: f64, all: usize) -> Result<usize> {
    if !(fraction > 0.0 && fraction < 1.0) {
        fail!(Usage, "{Fraction} must be between 0 and 1");
    }
    Ok(all - (fraction * all as f64).round() as usize)
}

/// Which of `folds` random parts a pair belongs to.
pub(crate) fn fold_of(cell: Cell, folds: usize, key: Key) -> usize {
    key.with(cell.row).with(cell.column).below(folds)
}
