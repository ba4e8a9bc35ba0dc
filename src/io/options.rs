//! What the user can say about an input, where the file itself does not.

use serde::Deserialize;

use crate::base::choices::choice;
use crate::base::numbers::Decimal;
use crate::data::{DateOrder, EventWeight};

choice! {
    /// The layout of an input.
    Format {
        /// Delimited text with a row per rating or example
        Table,
        /// Delimited text with a row per user and a column per item
        Matrix,
        /// A JSON object per line
        Jsonl,
        /// Matrix Market
        Mtx,
        /// Apache Parquet
        Parquet,
        /// label index:value ...
        Libsvm,
        /// label field:index:value ...
        Libffm,
    }
}

/// How to read an input. Whatever is left unset is told from the file; where that is ambiguous, reading fails.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None, next_help_heading = "Input"))]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The layout of the file (default: from its contents)
    #[cfg_attr(feature = "cli", arg(long))]
    pub format: Option<Format>,
    /// Which columns to read, by name or by position from 1; leave RATING empty for clicks with times
    #[cfg_attr(feature = "cli", arg(long, value_delimiter = ',', value_name = "USER,ITEM[,RATING[,TIME[,EVENT]]]"))]
    pub columns: Vec<String>,
    /// The label column of a feature table
    #[cfg_attr(feature = "cli", arg(long, value_name = "COLUMN"))]
    pub target: Option<String>,
    /// X, like an empty cell, means not rated; repeat for more
    #[cfg_attr(feature = "cli", arg(long, value_name = "X", allow_hyphen_values = true))]
    pub missing: Vec<String>,
    /// How much each type of event counts; 0 leaves a type out (default: 1 each)
    #[cfg_attr(feature = "cli", arg(long, value_delimiter = ',', value_name = "TYPE=WEIGHT"))]
    pub events: Vec<EventWeight>,
    /// The column of a feature table that weighs each row
    #[cfg_attr(feature = "cli", arg(long, value_name = "COLUMN"))]
    pub weight: Option<String>,
    /// For text that is not UTF-8 and has no byte-order mark, such as latin1
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub encoding: Option<String>,
    /// The decimal mark, for numbers such as 1,234
    #[cfg_attr(feature = "cli", arg(long))]
    pub decimal: Option<Decimal>,
    /// The order of day and month, for dates such as 01/02/2024
    #[cfg_attr(feature = "cli", arg(long))]
    pub dates: Option<DateOrder>,
    /// Feature columns to read as categories
    #[cfg_attr(feature = "cli", arg(long, value_delimiter = ',', value_name = "COLUMNS"))]
    pub categories: Vec<String>,
    /// Feature columns to read as numbers
    #[cfg_attr(feature = "cli", arg(long, value_delimiter = ',', value_name = "COLUMNS"))]
    pub numbers: Vec<String>,
    /// Feature columns that hold several values, such as Action|Comedy
    #[cfg_attr(feature = "cli", arg(long, value_delimiter = ',', value_name = "COLUMNS"))]
    pub lists: Vec<String>,
    /// Feature columns to leave out
    #[cfg_attr(feature = "cli", arg(long, value_delimiter = ',', value_name = "COLUMNS"))]
    pub ignore: Vec<String>,
}
