//! Makes a state what JSON would give back, after every event, so that results cannot show when it is saved.
//!
//! Writing and reading it each time would cost far more than the fold. So the state is only looked through,
//! and just those parts go through JSON that it would change: what is shared, frozen or of another kind.

use rquickjs::{Error, Result, Value, qjs};

use crate::json::{MOST_SAFE_INTEGER, Reader};
use crate::layout::{self, Contents, Prototypes, given, tag};
use crate::script::Script;

/// The host's limit. A deeper state is left to `stringify`, so that this stack cannot overflow.
const DEEPEST: usize = 900;

pub struct Settler<'a> {
    pub script: &'a Script,
    pub reader: &'a mut Reader,
    pub prototypes: Prototypes,
}

impl Settler<'_> {
    pub fn settle(&mut self, state: Value<'static>) -> Result<Value<'static>> {
        let (ctx, mut raw) = (&self.script.ctx, given(state));
        // SAFETY: `raw` is owned throughout.
        let (outcome, state) =
            unsafe { (self.part(&mut raw, 0), Value::from_raw(ctx.clone(), raw)) };
        if outcome.is_ok() {
            return Ok(state);
        }
        // Only from the top can a message name the field, or `undefined` be left out of its container.
        drop(ctx.catch());
        self.copy(&state)
    }

    fn copy(&mut self, value: &Value<'static>) -> Result<Value<'static>> {
        let json: String = self.script.stringify.call((value,))?;
        self.reader.read(&json)
    }

    /// No script can reach the containers above `slot`, since none of them is shared.
    #[inline]
    unsafe fn part(&mut self, slot: &mut qjs::JSValue, depth: usize) -> Result<()> {
        match tag(*slot) {
            qjs::JS_TAG_INT | qjs::JS_TAG_STRING | qjs::JS_TAG_BOOL | qjs::JS_TAG_NULL => Ok(()),
            _ => unsafe { self.other_part(slot, depth) },
        }
    }

    unsafe fn other_part(&mut self, slot: &mut qjs::JSValue, depth: usize) -> Result<()> {
        let (ctx, value) = (&self.script.ctx, *slot);
        let is_settled = unsafe {
            match qjs::JS_VALUE_GET_NORM_TAG(value) {
                qjs::JS_TAG_OBJECT if depth > DEEPEST => return Err(Error::Unknown),
                qjs::JS_TAG_OBJECT => !layout::is_shared(value) && self.container(value, depth)?,
                qjs::JS_TAG_STRING_ROPE => true,
                qjs::JS_TAG_FLOAT64 => match qjs::JS_VALUE_GET_FLOAT64(value) {
                    number @ 0.0 => number.is_sign_positive() || !self.script.is_kurrent,
                    number => number.is_finite(),
                },
                qjs::JS_TAG_BIG_INT if !self.script.is_kurrent => {
                    let mut low_bits = 0;
                    qjs::JS_ToBigInt64(ctx.as_raw().as_ptr(), &raw mut low_bits, value);
                    low_bits.unsigned_abs() > MOST_SAFE_INTEGER
                }
                _ => false,
            }
        };
        if !is_settled {
            let old = std::mem::ManuallyDrop::new(unsafe { Value::from_raw(ctx.clone(), value) });
            *slot = given(self.copy(&old)?);
            drop(std::mem::ManuallyDrop::into_inner(old));
        }
        Ok(())
    }

    fn is_symbol(&self, name: qjs::JSAtom) -> bool {
        let ctx = &self.script.ctx;
        // SAFETY: the atom is a live object's, and the value is new.
        name != 0
            && unsafe { layout::owned(ctx, qjs::JS_AtomToValue(ctx.as_raw().as_ptr(), name)) }
                .is_ok_and(|it| it.is_symbol())
    }

    /// Settles its contents, or returns false if it has to be copied as a whole.
    unsafe fn container(&mut self, object: qjs::JSValue, depth: usize) -> Result<bool> {
        let mut undefined = Vec::new();
        match unsafe { layout::contents(object, self.prototypes) } {
            Contents::Other => return Ok(false),
            Contents::Items(items) => {
                items.iter_mut().try_for_each(|item| unsafe { self.part(item, depth + 1) })?;
            }
            Contents::Members(properties, values) => {
                for (property, value) in properties.iter().zip(values) {
                    if !property.is_ordinary()
                        || (self.script.has_symbols && self.is_symbol(property.atom))
                    {
                        return Ok(false);
                    } else if *value != qjs::JS_UNDEFINED {
                        unsafe { self.part(value, depth + 1)? };
                    } else if property.atom != 0 {
                        undefined.push(property.atom);
                    }
                }
            }
        }
        for name in undefined {
            let ctx = self.script.ctx.as_raw().as_ptr();
            unsafe { qjs::JS_DeleteProperty(ctx, object, name, 0) };
        }
        Ok(true)
    }
}

/// Whether `JSON.stringify` writes a settled value so that it comes back the same.
///
/// # Safety
///
/// The value must be live.
pub unsafe fn is_ordinary(value: qjs::JSValue, prototypes: Prototypes) -> bool {
    unsafe {
        match qjs::JS_VALUE_GET_NORM_TAG(value) {
            qjs::JS_TAG_BIG_INT => false,
            // -0 would lose its sign, and a large one would come back as a BigInt.
            qjs::JS_TAG_FLOAT64 => match qjs::JS_VALUE_GET_FLOAT64(value) {
                number @ 0.0 => number.is_sign_positive(),
                number => number.abs() <= MOST_SAFE_INTEGER as f64,
            },
            qjs::JS_TAG_OBJECT => match layout::contents(value, prototypes) {
                Contents::Members(_, values) | Contents::Items(values) => {
                    values.iter().all(|&value| is_ordinary(value, prototypes))
                }
                Contents::Other => false,
            },
            _ => true,
        }
    }
}
