//! Turns a failed allocation into a refusal. The large ones are checked beforehand; this catches the rest.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{Cursor, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use super::exit::exit_immediately;

/// The system's allocator, except that running out ends the process with a message and status 1.
pub struct Refusing;

#[inline]
fn checked(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() { exit_out_of_memory(bytes) } else { block }
}

/// Reports that an allocation of `byte_count` bytes failed, and terminates the process. It does not allocate.
#[cold]
fn exit_out_of_memory(byte_count: usize) -> ! {
    const STANDARD_ERROR: libc::c_int = 2;
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    // Only the first failing thread reports. The others block until it has terminated the process.
    while IS_EXITING.swap(true, Ordering::Relaxed) {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    let mebibytes = byte_count.div_ceil(1 << 20);
    let mut message = Cursor::new([0u8; 128]);
    _ = writeln!(message, "error: the job needs at least {mebibytes} MiB more memory than is available");
    // `std::io::stderr` takes a lock, which a thread blocked above may hold.
    // SAFETY: the cursor's position is within its buffer.
    unsafe { libc::write(STANDARD_ERROR, message.get_ref().as_ptr().cast(), message.position() as _) };
    exit_immediately(1)
}

// SAFETY: every call goes to the system's allocator unchanged, and `exit_out_of_memory` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}
