//! The predicted rating, in standard units. It keeps out what a user would dislike.

use std::sync::Arc;

use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::models::blend::signal::{Prepared, Signal, Sources, User};
use crate::models::mf::model::Factorization;
use crate::rank::scorer::{Query, Reason, Scope};

pub const NAME: &str = "rating";

pub fn signals(sources: Sources) -> Result<Vec<Box<dyn Signal>>> {
    Ok(sources.rating.map(|factors| Box::new(Rating(Arc::clone(factors))) as _).into_iter().collect())
}

#[derive(Debug)]
struct Rating(Arc<Factorization>);

impl Signal for Rating {
    fn name(&self) -> &'static str {
        NAME
    }

    fn fixed_weights(&self) -> [f32; 2] {
        [1.0, 1.0]
    }

    fn prepare(&self, queries: &[Query], _: Option<Scope>, cancel: &Cancel) -> Result<Prepared> {
        Ok(Prepared { users: Some(self.0.users_of(queries, cancel)?), hits: Vec::new() })
    }

    fn features(&self, user: &User, items: &[u32], scores: &mut [f32], dislikes: &mut [f32]) {
        let (Some(users), scale) = (&user.prepared.users, self.0.config.scale) else { return };
        self.0.products(users.vectors.padded(user.at), items, scores);
        // Without biases the product carries the mean too.
        let centre = if self.0.config.biased { 0.0 } else { scale.min.midpoint(scale.max) };
        scores
            .iter_mut()
            .for_each(|score| *score = ((*score + users.biases[user.at] - centre) / scale.spread).clamp(-5.0, 5.0));
        dislikes.iter_mut().zip(scores).for_each(|(dislike, score)| *dislike = score.min(0.0));
    }

    fn explain(&self, _: &Query, _: u32) -> Option<Reason> {
        None
    }
}
