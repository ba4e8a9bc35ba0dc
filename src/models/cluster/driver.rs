//! The driver of a cluster: it runs the epochs, keeps the last whole one, and sets up new workers after a loss.

use std::ops::Range;
use std::sync::Arc;

use safetensors::Dtype;

use super::loading::{Halt, Loaded, Workers, ask_first, call, call_all, load};
use super::message::{Command, decode, encode, plain};
use crate::base::choices::{Kind, Rank, Solver};
use crate::base::error::{Error, Result, fail};
use crate::base::ids::UNKNOWN;
use crate::base::options::Options;
use crate::base::runtime::{Cancel, Runtime};
use crate::base::setting::message;
use crate::io::ReadOptions;
use crate::io::model_file::Stored;
use crate::matrix::factors::{Factors, Side, Sides, Weights};
use crate::models::mf::config::Config;
use crate::models::mf::model::Factorization;
use crate::models::mf::tune;
use crate::models::recommender::fit::check;
use crate::models::recommender::{Lineage, Model};
use crate::train::Checkpoints;
use crate::train::epochs::{Learner, Log, Progress};
use crate::train::search::Tunable;

/// About how many clicks the search for settings runs on.
const SAMPLE: usize = 2_000_000;

/// Trains on some [`Workers`], and has them take over the model.
pub struct Driver<W> {
    workers: W,
    read: ReadOptions,
    loaded: Loaded,
    /// Whether the workers are new ones, which have not read the data.
    are_new: bool,
}

impl<W: Workers> Driver<W> {
    /// Has the workers read their rows. `read` must be what each of them was given.
    pub fn new(mut workers: W, options: &Options, read: ReadOptions, runtime: &Runtime) -> Result<Self> {
        let Options { model, solver, rank, patience, .. } = *options;
        if model.is_some_and(|model| model != Kind::Mf)
            || solver.is_some_and(|solver| solver != Solver::Als)
            || rank.is_some_and(|rank| rank != Rank::Factors)
            || patience.is_some()
        {
            fail!(Usage, "a cluster trains only factors, by ALS; leave out {Model}, {Solver}, {Rank} and {Patience}");
        }
        let given =
            Options { solver: Some(Solver::Als), rank: Some(Rank::Factors), no_history: true, ..options.clone() };
        // Whether the rows are clicks may not be known yet.
        check(&given).or_else(|error| check(&Options { implicit: true, ..given.clone() }).map_err(|_| error))?;
        loop {
            match load(&mut workers, &given, &read, runtime) {
                Ok(loaded) => return Ok(Self { workers, read, loaded, are_new: false }),
                Err(Halt::Lost) => runtime.notice("a worker was lost; reading the data again"),
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
    }

    /// The model, which has no training rows.
    pub fn fit(&mut self, checkpoints: Option<&Checkpoints>, runtime: &Runtime) -> Result<Model> {
        let Loaded { given, scale, entries, .. } = &self.loaded;
        let (given, mut config) = (given.clone(), Config::resolve(given, *scale, *entries)?);
        config.ensure_room_for(self.loaded.data.ids.users.len() + self.loaded.data.ids.items.len(), 0)?;
        let resumed = checkpoints.map(|checkpoints| checkpoints.resumed(&given, |model| self.unpack(&model), runtime));
        let mut progress = Progress::new();
        if let Some((so_far, options)) = resumed.transpose()?.flatten() {
            (progress, config) = (so_far, Config::resolve(&options, config.scale, self.loaded.entries)?);
        } else if tune::is_unsettled(&config, &given) {
            config = Config::resolve(&self.settle(runtime)?, config.scale, self.loaded.entries)?;
        }
        let (data, options) = (Arc::new(self.loaded.data.clone()), config.report(&given));
        let lineage = Lineage { schema: self.loaded.schema.clone(), ..Lineage::default() };
        let assemble = |weights: Weights, log: Log| {
            let family = Arc::new(Factorization::new(config.clone(), weights));
            Model::new(Arc::clone(&data), family, options.clone(), log, lineage.clone())
        };
        let weights = progress.rewind().unwrap_or_else(|| config.initial_by_id(&data.ids));
        let mut learner = Sweeps { driver: self, config: &config, weights, is_started: false, runtime };
        let keeper = checkpoints.map(|checkpoints| checkpoints.keeper(assemble));
        let (weights, log) = progress.run(&mut learner, &config.rules(), keeper.as_ref(), runtime)?;
        if !(weights.users.is_finite() && weights.items.is_finite()) {
            return Err(config.rules().diverged(log.kept));
        }
        Ok(assemble(weights, log))
    }

    /// Gives each worker the part of `model` that has its users. `were_replaced` tells of a loss in a call of one's own.
    pub fn hand_out(&mut self, model: &Model, were_replaced: bool, runtime: &Runtime) -> Result<()> {
        self.are_new |= were_replaced;
        self.persist(runtime, |workers, loaded, _| {
            let command = |span: &Range<usize>| {
                if span.is_empty() {
                    return plain(&Command::Wait);
                }
                let mut bytes = Vec::new();
                model.of_users(span.clone()).write(None, &mut bytes).expect("memory takes any write");
                encode(&Command::Adopt, |writer| writer.add("model", Dtype::U8, &[bytes.len()], bytes))
            };
            call(workers, loaded.spans.users.iter().map(command).collect()).map(drop)
        })
    }

    /// Runs `step` until no worker is lost in it. It is told whether the workers are new since its last call.
    fn persist<T>(
        &mut self,
        runtime: &Runtime,
        mut step: impl FnMut(&mut W, &Loaded, bool) -> Result<T, Halt>,
    ) -> Result<T> {
        loop {
            let are_new = self.are_new;
            match self.reload(runtime).and_then(|()| step(&mut self.workers, &self.loaded, are_new)) {
                Ok(result) => return Ok(result),
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Lost) => {
                    runtime.notice("a worker was lost; new ones go on from the last whole epoch");
                    self.are_new = true;
                }
            }
        }
    }

    fn reload(&mut self, runtime: &Runtime) -> Result<(), Halt> {
        if self.are_new {
            let (old, new) =
                (&self.loaded, load(&mut self.workers, &self.loaded.given, &self.read, &runtime.silent())?);
            if (&new.data.ids, &new.data.popularity, new.scale) != (&old.data.ids, &old.data.popularity, old.scale) {
                return Err(Error::Data("the data has changed since it was first read".into()).into());
            }
            self.are_new = false;
        }
        Ok(())
    }

    fn settle(&mut self, runtime: &Runtime) -> Result<Options> {
        let share = (SAMPLE as f32 / self.loaded.entries as f32).min(1.0);
        runtime.notice(message!(
            "searching for settings on {:.1}% of the users; {Regularization} skips this",
            100.0 * share
        ));
        self.persist(runtime, |workers, loaded, _| {
            call_all(workers, &Command::Sample(share))?;
            ask_first(workers, &Command::Settle(loaded.given.clone(), share))
        })
    }

    /// The weights of a checkpoint of this data, which another number of workers may have made.
    fn unpack(&self, model: &Model) -> Option<Weights> {
        let (old, own) = (&model.data, &self.loaded.data);
        let places = Sides::new(|side| old.ids[side].translate(&own.ids[side]));
        let has_all = |side: Side| places[side].len() == old.ids[side].len() && !places[side].contains(&UNKNOWN);
        let is_alike = Side::BOTH.into_iter().all(has_all)
            && places.items.iter().map(|&item| &old.popularity[item as usize]).eq(&own.popularity);
        let weights =
            model.factorization().filter(|old| is_alike && old.config.scale == self.loaded.scale)?.standard_weights();
        Some(Sides::new(|side| weights[side].select(&places[side])))
    }
}

/// ALS on the workers.
struct Sweeps<'a, W> {
    driver: &'a mut Driver<W>,
    config: &'a Config,
    /// After the last whole epoch.
    weights: Weights,
    is_started: bool,
    runtime: &'a Runtime,
}

