//! The fold, which `examples/statements` shares.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
pub struct Usage {
    #[serde(deserialize_with = "foldhost_sdk::text")]
    from: String,
    name: String,
    at: String,
    seconds: Option<u64>,
    cents: i64,
}

impl Usage {
    fn month(&self) -> Result<&str> {
        Ok(self.at.get(..7).ok_or("`at` is not an RFC 3339 time")?)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Bill {
    name: String,
    month: String,
    sms: u64,
    mms: u64,
    call_seconds: u64,
    total_cents: i64,
}

impl Projection for Bill {
    type Data = Usage;

    fn define() -> Definition<Usage> {
        Definition::<Usage>::new()
            .categories(["sms", "mms", "call"])
            .types(["Sms", "Mms", "Call"])
            .key_by(|event, keys| {
                keys.add_path(["customers", &event.data.from, event.data.month()?]);
                Ok(())
            })
    }

    fn fold(&mut self, event: &Event<Usage>, _: &mut Context) -> Result {
        let usage = &event.data;
        if self.month.is_empty() {
            self.month = usage.month()?.into();
        }
        self.name.clone_from(&usage.name);
        match event.kind {
            "Sms" => self.sms += 1,
            "Mms" => self.mms += 1,
            _ => self.call_seconds += usage.seconds.ok_or("a call needs `seconds`")?,
        }
        self.total_cents += usage.cents;
        Ok(())
    }
}
