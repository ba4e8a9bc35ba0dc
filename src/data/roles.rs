//! Tells from a column's values, not its name or spelling, what kind of features it holds.

use foldhash::HashSet;

use super::dates::Moment;
use super::examples::{Column, Role};
use super::origin::DateOrder;
use super::words::words;

/// One distinct number of a column, with the rows that have it and the sum of their standardized labels.
#[derive(Clone, Copy)]
struct Level {
    number: f64,
    rows: f64,
    labels: f64,
}

/// `labels` must have mean 0 and variance 1, or all be 0.
pub fn role_of(column: &Column, labels: &[f32]) -> Role {
    let numbers = || column.values.iter().map(|value| column.number(value));
    // A few words among many amounts are broken cells, which the encoder will name.
    let unread = numbers().filter(Result::is_err).take(4).count();
    if unread > 3 || 10 * unread > column.values.len() {
        return role_of_words(column);
    }
    let mut sums = vec![(0.0, 0.0); column.values.len()];
    for (&code, &label) in column.codes.iter().zip(labels) {
        sums[code as usize] = (sums[code as usize].0 + 1.0, sums[code as usize].1 + f64::from(label));
    }
    let level =
        |(number, (rows, labels)): (Result<Option<f64>, _>, _)| Some(Level { number: number.ok()??, rows, labels });
    let mut levels: Vec<Level> = numbers().zip(sums).filter_map(level).collect();
    levels.sort_by(|a, b| a.number.total_cmp(&b.number));
    let padded = column
        .values
        .iter()
        .any(|value| value.len() > 1 && value.starts_with('0') && value.bytes().all(|byte| byte.is_ascii_digit()));
    match levels.len() > 2 && !padded && is_ordered(&levels) {
        true if levels.iter().all(|level| Moment::is_epoch(level.number)) && date_order(column).is_some() => Role::Date,
        true => Role::Number,
        false => Role::Category,
    }
}

/// For cells that are not numbers.
fn role_of_words(column: &Column) -> Role {
    let sample = Vec::from_iter(column.sample());
    let mostly = |test: &dyn Fn(&str) -> bool| 2 * sample.iter().filter(|cell| test(cell)).count() > sample.len();
    let is_vector =
        |cell: &str| vector(cell).is_some_and(|numbers| numbers.len() >= 4 && numbers.iter().any(|x| x.fract() != 0.0));
    let is_phrase = |cell: &str| words(cell, |words| words.len() > 1) && (cell.contains(' ') || !cell.is_ascii());
    // A title that many rows repeat is a category.
    let counts = column.values.iter().zip(column.counts());
    let repeats = counts.filter(|(value, _)| !value.is_empty()).map(|(_, count)| count - 1).sum::<usize>();
    let is_text = mostly(&is_phrase) && repeats < 2 * column.values.len();
    if mostly(&is_vector) {
        return Role::Vector;
    }
    match list_separator(column) {
        _ if sample.len() > 2 && date_order(column).is_some() => Role::Date,
        None | Some(' ') if is_text => Role::Text,
        Some(_) => Role::List,
        None => Role::Category,
    }
}

/// The order of day and month, if every cell is a date and only one reading is left.
pub fn date_order(column: &Column) -> Option<DateOrder> {
    let (mut orders, mut differ) = (vec![DateOrder::MonthFirst, DateOrder::DayFirst], false);
    orders.retain(|&order| column.dates.is_none_or(|given| given == order));
    for cell in column.filled() {
        let moment = Moment::from_cell(cell)?;
        orders.retain(|&order| moment.seconds(order).is_finite());
        differ |= moment.day_first != moment.month_first;
    }
    orders.first().copied().filter(|_| orders.len() == 1 || !differ)
}

/// A cell's numbers, however a list or an array was printed.
pub fn vector(cell: &str) -> Option<Vec<f32>> {
    let parts = cell.split(|c: char| c.is_whitespace() || "[]{}(),;|".contains(c)).filter(|part| !part.is_empty());
    parts.map(|part| fast_float2::parse(part).ok().filter(|x: &f32| x.is_finite())).collect()
}

/// Whether neighbouring values are alike: in their labels where the data shows that, else in how often they occur.
fn is_ordered(levels: &[Level]) -> bool {
    let rows: f64 = levels.iter().map(|level| level.rows).sum();
    if levels.iter().any(|level| level.number.fract() != 0.0) {
        return true;
    }
    // Each sum is chi-squared if the labels do not depend on the column, so what exceeds its count is signal.
    let freedom = levels.len() as f64 - 1.0;
    let mean = |level: &Level| level.labels / level.rows;
    let spread: f64 = levels.iter().map(|level| level.labels * mean(level)).sum::<f64>() - freedom;
    let jump = |pair: &[Level]| (mean(&pair[0]) - mean(&pair[1])).powi(2) / (1.0 / pair[0].rows + 1.0 / pair[1].rows);
    let jumps = levels.windows(2).map(jump).sum::<f64>() - freedom;
    let significant = |excess: f64, freedom: f64| excess > 5.0 * (2.0 * freedom).sqrt();
    if significant(jumps, freedom) {
        return jumps < 0.4 * spread;
    }
    let bands = levels.chunks(levels.len().div_ceil(8));
    let band = |band: &[Level]| {
        band.iter().map(|level| level.labels).sum::<f64>().powi(2) / band.iter().map(|level| level.rows).sum::<f64>()
    };
    if significant(bands.map(band).sum::<f64>() - 7.0, 7.0) || levels.len() as f64 > rows / 2.0 {
        return true;
    }
    // The labels are silent. Counts and prices crowd into part of their range and thin out smoothly; ids do not.
    let (low, high) = (levels[0].number, levels[levels.len() - 1].number);
    let mut thirds = [0.0; 3];
    levels.iter().for_each(|level| thirds[((3.0 * (level.number - low) / (high - low)) as usize).min(2)] += level.rows);
    let crowded = thirds.iter().any(|&third| third > 0.6 * rows);
    let is_smooth = |pair: &&[Level]| (pair[0].rows - pair[1].rows).abs() <= 0.5 * pair[0].rows.max(pair[1].rows) + 2.0;
    crowded && levels.windows(2).filter(is_smooth).count() as f64 > 0.7 * freedom
}

/// The character between the values of a cell, if splitting at it leaves fewer distinct values than the cells had.
pub fn list_separator(column: &Column) -> Option<char> {
    let cells = column.values.len();
    ['|', ';', ',', ' '].into_iter().find(|&separator| {
        let split = column.values.iter().filter(|cell| parts(cell, separator).count() > 1).count();
        let distinct = || column.values.iter().flat_map(|cell| parts(cell, separator)).collect::<HashSet<_>>().len();
        match separator {
            '|' => 10 * split > cells,
            ' ' => 2 * split > cells && 4 * distinct() < cells,
            _ => 4 * split > cells && distinct() < cells,
        }
    })
}

/// The values in a cell. Brackets and quotes, as in a printed list, are dropped.
pub fn parts(cell: &str, separator: char) -> impl Iterator<Item = &str> {
    cell.split(separator).map(|part| part.trim_matches([' ', '[', ']', '\'', '"'])).filter(|part| !part.is_empty())
}
