//! What the driver and the workers say to each other, in the container of a model file.

use safetensors::Dtype;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::access::Access;
use crate::base::error::Result;
use crate::base::ids::IdType;
use crate::base::options::Options;
use crate::data::{Origin, Placed, Ratings, Schema, Times};
use crate::io::Tally;
use crate::io::archive::{Reader, Writer, to_header};
use crate::matrix::factors::{Scale, Side, Sides};

const TAG: &str = "message";

/// The steps, in the order of a run. Each takes in the messages of the one before.
#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    /// Another worker has something to do.
    Wait,
    /// Replies with the [`Layout`] of the data.
    Probe,
    /// Reads its share, and sends each row to its user's owner.
    Read(Option<Schema>),
    /// Merges repeated pairs, and sends each entry to its item's owner.
    Index { implicit: bool },
    /// Replies with its ids, and with the values that may be outliers among so many `entries`.
    Transpose { entries: usize },
    /// Replies with the sums of its ratings, clamped to this range.
    Sum((f32, f32)),
    /// Sends this share of its users' rows to the first worker.
    Sample(f32),
    /// Replies with the options that are best for this share of the users.
    Settle(Options, f32),
    /// Takes its weights, and sends those of its items.
    Start(Options, Scale),
    /// Solves its users or its items, sends them, and replies with them.
    Solve { items: bool },
    /// Takes a model of its own users.
    Adopt,
}

/// How the first rows were read.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub name: String,
    pub description: String,
    pub schema: Option<Schema>,
    pub id_types: Sides<IdType>,
}

/// What a worker read.
#[derive(Serialize, Deserialize)]
pub struct Read {
    pub rows: usize,
    pub tally: Tally,
    pub extremes: Vec<Placed>,
}

/// What became of a worker's rows.
#[derive(Serialize, Deserialize)]
pub struct Merged {
    pub netted: usize,
    pub repeated: usize,
    pub entries: usize,
}

/// A header, and the tensors that `fill` adds.
pub fn encode<'a>(header: &impl Serialize, fill: impl FnOnce(&mut Writer<'a>)) -> Vec<u8> {
    let (mut writer, mut bytes) = (Writer::default(), Vec::new());
    fill(&mut writer);
    let header = serde_json::json!({ TAG: to_header(header).expect("its keys are text") });
    writer.write(header, &mut bytes).expect("memory takes any write");
    bytes
}

pub fn plain(header: &impl Serialize) -> Vec<u8> {
    encode(header, |_| {})
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Reader<'_>)> {
    let reader = Reader::new("a worker's message", bytes, Access::Everyone)?;
    Ok((reader.header(TAG)?, reader))
}

#[derive(Serialize, Deserialize)]
struct Rows<T> {
    about: T,
    bare: bool,
    counts: bool,
    /// Why the times cannot be read.
    unreadable: Option<String>,
}

/// Some rows, and something `about` them.
pub fn encode_rows(about: impl Serialize, Ratings { ids, cells, bare, times, origin, .. }: &Ratings) -> Vec<u8> {
    let unreadable = if let Times::Unreadable(why) = times { Some(why.clone()) } else { None };
    encode(&Rows { about, bare: *bare, counts: origin.counts, unreadable }, |writer| {
        Side::BOTH.into_iter().for_each(|side| writer.add_ids(side.noun(), &ids[side]));
        writer.add("cells", Dtype::U32, &[cells.len(), 3], &cells[..]);
        if let Times::Seconds(seconds) = times {
            writer.add("times", Dtype::F64, &[seconds.len()], &seconds[..]);
        }
    })
}

pub fn decode_rows<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Ratings)> {
    let (Rows { about, bare, counts, unreadable }, reader) = decode(bytes)?;
    let times = match unreadable {
        Some(why) => Times::Unreadable(why),
        None if reader.has("times") => Times::Seconds(reader.get("times", Dtype::F64)?),
        None => Times::Absent,
    };
    let (ids, cells) =
        (Sides::try_new(|side| reader.ids(side.noun(), IdType::Text))?, reader.get("cells", Dtype::U32)?);
    Ok((
        about,
        Ratings { ids, cells, bare, times, origin: Origin { counts, ..Origin::default() }, ..Ratings::default() },
    ))
}
