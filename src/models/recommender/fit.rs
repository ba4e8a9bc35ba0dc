//! From ratings to a model: what the rows are, which family trains on them, and where its run starts.

use std::borrow::Cow;
use std::sync::Arc;

use super::model::{Lineage, Model};
use crate::backend::device::Session;
use crate::backend::work::Work;
use crate::base::choices::{Order, Rank, Solver};
use crate::base::error::{Error, Result, counted, fail};
use crate::base::ids::UNKNOWN;
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::data::{Indexed, Interactions, Mapping, Origin, Placed, Ratings, Timeline, Times, scale_of};
use crate::matrix::factors::{Scale, Side, Sides, Weights};
use crate::matrix::{Cell, Sparse};
use crate::models::blend;
use crate::models::knn::config::Config as KnnConfig;
use crate::models::knn::model::Neighbourhoods;
use crate::models::mf::config::Config;
use crate::models::mf::model::Factorization;
use crate::models::mf::training_set::TrainingSet;
use crate::models::mf::{fit, tune};
use crate::train::Checkpoints;
use crate::train::epochs::{Log, Progress};
use crate::train::search::{Search, Trial, Tunable};

pub fn check(options: &Options) -> Result<()> {
    if let Some(kind) = options.model.filter(|kind| kind.has_features()) {
        fail!(Usage, "{Model} {kind} needs features: a libsvm or libffm file, or a table with {Target}");
    }
    if options.implicit && options.explicit {
        fail!(Usage, "use {Implicit} or {Explicit}, not both");
    }
    if KnnConfig::side_of(options).is_some() { KnnConfig::check(options) } else { Config::check(options) }
}

/// The `given` options, saying whether the rows are clicks.
pub fn with_kind_of_rows(given: &Options, ratings: &Ratings, runtime: &Runtime) -> Options {
    let Some(why) = ratings.look_like_clicks().filter(|_| !given.implicit && !given.explicit) else {
        return given.clone();
    };
    let as_clicks = Options { implicit: true, ..given.clone() };
    // An option that only ratings have says what the values are.
    if ratings.has_values() && check(&as_clicks).is_err() {
        return Options { explicit: true, ..given.clone() };
    }
    let unless = if ratings.has_values() { message!("; {Explicit} takes them as ratings") } else { String::new() };
    runtime.notice(format!("{why}, so the rows are taken as clicks{unless}"));
    as_clicks
}

/// The rows in time, if the lists are to go by it.
fn timeline_of(ratings: &Ratings, given: &Options, runtime: &Runtime) -> Result<Option<Timeline>> {
    if given.rank == Some(Rank::Factors) || KnnConfig::side_of(given).is_some() {
        return Ok(None);
    }
    let timeline = ratings.timeline(given.implicit);
    if given.rank == Some(Rank::Next) && timeline.is_none() {
        ratings.times.require(&message!("{Rank} next"))?;
        fail!(Data, "the times are too much alike for {Rank} next");
    }
    if let Times::Unreadable(why) = &ratings.times {
        runtime.notice(format!("the lists leave time aside: {why}"));
    }
    Ok(timeline)
}

/// Rows that are ready to train on.
pub struct Run<'a> {
    pub(super) given: Options,
    pub(super) data: Arc<Interactions>,
    pub(super) lineage: Lineage,
    /// The same cells in the order to visit them, unless that is random.
    sequence: Option<Vec<Cell>>,
    valid: Option<Vec<Cell>>,
    extremes: Vec<Placed>,
    checkpoints: Option<&'a Checkpoints>,
    runtime: &'a Runtime,
}

impl<'a> Run<'a> {
    pub fn new(
        ratings: Ratings,
        given: &Options,
        valid: Option<&Ratings>,
        checkpoints: Option<&'a Checkpoints>,
        runtime: &'a Runtime,
    ) -> Result<Self> {
        let given = with_kind_of_rows(given, &ratings, runtime);
        check(&given)?;
        match valid {
            None if given.patience.is_some() => fail!(Usage, "{Patience} needs validation data; add {Valid}"),
            Some(valid) if !valid.has_values() && !given.implicit => {
                fail!(Data, "the validation data has no ratings; name them with {Columns}")
            }
            _ => {}
        }
        let Origin { schema, extremes, access, is_numbered, .. } = ratings.origin.clone();
        let files = if given.implicit { ratings.fingerprints() } else { Vec::new() };
        let lineage = Lineage {
            schema,
            access,
            is_numbered,
            fingerprints: files.into_iter().map(|file| file.1).collect(),
            added: 0,
        };
        let tables = ratings.tables.clone();
        if KnnConfig::side_of(&given).is_some() && (tables.0.users.is_some() || tables.0.items.is_some()) {
            fail!(Usage, "{Items} and {Users} do not apply to a neighbourhood model, which has no vectors to infer");
        }
        let ratings = ratings.fit_for(given.implicit, runtime)?;
        let valid = valid.map(|valid| valid.cells_in(&ratings.ids));
        let timeline = timeline_of(&ratings, &given, runtime)?;
        let Indexed { ids, matrix, sequence } =
            ratings.index(given.implicit, given.order.unwrap_or(Order::Shuffle), runtime)?;
        runtime.cancel.check()?;
        Ok(Self {
            given,
            data: Arc::new(Interactions::new(ids, matrix, timeline).with_tables(
                &tables,
                &Sides::default(),
                runtime,
            )?),
            lineage,
            sequence,
            valid,
            extremes,
            checkpoints,
            runtime,
        })
    }

