//! Reading results, and SQL.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use serde_json::json;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::model::{Freshness, Query, Result};
use crate::protocol::{
    AS_OF_HEADER, EVENT_STREAM, InputParams, NDJSON, Paging, QueryParams, ResultPage, SqlRequest,
    SqlRows, Waiting,
};
use crate::results::Entry;
use crate::server::body::{self, Most, Spool};
use crate::server::extract::Call;
use crate::server::following::{self, Messages};
use crate::server::problem::Answer;
use crate::server::tenant::Lane;
use crate::store::{self, Follower, InputPage, KeyState, Store, Update};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(get_result))
        .routes(routes!(query_results))
        .routes(routes!(inputs))
        .routes(routes!(sql))
}

/// Read one result
#[utoipa::path(get, path = "/projections/{name}/results/{key}", security(("token" = ["read"])), params(Waiting),
    responses((status = 200, description = "The key's state", body = store::Answer)))]
async fn get_result(call: Call) -> Answer {
    let (name, lane, key) = (call.part("name"), call.part("name"), call.part("key"));
    let answer = call.tenant().read(&lane, call.freshness()?, move |store, freshness| {
        Ok(Json(store.get(&name, &key, freshness)?.or_not_found(&name)?).into_response())
    });
    Ok(answer.await?)
}

/// Query or follow results
#[utoipa::path(get, path = "/projections/{name}/results", security(("token" = ["read"])), params(QueryParams, Paging, Waiting),
    responses((status = 200, description = "A page; or all of them from one moment, a line each; or a snapshot and then changes, resumable by `Last-Event-ID`",
        content((ResultPage = "application/json"), (Entry = "application/x-ndjson"), (KeyState = "text/event-stream")))))]
async fn query_results(call: Call) -> Answer {
    let (name, freshness, paging) = (call.part("name"), call.freshness()?, call.query::<Paging>()?);
    let query = call.query::<QueryParams>()?.query(paging.limit)?;
    if call.accepts(EVENT_STREAM) {
        return follow(call, query, freshness).await;
    }
    let (tenant, lane) = (call.tenant(), name.clone());
    if call.accepts(NDJSON) {
        if let Freshness::Wait(_) = freshness {
            // So that a stalled projection's readers keep no others from their turn.
            let name = name.clone();
            tenant
                .read(&lane, freshness, move |store, freshness| store.wait_for(&name, freshness))
                .await?;
        }
        let turn = tenant.enter(Lane::Spools).await;
        let spooled = tenant.read(&lane, freshness, move |store, freshness| {
            let mut spool = Spool::new(store)?;
            let as_of =
                store.query(&name, &query, freshness, |entry| spool.put("", &entry, "\n"))?;
            Ok((spool.finish()?, as_of))
        });
        let (file, as_of) = spooled.await?;
        return Ok((
            [(AS_OF_HEADER, json!(as_of).to_string())],
            body::from_file(file, NDJSON, turn),
        )
            .into_response());
    }
    let query = Query { limit: Some(paging.limit()? as u64), ..query };
    let page = tenant.read(&lane, freshness, move |store, freshness| {
        let page = store.result_page(&name, &query, freshness, paging.cursor.as_deref())?;
        Ok(Json(ResultPage { results: page.results, next: page.next, as_of: page.as_of })
            .into_response())
    });
    Ok(page.await?)
}

async fn follow(call: Call, query: Query, freshness: Freshness) -> Answer {
    let (name, lane, tenant) = (call.part("name"), call.part("name"), call.tenant().clone());
    let place = call.header("last-event-id").map(str::parse).transpose()?;
    let changes = [tenant.watch_folds(&name), tenant.folded.subscribe()];
    let first = tenant.read(&lane, freshness, move |store, freshness| {
        let mut follower = Follower::new(store, &name, query, freshness, place)?;
        messages(store, &mut follower).map(|first| (follower, first))
    });
    let first = first.await?;
    Ok(following::event_stream(call, changes, first, messages))
}

fn messages(store: &Store, follower: &mut Follower) -> Result<Messages> {
    let (page, mut messages) = (store.updates(follower)?, Messages::default());
    for (update, place) in &page.updates {
        messages.add(matches!(update, Update::Reset).then_some("reset"), place, update);
    }
    messages.has_more = page.has_more;
    Ok(messages)
}

/// List the inputs that have been folded into a key
#[utoipa::path(get, path = "/projections/{name}/inputs", security(("token" = ["read"])), params(InputParams),
    responses((status = 200, description = "A page of events, newest first, or of other projections' results", body = InputPage)))]
async fn inputs(call: Call) -> Answer<Json<InputPage>> {
    let (name, params) = (call.part("name"), call.query::<InputParams>()?);
    let page = call.tenant().run(Lane::Long, move |store| {
        store.inputs_of(&name, &params.key, params.before, params.limit())
    });
    Ok(Json(page.await?))
}

/// Run one read-only SQL query
#[utoipa::path(post, path = "/sql", security(("token" = ["read"])), params(Waiting), request_body = SqlRequest,
    responses((status = 200, description = "All of its rows", body = SqlRows)))]
async fn sql(call: Call, body: Body) -> Answer {
    let (freshness, (SqlRequest { sql }, _held)) =
        (call.freshness()?, body::json(&call, body, Most::small()).await?);
    call.tenant().catch_up(freshness).await?;
    let turn = call.tenant().enter(Lane::SqlAnswers).await;
    let file = call.tenant().run(Lane::Sql, move |store| {
        let (mut spool, mut before) = (Spool::new(store)?, "{\"rows\":[");
        let answer = store.limited_sql(&sql, freshness, &mut |row| {
            spool.put(std::mem::replace(&mut before, ","), &row, "")
        })?;
        let before = if before == "," { "],\"columns\":" } else { "{\"rows\":[],\"columns\":" };
        let after =
            format!(",\"position\":{},\"stale\":{}}}", answer.as_of.position, answer.as_of.stale);
        _ = spool.put(before, &answer.columns, &after);
        spool.finish()
    });
    Ok(body::from_file(file.await?, "application/json", turn))
}
