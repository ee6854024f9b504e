//! The tenants and tokens of a cluster, which every node keeps alike.

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::tokens::{self, Grant};
use super::{Tenants, copy_rows, forget, no_such_tenant};
use crate::database::{self, Database, Outcome, Place, Proposal, Turn, boxed, next_line};
use crate::files::Lock;
use crate::model::{Error, Result};
use crate::store::Store;

/// These are stored in JetStream, so none may change its meaning.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Command {
    Grant(Vec<Grant>),
    Revoke { id: String },
    Create { name: String, id: String, tokens: Vec<Grant> },
    Remove { name: String },
    Swept { id: String },
}

fn has_member(connection: &Connection, name: &str) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM members WHERE name = ?")?.exists([name])?)
}

impl Tenants {
    pub fn file(&self) -> &Database {
        &self.database
    }

    /// Makes the change, on all nodes if this is one.
    pub(super) fn submit<T: 'static>(&self, command: Command) -> Result<T> {
        match &self.orderer {
            Some(orderer) => {
                orderer.submit(Proposal::new(&command, self.database.new_body())?, false)
            }
            None => self.run(Turn::Alone, command),
        }
        .map(database::typed)
    }

    /// An error that is not the storage's is the command's refusal, which every node comes to alike.
    pub fn apply(&self, place: &Place, proposal: &mut dyn BufRead) -> Result<Outcome> {
        let command =
            next_line(proposal)?.ok_or_else(|| Error::Storage("a command is empty".into()))?;
        self.run(Turn::Ordered(place), command)
    }

    fn run(&self, turn: Turn<'_>, command: Command) -> Result<Outcome> {
        self.database.connection()?.write_in(turn, |connection| match command {
            Command::Grant(grants) => {
                for name in grants.iter().filter_map(|grant| grant.1.as_deref()) {
                    if matches!(turn, Turn::Ordered(_)) && !has_member(connection, name)? {
                        return Err(no_such_tenant(name));
                    }
                }
                boxed(tokens::add(connection, &grants))
            }
            Command::Revoke { id } => boxed(tokens::revoke(connection, &id)),
            Command::Create { name, id, tokens } => {
                connection.execute("INSERT OR IGNORE INTO members VALUES (?, ?)", (&name, &id))?;
                let is_new = connection
                    .prepare("SELECT 1 FROM members WHERE name = ? AND id = ?")?
                    .exists((&name, &id))?;
                match is_new {
                    true => tokens::add(connection, &tokens)?,
                    false => {
                        _ = connection.execute("REPLACE INTO removed VALUES (?, FALSE)", [id])?
                    }
                }
                boxed(Ok(is_new))
            }
            Command::Remove { name } => {
                let sql = "REPLACE INTO removed SELECT id, FALSE FROM members WHERE name = ?";
                if connection.execute(sql, [&name])? == 0 {
                    return Err(no_such_tenant(&name));
                }
                connection.execute("DELETE FROM members WHERE name = ?", [&name])?;
                boxed(forget(connection, &name))
            }
            Command::Swept { id } => {
                connection.execute("UPDATE removed SET is_swept = TRUE WHERE id = ?", [id])?;
                boxed(Ok(()))
            }
        })
    }

    /// Each tenant's id, by its name.
    pub fn members(&self) -> Result<BTreeMap<String, String>> {
        let connection = self.database.connection()?;
        let mut all = connection.prepare_cached("SELECT name, id FROM members")?;
        Ok(all.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    pub fn is_member(&self, name: &str) -> Result<bool> {
        has_member(&*self.database.connection()?, name)
    }

    /// The ids of tenants that are gone, each with whether its streams are.
    pub fn removed(&self) -> Result<BTreeMap<String, bool>> {
        let connection = self.database.connection()?;
        let mut all = connection.prepare_cached("SELECT id, is_swept FROM removed")?;
        Ok(all.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Adds a tenant whose streams exist, with the tokens that this node has brought. False if the name is taken.
    pub fn add_member(&self, name: &str, id: &str) -> Result<bool> {
        self.submit(Command::Create {
            name: name.into(),
            id: id.into(),
            tokens: self.brought(Some(name))?,
        })
    }

    pub fn remove_member(&self, name: &str) -> Result<()> {
        self.submit(Command::Remove { name: name.into() })
    }

    pub fn note_swept(&self, id: &str) -> Result<()> {
        self.submit(Command::Swept { id: id.into() })
    }

    fn brought(&self, tenant: Option<&str>) -> Result<Vec<Grant>> {
        let connection = self.database.connection()?;
        let mut all = connection.prepare("SELECT * FROM brought WHERE tenant IS ?")?;
        Ok(all.query_map([tenant], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Has the file follow the order `id` from its start, and sets its own tokens aside.
    pub fn begin_to_join(&self, id: &str) -> Result<()> {
        self.database.write(|connection| {
            connection
                .execute_batch("REPLACE INTO brought SELECT * FROM tokens; DELETE FROM tokens")?;
            Place { id: id.into(), ..Place::default() }.save(connection)
        })
    }

    /// Hands the cluster the admins' tokens that this node has brought.
    pub fn finish_joining(&self) -> Result<()> {
        let admins = self.brought(None)?;
        if !admins.is_empty() {
            self.submit::<()>(Command::Grant(admins))?;
        }
        self.database
            .write(|connection| Ok(connection.execute("DELETE FROM brought", []).map(drop)?))
    }

    /// Takes another node's copy of the file, but for what is this node's own.
    pub fn install(&self, copy: &mut dyn Read) -> Result<()> {
        self.database.install(copy, |copy| {
            let own = self.database.connection()?;
            ["usage", "brought"]
                .iter()
                .try_for_each(|table| copy_rows(&own, copy, table, "TRUE", &[]))
        })
    }

    /// Makes a node's folder one machine's. Returns the tenants that it holds. No server may be running on it.
    pub fn leave(&self, _no_server: &Lock) -> Result<Vec<String>> {
        let names = self.folders()?;
        for name in &names {
            Store::open_tenant(&self.data, name)?.log_file().set_place(None)?;
        }
        self.database.write(|connection| {
            Ok(connection.execute_batch(
                "REPLACE INTO tokens SELECT * FROM brought;
                 DELETE FROM brought; DELETE FROM members; DELETE FROM removed; DELETE FROM place",
            )?)
        })?;
        Ok(names)
    }
}
