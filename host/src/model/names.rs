//! What streams, types, projections and tenants may be called.

use super::error::{Error, Result};
use super::limits::{Limit, Limits};

const LONGEST_LABEL: usize = 64;

/// A stream's name up to the first `-`.
#[inline]
pub(crate) fn category(stream: &str) -> &str {
    stream.bytes().position(|byte| byte == b'-').map_or(stream, |dash| &stream[..dash])
}

/// Checks a stream name, type or id. The log's tab-separated lines rely on this.
#[inline]
pub(crate) fn check_text(what: &str, text: &str, limits: &Limits) -> Result<()> {
    limits.check(Limit::NameBytes, text.len(), what)?;
    if text.is_empty() {
        return Err(Error::Input(format!("{what} is empty")));
    }
    if text.chars().any(char::is_control) {
        return Err(Error::Input(format!("{what} {text:?} has a control character")));
    }
    Ok(())
}

#[inline]
pub(crate) fn check_stream(what: &str, stream: &str, limits: &Limits) -> Result<()> {
    check_text(what, stream, limits)?;
    if stream.starts_with('$') {
        return Err(Error::Input(format!("stream {stream:?}: a leading `$` is reserved")));
    }
    Ok(())
}

fn is_label(name: &str) -> bool {
    name.len() <= LONGEST_LABEL
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|next| next.is_ascii_alphanumeric() || matches!(next, '-' | '_'))
}

/// A projection's name becomes the name of an SQL view and of lock files.
pub(crate) fn check_projection(name: &str) -> Result<()> {
    if !is_label(name) {
        return Err(Error::Input(format!(
            "{name:?} cannot name a projection: use up to {LONGEST_LABEL} letters, digits, \
             `-` and `_`, starting with a letter or digit"
        )));
    }
    let lower = name.to_ascii_lowercase();
    if ["events", "json_each", "json_tree"].contains(&lower.as_str())
        || lower.starts_with("sqlite_")
    {
        return Err(Error::Input(format!("{name:?} cannot name a projection: SQL needs the name")));
    }
    Ok(())
}

/// A tenant's name becomes a folder's, on file systems that ignore case too.
pub(crate) fn check_tenant(name: &str) -> Result<()> {
    if !is_label(name) || name.chars().any(|letter| letter.is_ascii_uppercase()) {
        return Err(Error::Input(format!(
            "{name:?} cannot name a tenant: use up to {LONGEST_LABEL} lower-case letters, digits, \
             `-` and `_`, starting with a letter or digit"
        )));
    }
    Ok(())
}