    /// For training a model again on all of its rows.
    pub(super) fn again(given: Options, data: Arc<Interactions>, lineage: Lineage, runtime: &'a Runtime) -> Self {
        Self { given, data, lineage, sequence: None, valid: None, extremes: Vec::new(), checkpoints: None, runtime }
    }

    fn matrix(&self) -> &Sparse {
        self.data.history.as_ref().expect("a run has its rows")
    }

    fn config(&self) -> Result<Config> {
        let config = Config::new(&self.given, self.matrix())?;
        config.ensure_room(self.matrix())?;
        self.report_outliers(config.scale);
        Ok(config)
    }

    fn report_outliers(&self, scale: Scale) {
        let values = self.matrix().entries().iter().map(|entry| entry.value);
        Ratings::report_outliers(&self.extremes, values, (scale.min, scale.max), self.runtime);
    }

    /// That of so many `runs` of the factors, and of the blend.
    pub(super) fn work(&self, config: &Config, runs: f64) -> Work {
        let blend = (self.given.rank != Some(Rank::Factors)).then(|| blend::fit::work(self.matrix(), config));
        config.work(self.matrix()) * runs + blend.unwrap_or_default()
    }

    /// Goes on from a checkpoint if there is one, or else from the vectors of `start`.
    pub fn fit(self, start: Option<&Model>) -> Result<Model> {
        if let Some(side) = KnnConfig::side_of(&self.given) {
            if start.is_some() || self.valid.is_some() {
                fail!(Usage, "neighbours have no epochs and no vectors; leave out {Valid} and {From}");
            }
            return self.find_neighbours(side);
        }
        let mut config = self.config()?;
        let unpack = |model: Model| {
            model
                .factorization()
                .filter(|old| old.config.scale == config.scale && self.has_rows_of(&model))
                .map(Factorization::standard_weights)
        };
        let resumed = self
            .checkpoints
            .map(|checkpoints| checkpoints.resumed(&self.given, unpack, self.runtime))
            .transpose()?
            .flatten();
        let searches = resumed.is_none() && tune::is_unsettled(&config, &self.given);
        let progress = match (resumed, start) {
            (Some((progress, options)), _) => {
                config = Config::resolve(&options, config.scale, self.matrix().len())?;
                progress
            }
            (None, Some(model)) => Progress::resume(Vec::new(), self.vectors_of(model, &config)?, None),
            (None, None) if config.facts.solver == Solver::Als => {
                Progress::resume(Vec::new(), config.initial_by_id(&self.data.ids), None)
            }
            (None, None) => Progress::new(),
        };
        let mut session = Session::open(self.runtime, self.work(&config, if searches { 5.0 } else { 1.0 }))?;
        if searches {
            config = tune::settle(self.matrix(), &config, &self.given, self.runtime, &mut session)?;
        }
        self.finish(&config, progress, &mut session)
    }

    /// Returns the trials too, and the loss of the best.
    pub fn tune(mut self, search: Search) -> Result<(Model, Vec<Trial>, f64)> {
        if KnnConfig::side_of(&self.given).is_some() {
            fail!(Usage, "there is no search for neighbourhood models; use train, with {Neighbours} if need be");
        }
        let (config, valid) = (self.config()?, self.valid.take());
        let (matrix, sequence) = (self.matrix(), self.sequence.as_deref());
        let set = |part| match part {
            Some(part) => TrainingSet::fold(&config, matrix, sequence, part),
            None => TrainingSet::new(
                &config,
                Cow::Borrowed(matrix),
                sequence.map(Cow::Borrowed),
                valid.clone().unwrap_or_default(),
            ),
        };
        let sets: Vec<TrainingSet> = search
            .parts(valid.is_some())?
            .into_iter()
            .map(|part| set(part).described_by(&self.data.catalogues))
            .collect();
        let mut session = Session::open(self.runtime, self.work(&config, 30.0 * sets.len() as f64))?;
        let trials = tune::tune(&sets, &config, &self.given, search, &mut session)?;
        drop(sets);
        let ((best, loss), report) = (trials.best(), trials.report(&self.given));
        Ok((self.finish(best, Progress::new(), &mut session)?, report, *loss))
    }

