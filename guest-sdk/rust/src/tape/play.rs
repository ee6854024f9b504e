//! Repeats a tape's calls to a type's visitors.

use foldhost_wire::Reader;
use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess,
    Visitor,
};

use super::tag;
use crate::mute::Mute;

/// A tape that is out of step is an error too, after which the JSON is read.
type Result<T> = std::result::Result<T, Mute>;

/// Reads the value that a tape was recorded from.
///
/// # Safety
///
/// `tape` must be what `record` wrote for `json`: its text is not checked again.
#[inline]
pub(crate) unsafe fn play<'de, T: Deserialize<'de>>(tape: &'de [u8], json: &'de str) -> Result<T> {
    T::deserialize(&mut Player { tape: Reader::new(tape), json })
}

struct Player<'de> {
    tape: Reader<'de>,
    json: &'de str,
}

impl<'de> Player<'de> {
    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.tape.array().ok_or(Mute)
    }

    #[inline]
    fn field(&mut self) -> Result<&'de [u8]> {
        self.tape.field().ok_or(Mute)
    }

    /// Takes the next call if it has this tag, which is quicker than asking what it is.
    #[inline(always)]
    fn take_if<const N: usize>(&mut self, tag: u8) -> Option<[u8; N]> {
        let mut ahead = self.tape.clone();
        let argument = ahead.array().filter(|&[own]| own == tag).and_then(|_| ahead.array())?;
        self.tape = ahead;
        Some(argument)
    }

    #[inline(always)]
    fn span(&self, span: [u8; 4]) -> &'de str {
        let span = u32::from_le_bytes(span) as usize;
        let (offset, length) = (span & 0xffff, span >> 16);
        // SAFETY: `record` took the span from a `str` inside this JSON.
        unsafe { self.json.get_unchecked(offset..offset + length) }
    }

    /// Out of line, so that the likely way is short enough to be inlined.
    #[inline(never)]
    fn unlikely<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }

    #[inline]
    fn next<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if self.take_if::<0>(tag::END).is_some() {
            return Ok(None);
        }
        seed.deserialize(self).map(Some)
    }
}

/// Tries the call that the hint makes likely before all the others.
macro_rules! likely {
    ($($method:ident$(($($hint:ty),*))?)* => |$player:ident, $visitor:ident| $tag:ident($argument:pat) $visit:block) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $($(_: $hint,)*)? $visitor: V) -> Result<V::Value> {
            let $player = self;
            match $player.take_if(tag::$tag) {
                Some($argument) => $visit,
                None => $player.unlikely($visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Player<'de> {
    type Error = Mute;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let [tag] = self.array()?;
        match tag {
            tag::FALSE => visitor.visit_bool(false),
            tag::TRUE => visitor.visit_bool(true),
            tag::I64 => visitor.visit_i64(i64::from_le_bytes(self.array()?)),
            tag::U64 => visitor.visit_u64(u64::from_le_bytes(self.array()?)),
            tag::I128 => visitor.visit_i128(i128::from_le_bytes(self.array()?)),
            tag::U128 => visitor.visit_u128(u128::from_le_bytes(self.array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            // SAFETY: `record` wrote this field from a `str`.
            tag::STR => {
                visitor.visit_borrowed_str(unsafe { str::from_utf8_unchecked(self.field()?) })
            }
            tag::SPAN => self.array().and_then(|span| visitor.visit_borrowed_str(self.span(span))),
            tag::BYTES => visitor.visit_borrowed_bytes(self.field()?),
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::SOME => visitor.visit_some(self),
            tag::NEWTYPE => visitor.visit_newtype_struct(self),
            tag::SEQ => visitor.visit_seq(self),
            tag::MAP => visitor.visit_map(self),
            tag::ENUM => visitor.visit_enum(self),
            _ => Err(Mute),
        }
    }

    likely! {
        deserialize_identifier deserialize_str deserialize_string
        => |player, visitor| SPAN(span) { visitor.visit_borrowed_str(player.span(span)) }
    }

    likely! {
        deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64
        => |player, visitor| U64(bytes) { visitor.visit_u64(u64::from_le_bytes(bytes)) }
    }

    likely! {
        deserialize_struct(&str, &[&str]) => |player, visitor| MAP([]) { visitor.visit_map(player) }
    }

    likely! { deserialize_option => |player, visitor| SOME([]) { visitor.visit_some(player) } }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i128 u8 u16 u128 f32 f64 char bytes byte_buf
        unit unit_struct newtype_struct seq tuple tuple_struct map enum ignored_any
    }
}

impl<'de> SeqAccess<'de> for Player<'de> {
    type Error = Mute;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed)
    }
}

impl<'de> MapAccess<'de> for Player<'de> {
    type Error = Mute;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }
}

impl<'de> EnumAccess<'de> for &mut Player<'de> {
    type Error = Mute;
    type Variant = Self;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(&mut *self)?, self))
    }
}

impl<'de> VariantAccess<'de> for &mut Player<'de> {
    type Error = Mute;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    #[inline]
    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }

    #[inline]
    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value> {
        self.deserialize_any(visitor)
    }
}
