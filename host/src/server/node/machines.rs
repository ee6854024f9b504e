//! The two kinds of file that a node keeps in step: the registry, and each tenant's log.

use std::fs::File;
use std::io::{BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::cluster::Machine;
use crate::database::{Outcome, Place};
use crate::model::{Error, Result};
use crate::server::keeper;
use crate::server::shared::Shared;
use crate::server::tenant::Tenant;
use crate::store::Store;

pub(super) struct OfRegistry {
    pub shared: Arc<Shared>,
    /// The node's own folders have been sorted out, so tenants may be started.
    pub keeps_tenants: AtomicBool,
}

impl Machine for OfRegistry {
    fn place(&self) -> Result<Place> {
        Ok(self.shared.tenants.file().place()?.unwrap_or_default())
    }

    fn set_place(&self, place: &Place) -> Result<()> {
        self.shared.tenants.file().set_place(Some(place))
    }

    fn apply(&self, place: &Place, proposal: &mut dyn BufRead) -> Result<Outcome> {
        self.shared.tenants.apply(place, proposal)
    }

    fn finish(&self) -> Result<()> {
        self.shared.tenants.file().sync_wal()?;
        self.shared.reload_grants()?;
        match &self.shared.node {
            Some(node) if self.keeps_tenants.load(SeqCst) => node.keep_tenants(&self.shared),
            _ => Ok(()),
        }
    }

    fn copy(&self) -> Result<File> {
        self.shared.tenants.file().copy()
    }

    fn install(&self, copy: &mut dyn Read) -> Result<()> {
        self.shared.tenants.install(copy)
    }
}

pub(super) struct OfTenant {
    pub tenant: Arc<Tenant>,
    pub id: String,
}

impl OfTenant {
    fn with<T>(&self, work: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
        // A store that cannot be opened has refused no command.
        let store = self.tenant.store().map_err(|error| Error::Storage(error.to_string()))?;
        self.tenant.meter.timing(|| work(&store))
    }
}

impl Machine for OfTenant {
    fn place(&self) -> Result<Place> {
        self.with(|store| match store.log_file().place()? {
            Some(place) if place.id == self.id => Ok(place),
            None if store.is_empty()? => {
                let place = Place { id: self.id.clone(), ..Place::default() };
                store.log_file().set_place(Some(&place)).map(|()| place)
            }
            _ => Err(Error::file(
                store.log_file().path(),
                "it is not the cluster's; move its folder away",
            )),
        })
    }

    fn set_place(&self, place: &Place) -> Result<()> {
        self.with(|store| store.log_file().set_place(Some(place)))
    }

    fn apply(&self, place: &Place, proposal: &mut dyn BufRead) -> Result<Outcome> {
        self.with(|store| store.apply(place, proposal))
    }

    fn finish(&self) -> Result<()> {
        self.with(|store| {
            store.log_file().sync_wal()?;
            store.limits().map(|limits| *self.tenant.limits.lock() = Some(limits))
        })?;
        keeper::notice_change(&self.tenant);
        Ok(())
    }

    fn copy(&self) -> Result<File> {
        self.with(|store| store.log_file().copy().map_err(|error| store.explained(error)))
    }

    fn install(&self, copy: &mut dyn Read) -> Result<()> {
        self.with(|store| store.install(copy))
    }
}
