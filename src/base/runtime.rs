//! Where a call runs, how it reports progress and how it is stopped.

use std::any::Any;
use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::setting::{Message, Setting, message};

/// Which device computes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// A hardware GPU when the job repays its start-up, else the CPU. A failing GPU hands over to the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The best adapter, a software one included.
    Gpu,
    /// The best adapter whose name contains this text, in any case; or with `gpu:1`, the second hardware adapter.
    Named(String),
}

impl FromStr for Device {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        Ok(match name.to_lowercase().as_str() {
            "auto" => Self::Auto,
            "cpu" => Self::Cpu,
            "gpu" => Self::Gpu,
            _ => Self::Named(name.to_owned()),
        })
    }
}

/// What a loss measures. Lower is better for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measure {
    /// Root mean squared error.
    Rmse,
    /// Mean logistic loss.
    Logloss,
    /// The objective of a ranking model, per entry. Its validation loss is 1 - NDCG@10.
    Loss,
}

impl Measure {
    /// The name in reports: `rmse`, `logloss` or `loss`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rmse => "rmse",
            Self::Logloss => "logloss",
            Self::Loss => "loss",
        }
    }
}

/// The record of one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// Counted from 1.
    pub epoch: usize,
    /// Time spent on the updates alone. A model file leaves it out, so that equal runs give equal files.
    #[serde(skip)]
    pub seconds: f64,
    /// The training loss, summed while the epoch ran.
    pub train: f64,
    /// The validation loss after the epoch, if there is validation data.
    pub valid: Option<f64>,
}

/// Something that a running call has to tell.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A line for the user: how a file was read, what was left out, which settings were found.
    Notice(&'a str),
    /// The device that does the work from here on.
    Device(&'a str),
    /// A later stage of training has begun, after the epochs.
    Stage {
        /// What it does.
        name: &'a str,
        /// Counted from 1.
        number: usize,
        /// How many there are.
        total: usize,
    },
    /// An epoch has ended.
    Epoch {
        /// Its losses.
        record: Epoch,
        /// What the losses measure.
        measure: Measure,
        /// How many epochs are planned.
        total: usize,
    },
}

/// Stops a running call from another thread or a signal handler.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Asks the call to stop. It returns [`Error::Interrupted`].
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

type Listener = dyn Fn(Event) + Send + Sync;

/// The device, threads and observers of a call. The default is silent and picks the device itself.
///
/// A runtime and its clones keep their threads, GPU and compiled kernels between calls, so make one and reuse it.
#[derive(Clone, Default)]
pub struct Runtime {
    pub(crate) device: Device,
    pub(crate) gpu_memory: Option<u64>,
    pub(crate) cancel: Cancel,
    /// The devices that earlier calls opened. Only the backend knows what they are.
    pub(crate) kept: Arc<OnceLock<Box<dyn Any + Send + Sync>>>,
    spelling: Option<fn(Setting) -> String>,
    threads: usize,
    listener: Option<Arc<Listener>>,
    pool: Arc<OnceLock<rayon::ThreadPool>>,
}

impl Runtime {
    /// Computes on `device`.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Uses this many CPU threads; 0 means all cores.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, pool: Arc::default(), ..self }
    }

    /// Keeps at most this many bytes on the GPU, and streams the data that does not fit.
    pub fn gpu_memory(self, bytes: u64) -> Self {
        Self { gpu_memory: Some(bytes), ..self }
    }

    /// Calls `listener` with each notice and epoch.
    pub fn on_event(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Spells the options in notices this way, and not as [`Setting::keyword`] does.
    pub fn spell_with(self, spelling: fn(Setting) -> String) -> Self {
        Self { spelling: Some(spelling), ..self }
    }

    /// Stops calls once `cancel` is triggered.
    pub fn cancel_with(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    pub(crate) fn emit(&self, event: Event) {
        if let Some(listener) = &self.listener {
            listener(event);
        }
    }

    pub(crate) fn notice(&self, message: impl Into<Message>) {
        self.emit(Event::Notice(&message.into().spell(self.spelling.unwrap_or(Setting::keyword))));
    }

    /// The same runtime with nobody listening, for inner runs.
    pub(crate) fn silent(&self) -> Self {
        Self { listener: None, ..self.clone() }
    }

    /// Runs `work` on this runtime's threads. They are its own, because a global pool does not survive `fork`.
    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if let Some(pool) = self.pool.get() {
            return pool.install(work);
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.min(1024)).build();
        let pool =
            pool.map_err(|error| Error::Usage(message!("cannot start the threads ({error}); lower {Threads}").into()))?;
        self.pool.get_or_init(|| pool).install(work)
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("device", &self.device).field("threads", &self.threads).finish_non_exhaustive()
    }
}
