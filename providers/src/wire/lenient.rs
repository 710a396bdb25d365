//! Field types that borrow from the input and accept what real servers send.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{Failure, Reason};

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(undecodable)
}

pub(super) fn undecodable(cause: impl fmt::Display) -> Failure {
    Failure::new(
        Reason::BadResponse,
        format!("the reply could not be decoded: {cause}"),
    )
}

/// A string that is empty where the field is missing or null.
#[derive(Default)]
pub(super) struct Text<'a>(pub(super) Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

        Ok(Self(
            Option::<Borrowed<'a>>::deserialize(deserializer)?
                .map(|text| text.0)
                .unwrap_or_default(),
        ))
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// A count or an index, unknown unless it is a whole number. A bad one is no cause to lose a reply.
#[derive(Clone, Copy, Default)]
pub(super) struct Count(pub(super) Option<u64>);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Option::<&RawValue>::deserialize(deserializer)?;
        Ok(Self(raw.and_then(|raw| {
            let text = raw.get();
            text.strip_suffix(".0").unwrap_or(text).parse().ok()
        })))
    }
}

/// The first element of a list, without an allocation for the list.
pub(super) struct First<T>(pub(super) Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct List<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
            type Value = First<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<First<T>, A::Error> {
                let first = list.next_element()?;
                while first.is_some() && list.next_element::<IgnoredAny>()?.is_some() {}
                Ok(First(first))
            }
        }

        deserializer.deserialize_seq(List(PhantomData))
    }
}

/// What a string holds, or the JSON itself if it is no string. Arguments come both ways.
pub(super) fn string_or_json(raw: Option<&RawValue>) -> Result<Cow<'_, str>, Failure> {
    match raw.map_or("", RawValue::get) {
        quoted if quoted.starts_with('"') => unquote(quoted),
        json => Ok(Cow::Borrowed(json)),
    }
}

/// What a JSON string holds, given the text of a value that has already been scanned.
pub(super) fn unquote(json: &str) -> Result<Cow<'_, str>, Failure> {
    match json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(plain) if !plain.contains('\\') => Ok(Cow::Borrowed(plain)),
        _ => Ok(parse::<Text<'_>>(json)?.0),
    }
}
