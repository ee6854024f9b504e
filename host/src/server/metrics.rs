//! Prometheus metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::open::OpenStores;
use super::tenant::Tenant;

type Labels<const N: usize> = [(&'static str, String); N];

pub(super) struct Metrics {
    requests: Family<Labels<3>, Counter>,
    latency: Family<Labels<2>, Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let latency = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.000_25, 2.0, 18))) as fn() -> _,
        );
        Self { requests: Family::default(), latency }
    }

    pub fn count(&self, method: &str, route: &str, status: StatusCode, time: Duration) {
        let labels = [("method", method.to_owned()), ("route", route.to_owned())];
        self.latency.get_or_create(&labels).observe(time.as_secs_f64());
        let [method, route] = labels;
        self.requests.get_or_create(&[method, route, ("status", status.as_str().into())]).inc();
    }

    /// A tenant whose store is closed is given as it was last seen, which is at rest.
    pub fn text(&self, tenants: &[Arc<Tenant>], open: &OpenStores) -> String {
        let appended = Family::<Labels<1>, Counter>::default();
        let (lag, faulted) =
            (Family::<Labels<2>, Gauge>::default(), Family::<Labels<2>, Gauge>::default());
        for tenant in tenants {
            let label = ("tenant", tenant.name.clone());
            appended
                .get_or_create(&[("tenant", tenant.name.clone())])
                .inc_by(tenant.appended.load(Relaxed));
            if let Some(store) = open.peek(&tenant.name) {
                let names = store.projections().unwrap_or_default().into_iter();
                let lags =
                    names.filter_map(|name| store.lag(&name).ok().map(|lag| (name, lag))).collect();
                *tenant.lags.lock() = lags;
            }
            for (name, &(behind, has_faulted)) in tenant.lags.lock().iter() {
                let labels = [label.clone(), ("projection", name.clone())];
                lag.get_or_create(&labels).set(behind.cast_signed());
                faulted.get_or_create(&labels).set(has_faulted.into());
            }
        }
        let mut registry = Registry::with_prefix("foldhost");
        registry.register("http_requests", "Requests answered", self.requests.clone());
        registry.register(
            "http_request_duration_seconds",
            "Time until the answer began",
            self.latency.clone(),
        );
        registry.register(
            "events_appended",
            "Events acknowledged, by appends and imports",
            appended,
        );
        registry.register("projection_lag", "How many positions the log goes further", lag);
        registry.register(
            "projection_faulted",
            "1 if the projection has stopped at an event",
            faulted,
        );
        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
