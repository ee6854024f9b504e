//! The component's exports, bound to its [`Exports`].

use std::cell::RefCell;

use self::exports::foldhost::batch::folder;
use self::exports::foldhost::projection::projector::{self, Event, NewEvent, Output, Step};
use crate::{Events, Exports};

wit_bindgen::generate!({
    path: ["../../wit/projection.wit", "../../wit/batch"],
    world: "foldhost:batch/batched",
    generate_all,
});

unsafe extern "Rust" {
    safe fn foldhost_exported_projection() -> Box<dyn Exports>;
}

thread_local! {
    static PROJECTION: RefCell<Box<dyn Exports>> = RefCell::new(foldhost_exported_projection());
}

fn call<T>(export: impl FnOnce(&mut dyn Exports) -> crate::Result<T>) -> Result<T, String> {
    PROJECTION.with_borrow_mut(|it| export(it.as_mut())).map_err(|error| error.to_string())
}

fn borrowed(event: &Event) -> crate::Event<'_> {
    crate::Event {
        position: event.position,
        revision: event.revision,
        time: event.time,
        via_revision: event.via.as_ref().map_or(0, |link| link.revision),
        stream: &event.stream,
        kind: &event.type_,
        id: event.id.as_deref().unwrap_or_default(),
        metadata: event.metadata.as_deref().unwrap_or_default(),
        via_stream: event.via.as_ref().map_or("", |link| &link.stream),
        data: &event.data,
        parsed: &[],
    }
}

fn bound(output: crate::Output) -> Output {
    match output {
        crate::Output::Emit { stream, kind, data, metadata } => {
            Output::Emit(NewEvent { stream, type_: kind, data, metadata })
        }
        crate::Output::Link(stream) => Output::LinkTo(stream),
    }
}

struct Component;

export!(Component);

impl projector::Guest for Component {
    fn describe() -> String {
        PROJECTION.with_borrow(|it| it.describe())
    }

    fn keys(event: Event) -> Result<Vec<String>, String> {
        call(|it| it.keys(&borrowed(&event)))
    }

    fn fold(key: String, state: Option<String>, event: Event) -> Result<Step, String> {
        let mut outputs = Vec::new();
        let state = call(|it| it.fold(&key, state.as_deref(), &borrowed(&event), &mut outputs))?;
        Ok(Step { state, outputs: outputs.into_iter().map(bound).collect() })
    }
}

impl folder::Guest for Component {
    fn route(events: Vec<u8>) -> Result<Vec<u8>, String> {
        // SAFETY: only the host calls exports, and it keeps to `batch.wit`.
        call(|it| it.route(&unsafe { Events::from_host(events) }))
    }

    fn load(slots: Vec<u8>) -> Result<(), String> {
        call(|it| it.load(&slots))
    }

    fn apply(events: Vec<u8>, work: Vec<u32>) -> Result<Vec<(u32, Output)>, String> {
        // SAFETY: only the host calls exports, and it keeps to `batch.wit`.
        let outputs =
            call(|it| unsafe { it.apply(&Events::from_host(events), work.as_chunks().0) })?;
        Ok(outputs.into_iter().map(|(index, output)| (index, bound(output))).collect())
    }

    fn save(slots: Vec<u32>) -> Result<Vec<u8>, String> {
        call(|it| it.save(&slots))
    }
}
