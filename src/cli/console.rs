//! Standard error and signals: notices, the progress bar, and Ctrl-C.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::exit::exit_immediately;
use crate::{Cancel, Device, Epoch, Event, Measure, Runtime, Setting};

/// The exit status after Ctrl-C.
pub const INTERRUPTED: u8 = 130;
/// How often a log file gets a line about the epochs.
const LOG_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub struct Compute {
    /// auto, cpu, gpu, or part of a name from `gpumf devices`
    #[arg(long, global = true, default_value = "auto", display_order = 900)]
    device: Device,
    /// CPU threads (default: all cores)
    #[arg(long, global = true, value_name = "N", display_order = 901)]
    threads: Option<usize>,
    /// The most GPU memory for the data, such as 512M or 2G; the rest streams through it
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, hide_short_help = true, display_order = 902)]
    gpu_memory: Option<u64>,
    /// Print only results and errors
    #[arg(short, long, global = true, display_order = 903)]
    quiet: bool,
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        ["", "k", "m", "g", "t"].iter().position(|&prefix| unit.to_lowercase().trim_end_matches(['i', 'b']) == prefix);
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes
        .filter(|&bytes| bytes >= 16_384.0)
        .map(|bytes| bytes as u64)
        .ok_or("give a size of 16K or more, such as 512M or 2G")
}

pub struct Console {
    pub runtime: Runtime,
    pub device: Device,
    state: Arc<Mutex<State>>,
}

struct State {
    quiet: bool,
    bar: Option<ProgressBar>,
    device: String,
    logged: Instant,
    /// Whether there is training to save before exiting.
    trains: bool,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    pub fn new(Compute { device, threads, gpu_memory, quiet }: Compute) -> Self {
        let state = State { quiet, bar: None, device: String::new(), logged: Instant::now(), trains: false };
        let (state, cancel) = (Arc::new(Mutex::new(state)), Cancel::default());
        let listener = Arc::clone(&state);
        let runtime = Runtime::default()
            .device(device.clone())
            .threads(threads.unwrap_or(0))
            .spell_with(Setting::flag)
            .cancel_with(cancel.clone());
        let runtime = gpu_memory
            .into_iter()
            .fold(runtime, Runtime::gpu_memory)
            .on_event(move |event| lock(&listener).hear(event));

        let watcher = Arc::clone(&state);
        // Without a handler, Ctrl-C still ends the process; it only leaves no checkpoint.
        on_interrupt(move || {
            cancel.cancel();
            // A read from a pipe, for one, cannot be cancelled.
            std::thread::sleep(Duration::from_millis(700));
            if !std::mem::take(&mut lock(&watcher).trains) {
                exit_immediately(INTERRUPTED);
            }
        });
        Self { runtime, device, state }
    }

    pub fn note(&self, message: &str) {
        lock(&self.state).note(message);
    }

    pub fn error(&self, message: &str) {
        let mut state = lock(&self.state);
        state.quiet = false;
        state.note(&format!("error: {message}"));
    }

    /// The device that did the last work.
    pub fn device_name(&self) -> String {
        lock(&self.state).device.clone()
    }
}

impl State {
    fn hear(&mut self, event: Event) {
        match event {
            Event::Notice(message) => self.note(message),
            Event::Device(name) if name == self.device => {}
            Event::Device(name) => {
                self.device = name.to_owned();
                self.note(&format!("device: {name}"));
            }
            Event::Stage { name, number, total } => self.stage(name, number, total),
            Event::Epoch { record, measure, total } => self.epoch(record, measure, total),
        }
    }

    fn note(&mut self, message: &str) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
        if !self.quiet {
            _ = writeln!(io::stderr(), "{}", printable(message));
        }
    }

    fn stage(&mut self, name: &str, number: usize, total: usize) {
        self.trains = true;
        self.bar.take().inspect(|bar| bar.finish_and_clear());
        let message = format!("lists, stage {number}/{total}: {name}");
        if io::stderr().is_terminal() && !self.quiet {
            self.bar
                .insert(ProgressBar::new_spinner().with_message(message))
                .enable_steady_tick(Duration::from_millis(150));
        } else {
            self.note(&message);
        }
    }

    fn epoch(&mut self, record: Epoch, measure: Measure, total: usize) {
        self.trains = true;
        if io::stderr().is_terminal() && !self.quiet {
            let style = ProgressStyle::with_template("epoch {pos}/{len} {bar:30} {eta} left  {msg}");
            let new =
                || ProgressBar::new(total as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            let bar = self.bar.get_or_insert_with(new);
            bar.set_message(losses(record, measure));
            bar.set_position(record.epoch as u64);
        } else if self.logged.elapsed() > LOG_EVERY {
            self.logged = Instant::now();
            self.note(&format!("epoch {}/{total}: {}", record.epoch, losses(record, measure)));
        }
    }
}

/// Handles Ctrl-C, SIGTERM and a hang-up, unless `nohup` has asked to ignore that.
fn on_interrupt(handler: impl FnMut() + Send + 'static) {
    // SAFETY: ignoring a signal involves no code of ours.
    #[cfg(unix)]
    let ignore_hang_ups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    #[cfg(unix)]
    let was_ignored = ignore_hang_ups() == libc::SIG_IGN;
    _ = ctrlc::set_handler(handler);
    #[cfg(unix)]
    if was_ignored {
        ignore_hang_ups();
    }
}

/// As in "train rmse 0.8012, valid rmse 0.9234".
pub fn losses(record: Epoch, measure: Measure) -> String {
    let valid = record.valid.map(|loss| match measure {
        Measure::Loss => format!(", valid ndcg@10 {:.4}", 1.0 - loss),
        _ => format!(", valid {} {}", measure.name(), figure(loss)),
    });
    format!("train {} {}{}", measure.name(), figure(record.train), valid.unwrap_or_default())
}

/// A number with about four digits that matter.
pub fn figure(number: f64) -> String {
    if number == 0.0 || (0.01..1e5).contains(&number.abs()) { format!("{number:.4}") } else { format!("{number:.3e}") }
}

/// Spells out the characters that a terminal would act on, so that users' text stays text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}
