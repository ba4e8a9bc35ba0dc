//! What a row's rating pattern says about its weights, before any rating is looked at.
//!
//! A pattern is the row's place among the leading singular vectors of `D_u^-1/2 X D_i^-1/2`, scaled to length 1, and
//! the logarithm of its count. `X` marks who rated what, and `D` counts each user's and item's ratings.

use crate::backend::cpu::Cpu;
use crate::backend::packed::norm;
use crate::backend::regression::ridge;
use crate::backend::spectrum::{axes, singular_bases};
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::io::archive::{Reader, Writer};
use crate::matrix::factors::{Factors, Side, Sides, Weights};
use crate::matrix::{Dense, Entry, Sparse};

const RANK: usize = 64;
/// With this, the logarithm of a count varies about as much as a few singular coordinates do.
const COUNT_WEIGHT: f32 = 0.25;
/// On the slopes that a trained model keeps.
const PENALTY: f64 = 1.0;

/// For each side, what one of its rows adds to the pattern of a row of the other side that has it.
pub struct Patterns(Sides<Dense>);

impl Patterns {
    pub fn new(matrix: &Sparse, counts: &Sides<Vec<u32>>, key: Key, cancel: &Cancel) -> Result<Self> {
        let roots =
            Sides::new(|side| Vec::from_iter(counts[side].iter().map(|&count| (count.max(1) as f32).powf(-0.5))));
        let scaled = matrix.mapped(|cell| roots.users[cell.row as usize] * roots.items[cell.column as usize]);
        let mut bases = singular_bases(&scaled, RANK, key, cancel)?;
        for side in Side::BOTH {
            roots[side]
                .iter()
                .enumerate()
                .for_each(|(row, root)| bases[side].row_mut(row).iter_mut().for_each(|x| *x *= root));
        }
        Ok(Self(bases))
    }

    fn of(&self, matrix: &Sparse, side: Side) -> Dense {
        match side {
            Side::Users => patterns(matrix, &self.0.items),
            Side::Items => patterns(&matrix.transposed(), &self.0.users),
        }
    }

    /// A side's patterns and any `features` of its rows, turned so that the columns are orthogonal. With biases they
    /// are centred too, so that zero is the prior of an unknown row. Rows with no ratings are zero.
    pub fn covariates(&self, matrix: &Sparse, side: Side, features: Option<&Dense>, centred: bool) -> Dense {
        let patterns = self.of(matrix, side);
        let is_rated = |row: usize| patterns.row(row)[RANK + 1] > 0.0;
        let values =
            |row: usize| patterns.row(row).iter().chain(features.map_or(&[][..], |features| features.row(row)));
        let mut sums = vec![0.0; RANK + 2 + features.map_or(0, Dense::columns)];
        for row in (0..patterns.rows()).filter(|&row| centred && is_rated(row)) {
            sums.iter_mut().zip(values(row)).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let means: Vec<f32> = sums.iter().map(|sum| (sum / sums[RANK + 1].max(1.0)) as f32).collect();
        let all = Dense::from_rows(patterns.rows(), means.len(), |row, out| {
            if is_rated(row) {
                out.iter_mut().zip(values(row).zip(&means)).for_each(|(to, (value, mean))| *to = value - mean);
            }
        });
        Cpu::new().product(&all, &axes(&all, |_| 1.0))
    }

    /// The prior means that trained `weights` imply, in their units.
    pub fn prior(&self, matrix: &Sparse, weights: &Weights) -> Sides<PatternPrior> {
        Sides::new(|side| PatternPrior {
            shares: self.0[side.other()].clone(),
            slopes: ridge(&self.of(matrix, side), &weights[side], PENALTY),
        })
    }
}

/// Where sparse rows of features stand among their leading singular vectors.
pub fn leading_coordinates(rows: &Sparse, key: Key, cancel: &Cancel) -> Result<Dense> {
    let rank = RANK.min(rows.columns()).max(1);
    Ok(Cpu::new().sparse_product(rows, &singular_bases(rows, rank, key, cancel)?.items))
}

/// Each row's pattern and then a 1; or zeros, if it has no entry that has a share.
fn patterns(rows: &Sparse, shares: &Dense) -> Dense {
    let mut known = Sparse::new(shares.rows());
    for row in 0..rows.rows() {
        let entries = rows.row(row).iter().filter(|entry| (entry.index as usize) < shares.rows());
        known.push_row(entries.map(|&entry| Entry { value: 1.0, ..entry }));
    }
    let sums = Cpu::new().sparse_product(&known, shares);
    Dense::from_rows(rows.rows(), RANK + 2, |row, pattern| {
        if !known.row(row).is_empty() {
            let length = norm(sums.row(row)).max(1e-20);
            pattern.iter_mut().zip(sums.row(row)).for_each(|(to, sum)| *to = sum / length);
            pattern[RANK..].copy_from_slice(&[COUNT_WEIGHT * (rows.row(row).len() as f32).ln(), 1.0]);
        }
    })
}

/// The weights to expect of a side's row, given which rows of the other side it has.
#[derive(Debug)]
pub struct PatternPrior {
    shares: Dense,
    slopes: Factors,
}

impl PatternPrior {
    pub fn means(&self, rows: &Sparse) -> Factors {
        let patterns = patterns(rows, &self.shares);
        self.slopes.mapped(|slopes| Cpu::new().product(&patterns, slopes))
    }

    pub fn write<'a>(&'a self, side: Side, writer: &mut Writer<'a>) {
        writer.add_dense(&format!("{}_pattern_shares", side.noun()), &self.shares);
        writer.add_factors(&format!("{}_pattern", side.noun()), &self.slopes);
    }

    /// `None` if the file has none.
    pub fn parse(reader: &Reader, factors: usize) -> Result<Option<Sides<Self>>> {
        let parse = |side: Side| {
            let shares = reader.dense(&format!("{}_pattern_shares", side.noun()), RANK)?;
            Ok(Self { shares, slopes: reader.factors(&format!("{}_pattern", side.noun()), RANK + 2, factors)? })
        };
        reader.has("user_pattern_shares").then(|| Sides::try_new(parse)).transpose()
    }

    pub fn is_finite(&self) -> bool {
        self.shares.is_finite() && self.slopes.is_finite()
    }
}
