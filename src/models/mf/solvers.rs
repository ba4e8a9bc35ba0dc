//! All that tells one solver from another, above its kernels: its defaults, its options and its passes.

use crate::backend::problem::{Pass, Ridge, Step};
use crate::base::choices::{Order, Solver};
use crate::base::error::{Result, fail};
use crate::base::options::Options;
use crate::base::setting::{Setting as S, message};
use crate::matrix::factors::Side;
use crate::train::search::{BY_THREE, BY_TWO, Knob};

/// What a solver minimizes, which also decides how new rows and new users are fitted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objective {
    /// The squared error on the ratings.
    Ratings,
    /// The weighted squared error on every cell.
    Cells,
    /// The logistic loss on pairs of a seen and an unseen item.
    Pairs,
}

pub struct Facts {
    pub solver: Solver,
    pub objective: Objective,
    pub factors: usize,
    /// By the number of rows.
    pub epochs: fn(usize) -> usize,
    /// In standard units; `None` if it has no rate unless one is given.
    pub rate: Option<f32>,
    /// For clicks: where the search for the penalty starts.
    pub regularization: f32,
    /// The standard deviation of the first vectors.
    pub spread: f32,
    /// The options that apply, besides those of every solver.
    pub takes: &'static [&'static [S]],
    /// The orders that it can visit the ratings in.
    pub orders: &'static [Order],
    /// The passes of an epoch. A sampler has none, since its chain draws each from the last.
    pub passes: Option<fn(Step, Ridge) -> Vec<Pass>>,
    /// How many steps an entry costs in an epoch.
    pub cost: f64,
    pub knobs: &'static [Knob],
    /// How many of the knobs `train` turns, since no default suits all data.
    pub unsettled: usize,
}

const RATES: &[S] = &[S::LearningRate, S::BiasLearningRate, S::Decay];
const PENALTIES: &[S] = &[S::Regularization, S::BiasRegularization, S::RowRegularization, S::BiasRowRegularization];
const SHARED: &[S] = &[
    S::Model,
    S::Implicit,
    S::Explicit,
    S::Solver,
    S::Rank,
    S::Factors,
    S::Epochs,
    S::Patience,
    S::Tolerance,
    S::NoHistory,
    S::Seed,
];

const HOGWILD: Facts = Facts {
    solver: Solver::Hogwild,
    objective: Objective::Ratings,
    factors: 96,
    epochs: |_| 30,
    rate: Some(0.03),
    regularization: 0.0,
    spread: 0.02,
    takes: &[RATES, PENALTIES, &[S::NoBias, S::Fade]],
    orders: &[Order::Shuffle, Order::File, Order::Time],
    passes: Some(|step, _| vec![Pass::Hogwild(step)]),
    cost: 1.0,
    knobs: &[
        Knob(&[S::Regularization], BY_TWO),
        Knob(&[S::RowRegularization], BY_THREE),
        Knob(&[S::LearningRate], BY_TWO),
        Knob(&[S::BiasRowRegularization], BY_THREE),
        Knob(&[S::BiasLearningRate], BY_THREE),
        Knob(&[S::Factors], BY_TWO),
        Knob(&[S::Epochs], BY_TWO),
    ],
    unsettled: 0,
};

const ALS: Facts = Facts {
    solver: Solver::Als,
    factors: 64,
    epochs: |_| 10,
    rate: None,
    takes: &[PENALTIES, &[S::NoBias]],
    orders: &[],
    passes: Some(|_, ridge| Side::BOTH.map(|side| Pass::Als(side, ridge)).into()),
    cost: 4.0,
    ..HOGWILD
};

