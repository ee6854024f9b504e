//! A real server on loopback, and the requests that are timed on it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use foldhost::{Api, Append, Client, Deploy, Expect, Freshness, NewEvent};
use serde_json::{Value, json};

use crate::measure::BILLING;

pub struct Server {
    pub child: Child,
    pub url: String,
    pub token: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Server {
    pub fn start(data: &Path) -> Result<Self> {
        Self::with(data, &[])
    }

    pub fn with(data: &Path, options: &[&str]) -> Result<Self> {
        let mut child = Command::new("sh")
            .args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_foldhost")])
            .args(["serve", "--json", "--listen=127.0.0.1:0", "--log=error", "--data"])
            .arg(data)
            .args(options)
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(child.stdout.take().context("no pipe")?).lines().next();
        let url = serde_json::from_str::<Value>(&line.context("no server")??)?["url"]
            .as_str()
            .map(String::from);
        Ok(Self {
            child,
            url: url.context("no URL")?,
            token: fs::read_to_string(data.join("admin.token"))?,
        })
    }

    pub fn client(&self, tenant: &str) -> Result<Client> {
        Ok(Client::new(&self.url, Some(&self.token), tenant)?)
    }

    /// A new tenant with `billing`.
    pub fn tenant(&self, name: &str) -> Result<Client> {
        let client = self.client(name)?;
        client.create_tenant(name)?;
        client.deploy_path("billing", BILLING.as_ref(), &Deploy::default())?;
        Ok(client)
    }
}

/// Returns how many there are in the stream.
pub fn append(client: &Client, stream: &str, kind: &str, data: Value) -> Result<u64> {
    let part = Append {
        stream: stream.into(),
        expect: Expect::Any,
        events: vec![NewEvent::new(kind, data)],
    };
    Ok(client.append_all(&[part])?[0].revision.0 + 1)
}

pub fn append_sms(client: &Client) -> Result<u64> {
    append(
        client,
        "sms-probe",
        "Sms",
        json!({"from": "probe", "name": "N", "at": "2013-01-01T00:00:00Z", "cents": 1}),
    )
}

pub fn append_and_read(client: &Client) -> Result<u64> {
    append_and_read_through(client, client)
}

pub fn append_and_read_through(writer: &Client, reader: &Client) -> Result<u64> {
    let count = append_sms(writer)?;
    let state = reader.get("billing", "customers/probe/2013-01", Freshness::default())?.state;
    ensure!(
        state.context("no state")?.deserialize::<Value>()?["sms"] == count,
        "a read missed its append"
    );
    Ok(count)
}
