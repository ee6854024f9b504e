//! Appending, reading, importing, exporting and deleting events.

use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::import::Source;
use crate::inputs::Read;
use crate::log::Deleted;
use crate::model::{Append, Error, Event, Limit, Receipt, Result, Revision};
use crate::protocol::{
    Appends, DeleteParams, EVENT_STREAM, EventPage, ImportAnswer, ImportParams, NDJSON, Paging,
    Prefix, ReadParams, Receipts, StreamAppend, StreamPage, StreamParam, Waiting,
};
use crate::server::appends;
use crate::server::body::{self, Most};
use crate::server::extract::Call;
use crate::server::following::{self, Messages};
use crate::server::problem::Answer;
use crate::server::tenant::Lane;
use crate::store::{Bookmark, EventFollower, Export, Store};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(append_to_stream, read_stream, delete_events))
        .routes(routes!(append_to_streams))
        .routes(routes!(read_log))
        .routes(routes!(list_streams))
        .routes(routes!(import))
        .routes(routes!(export))
}

/// Leaves room for the JSON around the events.
async fn most_for_append(call: &Call) -> Result<Most> {
    let limits = call.tenant().limits().await?;
    Ok(Most(
        2 * limits[Limit::AppendBytes] + 4096,
        limits.exceeded(Limit::AppendBytes, "the append"),
    ))
}

/// Append to one stream
#[utoipa::path(post, path = "/streams/{stream}", security(("token" = ["write"])), request_body = StreamAppend,
    responses((status = 200, description = "The last event, which is on disk", body = Receipt)))]
async fn append_to_stream(call: Call, body: Body) -> Answer<Json<Receipt>> {
    let (StreamAppend { events, expect }, held) =
        body::json(&call, body, most_for_append(&call).await?).await?;
    let parts = vec![Append { stream: call.part("stream"), expect, events }];
    Ok(Json(appends::append(call.tenant(), parts, held).await?[0]))
}

/// Append to several streams, all or nothing
#[utoipa::path(post, path = "/append", security(("token" = ["write"])), request_body = Appends,
    responses((status = 200, description = "The events are on disk", body = Receipts)))]
async fn append_to_streams(call: Call, body: Body) -> Answer<Json<Receipts>> {
    let (Appends { streams }, held) =
        body::json(&call, body, most_for_append(&call).await?).await?;
    Ok(Json(Receipts { receipts: appends::append(call.tenant(), streams, held).await? }))
}

/// Read or follow a stream
#[utoipa::path(get, path = "/streams/{stream}", security(("token" = ["read"])), params(ReadParams, Paging, Waiting),
    responses((status = 200, description = "A page, or the history and then what comes, resumable by `Last-Event-ID`",
        content((EventPage = "application/json"), (Event = "text/event-stream")))))]
async fn read_stream(call: Call) -> Answer {
    let stream = call.part("stream");
    read(call, Some(stream)).await
}

/// Read or follow the log
#[utoipa::path(get, path = "/events", security(("token" = ["read"])), params(StreamParam, ReadParams, Paging, Waiting),
    responses((status = 200, description = "A page, or the history and then what comes, resumable by `Last-Event-ID`",
        content((EventPage = "application/json"), (Event = "text/event-stream")))))]
async fn read_log(call: Call) -> Answer {
    let StreamParam { stream } = call.query()?;
    read(call, stream).await
}

async fn read(call: Call, stream: Option<String>) -> Answer {
    let (freshness, paging) = (call.freshness()?, call.query::<Paging>()?);
    let read = call.query::<ReadParams>()?.read(stream, freshness);
    let cursor = call.header("last-event-id").or(paging.cursor.as_deref());
    let bookmark: Option<Bookmark> = cursor.map(str::parse).transpose()?;
    let tenant = call.tenant().clone();
    if call.accepts(EVENT_STREAM) {
        let changes = [tenant.written.subscribe(), tenant.folded.subscribe()];
        let first = tenant.read("", freshness, move |store, freshness| {
            let mut follower = EventFollower::new(Read { freshness, ..read }, bookmark)?;
            messages(store, &mut follower).map(|first| (follower, first))
        });
        return Ok(following::event_stream(call, changes, first.await?, messages));
    }
    let limit = paging.limit()?;
    let page = tenant.read("", freshness, move |store, freshness| {
        let page = store.event_page(&Read { freshness, ..read }, bookmark, limit)?;
        let events = page.events.into_iter().map(|(event, _)| event).collect();
        Ok(Json(EventPage { events, next: page.has_more.then(|| page.next.to_string()) })
            .into_response())
    });
    Ok(page.await?)
}

