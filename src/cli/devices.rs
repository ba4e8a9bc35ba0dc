//! `devices` and `bench`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use super::console::Console;
use super::print_json;
use super::table::{Table, Value};
use crate::diagnose::{self, Benchmark, Calibration};
use crate::files::OutputFile;
use crate::io::write_ratings;
use crate::{Device, Ratings, ReadOptions, Shape};

#[derive(clap::Args)]
pub struct Devices {
    /// Run every kernel at every team width against the CPU, on the best GPU or the one that --device names
    #[arg(long)]
    check: bool,
    /// Time that GPU beside the CPU again, choose its settings, and keep the result for --device auto
    #[arg(long, conflicts_with = "check")]
    tune: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Devices {
    fn show(&self, calibration: &Calibration, console: &Console) -> Result<()> {
        if self.json {
            return print_json(calibration);
        }
        let mut table = Table::shown(&["kernels", "device", "start, s", "M entries/s", "G factors/s", "error ratio"])?;
        for measured in &calibration.families {
            let family = format!("{:?}", measured.family).to_lowercase();
            for (device, speed, start) in [("cpu", measured.cpu, 0.0), ("gpu", measured.gpu, calibration.start)] {
                let rate = |seconds: f64, unit: f64| {
                    if seconds > 0.0 { Value::Number((1.0 / seconds / unit) as f32) } else { Value::Text("") }
                };
                let start = Value::Number((start + speed.start) as f32);
                table.row(&[
                    Value::Text(&family),
                    Value::Text(device),
                    start,
                    rate(speed.per_entry, 1e6),
                    rate(speed.per_factor, 1e9),
                    Value::Number(if device == "gpu" { measured.error_ratio as f32 } else { 1.0 }),
                ])?;
            }
        }
        table.finish()?;
        let settings = Some(calibration.settings()).filter(|settings| !settings.is_empty());
        let (settings, ratio) = (settings.unwrap_or("the usual ones".into()), calibration.error_ratio);
        console.note(&format!("settings: {settings}; Hogwild's error is {ratio:.4} times the CPU's"));
        Ok(())
    }

    pub fn run(self, console: &Console) -> Result<()> {
        if self.tune {
            return self.show(&diagnose::tune(&console.runtime)?, console);
        }
        let (cpu, adapters) = (diagnose::cpu(&console.runtime)?, diagnose::adapters());
        let checks_cpu = console.device == Device::Cpu || adapters.is_empty() && console.device == Device::Auto;
        // A check of an adapter reports this itself, when it looks for one.
        if (!self.check || checks_cpu)
            && let Some(notice) = diagnose::describe_missing_gpu()
        {
            console.note(&notice);
        }
        let checks = match (self.check, checks_cpu) {
            (false, _) => Vec::new(),
            (true, true) => diagnose::check(&console.runtime.clone().device(Device::Cpu))?,
            (true, false) => diagnose::check(&console.runtime)?,
        };
        if self.json {
            print_json(&json!({ "cpu": cpu, "adapters": adapters, "checks": checks }))?;
        } else if self.check {
            let mut table = Table::shown(&["kernel", "variant", "factors", "error", "result"])?;
            for check in &checks {
                let result = check.failure.as_deref().unwrap_or("ok");
                table.row(&[
                    Value::Text(check.kernel),
                    Value::Text(&check.variant),
                    Value::Count(check.factors),
                    Value::Number(check.error),
                    Value::Text(result),
                ])?;
            }
            table.finish()?;
        } else {
            let mut table = Table::shown(&["name", "kind", "backend", "driver"])?;
            adapters.iter().try_for_each(|adapter| {
                table.row(&[&adapter.name, adapter.kind, adapter.backend, &adapter.driver].map(Value::Text))
            })?;
            table.row(&[&cpu, "cpu", "", ""].map(Value::Text))?;
            table.finish()?;
        }
        match checks.iter().filter(|check| check.failure.is_some()).count() {
            0 if self.check && checks_cpu => {
                console.note(&format!("all {} checks of the CPU passed; no GPU kernel was run", checks.len()))
            }
            0 if self.check => console.note(&format!("all {} checks passed", checks.len())),
            0 => {}
            failed => bail!("{failed} of {} checks failed; use --device cpu", checks.len()),
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Bench {
    /// Ratings to run on (default: generated)
    data: Vec<PathBuf>,
    /// Generated data: small, medium, netflix or USERS,ITEMS,RATINGS (default: netflix on a GPU, medium on the CPU)
    #[arg(long, value_parser = parse_shape, conflicts_with = "data")]
    shape: Option<Shape>,
    /// Length of each vector
    #[arg(long, value_name = "N", default_value_t = Benchmark::default().factors)]
    factors: usize,
    /// Epochs per job
    #[arg(long, value_name = "N", default_value_t = Benchmark::default().epochs)]
    epochs: usize,
    /// Run only these jobs, such as hogwild,top-n
    #[arg(long, value_delimiter = ',', value_name = "JOBS")]
    only: Vec<String>,
    /// Seed of the generated data
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write the generated data as CSV, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with = "data")]
    write: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadOptions,
}

fn parse_shape(text: &str) -> Result<Shape, &'static str> {
    match (text, text.split(',').map(str::parse).collect::<Result<Vec<usize>, _>>().as_deref()) {
        ("small", _) => Ok(Shape::SMALL),
        ("medium", _) => Ok(Shape::MEDIUM),
        ("netflix", _) => Ok(Shape::NETFLIX),
        (_, Ok(&[users, items, ratings])) => Ok(Shape { users, items, ratings }),
        _ => Err("give small, medium, netflix, or three counts such as 70000,10700,10000000"),
    }
}

impl Bench {
    pub fn run(self, console: &Console) -> Result<()> {
        let runtime = &console.runtime;
        if let Some(path) = &self.write {
            OutputFile::check(path, &self.data)?;
            return Ok(write_ratings(
                &Ratings::generate(self.shape.unwrap_or(Shape::MEDIUM), self.seed, runtime)?,
                path,
            )?
            .finish()?);
        }
        let Self { data: files, read, shape, factors, epochs, only, seed, .. } = self;
        let report = Benchmark { files, read, shape, factors, epochs, only, seed }.run(runtime)?;
        if self.json {
            return print_json(&report);
        }
        let mut table = Table::shown(&["job", "variant", "seconds", "M/s", "of", "GB/s", "loss", "CPU loss"])?;
        let optional = |number: Option<f64>| number.map_or(Value::Text(""), |number| Value::Number(number as f32));
        for job in &report.jobs {
            let [seconds, rate, traffic, loss, cpu_loss] = [
                Some(job.seconds),
                Some(job.per_second / 1e6),
                job.bytes_per_second.map(|bytes| bytes / 1e9),
                job.loss,
                job.cpu_loss,
            ]
            .map(optional);
            table.row(&[
                Value::Text(job.job),
                Value::Text(&job.variant),
                seconds,
                rate,
                Value::Text(job.unit),
                traffic,
                loss,
                cpu_loss,
            ])?;
        }
        Ok(table.finish()?)
    }
}
