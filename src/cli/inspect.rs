//! `evaluate`, `info` and `export`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::console::{Console, losses, printable};
use super::print_json;
use super::table::{Table, Value};
use crate::{AnyModel, Error, Evaluation, Judging, Model, Rank, Ratings, ReadOptions};

#[derive(clap::Args)]
pub struct Evaluate {
    /// The model
    model: PathBuf,
    /// Held-out ratings, clicks or features
    #[arg(required = true)]
    test: Vec<PathBuf>,
    /// Length of the lists (default: 10)
    #[arg(short)]
    n: Option<usize>,
    /// Repeats may be listed, and count as hits
    #[arg(long)]
    include_seen: bool,
    /// What to order by (default: next if the test rows come after the training rows, else anytime)
    #[arg(long)]
    rank: Option<Rank>,
    /// Also score these lists of another tool, with the columns user, rank and item
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Print the measures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadOptions,
}

impl Evaluate {
    pub fn run(self, console: &Console) -> Result<()> {
        let runtime = &console.runtime;
        let (evaluation, baseline, unknown) = match AnyModel::load(&self.model, runtime)? {
            AnyModel::Factors(model) => {
                let against = self.against.map(|path| Ratings::read_lists(path, &self.read, runtime)).transpose()?;
                let judging = Judging { n: self.n, include_seen: self.include_seen, rank: self.rank, against };
                let evaluation =
                    model.evaluate_with(&model.read(&self.test, &self.read, runtime)?, &judging, runtime)?;
                evaluation.rank.iter().for_each(|rank| console.note(&format!("the lists are those of --rank {rank}")));
                if let Some(repeats) = evaluation.repeats.filter(|&repeats| repeats > 0 && !self.include_seen) {
                    console.note(&format!(
                        "left out {repeats} test pairs that their users already had; --include-seen counts them"
                    ));
                }
                let baseline = match (evaluation.metrics.rmse, evaluation.n) {
                    (Some(_), Some(_)) => "biases alone for errors, and popularity for rankings",
                    (Some(_), None) => "biases alone",
                    (None, _) => "popularity",
                };
                (evaluation, baseline, "user or item")
            }
            AnyModel::Features(_)
                if self.n.is_some() || self.include_seen || self.rank.is_some() || self.against.is_some() =>
            {
                Err(Error::Usage("-n, --include-seen, --rank and --against do not apply to a feature model".into()))?
            }
            AnyModel::Features(model) => (
                model.evaluate(&model.read(&self.test, true, &self.read, runtime)?, runtime)?,
                "the mean label",
                "value",
            ),
        };
        let Evaluation { rows, unknown_rows, .. } = evaluation;
        console.note(&format!("{unknown_rows} of {rows} rows have an unknown {unknown}; the baseline is {baseline}"));
        if self.json { print_json(&evaluation) } else { tabulate(&evaluation) }
    }
}

fn tabulate(evaluation: &Evaluation) -> Result<()> {
    let Evaluation { metrics, baseline, trend, buy_again, against, .. } = *evaluation;
    let all = [
        ("model", Some(metrics)),
        ("baseline", Some(baseline)),
        ("trend", trend),
        ("buy again", buy_again),
        ("against", against),
    ];
    let (names, columns): (Vec<&str>, Vec<_>) =
        all.into_iter().filter_map(|(name, metrics)| Some((name, serde_json::json!(metrics?)))).unzip();
    let mut table = Table::shown(&[&["measure"], &names[..]].concat())?;
    for name in columns[0].as_object().into_iter().flat_map(|measures| measures.keys()) {
        let at = evaluation.n.filter(|_| !["rmse", "mae"].contains(&name.as_str())).map(|n| format!("@{n}"));
        let label = format!("{name}{}", at.unwrap_or_default());
        let figures = columns
            .iter()
            .map(|column| column[name].as_f64().map_or(Value::Text(""), |figure| Value::Number(figure as f32)));
        table.row(&[Value::Text(&label)].into_iter().chain(figures).collect::<Vec<_>>())?;
    }
    Ok(table.finish()?)
}

#[derive(clap::Args)]
pub struct Info {
    /// The model
    model: PathBuf,
    /// Print the description as JSON
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self, console: &Console) -> Result<()> {
        let model = AnyModel::load(&self.model, &console.runtime)?;
        let info = model.info();
        if self.json {
            return print_json(&info);
        }
        let state = if info.finished { "kept" } else { "a checkpoint at" };
        let record = info.epoch.checked_sub(1).map(|kept| model.history()[kept]);
        let trained = record.map(|record| format!("{state} epoch {}: {}", info.epoch, losses(record, model.measure())));
        let lists: Vec<String> = info.held_out.iter().map(ToString::to_string).collect();
        let mut shares = info.importance.clone();
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        let shares: Vec<String> =
            shares.iter().map(|(name, share)| format!("importance of {name}: {:.1}%", 100.0 * share)).collect();
        for line in [summary(&info), format!("settings: {}", info.options)]
            .iter()
            .chain(&trained)
            .chain(&lists)
            .chain(&info.columns)
            .chain(&shares)
        {
            writeln!(io::stdout(), "{}", printable(line))?;
        }
        Ok(())
    }
}

/// A model's size, and what it holds of the training data.
pub fn summary(info: &crate::Info) -> String {
    let (Some(users), Some(items)) = (info.users, info.items) else {
        return format!("{} features", info.features.unwrap_or(0));
    };
    match info.rows {
        Some(rows) => format!(
            "{users} users, {items} items, and the {rows} training rows with their values (--no-history leaves them out)"
        ),
        None => format!("{users} users, {items} items, and no training rows"),
    }
}

#[derive(clap::Args)]
pub struct Export {
    /// The model
    model: PathBuf,
    /// The folder to write into
    dir: PathBuf,
}

impl Export {
    pub fn run(self, console: &Console) -> Result<()> {
        let model = Model::load(&self.model, &console.runtime)?;
        model.export(&self.dir)?;
        console.note(&format!("wrote the vectors and their ids in {}", self.dir.display()));
        if model.options().rank.is_some_and(|rank| rank != Rank::Factors) {
            console.note("for lists, search with ranking_user_vectors.npy in ranking_item_vectors.npy");
        }
        Ok(())
    }
}
