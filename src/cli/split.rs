//! `split`.

use std::path::PathBuf;

use anyhow::Result;

use super::console::Console;
use crate::files::OutputFile;
use crate::io::split_files;
use crate::{Error, ReadOptions, Split};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    /// A random share of the pairs
    Random,
    /// The newest share of the rows
    Time,
    /// Each user's last pairs
    Last,
}

#[derive(clap::Args)]
pub struct SplitFiles {
    /// Ratings, clicks or features
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Where to write the training rows; the extension chooses the format
    #[arg(long, value_name = "FILE")]
    train: PathBuf,
    /// Where to write the test rows
    #[arg(long, value_name = "FILE")]
    test: PathBuf,
    /// Which rows are held out
    #[arg(long, default_value = "random")]
    by: By,
    /// The share that is held out, by random or time (default: 0.1)
    #[arg(long, value_name = "X")]
    fraction: Option<f64>,
    /// How many are held out per user, by last (default: 1)
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Seed of a random split (default: 0)
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    read: ReadOptions,
}

impl SplitFiles {
    pub fn run(self, console: &Console) -> Result<()> {
        let fraction = self.fraction.unwrap_or(0.1);
        let split = match (self.by, self.fraction, self.count) {
            (By::Random, _, None) => Split::Random { fraction, seed: self.seed.unwrap_or(0) },
            (By::Time, _, None) => Split::Time { fraction },
            (By::Last, None, count) => Split::Last { count: count.unwrap_or(1) },
            _ => Err(Error::Usage("--count goes with --by last, and --fraction with --by random or --by time".into()))?,
        };
        OutputFile::check(&self.train, &self.data)?;
        OutputFile::check(&self.test, self.data.iter().chain([&self.train]))?;
        let [train, test] = split_files(&self.data, &self.read, split, [&self.train, &self.test], &console.runtime)?;
        console.note(&format!("wrote {train} rows to {} and {test} to {}", self.train.display(), self.test.display()));
        Ok(())
    }
}
