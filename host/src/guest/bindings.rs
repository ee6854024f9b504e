//! Typed access to the exports of `projection.wit`, `batch.wit` and `script.wit`.

wasmtime::component::bindgen!({
    path: ["carried/wit/projection.wit", "carried/wit/batch"],
    world: "foldhost:batch/batched",
    ownership: Borrowing { duplicate_if_necessary: true },
});

mod interpreter {
    wasmtime::component::bindgen!({ path: "carried/wit/script" });
}

pub(super) use self::exports::foldhost::batch::folder;
pub(super) use self::exports::foldhost::projection::projector;
pub(crate) use self::exports::foldhost::projection::projector::Output as Written;
pub(super) use self::interpreter::exports::foldhost::script::loader;
