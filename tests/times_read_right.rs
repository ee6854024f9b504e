//! A time is read as the moment that it means, or refused.

use foldhost::{Import, Result, parse_time};

use crate::support::{Fixture, assert_says, mapped};

#[test]
fn year_first_and_epoch_spellings_need_no_option() {
    let spellings: [(&str, &[&str]); _] = [
        (
            "2013-04-03T15:05:00Z",
            &[
                "2013-04-03T15:05:00Z",
                "2013-04-03t15:05z",
                "2013-04-03 17:05:00+02:00",
                "2013-04-03 17:05:00 +0200",
                "2013-04-03 10:05-05",
                "2013/04/03 15:05",
                "2013.4.3 3:05 PM",
                "2013/4/3 3:05\u{202f}PM",
                "2013-04-03 15:05:00 UTC",
                "20130403T150500Z",
                "20130403150500",
                "1365001500",
                "1365001500000",
                "1365001500000000",
                "2013-04-03T17:05[Europe/Amsterdam]",
                " 2013-04-03 15:05:00.000 ",
            ],
        ),
        (
            "2013-04-03T15:05:00.25Z",
            &[
                "2013-04-03 15:05:00,25",
                "2013/04/03 15:05:00.250",
                "1365001500.25",
                "1365001500250",
            ],
        ),
        ("2013-04-03T00:00:00Z", &["2013-04-03", "2013/4/3", "20130403", "2013-04-03 12:00 am"]),
        ("1938-04-24T22:13:19.5Z", &["-1000000000.5"]),
    ];
    for (moment, texts) in spellings {
        for text in texts {
            assert_eq!(parse_time(text).unwrap().to_string(), moment, "{text}");
        }
    }
}

#[test]
fn what_could_mean_two_moments_or_none_is_refused() {
    let refused = [
        "03/04/2013",
        "13/04/03",
        "41367.5",
        "2013",
        "201304031505",
        "13650015000",
        "2013-02-30",
        "2013-04-03 15:05 CST",
        "2013-04-03 13:05 PM",
        "2013-04-03 25:00",
        "2013-04-03 15-05",
        "635005983000000000",
        "soon",
        "",
        "9999999999999999999999",
    ];
    for text in refused {
        assert_says(parse_time(text).unwrap_err(), &["cannot read the time", text]);
    }
}

fn imported(time: &str, zone: Option<&str>, format: Option<&str>) -> Result<(String, usize)> {
    let (timezone, time_format) = (zone.map(Into::into), format.map(Into::into));
    let options = Import { timezone, time_format, ..mapped("s", "T", Some("{at}")) };
    let imported = Fixture::new().import_text(format!("at,x\n{time},1\n"), &options)?;
    let assumed_utc = imported.notes.iter().filter(|note| note.contains("as UTC")).count();
    Ok((imported.sample[0].time.to_string(), assumed_utc))
}

#[test]
fn options_settle_zones_and_formats() {
    let amsterdam = Some("Europe/Amsterdam");
    let cases = [
        ("2013-07-01 12:00", None, None, "2013-07-01T12:00:00Z", 1),
        ("2013-07-01 12:00", amsterdam, None, "2013-07-01T10:00:00Z", 0),
        ("2013-07-01 12:00", Some("-03:30"), None, "2013-07-01T15:30:00Z", 0),
        ("2013-07-01 12:00Z", amsterdam, None, "2013-07-01T12:00:00Z", 0),
        ("03/04/2013", None, Some("%d/%m/%Y"), "2013-04-03T00:00:00Z", 1),
        ("03/04/2013 1:30 PM", amsterdam, Some("%m/%d/%Y %I:%M %p"), "2013-03-04T12:30:00Z", 0),
        ("3.4.2013 12:00Z", amsterdam, Some("%d.%m.%Y %H:%MZ"), "2013-04-03T12:00:00Z", 0),
        ("4 Mar 2024 15:05:06", None, Some("%d %b %Y %H:%M:%S"), "2024-03-04T15:05:06Z", 1),
        ("2013-10-27 01:59", amsterdam, None, "2013-10-26T23:59:00Z", 0),
        ("2013-10-27 02:30+02", amsterdam, None, "2013-10-27T00:30:00Z", 0),
        ("2013-10-27 02:30+01", amsterdam, None, "2013-10-27T01:30:00Z", 0),
        ("2013-03-31 03:00", amsterdam, None, "2013-03-31T01:00:00Z", 0),
        ("2018-11-04", Some("America/Sao_Paulo"), None, "2018-11-04T03:00:00Z", 0),
        ("1500", amsterdam, Some("milliseconds"), "1970-01-01T00:00:01.5Z", 0),
    ];
    for (time, zone, format, moment, assumed_utc) in cases {
        assert_eq!(imported(time, zone, format).unwrap(), (moment.into(), assumed_utc), "{time}");
    }
    assert_says(
        imported("2013-10-27 02:30", amsterdam, None).unwrap_err(),
        &["line 2", "came twice"],
    );
    assert_says(imported("2013-03-31 02:30", amsterdam, None).unwrap_err(), &["line 2", "skipped"]);
    assert_says(imported("4/3/13", None, Some("%d/%m/%Y")).unwrap_err(), &["%y"]);
    assert_says(imported("2013-07-01", Some("UTC+2"), None).unwrap_err(), &["no time zone"]);
    assert_says(imported("2013-07-01", None, Some("%d/%m/%Y")).unwrap_err(), &["does not match"]);
}

#[test]
fn a_pattern_with_a_slip_is_refused_and_not_read_as_another_time() {
    for (time, format, words) in [
        ("03/04/2013 11:05", "%d/%m/%Y %H:%m", "minutes are %M"),
        ("03/04/2013 11:05", "%d/%M/%Y %-H:%m", "minutes are %M"),
        ("03/04/2013 11:05:06", "%d/%m/%Y %H:%M:%s", "seconds are %S"),
        ("20130403110506", "%Y%m%d%H%M%s", "seconds are %S"),
        ("03/04/2013", "dd/MM/yyyy", "give a pattern such as"),
    ] {
        assert_says(imported(time, None, Some(format)).unwrap_err(), &[format, words]);
    }
    let time_first = imported("11:05 04/03/2013", None, Some("%H:%M %m/%d/%Y"));
    assert_eq!(time_first.unwrap().0, "2013-04-03T11:05:00Z");
}
