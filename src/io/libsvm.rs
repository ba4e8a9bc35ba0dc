//! libsvm (`label index:value ...`) and libffm (`label field:index:value ...`).

use foldhash::HashMap;

use super::records::Separator;
use super::rows::{Collector, Outline, Rows};
use super::table::{Dialect, Table};
use super::text::Text;
use crate::base::error::{Error, Result, counted, fail, quoted};
use crate::base::runtime::Cancel;
use crate::data::{Column, Examples, Features, check_value};
use crate::matrix::{Entry, Sparse};

/// Rows so far. A part has its own, with its own numbering of labels and features.
pub struct Libsvm {
    fielded: bool,
    labels: Column,
    keys: Vec<(u32, u64)>,
    places: HashMap<(u32, u64), u32>,
    rows: Sparse,
}

impl Libsvm {
    pub fn new(fielded: bool) -> Self {
        let labels = Column { name: "label".into(), ..Column::default() };
        Self { fielded, labels, keys: Vec::new(), places: HashMap::default(), rows: Sparse::new(0) }
    }

    pub fn read(&mut self, text: Text, cancel: &Cancel) -> Result<()> {
        table(text).collect(self, cancel)
    }

    pub fn finish(self) -> Examples {
        let rows = self.rows.rows();
        let labels = (self.labels.codes.len() == rows).then_some(self.labels);
        Examples {
            features: Features::Indexed { keys: self.keys, rows: self.rows, fielded: self.fielded },
            labels,
            weights: None,
            rows,
        }
    }

    fn place(&mut self, key: (u32, u64)) -> u32 {
        *self.places.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as u32 - 1
        })
    }

    fn term(&self, word: &str) -> Option<((u32, u64), f32)> {
        let (field, rest) = if self.fielded { leading_number(word)? } else { (0, word) };
        let (index, value) = leading_number(rest)?;
        let value = if value == "1" { 1.0 } else { check_value(fast_float2::parse(value).ok()?).ok()? };
        Some(((field, index), value))
    }
}

/// The lines as rows of words.
pub fn table(text: Text) -> Table {
    let outline = Outline { name: text.name.display().to_string(), ..Outline::default() };
    Table::delimited(outline, text, Dialect::loose(Separator::Spaces))
}

/// The number before the first colon, and the text after it. Words are too short to repay a vector search.
#[inline(always)]
fn leading_number<T: std::str::FromStr>(word: &str) -> Option<(T, &str)> {
    let colon = word.bytes().position(|byte| byte == b':')?;
    Some((word[..colon].parse().ok()?, &word[colon + 1..]))
}

impl Examples {
    /// Collects sparse rows of `(index, value)`, as a libsvm file would hold them. `labels` has one per row.
    pub fn from_sparse(
        rows: impl IntoIterator<Item: IntoIterator<Item = (u64, f64)>>,
        labels: Option<&[f64]>,
    ) -> Result<Self> {
        let (mut all, mut entries) = (Libsvm::new(false), Vec::new());
        let check = |value, row: usize| {
            check_value(value).map_err(|problem| Error::Data(format!("row {}: {problem}", row + 1).into()))
        };
        for (row, terms) in rows.into_iter().enumerate() {
            for (index, value) in terms.into_iter().filter(|term| term.1 != 0.0) {
                entries.push(Entry { index: all.place((0, index)), value: check(value, row)? });
            }
            all.rows.push_row(entries.drain(..));
        }
        if labels.is_some_and(|labels| labels.len() != all.rows.rows()) {
            fail!(Data, "there must be one label for each of the {}", counted(all.rows.rows(), "row"));
        }
        for (row, &label) in labels.unwrap_or_default().iter().enumerate() {
            all.labels.codes.push(all.labels.values.intern(&check(label, row)?.to_string()));
        }
        Ok(all.finish())
    }
}

impl Collector for Libsvm {
    type Part = Self;

    fn parse(&self, rows: &mut impl Rows) -> Result<Self> {
        let (mut part, mut entries) = (Self::new(self.fielded), Vec::new());
        while rows.advance()? {
            let mut words =
                (0..rows.width()).map(|column| rows.text(column)).take_while(|word| !word.starts_with('#')).peekable();
            let problem =
                |word, wanted| Error::Data(format!("{}: {} is not {wanted}", rows.place(), quoted(word)).into());
            if words.peek().is_none() {
                continue;
            }
            if let Some(label) = words.next_if(|word| !word.contains(':')) {
                fast_float2::parse(label)
                    .ok()
                    .and_then(|label| check_value(label).ok())
                    .ok_or_else(|| problem(label, "a finite number"))?;
                part.labels.codes.push(part.labels.values.intern(label));
            }
            for word in words.filter(|word| !word.starts_with("qid:")) {
                let form = if self.fielded {
                    "field:index:value with a finite value"
                } else {
                    "index:value with a finite value"
                };
                let (key, value) = self.term(word).ok_or_else(|| problem(word, form))?;
                entries.extend((value != 0.0).then(|| Entry { index: part.place(key), value }));
            }
            part.rows.push_row(entries.drain(..));
            if ![0, part.rows.rows()].contains(&part.labels.codes.len()) {
                return Err(Error::Data(format!("{}: some rows have a label and some have none", rows.place()).into()));
            }
        }
        Ok(part)
    }

    fn merge(&mut self, part: Self) -> Result<()> {
        let labels = self.labels.values.absorb(&part.labels.values);
        self.labels.codes.extend(part.labels.codes.iter().map(|&code| labels[code as usize]));
        let places: Vec<u32> = part.keys.iter().map(|&key| self.place(key)).collect();
        for row in 0..part.rows.rows() {
            self.rows.push_row(
                part.rows.row(row).iter().map(|entry| Entry { index: places[entry.index as usize], ..*entry }),
            );
        }
        Ok(())
    }
}
