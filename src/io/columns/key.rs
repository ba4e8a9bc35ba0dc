//! Which column of a side table holds the ids, and which their titles.

use std::collections::HashSet;

use super::header::is_index;
use super::names::{Meaning, Rank, WIDER_ITEM, plain, title_rank};
use super::values::Values;
use crate::base::error::{Result, fail};
use crate::base::ids::Ids;
use crate::io::rows::Outline;
use crate::matrix::factors::Side;

/// The ids that a side table is about.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub side: Side,
    pub ids: &'a Ids,
    /// Their column's name in the training data.
    pub name: Option<&'a str>,
}

/// From this rank on, a name does not speak for its column.
const UNNAMED: Rank = 100;

impl Key<'_> {
    /// How well a name suits the ids; `None` if it names something else, such as a quantity.
    fn rank(&self, name: &str) -> Option<Rank> {
        if !name.is_empty() && self.name.is_some_and(|known| plain(known) == plain(name)) {
            return Some(0);
        }
        match (self.side, Meaning::of(name)) {
            (Side::Users, Meaning::User(rank)) | (Side::Items, Meaning::Item(rank @ ..WIDER_ITEM)) => {
                // `product_name` is the key only if its values say so.
                Some(if title_rank(name).is_some() { 70 } else { 1 + rank })
            }
            (_, Meaning::Id) => Some(60),
            (_, Meaning::Item(_) | Meaning::User(_) | Meaning::UnknownId) => {
                Some(if title_rank(name).is_some() { UNNAMED } else { 80 })
            }
            (_, Meaning::Unknown | Meaning::Title(_) | Meaning::Group) => Some(UNNAMED),
            _ => None,
        }
    }

    /// The column that matches the ids: by its name among those that match well, or as the only one that does.
    pub fn column(&self, outline: &Outline) -> Result<usize> {
        let named = (0..outline.width).filter(|&at| !is_index(outline, at) || outline.width == 1);
        let candidates: Vec<(Rank, usize)> =
            named.clone().filter_map(|at| Some((self.rank(outline.key(at))?, at))).collect();
        let matches = |&(_, at): &(Rank, usize)| {
            outline.column(at).filter_map(|cell| self.ids.index(cell)).collect::<HashSet<_>>().len()
        };
        let most = candidates.iter().map(matches).max().unwrap_or(0);
        let mut good: Vec<_> = candidates.iter().copied().filter(|column| 2 * matches(column) >= most).collect();
        good.sort_unstable();
        match good[..] {
            [(UNNAMED, a), (UNNAMED, b), ..] if most > 0 && outline.header.is_some() => fail!(
                Data,
                "{}: the {noun}s may be in {} or {}; call their column `{noun}`",
                outline.name,
                outline.label(a),
                outline.label(b),
                noun = self.side.noun()
            ),
            [(_, column), ..] => Ok(column),
            [] => Ok(named.min().unwrap_or(0)),
        }
    }
}

/// The column named as titles, or else the first with words, or else the one after the `key`.
pub fn title_column(outline: &Outline, key: usize) -> Option<usize> {
    let others = (0..outline.width).filter(|&at| at != key && !is_index(outline, at));
    let rank = |at: usize| {
        let is_words = !Values::of(outline, at).are_numbers();
        let is_other = !matches!(Meaning::of(outline.key(at)), Meaning::Unknown | Meaning::Item(_) | Meaning::User(_));
        (title_rank(outline.key(at)).unwrap_or(Rank::MAX), !is_words, is_other, at < key)
    };
    others.min_by_key(|&at| rank(at))
}
