//! CSV as people save it reads like a clean file, or the error names the cause.

use foldhost::{Csv, DecimalMark, Import, Result};

use crate::support::{Fixture, assert_says, mapped};

/// Each event as its stream and data.
fn read(bytes: impl AsRef<[u8]>, options: &Import) -> Result<Vec<String>> {
    let store = Fixture::new();
    let imported = store.import_text(bytes, options);
    let events: Vec<_> =
        store.events().iter().map(|event| format!("{} {}", event.stream, event.data)).collect();
    assert!(imported.is_ok() || events.is_empty());
    imported.map(|_| events)
}

fn by_id() -> Import {
    mapped("s-{ID}", "T", None)
}

fn told(csv: Csv) -> Import {
    Import { csv, ..by_id() }
}

#[test]
fn every_way_of_saving_gives_the_same_events() {
    let expected = [
        r#"s-1 {"id":1,"note":"a, \"b\"\né","price":12.50}"#,
        r#"s-2 {"id":2,"note":null,"price":3}"#,
    ];
    let clean = "id,note,price\n1,\"a, \"\"b\"\"\né\",12.50\n2,,3\n";
    let variants = [
        clean.into(),
        clean.trim_end().into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        format!("[Report]\nMade on,2024-01-01\n\n{}\n,,\n", clean.replace("\n2", "\n\n , ,\n2")),
        clean.replace("\n2", "\n\u{feff}id,note,price\n2"),
        clean.replace("\n2", "\n\u{feff}\"id\",\"note\",\"price\"\n2"),
        clean.replace("\n2", "\nID, Note ,PRICE,,\n2"),
        clean.replace("id,note", " id , note").replace("2,,3", " 2 , , 3"),
        "id,note,price,,\n1,\"a, \"\"b\"\"\né\",12.50,,\n2,,3\n".into(),
        "sep=;\nid;note;price\n1;\"a, \"\"b\"\"\né\";12,50\n2;;3\n".into(),
        "id\tnote\tprice\n1\t\"a, \"\"b\"\"\né\"\t12.50\n2\t\t3\n".into(),
    ];
    for text in variants {
        assert_eq!(read(&text, &by_id()).unwrap(), expected, "{text:?}");
    }
    let utf16: Vec<_> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16, &by_id()).unwrap(), expected);
    let tabbed = "\u{feff}id\tnote\tprice\r\n1\t\"a, \"\"b\"\"\r\né\"\t12,50\r\n2\t\t3\r\n";
    let utf16: Vec<_> = tabbed.encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(read(&utf16, &by_id()).unwrap(), expected);
    assert_says(read(&utf16[2..], &by_id()).unwrap_err(), &["UTF-16 with no byte-order mark"]);
    let unmarked = Import { encoding: Some("utf-16be".into()), ..by_id() };
    assert_eq!(read(&utf16[2..], &unmarked).unwrap(), expected);
    let latin: Vec<_> = clean.chars().map(|letter| letter as u8).collect();
    assert_says(read(&latin, &by_id()).unwrap_err(), &["line 2", "--encoding"]);
    assert_eq!(
        read(&latin, &Import { encoding: Some("latin1".into()), ..by_id() }).unwrap(),
        expected
    );
}

