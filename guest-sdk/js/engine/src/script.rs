//! Runs a script, and finds the projection that it defines.

use std::cell::Cell;
use std::ffi::CString;

use rquickjs::context::EvalOptions;
use rquickjs::{
    Context, Ctx, Error, Exception, Function, Module, Object, Persistent, Result, Value, qjs,
};

use crate::errors::Source;
use crate::layout::owned;
use crate::world;

/// Well inside the sandbox's own stack, so that endless recursion is an error with a place.
const STACK_BYTES: usize = 384 << 10;

thread_local! {
    /// What an async function that nobody awaits has thrown.
    static REJECTED: Cell<Option<Persistent<Value<'static>>>> = const { Cell::new(None) };
}

pub struct Script {
    pub ctx: Ctx<'static>,
    pub source: Source,
    /// As JSON.
    pub definition: String,
    /// A KurrentDB script's events keep their JSON as text, and its numbers are all doubles.
    pub is_kurrent: bool,
    /// Whether it can have made properties that JSON would leave out.
    pub has_symbols: bool,
    /// The receiver of the three functions after it.
    pub this: Value<'static>,
    pub key: Value<'static>,
    pub init: Value<'static>,
    pub fold: Value<'static>,
    pub out: Value<'static>,
    /// From what `key` returns to an array of strings.
    pub to_keys: Function<'static>,
    /// From a state, or any part of it, to JSON text.
    pub stringify: Function<'static>,
}

impl Script {
    pub fn run(name: String, text: String) -> std::result::Result<Self, String> {
        let ctx = context().map_err(|error| error.to_string())?;
        let source = Source { name, text };
        let is_kurrent = !is_module(&ctx, &source.text);
        let found = projection(&ctx, &source, is_kurrent).and_then(|found| {
            _ = ctx.drain_jobs();
            REJECTED.take();
            let functions = ["this", "key", "init", "fold", "out"].map(|name| found.get(name));
            Ok((found.get("definition")?, functions, found.get("toKeys")?, found.get("stringify")?))
        });
        let (definition, functions, to_keys, stringify) =
            found.map_err(|error| with_advice(source.explain(&ctx, &error)))?;
        let [this, key, init, fold, out] = functions.map(|it| it.expect("plain properties"));
        let has_symbols = source.text.contains("Symbol");
        Ok(Self {
            has_symbols,
            ctx,
            source,
            definition,
            is_kurrent,
            this,
            key,
            init,
            fold,
            out,
            to_keys,
            stringify,
        })
    }

    /// Work that a call has put off would never be done, and nobody would hear of its errors.
    #[inline]
    pub fn check_nothing_is_put_off(&self) -> Result<()> {
        let ctx = &self.ctx;
        if let Some(reason) = REJECTED.take() {
            return Err(ctx.throw(reason.restore(ctx)?));
        }
        // SAFETY: the context and its runtime are never freed.
        if unsafe { qjs::JS_IsJobPending(qjs::JS_GetRuntime(ctx.as_raw().as_ptr())) } {
            return Err(Exception::throw_type(
                ctx,
                "a projection cannot await, or use a promise's `then`",
            ));
        }
        Ok(())
    }
}

/// It lasts as long as the instance.
fn context() -> Result<Ctx<'static>> {
    let runtime = rquickjs::Runtime::new()?;
    runtime.set_max_stack_size(STACK_BYTES);
    runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, _, reason, is_handled| {
        REJECTED.set((!is_handled).then(|| Persistent::save(&ctx, reason)));
    })));
    let context = Box::leak(Box::new(Context::full(&runtime)?));
    // SAFETY: the context is never freed, and a component has one thread.
    Ok(unsafe { Ctx::from_raw(context.as_raw()) })
}

/// Only a module can import or export, so whatever compiles as a classic script is not one.
fn is_module(ctx: &Ctx<'static>, text: &str) -> bool {
    // Otherwise a classic script's mistakes would be told as a module's.
    let may_be = ["import", "export"].iter().any(|word| text.contains(word));
    let Some(source) = CString::new(text).ok().filter(|_| may_be) else { return false };
    let flags = (qjs::JS_EVAL_TYPE_GLOBAL | qjs::JS_EVAL_FLAG_COMPILE_ONLY) as i32;
    let raw = ctx.as_raw().as_ptr();
    // SAFETY: both strings end in NUL.
    let compiled = unsafe {
        owned(ctx, qjs::JS_Eval(raw, source.as_ptr(), text.len() as _, c"".as_ptr(), flags))
    };
    compiled.inspect_err(|_| drop(ctx.catch())).is_err()
}

fn classic<T: rquickjs::FromJs<'static>>(ctx: &Ctx<'static>, name: &str, text: &str) -> Result<T> {
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(name.into()));
    ctx.eval_with_options(text, options)
}

fn projection(ctx: &Ctx<'static>, source: &Source, is_kurrent: bool) -> Result<Object<'static>> {
    let Source { name, text } = source;
    let prelude: Function<'_> = classic(ctx, "<foldhost>", include_str!("prelude.js"))?;
    let define: Function<'_> = prelude.call((world::natives(ctx)?,))?;
    if is_kurrent {
        ctx.globals().set("SOURCE", text.as_str())?;
        let finish: Function<'_> = classic(ctx, "<foldhost>", include_str!("kurrent.js"))?;
        classic::<Value<'_>>(ctx, name, text)?;
        return define.call((finish.call::<_, Value<'_>>(())?, true));
    }
    let (module, done) = Module::declare(ctx.clone(), name.as_str(), text.as_str())?.eval()?;
    done.finish::<()>().map_err(|error| match error {
        Error::WouldBlock => Exception::throw_message(ctx, "the script awaits what never comes"),
        error => error,
    })?;
    define.call((module.get::<_, Value<'_>>("default")?, false))
}

fn with_advice(message: String) -> String {
    let advice = if message.contains("could not load module") {
        "A script is one module. Bundle what it imports: `npm install --save-dev esbuild` in its \
         project, and deploy that folder."
    } else if ["module", "exports", "require"]
        .iter()
        .any(|name| message.starts_with(&format!("ReferenceError: {name} is not defined")))
    {
        "A script is an ES module, with `export default { fold }`, and not CommonJS."
    } else {
        return message;
    };
    format!("{message}\n{advice}")
}
