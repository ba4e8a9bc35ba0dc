//! The stated limits, and the check that a job fits in memory before it allocates.

use crate::base::error::{Result, fail};

pub(crate) const MAX_FACTORS: usize = 1024;
/// Of a perceptron: its hidden layers, and the width of one.
pub(crate) const MAX_LAYERS: usize = 8;
pub(crate) const MAX_WIDTH: usize = 4096;
/// Rows of data, and distinct ids on one side. Both are numbered in 32 bits, with room for markers.
pub(crate) const MAX_ROWS: usize = 4_000_000_000;
pub(crate) const MAX_ID_BYTES: usize = 4096;
pub(crate) const MAX_LINE_BYTES: usize = 4 << 20;
/// The largest magnitude of a rating or feature value.
pub(crate) const MAX_VALUE: f64 = 1e30;

/// Refuses a job that needs more memory than the machine, its container or the process's own limit leaves.
pub(crate) fn ensure_memory(bytes: u128, what: &str) -> Result<()> {
    const NOT_WORTH_ASKING: u128 = 16 << 20;
    if bytes <= NOT_WORTH_ASKING {
        return Ok(());
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let available = container.into_iter().chain(within_process_limits()).fold(system.available_memory(), u64::min);
    if bytes > u128::from(available) {
        fail!(TooLarge, "{what} needs {} of memory, but {} is available", size(bytes), size(available.into()));
    }
    Ok(())
}

/// What `ulimit -v` and `ulimit -d` leave.
#[cfg(target_os = "linux")]
fn within_process_limits() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};
    let left = |(resource, field): (Resource, usize)| {
        let limit = getrlimit(resource).current?;
        let pages: u64 = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(field)?.parse().ok()?;
        Some(limit.saturating_sub(pages * rustix::param::page_size() as u64))
    };
    [(Resource::As, 0), (Resource::Data, 5)].into_iter().filter_map(left).min()
}

#[cfg(not(target_os = "linux"))]
fn within_process_limits() -> Option<u64> {
    None
}

fn size(bytes: u128) -> String {
    match bytes >> 20 {
        mebibytes @ ..1024 => format!("{mebibytes} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes as f64 / 1024.0),
    }
}
