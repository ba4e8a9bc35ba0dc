//! The settings of a neighbourhood model.

use super::tables::Weighting;
use crate::base::choices::Kind;
use crate::base::error::Result;
use crate::base::options::Options;
use crate::base::setting::{Setting as S, message};
use crate::matrix::factors::{Scale, Side};

#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// Whose neighbours are sought.
    pub side: Side,
    pub implicit: bool,
    /// For ratings those that count in a prediction, and for clicks in a list.
    pub neighbours: usize,
    pub scale: Scale,
}

impl Config {
    /// `None` unless `options` ask for such a model.
    pub fn side_of(options: &Options) -> Option<Side> {
        match options.model? {
            Kind::ItemKnn => Some(Side::Items),
            Kind::UserKnn => Some(Side::Users),
            _ => None,
        }
    }

    pub fn check(options: &Options) -> Result<()> {
        let applies = |setting| [S::Model, S::Implicit, S::Explicit, S::Neighbours, S::Seed].contains(&setting);
        options.check_each(|setting| options.model.filter(|_| !applies(setting)).map(|kind| message!("{Model} {kind}")))
    }

    pub fn resolve(side: Side, given: &Options, scale: Scale) -> Self {
        let usual = if given.implicit { Weighting::WALK.n } else { 40 };
        Self { side, implicit: given.implicit, neighbours: given.neighbours.unwrap_or(usual), scale }
    }

    /// How many neighbours count in a list.
    pub fn listed(&self) -> usize {
        if self.implicit { self.neighbours } else { Weighting::WALK.n }
    }

    pub fn report(&self, given: &Options) -> Options {
        Options { neighbours: Some(self.neighbours), ..given.clone() }
    }
}
