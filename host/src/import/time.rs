//! Reads times. What could mean two moments is refused, with the option that settles it.

use std::sync::LazyLock;

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex_lite::Regex;

use crate::model::{Error, Result, clipped};

/// Year-first spellings that are not ISO 8601.
static YEAR_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?ix) ^ (\d{4}) [-/.] (\d\d?) [-/.] (\d\d?)
          (?: (?: T | ,? \s+ ) (\d\d?) ( :\d\d (?: :\d\d (?: [.,] \d+ )? )? ) [\s\u{a0}\u{202f}]* ( [AP]M )? )?
          \s* ( Z | UTC | GMT )? \s* ( [+-] \d\d (?: :? \d\d )? )? (?: \s+ UTC )? $",
    )
    .expect("a valid pattern")
});

/// Slips in a pattern that `strptime` would take, and then read as another time.
const SLIPS: [(&str, &str); 2] = [
    (r"%[-_0]?[HIkl][:.]?%m", "%m is the month; minutes are %M"),
    (r"%M[:.]?%s", "%s is a whole time since 1970; seconds are %S"),
];

/// Reads a time as `import` does by default: year first, or counted from the Unix epoch, and UTC unless
/// it gives an offset.
pub fn parse_time(text: &str) -> Result<Timestamp> {
    let advice = "write it as 2013-04-03T15:05:00Z";
    TimeReader { advice, ..TimeReader::new(None, None)? }.read(text)
}

pub(super) struct TimeReader {
    zone: Option<TimeZone>,
    format: Option<Format>,
    /// Some time had no offset, with no zone given.
    assumed_utc: bool,
    /// The earliest and latest time read.
    span: Option<(Timestamp, Timestamp)>,
    /// What to do about a spelling that is not read as it is.
    advice: &'static str,
}

impl TimeReader {
    pub fn new(zone: Option<&str>, format: Option<&str>) -> Result<Self> {
        let zone = zone.map(|name| {
            // A POSIX zone such as UTC+2 means the opposite of what it seems to, so only these two forms pass.
            let is_offset = name.starts_with(['+', '-']);
            let zone = if is_offset {
                DateTimeParser::new().parse_time_zone(name)
            } else {
                TimeZone::get(name)
            };
            zone.map_err(|_| {
                Error::Input(format!(
                    "no time zone is called {name:?}; try Europe/Amsterdam or +02:00"
                ))
            })
        });
        let advice = "say how it is spelled with --time-format: a pattern such as '%d/%m/%Y %H:%M', \
                      or seconds or milliseconds";
        Ok(Self {
            zone: zone.transpose()?,
            format: format.map(Format::parse).transpose()?,
            assumed_utc: false,
            span: None,
            advice,
        })
    }

    /// For the summary. A misread unit or order of fields shows in the span.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let utc = "Took times with no offset as UTC; --timezone names another zone.";
        let span = self.span.map(|(first, last)| format!("The times run from {first} to {last}."));
        span.into_iter().chain(self.assumed_utc.then(|| utc.into()))
    }

    pub fn read(&mut self, text: &str) -> Result<Timestamp> {
        let text = text.trim();
        let reading = match &self.format {
            Some(Format::SinceEpoch(unit)) => since_epoch(text, *unit),
            Some(Format::Pattern(pattern)) => formatted(pattern, text),
            None => usual(text).map_err(|cause| format!("{cause}; {}", self.advice)),
        };
        let time = reading.and_then(|reading| self.resolve(reading)).map_err(|cause| {
            Error::Input(format!("cannot read the time {:?}: {cause}", clipped(text, 100)))
        })?;
        self.span =
            Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        Ok(time)
    }

    fn resolve(&mut self, reading: Reading) -> Result<Timestamp, String> {
        let (local, zone) = match reading {
            Reading::Moment(moment) => return Ok(moment),
            Reading::Local(local, zone) => (local, zone),
        };
        let zone = zone.as_ref().or(self.zone.as_ref()).unwrap_or_else(|| {
            static UTC: TimeZone = TimeZone::UTC;
            self.assumed_utc = true;
            &UTC
        });
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                offset.to_timestamp(local).map_err(out_of_range)
            }
            // Where the clocks change at midnight, a date alone still means the start of its day.
            AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. }
                if local.time() == Time::midnight() =>
            {
                before.to_timestamp(local).map_err(out_of_range)
            }
            AmbiguousOffset::Gap { .. } => {
                Err("the clocks skipped it in that zone; is --timezone right?".into())
            }
            AmbiguousOffset::Fold { before, after } => {
                Err(format!("it came twice in that zone; add its offset, {before} or {after}"))
            }
        }
    }
}

enum Format {
    SinceEpoch(SignedDuration),
    Pattern(String),
}

impl Format {
    fn parse(format: &str) -> Result<Self> {
        let has = |pattern| Regex::new(pattern).expect("a valid pattern").is_match(format);
        let cause = match format {
            "seconds" => return Ok(Self::SinceEpoch(SignedDuration::from_secs(1))),
            "milliseconds" => return Ok(Self::SinceEpoch(SignedDuration::from_millis(1))),
            "microseconds" => return Ok(Self::SinceEpoch(SignedDuration::from_micros(1))),
            _ if !format.contains('%') => {
                "give a pattern such as '%d/%m/%Y %H:%M:%S', or seconds, milliseconds or microseconds"
            }
            _ if let Some((_, cause)) = SLIPS.into_iter().find(|(slip, _)| has(slip)) => cause,
            _ => return Ok(Self::Pattern(format.into())),
        };
        Err(Error::Input(format!("--time-format {format:?}: {cause}")))
    }
}

