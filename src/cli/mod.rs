//! The command line. It is part of the library so that the Python wheel can provide it too.

mod allocator;
mod chart;
mod console;
mod demo;
mod devices;
mod exit;
mod inspect;
pub(crate) mod list_table;
mod lists;
mod predict;
mod split;
mod table;
mod train;

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{Error, Setting};
pub use allocator::Refusing;
use console::{Compute, Console};

#[derive(Parser)]
#[command(name = "gpumf", bin_name = "gpumf", version, about, max_term_width = 110, allow_negative_numbers = true)]
#[command(
    after_help = "Start with:\n  gpumf train ratings.csv -o model.gpumf\n  gpumf recommend model.gpumf --user 42"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    compute: Compute,
}

#[derive(Subcommand)]
enum Command {
    /// Train on built-in data, and show the loss curve and some recommendations
    Demo(demo::Demo),
    /// List the GPUs; --check runs every kernel against the CPU
    Devices(devices::Devices),
    /// Train a model on ratings, clicks or features
    Train(train::Train),
    /// Predict a rating, score or label for each row
    Predict(predict::Predict),
    /// Measure a model on test data, beside a baseline
    Evaluate(inspect::Evaluate),
    /// List the best items for users
    Recommend(lists::Recommend),
    /// List the nearest items or users
    Similar(lists::Similar),
    /// Add users, items and ratings to a model without starting over
    Update(train::Update),
    /// Split a table into training and test files
    Split(split::SplitFiles),
    /// Search for the best settings, then train with them
    Tune(train::Tune),
    /// Describe a model
    Info(inspect::Info),
    /// Write a model's vectors and ids as .npy and text
    Export(inspect::Export),
    /// Measure throughput on generated or given data
    Bench(devices::Bench),
    /// Print a shell completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Lists first the flags that most people need, and leaves the others to `--help`.
fn with_common_flags_first(flag: clap::Arg) -> clap::Arg {
    const COMMON: [&str; 6] = ["columns", "implicit", "target", "rank", "solver", "factors"];
    match flag.get_help_heading() {
        Some(_) if COMMON.contains(&flag.get_id().as_str()) => flag.help_heading(None).display_order(100),
        Some(_) => flag.hide_short_help(true),
        None => flag,
    }
}

/// Runs a command, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = Cli::command()
        .mut_subcommands(|command| command.allow_negative_numbers(true).mut_args(with_common_flags_first));
    let parsed =
        command.try_get_matches_from(arguments).and_then(|matches| clap::FromArgMatches::from_arg_matches(&matches));
    let Cli { command, compute } = match parsed {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let console = Console::new(compute);
    let Err(error) = run(command, &console) else { return 0 };
    let cause = match error.downcast_ref() {
        Some(Error::Io { cause, .. }) => Some(cause),
        _ => error.downcast_ref::<io::Error>(),
    };
    if cause.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    console.error(
        &error.downcast_ref::<Error>().map_or_else(|| error.to_string(), |error| error.message().spell(Setting::flag)),
    );
    match error.downcast_ref() {
        Some(Error::Interrupted) => console::INTERRUPTED,
        Some(Error::Usage(_)) => 2,
        _ => 1,
    }
}

fn run(command: Command, console: &Console) -> Result<()> {
    match command {
        Command::Demo(command) => command.run(console),
        Command::Devices(command) => command.run(console),
        Command::Train(command) => command.run(console),
        Command::Predict(command) => command.run(console),
        Command::Evaluate(command) => command.run(console),
        Command::Recommend(command) => command.run(console),
        Command::Similar(command) => command.run(console),
        Command::Update(command) => command.run(console),
        Command::Split(command) => command.run(console),
        Command::Tune(command) => command.run(console),
        Command::Info(command) => command.run(console),
        Command::Export(command) => command.run(console),
        Command::Bench(command) => command.run(console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "gpumf", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

/// Prints one JSON object, and nothing else, to standard output.
fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}
