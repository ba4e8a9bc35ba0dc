//! Items that have features and no rows. Most signals have nothing to say of them, so this one scores them alone,
//! from the signals of their features and with weights of its own. Its second weight sets them among the others.

use crate::base::error::Result;
use crate::models::blend::signal::{Signal, Sources, User, Weights};
use crate::rank::scorer::{Query, Reason};

pub const NAME: &str = "new";

pub fn signals(Sources { data, new_items, .. }: Sources) -> Result<Vec<Box<dyn Signal>>> {
    let signal = |_| {
        let mut is_new = vec![false; data.popularity.len()];
        data.newcomers.items.iter().for_each(|&item| is_new[item as usize] = true);
        Box::new(Newcomers { is_new, weights: new_items.clone() }) as _
    };
    Ok(data.catalogues.items.iter().map(signal).collect())
}

#[derive(Debug)]
struct Newcomers {
    is_new: Vec<bool>,
    weights: Weights,
}

impl Signal for Newcomers {
    fn name(&self) -> &'static str {
        NAME
    }

    fn is_of_features(&self) -> bool {
        true
    }

    fn fixed_weights(&self) -> [f32; 2] {
        [1.0, -2.0]
    }

    fn features(&self, _: &User, _: &[u32], _: &mut [f32], _: &mut [f32]) {}

    fn takes_over(&self, item: u32) -> Option<&Weights> {
        self.is_new[item as usize].then_some(&self.weights)
    }

    fn explain(&self, _: &Query, _: u32) -> Option<Reason> {
        None
    }
}
