//! Dense and sparse matrices, laid out for the kernels.

mod dense;
pub(crate) mod factors;
pub(crate) mod memory;
mod sparse;

pub(crate) use dense::{CHUNK, Chunk, Dense};
pub(crate) use sparse::{Cell, Entry, Sparse, contains, sort_and_sum};
