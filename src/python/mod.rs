//! `gpumf._native`: converts arguments, results and errors. `python/gpumf` puts the public classes on top.

mod arrays;
mod call;
mod cluster;
mod ids;
mod input;
mod lists;
mod model;

use std::ffi::OsString;
use std::io;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::{Error, Setting};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.message().spell(Setting::keyword);
        match error {
            Error::Io { cause, .. } => io::Error::new(cause.kind(), message).into(),
            Error::Data(_) | Error::Usage(_) | Error::Model(_) => PyValueError::new_err(message),
            Error::TooLarge(_) => PyMemoryError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(message),
            _ => PyRuntimeError::new_err(message),
        }
    }
}

fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> PyResult<T> {
    let value: serde_json::Value =
        serde_json::from_str(text).map_err(|_| PyValueError::new_err("options must be finite"))?;
    T::deserialize(value).map_err(|error| PyValueError::new_err(format!("bad option: {error}")))
}

fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::main(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        arrays::gram, arrays::solve_rows, call::Context, call::close_devices, cluster::Driver, cluster::Worker,
        input::Source, lists::Filter, lists::Table, main, model::Model,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
