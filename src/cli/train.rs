//! `train`, `tune` and `update`: the commands that write a model.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use serde::Serialize;
use serde_json::{Value, json};

use super::console::{Console, losses};
use super::{chart, inspect, print_json};
use crate::files::{ModelFile, OutputFile};
use crate::{
    AnyModel, Checkpoints, Data, Error, Examples, Input, Kind, Model, Options, Ratings, ReadOptions, Search, Training,
};

/// Tables of users and items.
#[derive(clap::Args)]
struct TableFiles {
    /// A table of the items: an id, then categories, tags, numbers, text or vectors. Items with no rows can then be listed
    #[arg(long, value_name = "FILE")]
    items: Option<PathBuf>,
    /// The same for the users
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
}

impl TableFiles {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.items.iter().chain(&self.users)
    }

    fn inputs(&self) -> [Option<Input>; 2] {
        [&self.users, &self.items].map(|path| path.as_ref().map(Input::from))
    }

    /// The options that are left for the rows.
    fn for_rows(&self, read: &ReadOptions) -> ReadOptions {
        read.beside_tables(self.paths().next().is_some())
    }
}

/// What `train` and `tune` share.
#[derive(clap::Args)]
struct Job {
    /// Ratings, clicks or features: files, a folder, or - for standard input
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// Where to save the model
    #[arg(short, long, value_name = "MODEL", value_parser = PathBufValueParser::new().try_map(not_a_dash))]
    output: PathBuf,
    /// Held-out data: stop when it stops improving, and keep the best epoch
    #[arg(long, value_name = "FILE")]
    valid: Option<PathBuf>,
    /// Draw the loss curve
    #[arg(long, value_name = "FILE.svg", help_heading = "Run")]
    plot: Option<PathBuf>,
    /// Print the settings and the losses as JSON
    #[arg(long, help_heading = "Run")]
    json: bool,
    #[command(flatten)]
    tables: TableFiles,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    read: ReadOptions,
}

#[derive(clap::Args)]
pub struct Train {
    /// Save MODEL.checkpoint after every N epochs, and not only on Ctrl-C
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Run")]
    checkpoint_every: Option<u32>,
    /// Go on from MODEL.checkpoint, if there is one
    #[arg(long, help_heading = "Run")]
    resume: bool,
    /// Start from the vectors that this model has for the same ids
    #[arg(long, value_name = "MODEL", help_heading = "Run")]
    from: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

#[derive(clap::Args)]
pub struct Tune {
    /// Judge by N-fold cross-validation (default: by --valid, or a tenth of the rows)
    #[arg(long, value_name = "N", display_order = 100)]
    folds: Option<usize>,
    /// Start no trial after this many seconds
    #[arg(long, value_name = "SECONDS", alias = "time-budget", default_value_t = Search::default().budget.as_secs_f64(), display_order = 101)]
    budget: f64,
    #[command(flatten)]
    job: Job,
}

#[derive(clap::Args)]
pub struct Update {
    /// The model to start from
    model: PathBuf,
    /// The new ratings or clicks
    #[arg(required_unless_present_any = ["items", "users"])]
    data: Vec<PathBuf>,
    /// Where to save the result; it may be the same model
    #[arg(short, long, value_name = "MODEL", value_parser = PathBufValueParser::new().try_map(not_a_dash))]
    output: PathBuf,
    /// Count clicks again that the model already has
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    tables: TableFiles,
    #[command(flatten)]
    read: ReadOptions,
}

fn not_a_dash(path: PathBuf) -> Result<PathBuf, &'static str> {
    if path == Path::new("-") { Err("a model is saved to a file, not to standard output") } else { Ok(path) }
}

impl Job {
    /// Checks the options and the outputs, and only then reads the data.
    fn read(&self, checkpoints: Option<Checkpoints>, console: &Console) -> Result<(Training, Data)> {
        let inputs = || self.data.iter().chain(&self.valid).chain(self.tables.paths());
        OutputFile::check(&self.output, inputs())?;
        drop(ModelFile::claim(&self.output)?);
        self.plot.iter().try_for_each(|plot| OutputFile::check(plot, inputs().chain([&self.output])))?;
        checkpoints.iter().try_for_each(|checkpoints| OutputFile::check(&checkpoints.path, inputs()))?;
        // Which model the options are for may depend on the file.
        let as_features = Options { model: self.options.model.or(Some(Kind::Fm)), ..self.options.clone() };
        let as_clicks = Options { implicit: true, ..self.options.clone() };
        self.options.validate().or_else(|error| as_features.validate().or(as_clicks.validate()).map_err(|_| error))?;

        let (read, runtime) = (self.tables.for_rows(&self.read), &console.runtime);
        let data = match self.options.model.filter(|kind| kind.has_features()) {
            None => Data::read(&self.data, &read, runtime)?,
            Some(_) => Data::Examples(Examples::read(&self.data, &read, runtime)?),
        };
        let valid = self.valid.as_ref().map(|path| data.read_alike([path], &read, runtime)).transpose()?;
        let [users, items] = self.tables.inputs();
        let data = data.with_tables(users, items, &self.read, runtime)?;
        Ok((Training { options: self.options.clone(), valid, checkpoints }, data))
    }

