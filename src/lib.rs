//! Matrix factorization for recommenders, on any GPU or on the CPU.
//!
//! ```
//! use gpumf::{Model, Options, Ratings, Request, Runtime};
//!
//! let ratings = Ratings::from_rows([
//!     ("u1", "Alien", 5.0),
//!     ("u1", "Heat", 2.0),
//!     ("u2", "Alien", 4.0),
//!     ("u2", "Solaris", 5.0),
//! ])?;
//! let runtime = Runtime::default();
//! let model = Model::fit(ratings, &Options::default(), &runtime)?;
//!
//! let lists = model.recommend(&["u1"], &Request::default(), &runtime)?;
//! assert_eq!(lists[0].entries[0].id, "Solaris");
//!
//! let predictions = model.predict(&Ratings::from_pairs([("u2", "Heat")])?, &runtime)?;
//! assert!((2.0..=5.0).contains(&predictions[0].value));
//! # Ok::<(), gpumf::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read files | [`Ratings::read`], [`Examples::read`], [`ReadOptions`] |
//! | Train | [`Model::fit`], [`FeatureModel::fit`], [`Options`] |
//! | Add tables of users and items | [`Ratings::read_tables`], [`Ratings::with_tables`] |
//! | Validate, checkpoint or tune | [`Training`] |
//! | Choose a device, follow progress, stop | [`Runtime`] |
//! | Work on plain arrays, or on your own GPU device | [`Ratings::from_csr`], [`Model::from_factors`], [`solve_rows`], [`Runtime::on_wgpu`] |
//! | Train by ALS on several machines | [`cluster`] |
//! | Check or time a device | [`diagnose`] |
//!
//! The library never prints. Its default features are `cli`, the command line, and `arrow`, for Parquet and record batches.

#![warn(missing_docs)]

mod backend;
mod base;
mod data;
mod io;
mod matrix;
mod models;
mod rank;
mod train;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod diagnose;
#[cfg(feature = "python")]
mod python;
#[cfg(test)]
mod testing;

/// The version of wgpu whose devices [`Runtime::on_wgpu`] takes.
pub use wgpu;

pub use backend::solve::{LeastSquares, Vectors, gram, solve_rows};
pub use base::choices::{Kind, Order, Rank, Solver, Task};
pub use base::error::{Error, Result};
pub use base::ids::{IdType, Ids};
pub use base::numbers::Decimal;
pub use base::options::Options;
pub use base::runtime::{Cancel, Device, Epoch, Event, Measure, Runtime};
pub use base::setting::{Message, Setting};
pub use data::{Csr, DateOrder, EventWeight, Examples, Ratings, Shape, Split, Tables};
pub use io::{Data, Format, Input, ReadOptions};
pub use matrix::factors::Side;
pub use models::cluster;
pub use models::{
    AnyModel, FeatureModel, Info, Judging, Known, List, Model, Prediction, Request, Scored, Training, Tuned,
};
pub use rank::filter::Filter;
pub use rank::metrics::{Evaluation, ListQuality, Metrics};
pub use train::Checkpoints;
pub use train::search::{Search, Trial};

/// The plain files around a model: lists of ids, their names, and output that is written whole or not at all.
pub mod files {
    pub use crate::io::model_file::ModelFile;
    pub use crate::io::{OutputFile, push_csv_cell, read_ids, read_names, split_files};
}