#[test]
fn templates_find_padded_or_differently_cased_columns_and_data_keeps_their_case() {
    let events = read(" Cart ID ,\u{a0}KIND\n7,Add\n", &mapped("s-{cart id}-{Kind}", "T", None));
    assert_eq!(events.unwrap(), [r#"s-7-Add {"Cart ID":7,"KIND":"Add"}"#]);
    let events = read("id,ID\n1,2\n", &by_id());
    assert_eq!(events.unwrap(), [r#"s-2 {"id":1,"ID":2}"#]);
}

#[test]
fn a_column_is_typed_only_if_nothing_is_lost() {
    let columns = [
        (["-7", "9007199254740993"], "-7", "9007199254740993"),
        (["1.50", "1e-05"], "1.50", "1e-05"),
        (["TRUE", "false"], "true", "false"),
        (["", "5"], "null", "5"),
        (["5", "007"], r#""5""#, r#""007""#),
        (["5", "+15551234"], r#""5""#, r#""+15551234""#),
        (["5", "12345678901234567890"], r#""5""#, r#""12345678901234567890""#),
        (["5", "NA"], r#""5""#, r#""NA""#),
        (["5", "12E3"], r#""5""#, r#""12E3""#),
        (["5", "true"], r#""5""#, r#""true""#),
        (["5", "\"1,5\""], r#""5""#, r#""1,5""#),
    ];
    for ([first, second], one, two) in columns {
        let events = read(format!("id,x\n1,{first}\n2,{second}\n"), &by_id()).unwrap();
        assert_eq!(
            events,
            [format!(r#"s-1 {{"id":1,"x":{one}}}"#), format!(r#"s-2 {{"id":2,"x":{two}}}"#)]
        );
    }
}

#[test]
fn a_number_that_could_be_thousands_is_refused_until_it_is_settled() {
    let doubtful = "id;x\n1;5\n2;1.234\n";
    assert_says(read(doubtful, &by_id()).unwrap_err(), &["line 3", "1.234", "--decimal-mark"]);
    let last = |text, decimal_mark| {
        read(text, &told(Csv { decimal_mark, ..Csv::default() })).unwrap().pop().unwrap()
    };
    assert_eq!(last(doubtful, Some(DecimalMark::Point)), r#"s-2 {"id":2,"x":1.234}"#);
    assert_eq!(last(doubtful, Some(DecimalMark::Comma)), r#"s-2 {"id":2,"x":1234}"#);
    assert_eq!(
        last("id,x\n2,\"-1,234,567.50\"", Some(DecimalMark::Point)),
        r#"s-2 {"id":2,"x":-1234567.50}"#
    );
    assert_eq!(last("id;x\n1;0.5\n2;1.234\n", None), r#"s-2 {"id":2,"x":1.234}"#);
    assert_says(read("id\tx\n1\t1,234\n", &by_id()).unwrap_err(), &["line 2", "--decimal-mark"]);
}

#[test]
fn a_broken_file_is_told_by_line_and_cause() {
    let unclosed = format!("id,x\n1,\"open\n{}", "2,b\n".repeat(2_000_000));
    let cases = [
        (
            "id,x\r\n1,\"a\r\nb\"\r\n\r\n2,b,c\r\n",
            "line 5: the header has 2 cells, and this row has 3",
        ),
        ("id,x\n1,a\n2\n", "line 3: the header has 2 cells, and this row has 1"),
        ("id,x,\n1,5,\n2,1,234\n", "line 3: the header has 2 cells"),
        ("Grouped by:,id\n\nid,x\n1,5\n", "line 1: this or line 3 could be the header"),
        ("id,x\n1,a\n2,\"open\n3,c\n", "line 3: a quote that opens here is never closed"),
        ("id,x\n1,\"open\n2,\"b\"\n", "line 2: text follows a closing quote"),
        ("id\tx\n1\t5\" disk\n2\t\"Big\" box\n", "line 3: text follows a closing quote"),
        ("id, x\n1, \"a\"\n", "line 2: a space stands before an opening quote"),
        (&unclosed, "line 2: the row is over the limit"),
        ("id,x\n1,a\n,b\n", r#"line 3: --stream needs "ID", which is empty"#),
        (
            "id,x\n1,a\nX,id\nb,2\n",
            "line 3: the header comes again here with its columns in another",
        ),
        ("id,x,x\n1,a,b\n", r#"line 1: two columns are called "x""#),
        ("key,x\n1,a\n", r#"line 1: no header has the column "ID"; this row has "key", "x""#),
        ("PK\x03\x04\0\0", "this is not text"),
    ];
    for (text, words) in cases {
        assert_says(read(text, &by_id()).unwrap_err(), &[words]);
    }
}

#[test]
fn rows_may_be_events_already() {
    let events =
        read("Stream,Type,Data,id\ns,T,\"{\"\"a\"\": 1}\",\ns,T,7,x\n", &Import::default());
    assert_eq!(events.unwrap(), [r#"s {"a":1}"#, "s 7"]);
    assert_says(
        read("stream,type,data\ns,T,oops\n", &Import::default()).unwrap_err(),
        &["line 2", "not JSON"],
    );
    assert_says(
        read("stream,type,data,x\ns,T,1,2\n", &Import::default()).unwrap_err(),
        &[r#""x" would be lost"#],
    );
    assert_says(read("id,kind\n1,T\n", &Import::default()).unwrap_err(), &["--stream"]);
}

#[test]
fn spaces_are_layout_only_if_the_header_has_them_too() {
    assert_eq!(read("id, x\n1, a\n", &by_id()).unwrap(), [r#"s-1 {"id":1,"x":"a"}"#]);
    assert_eq!(read("id,x\n1, a\n", &by_id()).unwrap(), [r#"s-1 {"id":1,"x":" a"}"#]);
}

#[test]
fn the_summary_says_what_was_assumed() {
    let notes = |text| Fixture::new().import_text(text, &by_id()).unwrap().notes.join("\n");
    let text = "Title\nid,name,price,stock,size\n1,Tea,\"1,234.50\",n/a,\"1,5\"\n2,Mug,3,5,2\n";
    let said = notes(text);
    assert_says(
        &said,
        &["line 2 as the header", r#""1,234.50" on line 3"#, r#""n/a" on line 3"#, r#""1,5" on"#],
    );
    assert_eq!(said.lines().count(), 4);
    assert_says(notes("id;x\n1;1,234\n"), &["Took 1,234", "as a decimal"]);
    assert_says(notes("id,x\n1,a\nid,x\n2,b\n"), &["repeats of the header, from line 3"]);
    assert_says(notes("id;x\n1;1 500\n"), &["is text", "--decimal-mark"]);
    assert!(notes("id,x\n1,$3.50\n").ends_with(r#"because of "$3.50" on line 2."#));
    assert_eq!(notes("id,name\n1,Tea\n"), "");
}

#[test]
fn a_comma_inside_names_and_numbers_is_not_taken_for_the_delimiter() {
    let events = read("id;Price, EUR\n1;5,50\n", &mapped("s", "T", None));
    assert_eq!(events.unwrap(), [r#"s {"id":1,"Price, EUR":5.50}"#]);
}

#[test]
fn options_overrule_every_guess() {
    let csv = Csv {
        delimiter: Some(':'),
        header_line: Some(2),
        literal_quotes: true,
        decimal_mark: None,
        text_columns: vec!["ID".into()],
    };
    let events = read("id:7\nid:x\n1:\"Big\" box\n", &told(csv));
    assert_eq!(events.unwrap(), [r#"s-1 {"id":"1","x":"\"Big\" box"}"#]);
}

#[test]
fn bytes_that_the_named_encoding_lacks_are_refused() {
    let japanese = Import { encoding: Some("shift_jis".into()), ..by_id() };
    assert_says(read(b"id,x\n1,a\n2,caf\xe9 x\n", &japanese).unwrap_err(), &["line 3", "encoding"]);
    let units = "\u{feff}id,x\n1,".encode_utf16().chain([0xd800, 0x61]);
    let lone_surrogate: Vec<_> = units.flat_map(u16::to_le_bytes).collect();
    assert_says(read(lone_surrogate, &by_id()).unwrap_err(), &["line 2", "encoding"]);
}
