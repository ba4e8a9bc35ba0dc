//! Splits text into records and cells. Besides CSV this has to serve `::` and aligned columns.

use std::borrow::Cow;

use super::cells::is_formula;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Separator {
    Tab = b'\t',
    Colons = b':',
    Semicolon = b';',
    Comma = b',',
    Pipe = b'|',
    /// Any run of spaces and tabs.
    Spaces = b' ',
}

impl Separator {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tab => "tabs",
            Self::Colons => "::",
            Self::Semicolon => "semicolons",
            Self::Comma => "commas",
            Self::Pipe => "pipes",
            Self::Spaces => "spaces",
        }
    }
}

pub const NO_BREAK_SPACES: [char; 3] = ['\u{A0}', '\u{2007}', '\u{202F}'];

/// A quoted cell that never closes.
#[derive(Debug)]
pub struct OpenQuote;

pub struct Splitter<'a> {
    text: &'a str,
    separator: Separator,
    /// Where the current record starts, and where the next does.
    pub start: usize,
    pub end: usize,
    /// The current record. Spaces around a cell are dropped, unless they are inside its quotes.
    pub cells: Vec<Cow<'a, str>>,
}

impl<'a> Splitter<'a> {
    pub fn new(text: &'a str, separator: Separator) -> Self {
        Self { text, separator, start: 0, end: 0, cells: Vec::new() }
    }

    /// Moves to the next record, which may be a blank line; false at the end of the text.
    #[inline(always)]
    pub fn advance(&mut self) -> Result<bool, OpenQuote> {
        let (bytes, separator) = (self.text.as_bytes(), self.separator);
        let mut at = self.end;
        if at >= bytes.len() {
            return Ok(false);
        }
        self.start = at;
        self.cells.clear();
        loop {
            // One comparison sends padding, quotes and apostrophes to the slow path.
            let plain = bytes.get(at).is_some_and(|&byte| byte.cast_signed() > b'\''.cast_signed());
            at = if plain { self.push_plain(at) } else { self.push_padded(at)? };
            match bytes.get(at) {
                None | Some(b'\n') => break,
                Some(b'\r') => {
                    at += usize::from(bytes.get(at + 1) == Some(&b'\n'));
                    break;
                }
                _ => at += 1 + usize::from(separator == Separator::Colons),
            }
        }
        self.end = bytes.len().min(at + 1);
        Ok(true)
    }

    #[inline(always)]
    fn push_plain(&mut self, start: usize) -> usize {
        let end = end_of_cell(self.text.as_bytes(), start, self.separator);
        let cell = &self.text[start..end];
        let is_trimmed = cell.as_bytes().last().is_some_and(|&byte| byte.cast_signed() > b' '.cast_signed());
        self.cells.push(Cow::Borrowed(if is_trimmed { cell } else { cell.trim_end() }));
        end
    }

    fn push_padded(&mut self, start: usize) -> Result<usize, OpenQuote> {
        let (bytes, separator) = (self.text.as_bytes(), self.separator);
        let start = skip_padding(bytes, start, separator);
        if separator == Separator::Spaces
            && !self.cells.is_empty()
            && matches!(bytes.get(start), None | Some(b'\n' | b'\r'))
        {
            return Ok(start);
        }
        let quoted = if bytes.get(start) == Some(&b'"') { closing_quote(bytes, start, separator)? } else { None };
        let Some((close, escape)) = quoted else {
            let end = end_of_cell(bytes, start, separator);
            self.cells.push(unguarded(self.text[start..end].trim()).into());
            return Ok(end);
        };
        let inside = unguarded(self.text[start + 1..close].trim_matches(NO_BREAK_SPACES));
        self.cells.push(if inside.contains('"') { inside.replace(escape, "\"").into() } else { inside.into() });
        Ok(end_of_cell(bytes, close + 1, separator))
    }

    /// The current record as it stands in the text.
    pub fn record(&self) -> &'a str {
        self.text[self.start..self.end].trim_ascii()
    }

    #[inline(always)]
    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.is_empty())
    }
}

/// A cell without the apostrophe that keeps a spreadsheet from running it.
fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}

