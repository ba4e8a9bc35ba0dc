//! The numbers of a factorization: `prediction = mean + b_u + b_i + p_u . q_i`.

use std::ops::{Index, IndexMut, Range};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::base::random::Key;
use crate::matrix::{Cell, Dense, Sparse};

/// Users or items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The rows of the rating matrix.
    Users,
    /// Its columns.
    Items,
}

impl Side {
    pub(crate) const BOTH: [Self; 2] = [Self::Users, Self::Items];

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Users => Self::Items,
            Self::Items => Self::Users,
        }
    }

    /// The cell's row on this side.
    #[inline(always)]
    pub(crate) fn of(self, cell: Cell) -> u32 {
        if self == Self::Users { cell.row } else { cell.column }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Users => "user",
            Self::Items => "item",
        }
    }
}

/// One thing for the users and one for the items.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sides<T> {
    pub users: T,
    pub items: T,
}

impl<T> Sides<T> {
    pub fn new(mut make: impl FnMut(Side) -> T) -> Self {
        Self { users: make(Side::Users), items: make(Side::Items) }
    }

    pub fn try_new<E>(mut make: impl FnMut(Side) -> Result<T, E>) -> Result<Self, E> {
        Ok(Self { users: make(Side::Users)?, items: make(Side::Items)? })
    }

    pub fn as_ref(&self) -> Sides<&T> {
        Sides { users: &self.users, items: &self.items }
    }

    /// The given side, then the other one.
    pub fn split_mut(&mut self, side: Side) -> (&mut T, &mut T) {
        match side {
            Side::Users => (&mut self.users, &mut self.items),
            Side::Items => (&mut self.items, &mut self.users),
        }
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Users => &self.users,
            Side::Items => &self.items,
        }
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        self.split_mut(side).0
    }
}

impl Sides<Vec<u32>> {
    /// How many entries each user and each item has.
    pub fn counts(matrix: &Sparse) -> Self {
        Self { users: matrix.row_counts(), items: matrix.column_counts() }
    }
}

/// The vectors and biases of one side.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Factors {
    pub vectors: Dense,
    pub biases: Vec<f32>,
}

impl Factors {
    pub fn zeros(rows: usize, factors: usize) -> Self {
        Self { vectors: Dense::zeros(rows, factors), biases: vec![0.0; rows] }
    }

    /// Vectors drawn uniformly with standard deviation `spread`. Rows that training never visits stay zero.
    pub fn random(counts: &[u32], factors: usize, spread: f32, key: Key) -> Self {
        Self::drawn(counts.len(), factors, |row| (key.with(row as u32), if counts[row] == 0 { 0.0 } else { spread }))
    }

    /// Each row drawn uniformly, with its own key and standard deviation.
    pub fn drawn(rows: usize, factors: usize, draw: impl Fn(usize) -> (Key, f32) + Sync) -> Self {
        let vectors = Dense::from_rows(rows, factors, |row, values| {
            let (key, spread) = draw(row);
            for (factor, value) in values.iter_mut().enumerate() {
                *value = spread * 12f32.sqrt() * (key.with(factor as u32).uniform() - 0.5);
            }
        });
        Self { vectors, biases: vec![0.0; rows] }
    }

    pub fn rows(&self) -> usize {
        self.biases.len()
    }

    /// A coordinate of a row: its bias, and then its factors.
    pub fn coordinate(&self, row: usize, at: usize) -> f32 {
        at.checked_sub(1).map_or(self.biases[row], |factor| self.vectors.row(row)[factor])
    }

    /// The inverse of [`Self::coordinate`].
    pub fn from_coordinates(rows: usize, factors: usize, value: impl Fn(usize, usize) -> f32 + Sync) -> Self {
        let fill = |row, values: &mut [f32]| values.iter_mut().zip(1..).for_each(|(to, at)| *to = value(row, at));
        Self { vectors: Dense::from_rows(rows, factors, fill), biases: (0..rows).map(|row| value(row, 0)).collect() }
    }

    /// The same linear map of the vectors and of the biases.
    pub fn mapped(&self, map: impl Fn(&Dense) -> Dense) -> Self {
        let biases = map(&Dense::from_rows(self.rows(), 1, |row, bias| bias[0] = self.biases[row]));
        Self { vectors: map(&self.vectors), biases: (0..biases.rows()).map(|row| biases.row(row)[0]).collect() }
    }

