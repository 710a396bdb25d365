//! SQL in which no value can become code.
//!
//! The code in a [`Sql`] is `&'static str`, so it is this crate's own. All else is a [`Value`],
//! which the database binds or quotes.

use std::sync::Arc;

/// Statements, or a part of one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sql(Vec<Token>);

#[derive(Clone, Debug)]
pub(crate) enum Token {
    Code(&'static str),
    Value(Value),
    /// The database's clock, in milliseconds since the Unix epoch.
    Now,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Integer(i64),
    Text(Arc<str>),
}

/// Makes a [`Sql`] of a template. Each `$name` stands for the value or the `Sql` of that name, and
/// `$now` for the database's clock.
macro_rules! sql {
    ($template:expr $(, $name:ident = $value:expr)* $(,)?) => {
        Sql::fill($template, &[$((stringify!($name), Sql::from($value))),*])
    };
}
pub(crate) use sql;

impl Sql {
    /// Code with no names in it.
    pub(crate) fn code(code: &'static str) -> Self {
        Self(vec![Token::Code(code)])
    }

    pub(crate) fn fill(template: &'static str, values: &[(&str, Self)]) -> Self {
        // Enough if each value is used once.
        let room = values.iter().map(|(_, value)| value.0.len() + 1);
        let mut tokens = Vec::with_capacity(room.sum::<usize>() + 1);
        let mut rest = template;
        while let Some((code, after)) = rest.split_once('$') {
            let is_in_name = |c: char| c.is_ascii_lowercase() || c == '_';
            rest = after.trim_start_matches(is_in_name);
            let name = &after[..after.len() - rest.len()];
            tokens.push(Token::Code(code));
            if let Some((_, value)) = values.iter().find(|(known, _)| *known == name) {
                tokens.extend_from_slice(&value.0);
            } else if name == "now" {
                tokens.push(Token::Now);
            } else {
                // Either database refuses this, and quotes the name.
                tokens.extend([Token::Code("$"), Token::Code(name)]);
            }
        }
        tokens.push(Token::Code(rest));
        Self(tokens)
    }

    pub(crate) fn join(
        parts: impl IntoIterator<Item = impl Into<Self>>,
        separator: &'static str,
    ) -> Self {
        let mut tokens = Vec::new();
        for part in parts {
            if !tokens.is_empty() {
                tokens.push(Token::Code(separator));
            }
            tokens.extend(part.into().0);
        }
        Self(tokens)
    }

    /// Values with commas between them. There must be at least one.
    pub(crate) fn list(values: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::join(values, ", ")
    }

    /// A condition that holds if all of these do.
    pub(crate) fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::from(true);
        for condition in conditions {
            all.0.extend(sql!(" AND ($it)", it = condition).0);
        }
        all
    }

    pub(crate) fn tokens(&self) -> &[Token] {
        &self.0
    }
}

impl From<&Self> for Sql {
    fn from(sql: &Self) -> Self {
        sql.clone()
    }
}

impl From<bool> for Sql {
    fn from(truth: bool) -> Self {
        Self::code(if truth { "TRUE" } else { "FALSE" })
    }
}

impl From<i64> for Sql {
    fn from(number: i64) -> Self {
        Self(vec![Token::Value(Value::Integer(number))])
    }
}

impl From<u32> for Sql {
    fn from(number: u32) -> Self {
        i64::from(number).into()
    }
}

impl From<u64> for Sql {
    fn from(number: u64) -> Self {
        i64::try_from(number).unwrap_or(i64::MAX).into()
    }
}

impl From<&str> for Sql {
    fn from(text: &str) -> Self {
        Self(vec![Token::Value(Value::Text(text.into()))])
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Self>> From<Option<T>> for Sql {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self::code("NULL"), Into::into)
    }
}
