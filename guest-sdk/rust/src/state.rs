//! States as JSON that is the same however the fold was batched.
//!
//! Plain serde_json would write NaN as `null`, and hash maps in an order that depends on the
//! instance's history.

use serde::de::DeserializeOwned;
use serde::ser::{self, Error as _, Serialize, Serializer};

use crate::Result;
use crate::json::Reader;

pub(crate) fn save(state: &impl Serialize, out: &mut Vec<u8>) -> Result {
    serde_json::to_writer(out, &Exact(state))
        .map_err(|error| format!("cannot save the state as JSON: {error}").into())
}

pub(crate) fn to_text(value: &impl Serialize) -> serde_json::Result<String> {
    serde_json::to_string(&Exact(value))
}

pub(crate) fn load<S: DeserializeOwned>(json: &str) -> Result<S> {
    S::deserialize(&mut <Reader<'_>>::new(json))
        .map_err(|error| format!("cannot load the state from its own JSON: {error}").into())
}

/// Wraps values, serializers and their containers alike, so that the rules reach every depth.
struct Exact<T>(T);

impl<T: Serialize> Serialize for Exact<T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.0.serialize(Exact(serializer))
    }
}

/// Only hash collections are sorted: in any other, the order is part of the state.
fn is_hashed<Collection>() -> bool {
    let name = std::any::type_name::<Collection>();
    name.starts_with("&std::collections::hash::") || name.starts_with("&hashbrown::")
}

fn sort_key(value: &impl Serialize) -> Option<String> {
    to_text(value).ok()
}

type Done<S> = std::result::Result<<S as Serializer>::Ok, <S as Serializer>::Error>;

macro_rules! unchanged {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method(self, $($argument: $type),*) -> Done<S> {
            self.0.$method($($argument),*)
        }
    )*};
}

macro_rules! finite {
    ($($method:ident($type:ty))*) => {$(
        fn $method(self, value: $type) -> Done<S> {
            if !value.is_finite() {
                return Err(S::Error::custom(format_args!("JSON has no number {value}")));
            }
            self.0.$method(value)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<T: Serialize + ?Sized>(self, $($argument: $type,)* value: &T) -> Done<S> {
            self.0.$method($($argument,)* &Exact(value))
        }
    )*};
}

macro_rules! containers {
    ($($method:ident($($argument:ident: $type:ty),*) -> $container:ident)*) => {$(
        type $container = Exact<S::$container>;

        #[inline]
        fn $method(self, $($argument: $type),*) -> std::result::Result<Self::$container, S::Error> {
            self.0.$method($($argument),*).map(Exact)
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Exact<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    unchanged! {
        serialize_bool(value: bool) serialize_char(value: char) serialize_str(value: &str)
        serialize_i8(value: i8) serialize_i16(value: i16) serialize_i32(value: i32)
        serialize_i64(value: i64) serialize_i128(value: i128)
        serialize_u8(value: u8) serialize_u16(value: u16) serialize_u32(value: u32)
        serialize_u64(value: u64) serialize_u128(value: u128)
        serialize_bytes(value: &[u8]) serialize_none() serialize_unit()
        serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    finite! { serialize_f32(f32) serialize_f64(f64) }

    wrappers! {
        serialize_some()
        serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }

    containers! {
        serialize_seq(length: Option<usize>) -> SerializeSeq
        serialize_map(length: Option<usize>) -> SerializeMap
        serialize_tuple(length: usize) -> SerializeTuple
        serialize_struct(name: Name, length: usize) -> SerializeStruct
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done<S> {
        let items = items.into_iter().map(Exact);
        if !is_hashed::<I>() {
            return self.0.collect_seq(items);
        }
        let mut sorted: Vec<_> = items.collect();
        sorted.sort_by_cached_key(|item| sort_key(&item.0));
        self.0.collect_seq(sorted)
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Done<S> {
        let entries = entries.into_iter().map(|(key, value)| (Exact(key), Exact(value)));
        if !is_hashed::<I>() {
            return self.0.collect_map(entries);
        }
        let mut sorted: Vec<_> = entries.collect();
        sorted.sort_by_cached_key(|(key, _)| sort_key(&key.0));
        self.0.collect_map(sorted)
    }
}

macro_rules! members {
    ($($container:ident: $($method:ident($($argument:ident: $type:ty),*))+;)*) => {$(
        impl<C: ser::$container> ser::$container for Exact<C> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(
                    &mut self,
                    $($argument: $type,)*
                    value: &T,
                ) -> std::result::Result<(), C::Error> {
                    self.0.$method($($argument,)* &Exact(value))
                }
            )+

            #[inline]
            fn end(self) -> std::result::Result<C::Ok, C::Error> {
                self.0.end()
            }
        }
    )*};
}

members! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key() serialize_value();
    SerializeStruct: serialize_field(name: Name);
    SerializeStructVariant: serialize_field(name: Name);
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    fn saved(state: &impl Serialize) -> Result<String> {
        let mut json = Vec::new();
        save(state, &mut json)?;
        Ok(String::from_utf8(json)?)
    }

    #[test]
    fn hash_order_does_not_show_and_other_orders_do() {
        let set: HashSet<_> = "hgfedcba".chars().collect();
        let map: HashMap<_, _> = (1..=6).rev().map(|key| (key, vec![9, key])).collect();
        assert_eq!(
            saved(&Some((set, [map]))).unwrap(),
            r#"[["a","b","c","d","e","f","g","h"],[{"1":[9,1],"2":[9,2],"3":[9,3],"4":[9,4],"5":[9,5],"6":[9,6]}]]"#
        );
    }

    #[test]
    fn a_number_that_json_lacks_is_an_error_at_any_depth() {
        let error = saved(&vec![Some((1, f64::NAN))]).unwrap_err();
        assert!(error.to_string().contains("JSON has no number NaN"), "{error}");
    }

    #[test]
    fn floats_come_back_to_the_last_bit() {
        let sum = (1..50).map(|n| 0.1 / f64::from(n)).collect::<Vec<_>>();
        assert_eq!(load::<Vec<f64>>(&saved(&sum).unwrap()).unwrap(), sum);
    }
}
