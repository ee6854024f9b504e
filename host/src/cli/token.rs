//! `token`.

use anyhow::Result;
use clap::Subcommand;
use foldhost::{Api, Scope, Token};
use serde_json::json;

use super::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Make a token for the tenant, and print it once
    #[command(after_help = "Example: foldhost token create --tenant acme --scope read,write")]
    Create {
        /// Some of read, write and deploy; or admin, which spans all tenants
        #[arg(long, value_name = "SCOPES", value_delimiter = ',', required = true)]
        scope: Vec<Scope>,
    },
    /// List the tokens of all tenants, without their secrets
    #[command(after_help = "Example: foldhost token list")]
    List,
    /// Revoke a token
    #[command(after_help = "Example: foldhost token revoke 5f3a9c0d12e47b68")]
    Revoke {
        /// Its id, or the token itself
        id: String,
    },
}

impl Command {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        match self {
            Self::Create { scope } => {
                let new = api.create_token(&scope)?;
                out.report(&new, &new.token)
            }
            Self::List => {
                for token in api.tokens()? {
                    let scopes: Vec<_> = token.scopes.iter().map(ToString::to_string).collect();
                    let tenant = token.tenant.as_deref().unwrap_or("(all)");
                    out.row(
                        &token,
                        ["id", "tenant", "scopes", "created"],
                        [&token.id, &tenant, &scopes.join(","), &token.created],
                    )?;
                }
                out.or_say("No tokens.")
            }
            Self::Revoke { id } => {
                let id = Token::id_of(&id);
                api.revoke_token(&id)?;
                out.report(&json!({"revoked": id}), format_args!("Revoked {id}."))
            }
        }
    }
}
