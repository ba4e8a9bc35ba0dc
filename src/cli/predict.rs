//! `predict`.

use std::path::PathBuf;

use anyhow::Result;

use super::console::Console;
use super::table::{Table, Value};
use crate::files::OutputFile;
use crate::{AnyModel, Error, IdType, Known, Model, Prediction, ReadOptions};

#[derive(clap::Args)]
pub struct Predict {
    /// The model
    model: PathBuf,
    /// Users and items, or features; no rating or label is needed
    #[arg(required_unless_present = "all")]
    data: Vec<PathBuf>,
    /// Predict every user for every item
    #[arg(long, conflicts_with = "data")]
    all: bool,
    /// Write to this file: CSV, or by its extension .tsv, .jsonl, .parquet, .gz or .zst
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    read: ReadOptions,
}

impl Predict {
    pub fn run(self, console: &Console) -> Result<()> {
        let runtime = &console.runtime;
        self.output.iter().try_for_each(|output| OutputFile::check(output, self.data.iter().chain([&self.model])))?;
        match AnyModel::load(&self.model, runtime)? {
            AnyModel::Factors(model) => self.pairs(&model, console),
            AnyModel::Features(_) if self.all => {
                Err(Error::Usage("--all does not apply to a feature model; give it data".into()))?
            }
            AnyModel::Features(model) => {
                let predictions = model.predict(&model.read(&self.data, false, &self.read, runtime)?, runtime)?;
                let mut table =
                    Table::new(self.output.as_deref(), &[("prediction", IdType::Float)], Default::default())?;
                runtime.install(|| table.rows(predictions.len(), |at| [Value::Number(predictions[at])]))?;
                Ok(table.finish()?)
            }
        }
    }

    fn pairs(&self, model: &Model, console: &Console) -> Result<()> {
        let pairs = (!self.all).then(|| model.read_pairs(&self.data, &self.read, &console.runtime)).transpose()?;
        let (users, items) =
            pairs.as_ref().map_or((model.users(), model.items()), |pairs| (pairs.users(), pairs.items()));
        let fields = [
            ("user", users.type_of(users.iter())),
            ("item", items.type_of(items.iter())),
            ("prediction", IdType::Float),
            ("known", IdType::Text),
        ];
        let access = pairs.as_ref().map(|pairs| pairs.origin.access).unwrap_or_default();
        let mut table = Table::new(self.output.as_deref(), &fields, access)?;
        if let Some(pairs) = &pairs {
            let predictions = model.predict(pairs, &console.runtime)?;
            let unknown = predictions.iter().filter(|prediction| prediction.known != Known::Both).count();
            if unknown > 0 {
                console.note(&format!(
                    "{unknown} of {} rows have an unknown user or item; see the column `known`",
                    pairs.len()
                ));
            }
            let row = |at: usize| {
                let (user, item, _) = pairs.row(at);
                cells(user, item, predictions[at])
            };
            console.runtime.install(|| table.rows(pairs.len(), row))?;
        } else {
            model.predict_all(&console.runtime, |user, values| {
                let predicted = |item: usize| Prediction { value: values[item], known: Known::Both };
                table.rows(values.len(), |item| cells(user, items.name(item as u32), predicted(item)))
            })?;
        }
        Ok(table.finish()?)
    }
}

fn cells<'a>(user: &'a str, item: &'a str, Prediction { value, known }: Prediction) -> [Value<'a>; 4] {
    [Value::Text(user), Value::Text(item), Value::Number(value), Value::Text(known.name())]
}
