//! A training run, for whichever family the data and the options call for.

use super::any::AnyModel;
use super::fm;
use super::fm::fit::Job;
use super::fm::model::FeatureModel;
use super::recommender::Model;
use super::recommender::fit::{self as recommender, Run};
use crate::base::choices::Kind;
use crate::base::error::{Result, fail};
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::data::{Examples, Ratings};
use crate::io::Data;
use crate::train::Checkpoints;
use crate::train::search::{Search, Trial};

/// A training run with more to it than options. [`Model::fit`] and [`FeatureModel::fit`] cover the plain case.
#[derive(Clone, Debug, Default)]
pub struct Training {
    /// What to train.
    pub options: Options,
    /// Held-out data: training stops when it no longer improves, and keeps the best epoch.
    pub valid: Option<Data>,
    /// Where an unfinished run is kept.
    pub checkpoints: Option<Checkpoints>,
}

/// The outcome of [`Training::tune`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Tuned {
    /// Trained on all of the training data, with the best settings.
    pub model: AnyModel,
    /// In the order they ran. The first has the default settings.
    pub trials: Vec<Trial>,
    /// The held-out loss of the best.
    pub loss: f64,
}

impl Options {
    /// Checks that each value is in range, and that every option given applies to the model and the solver.
    pub fn validate(&self) -> Result<()> {
        match self.model.filter(|kind| kind.has_features()) {
            Some(kind) => fm::config::Config::check(kind, self),
            None => recommender::check(self),
        }
    }
}

impl Training {
    /// Trains the model that suits `data`: a recommender for ratings, a feature model for examples.
    pub fn run(&self, data: Data, runtime: &Runtime) -> Result<AnyModel> {
        runtime.install(|| match data {
            Data::Ratings(ratings) => self.on_ratings(ratings, runtime)?.fit(None).map(AnyModel::Factors),
            Data::Examples(examples) => {
                fm::tune::fit(&self.on_examples(&examples, runtime)?, self.checkpoints.as_ref(), runtime)
                    .map(AnyModel::Features)
            }
        })
    }

    /// As [`Self::run`], starting from the vectors that `model` has for the same ids.
    pub fn run_from(&self, model: &Model, data: Data, runtime: &Runtime) -> Result<AnyModel> {
        let Data::Ratings(ratings) = data else {
            fail!(Usage, "{From} applies to ratings and clicks, and this data has features")
        };
        let options = Options { factors: self.options.factors.or(model.options().factors), ..self.options.clone() };
        runtime.install(|| {
            Run::new(ratings, &options, self.valid_ratings()?, self.checkpoints.as_ref(), runtime)?
                .fit(Some(model))
                .map(AnyModel::Factors)
        })
    }

    /// Searches the options that are unset, then trains with the best.
    pub fn tune(&self, data: Data, search: Search, runtime: &Runtime) -> Result<Tuned> {
        search.parts(self.valid.is_some())?;
        runtime.install(|| match data {
            Data::Ratings(ratings) => {
                let (model, trials, loss) = self.on_ratings(ratings, runtime)?.tune(search)?;
                Ok(Tuned { model: AnyModel::Factors(model), trials, loss })
            }
            Data::Examples(examples) => {
                let (model, trials) =
                    fm::tune::tune(self.on_examples(&examples, runtime)?, search, self.checkpoints.as_ref(), runtime)?;
                Ok(Tuned {
                    model: AnyModel::Features(model),
                    loss: trials.best().1,
                    trials: trials.report(&self.options),
                })
            }
        })
    }

    fn valid_ratings(&self) -> Result<Option<&Ratings>> {
        match &self.valid {
            Some(Data::Examples(_)) => {
                fail!(Data, "the training data has ratings, and the validation data has features")
            }
            Some(Data::Ratings(valid)) => Ok(Some(valid)),
            None => Ok(None),
        }
    }

    fn on_ratings<'a>(&'a self, ratings: Ratings, runtime: &'a Runtime) -> Result<Run<'a>> {
        Run::new(ratings, &self.options, self.valid_ratings()?, self.checkpoints.as_ref(), runtime)
    }

    fn on_examples(&self, examples: &Examples, runtime: &Runtime) -> Result<Job> {
        let kind = self.options.model.unwrap_or(Kind::Fm);
        if !kind.has_features() {
            fail!(Usage, "{Model} {kind} needs users, items and ratings, and this data has features; use fm");
        }
        let options = Options { model: Some(kind), ..self.options.clone() };
        options.validate()?;
        let valid = match &self.valid {
            Some(Data::Ratings(_)) => {
                fail!(Data, "the training data has features, and the validation data has ratings")
            }
            Some(Data::Examples(valid)) => Some(valid),
            None if options.patience.is_some() && options.epochs.is_some() => {
                fail!(Usage, "{Patience} with {Epochs} needs validation data; add {Valid}")
            }
            None => None,
        };
        Job::new(examples, valid, &options, runtime)
    }
}

impl From<&Options> for Training {
    fn from(options: &Options) -> Self {
        Self { options: options.clone(), ..Self::default() }
    }
}

impl Model {
    /// Trains on `ratings`, as clicks if the options say `implicit` or the rows look like clicks.
    pub fn fit(ratings: Ratings, options: &Options, runtime: &Runtime) -> Result<Self> {
        runtime.install(|| Run::new(ratings, options, None, None, runtime)?.fit(None))
    }
}

impl FeatureModel {
    /// Trains on labelled `examples`.
    pub fn fit(examples: &Examples, options: &Options, runtime: &Runtime) -> Result<Self> {
        runtime.install(|| fm::tune::fit(&Training::from(options).on_examples(examples, runtime)?, None, runtime))
    }
}