    /// `self = keep * self + step * other`
    pub fn blend(&mut self, keep: f32, step: f32, other: &Self) {
        const RUN: usize = 1 << 16;
        let blend = |(own, other): (&mut [f32], &[f32])| {
            own.iter_mut().zip(other).for_each(|(own, other)| *own = keep * *own + step * other)
        };
        self.vectors.values_mut().par_chunks_mut(RUN).zip(other.vectors.values().par_chunks(RUN)).for_each(blend);
        blend((&mut self.biases, &other.biases));
    }

    /// Adds a multiple of the first row of `other` to each row.
    pub fn add_to_each(&mut self, times: f32, other: &Self) {
        let add = |row: &mut [f32]| row.iter_mut().zip(other.vectors.row(0)).for_each(|(to, x)| *to += times * x);
        self.vectors.par_rows_mut().with_min_len(1024).for_each(|row| add(bytemuck::cast_slice_mut(row)));
        self.biases.iter_mut().for_each(|bias| *bias += times * other.biases[0]);
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        Self { vectors: self.vectors.select(rows), biases: rows.iter().map(|&row| self.biases[row as usize]).collect() }
    }

    pub fn span(&self, rows: Range<usize>) -> Self {
        self.select(&Vec::from_iter(rows.start as u32..rows.end as u32))
    }

    /// Multiplies this side's share of every prediction by `factor`.
    pub fn rescale(&mut self, factor: f32) {
        let root = factor.sqrt();
        self.vectors.values_mut().par_chunks_mut(1 << 16).for_each(|run| run.iter_mut().for_each(|x| *x *= root));
        self.biases.iter_mut().for_each(|bias| *bias *= factor);
    }

    /// Overwrites the given `rows` with those of `from`, in order.
    pub fn place(&mut self, rows: &[u32], from: &Self) {
        for (at, &row) in rows.iter().enumerate() {
            self.vectors.row_mut(row as usize).copy_from_slice(from.vectors.row(at));
            self.biases[row as usize] = from.biases[at];
        }
    }

    /// Overwrites the rows from `first` on with those of `from`.
    pub fn place_from(&mut self, first: usize, from: &Self) {
        let (start, chunks) = (first * from.vectors.width(), from.vectors.chunks());
        self.vectors.chunks_mut()[start..][..chunks.len()].copy_from_slice(chunks);
        self.biases[first..][..from.rows()].copy_from_slice(&from.biases);
    }

    /// Sets the given `rows` to zero.
    pub fn clear(&mut self, rows: &[u32]) {
        for &row in rows {
            self.vectors.row_mut(row as usize).fill(0.0);
            self.biases[row as usize] = 0.0;
        }
    }

    /// These rows, followed by those of `more` from the same position on.
    pub fn extended(&self, mut more: Self) -> Self {
        more.place_from(0, self);
        more
    }

    pub fn is_finite(&self) -> bool {
        self.vectors.is_finite() && self.biases.iter().all(|bias| bias.is_finite())
    }
}

pub(crate) type Weights = Sides<Factors>;

impl Weights {
    pub fn factors(&self) -> usize {
        self.users.vectors.columns()
    }

    pub fn rescaled(mut self, factor: f32) -> Self {
        self.users.rescale(factor);
        self.items.rescale(factor);
        self
    }
}

/// Where the ratings lie. Solvers work on `(rating - mean) / spread`, so that any scale suits 32-bit numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub mean: f32,
    pub spread: f32,
    /// The range of the ratings without their outliers. Both targets and predictions are clamped to it.
    pub min: f32,
    pub max: f32,
}

impl Scale {
    /// For scores that are only compared.
    pub const RAW: Self = Self { mean: 0.0, spread: 1.0, min: -1e38, max: 1e38 };

    #[inline(always)]
    pub fn standardize(&self, rating: f32) -> f32 {
        (rating - self.mean) * (1.0 / self.spread)
    }

    /// What training aims at for a rating, in standard units. An outlier pulls no harder than the nearer end.
    #[inline(always)]
    pub fn target(&self, rating: f32) -> f32 {
        let above = if rating < self.min { self.min } else { rating };
        self.standardize(if above > self.max { self.max } else { above })
    }

    /// The prediction for a score in the units of the ratings.
    pub fn predict(&self, score: f32) -> f32 {
        (self.mean + score).clamp(self.min, self.max)
    }

    /// The squared error of the clamped scores. Both the scores and the result are in standard units.
    pub fn squared_error(&self, scores: &[f32], ratings: &[Cell]) -> f64 {
        let (min, max) = (self.standardize(self.min), self.standardize(self.max));
        let error = |(score, rating): (&f32, &Cell)| f64::from(self.standardize(rating.value) - score.clamp(min, max));
        scores.iter().zip(ratings).map(|pair| error(pair).powi(2)).sum()
    }
}
