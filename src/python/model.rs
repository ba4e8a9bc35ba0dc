//! A trained model of either kind. Options and reports cross as JSON, so their names are spelled once.

use std::path::PathBuf;
use std::time::Duration;

use numpy::{IntoPyArray, PyArray1, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Matrix, vectors};
use super::call::Context;
use super::ids::{given_ids, id_text, side, texts, typed};
use super::input::Source;
use super::lists::{Lists, Table, Wanted, conditions, lists};
use super::{from_json, to_json};
use crate::{AnyModel, Ids, Input, Judging, Kind, Options, Ratings, ReadOptions, Request, Search, Training};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, module = "gpumf._native")]
pub struct Model(pub AnyModel);

/// Of the users and of the items.
type Tables<'py> = [Option<Bound<'py, Source>>; 2];

fn table_inputs(tables: &Tables) -> [Option<Input>; 2] {
    tables.each_ref().map(|table| table.as_ref()?.get().inputs().pop())
}

/// The data of a training run, and how far it goes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Job<'py> {
    data: Bound<'py, Source>,
    valid: Option<Bound<'py, Source>>,
    tables: Tables<'py>,
    start: Option<Bound<'py, Model>>,
    /// `(folds, budget)` makes it a search.
    search: Option<(Option<usize>, Option<f64>)>,
}

impl Model {
    pub fn factors(&self) -> PyResult<&crate::Model> {
        match &self.0 {
            AnyModel::Factors(model) => Ok(model),
            AnyModel::Features(_) => Err(PyValueError::new_err("a feature model has no users or items")),
        }
    }

    fn side_ids(&self, items: bool) -> PyResult<&Ids> {
        self.factors().map(|model| if items { model.items() } else { model.users() })
    }
}

fn these_or_all<'a>(these: &'a Option<Vec<String>>, all: &'a Ids) -> Vec<&'a str> {
    these.as_ref().map_or_else(|| all.iter().collect(), |these| these.iter().map(String::as_str).collect())
}

#[pymethods]
impl Model {
    /// From the bytes of a model file.
    #[new]
    fn new(py: Python, bytes: &[u8]) -> PyResult<Self> {
        Ok(Self(py.detach(|| AnyModel::from_bytes(bytes, &Default::default()))?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let mut bytes = Vec::new();
        py.detach(|| self.0.write(&mut bytes))?;
        Ok((PyBytes::new(py, &bytes),))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf, context: &Context) -> PyResult<Self> {
        context.run(py, |runtime| AnyModel::load(path, runtime)).map(Self)
    }

    #[staticmethod]
    fn from_factors(
        py: Python,
        factors: (Matrix, Matrix),
        users: Option<Vec<Bound<PyAny>>>,
        items: Option<Vec<Bound<PyAny>>>,
        context: &Context,
    ) -> PyResult<Self> {
        let (users, items) = (given_ids(users, factors.0.shape()[0])?, given_ids(items, factors.1.shape()[0])?);
        let (user_factors, item_factors) = (vectors(&factors.0)?, vectors(&factors.1)?);
        let model =
            context.run(py, |runtime| crate::Model::from_factors(user_factors, item_factors, users, items, runtime))?;
        Ok(Self(AnyModel::Factors(model)))
    }

    #[staticmethod]
    fn fit(py: Python, job: Job, options: &str, read: &str, context: &Context) -> PyResult<Self> {
        let (data, valid, search) = (job.data.get(), job.valid.as_ref().map(Bound::get), job.search);
        let start = job.start.as_ref().map(|model| model.get().factors()).transpose()?;
        let (options, read): (Options, ReadOptions) = (from_json(options)?, from_json(read)?);
        let budget = search.and_then(|search| search.1).map(Duration::try_from_secs_f64).transpose();
        let budget = budget
            .map_err(|_| PyValueError::new_err("`budget` must be a number of seconds"))?
            .unwrap_or(Search::default().budget);
        let features = options.model.is_some_and(Kind::has_features) || options.task.is_some();
        let [users, items] = table_inputs(&job.tables);
        let for_rows = read.beside_tables(users.is_some() || items.is_some());
        let model = context.run(py, |runtime| {
            let data = data.training_data(features, &for_rows, runtime)?;
            let valid = valid.map(|valid| data.read_alike(valid.inputs(), &for_rows, runtime)).transpose()?;
            let data = data.with_tables(users, items, &read, runtime)?;
            let training = Training { options, valid, checkpoints: None };
            match (search, start) {
                (None, Some(start)) => training.run_from(start, data, runtime),
                (Some((folds, _)), _) => Ok(training.tune(data, Search { folds, budget }, runtime)?.model),
                (None, None) => training.run(data, runtime),
            }
        });
        model.map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    fn export(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        let model = self.factors()?;
        Ok(py.detach(|| model.export(folder))?)
    }

    fn info(&self) -> PyResult<String> {
        to_json(&self.0.info())
    }

    fn measure(&self) -> &'static str {
        self.0.measure().name()
    }

    fn history(&self) -> Vec<(usize, f64, f64, Option<f64>)> {
        self.0.history().iter().map(|record| (record.epoch, record.seconds, record.train, record.valid)).collect()
    }

    fn classes(&self) -> Option<[String; 2]> {
        if let AnyModel::Features(model) = &self.0 { model.classes().cloned() } else { None }
    }

    fn with_classes(&self, classes: [Bound<PyAny>; 2]) -> PyResult<Self> {
        let AnyModel::Features(model) = &self.0 else {
            return Err(PyValueError::new_err("a factorization has no classes"));
        };
        Ok(Self(AnyModel::Features(model.clone().with_classes([id_text(&classes[0])?, id_text(&classes[1])?]))))
    }

    fn ids<'py>(&self, py: Python<'py>, items: bool) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let ids = self.side_ids(items)?;
        ids.iter().map(|id| typed(py, ids, id)).collect()
    }

