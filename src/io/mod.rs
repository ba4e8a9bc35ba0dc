//! Files: readers for every input format, the model container, and writes that lose nothing.

pub(crate) mod archive;
#[cfg_attr(not(feature = "arrow"), path = "no_arrow.rs")]
pub(crate) mod arrow;
pub(crate) mod catalogue_file;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod cells;
mod clock;
mod columns;
mod copy;
mod dense;
mod dialect;
mod examples;
mod folder;
mod json;
mod libsvm;
mod market;
pub(crate) mod model_file;
mod options;
mod output;
mod ratings;
mod records;
mod rows;
mod shares;
mod side_table;
mod source;
mod table;
mod tables;
mod text;
mod triples;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod writer;

pub use cells::push_csv_cell;
pub(crate) use columns::Key;
pub use copy::split_files;
#[cfg(feature = "cli")]
pub use copy::write_ratings;
pub use examples::Data;
pub use options::{Format, ReadOptions};
pub use output::OutputFile;
pub(crate) use ratings::{check_reading, read_ratings};
pub use shares::Share;
pub(crate) use side_table::IdList;
pub use side_table::{read_ids, read_names};
pub use source::Input;
pub(crate) use tables::read_tables;
pub(crate) use triples::{Purpose, Tally};
