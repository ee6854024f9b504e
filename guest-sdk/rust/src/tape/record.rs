//! Writes down what a deserializer tells its visitors.

use std::fmt;

use foldhost_wire::put_field;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::tag;
use crate::data::Data;
use crate::mute::Mute;

/// Deserializes a value and appends its tape to `out`, or nothing if no tape can stand for it.
#[inline]
pub(crate) fn record<'de, T: Deserialize<'de>>(
    input: Data<'de, Mute>,
    out: &mut Vec<u8>,
) -> Result<T, Mute> {
    let start = out.len();
    let mut tape = Tape { bytes: std::mem::take(out), json: input.json, spoiled: false };
    let value = T::deserialize(tape.wrap(input));
    *out = tape.bytes;
    if tape.spoiled {
        out.truncate(start);
    }
    value
}

struct Tape<'de> {
    bytes: Vec<u8>,
    json: &'de str,
    /// The parser gave an error. A type may swallow it, and a tape cannot repeat it.
    spoiled: bool,
}

impl<'de> Tape<'de> {
    #[inline]
    fn wrap<T>(&mut self, inner: T) -> Recording<'_, 'de, T> {
        Recording { inner, tape: self }
    }

    #[inline]
    fn watch<T, E>(&mut self, result: Result<T, E>) -> Result<T, E> {
        result.inspect_err(|_| self.spoiled = true)
    }

    #[inline]
    fn note_end<T>(&mut self, item: Option<T>) -> Option<T> {
        if item.is_none() {
            self.bytes.push(tag::END);
        }
        item
    }
}

#[inline]
fn put<const N: usize>(bytes: &mut Vec<u8>, tag: u8, argument: [u8; N]) {
    #[repr(C)]
    struct Call<const N: usize>(u8, [u8; N]);
    bytes.reserve(1 + N);
    // SAFETY: there is room for it, and a `Call` is bytes with no padding.
    unsafe {
        bytes.as_mut_ptr().add(bytes.len()).cast::<Call<N>>().write(Call(tag, argument));
        bytes.set_len(bytes.len() + 1 + N);
    }
}

/// Stands in for each of serde's parties, so that nested values are recorded too.
struct Recording<'t, 'de, T> {
    inner: T,
    tape: &'t mut Tape<'de>,
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            let result = self.inner.$method($($argument,)* self.tape.wrap(visitor));
            self.tape.watch(result)
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Recording<'_, 'de, D> {
    type Error = D::Error;

    forward! {
        deserialize_any() deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_seq() deserialize_map() deserialize_identifier()
        deserialize_unit() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

macro_rules! numbers {
    ($($method:ident($type:ty) => $tag:ident)*) => {$(
        #[inline]
        fn $method<E: Error>(self, value: $type) -> Result<V::Value, E> {
            put(&mut self.tape.bytes, tag::$tag, value.to_le_bytes());
            self.inner.$method(value)
        }
    )*};
}

macro_rules! slices {
    ($($method:ident($type:ty) => $tag:ident)*) => {$(
        #[inline]
        fn $method<E: Error>(self, value: $type) -> Result<V::Value, E> {
            self.tape.bytes.push(tag::$tag);
            put_field(&mut self.tape.bytes, value.as_ref());
            self.inner.$method(value)
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($access:ident) => $tag:ident)*) => {$(
        #[inline]
        fn $method<A: $access<'de>>(self, content: A) -> Result<V::Value, A::Error> {
            self.tape.bytes.push(tag::$tag);
            self.inner.$method(self.tape.wrap(content))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Recording<'_, 'de, V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(formatter)
    }

    numbers! {
        visit_i64(i64) => I64 visit_u64(u64) => U64 visit_f64(f64) => F64
        visit_i128(i128) => I128 visit_u128(u128) => U128
    }

    slices! {
        visit_str(&str) => STR
        visit_bytes(&[u8]) => BYTES visit_borrowed_bytes(&'de [u8]) => BYTES
    }

    containers! {
        visit_some(Deserializer) => SOME visit_newtype_struct(Deserializer) => NEWTYPE
        visit_seq(SeqAccess) => SEQ visit_map(MapAccess) => MAP visit_enum(EnumAccess) => ENUM
    }

    #[inline]
    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<V::Value, E> {
        let Tape { bytes, json, .. } = self.tape;
        let offset = text.as_ptr().addr().wrapping_sub(json.as_ptr().addr());
        if offset < json.len() && json.len() <= usize::from(u16::MAX) {
            let span = offset as u32 | (text.len() as u32) << 16;
            put(bytes, tag::SPAN, span.to_le_bytes());
        } else {
            bytes.push(tag::STR);
            put_field(bytes, text.as_bytes());
        }
        self.inner.visit_borrowed_str(text)
    }

    #[inline]
    fn visit_bool<E: Error>(self, value: bool) -> Result<V::Value, E> {
        self.tape.bytes.push(if value { tag::TRUE } else { tag::FALSE });
        self.inner.visit_bool(value)
    }

    #[inline]
    fn visit_unit<E: Error>(self) -> Result<V::Value, E> {
        self.tape.bytes.push(tag::UNIT);
        self.inner.visit_unit()
    }

    #[inline]
    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.tape.bytes.push(tag::NONE);
        self.inner.visit_none()
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Recording<'_, 'de, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.tape.wrap(input))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Recording<'_, 'de, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let element = self.inner.next_element_seed(self.tape.wrap(seed))?;
        Ok(self.tape.note_end(element))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Recording<'_, 'de, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let key = self.inner.next_key_seed(self.tape.wrap(seed))?;
        Ok(self.tape.note_end(key))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.tape.wrap(seed))
    }
}

impl<'de, 't, A: EnumAccess<'de>> EnumAccess<'de> for Recording<'t, 'de, A> {
    type Error = A::Error;
    type Variant = Recording<'t, 'de, A::Variant>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, content) = self.inner.variant_seed(self.tape.wrap(seed))?;
        Ok((name, self.tape.wrap(content)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Recording<'_, 'de, A> {
    type Error = A::Error;

    forward! {
        tuple_variant(length: usize)
        struct_variant(fields: &'static [&'static str])
    }

    #[inline]
    fn unit_variant(self) -> Result<(), A::Error> {
        self.tape.watch(self.inner.unit_variant())
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(self.tape.wrap(seed))
    }
}
