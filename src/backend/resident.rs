//! Host data of which a device may keep a copy between calls.

use std::any::Any;
use std::sync::{Arc, Weak};

/// Identifies data that does not change while its owner is alive. A device drops its copy once the owner is gone.
#[derive(Clone, Debug)]
pub(crate) struct CacheKey(Weak<dyn Any + Send + Sync>);

impl CacheKey {
    /// Returns the key of the data that `owner` holds, or stands for.
    pub fn new<T: Any + Send + Sync>(owner: &Arc<T>) -> Self {
        Self(Arc::downgrade(owner) as Weak<_>)
    }

    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl PartialEq for CacheKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// Stands for data that its holder never changes, and that is not in an `Arc` of its own.
#[derive(Debug)]
pub(crate) struct CacheOwner {
    key: CacheKey,
    _token: Arc<()>,
}

impl CacheOwner {
    pub fn get_key(&self) -> &CacheKey {
        &self.key
    }

    /// Pairs this owner's key with its `data`.
    pub fn wrap<'a, T>(&'a self, data: &'a T) -> Resident<'a, T> {
        Resident { data, key: Some(&self.key) }
    }
}

impl Default for CacheOwner {
    fn default() -> Self {
        let token = Arc::new(());
        Self { key: CacheKey::new(&token), _token: token }
    }
}

/// Host `data`, and the `key` under which a device may keep it. Without a key the copy lasts for one call.
pub(crate) struct Resident<'a, T> {
    pub data: &'a T,
    pub key: Option<&'a CacheKey>,
}

impl<'a, T> From<&'a T> for Resident<'a, T> {
    fn from(data: &'a T) -> Self {
        Self { data, key: None }
    }
}

impl<T> Clone for Resident<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Resident<'_, T> {}
