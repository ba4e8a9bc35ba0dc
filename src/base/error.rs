//! The one error type of the library.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::setting::{Message, message};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message names the file, line, column or option at fault.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system or the decompressor reported.
        cause: io::Error,
    },
    /// The data is malformed, ambiguous or unfit for the request.
    Data(Message),
    /// An option is out of range or does not apply.
    Usage(Message),
    /// A model file is damaged or too new.
    Model(Message),
    /// The loss or the weights grew without bound.
    Diverged {
        /// The epoch, counted from 1.
        epoch: usize,
        /// Which option to change.
        advice: Message,
    },
    /// The job is past a stated limit or the memory available.
    TooLarge(Message),
    /// The GPU is missing, failed or was lost.
    Gpu(Message),
    /// The GPU ran out of memory.
    GpuMemory,
    /// The run was stopped through its [`Cancel`](crate::Cancel) handle.
    Interrupted,
}

impl Error {
    /// What went wrong. An interface can [`spell`](Message::spell) the options in it as its users write them.
    pub fn message(&self) -> Message {
        match self {
            Self::Io { path, cause } => format!("{}: {cause}", path.display()).into(),
            Self::Data(message) | Self::Usage(message) | Self::Model(message) | Self::TooLarge(message) => {
                message.clone()
            }
            Self::Diverged { epoch, advice } => format!("training diverged in epoch {epoch}; {}", advice.text()).into(),
            Self::Gpu(message) => format!("GPU: {}", message.text()).into(),
            Self::GpuMemory => message!("GPU: out of memory; lower {GpuMemory} or use {Device} cpu").into(),
            Self::Interrupted => "interrupted".into(),
        }
    }

    /// For `map_err`: attaches `path` to an I/O error.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn is_gpu_fault(&self) -> bool {
        matches!(self, Self::Gpu(_) | Self::GpuMemory)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}

impl std::error::Error for Error {}

/// Returns early with a formatted error of the given kind: `fail!(Data, "line {line}: ...")`.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::base::error::Error::$kind($crate::base::setting::message!($($message)+).into()))
    };
}
pub(crate) use fail;

/// Users' text as it appears in a message: quoted, escaped and cut short.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// A count with its noun: "1 row", "12,500 rows".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let mut digits = count.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}
