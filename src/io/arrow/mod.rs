//! Arrow and Parquet, which the feature `arrow` brings in.

mod read;
mod write;

pub use read::{BATCH_ROWS, Batch, Batches};
pub use write::{Builder, ParquetFile};
