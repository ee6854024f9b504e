//! Hands parsed data from the instance that routed an event to the one that folds it.
//!
//! A tape holds the calls that the JSON parser made to the data type's visitors. Playing it makes
//! the same calls, so it gives the same value for any `Deserialize` implementation, and costs a
//! fraction of a second parse.

mod play;
mod record;

pub(crate) use play::play;
pub(crate) use record::record;

/// One byte for each kind of call. Its argument, if any, follows.
mod tag {
    pub const FALSE: u8 = 0;
    pub const TRUE: u8 = 1;
    pub const I64: u8 = 2;
    pub const U64: u8 = 3;
    pub const I128: u8 = 4;
    pub const U128: u8 = 5;
    pub const F64: u8 = 6;
    pub const STR: u8 = 7;
    pub const BYTES: u8 = 8;
    pub const UNIT: u8 = 9;
    pub const NONE: u8 = 10;
    pub const SOME: u8 = 11;
    pub const NEWTYPE: u8 = 12;
    pub const SEQ: u8 = 13;
    pub const MAP: u8 = 14;
    pub const ENUM: u8 = 15;
    /// A sequence or map was asked for more and had none.
    pub const END: u8 = 16;
    /// Text that stands in short JSON as it is: a 16-bit offset and length, and so no copy.
    pub const SPAN: u8 = 17;
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use serde::Deserialize;
    use serde::de::DeserializeOwned;
    use serde_json::value::RawValue;

    use super::{play, record};
    use crate::data::Data;

    fn tape_of<T: DeserializeOwned + Debug>(kind: &str, json: &str) -> Vec<u8> {
        let mut tape = Vec::new();
        let recorded: T = record(Data::new(kind, json), &mut tape).unwrap();
        let parsed = T::deserialize(Data::<serde_json::Error>::new(kind, json)).unwrap();
        assert_eq!(format!("{recorded:?}"), format!("{parsed:?}"));
        if !tape.is_empty() {
            let played: T = unsafe { play(&tape, json) }.unwrap();
            assert_eq!(format!("{played:?}"), format!("{parsed:?}"));
        }
        tape
    }

    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "compared through Debug")]
    enum Shape {
        Point,
        Circle(f32),
        Line(i8, u128),
        Box { side: Option<Option<char>> },
    }

    #[derive(Debug, Deserialize)]
    #[serde(untagged)]
    #[expect(dead_code, reason = "compared through Debug")]
    enum Id {
        Number(u64),
        Text(String),
    }

    #[test]
    fn a_played_tape_gives_the_value_that_json_gave() {
        #[derive(Debug, Deserialize)]
        #[expect(dead_code, reason = "compared through Debug")]
        struct Everything {
            shapes: Vec<Shape>,
            pairs: Vec<(bool, ())>,
            ids: BTreeMap<i32, Id>,
            raw: Box<RawValue>,
            any: serde_json::Value,
            #[serde(alias = "old")]
            new: i128,
            absent: Option<String>,
        }
        #[derive(Debug, Deserialize)]
        #[expect(dead_code, reason = "compared through Debug")]
        struct Flat {
            first: f64,
            #[serde(flatten)]
            rest: BTreeMap<String, Id>,
        }
        let json = r#"{"shapes":["Point",{"Circle":0.1},{"Line":[-1,340282366920938463463374607431768211455]},
            {"Box":{"side":"é"}},{"Box":{"side":null}}],"pairs":[[true,null],[false,null]],"unknown":[{"a":1}],
            "ids":{"-3":18446744073709551615,"4":"a\"\u00e9\n"},"raw":{"x":1.10},"any":[{},[],1e3],"old":-5}"#;
        let compact: String = json.split_whitespace().collect();
        assert!(!tape_of::<Everything>("T", &compact).is_empty());
        assert!(!tape_of::<Flat>("T", r#"{"a":1,"first":2.5,"b":"x"}"#).is_empty());
        assert!(!tape_of::<Shape>("Point", r#"{"ignored":1}"#).is_empty());
        assert!(!tape_of::<Shape>("Box", r#"{"side":"x"}"#).is_empty());
        assert!(!tape_of::<()>("T", "[1]").is_empty());
    }

    #[test]
    fn a_type_that_swallows_parse_errors_gets_no_tape() {
        #[derive(Debug, Deserialize)]
        #[expect(dead_code, reason = "compared through Debug")]
        struct Lenient {
            #[serde(deserialize_with = "or_zero")]
            first: u8,
            second: u8,
        }
        fn or_zero<'de, D: serde::Deserializer<'de>>(input: D) -> Result<u8, D::Error> {
            Ok(u8::deserialize(input).unwrap_or(0))
        }
        assert!(tape_of::<Lenient>("T", r#"{"first":"x","second":2}"#).is_empty());
    }
}
