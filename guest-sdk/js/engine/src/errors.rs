//! Puts an exception into words, with the files and lines that its author wrote.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use oxc_sourcemap::SourceMap;
use rquickjs::convert::Coerced;
use rquickjs::{Ctx, Error, Value};

const MOST_FRAMES: usize = 8;

pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn explain(&self, ctx: &Ctx<'static>, error: &Error) -> String {
        if !error.is_exception() {
            return error.to_string();
        }
        let thrown = ctx.catch();
        let stack = thrown.as_exception().and_then(|error| error.stack()).unwrap_or_default();
        let map = self.inline_map();
        let map = map.as_deref().and_then(|json| SourceMap::from_json_string(json).ok());
        let frames = stack.lines().filter_map(|frame| self.own_frame(frame, map.as_ref()));
        let lines = [message(ctx, &thrown)].into_iter().chain(frames.take(MOST_FRAMES));
        lines.collect::<Vec<_>>().join("\n")
    }

    /// What a bundler or the TypeScript stripper has left in the last comment.
    fn inline_map(&self) -> Option<String> {
        let (_, url) = self.text.rsplit_once("//# sourceMappingURL=data:")?;
        let (_, encoded) = url.split_once("base64,")?;
        String::from_utf8(BASE64_STANDARD.decode(encoded.trim_end()).ok()?).ok()
    }

    /// Frames look like `at fold (cart.js:3:9)` or `at cart.js:3:9`. Those of the engine's own code go.
    fn own_frame(&self, frame: &str, map: Option<&SourceMap<'_>>) -> Option<String> {
        let (place, close) = frame.strip_suffix(')').map_or((frame, ""), |place| (place, ")"));
        let (place, column) = place.rsplit_once(':')?;
        let (place, line) = place.rsplit_once(':')?;
        let start = place.strip_suffix(&self.name).filter(|it| it.ends_with(['(', ' ']))?;
        let original = map.and_then(|map| {
            let from_zero = |number: &str| Some(number.parse::<u32>().ok()?.saturating_sub(1));
            let table = map.generate_lookup_table();
            let token = map.lookup_token_approx(&table, from_zero(line)?, from_zero(column)?)?;
            let file = map.get_source(token.get_source_id()?)?;
            Some(format!("{file}:{}:{}", token.get_src_line() + 1, token.get_src_col() + 1))
        });
        Some(original.map_or_else(|| frame.into(), |place| format!("{start}{place}{close}")))
    }
}

fn message(ctx: &Ctx<'static>, thrown: &Value<'static>) -> String {
    let text = match thrown.is_object() && !thrown.is_error() {
        true => ctx.json_stringify(thrown).ok().flatten(),
        false => thrown.get().ok().map(|Coerced(text)| text),
    };
    let text = text.and_then(|text: rquickjs::String<'_>| text.to_string_lossy().ok());
    text.unwrap_or_else(|| "the script threw a value that has no text".into())
}
