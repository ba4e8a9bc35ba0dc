//! Tells a table's separator from its first lines.

use super::records::{Separator, Splitter};
use super::rows::SAMPLE_ROWS;

/// One of the first records of a file.
pub struct Record {
    /// Where it starts and ends in the text.
    pub span: std::ops::Range<usize>,
    pub cells: Vec<String>,
}

/// The first records, split in one way.
pub struct Sample {
    pub separator: Separator,
    /// Without the blank ones.
    pub records: Vec<Record>,
    /// The most common number of cells.
    pub width: usize,
    /// How many records have that many.
    agreeing: usize,
}

impl Sample {
    pub fn split(text: &str, separator: Separator) -> Self {
        // Two spaces for the two bytes, so that the spans hold.
        let spaced = (separator == Separator::Spaces && text.contains('\u{A0}')).then(|| text.replace('\u{A0}', "  "));
        let (mut splitter, mut records) = (Splitter::new(spaced.as_deref().unwrap_or(text), separator), Vec::new());
        while records.len() < SAMPLE_ROWS && splitter.advance().unwrap_or(false) {
            if !splitter.is_blank() {
                let cells = splitter.cells.iter().map(|cell| cell.to_string()).collect();
                records.push(Record { span: splitter.start..splitter.end, cells });
            }
        }
        // Of equally common widths the later wins, since titles come first.
        let mut tally = std::collections::BTreeMap::new();
        for (position, record) in records.iter().enumerate() {
            let entry = tally.entry(record.cells.len()).or_insert((0, 0));
            *entry = (entry.0 + 1, position);
        }
        let (width, (agreeing, _)) = tally.into_iter().max_by_key(|&(_, rank)| rank).unwrap_or((1, (0, 0)));
        Self { separator, records, width, agreeing }
    }

    /// The separator that gives the most records one width. Spaces are common inside cells, so they come last.
    pub fn sniff(text: &str) -> Self {
        use Separator::*;
        let candidates = [Pipe, Comma, Semicolon, Colons, Tab].map(|separator| Self::split(text, separator));
        let best = candidates
            .into_iter()
            .filter(|sample| sample.width > 1)
            .max_by_key(|sample| (sample.agreeing, sample.width > 2));
        match (best, Self::split(text, Spaces)) {
            // Columns aligned with runs of tabs, or spaces with decimal commas.
            (Some(best), spaces)
                if best.separator == Tab && best.agreeing < spaces.agreeing && best.is_ragged_by_padding() =>
            {
                spaces
            }
            (Some(best), spaces)
                if best.width == 2 && spaces.width > 2 && spaces.agreeing >= best.agreeing && spaces.is_numeric() =>
            {
                spaces
            }
            (Some(best), _) => best,
            (None, spaces) => spaces,
        }
    }

    fn is_ragged_by_padding(&self) -> bool {
        let filled = |record: &Record| record.cells.iter().filter(|cell| !cell.is_empty()).count();
        self.records.windows(2).all(|pair| filled(&pair[0]) == filled(&pair[1]))
    }

    /// Whether the last cells of the last record read as numbers.
    fn is_numeric(&self) -> bool {
        let last = self.records.last().map_or(&[][..], |record| &record.cells[..]);
        last.len() > 2
            && !last[..2].iter().any(|cell| cell.contains(SEPARATORS))
            && last[2..].iter().all(|cell| crate::base::numbers::is_number(cell))
    }
}

const SEPARATORS: [char; 5] = [',', ';', '|', ':', '\t'];
