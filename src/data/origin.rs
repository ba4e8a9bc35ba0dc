//! What is known of ratings besides their rows: how they were read, and from where.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::access::Access;
use crate::base::choices::choice;
use crate::base::numbers::Decimal;

choice! {
    /// How to read a date such as 01/02/2024.
    DateOrder {
        /// The first of February
        DayFirst,
        /// The second of January
        MonthFirst,
    }
}

/// How much one type of event counts. It parses from `purchase=5`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EventWeight {
    /// The type, in any case.
    pub name: String,
    /// 0 leaves the type out.
    pub weight: f32,
}

impl FromStr for EventWeight {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts =
            text.rsplit_once('=').and_then(|(name, weight)| Some((name.trim(), weight.trim().parse::<f32>().ok()?)));
        match parts {
            Some((name, weight)) if weight.abs() <= 1e9 => Ok(Self { name: name.to_owned(), weight }),
            _ => Err("give each type of event with its weight, as in view=1,purchase=5"),
        }
    }
}

impl TryFrom<String> for EventWeight {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<EventWeight> for String {
    fn from(event: EventWeight) -> Self {
        format!("{}={}", event.name, event.weight)
    }
}

/// How a rating table was read. A model keeps it, and reads later tables alike.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Schema {
    /// The user, item, value, time and event columns, by name or by position from 1. An absent one is empty.
    pub columns: Vec<String>,
    pub width: usize,
    pub has_header: bool,
    pub missing: Vec<String>,
    pub events: Vec<EventWeight>,
    /// These two decide only where a later table is ambiguous.
    pub decimal: Option<Decimal>,
    pub dates: Option<DateOrder>,
}

/// A value, and its file and line.
pub(crate) type Placed = (f32, String);

#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub schema: Option<Schema>,
    /// Whether the values are named as counts, or are the weights of events.
    pub counts: bool,
    /// Whether the ids are the indices of a matrix, each of which keeps its place even with no rows.
    pub is_numbered: bool,
    /// The name of each file, and how many rows it gave.
    pub files: Vec<(String, usize)>,
    /// The least and the greatest value of each block of rows, for naming an outlier.
    pub extremes: Vec<Placed>,
    pub access: Access,
}

impl Origin {
    pub fn append(&mut self, other: Self) {
        self.schema = self.schema.take().or(other.schema);
        self.counts |= other.counts;
        self.files.extend(other.files);
        self.extremes.extend(other.extremes);
        self.access = self.access.and(other.access);
    }
}