enum Reading {
    Moment(Timestamp),
    /// With the zone that the text names.
    Local(DateTime, Option<TimeZone>),
}

impl Reading {
    fn new(
        local: DateTime,
        offset: Option<Offset>,
        zone: Option<TimeZone>,
    ) -> Result<Self, String> {
        match offset {
            Some(offset) => offset.to_timestamp(local).map(Self::Moment).map_err(out_of_range),
            None => Ok(Self::Local(local, zone)),
        }
    }
}

fn words(error: jiff::Error) -> String {
    error.to_string()
}

fn out_of_range<E>(_: E) -> String {
    "it is not between the year 0 and 9999-12-30".into()
}

fn formatted(format: &str, text: &str) -> Result<Reading, String> {
    let mismatch = |error| format!("it does not match --time-format {format:?}: {error}");
    let parts = strtime::parse(format, text).map_err(mismatch)?;
    if let Some(moment) = parts.timestamp() {
        return Ok(Reading::Moment(moment));
    }
    let zone = parts.iana_time_zone().map(TimeZone::get).transpose().map_err(words)?;
    let local = parts.to_datetime().map_err(mismatch)?;
    if local.year() < 100 && !text.contains(&format!("{:04}", local.year())) {
        return Err("%Y is a year of four digits; for two, write %y".into());
    }
    let says_utc =
        !format.ends_with("%Z") && ["Z", "UTC", "GMT"].iter().any(|name| format.ends_with(name));
    Reading::new(local, parts.offset().or(says_utc.then_some(Offset::UTC)), zone)
}

fn usual(text: &str) -> Result<Reading, String> {
    if let Some((_, whole, fraction)) = number(text) {
        return digits(text, whole, fraction.is_empty() && !text.starts_with('-'));
    }
    if text.as_bytes().get(13) == Some(&b'-') && text.as_bytes()[4] == b'-' {
        return Err("the `-` after its hour could start the minutes or an offset".into());
    }
    iso(text).or_else(|_| {
        let parts = YEAR_FIRST.captures(text).ok_or(
            "it is not year, month and day in digits, with an optional time and numeric offset",
        )?;
        let part = |index| parts.get(index).map(|part| part.as_str());
        let hour: u8 = part(4).and_then(|hour| hour.parse().ok()).unwrap_or(0);
        let hour = match part(6) {
            Some(_) if !(1..=12).contains(&hour) => {
                return Err("its hour does not go with AM or PM".into());
            }
            Some(half) => hour % 12 + if half.eq_ignore_ascii_case("PM") { 12 } else { 0 },
            None => hour,
        };
        let (year, month, day, rest) = (&parts[1], &parts[2], &parts[3], part(5).unwrap_or(":00"));
        let offset = part(8).or(part(7).map(|_| "Z")).unwrap_or_default();
        iso(&format!("{year}-{month:0>2}-{day:0>2}T{hour:02}{rest}{offset}"))
    })
}

fn iso(text: &str) -> Result<Reading, String> {
    let pieces = Pieces::parse(text).map_err(words)?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    Reading::new(local, pieces.to_numeric_offset(), pieces.to_time_zone().map_err(words)?)
}

/// A plain number's sign, whole digits and fraction digits.
fn number(text: &str) -> Option<(i128, &str, &str)> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |unsigned| (-1, unsigned));
    let (whole, fraction) = unsigned.split_once(['.', ',']).unwrap_or((unsigned, ""));
    let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_digits && (1..=19).contains(&whole.len())).then_some((sign, whole, fraction))
}

/// A number's length tells its unit, for any time from 1973 to 2286.
fn digits(text: &str, whole: &str, may_be_date: bool) -> Result<Reading, String> {
    let as_date = || {
        let is_likely = may_be_date && (whole.starts_with("19") || whole.starts_with("20"));
        let (date, time) = whole.split_at(8);
        is_likely.then(|| iso(&format!("{date}T{time:0<6}")).ok()).flatten()
    };
    let unit = match whole.len() {
        8 | 14 if let Some(date) = as_date() => return Ok(date),
        12 if as_date().is_some() => None,
        _ if text == "0" => Some(SignedDuration::from_secs(1)),
        9 | 10 => Some(SignedDuration::from_secs(1)),
        12 | 13 => Some(SignedDuration::from_millis(1)),
        15 | 16 => Some(SignedDuration::from_micros(1)),
        19 => Some(SignedDuration::from_nanos(1)),
        _ => None,
    };
    since_epoch(
        text,
        unit.ok_or(
            "this number could mean several (a spreadsheet's day numbers must be saved as dates)",
        )?,
    )
}

fn since_epoch(text: &str, unit: SignedDuration) -> Result<Reading, String> {
    let (sign, whole, fraction) = number(text).ok_or("it is not a number")?;
    let billionths: i128 =
        format!("{whole}{fraction:0<9.9}").parse().map_err(|_| "it is not a number")?;
    let nanoseconds = sign * billionths * unit.as_nanos() / 1_000_000_000;
    let microseconds = i64::try_from(nanoseconds / 1000).map_err(out_of_range)?;
    Timestamp::from_microsecond(microseconds).map(Reading::Moment).map_err(out_of_range)
}
