//! Keeps files alike on several machines. JetStream puts their commands in order, and decides nothing else.
//!
//! A `link` talks to NATS. Each file has an order, which lies in `streams`: its entries in one, and its `blobs`
//! in another. A `replica` takes proposals, `following` applies the entries, and `chores` move the order on
//! to a new generation, so that the old one can be deleted.

mod blobs;
mod chores;
mod entry;
mod following;
mod link;
mod replica;
mod streams;

use std::fs::File;
use std::io::{BufRead, Read};
use std::path::PathBuf;

pub(crate) use self::link::Link;
pub(crate) use self::replica::Replica;
pub(crate) use self::streams::Order;
use crate::database::{Outcome, Place};
use crate::model::{Error, Result};

/// How a [`Server`](crate::Server) is a node of a cluster.
#[derive(Clone)]
#[non_exhaustive]
pub struct Nats {
    /// NATS servers with JetStream. The first that has a user and password, or a token, gives them for all.
    pub urls: Vec<String>,
    /// How many of them keep each new stream.
    pub replicas: usize,
    /// A `.creds` file.
    pub credentials: Option<PathBuf>,
    /// A PEM file with the roots of the servers' certificates, in place of the system's.
    pub roots: Option<PathBuf>,
    /// PEM files with this node's certificate chain and private key, for servers that ask for them.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The tenants that this node serves. `*` is any text, and `?` any one letter.
    pub tenants: Vec<String>,
    /// The URL at which other nodes reach this one. By default, the one that it listens at.
    pub advertised: Option<String>,
}

impl Nats {
    /// A node that serves all tenants, with three replicas of each stream.
    pub fn new(urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            urls: urls.into_iter().map(Into::into).collect(),
            replicas: 3,
            credentials: None,
            roots: None,
            identity: None,
            tenants: vec!["*".into()],
            advertised: None,
        }
    }
}

/// The URLs can hold passwords.
impl std::fmt::Debug for Nats {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Nats").field("tenants", &self.tenants).finish_non_exhaustive()
    }
}

/// The file that a replica keeps. All of these block.
pub(crate) trait Machine: Send + Sync {
    fn place(&self) -> Result<Place>;
    fn set_place(&self, place: &Place) -> Result<()>;
    /// An error that is not the storage's is the command's refusal.
    fn apply(&self, place: &Place, proposal: &mut dyn BufRead) -> Result<Outcome>;
    /// Syncs what has been applied or installed, and has it take effect.
    fn finish(&self) -> Result<()>;
    fn copy(&self) -> Result<File>;
    fn install(&self, copy: &mut dyn Read) -> Result<()>;
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let broken_off = |_| Err(Error::Storage("the work was broken off".into()));
    tokio::task::spawn_blocking(work).await.unwrap_or_else(broken_off)
}