    fn find_neighbours(self, side: Side) -> Result<Model> {
        let scale = if self.given.implicit { Scale::RAW } else { scale_of(self.matrix(), true) };
        self.report_outliers(scale);
        let config = KnnConfig::resolve(side, &self.given, scale);
        let family = Arc::new(Neighbourhoods::fit(config, &self.data, &self.runtime.cancel)?);
        Ok(Model::new(self.data, family, config.report(&self.given), Log::NONE, self.lineage))
    }

    /// Trains the factors on all of the rows, and then the blend.
    pub(super) fn finish(
        mut self,
        config: &Config,
        progress: Progress<Weights>,
        session: &mut Session,
    ) -> Result<Model> {
        let (sequence, valid) = (self.sequence.take().map(Cow::Owned), self.valid.take().unwrap_or_default());
        let set =
            TrainingSet::new(config, Cow::Borrowed(self.matrix()), sequence, valid).described_by(&self.data.catalogues);
        let data = if self.given.no_history { Arc::new(self.data.without_history()) } else { Arc::clone(&self.data) };
        let rank = self.given.rank.unwrap_or(if self.data.timeline.is_some() { Rank::Next } else { Rank::Anytime });
        let options = Options { rank: Some(rank), ..config.report(&self.given) };
        let assemble =
            |family, log| Model::new(Arc::clone(&data), Arc::new(family), options.clone(), log, self.lineage.clone());
        let unfinished = |weights, log| assemble(Factorization::new(config.clone(), weights), log);
        let keeper = self.checkpoints.map(|checkpoints| checkpoints.keeper(unfinished));
        let (weights, log) = fit::fit(&set, config, progress, keeper.as_ref(), session)?;
        let model = assemble(
            Factorization::new(config.clone(), weights)
                .with_prior(&set)
                .with_newcomers(&self.data, &self.runtime.cancel)?,
            log,
        );
        drop(set);
        let Some(own) = model.shared_factorization().filter(|_| rank != Rank::Factors) else { return Ok(model) };
        let blend = blend::fit::fit(&self.data, &data, &own, rank, session);
        if let (Err(Error::Interrupted), Some(keeper)) = (&blend, keeper) {
            let (history, kept) = (model.log.history[..model.log.kept].to_vec(), model.log.kept);
            keeper.interrupted((own.standard_weights(), Log { history, kept, finished: false }), None, self.runtime)?;
        }
        Ok(Model { blend: Some(Arc::new(blend?)), ..model })
    }

    fn has_rows_of(&self, Model { data, .. }: &Model) -> bool {
        data.ids == self.data.ids
            && data.popularity == self.data.popularity
            && data.history.as_ref().is_none_or(|rows| rows == self.matrix())
    }

    /// First weights, with those of `model` for the ids that it has.
    fn vectors_of(&self, model: &Model, config: &Config) -> Result<Weights> {
        let Some(old) = model.factorization().filter(|old| old.config.factors == config.factors) else {
            fail!(
                Usage,
                "{From} needs a model with vectors of {}; leave out {Factors} to take its own",
                counted(config.factors, "factor")
            );
        };
        if old.config.is_for_clicks() != config.is_for_clicks() {
            fail!(Usage, "{From} cannot start a model of ratings from one of clicks, or the reverse");
        }
        let (Mapping(places), mut weights) =
            (Mapping::translate(&self.data.ids, &model.data.ids), config.initial(&Sides::counts(self.matrix())));
        let mut found = Sides::new(|_| 0);
        for side in Side::BOTH {
            let (rows, known): (Vec<u32>, Vec<u32>) =
                (0..).zip(&places[side]).filter(|(_, place)| **place != UNKNOWN).unzip();
            let mut vectors = old.weights[side].select(&known);
            vectors.rescale(1.0 / config.scale.spread);
            vectors.biases.iter_mut().filter(|_| !config.biased).for_each(|bias| *bias = 0.0);
            weights[side].place(&rows, &vectors);
            found[side] = rows.len();
        }
        self.runtime.notice(format!(
            "starting from the vectors of {} and {}",
            counted(found.users, "user"),
            counted(found.items, "item")
        ));
        Ok(weights)
    }
}
