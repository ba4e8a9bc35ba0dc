//! A folder per family of models, and what chooses among them.

mod any;
mod blend;
pub mod cluster;
mod family;
mod fm;
mod knn;
pub mod mf;
mod recommender;
mod training;

pub use any::{AnyModel, Info};
pub use fm::model::FeatureModel;
pub use recommender::{Judging, Known, List, Model, Prediction, Request, Scored};
pub use training::{Training, Tuned};