fn skip_padding(bytes: &[u8], start: usize, separator: Separator) -> usize {
    let is_padding = |byte: &&u8| **byte == b' ' || **byte == b'\t' && separator != Separator::Tab;
    start + bytes[start..].iter().take_while(is_padding).count()
}

#[inline(always)]
fn ends_cell(bytes: &[u8], at: usize, separator: Separator) -> bool {
    match (bytes.get(at), separator) {
        (None | Some(b'\n' | b'\r'), _) | (Some(b'\t'), Separator::Spaces) => true,
        (Some(b':'), Separator::Colons) => bytes.get(at + 1) == Some(&b':'),
        (Some(&byte), _) => byte == separator as u8,
    }
}

/// Looks at eight bytes at once for the separator or a control character, so a short cell costs no loop.
#[inline(always)]
fn end_of_cell(bytes: &[u8], mut at: usize, separator: Separator) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    while let Some(&word) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(word);
        let found = below(word ^ (ONES * separator as u64), 1) | below(word, 14);
        at += found.trailing_zeros() as usize / 8;
        if found != 0 {
            if ends_cell(bytes, at, separator) {
                return at;
            }
            at += 1;
        }
    }
    (at..bytes.len()).find(|&at| ends_cell(bytes, at, separator)).unwrap_or(bytes.len())
}

/// Where the cell that opens at `open` closes, and how it spells a quote: doubled, or failing that after a
/// backslash. `None` if the quotes do not wrap the cell, as in `"Heroes" (live)`, which is then plain text.
fn closing_quote(bytes: &[u8], open: usize, separator: Separator) -> Result<Option<(usize, &'static str)>, OpenQuote> {
    let closes = |at: usize| {
        ends_cell(bytes, at + 1, separator) || ends_cell(bytes, skip_padding(bytes, at + 1, separator), separator)
    };
    let quotes = || memchr::memchr_iter(b'"', &bytes[open + 1..]).map(|offset| open + 1 + offset);
    let mut doubled = quotes();
    let close = loop {
        match doubled.next() {
            Some(at) if bytes.get(at + 1) == Some(&b'"') => _ = doubled.next(),
            close => break close,
        }
    };
    if let Some(close) = close.filter(|&at| closes(at)) {
        return Ok(Some((close, "\"\"")));
    }
    let same_line = |&at: &usize| memchr::memchr(b'\n', &bytes[open..at]).is_none();
    match quotes().find(|&at| bytes[at - 1] != b'\\').filter(|&at| closes(at)).filter(same_line) {
        Some(close) => Ok(Some((close, "\\\""))),
        None if close.as_ref().is_some_and(same_line) => Ok(None),
        None => Err(OpenQuote),
    }
}

/// The length of the whole records at the start of `bytes`, after which more text follows.
pub fn end_of_records(bytes: &[u8], separator: Separator) -> usize {
    // The last byte is held back: it may be the first half of a CRLF or of a doubled quote.
    let last_break = |from: usize, to: usize| {
        let at = from + memchr::memrchr2(b'\n', b'\r', bytes.get(from..to.min(bytes.len() - 1))?)?;
        Some(at + 1 + usize::from(bytes[at..].starts_with(b"\r\n")))
    };
    let (mut outside, mut search, mut end) = (0, 0, 0);
    while let Some(open) = memchr::memchr(b'"', &bytes[search..]).map(|offset| search + offset) {
        search = open + 1;
        let padding =
            bytes[..open].iter().rev().take_while(|&&byte| byte == b' ' && separator != Separator::Spaces).count();
        let before = (open - padding).checked_sub(1);
        if before.is_none_or(|at| {
            ends_cell(bytes, at - usize::from(separator == Separator::Colons && at > 0 && bytes[at] == b':'), separator)
        }) {
            end = last_break(outside, open).unwrap_or(end);
            match closing_quote(bytes, open, separator) {
                Ok(Some((close, _))) => (outside, search) = (close + 1, close + 1),
                Ok(None) => outside = open,
                Err(OpenQuote) => return end,
            }
        }
    }
    last_break(outside, bytes.len()).unwrap_or(end)
}
