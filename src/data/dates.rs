//! Times: epoch numbers, ISO 8601 and the usual other spellings. Without an offset, a time counts as UTC.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;

use super::origin::DateOrder;

/// Seconds since 1970 when day and month are read either way. A reading that makes no date is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub month_first: f64,
    pub day_first: f64,
}

impl Moment {
    /// From a number or a text.
    pub fn from_cell(cell: &str) -> Option<Self> {
        fast_float2::parse(cell).map_or_else(|_| Self::from_text(cell, None), Self::from_number)
    }

    pub fn seconds(self, order: DateOrder) -> f64 {
        if order == DateOrder::DayFirst { self.day_first } else { self.month_first }
    }

    /// Whether a number is likelier to be a time than anything else: from 1979 to 2099.
    pub fn is_epoch(count: f64) -> bool {
        Self::from_number(count).is_some_and(|moment| (3e8..4.1e9).contains(&moment.month_first))
    }

    /// From seconds, or from the milli-, micro- or nanoseconds that any larger number must be.
    pub fn from_number(mut count: f64) -> Option<Self> {
        while count.is_finite() && count.abs() >= 1e11 {
            count /= 1000.0;
        }
        count.is_finite().then_some(Self { month_first: count, day_first: count })
    }

    pub fn from_text(text: &str, order: Option<DateOrder>) -> Option<Self> {
        const PLAIN: [&str; 10] = [
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%d.%m.%Y",
            "%d %b %Y",
            "%d %B %Y",
            "%d-%b-%Y",
            "%b %d, %Y",
            "%B %d, %Y",
            "%b %d %Y",
        ];
        if !text.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        if let Some(seconds) = PLAIN.iter().find_map(|format| seconds(text, format)) {
            return Self::from_number(seconds);
        }
        let read = |wanted, formats: [&str; 2]| {
            let allowed = order.is_none_or(|order| order == wanted);
            formats.iter().filter(|_| allowed).find_map(|format| seconds(text, format)).unwrap_or(f64::NAN)
        };
        let month_first = read(DateOrder::MonthFirst, ["%m/%d/%Y", "%m-%d-%Y"]);
        let day_first = read(DateOrder::DayFirst, ["%d/%m/%Y", "%d-%m-%Y"]);
        (month_first.is_finite() || day_first.is_finite()).then_some(Self { month_first, day_first })
    }
}

fn seconds(text: &str, format: &str) -> Option<f64> {
    let prefix = |format: &str| {
        BrokenDownTime::parse_prefix(format, text).ok().and_then(|(date, used)| Some((date.to_date().ok()?, used)))
    };
    let (date, used) = match prefix(format)? {
        // Two digits are a short year, and only at the end of a date.
        (date, _) if date.year() < 1000 => prefix(&format!("{}%y", format.strip_suffix("%Y")?))?,
        parsed => parsed,
    };
    let days = date.to_datetime(Time::MIN).duration_since(DateTime::from(Date::constant(1970, 1, 1))).as_secs_f64();
    match text.get(used..)?.trim_start_matches(['T', ',', ' ']) {
        "" => Some(days),
        clock => Some(days + time_of_day(clock)?),
    }
}

fn time_of_day(text: &str) -> Option<f64> {
    ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"].iter().find_map(|format| {
        let (clock, used) = BrokenDownTime::parse_prefix(format, text).ok()?;
        let offset = match text.get(used..)?.trim_start() {
            "" | "Z" | "UTC" | "GMT" => 0,
            zone => ["%:z", "%z", "%:::z"]
                .iter()
                .find_map(|format| BrokenDownTime::parse(format, zone).ok()?.offset())?
                .seconds(),
        };
        Some(clock.to_time().ok()?.duration_since(Time::MIN).as_secs_f64() - f64::from(offset))
    })
}
