//! A tenant's quotas on storage and on the rate of appends.

use std::time::Instant;

use super::Store;
use crate::model::{Error, Limit, Limits, Result};

/// Allows a second's worth of appends at once.
#[derive(Default)]
pub(super) struct Allowance {
    owed: f64,
    at: Option<Instant>,
}

impl Store {
    /// How much of the two SQLite files is in use.
    pub fn storage_bytes(&self) -> Result<u64> {
        self.retrying(|| Ok(self.log.bytes()? + self.results.bytes()?))
    }

    /// How much the events file may hold, if there is a quota.
    pub(super) fn room_for_events(&self, limits: &Limits) -> Result<Option<u64>> {
        let quota = limits.quota(Limit::StorageBytes);
        quota.map(|quota| Ok(quota.saturating_sub(self.results.bytes()?))).transpose()
    }

    pub(super) fn check_storage(&self, limits: &Limits, more: usize) -> Result<()> {
        match limits.quota(Limit::StorageBytes) {
            Some(quota) if self.storage_bytes()? + more as u64 > quota => Err(limits.full()),
            _ => Ok(()),
        }
    }

    pub(super) fn check_rate(&self, limits: &Limits) -> Result<()> {
        let Some(rate) = limits.quota(Limit::AppendsPerSecond).map(|rate| rate as f64) else {
            return Ok(());
        };
        let (mut allowance, now) = (self.allowance.lock(), Instant::now());
        let passed = allowance.at.replace(now).map_or(0.0, |then| (now - then).as_secs_f64());
        allowance.owed = (allowance.owed.min(rate) - passed * rate).max(0.0);
        if allowance.owed + 1.0 > rate {
            return Err(Error::Busy(
                limits.exceeded(Limit::AppendsPerSecond, "the rate of appends").to_string(),
            ));
        }
        allowance.owed += 1.0;
        Ok(())
    }
}
