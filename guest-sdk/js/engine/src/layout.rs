//! QuickJS's values and objects as they lie in memory on wasm32, for what its API does too slowly.
//!
//! The structs mirror the start of those in `quickjs.c`, whose version is pinned. [`check`] looks at them
//! when an instance starts.

use std::mem::ManuallyDrop;
use std::slice;

use rquickjs::{Ctx, Error, Result, Value, qjs};

const EXTENSIBLE: u16 = 1 << 1;
const FAST_ARRAY: u16 = 1 << 4;
const CLASS_OBJECT: u16 = 1;
const CLASS_ARRAY: u16 = 2;
const FLAGS_SHIFT: u32 = 26;

#[repr(C)]
pub struct Object {
    link: [usize; 2],
    flags: u16,
    class: u16,
    shape: *mut Shape,
    properties: *mut qjs::JSValue,
    first_weak_ref: usize,
    array: Array,
}

/// One case of a union, which is aligned for a value.
#[repr(C, align(8))]
struct Array {
    capacity: u32,
    items: *mut qjs::JSValue,
    count: u32,
}

#[repr(C)]
struct Shape {
    link: [usize; 2],
    /// The lowest bit says that objects can share it.
    hashed: u32,
    hash: u32,
    hash_mask: u32,
    capacity: u32,
    count: u32,
    deleted: u32,
    next: usize,
    prototype: *const Object,
}

#[repr(C)]
pub struct Property {
    next_and_flags: u32,
    /// 0 where a property has been deleted.
    pub atom: qjs::JSAtom,
}

impl Property {
    /// Whether it is like one that an assignment makes, or has been deleted.
    pub fn is_ordinary(&self) -> bool {
        self.next_and_flags >> FLAGS_SHIFT == qjs::JS_PROP_C_W_E || self.atom == 0
    }
}

/// What an object holds, if JSON could have made one like it.
pub enum Contents<'a> {
    Members(&'a [Property], &'a mut [qjs::JSValue]),
    Items(&'a mut [qjs::JSValue]),
    Other,
}

/// Those of `{}` and `[]`.
#[derive(Clone, Copy)]
pub struct Prototypes([*const Object; 2]);

/// Takes over what a function of QuickJS has returned.
///
/// # Safety
///
/// The caller must own `value`.
#[inline]
pub unsafe fn owned(ctx: &Ctx<'static>, value: qjs::JSValue) -> Result<Value<'static>> {
    unsafe { Ok(Value::from_raw(ctx.clone(), checked(value)?)) }
}

#[inline]
pub fn checked(value: qjs::JSValue) -> Result<qjs::JSValue> {
    if value == qjs::JS_EXCEPTION { Err(Error::Exception) } else { Ok(value) }
}

/// Gives a value away, for a function of QuickJS that takes it over.
#[inline]
pub fn given(value: Value<'static>) -> qjs::JSValue {
    // This also keeps the value's count on the context, which is never freed.
    ManuallyDrop::new(value).as_raw()
}

#[inline]
pub fn tag(value: qjs::JSValue) -> i32 {
    (value >> 32) as i32
}

/// The allocator keeps it just before each block.
#[inline]
unsafe fn references<T>(block: *mut T) -> *mut i32 {
    unsafe { block.cast::<i32>().sub(1) }
}

#[inline]
fn object(value: qjs::JSValue) -> *mut Object {
    value as usize as *mut Object
}

/// # Safety
///
/// `value` must be a live object.
#[inline]
pub unsafe fn is_shared(value: qjs::JSValue) -> bool {
    unsafe { *references(object(value)) != 1 }
}

/// # Safety
///
/// `value` must be a live object, to which nothing is added or deleted while the contents are in use.
#[inline]
pub unsafe fn contents<'a>(value: qjs::JSValue, prototypes: Prototypes) -> Contents<'a> {
    unsafe {
        let (object, [of_objects, of_arrays]) = (object(value), prototypes.0);
        let (flags, shape) = ((*object).flags, (*object).shape);
        let (count, prototype) = ((*shape).count as usize, (*shape).prototype);
        match (*object).class {
            _ if flags & EXTENSIBLE == 0 => Contents::Other,
            CLASS_OBJECT if prototype == of_objects => {
                // The properties follow the shape's hash table.
                let table = shape.add(1).cast::<u32>().add((*shape).hash_mask as usize + 1);
                let values = slice::from_raw_parts_mut((*object).properties, count);
                Contents::Members(slice::from_raw_parts(table.cast(), count), values)
            }
            // Its only property is its length, which holes would make larger than the count.
            CLASS_ARRAY if prototype == of_arrays && flags & FAST_ARRAY != 0 && count == 1 => {
                match (*object).array.count {
                    count if *(*object).properties != u64::from(count) => Contents::Other,
                    0 => Contents::Items(&mut []),
                    count => Contents::Items(slice::from_raw_parts_mut(
                        (*object).array.items,
                        count as usize,
                    )),
                }
            }
            _ => Contents::Other,
        }
    }
}

/// Finds the prototypes, and panics if objects do not look as they do above.
pub fn check(ctx: &Ctx<'static>) -> Result<Prototypes> {
    let samples: [Value<'_>; 2] = [ctx.eval("({ a: 1, b: 2 })")?, ctx.eval("[3, 4, 5]")?];
    // SAFETY: both are live objects.
    unsafe {
        let prototype = |value: &Value<'_>| (*(*object(value.as_raw())).shape).prototype;
        let prototypes = Prototypes(samples.each_ref().map(prototype));
        let [members, items] = samples.each_ref().map(|it| contents(it.as_raw(), prototypes));
        assert!(matches!(members, Contents::Members([a, _], [1, 2]) if a.is_ordinary()));
        assert!(matches!(items, Contents::Items([3, 4, 5])) && !is_shared(samples[0].as_raw()));
        Ok(prototypes)
    }
}

/// An object whose shape others are given at once, where the API would build it property by property.
pub struct Mould(Value<'static>);

impl Mould {
    /// Takes a new object that was given `count` properties. None if a name came twice.
    pub fn new(model: rquickjs::Object<'static>, count: usize) -> Option<Self> {
        // SAFETY: the object is live.
        let shape = unsafe { &*(*object(model.as_raw())).shape };
        (shape.hashed & 1 == 1 && shape.count as usize == count).then(|| Self(model.into_value()))
    }

    /// # Safety
    ///
    /// There must be a value for each of its names, and the caller gives them away.
    #[inline]
    pub unsafe fn fill(&self, values: &[qjs::JSValue]) -> Result<qjs::JSValue> {
        unsafe {
            let ctx = self.0.ctx().as_raw().as_ptr();
            let (new, shape) = (checked(qjs::JS_NewObject(ctx))?, (*object(self.0.as_raw())).shape);
            let (object, bytes) =
                (object(new), (*shape).capacity * size_of::<qjs::JSValue>() as u32);
            // The sandbox ends an instance that runs out of memory, so this cannot fail.
            let properties = qjs::js_realloc(ctx, (*object).properties.cast(), bytes as _).cast();
            values.as_ptr().copy_to_nonoverlapping(properties, values.len());
            // The empty shape lives on in the reader's `empty`.
            *references((*object).shape) -= 1;
            *references(shape) += 1;
            ((*object).shape, (*object).properties) = (shape, properties);
            Ok(new)
        }
    }
}
