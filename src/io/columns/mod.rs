//! Which column is which, by its name and by its values.

mod header;
mod key;
mod names;
mod roles;
mod values;
mod vocabulary;

pub use header::{is_index, start};
pub use key::{Key, title_column};
pub use names::{Meaning, plain, title_rank};
pub use roles::Roles;

use super::rows::Outline;
use crate::base::error::{Result, fail, quoted};

/// The column with this name, or at this position from 1.
pub fn find(outline: &Outline, flag: &str, wanted: &str) -> Result<usize> {
    let header = outline.header.as_deref().unwrap_or_default();
    let by_position = wanted.parse::<usize>().ok().filter(|position| (1..=outline.width).contains(position));
    let exactly = || header.iter().position(|name| name == wanted);
    let loosely = || {
        let wanted = plain(wanted);
        header.iter().position(|name| !wanted.is_empty() && plain(name) == wanted)
    };
    match by_position.map(|position| position - 1).or_else(exactly).or_else(loosely) {
        Some(column) => Ok(column),
        None => fail!(
            Usage,
            "{flag}: {} has no column {}; {}, and positions go from 1 to {}",
            outline.name,
            quoted(wanted),
            outline.list_columns(),
            outline.width
        ),
    }
}
