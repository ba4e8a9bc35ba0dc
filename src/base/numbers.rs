//! Numbers as people write them.

use crate::base::choices::choice;
use crate::base::error::quoted;
use crate::base::setting::message;

choice! {
    /// The decimal mark of numbers.
    Decimal {
        /// 1,234.5
        Point,
        /// 1.234,5
        Comma,
    }
}

/// Whether a cell says that it has no value, as R, spreadsheets and databases write that.
pub fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "null", "\\N"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The codes that the user has given for "not rated".
pub struct Missing<'a> {
    texts: &'a [String],
    numbers: Vec<f32>,
}

impl<'a> Missing<'a> {
    pub fn new(texts: &'a [String]) -> Self {
        Self { texts, numbers: texts.iter().filter_map(|text| Some(parse(text, None).ok()?? as f32)).collect() }
    }

    pub fn has_text(&self, cell: &str) -> bool {
        self.texts.iter().any(|text| text == cell)
    }

    #[inline(always)]
    pub fn has_number(&self, number: f32) -> bool {
        !self.numbers.is_empty() && self.numbers.contains(&number)
    }
}

/// Whether the cells mix the likes of `15` and `2.500`, as no program prints fractions.
pub fn look_grouped<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    cells.clone().any(|cell| cell.parse::<i64>().is_ok())
        && cells.filter(|cell| cell.ends_with('0')).any(|cell| refuse_grouped(cell).is_err())
}

/// Refuses a number whose point may be a thousands mark.
#[inline(always)]
pub fn refuse_grouped(cell: &str) -> Result<(), String> {
    if cell.len() < 5 || cell.as_bytes()[cell.len() - 4] != b'.' {
        return Ok(());
    }
    match (parse(cell, Some(Decimal::Point)), parse(cell, Some(Decimal::Comma))) {
        (Ok(Some(a)), Ok(Some(b))) => Err(ambiguous(cell, a, b)),
        _ => Ok(()),
    }
}

fn ambiguous(cell: &str, a: f64, b: f64) -> String {
    message!("{} may be {a} or {b}; say which with {Decimal} point or {Decimal} comma", quoted(cell))
}

/// Whether a cell is a number under either decimal mark.
pub fn is_number(cell: &str) -> bool {
    [Decimal::Point, Decimal::Comma].into_iter().any(|mark| matches!(parse(cell, Some(mark)), Ok(Some(_))))
}

/// 1 or 0, if a cell says yes or no.
pub fn truth(cell: &str) -> Option<f64> {
    ["false", "true", "no", "yes"].iter().position(|word| cell.eq_ignore_ascii_case(word)).map(|at| (at % 2) as f64)
}

/// The decimal mark, if some cell reads under one mark only.
pub fn decimal_mark<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Decimal> {
    let reads = |cell, mark| matches!(parse(cell, Some(mark)), Ok(Some(_)));
    cells.filter(|cell| cell.contains([',', '.'])).find_map(|cell| {
        match (reads(cell, Decimal::Point), reads(cell, Decimal::Comma)) {
            (true, false) => Some(Decimal::Point),
            (false, true) => Some(Decimal::Comma),
            _ => None,
        }
    })
}

/// Reads a cell; `None` if it is missing. With no `mark`, a point is decimal and `1,234` is refused.
#[inline(always)]
pub fn parse(cell: &str, mark: Option<Decimal>) -> Result<Option<f64>, String> {
    if let &[digit @ b'0'..=b'9'] = cell.as_bytes() {
        return Ok(Some((digit - b'0').into()));
    }
    match fast_float2::parse(cell) {
        Ok(number) if mark != Some(Decimal::Comma) => Ok(Some(number)),
        _ => parse_spelled(cell.trim(), mark),
    }
}

fn parse_spelled(cell: &str, mark: Option<Decimal>) -> Result<Option<f64>, String> {
    if is_missing(cell) {
        return Ok(None);
    }
    let read = |mark| {
        ungrouped(&cell.replace('\u{2212}', "-"), mark).and_then(|plain| fast_float2::parse::<f64, _>(plain).ok())
    };
    match (mark, read(Decimal::Point), read(Decimal::Comma)) {
        (Some(Decimal::Point), Some(number), _) | (Some(Decimal::Comma), _, Some(number)) => Ok(Some(number)),
        (None, Some(a), Some(b)) if a != b && cell.contains(',') => Err(ambiguous(cell, a, b)),
        (None, Some(number), _) | (None, _, Some(number)) => Ok(Some(number)),
        (_, None, None) => Err(format!("{} is not a number", quoted(cell))),
        _ => Err(message!("{} has another decimal mark than the numbers before it; see {Decimal}", quoted(cell))),
    }
}

/// The number with a decimal point and no thousands marks, if those stand every three digits.
fn ungrouped(cell: &str, mark: Decimal) -> Option<String> {
    let (point, thousands) = if mark == Decimal::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = cell.split_once(point).map_or((cell, None), |(whole, fraction)| (whole, Some(fraction)));
    let groups: Vec<&str> = whole.split([thousands, ' ', '\u{A0}', '\u{202F}', '\'']).collect();
    let first = groups[0].trim_start_matches(['-', '+']);
    let regular = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit()));
    (groups.len() == 1 || regular)
        .then(|| groups.concat() + &fraction.map_or(String::new(), |digits| format!(".{digits}")))
}
