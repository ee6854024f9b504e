//! What happened in each stream, oldest first. It works on any log.

use foldhost_sdk::{Context, Definition, Event, Projection, Result, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Activity {
    events: u64,
    first: Timestamp,
    last: Timestamp,
    path: Vec<String>,
}

impl Projection for Activity {
    type Data = ();

    fn define() -> Definition<()> {
        Definition::new().in_time_order()
    }

    fn fold(&mut self, event: &Event<()>, _: &mut Context) -> Result {
        if self.events == 0 {
            self.first = event.time;
        }
        self.events += 1;
        self.last = event.time;
        self.path.push(event.kind.into());
        Ok(())
    }
}

foldhost_sdk::export!(Activity);

#[cfg(test)]
mod tests {
    use foldhost_sdk::{json, testing::Log};

    use super::Activity;

    #[test]
    fn the_path_is_in_time_order_with_ties_in_log_order() {
        let cases = Log::new()
            .append("case-1", "Closed", json!({}))
            .at("2011-10-12T08:00:00+02:00")
            .append("case-1", "Opened", json!({}))
            .at("2011-10-11T13:45:40.276Z")
            .append("case-1", "Checked", json!({}))
            .fold::<Activity>()
            .unwrap();
        assert_eq!(
            json!(cases["case-1"]),
            json!({
                "events": 3,
                "first": "2011-10-11T13:45:40.276Z",
                "last": "2011-10-12T06:00:00Z",
                "path": ["Opened", "Checked", "Closed"],
            })
        );
    }
}
