//! Collects a column of times, whose order of day and month may be settled only by its last row.

use super::rows::{Outline, Rows};
use crate::base::error::quoted;
use crate::base::setting::message;
use crate::data::Moment;
use crate::data::{DateOrder, Times};

/// The times so far, read month first, and those rows that read otherwise day first.
#[derive(Default)]
pub struct Clock {
    seconds: Vec<f64>,
    day_first: Vec<(usize, f64)>,
    problem: Option<String>,
    /// The lines of one order share their time, which is then parsed once.
    previous: (String, Option<Moment>),
}

impl Clock {
    #[inline(always)]
    pub fn read(&mut self, rows: &impl Rows, column: usize, order: Option<DateOrder>, outline: &Outline) {
        if self.problem.is_some() {
            return;
        }
        let number = || rows.number(column).ok().flatten().and_then(Moment::from_number);
        // Once a row has had a date, the next most likely has one too.
        let moment = match self.previous.1 {
            None => number().or_else(|| self.parse(rows.text(column), order)),
            Some(_) => self.parse(rows.text(column), order).or_else(number),
        };
        let Some(moment) = moment else {
            let problem = format!("{} is not a time", quoted(rows.text(column)));
            self.problem = Some(outline.error(rows, column, problem).message().text().into());
            return;
        };
        if moment.day_first != moment.month_first {
            self.day_first.push((self.seconds.len(), moment.day_first));
        }
        self.seconds.push(moment.month_first);
    }

    fn parse(&mut self, text: &str, order: Option<DateOrder>) -> Option<Moment> {
        if self.previous.0 != text {
            text.clone_into(&mut self.previous.0);
            self.previous.1 = Moment::from_text(text, order);
        }
        self.previous.1
    }

    pub fn append(&mut self, other: Self) {
        self.day_first.extend(other.day_first.iter().map(|&(row, seconds)| (self.seconds.len() + row, seconds)));
        self.seconds.extend(other.seconds);
        self.problem = self.problem.take().or(other.problem);
    }

    /// One date past the twelfth decides the order for the whole column; without one, the `known` order does.
    pub fn finish(mut self, outline: &Outline, column: usize, known: Option<DateOrder>) -> (Times, Option<DateOrder>) {
        let month_first = self.day_first.iter().all(|&(row, _)| self.seconds[row].is_finite());
        let day_first = self.day_first.iter().all(|(_, seconds)| seconds.is_finite());
        let unreadable =
            |why: &str| (Times::Unreadable(format!("{}, {}: {why}", outline.name, outline.label(column))), known);
        let order = match (self.problem, month_first, day_first) {
            (Some(problem), ..) => return (Times::Unreadable(problem), known),
            (None, true, true) if known.is_some() || self.day_first.is_empty() => known,
            (None, true, true) => {
                return unreadable(&message!(
                    "day and month could be either way round; add {Dates} day-first or {Dates} month-first"
                ));
            }
            (None, false, false) => return unreadable("some dates have the day first and some the month"),
            (None, false, true) => Some(DateOrder::DayFirst),
            (None, true, false) => Some(DateOrder::MonthFirst),
        };
        if order == Some(DateOrder::DayFirst) {
            self.day_first.iter().for_each(|&(row, seconds)| self.seconds[row] = seconds);
        }
        (Times::Seconds(self.seconds), order)
    }
}
