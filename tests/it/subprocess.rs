//! Subprocesses with a timeout, so that a deadlock fails one test and does not block the suite.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use process_control::{ChildExt, Control, Output};

const TIMEOUT: Duration = Duration::from_secs(300);

/// Waits for `child` and collects its piped output. Kills it and panics after `TIMEOUT`.
pub fn wait_with_timeout(child: Child) -> Output {
    let output = child.controlled_with_output().time_limit(TIMEOUT).terminate_for_timeout().wait().unwrap();
    output.unwrap_or_else(|| panic!("the subprocess did not exit within {TIMEOUT:?}"))
}

pub trait RunWithTimeout {
    /// `Command::output` with the timeout of `wait_with_timeout`.
    fn run_with_timeout(&mut self) -> Output;
}

impl RunWithTimeout for Command {
    fn run_with_timeout(&mut self) -> Output {
        wait_with_timeout(self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }
}
