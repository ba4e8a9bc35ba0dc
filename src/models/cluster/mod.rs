//! ALS on several machines. Each [`Worker`] owns some users and some items, by a hash of the id, with all their rows.
//! The [`Driver`] sends them commands in steps, and between two steps each worker passes a message to every other.
//!
//! Whatever carries the bytes and starts the processes implements [`Workers`]. The Python package does so with Ray.

mod driver;
mod half;
mod loading;
mod message;
mod worker;

pub use driver::Driver;
pub use loading::Workers;
pub use worker::{Answer, Worker};

pub use crate::io::Share;
