//! The host's part of `bayes`: it draws the priors and the noise, from sums that the device makes.
//!
//! Coordinate `k` of a row with covariates `f` has the prior `N(f . B_k, 1 / l_k)`, and each slope in `B_k` has the
//! prior `N(0, 1 / m_k)`. The covariates are orthogonal, so the slopes are independent. All precisions are gamma.

use rand_distr::{Distribution, Gamma};

use super::config::Config;
use crate::backend::cpu::Cpu;
use crate::backend::problem::{Engine, Moments, Pass, Prior};
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::matrix::Dense;
use crate::matrix::factors::{Factors, Side, Sides};

/// The prior of a precision: as if so many values had been seen, with this variance.
#[derive(Clone, Copy)]
struct Hyperprior {
    count: f64,
    variance: f64,
}

/// Sparse data cannot tell factors from noise, and would give them whatever variance a vague prior allows.
const FACTOR: Hyperprior = Hyperprior { count: 10.0, variance: 0.03 };
const BIAS: Hyperprior = Hyperprior { count: 10.0, variance: 0.2 };
const SLOPE: Hyperprior = Hyperprior { count: 1.0, variance: 0.003 };
const NOISE: Hyperprior = Hyperprior { count: 10.0, variance: 1.0 };

impl Hyperprior {
    /// A draw of the precision of `count` values whose squared deviations add up to `squares`.
    fn draw(self, count: f64, squares: f64, key: Key) -> f64 {
        let gamma = Gamma::new((self.count + count) / 2.0, 2.0 / (self.count * self.variance + squares.max(0.0)));
        gamma.map_or(f64::NAN, |gamma| gamma.sample(&mut key.rng()))
    }
}

/// The precisions of one coordinate of a side, and of its slopes.
#[derive(Clone, Copy)]
struct Precisions {
    weights: f64,
    slopes: f64,
}

/// One side's priors.
struct Hierarchy {
    /// How many rows have ratings. The others stay zero.
    rows: f64,
    /// The squared length of each column of the covariates.
    lengths: Vec<f64>,
    precisions: Vec<Precisions>,
}

impl Hierarchy {
    fn new(covariates: &Dense, counts: &[u32], factors: usize) -> Self {
        let gram = Cpu::new().cross(covariates, covariates);
        let first = |at| Precisions { weights: if at == 0 { 1.0 / BIAS.variance } else { 10.0 }, slopes: 10.0 };
        Self {
            rows: counts.iter().filter(|&&count| count > 0).count() as f64,
            lengths: (0..gram.rows()).map(|column| gram.row(column)[column].into()).collect(),
            precisions: (0..=factors).map(first).collect(),
        }
    }

    /// Draws the slopes of a coordinate, and then its precisions.
    fn draw_coordinate(&mut self, at: usize, moments: &Moments, key: Key) -> Vec<f32> {
        let Precisions { weights, slopes } = self.precisions[at];
        let (mut drawn, mut residual, mut size) = (Vec::new(), f64::from(moments.squares[at]), 0.0);
        for (column, length) in self.lengths.iter().enumerate() {
            let (product, precision) = (f64::from(moments.products.coordinate(column, at)), weights * length + slopes);
            let slope =
                weights * product / precision + f64::from(key.with(2 + column as u32).normal()) / precision.sqrt();
            residual += slope * (slope * length - 2.0 * product);
            size += slope * slope;
            drawn.push(slope as f32);
        }
        // Biases start at zero, which says nothing about them. A precision drawn from that would keep them there.
        if moments.squares[at] > 0.0 {
            self.precisions[at] = Precisions {
                weights: if at == 0 { BIAS } else { FACTOR }.draw(self.rows, residual, key.with(0)),
                slopes: SLOPE.draw(drawn.len() as f64, size, key.with(1)),
            };
        }
        drawn
    }

    fn draw(&mut self, moments: &Moments, noise: f32, key: Key) -> Prior {
        let coordinates = self.precisions.len();
        let slopes: Vec<_> =
            (0..coordinates).map(|at| self.draw_coordinate(at, moments, key.with(0).with(at as u32))).collect();
        Prior {
            precisions: self.precisions.iter().map(|precisions| precisions.weights as f32).collect(),
            slopes: Factors::from_coordinates(self.lengths.len(), coordinates - 1, |column, at| slopes[at][column]),
            noise,
            key: key.with(1),
        }
    }
}

pub struct Chain {
    sides: Sides<Hierarchy>,
    ratings: f64,
    /// Sweeps left out of the mean: the first fifth.
    burn_in: usize,
    /// How many sweeps there have been.
    sweeps: usize,
    noise: f32,
    key: Key,
}

impl Chain {
    /// The `engine` has the model after so many `sweeps`.
    pub fn new(
        config: &Config,
        covariates: &Sides<Dense>,
        counts: &Sides<Vec<u32>>,
        engine: &mut dyn Engine,
        sweeps: usize,
    ) -> Result<Self> {
        let chain = Self {
            sides: Sides::new(|side| Hierarchy::new(&covariates[side], &counts[side], config.factors)),
            ratings: counts.items.iter().map(|&count| f64::from(count)).sum(),
            burn_in: config.epochs / 5,
            sweeps,
            noise: 1.0,
            key: config.key("gibbs"),
        };
        chain.average(engine, 1.0).map(|()| chain)
    }

    /// Whether the burn-in is over, and the engine has a mean of the samples since.
    pub fn has_mean(&self) -> bool {
        self.sweeps > self.burn_in
    }

    fn average(&self, engine: &mut dyn Engine, share: f32) -> Result<()> {
        if self.has_mean() { engine.run(&Pass::Average(share), 0, &Cancel::default()).map(drop) } else { Ok(()) }
    }

    /// Draws everything once, and returns the squared error of the new sample.
    pub fn sweep(&mut self, engine: &mut dyn Engine, cancel: &Cancel) -> Result<f64> {
        let (key, moments, mut error) = (self.key.with(self.sweeps as u32), engine.moments()?, 0.0);
        for side in Side::BOTH {
            let prior = self.sides[side].draw(&moments[side], self.noise, key.with(side as u32));
            error = engine.run(&Pass::Gibbs(side, prior), self.sweeps, cancel)?.clamp(0.0, f64::INFINITY);
        }
        self.noise = NOISE.draw(self.ratings, error, key.with(2)) as f32;
        self.sweeps += 1;
        self.average(engine, 1.0 / self.sweeps.saturating_sub(self.burn_in) as f32).map(|()| error)
    }
}
