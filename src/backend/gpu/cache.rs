//! The handles that stay on the device between calls, for as long as their host data is alive.
//!
//! The device owns them, not the model, so closing the device frees them and a forked process never touches them.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::backend::resident::CacheKey;
use crate::base::error::Result;

type CacheEntry = (CacheKey, Arc<dyn Any + Send + Sync>);

/// Holds at most one handle of each type under each key.
#[derive(Default)]
pub struct HandleCache(Mutex<Vec<CacheEntry>>);

impl HandleCache {
    fn lock(&self) -> MutexGuard<'_, Vec<CacheEntry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the handle of type `T` under `key` if it `is_usable`. Otherwise creates one, and keeps it if there is a key.
    pub fn get_or_create<T: Any + Send + Sync>(
        &self,
        key: Option<&CacheKey>,
        is_usable: impl Fn(&T) -> bool,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let Some(key) = key else { return create().map(Arc::new) };
        let is_match = |(other_key, handle): &mut CacheEntry| other_key == key && handle.is::<T>();
        let cached = self.lock().extract_if(.., is_match).next().and_then(|(_, handle)| handle.downcast().ok());
        let handle = match cached.filter(|handle| is_usable(handle)) {
            Some(handle) => handle,
            None => Arc::new(create()?),
        };
        self.lock().push((key.clone(), Arc::clone(&handle) as Arc<_>));
        Ok(handle)
    }

    /// Frees the handles whose host data has been dropped.
    pub fn release_unowned(&self) {
        self.lock().retain(|(key, _)| key.is_alive());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::resident::CacheOwner;

    #[test]
    fn a_handle_is_kept_until_its_owner_is_dropped() {
        let cache = HandleCache::default();
        let owner = CacheOwner::default();
        let get = |value: u32, is_usable: bool| {
            cache.get_or_create(Some(owner.get_key()), |_: &u32| is_usable, || Ok(value)).unwrap()
        };
        assert_eq!([*get(1, true), *get(2, true), *get(3, false)], [1, 1, 3]);
        let handle = Arc::downgrade(&get(4, true));
        cache.release_unowned();
        assert!(handle.upgrade().is_some());
        drop(owner);
        cache.release_unowned();
        assert!(handle.upgrade().is_none());
    }
}
