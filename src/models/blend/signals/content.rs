//! How like the user's own items an item is by its features: like all of them together, and very like any one.

use std::sync::Arc;

use crate::base::error::Result;
use crate::base::lazy::Lazy;
use crate::base::random::ln;
use crate::base::runtime::Cancel;
use crate::data::Catalogue;
use crate::matrix::Sparse;
use crate::models::blend::likeness::{Likeness, holders};
use crate::models::blend::signal::{Prepared, Signal, Sources, User, Wanted};
use crate::rank::scorer::{Query, Reason, Scope, strongest};

pub const NAME: &str = "content";
const PROPOSED: usize = 50;
/// A longer history is thinned out evenly to this many items.
const MOST_ITEMS: usize = 128;
/// Brings a good item's cosine to about the size of the other signals' scores.
const SCALE: f32 = 10.0;

pub fn signals(Sources { data, keeps_rows, .. }: Sources) -> Result<Vec<Box<dyn Signal>>> {
    let catalogue = data.catalogues.items.clone().filter(|_| keeps_rows);
    Ok(catalogue.map(|catalogue| Box::new(Content { catalogue, holders: Lazy::default() }) as _).into_iter().collect())
}

#[derive(Debug)]
struct Content {
    catalogue: Arc<Catalogue>,
    holders: Lazy<Sparse>,
}

impl Content {
    fn holders(&self) -> &Sparse {
        self.holders.get(|| holders(&self.catalogue))
    }
}

fn own_items(query: &Query) -> Vec<u32> {
    let (length, count) = (query.history.len(), query.history.len().min(MOST_ITEMS));
    (0..count).map(|at| query.history[at * length / count].index).collect()
}

impl Signal for Content {
    fn name(&self) -> &'static str {
        NAME
    }

    fn is_of_features(&self) -> bool {
        true
    }

    fn fixed_weights(&self) -> [f32; 2] {
        [0.1, 0.1]
    }

    fn prepare(&self, _: &[Query], _: Option<Scope>, _: &Cancel) -> Result<Prepared> {
        self.holders();
        Ok(Prepared::default())
    }

    fn propose(&self, user: &User, wanted: Wanted, candidates: &mut Vec<u32>) {
        let likeness = Likeness::new(&self.catalogue, &own_items(user.query));
        candidates
            .extend(likeness.search(self.holders(), PROPOSED.max(wanted.n), |item| wanted.allows(user.query, item)));
    }

    /// The cosine with the sum of the user's items, and the sum of the cubed cosines with each.
    fn features(&self, user: &User, items: &[u32], together: &mut [f32], apart: &mut [f32]) {
        let own = own_items(user.query);
        let likeness = Likeness::new(&self.catalogue, &own);
        let length = likeness.profile().map(|entry| entry.value.powi(2)).sum::<f32>().sqrt().max(1e-10);
        likeness.cosines(items, |at, cosines| {
            let (sum, cubes) = cosines.iter().fold((0.0, 0.0), |(sum, cubes), x| (sum + x, cubes + x * x * x));
            together[at] = flatten(SCALE * sum / length);
            apart[at] = flatten(SCALE * cubes / (own.len().max(1) as f32).sqrt());
        });
    }

    fn floor(&self) -> [f32; 2] {
        [flatten(0.0); 2]
    }

    fn explain(&self, query: &Query, item: u32) -> Option<Reason> {
        let (own, mut reason) = (own_items(query), None);
        Likeness::new(&self.catalogue, &own).cosines(&[item], |_, cosines| {
            reason = strongest(own.iter().copied().zip(cosines.iter().copied()));
        });
        reason
    }
}

fn flatten(score: f32) -> f32 {
    ln(1.0 + score.max(0.0)) + ln(0.1 + score.max(0.0))
}