    /// Saves the model and reports on it. `more` goes into the JSON.
    fn deliver(&self, model: &AnyModel, more: impl Serialize, console: &Console) -> Result<()> {
        model.save(&self.output)?;
        show_losses(model, console);
        console.note(&format!("settings: {}", model.options()));
        console.note(&format!("saved {}: {}", self.output.display(), inspect::summary(&model.info())));
        if let Some(path) = &self.plot {
            let mut file = OutputFile::create(path)?;
            file.write_all(chart::svg(model.history(), model.measure()).as_bytes())?;
            file.commit()?;
        }
        if !self.json {
            return Ok(());
        }
        let name = model.measure().name();
        let record = |record: &crate::Epoch| {
            let mut fields =
                json!({ "epoch": record.epoch, "seconds": record.seconds, format!("train_{name}"): record.train });
            record.valid.into_iter().for_each(|loss| fields[format!("valid_{name}")] = loss.into());
            fields
        };
        let history: Vec<Value> = model.history().iter().map(record).collect();
        print_json(&Report { device: console.device_name(), info: model.info(), more, history })
    }
}

#[derive(Serialize)]
struct Report<T> {
    device: String,
    #[serde(flatten)]
    info: crate::Info,
    #[serde(flatten)]
    more: T,
    history: Vec<Value>,
}

#[derive(Serialize)]
struct Trials {
    loss: f64,
    trials: Vec<crate::Trial>,
}

pub fn show_losses(model: &AnyModel, console: &Console) {
    let (history, kept) = (model.history(), model.info().epoch);
    if history.is_empty() {
        return;
    }
    if history.len() > 2 {
        chart::text(history, model.measure()).iter().for_each(|line| console.note(line));
    }
    let (seconds, losses) =
        (history.iter().map(|record| record.seconds).sum::<f64>(), losses(history[kept - 1], model.measure()));
    console.note(&format!("kept epoch {kept} of {}, after {seconds:.2} s: {losses}", history.len()));
}

impl Train {
    pub fn run(self, console: &Console) -> Result<()> {
        let Self { checkpoint_every, resume, from, job } = self;
        let start = from.map(|path| Model::load(path, &console.runtime)).transpose()?;
        let (path, every) = (checkpoint_path(&job.output), checkpoint_every.map(|every| every as usize));
        let (training, data) = job.read(path.clone().map(|path| Checkpoints { path, every, resume }), console)?;
        let model = match &start {
            Some(start) => training.run_from(start, data, &console.runtime)?,
            None => training.run(data, &console.runtime)?,
        };
        job.deliver(&model, json!({}), console)?;
        if let Some(path) = path.filter(|path| (resume || every.is_some()) && path.exists()) {
            std::fs::remove_file(&path).map_err(|cause| Error::Io { path, cause })?;
        }
        Ok(())
    }
}

/// Beside the model, unless that goes to a pipe or a device.
fn checkpoint_path(output: &Path) -> Option<PathBuf> {
    let mut name = output.as_os_str().to_owned();
    name.push(".checkpoint");
    (output.is_file() || !output.exists()).then(|| name.into())
}

impl Tune {
    pub fn run(self, console: &Console) -> Result<()> {
        let budget = Duration::try_from_secs_f64(self.budget)
            .map_err(|_| Error::Usage("--budget must be a number of seconds".into()))?;
        let (training, data) = self.job.read(None, console)?;
        let tuned = training.tune(data, Search { folds: self.folds, budget }, &console.runtime)?;
        self.job.deliver(&tuned.model, Trials { loss: tuned.loss, trials: tuned.trials }, console)
    }
}

impl Update {
    pub fn run(self, console: &Console) -> Result<()> {
        OutputFile::check(&self.output, self.data.iter().chain(self.tables.paths()))?;
        // Claimed before the model is loaded, so that a second update starts from this one's result.
        let (file, runtime) = (ModelFile::claim(&self.output)?, &console.runtime);
        let old = Model::load(&self.model, runtime)?;
        let ratings = match self.data[..] {
            [] => Ratings::default(),
            _ => old.read(&self.data, &self.tables.for_rows(&self.read), runtime)?,
        };
        let [users, items] = self.tables.inputs();
        let ratings = ratings.with_tables(old.read_tables(users, items, &self.read, runtime)?);
        let new = if self.force { old.force_update(ratings, runtime) } else { old.update(ratings, runtime) }?;
        let (users, items) = (new.users().len() - old.users().len(), new.items().len() - old.items().len());
        let new = AnyModel::Factors(new);
        file.save(&new)?;
        console.note(&format!("new users: {users}, new items: {items}"));
        console.note(&format!("saved {}: {}", self.output.display(), inspect::summary(&new.info())));
        Ok(())
    }
}
