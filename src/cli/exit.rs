//! Process termination from a signal handler thread or from the allocator.

/// Terminates the process with `status`, without running exit handlers or thread-local destructors.
///
/// Those may allocate, or unload a GPU driver that another thread is still executing.
pub fn exit_immediately(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions and is async-signal-safe.
    unsafe { libc::_exit(status.into()) }
}