fn messages(store: &Store, follower: &mut EventFollower) -> Result<Messages> {
    let (page, mut messages) = (store.next_events(follower)?, Messages::default());
    page.events.iter().for_each(|(event, bookmark)| messages.add(None, bookmark, event));
    messages.has_more = page.has_more;
    Ok(messages)
}

/// Delete a stream, or one of its events
#[utoipa::path(delete, path = "/streams/{stream}", security(("token" = ["write"])), params(DeleteParams),
    responses((status = 200, description = "They are gone; results are repaired in the background", body = Deleted)))]
async fn delete_events(call: Call) -> Answer<Json<Deleted>> {
    let (stream, DeleteParams { revision }) = (call.part("stream"), call.query()?);
    let deleted = call
        .change(Lane::Control, move |store| store.delete(&stream, revision.map(Revision)))
        .await?;
    // They can quote events.
    call.tenant().failed_deploys.lock().clear();
    Ok(Json(deleted))
}

/// List streams
#[utoipa::path(get, path = "/streams", security(("token" = ["read"])), params(Prefix, Paging, Waiting),
    responses((status = 200, description = "A page, in name order", body = StreamPage)))]
async fn list_streams(call: Call) -> Answer<Json<StreamPage>> {
    let (Prefix { prefix }, paging) = (call.query()?, call.query::<Paging>()?);
    let (limit, from) = (paging.limit()?, paging.cursor.unwrap_or_default());
    let page = call.tenant().read("", call.freshness()?, move |store, freshness| {
        store.wait_for_outputs(freshness)?;
        let mut streams: Vec<_> =
            store.streams_from(&prefix, &from).take(limit + 1).collect::<Result<_>>()?;
        let next = streams.drain(limit.min(streams.len())..).next().map(|stream| stream.name);
        Ok(StreamPage { streams, next })
    });
    Ok(Json(page.await?))
}

/// Import a file, all or nothing
#[utoipa::path(post, path = "/import", security(("token" = ["write"])), params(ImportParams),
    request_body(content = String, content_type = "application/octet-stream", description = "NDJSON, a JSON array or CSV, gzipped or not"),
    responses((status = 200, description = "The events are on disk", body = ImportAnswer)))]
async fn import(call: Call, body: Body) -> Answer<Json<ImportAnswer>> {
    let (mut params, limits) = (call.query::<ImportParams>()?, call.tenant().limits().await?);
    let (name, options) =
        (params.name.take().unwrap_or_else(|| "the body".into()), params.options()?);
    let limit = limits.on_uploads();
    let (file, turn) =
        body::file(&call, body, Most(limits[limit], limits.exceeded(limit, "the file"))).await?;
    let (source, is_dry) = (Source::of_file(&name, file), options.dry_run);
    let importing = call.change(Lane::Long, move |store| {
        let _turn = turn;
        store.import_source(source, &options)
    });
    let mut imported = importing.await?;
    call.tenant().appended.fetch_add(if is_dry { 0 } else { imported.events }, Relaxed);
    let sample = if is_dry { std::mem::take(&mut imported.sample) } else { Vec::new() };
    Ok(Json(ImportAnswer { imported, sample }))
}

/// Export the log
#[utoipa::path(get, path = "/export", security(("token" = ["read"])),
    responses((status = 200, description = "What `import` reads back", body = String, content_type = "application/x-ndjson")))]
async fn export(call: Call) -> Answer {
    let export = call.tenant().run(Lane::Quick, Store::start_export).await?;
    let step = async |(call, mut export): (Call, Export)| {
        call.pass.check_again().map_err(|problem| Error::Input(problem.detail))?;
        let page = call.tenant().run(Lane::Quick, move |store| {
            let text =
                |lines: Vec<String>| lines.iter().flat_map(|it| [it, "\n"]).collect::<String>();
            Ok((store.export_page(&mut export)?.map(text), export))
        });
        let (text, export) = page.await?;
        Ok::<_, Error>(text.map(|text| (Bytes::from(text), (call, export))))
    };
    let chunks = stream::try_unfold((call, export), step);
    Ok(([(header::CONTENT_TYPE, NDJSON)], Body::from_stream(chunks)).into_response())
}
