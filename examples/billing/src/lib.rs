//! A phone bill for each customer and month, from the `sms`, `mms` and `call` streams.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Usage {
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
struct Bill {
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

foldhost_sdk::export!(Bill);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{Value, json, testing::Log};

    use super::Bill;

    fn usage(name: &str, at: &str, seconds: u64, cents: i64) -> Value {
        json!({"from": "7", "name": name, "to": "8", "at": at, "seconds": seconds, "cents": cents})
    }

    #[test]
    fn each_month_gets_a_bill_under_the_name_last_seen() {
        let bills = Log::new()
            .append("sms-7", "Sms", usage("Old name", "2013-01-05T10:00:00Z", 0, 10))
            .append("call-7", "Call", usage("New name", "2013-01-31T23:59:59Z", 90, 45))
            .append("mms-7", "Mms", usage("New name", "2013-02-01T00:00:00Z", 0, 30))
            .append("cart-7", "Sms", json!("not usage"))
            .fold::<Bill>()
            .unwrap();
        assert_eq!(
            json!(bills),
            json!({
                "customers/7/2013-01":
                    {"name": "New name", "month": "2013-01", "sms": 1, "mms": 0, "call_seconds": 90, "total_cents": 55},
                "customers/7/2013-02":
                    {"name": "New name", "month": "2013-02", "sms": 0, "mms": 1, "call_seconds": 0, "total_cents": 30},
            })
        );
    }
}
