//! Typed access to the exports of `projection.wit` and `batch.wit`.

wasmtime::component::bindgen!({
    path: ["../wit/projection.wit", "../wit/batch"],
    world: "foldhost:batch/batched",
    ownership: Borrowing { duplicate_if_necessary: true },
});

pub(super) use self::exports::foldhost::batch::folder;
pub(super) use self::exports::foldhost::projection::projector;
pub(crate) use self::exports::foldhost::projection::projector::Output as Written;
