//! A scratch folder to run commands in, and data to run them on.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use gpumf::{Device, Model, Options, Ratings, Runtime, Shape, Split};
use process_control::Output;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub use crate::subprocess::{RunWithTimeout, wait_with_timeout};

/// `cpu`, and `gpu` if there is an adapter.
pub static DEVICES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    if !gpumf::diagnose::adapters().is_empty() {
        return vec!["cpu", "gpu"];
    }
    assert!(std::env::var_os("GPUMF_REQUIRE_GPU").is_none(), "there is no GPU adapter");
    _ = writeln!(
        std::io::stderr(),
        "SKIPPED the GPU half of every test: there is no adapter; scripts/test installs one"
    );
    vec!["cpu"]
});

pub fn has_gpu() -> bool {
    DEVICES.len() > 1
}

pub fn on(device: &str) -> Runtime {
    Runtime::default().device(device.parse::<Device>().unwrap())
}

pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The folder that an environment variable names, for data that is not part of the project.
pub fn outside(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).map(PathBuf::from);
    if folder.is_none() {
        _ = writeln!(std::io::stderr(), "SKIPPED a test on public data: {variable} is not set");
    }
    folder
}

pub fn options(json: Value) -> Options {
    serde_json::from_value(json).unwrap()
}

/// Generated training and test ratings.
pub fn generated(users: usize, items: usize, ratings: usize) -> (Ratings, Ratings) {
    let all = Ratings::generate(Shape { users, items, ratings }, 0, &on("cpu")).unwrap();
    all.split(Split::Random { fraction: 0.1, seed: 0 }, &on("cpu")).unwrap()
}

pub fn rows(ratings: &Ratings) -> Vec<(&str, &str, f32)> {
    (0..ratings.len()).map(|row| ratings.row(row)).collect()
}

pub fn predictions(model: &Model, pairs: &Ratings) -> Vec<f32> {
    model.predict(pairs, &on("cpu")).unwrap().iter().map(|prediction| prediction.value).collect()
}

pub fn rmse(model: &Model, test: &Ratings) -> f64 {
    model.evaluate(test, None, &on("cpu")).unwrap().metrics.rmse.unwrap()
}

pub fn largest_gap(a: &[f32], b: &[f32]) -> f32 {
    assert!(a.len() == b.len() && a.iter().chain(b).all(|x| x.is_finite()));
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max)
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With generated ratings in `train.csv` and `test.csv`.
    pub fn with_ratings() -> Self {
        let folder = Self::new();
        folder.run("bench --shape 300,120,9000 --write all.csv");
        folder.run("split all.csv --train train.csv --test test.csv");
        folder
    }

    /// With the files of `tests/cases`.
    pub fn with_cases() -> Self {
        let folder = Self::new();
        for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").read_dir().unwrap().flatten() {
            folder.copy(&entry.path(), entry.file_name().to_str().unwrap());
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// Copies a file in, so that commands can name it with no quoting.
    pub fn copy(&self, from: &Path, name: &str) {
        std::fs::copy(from, self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpumf"));
        command.args(arguments.split_whitespace()).current_dir(self.path("")).env("GPUMF_CACHE", self.path("cache"));
        command.stdin(Stdio::null());
        command
    }

    /// Standard output and standard error of a command that must succeed.
    pub fn outputs(&self, arguments: &str) -> (String, String) {
        succeeded(self.command(arguments).run_with_timeout())
    }

    pub fn run(&self, arguments: &str) -> String {
        self.outputs(arguments).0
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    /// The cells of a command's CSV, without the header. They must need no quotes.
    pub fn table(&self, arguments: &str) -> Vec<Vec<String>> {
        self.run(arguments).lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
    }

    /// The command must fail with one message that has all of `words`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        failed(self.command(arguments).run_with_timeout(), words);
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> (String, String) {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{stderr}");
    (stdout, stderr)
}

#[track_caller]
pub fn failed(output: Output, words: &[&str]) {
    let stderr = String::from_utf8(output.stderr).unwrap();
    let errors: Vec<&str> = stderr.lines().filter(|line| line.starts_with("error: ")).collect();
    assert!(matches!(output.status.code(), Some(1 | 2)) && errors.len() == 1, "{:?}: {stderr}", output.status);
    assert!(words.iter().all(|word| errors[0].contains(word)), "{words:?} are not all in: {}", errors[0]);
}
