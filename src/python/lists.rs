//! Requests for lists, and their answers as Python objects or as an Arrow stream.

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::ids::{id_text, texts, typed};
use super::{from_json, to_json};
use crate::cli::list_table::{ListTable, Names};
use crate::io::arrow::Builder;
use crate::{Ids, List, Model, Request, Result, Runtime, Side};

/// For each query: its id, whether it is known, its ids and scores, and their reasons if those were asked for.
pub type Lists<'py> = Vec<(Bound<'py, PyAny>, bool, Vec<(Bound<'py, PyAny>, f32)>, Vec<Bound<'py, PyAny>>)>;

/// Which ids may be listed, prepared once for many requests.
#[pyclass(frozen, module = "gpumf._native")]
pub struct Filter(crate::Filter);

#[pymethods]
impl Filter {
    #[new]
    fn new(allow: Option<Vec<Bound<PyAny>>>, deny: Vec<Bound<PyAny>>) -> PyResult<Self> {
        Ok(Self(crate::Filter::new(allow.as_deref().map(texts).transpose()?, texts(&deny)?)))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Wanted<'py> {
    pub n: Option<usize>,
    allow: Option<Vec<Bound<'py, PyAny>>>,
    deny: Vec<Bound<'py, PyAny>>,
    conditions: Vec<(String, Bound<'py, PyAny>)>,
    filter: Option<Bound<'py, Filter>>,
    include_seen: bool,
    rank: Option<String>,
    explain: bool,
}

impl Wanted<'_> {
    pub fn request(self) -> PyResult<Request> {
        Ok(Request {
            n: self.n.unwrap_or(Request::default().n),
            allow: self.allow.as_deref().map(texts).transpose()?,
            deny: texts(&self.deny)?,
            conditions: conditions(self.conditions)?,
            filter: self.filter.map(|filter| filter.get().0.clone()),
            include_seen: self.include_seen,
            rank: self.rank.map(|rank| from_json(&to_json(&rank)?)).transpose()?,
            explain: self.explain,
        })
    }
}

pub fn conditions(given: Vec<(String, Bound<PyAny>)>) -> PyResult<Vec<(String, String)>> {
    given.into_iter().map(|(column, value)| Ok((column, id_text(&value)?))).collect()
}

pub fn lists<'py>(py: Python<'py>, lists: &[List], queries: &Ids, entries: &Ids) -> PyResult<Lists<'py>> {
    let list = |list: &List| {
        let scored = list.entries.iter().map(|entry| Ok((typed(py, entries, entry.id)?, entry.score)));
        let reasons = list.entries.iter().filter_map(|entry| Some(typed(py, entries, entry.because?)));
        Ok((
            typed(py, queries, list.query)?,
            list.known,
            scored.collect::<PyResult<_>>()?,
            reasons.collect::<PyResult<_>>()?,
        ))
    };
    lists.iter().map(list).collect()
}

/// The rows of `gpumf recommend`, for any library that takes an Arrow stream.
#[pyclass(frozen, module = "gpumf._native")]
pub struct Table(Vec<RecordBatch>);

impl Table {
    pub fn of_lists(model: &Model, users: &[&str], request: &Request, runtime: &Runtime) -> Result<Self> {
        let columns = ListTable { recommends: true, explains: request.explain, names: Names::of(model, Side::Items) };
        let mut builder = Builder::new(
            &columns.fields(model.users().type_of(users.iter().copied()), model.items().type_of(model.items().iter())),
        );
        let mut batches = vec![builder.finish()];
        model.recommend_in_batches(users, request, runtime, |lists| {
            columns.write(&lists, |row| {
                builder.row(row.iter().copied());
                Ok(())
            })?;
            batches.push(builder.finish());
            Ok(())
        })?;
        Ok(Self(batches))
    }
}

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer keep to its own schema.
        drop(requested_schema);
        let batches = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(batches)), c"arrow_array_stream")
    }

    /// As a pandas frame, by way of pyarrow.
    fn to_pandas<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("pyarrow")?.call_method1("table", (this,))?.call_method0("to_pandas")
    }
}
