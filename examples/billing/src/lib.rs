//! A phone bill for each customer and month, from the `sms`, `mms` and `call` streams.

mod bill;

foldhost_sdk::export!(bill::Bill);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{Value, json, testing::Log};

    use super::bill::Bill;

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
