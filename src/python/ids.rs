//! Ids between Python and the library, which has them as text.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};

use crate::{IdType, Ids, Side};

/// An id as text, so that `7`, `7.0` and `"7"` are the same user.
pub fn id_text(id: &Bound<PyAny>) -> PyResult<String> {
    Ok(if let Ok(number) = id.cast::<PyFloat>() {
        number.value().to_string()
    } else {
        id.str()?.to_cow()?.into_owned()
    })
}

pub fn texts(ids: &[Bound<PyAny>]) -> PyResult<Vec<String>> {
    ids.iter().map(id_text).collect()
}

/// These ids in this order, or else the indices below `count`.
pub fn given_ids(ids: Option<Vec<Bound<PyAny>>>, count: usize) -> PyResult<Ids> {
    let Some(given) = ids else { return Ok(Ids::numbered(count)) };
    let mut ids: Ids = texts(&given)?.into_iter().collect();
    if given.iter().all(|id| id.hasattr("__index__").unwrap_or(false)) {
        ids.id_type = IdType::Integer;
    }
    Ok(ids)
}

/// An id in the type that its column had, unless that would change it.
pub fn typed<'py>(py: Python<'py>, ids: &Ids, id: &str) -> PyResult<Bound<'py, PyAny>> {
    let is_whole = || id.parse::<i128>().is_ok_and(|number| itoa::Buffer::new().format(number) == id);
    match (ids.id_type(), id.parse::<i64>(), id.parse::<f64>()) {
        (IdType::Integer, Ok(number), _) if is_whole() => number.into_bound_py_any(py),
        (IdType::Integer, ..) if is_whole() => py.get_type::<PyInt>().call1((id,)),
        (IdType::Float, _, Ok(number)) if number.to_string() == id => number.into_bound_py_any(py),
        _ => id.into_bound_py_any(py),
    }
}

pub fn side(items: bool) -> Side {
    if items { Side::Items } else { Side::Users }
}
