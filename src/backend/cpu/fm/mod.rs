//! Feature models. A thread takes a slice of a batch from its features' weights to their summed gradients, so
//! no row's vectors leave its core. Then the features are shared out, and each steps along the sum over its slices.

mod engine;
mod head;
mod pairs;
mod slice;
mod step;

pub use engine::{Trainer, scores};
