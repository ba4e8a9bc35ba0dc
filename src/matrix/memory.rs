//! Large buffers. Touching fresh memory costs a fault per page, which can take longer than the work done on it.

use bytemuck::Pod;
use rayon::prelude::*;

const HUGE_PAGE: usize = 2 << 20;

/// An empty vector with room for `capacity` items, in huge pages where the system grants them.
pub(crate) fn with_room<T>(capacity: usize) -> Vec<T> {
    let mut items = Vec::new();
    make_room(&mut items, capacity);
    items
}

/// As [`Vec::reserve_exact`], in huge pages where the system grants them.
pub(crate) fn make_room<T>(items: &mut Vec<T>, more: usize) {
    items.reserve_exact(more);
    #[cfg(target_os = "linux")]
    if items.capacity() * size_of::<T>() >= 2 * HUGE_PAGE {
        let bytes = items.capacity() * size_of::<T>();
        let start = items.as_mut_ptr().cast::<std::ffi::c_void>();
        let offset = start.addr() % rustix::param::page_size();
        // SAFETY: this advice changes no contents and no mapping, only the size of the pages behind them.
        _ = unsafe {
            rustix::mm::madvise(start.wrapping_byte_sub(offset), offset + bytes, rustix::mm::Advice::LinuxHugepage)
        };
    }
}

pub(crate) fn zeroed<T: Pod + Send>(len: usize) -> Vec<T> {
    let mut items = with_room(len);
    if len * size_of::<T>() < 2 * HUGE_PAGE {
        items.resize(len, T::zeroed());
    } else {
        items.par_extend(rayon::iter::repeat_n(T::zeroed(), len));
    }
    items
}

pub(crate) fn copied<T: Copy>(source: &[T]) -> Vec<T> {
    let mut items = with_room(source.len());
    items.extend_from_slice(source);
    items
}