    fn mean(&self) -> PyResult<f32> {
        Ok(self.factors()?.mean())
    }

    fn vectors<'py>(&self, py: Python<'py>, items: bool) -> PyResult<Array<'py, f32>> {
        Ok(self.factors()?.vectors(side(items)).into_pyarray(py))
    }

    fn biases<'py>(&self, py: Python<'py>, items: bool) -> PyResult<Array<'py, f32>> {
        Ok(self.factors()?.biases(side(items)).to_vec().into_pyarray(py))
    }

    /// The predictions, and for a factorization each row's position in `both, user, item, none`.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        data: &Source,
        read: &str,
        context: &Context,
    ) -> PyResult<(Array<'py, f32>, Array<'py, u8>)> {
        let read = from_json(read)?;
        let (values, known): (Vec<f32>, Vec<u8>) = context.run(py, |runtime| match &self.0 {
            AnyModel::Features(model) => {
                Ok((model.predict(&data.examples(model, false, &read, runtime)?, runtime)?, Vec::new()))
            }
            AnyModel::Factors(model) => {
                let predictions = model.predict(&model.read_pairs(data.inputs(), &read, runtime)?, runtime)?;
                Ok(predictions.into_iter().map(|prediction| (prediction.value, prediction.known as u8)).unzip())
            }
        })?;
        Ok((values.into_pyarray(py), known.into_pyarray(py)))
    }

    fn evaluate(
        &self,
        py: Python,
        data: &Source,
        against: Option<&Source>,
        wanted: Wanted,
        read: &str,
        context: &Context,
    ) -> PyResult<String> {
        let (n, read) = (wanted.n, from_json(read)?);
        let Request { include_seen, rank, .. } = wanted.request()?;
        to_json(&context.run(py, |runtime| match &self.0 {
            AnyModel::Features(model) => model.evaluate(&data.examples(model, true, &read, runtime)?, runtime),
            AnyModel::Factors(model) => {
                let against = against
                    .and_then(|lists| lists.inputs().pop())
                    .map(|lists| Ratings::read_lists(lists, &read, runtime));
                let judging = Judging { n, include_seen, rank, against: against.transpose()? };
                model.evaluate_with(&model.read(data.inputs(), &read, runtime)?, &judging, runtime)
            }
        })?)
    }

    fn update(
        &self,
        py: Python,
        data: Option<&Source>,
        tables: Tables,
        read: &str,
        force: bool,
        context: &Context,
    ) -> PyResult<Self> {
        let (model, read, [users, items]) = (self.factors()?, from_json::<ReadOptions>(read)?, table_inputs(&tables));
        let update = if force { crate::Model::force_update } else { crate::Model::update };
        let for_rows = read.beside_tables(users.is_some() || items.is_some());
        let updated = context.run(py, |runtime| {
            let rows = data.map(|data| data.ratings(|inputs| model.read(inputs, &for_rows, runtime))).transpose()?;
            update(
                model,
                rows.unwrap_or_default().with_tables(model.read_tables(users, items, &read, runtime)?),
                runtime,
            )
        })?;
        Ok(Self(AnyModel::Factors(updated)))
    }

    /// The items that meet these conditions, of all or of those `among`.
    fn matching(
        &self,
        py: Python,
        given: Vec<(String, Bound<PyAny>)>,
        among: Option<Vec<Bound<PyAny>>>,
        context: &Context,
    ) -> PyResult<Vec<String>> {
        let (model, given) = (self.factors()?, conditions(given)?);
        let among: Option<Ids> = among.as_deref().map(texts).transpose()?.map(Ids::from_iter);
        let mut ids = context.run(py, |runtime| model.matching(side(true), &given, runtime))?;
        ids.retain(|id| among.as_ref().is_none_or(|among| among.index(id).is_some()));
        Ok(ids)
    }

    /// The ids in the column of a table that matches the model's.
    fn ids_in(&self, py: Python, items: bool, table: &Source, context: &Context) -> PyResult<Vec<String>> {
        let model = self.factors()?;
        context.run(py, |runtime| {
            let read = |input| model.read_ids(side(items), input, &Default::default(), runtime);
            Ok(table.inputs().into_iter().map(read).collect::<crate::Result<Vec<_>>>()?.concat())
        })
    }

    fn has(&self, items: bool, id: &Bound<PyAny>) -> PyResult<bool> {
        Ok(self.side_ids(items)?.index(&id_text(id)?).is_some())
    }

    /// For these users, or for everyone.
    fn recommend<'py>(
        &self,
        py: Python<'py>,
        users: Option<Vec<Bound<PyAny>>>,
        wanted: Wanted,
        context: &Context,
    ) -> PyResult<Lists<'py>> {
        let (model, request, users) = (self.factors()?, wanted.request()?, users.as_deref().map(texts).transpose()?);
        let users = these_or_all(&users, model.users());
        lists(
            py,
            &context.ask(py, users.len(), |runtime| model.recommend(&users, &request, runtime))?,
            model.users(),
            model.items(),
        )
    }

    fn recommend_table(
        &self,
        py: Python,
        users: Option<Vec<Bound<PyAny>>>,
        wanted: Wanted,
        context: &Context,
    ) -> PyResult<Table> {
        let (model, request, users) = (self.factors()?, wanted.request()?, users.as_deref().map(texts).transpose()?);
        context.run(py, |runtime| Table::of_lists(model, &these_or_all(&users, model.users()), &request, runtime))
    }

    fn recommend_session<'py>(
        &self,
        py: Python<'py>,
        items: Vec<Bound<PyAny>>,
        wanted: Wanted,
        context: &Context,
    ) -> PyResult<Lists<'py>> {
        let (model, request, items) = (self.factors()?, wanted.request()?, texts(&items)?);
        let items: Vec<&str> = items.iter().map(String::as_str).collect();
        lists(
            py,
            &[context.ask(py, 1, |runtime| model.recommend_session(&items, &request, runtime))?],
            model.users(),
            model.items(),
        )
    }

    fn recommend_for<'py>(
        &self,
        py: Python<'py>,
        history: &Source,
        read: &str,
        wanted: Wanted,
        context: &Context,
    ) -> PyResult<Lists<'py>> {
        let (model, request, read) = (self.factors()?, wanted.request()?, from_json(read)?);
        let history = context.run(py, |runtime| model.read(history.inputs(), &read, runtime))?;
        lists(
            py,
            &context.run(py, |runtime| model.recommend_for(&history, &request, runtime))?,
            history.users(),
            model.items(),
        )
    }

    fn order<'py>(
        &self,
        py: Python<'py>,
        candidates: &Source,
        read: &str,
        wanted: Wanted,
        context: &Context,
    ) -> PyResult<Lists<'py>> {
        let (model, request, read) = (self.factors()?, wanted.request()?, from_json(read)?);
        let pairs = context.run(py, |runtime| model.read_pairs(candidates.inputs(), &read, runtime))?;
        lists(
            py,
            &context.ask(py, pairs.users().len(), |runtime| model.order(&pairs, &request, runtime))?,
            pairs.users(),
            model.items(),
        )
    }

    fn similar<'py>(
        &self,
        py: Python<'py>,
        items: bool,
        queries: Vec<Bound<PyAny>>,
        wanted: Wanted,
        context: &Context,
    ) -> PyResult<Lists<'py>> {
        let (model, request, queries, ids) =
            (self.factors()?, wanted.request()?, texts(&queries)?, self.side_ids(items)?);
        let queries: Vec<&str> = queries.iter().map(String::as_str).collect();
        lists(
            py,
            &context.ask(py, queries.len(), |runtime| model.similar(side(items), &queries, &request, runtime))?,
            ids,
            ids,
        )
    }
}
