//! An error with no message, for a first try at reading an event.
//!
//! Untagged enums and lenient fields make errors on the way to a good value, and wording those costs more
//! than all the rest. So an event is read again, with real errors, only if somebody wants the words.

use std::cell::Cell;
use std::fmt::{self, Debug, Display};

pub(crate) struct Mute;

thread_local! {
    static WAS_ASKED: Cell<bool> = const { Cell::new(false) };
}

/// The value, unless there is none or it may hold an error's text.
#[inline(always)]
pub(crate) fn unless_asked<T>(read: Result<T, Mute>) -> Option<T> {
    let was_asked = WAS_ASKED.replace(false);
    read.ok().filter(|_| !was_asked)
}

impl Display for Mute {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        WAS_ASKED.set(true);
        Ok(())
    }
}

impl Debug for Mute {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

impl std::error::Error for Mute {}

impl serde::de::Error for Mute {
    #[inline(always)]
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use crate::{Context, Event, Projection, Result};

    #[derive(Deserialize)]
    struct Reading {
        #[serde(deserialize_with = "or_why_not")]
        value: String,
    }

    fn or_why_not<'de, D: serde::Deserializer<'de>>(
        input: D,
    ) -> std::result::Result<String, D::Error> {
        Ok(u8::deserialize(input).map_or_else(|error| error.to_string(), |it| it.to_string()))
    }

    #[derive(Debug, Default, Serialize, Deserialize)]
    struct Values(Vec<String>);

    impl Projection for Values {
        type Data = Reading;

        fn fold(&mut self, event: &Event<'_, Reading>, _: &mut Context<'_>) -> Result {
            self.0.push(event.data.value.clone());
            Ok(())
        }
    }

    #[test]
    fn a_type_that_keeps_an_error_gets_its_words() {
        let mut events = foldhost_wire::Events::default();
        for data in [r#"{"value":256}"#, r#"{"value":7}"#] {
            events.push(&foldhost_wire::Event { kind: "T", data, ..Default::default() });
        }
        let (mut batch, mut slot) = (crate::exports::<Values>(), Vec::new());
        [&b"s"[..], b""].iter().for_each(|field| foldhost_wire::put_field(&mut slot, field));
        batch.load(&slot).unwrap();
        unsafe { batch.apply(&events, &[[0, 0], [1, 0]]) }.unwrap();
        assert_eq!(
            &batch.save(&[0]).unwrap()[4..],
            br#"["invalid value: integer `256`, expected u8","7"]"#
        );
    }
}
