//! JSON Lines as rows of a table. The fields of a nested object become columns such as `user.id`.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::rows::SAMPLE_ROWS;
use super::rows::{Outline, Rows};
use super::text::{Block, Text};
use crate::base::error::{Error, Result};
use crate::base::ids::{IdType, Ids};
use crate::base::numbers::{self, Decimal};

/// Objects within objects are read to this depth.
const DEPTH: usize = 4;

/// Borrows from the line unless it has escapes.
#[derive(Deserialize)]
struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

/// Hands each field of an object to a function.
struct Fields<'f, 'a>(&'f mut dyn FnMut(&str, &'a str), usize);

impl<'a> Visitor<'a> for Fields<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let Self(each, depth) = self;
        while let Some((Str(key), value)) = map.next_entry::<Str, &RawValue>()? {
            if value.get().starts_with('{') && depth > 1 {
                let nested = &mut |inner: &str, value| each(&format!("{key}.{inner}"), value);
                fields(value.get(), depth - 1, nested).map_err(serde::de::Error::custom)?;
            } else {
                each(&key, value.get());
            }
        }
        Ok(())
    }
}

fn fields<'a>(object: &'a str, depth: usize, each: &mut dyn FnMut(&str, &'a str)) -> serde_json::Result<()> {
    let mut parser = serde_json::Deserializer::from_str(object);
    parser.deserialize_map(Fields(each, depth))?;
    parser.end()
}

/// A value as a cell. A number keeps its spelling, and the members of an array are joined by `|`.
fn cell(json: &str) -> Cow<'_, str> {
    match json.as_bytes() {
        b"null" => "".into(),
        [b'"', ..] => serde_json::from_str(json).map_or(json.into(), |Str(text)| text),
        [b'[', ..] => {
            let members: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            let flat = |member: &&RawValue| {
                if member.get().starts_with('[') { member.get().to_owned() } else { cell(member.get()).into_owned() }
            };
            members.iter().map(flat).collect::<Vec<_>>().join("|").into()
        }
        _ => json.into(),
    }
}

/// The columns are the fields of the first lines. Returns them as a set too.
pub fn outline(text: &Text) -> Result<(Outline, Ids)> {
    let (mut keys, mut id_types, mut sample) = (Ids::default(), Vec::new(), Vec::new());
    for (line, number) in text.head().lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let mut row = Vec::new();
        let mut add = |key: &str, json| {
            let at = keys.intern(key) as usize;
            id_types.resize(keys.len(), IdType::Integer);
            if json != "null" && str::parse::<i64>(json).is_err() {
                id_types[at] = IdType::Text;
            }
            row.resize(keys.len(), String::new());
            row[at] = cell(json).into_owned();
        };
        fields(line, DEPTH, &mut add).map_err(|error| broken(&text.name, number, &error))?;
        sample.extend((sample.len() < SAMPLE_ROWS).then_some(row));
    }
    sample.iter_mut().for_each(|row| row.resize(keys.len(), String::new()));
    let (name, header) = (text.name.display().to_string(), Some(keys.iter().map(String::from).collect()));
    Ok((Outline { name, header, width: keys.len(), sample, id_types, layout: "JSON Lines".into() }, keys))
}

fn broken(name: &Path, line: usize, error: &serde_json::Error) -> Error {
    let problem = error.to_string().replace(" at line 1 column ", " at character ");
    Error::Data(format!("{}, line {line}: {problem}; each line must be one JSON object", name.display()).into())
}

/// A cursor over a block of lines.
pub struct Objects<'a> {
    name: &'a Path,
    block: &'a Block,
    keys: &'a Ids,
    text: &'a str,
    piece: usize,
    /// Where the current line starts and ends.
    line: std::ops::Range<usize>,
    cells: Vec<Cow<'a, str>>,
}

impl<'a> Objects<'a> {
    pub fn new(name: &'a Path, block: &'a Block, keys: &'a Ids, constants: &'a [String], piece: usize) -> Result<Self> {
        let cells = keys.iter().map(|_| "").chain(constants.iter().map(String::as_str)).map(Cow::from).collect();
        Ok(Self { name, block, keys, text: block.text(name)?, piece, line: 0..0, cells })
    }
}

impl Rows for Objects<'_> {
    fn advance(&mut self) -> Result<bool> {
        let rest = self.text[self.line.end..].trim_ascii_start();
        let (start, line) = (self.text.len() - rest.len(), rest.split('\n').next().unwrap_or_default());
        self.line = start..start + line.len();
        if line.is_empty() {
            return Ok(false);
        }
        self.cells[..self.keys.len()].fill("".into());
        let mut set =
            |key: &str, json| self.keys.exact(key).into_iter().for_each(|at| self.cells[at as usize] = cell(json));
        fields(line, DEPTH, &mut set).map_err(|error| broken(self.name, self.block.line_at(start), &error))?;
        Ok(true)
    }

    fn width(&self) -> usize {
        self.cells.len()
    }

    fn text(&self, column: usize) -> &str {
        &self.cells[column]
    }

    fn number(&self, column: usize) -> Result<Option<f64>, String> {
        numbers::parse(self.text(column), Some(Decimal::Point))
    }

    fn piece(&self) -> usize {
        self.piece
    }

    fn record(&self) -> &str {
        self.text[self.line.clone()].trim_ascii_end()
    }

    fn mark(&self) -> usize {
        self.line.start
    }

    fn place_of(&self, mark: usize) -> String {
        format!("{}, line {}", self.name.display(), self.block.line_at(mark))
    }
}
