//! The driver and the workers of a cluster. `python/gpumf/ray` carries their bytes.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::{Context, Message};
use super::from_json;
use super::input::Source;
use super::lists::Wanted;
use super::model::Model;
use crate::cli::list_table::ListTable;
use crate::cluster::{self, Answer, Share, Workers};
use crate::io::writer::TableWriter;
use crate::{AnyModel, Checkpoints, Error, Result, Runtime};

type Bytes<'py> = Bound<'py, PyArray1<u8>>;

#[pyclass(module = "gpumf._native")]
pub struct Worker(cluster::Worker);

#[pymethods]
impl Worker {
    /// It reads its share of `paths`, or else all of its `own`.
    #[new]
    fn new(index: usize, count: usize, paths: Vec<PathBuf>, own: Vec<Py<Source>>, read: &str) -> PyResult<Self> {
        let share = move || match &paths[..] {
            [] => Share::Own(own.iter().flat_map(|source| source.get().inputs()).collect()),
            _ => Share::Paths(paths.clone()),
        };
        Ok(Self(cluster::Worker::new(index, count, share, from_json(read)?)))
    }

    fn run<'py>(
        &mut self,
        py: Python<'py>,
        command: PyReadonlyArray1<u8>,
        inbox: Vec<PyReadonlyArray1<u8>>,
        context: &Context,
    ) -> PyResult<(Bytes<'py>, Vec<Bytes<'py>>)> {
        let (command, inbox) =
            (command.as_slice()?, inbox.iter().map(|bytes| bytes.as_slice()).collect::<Result<Vec<_>, _>>()?);
        let Answer { reply, outbox } = context.run(py, |runtime| self.0.run(command, &inbox, runtime))?;
        Ok((reply.into_pyarray(py), outbox.into_iter().map(|bytes| bytes.into_pyarray(py)).collect()))
    }

    /// Writes the lists of its users, if it has any.
    fn write_lists(&self, py: Python, path: PathBuf, wanted: Wanted, context: &Context) -> PyResult<()> {
        let (Some(model), request) = (self.0.model(), wanted.request()?) else { return Ok(()) };
        let columns = ListTable { recommends: true, ..ListTable::default() };
        context.run(py, |runtime| {
            let fields = columns.fields(model.users().id_type(), model.items().id_type());
            let mut table = TableWriter::create(Some(&path), &fields, Default::default())?;
            let users = Vec::from_iter(model.users().iter());
            model
                .recommend_in_batches(&users, &request, runtime, |lists| columns.write(&lists, |row| table.row(row)))?;
            table.finish()
        })
    }
}

/// The first exception that Python raised under the driver, which stops as if it were interrupted.
#[derive(Clone, Default)]
struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    fn keep(&self, error: PyErr) -> Error {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        Error::Interrupted
    }

    /// Runs `work` on the caller's thread, where Ctrl-C reaches a wait for the workers.
    fn run<T: Send>(
        &self,
        py: Python,
        listener: Py<PyAny>,
        work: impl FnOnce(&Runtime) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (raised, runtime) = (self.clone(), Runtime::default());
        let cancel = runtime.cancel.clone();
        let runtime = runtime.on_event(move |event| {
            if let Err(error) = Python::attach(|py| Message::from(event).tell(listener.bind(py))) {
                raised.keep(error);
                cancel.cancel();
            }
        });
        let result = py.detach(|| work(&runtime));
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().map_or_else(|| Ok(result?), Err)
    }
}

/// An object with a `count` and a method `call`, as [`Workers`] has.
struct Group {
    group: Py<PyAny>,
    count: usize,
    raised: Raised,
}

impl Workers for Group {
    fn count(&self) -> usize {
        self.count
    }

    fn call(&mut self, commands: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>> {
        let replies = Python::attach(|py| {
            let commands = Vec::from_iter(commands.into_iter().map(|bytes| bytes.into_pyarray(py)));
            let replies = self.group.bind(py).call_method1("call", (commands,))?;
            let replies: Option<Vec<PyReadonlyArray1<u8>>> = replies.extract()?;
            replies.map(|replies| replies.iter().map(|reply| Ok(reply.as_slice()?.to_vec())).collect()).transpose()
        });
        replies.map_err(|error| self.raised.keep(error))
    }
}

#[pyclass(module = "gpumf._native")]
pub struct Driver {
    driver: cluster::Driver<Group>,
    raised: Raised,
}

#[pymethods]
impl Driver {
    #[new]
    fn new(py: Python, group: Py<PyAny>, options: &str, read: &str, listener: Py<PyAny>) -> PyResult<Self> {
        let (options, read, raised) = (from_json(options)?, from_json(read)?, Raised::default());
        let group = Group { count: group.getattr(py, "count")?.extract(py)?, group, raised: raised.clone() };
        let driver = raised.run(py, listener, |runtime| cluster::Driver::new(group, &options, read, runtime))?;
        Ok(Self { driver, raised })
    }

    fn fit(&mut self, py: Python, checkpoint: Option<PathBuf>, resume: bool, listener: Py<PyAny>) -> PyResult<Model> {
        let checkpoints = checkpoint.map(|path| Checkpoints { path, every: Some(1), resume });
        let model = self.raised.run(py, listener, |runtime| self.driver.fit(checkpoints.as_ref(), runtime))?;
        Ok(Model(AnyModel::Factors(model)))
    }

    fn hand_out(&mut self, py: Python, model: &Model, were_replaced: bool, listener: Py<PyAny>) -> PyResult<()> {
        let model = model.factors()?;
        self.raised.run(py, listener, |runtime| self.driver.hand_out(model, were_replaced, runtime))
    }
}
