//! A model of users and items, and what can be asked of it.

mod evaluate;
mod export;
mod file;
pub mod fit;
mod lists;
mod model;
mod ranking;
mod update;

pub use evaluate::Judging;
pub use lists::{List, Request, Scored};
pub(super) use model::Lineage;
pub use model::{Known, Model, Prediction};