/// The first for ratings and the first for clicks are the defaults.
static SOLVERS: [Facts; 8] = [
    HOGWILD,
    Facts {
        solver: Solver::Alternating,
        orders: &[],
        passes: Some(|step, _| Side::BOTH.map(|side| Pass::Alternate(side, step)).into()),
        ..HOGWILD
    },
    Facts {
        solver: Solver::PerUser,
        takes: &[RATES, PENALTIES, &[S::NoBias, S::RelativeRate]],
        orders: &[Order::Shuffle],
        passes: Some(|step, _| vec![Pass::PerUser(step)]),
        ..HOGWILD
    },
    Facts {
        solver: Solver::Batch,
        factors: 32,
        epochs: |_| 100,
        rate: None,
        takes: &[RATES, PENALTIES, &[S::NoBias, S::RelativeRate]],
        orders: &[],
        passes: Some(|step, _| vec![Pass::Batch(step)]),
        ..HOGWILD
    },
    ALS,
    Facts {
        solver: Solver::Bayes,
        factors: 32,
        epochs: |rows| (1e8 / rows as f64).clamp(100.0, 300.0) as usize,
        spread: 0.1,
        takes: &[&[S::NoBias]],
        passes: None,
        ..ALS
    },
    Facts {
        objective: Objective::Cells,
        factors: 128,
        regularization: 60.0,
        takes: &[&[S::Regularization, S::Confidence]],
        knobs: &[
            Knob(&[S::Regularization], BY_TWO),
            Knob(&[S::Confidence, S::Regularization], BY_THREE),
            Knob(&[S::Factors], BY_TWO),
            Knob(&[S::Epochs], BY_TWO),
        ],
        unsettled: 2,
        ..ALS
    },
    Facts {
        solver: Solver::Bpr,
        objective: Objective::Pairs,
        factors: 64,
        epochs: |_| 100,
        rate: Some(0.1),
        regularization: 0.02,
        takes: &[&[S::LearningRate, S::Decay, S::Regularization, S::NoBias]],
        orders: &[Order::Shuffle],
        passes: Some(|step, _| vec![Pass::Bpr(step)]),
        knobs: &[
            Knob(&[S::Regularization], BY_THREE),
            Knob(&[S::LearningRate], BY_TWO),
            Knob(&[S::Factors], BY_TWO),
            Knob(&[S::Epochs], BY_TWO),
        ],
        unsettled: 1,
        ..HOGWILD
    },
];

impl Facts {
    /// The solver that `options` ask for.
    pub fn of(options: &Options) -> Result<&'static Self> {
        let suits = |facts: &&Self| {
            facts.is_for_clicks() == options.implicit && options.solver.is_none_or(|solver| solver == facts.solver)
        };
        match (SOLVERS.iter().find(suits), options.solver.unwrap_or(Solver::Als)) {
            (Some(facts), _) => Ok(facts),
            (None, solver) if options.implicit => {
                fail!(Usage, "{Solver} {solver} does not apply to {Implicit}; use als or bpr")
            }
            (None, solver) => fail!(Usage, "{Solver} {solver} learns from clicks; add {Implicit}"),
        }
    }

    pub fn is_for_clicks(&self) -> bool {
        self.objective != Objective::Ratings
    }

    pub fn takes(&self, setting: S) -> bool {
        self.takes.iter().chain([&SHARED]).any(|settings| settings.contains(&setting))
    }

    /// What keeps `setting` from applying beside the other `options`, if anything.
    pub fn obstacle(&self, setting: S, options: &Options) -> Option<String> {
        let (solver, order) = (self.solver, options.order.unwrap_or(Order::Shuffle));
        match setting {
            S::Task | S::Neighbours | S::Layers | S::Dropout => Some(message!("{Model} mf")),
            S::LearningRate | S::BiasLearningRate
                if self.rate.is_none() && options.relative_rate.is_some() && self.takes(S::RelativeRate) =>
            {
                Some(message!("{Solver} {solver} with {RelativeRate}"))
            }
            S::BiasLearningRate | S::BiasRegularization | S::BiasRowRegularization if options.no_bias => {
                Some(message!("{NoBias}"))
            }
            S::Fade if order == Order::Shuffle => Some("shuffled ratings".into()),
            S::Confidence if !self.is_for_clicks() => Some(message!("ratings, only to {Implicit}")),
            S::Order if self.orders.contains(&order) => None,
            _ if self.takes(setting) => None,
            _ if self.is_for_clicks() => Some(message!("{Solver} {solver} with {Implicit}")),
            _ => Some(message!("{Solver} {solver}")),
        }
    }
}

impl PartialEq for Facts {
    fn eq(&self, other: &Self) -> bool {
        (self.solver, self.objective) == (other.solver, other.objective)
    }
}

impl std::fmt::Debug for Facts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {:?}", self.solver, self.objective)
    }
}
