//! Shared by the unit tests: a plain reference for every kernel, and the tests that hold the devices to it.

mod fm;
mod heads;
mod parity;
mod reference;

use std::io::Write;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};

use crate::backend::gpu::Adapter;

pub(crate) use reference::Reference;

/// So many cases of a property test, the same ones in every run.
pub(crate) fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The best adapter. Without one a test is skipped, unless `GPUMF_REQUIRE_GPU` is set.
pub(crate) fn adapter() -> Option<Adapter> {
    let adapter = crate::backend::gpu::adapters().into_iter().next();
    if adapter.is_none() {
        assert!(std::env::var_os("GPUMF_REQUIRE_GPU").is_none(), "there is no GPU adapter");
        // Written directly, so that the test harness does not capture it.
        _ = writeln!(std::io::stderr(), "SKIPPED a GPU test: there is no adapter; scripts/test installs one");
    }
    adapter
}

/// A file of the public data sets, if `GPUMF_DATA` names their folder.
pub(crate) fn real_data(name: &str) -> Option<PathBuf> {
    std::env::var_os("GPUMF_DATA").map(|folder| PathBuf::from(folder).join(name))
}
