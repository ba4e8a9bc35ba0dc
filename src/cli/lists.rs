//! `recommend` and `similar`.

use std::path::PathBuf;

use anyhow::Result;

use super::console::Console;
use super::list_table::{ListTable, Names};
use super::table::Table;
use crate::files::OutputFile;
use crate::{IdType, List, Model, Rank, ReadOptions, Request, Side};

/// What both commands take.
#[derive(clap::Args)]
struct Listing {
    /// The model
    model: PathBuf,
    /// Length of each list (default: 10)
    #[arg(short)]
    n: Option<usize>,
    /// What to order by (default: what the model was trained for)
    #[arg(long)]
    rank: Option<Rank>,
    /// List only the ids in this file, one per line
    #[arg(long, value_name = "FILE")]
    allow: Option<PathBuf>,
    /// Never list the ids in this file
    #[arg(long, value_name = "FILE")]
    deny: Option<PathBuf>,
    /// List only the ids with this value in the model's table; repeat for other values or columns
    #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = parse_condition)]
    conditions: Vec<(String, String)>,
    /// A table of ids and titles, to show beside the ids (default: those in the model's table)
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    /// Write to this file: CSV, or by its extension .tsv, .jsonl, .parquet, .gz or .zst
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Recommend {
    /// A user; repeat for more (default: everyone)
    #[arg(long, value_name = "ID", group = "whom")]
    user: Vec<String>,
    /// Recommend for an anonymous session with these items, oldest first
    #[arg(long, value_name = "ID", num_args = 1.., group = "whom")]
    item: Vec<String>,
    /// Recommend for the users of this file, going by its rows alone
    #[arg(long, value_name = "FILE", group = "whom")]
    history: Option<PathBuf>,
    /// Order each user's own rows of this file, dropping none
    #[arg(long, value_name = "FILE", group = "whom", conflicts_with_all = ["allow", "deny", "conditions"])]
    candidates: Option<PathBuf>,
    /// Also list items that the user already has
    #[arg(long)]
    include_seen: bool,
    /// Add the column `because`: the user's item that contributed most, or popular or trending
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    read: ReadOptions,
}

#[derive(clap::Args)]
pub struct Similar {
    /// An item; repeat for more (default: every item)
    #[arg(long, value_name = "ID")]
    item: Vec<String>,
    /// A user; repeat for more
    #[arg(long, value_name = "ID", conflicts_with = "item")]
    user: Vec<String>,
    #[command(flatten)]
    listing: Listing,
    /// For side files that are not UTF-8, such as latin1
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

/// The model, and what the side files say about the ids of the side that is listed.
struct Opened {
    model: Model,
    request: Request,
    columns: ListTable,
}

impl Listing {
    /// `rows` is another input, which must not be overwritten either.
    fn open(&self, side: Side, rows: Option<&PathBuf>, read: &ReadOptions, console: &Console) -> Result<Opened> {
        let inputs = || [&self.allow, &self.deny, &self.names].into_iter().flatten().chain(rows).chain([&self.model]);
        self.output.iter().try_for_each(|output| OutputFile::check(output, inputs()))?;
        let (model, runtime) = (Model::load(&self.model, &console.runtime)?, &console.runtime);
        let ids =
            |path: &Option<PathBuf>| path.as_ref().map(|path| model.read_ids(side, path, read, runtime)).transpose();
        let (allow, deny, usual) = (ids(&self.allow)?, ids(&self.deny)?.unwrap_or_default(), Request::default());
        let names = self.names.as_ref().map(|path| model.read_names(side, path, read, runtime)).transpose()?;
        Ok(Opened {
            request: Request {
                n: self.n.unwrap_or(usual.n),
                allow,
                deny,
                conditions: self.conditions.clone(),
                rank: self.rank,
                ..usual
            },
            columns: ListTable {
                names: names.map(Names::Given).or_else(|| Names::of(&model, side)),
                ..ListTable::default()
            },
            model,
        })
    }
}

fn parse_condition(text: &str) -> Result<(String, String), &'static str> {
    let (column, value) = text.split_once('=').ok_or("give a column and a value, such as genre=Drama")?;
    Ok((column.trim().to_owned(), value.to_owned()))
}

fn these_or_all<'a>(these: &'a [String], all: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    if these.is_empty() { all.collect() } else { these.iter().map(String::as_str).collect() }
}

impl Recommend {
    pub fn run(self, console: &Console) -> Result<()> {
        let (runtime, path) = (&console.runtime, self.history.as_ref().or(self.candidates.as_ref()));
        let Opened { model, request, columns } = self.listing.open(Side::Items, path, &self.read, console)?;
        let request = Request { include_seen: self.include_seen, explain: self.explain, ..request };
        let columns = ListTable { recommends: true, explains: self.explain, ..columns };
        let history = self.history.as_ref().map(|path| model.read([path], &self.read, runtime)).transpose()?;
        let candidates =
            self.candidates.as_ref().map(|path| model.read_pairs([path], &self.read, runtime)).transpose()?;
        let users = these_or_all(
            &self.user,
            history.as_ref().or(candidates.as_ref()).map_or(model.users(), |rows| rows.users()).iter(),
        );

        let queries = if self.item.is_empty() { model.users().type_of(users.iter().copied()) } else { IdType::Text };
        let entries = model.items().type_of(candidates.as_ref().map_or(model.items(), |rows| rows.items()).iter());
        // The reasons are the users' own rows.
        let access = if self.explain { model.lineage.access } else { Default::default() };
        let (mut table, mut unknown) =
            (Table::new(self.listing.output.as_deref(), &columns.fields(queries, entries), access)?, 0);
        let mut write = |lists: Vec<List>| {
            unknown += lists.iter().filter(|list| !list.known).count();
            columns.write(&lists, |row| table.row(row))
        };
        match (&history, &candidates) {
            (Some(history), _) => write(model.recommend_for(history, &request, runtime)?)?,
            (_, Some(candidates)) => {
                let mut lists = model.order(candidates, &request, runtime)?;
                lists.iter_mut().for_each(|list| list.entries.truncate(self.listing.n.unwrap_or(usize::MAX)));
                write(lists)?;
            }
            _ if self.item.is_empty() => model.recommend_in_batches(&users, &request, runtime, write)?,
            _ => write(vec![model.recommend_session(
                &these_or_all(&self.item, std::iter::empty()),
                &request,
                runtime,
            )?])?,
        }
        if unknown > 0 {
            console.note(&format!("unknown users: {unknown}; they get trending or popular items, with `known` = item"));
        }
        Ok(table.finish()?)
    }
}

impl Similar {
    pub fn run(self, console: &Console) -> Result<()> {
        let read = ReadOptions { encoding: self.encoding, ..ReadOptions::default() };
        let (side, asked) = if self.user.is_empty() { (Side::Items, &self.item) } else { (Side::Users, &self.user) };
        let Opened { model, request, columns } = self.listing.open(side, None, &read, console)?;
        let (all, asked) = (&model.data.ids[side], these_or_all(asked, model.items().iter()));
        let fields = columns.fields(all.type_of(asked.iter().copied()), all.type_of(all.iter()));
        let mut table = Table::new(self.listing.output.as_deref(), &fields, Default::default())?;
        model.similar_in_batches(side, &asked, &request, &console.runtime, |lists| {
            columns.write(&lists, |row| table.row(row))
        })?;
        Ok(table.finish()?)
    }
}
