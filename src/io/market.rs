//! Matrix Market coordinate files. The ids are the row and column numbers, from 1.

use super::columns::Roles;
use super::options::ReadOptions;
use super::records::Separator;
use super::rows::Outline;
use super::table::{Dialect, Table};
use super::text::Text;
use super::triples::{Purpose, Tally, collect};
use crate::base::error::{Result, fail, quoted};
use crate::base::numbers::Decimal;
use crate::base::runtime::Runtime;
use crate::data::{Mapping, Ratings};
use crate::matrix::Cell;
use crate::matrix::factors::{Side, Sides};

/// The ratings, and how they are laid out.
pub fn read(mut text: Text, options: &ReadOptions, runtime: &Runtime) -> Result<((Ratings, Tally), String)> {
    let name = text.name.display().to_string();
    let head = text.head();
    let banner = head.lines().next().unwrap_or_default().to_lowercase();
    let (bare, mirror) = match banner.split_whitespace().collect::<Vec<_>>()[..] {
        [
            "%%matrixmarket",
            "matrix",
            "coordinate",
            field @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
            symmetry @ ("general" | "symmetric" | "skew-symmetric"),
        ] => (field == "pattern", (symmetry != "general").then_some(if symmetry == "symmetric" { 1.0 } else { -1.0 })),
        _ => fail!(Data, "{name}, line 1: only coordinate matrices of real, integer or pattern values can be read"),
    };
    let is_comment = |line: &&str| line.starts_with('%') || line.trim().is_empty();
    let comments: usize = head.split_inclusive('\n').take_while(is_comment).map(str::len).sum();
    let sizes = head[comments..].split_inclusive('\n').next().unwrap_or_default();
    let Ok(&[users, items, entries]) =
        sizes.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>().as_deref()
    else {
        fail!(Data, "{name}: {} should give the rows, columns and entries", quoted(sizes.trim()));
    };
    text.take(comments + sizes.len());

    let width = if bare { 2 } else { 3 };
    let dialect = Dialect { width: Some(width), ..Dialect::loose(Separator::Spaces) };
    let mut table = Table::delimited(Outline { name: name.clone(), width, ..Outline::default() }, text, dialect);
    let roles = Roles { user: 0, item: 1, value: (!bare).then_some(2), ..Roles::default() };
    let options =
        ReadOptions { missing: options.missing.clone(), decimal: Some(Decimal::Point), ..ReadOptions::default() };
    let (mut ratings, tally) = collect(&mut table, roles, &options, None, Purpose::Learn, &runtime.cancel)?;
    ratings.origin.schema = None;
    if ratings.len() + tally.unrated != entries {
        fail!(Data, "{name} declares {entries} entries but has {}; is it cut short?", ratings.len() + tally.unrated);
    }
    for side in Side::BOTH {
        let size = Sides { users, items }[side];
        if let Some(id) = ratings.ids[side].iter().find(|id| !id.parse().is_ok_and(|index| (1..=size).contains(&index)))
        {
            fail!(Data, "{name}: the index {} is not from 1 to {size}", quoted(id));
        }
    }
    if let Some(sign) = mirror {
        let swapped = Sides::new(|side| ratings.ids[side.other()].clone());
        let mapping = Mapping::absorb(&swapped, &mut ratings.ids);
        let mirrored = |cell: &Cell| mapping.cell(Cell { value: sign * cell.value, ..cell.transposed() });
        let off_diagonal = ratings.cells.iter().filter(|cell| mirrored(cell).row != cell.row);
        ratings.cells.extend(off_diagonal.map(mirrored).collect::<Vec<_>>());
    }
    Ok(((ratings, tally), if mirror.is_some() { "Matrix Market, mirrored" } else { "Matrix Market" }.into()))
}
