//! What is derived from a model on first use.

use std::sync::{Arc, OnceLock};

/// A value that the first request makes. Clones share it.
#[derive(Debug)]
pub struct Lazy<T>(Arc<OnceLock<T>>);

impl<T> Lazy<T> {
    /// `make` runs outside any lock, since a thread that waits for its helpers may pick up another request.
    pub fn get(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| {
            let made = make();
            self.0.get_or_init(|| made)
        })
    }

    pub fn try_get<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.peek().map_or_else(|| make().map(|made| self.get(|| made)), Ok)
    }

    /// The value, if it has been made.
    pub fn peek(&self) -> Option<&T> {
        self.0.get()
    }
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Lazy<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
