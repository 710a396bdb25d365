//! What is wrong with one value in the arguments, and where.

use std::ptr;
use std::rc::Rc;

use serde_json::Value;

use super::{MAX_FAULT_BYTES, escape, located};

const MAX_FAULTS_TOLD: usize = 5;

/// A value in the arguments. Its path is worked out only if it is told, since a path can be as
/// long as the arguments.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) value: &'a Value,
    pub(super) depth: usize,
}

impl<'a> Place<'a> {
    pub(super) fn child(self, value: &'a Value) -> Self {
        let depth = self.depth + 1;
        Self { value, depth }
    }
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.value, other.value)
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Fault<'a> {
    pub(super) at: Place<'a>,
    pub(super) message: Rc<str>,
    /// Whether the value is of another JSON type than the schema is for.
    pub(super) is_wrong_type: bool,
}

impl<'a> Fault<'a> {
    pub(super) fn new(at: Place<'a>, message: &str) -> Self {
        Self {
            at,
            message: message[..message.floor_char_boundary(MAX_FAULT_BYTES)].into(),
            is_wrong_type: false,
        }
    }

    /// The fault as a clause, given the arguments that it is in.
    pub(super) fn describe(&self, arguments: &Value) -> String {
        let pointer = pointer_to(self.at.value, arguments).unwrap_or_default();
        located(&pointer, &self.message)
    }
}

/// The first few faults, each once.
#[derive(Clone, Default)]
pub(super) struct Faults<'a>(Vec<Fault<'a>>);

impl<'a> Faults<'a> {
    pub(super) fn one(fault: Fault<'a>) -> Self {
        Self(vec![fault])
    }

    pub(super) fn add(&mut self, fault: Fault<'a>) {
        if !self.is_full() && !self.0.contains(&fault) {
            self.0.push(fault);
        }
    }

    pub(super) fn add_all(&mut self, more: Self) {
        for fault in more.0 {
            self.add(fault);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() == MAX_FAULTS_TOLD
    }

    pub(super) fn all(&self) -> &[Fault<'a>] {
        &self.0
    }
}

fn pointer_to(target: &Value, from: &Value) -> Option<String> {
    if ptr::eq(target, from) {
        return Some(String::new());
    }
    match from {
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let rest = pointer_to(target, item)?;
            Some(format!("/{index}{rest}"))
        }),
        Value::Object(fields) => fields.iter().find_map(|(name, field)| {
            let rest = pointer_to(target, field)?;
            Some(format!("/{}{rest}", escape(name)))
        }),
        _ => None,
    }
}
