//! The same projection as the raw guest, written with the SDK.

#![cfg(target_family = "wasm")]

#[path = "../../script.rs"]
mod script;

use foldhost_sdk::{Context, Definition, Event, Projection, Result, Value};
use script::{Order, SET, State};

impl Projection for State {
    type Data = Order;

    fn define() -> Definition<Order> {
        let wanted: Value =
            SET.with(|set| serde_json::from_str(set.define.get())).expect("a definition");
        let names = |field: &str| {
            serde_json::from_value::<Vec<String>>(wanted["from"][field].clone()).unwrap_or_default()
        };
        let from = Definition::<Order>::new()
            .streams(names("streams"))
            .categories(names("categories"))
            .types(names("types"))
            .results(names("results"));
        let from = if wanted["outputs"] == true { from.with_outputs() } else { from };
        let keyed = match wanted["key"].as_str() {
            Some("single") => from.single_key(),
            Some("computed") => from.key_by(|event, keys| {
                event
                    .data
                    .keys(event.via.map(|via| via.stream))?
                    .iter()
                    .for_each(|key| keys.add(key));
                Ok(())
            }),
            _ => from,
        };
        if wanted["order"] == "time" { keyed.in_time_order() } else { keyed }
    }

    fn fold(&mut self, event: &Event<Order>, context: &mut Context) -> Result {
        let key = context.key();
        self.fold(key, event.position, event.kind, &event.data)?;
        self.see(event.stream, event.revision, event.via.map(|via| (via.stream, via.revision)));
        let [links, emits] = event.data.outputs(event.via.is_some());
        links.into_iter().for_each(|stream| context.link(stream));
        for stream in emits {
            context.emit(stream, "Emitted", self.emitted(key, event.position))?;
        }
        match event.data.action_for(key) {
            "remove" => context.remove(),
            "echo" => {
                let Event { stream, revision, id, via, .. } = event;
                let metadata = event.metadata::<Value>()?.map(|metadata| metadata.to_string());
                let time = event.time.as_microsecond();
                self.note = format!(
                    "{key} {stream} {revision} {time} {id:?} {metadata:?} {}",
                    via.is_some()
                );
            }
            _ => {}
        }
        Ok(())
    }
}

foldhost_sdk::export!(State);
