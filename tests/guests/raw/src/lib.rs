//! A projection written against `projection.wit` alone, with no SDK.

#![cfg(target_family = "wasm")]

#[path = "../../script.rs"]
mod script;

use exports::foldhost::projection::projector::{Event, Guest, NewEvent, Output, Step};
use script::{Order, SET, State};

wit_bindgen::generate!({ path: "../../../wit/projection.wit" });

struct Raw;

export!(Raw);

fn order(event: &Event) -> Result<Order, String> {
    serde_json::from_str(&event.data).map_err(|error| error.to_string())
}

impl Guest for Raw {
    fn describe() -> String {
        SET.with(|set| set.define.get().into())
    }

    fn keys(event: Event) -> Result<Vec<String>, String> {
        order(&event)?.keys(event.via.as_ref().map(|via| via.stream.as_str()))
    }

    fn fold(key: String, state: Option<String>, event: Event) -> Result<Step, String> {
        let order = order(&event)?;
        if order.action == "set" || order.action == "verbatim" {
            let data: serde_json::Value = serde_json::from_str(&event.data).expect("JSON");
            let state = Some(&data["state"]).filter(|state| !state.is_null());
            let text = |state: &serde_json::Value| match state.as_str() {
                Some(json) if order.action == "verbatim" => json.into(),
                _ => state.to_string(),
            };
            return Ok(Step { state: state.map(text), outputs: Vec::new() });
        }
        let mut state: State =
            state.map(|json| serde_json::from_str(&json).expect("a state")).unwrap_or_default();
        state.fold(&key, event.position, &event.type_, &order)?;
        let via = event.via.as_ref().map(|via| (via.stream.as_str(), via.revision));
        state.see(&event.stream, event.revision, via);
        let [links, emits] = order.outputs(via.is_some());
        let emit = |stream, data: String| {
            Output::Emit(NewEvent { stream, type_: "Emitted".into(), data, metadata: None })
        };
        let data = format!("{:#}", state.emitted(&key, event.position));
        let mut outputs: Vec<_> = links.into_iter().map(Output::LinkTo).collect();
        outputs.extend(emits.into_iter().map(|stream| emit(stream, data.clone())));
        match order.action_for(&key) {
            "remove" => return Ok(Step { state: None, outputs }),
            "not-json" => return Ok(Step { state: Some("{oops".into()), outputs }),
            "emit-no-json" => outputs.push(emit("out".into(), "{oops".into())),
            "echo" => {
                let Event { stream, revision, time, id, metadata, via, .. } = event;
                state.note = format!(
                    "{key} {stream} {revision} {time} {id:?} {metadata:?} {}",
                    via.is_some()
                );
            }
            _ => {}
        }
        // Through a `Value`, which sorts the hash map; pretty, which the host must undo.
        Ok(Step { state: Some(format!("{:#}", serde_json::json!(state))), outputs })
    }
}
