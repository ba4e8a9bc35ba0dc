//! Runs a library call without the interpreter lock, while Python still hears its events and Ctrl-C.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::{Cancel, Device, Epoch, Event, Measure, Result, Runtime};

/// The threads and GPUs that are kept between calls, by process id and thread count.
/// A forked process can neither use nor drop those of its parent.
static RUNTIMES: Mutex<BTreeMap<(u32, usize), Runtime>> = Mutex::new(BTreeMap::new());

/// Closes the GPUs that this process has opened. The package registers it with `atexit`.
#[pyfunction]
pub fn close_devices() {
    for (&(process_id, _), runtime) in RUNTIMES.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        if process_id == std::process::id() {
            runtime.close_devices();
        }
    }
}

/// Where calls run, and who hears from them.
#[pyclass(frozen, module = "gpumf._native")]
pub struct Context {
    runtime: Runtime,
    /// Has the methods `notice(text)` and `epoch(epoch, total, seconds, measure, train, valid)`.
    listener: Option<Py<PyAny>>,
}

/// An event, on its way to a listener.
pub enum Message {
    Notice(String),
    Epoch(Epoch, usize, Measure),
}

impl From<Event<'_>> for Message {
    fn from(event: Event) -> Self {
        match event {
            Event::Notice(text) => Self::Notice(text.into()),
            Event::Device(name) => Self::Notice(format!("device: {name}")),
            Event::Stage { name, number, total } => Self::Notice(format!("lists, stage {number}/{total}: {name}")),
            Event::Epoch { record, total, measure } => Self::Epoch(record, total, measure),
        }
    }
}

impl Message {
    pub fn tell(self, listener: &Bound<PyAny>) -> PyResult<()> {
        let told = match self {
            Self::Notice(text) => listener.call_method1("notice", (text,)),
            Self::Epoch(Epoch { epoch, seconds, train, valid }, total, measure) => {
                listener.call_method1("epoch", (epoch, total, seconds, measure.name(), train, valid))
            }
        };
        told.map(drop)
    }
}

#[pymethods]
impl Context {
    #[new]
    fn new(device: &str, threads: Option<usize>, gpu_memory: Option<u64>, listener: Option<Py<PyAny>>) -> Self {
        let (threads, mut pools) = (threads.unwrap_or(0), RUNTIMES.lock().unwrap_or_else(PoisonError::into_inner));
        let pool = pools.entry((std::process::id(), threads)).or_insert_with(|| Runtime::default().threads(threads));
        let Ok(device) = device.parse::<Device>();
        Self { runtime: gpu_memory.into_iter().fold(pool.clone().device(device), Runtime::gpu_memory), listener }
    }
}

impl Context {
    /// An exception from a signal or the listener cancels `work`, and is raised once that has stopped.
    pub fn run<T: Send>(&self, py: Python, work: impl FnOnce(&Runtime) -> Result<T> + Send) -> PyResult<T> {
        let (cancel, (sender, messages)) = (Cancel::default(), mpsc::sync_channel(0));
        let listens = self.listener.is_some();
        let runtime = self.runtime.clone().cancel_with(cancel.clone()).on_event(move |event| {
            if listens {
                _ = sender.send(Message::from(event));
            }
        });
        py.detach(move || {
            std::thread::scope(|scope| {
                let worker = scope.spawn(move || work(&runtime));
                let heard = self.listen(messages).inspect_err(|_| cancel.cancel());
                let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                heard.and(result.map_err(PyErr::from))
            })
        })
    }

    /// As [`Self::run`], for so many queries. A few are answered sooner than a thread could be started to watch them.
    pub fn ask<T: Send>(
        &self,
        py: Python,
        queries: usize,
        work: impl FnOnce(&Runtime) -> Result<T> + Send,
    ) -> PyResult<T> {
        if queries > 16 { self.run(py, work) } else { Ok(py.detach(|| work(&self.runtime))?) }
    }

    /// Returns when the call has ended, and so has dropped its sender.
    fn listen(&self, messages: mpsc::Receiver<Message>) -> PyResult<()> {
        loop {
            let message = match messages.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                message => message.ok(),
            };
            Python::attach(|py| {
                if let Some((listener, message)) = self.listener.as_ref().zip(message) {
                    message.tell(listener.bind(py))?;
                }
                py.check_signals()
            })?;
        }
    }
}
