//! The signals of the blend, one kind to a file.

pub mod content;
mod links;
pub mod newcomers;
pub mod popularity;
pub mod rating;
pub mod repeats;
pub mod taste;

use super::signal::{Reach, Signal, Signals, Sources};
use crate::base::error::Result;

/// Every signal that these sources allow. Updating a model fits them again.
///
/// Only the last may take items over.
pub fn all(sources: Sources) -> Result<Signals> {
    let kinds = [
        taste::signals,
        popularity::signals,
        rating::signals,
        links::signals,
        repeats::signals,
        content::signals,
        newcomers::signals,
    ];
    Ok(kinds.iter().map(|signals| signals(sources)).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

pub fn reaching(signals: &Signals, reach: Reach) -> Vec<&dyn Signal> {
    signals.iter().map(|signal| &**signal).filter(|signal| signal.reach() <= reach).collect()
}
