//! Cells to be written. In CSV and TSV they stay text in a spreadsheet, and read back exactly.

use crate::base::ids::IdType;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// In a column of numbers, one that is already spelled, or nothing.
    Text(&'a str),
    Count(usize),
    Number(f32),
    Exact(f64),
}

/// A column's name, and its type in the formats that have types.
pub type Field<'a> = (&'a str, IdType);

/// Whether a spreadsheet would run the cell, with any apostrophes before it left aside.
pub fn is_formula(cell: &str) -> bool {
    match cell.trim_start_matches('\'').as_bytes() {
        [b'=', ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => rest.iter().any(|byte| matches!(byte, b'(' | b'|' | b'!')),
        _ => false,
    }
}

/// Appends `text` as one CSV cell: quoted if it has to be, and after an apostrophe if a spreadsheet would run it.
pub fn push_csv_cell(line: &mut String, text: &str) {
    push_cell(line, text, b',');
}

/// The separator is a comma or a tab.
#[inline(always)]
pub fn push_cell(line: &mut String, text: &str, separator: u8) {
    // Most cells are numbers and codes, in which nothing needs a second look.
    let is_plain = |byte: u8| byte >= b'-' && byte != b';';
    if text.bytes().fold(true, |all, byte| all & is_plain(byte)) && !text.starts_with(['=', '-', '@']) {
        line.push_str(text);
    } else {
        push_guarded(line, text, separator);
    }
}

fn push_guarded(line: &mut String, text: &str, separator: u8) {
    let guard = if is_formula(text) { "'" } else { "" };
    // A spreadsheet may also split at semicolons and tabs, which would start a new cell in mid-text.
    let splits = |byte| byte == separator || matches!(byte, b'"' | b'\n' | b'\r' | b'\t' | b';');
    if text.bytes().any(splits) || text.trim_ascii().len() < text.len() {
        line.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        line.extend([guard, text]);
    }
}
