//! What the blend asks of each of its signals.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use crate::backend::neighbours::Sums;
use crate::backend::packed::Hit;
use crate::base::error::Result;
use crate::base::random::ln;
use crate::base::runtime::Cancel;
use crate::data::Interactions;
use crate::io::archive::{Reader, Writer};
use crate::matrix::factors::Factors;
use crate::matrix::{Cell, Sparse};
use crate::models::mf::model::Factorization;
use crate::rank::filter::Selection;
use crate::rank::lists::Chart;
use crate::rank::scorer::{Query, Reason, Scope};

/// A personal signal is scaled as if all of a user's scores were shared equally by this many items.
const TYPICAL_ITEMS: f32 = 50.0;

pub type Signals = Vec<Box<dyn Signal>>;

/// Two weights for each signal, by its name.
pub type Weights = BTreeMap<String, [f32; 2]>;

/// What a personal signal is multiplied by, given the norm of the user's scores over all items. No filter changes it.
pub fn normalizer(norm: f32) -> f32 {
    if norm > 1e-12 { TYPICAL_ITEMS.sqrt() / norm } else { 0.0 }
}

/// The usual two views of a personal score. Below 0 the score itself keeps the order.
#[inline(always)]
fn bend(score: f32) -> [f32; 2] {
    let positive = if score > 0.0 { score } else { 0.0 };
    [ln(1.0 + positive) + 0.1 * (score - positive), ln(0.1 + positive)]
}

/// Replaces each score, times `scale`, with its first view, and puts its second beside it.
pub fn bend_all(scale: f32, scores: &mut [f32], second: &mut [f32]) {
    scores.iter_mut().zip(second).for_each(|(score, second)| [*score, *second] = bend(scale * *score));
}

/// What signals are made from: fitted to the rows, or else read from a model file.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub data: &'a Interactions,
    /// Factors of who has what.
    pub taste: &'a Arc<Factorization>,
    /// Factors of the ratings, if the rows are such.
    pub rating: Option<&'a Arc<Factorization>>,
    /// Whether the model keeps its rows, and so may have signals that need them or could give them away.
    pub keeps_rows: bool,
    /// For the items that have features and no rows.
    pub new_items: &'a Weights,
    pub file: Option<&'a Reader<'a>>,
    /// In an update: the signals so far, and the rows that have been added.
    pub earlier: Option<(&'a Signals, &'a [Cell])>,
    pub cancel: &'a Cancel,
}

impl<'a> Sources<'a> {
    /// For fitting to rows that are kept.
    pub fn new(
        data: &'a Interactions,
        taste: &'a Arc<Factorization>,
        rating: Option<&'a Arc<Factorization>>,
        cancel: &'a Cancel,
    ) -> Self {
        static NONE: Weights = Weights::new();
        Self { data, taste, rating, keeps_rows: true, new_items: &NONE, file: None, earlier: None, cancel }
    }
}

/// Which lists a signal has a part in.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reach {
    Anytime,
    Next,
    /// What comes next, with repeats.
    Again,
}

/// What a signal works out for a whole batch of users, on any device.
#[derive(Default)]
pub struct Prepared {
    pub users: Option<Factors>,
    pub hits: Vec<Vec<Hit>>,
}

/// One user of a batch, as one signal sees them.
pub struct User<'a> {
    pub query: &'a Query<'a>,
    /// Their place in `prepared`.
    pub at: usize,
    pub prepared: &'a Prepared,
    /// The signal's own, from one call to the next.
    pub sums: &'a mut Sums,
}

/// The items that may be proposed, and how many are wanted at least.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub selection: &'a Selection,
    pub n: usize,
}

impl Wanted<'_> {
    pub fn allows(&self, query: &Query, item: u32) -> bool {
        self.selection.allows(query.excluded, item)
    }
}

pub trait Signal: Debug + Send + Sync {
    /// Its key among the weights.
    fn name(&self) -> &'static str;

    fn reach(&self) -> Reach {
        Reach::Anytime
    }

    /// Whether it comes from a table of the items.
    fn is_of_features(&self) -> bool {
        false
    }

    /// Its weights where there are too few rows to learn them.
    fn fixed_weights(&self) -> [f32; 2];

    /// All items in order, if the signal is the same for everyone.
    fn chart(&self) -> Option<&Chart> {
        None
    }

    /// The table of items by items that the signal sums, if it has one.
    fn table(&self) -> Option<&Sparse> {
        None
    }

    /// With a `scope`, candidates will be asked for too.
    fn prepare(&self, _queries: &[Query], _scope: Option<Scope>, _cancel: &Cancel) -> Result<Prepared> {
        Ok(Prepared::default())
    }

    /// Comes before the other calls for a user.
    fn open(&self, _user: &mut User) {}

    fn propose(&self, _user: &User, _wanted: Wanted, _candidates: &mut Vec<u32>) {}

    /// Two views of each item's score, so that the weights can bend it. Both start as zeros.
    fn features(&self, user: &User, items: &[u32], first: &mut [f32], second: &mut [f32]);

    /// The features of an item that the signal does not speak for.
    fn floor(&self) -> [f32; 2] {
        bend(0.0)
    }

    /// If this signal alone scores `item`: the weights with which it sums the others' features into its own first.
    fn takes_over(&self, _item: u32) -> Option<&Weights> {
        None
    }

    /// The user's item that gives `item` the most of this signal, or what else does.
    fn explain(&self, query: &Query, item: u32) -> Option<Reason>;

    fn write<'a>(&'a self, _writer: &mut Writer<'a>) {}
}