impl<W: Workers> Learner for Sweeps<'_, W> {
    type Weights = Weights;

    fn epoch(&mut self, _: usize, _: &Cancel) -> Result<f64> {
        let Self { driver, config, weights, is_started, runtime } = self;
        let replies = driver.persist(runtime, |workers, loaded, are_new| {
            if are_new || !*is_started {
                let commands = (0..workers.count()).map(|worker| start(worker, weights, config, loaded)).collect();
                call(workers, commands)?;
                *is_started = true;
            }
            Sides::try_new(|side| call_all(workers, &Command::Solve { items: side == Side::Items }))
        })?;
        let mut loss = Sides::<f64>::default();
        for side in Side::BOTH {
            for (reply, span) in replies[side].iter().zip(&driver.loaded.spans[side]) {
                let (part, reader) = decode::<Option<f64>>(reply)?;
                weights[side].place_from(span.start, &reader.factors(side.noun(), span.len(), config.factors)?);
                loss[side] += part.unwrap_or(f64::NAN);
            }
        }
        Ok(config.mean_loss(loss.items, driver.loaded.entries))
    }

    fn validate(&mut self, _: &Cancel) -> Result<Option<f64>> {
        Ok(None)
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.weights.clone())
    }
}

/// The command that gives a worker its own `weights`.
fn start(worker: usize, weights: &Weights, config: &Config, loaded: &Loaded) -> Vec<u8> {
    let own: Sides<Factors> = Sides::new(|side| weights[side].span(loaded.spans[side][worker].clone()));
    encode(&Command::Start(config.report(&loaded.given), config.scale), |writer| {
        Side::BOTH.into_iter().for_each(|side| writer.add_factors(side.noun(), &own[side]));
    })
}
