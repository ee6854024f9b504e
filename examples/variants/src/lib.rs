//! How many streams took each distinct path, from the results of `examples/activity`, deployed as `activity`.

use foldhost_sdk::{Context, Definition, Event, Projection, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Deserialize)]
struct Activity {
    path: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Variant {
    count: u64,
    path: Vec<String>,
}

impl Projection for Variant {
    type Data = Activity;

    fn define() -> Definition<Activity> {
        Definition::<Activity>::new().results(["activity"]).index(["count"]).key_by(
            |activity, keys| {
                // A path can be longer than a key may be. No type has a line break in it.
                keys.add(format_args!(
                    "{:032x}",
                    xxh3_128(activity.data.path.join("\n").as_bytes())
                ));
                Ok(())
            },
        )
    }

    fn fold(&mut self, activity: &Event<Activity>, _: &mut Context) -> Result {
        if self.count == 0 {
            self.path.clone_from(&activity.data.path);
        }
        self.count += 1;
        Ok(())
    }
}

foldhost_sdk::export!(Variant);
