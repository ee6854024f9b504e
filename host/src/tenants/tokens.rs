//! Bearer tokens. They are random and long, so a plain hash is enough to keep them by.

use std::fmt::{self, Display};
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use foldhash::HashMap;
use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Tenants;
use super::members::Command;
use crate::model::{Error, Result};

const PREFIX: &str = "fh_";
const ID_DIGITS: usize = 16;

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Reading events, results, status and usage.
    Read,
    /// Appending, importing and deleting events.
    Write,
    /// Deploying projections and controlling them.
    Deploy,
    /// All of that in every tenant, and managing tenants, limits and tokens.
    Admin,
}

impl Scope {
    const NAMES: [(Self, &str); 4] = [
        (Self::Read, "read"),
        (Self::Write, "write"),
        (Self::Deploy, "deploy"),
        (Self::Admin, "admin"),
    ];
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::NAMES.iter().find(|(_, name)| *name == text);
        found.map(|&(scope, _)| scope).ok_or("give read, write, deploy or admin")
    }
}

/// A token, without its secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Token {
    /// What it is revoked by.
    pub id: String,
    /// None for an admin's.
    pub tenant: Option<String>,
    /// What it allows.
    pub scopes: Vec<Scope>,
    /// When it was made.
    #[schema(value_type = String, format = DateTime)]
    pub created: Timestamp,
}

/// A token that has just been made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NewToken {
    /// The secret. It cannot be shown again.
    pub token: String,
    /// What it is revoked by.
    pub id: String,
}

pub(crate) fn new_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .map_err(|error| Error::Storage(format!("no random numbers: {error}")))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random))
}

pub(crate) fn hash(secret: &str) -> String {
    blake3::hash(secret.as_bytes()).to_hex().to_string()
}

impl Token {
    /// The id of a secret. An id is given back as it is.
    pub fn id_of(secret_or_id: &str) -> String {
        match secret_or_id.starts_with(PREFIX) {
            true => hash(secret_or_id)[..ID_DIGITS].into(),
            false => secret_or_id.into(),
        }
    }

    pub(crate) fn allows(&self, scope: Scope, tenant: Option<&str>) -> bool {
        self.tenant.is_none() || (self.tenant.as_deref() == tenant && self.scopes.contains(&scope))
    }
}

impl Tenants {
    /// An admin's token has no tenant, whatever is given.
    pub fn create_token(&self, tenant: Option<&str>, scopes: &[Scope]) -> Result<NewToken> {
        let mut scopes = scopes.to_vec();
        scopes.sort_unstable();
        scopes.dedup();
        let tenant = match (&scopes[..], tenant) {
            ([Scope::Admin], _) => None,
            ([] | [.., Scope::Admin], _) => {
                return Err(Error::input(
                    "give some of read, write and deploy, or admin alone, which spans all tenants",
                ));
            }
            (_, None) => return Err(Error::input("a token that is not an admin's needs a tenant")),
            (_, Some(tenant)) if self.orderer.is_some() => Some(tenant.into()),
            (_, Some(tenant)) => self.existing(tenant).map(|_| Some(tenant.into()))?,
        };
        let token = format!("{PREFIX}{}", new_secret()?);
        let row = (
            hash(&token),
            tenant,
            serde_json::json!(scopes).to_string(),
            Timestamp::now().to_string(),
        );
        self.submit::<()>(Command::Grant(vec![row]))?;
        Ok(NewToken { id: Token::id_of(&token), token })
    }

    /// By hash.
    pub fn grants(&self) -> Result<HashMap<String, Token>> {
        let connection = self.database.connection()?;
        let mut statement =
            connection.prepare_cached("SELECT hash, tenant, scopes, created FROM tokens")?;
        let rows = statement.query_and_then([], |row| {
            let (hash, tenant, scopes, created): (String, _, String, String) = row.try_into()?;
            let (id, scopes) =
                (hash.chars().take(ID_DIGITS).collect(), serde_json::from_str(&scopes));
            let (scopes, created) =
                (scopes.map_err(Error::damaged)?, created.parse().map_err(Error::damaged)?);
            Ok((hash, Token { id, tenant, scopes, created }))
        });
        rows?.collect()
    }

    /// In order of their ids.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<_> = self.grants()?.into_values().collect();
        tokens.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(tokens)
    }

    pub fn revoke(&self, id: &str) -> Result<()> {
        self.submit(Command::Revoke { id: id.into() })
    }
}

/// A token as it is stored: its hash, its tenant, its scopes as JSON, and when it was made.
pub(super) type Grant = (String, Option<String>, String, String);

pub(super) fn add(connection: &Connection, grants: &[Grant]) -> Result<()> {
    let mut add = connection.prepare("REPLACE INTO tokens VALUES (?, ?, ?, ?)")?;
    grants.iter().try_for_each(|grant| Ok(add.execute(grant.clone()).map(drop)?))
}

pub(super) fn revoke(connection: &Connection, id: &str) -> Result<()> {
    match connection.execute("DELETE FROM tokens WHERE substr(hash, 1, ?) = ?", (ID_DIGITS, id))? {
        0 => Err(Error::NotFound(
            "there is no such token; `foldhost token list` shows their ids".into(),
        )),
        _ => Ok(()),
    }
}
