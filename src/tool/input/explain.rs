//! Saying why a schema refused a value, in time and memory linear in the value.
//!
//! jsonschema judges, and its verdict is linear. Its errors are not: that of a union holds the
//! errors of every branch, which doubles at each level of a recursive one. So this module walks the
//! structure, follows each reference once for each value, and asks jsonschema only about one value
//! at a time. It words a refusal and never decides one.

use std::collections::HashMap;
use std::ptr;

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Draft, Registry, ValidationError, Validator, uri};
use serde_json::{Map, Value, json};

use super::branch::{Branch, faults_of_the_meant};
use super::document::{Document, elements, entries};
use super::fault::{Fault, Faults, Place};

const BASE_URI: &str = "json-schema:///";

/// A clause that names the fields at fault, if the walk finds any.
pub(super) fn explain(root: &Value, draft: Draft, arguments: &Value) -> Option<String> {
    let registry = Registry::new().draft(draft).add(BASE_URI, root).ok()?;
    let registry = registry.prepare().ok()?;
    let resolver = registry.resolver(uri::from_str(BASE_URI).ok()?);
    let resolver = resolver
        .in_subresource(draft.create_resource_ref(root))
        .ok()?;
    let resolve = |reference: &str| Some(resolver.lookup(reference).ok()?.contents());
    let mut walk = Walk {
        document: Document {
            root,
            draft,
            resolve: &resolve,
        },
        assertions: HashMap::new(),
        patterns: HashMap::new(),
        followed: HashMap::new(),
    };
    let top = Place {
        value: arguments,
        depth: 0,
    };
    let faults = walk.faults(root, top);
    let clauses = faults.all().iter().map(|fault| fault.describe(arguments));
    (!faults.is_empty()).then(|| clauses.collect::<Vec<_>>().join(", and "))
}

/// Schemas and values are known by their addresses.
struct Walk<'a> {
    document: Document<'a>,
    assertions: HashMap<*const Value, Option<Validator>>,
    patterns: HashMap<&'a str, Option<Validator>>,
    followed: HashMap<Visit, Faults<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Visit {
    schema: *const Value,
    value: *const Value,
}

impl<'a> Walk<'a> {
    fn faults(&mut self, schema: &'a Value, at: Place<'a>) -> Faults<'a> {
        if *schema == false {
            return Faults::one(Fault::new(at, "no value is allowed"));
        }
        let mut found = Faults::default();
        if let Some(target) = self.document.target(schema) {
            found = self.follow(target, at);
            // Older drafts ignore whatever stands beside a reference.
            if self.document.draft < Draft::Draft201909 {
                return found;
            }
        }
        self.check_assertions(schema, at, &mut found);
        for part in elements(&schema["allOf"]) {
            found.add_all(self.faults(part, at));
        }
        if let Some(branches) = schema["anyOf"].as_array() {
            found.add_all(self.union(branches, at, Union::AnyOf));
        }
        if let Some(branches) = schema["oneOf"].as_array() {
            found.add_all(self.union(branches, at, Union::OneOf));
        }
        self.check_conditions(schema, at, &mut found);
        match at.value {
            Value::Object(fields) => self.check_fields(schema, fields, at, &mut found),
            Value::Array(items) => self.check_items(schema, items, at, &mut found),
            _ => {}
        }
        found
    }

    /// Only references let a schema meet one value many times, so only their results are kept.
    fn follow(&mut self, target: &'a Value, at: Place<'a>) -> Faults<'a> {
        let visit = Visit {
            schema: target,
            value: at.value,
        };
        if let Some(known) = self.followed.get(&visit) {
            return known.clone();
        }
        // A reference that leads back to itself finds this, and stops.
        self.followed.insert(visit, Faults::default());
        let found = self.faults(target, at);
        self.followed.insert(visit, found.clone());
        found
    }

    fn check_assertions(&mut self, schema: &Value, at: Place<'a>, found: &mut Faults<'a>) {
        let compiled = self.assertions.entry(ptr::from_ref(schema));
        let validator = compiled.or_insert_with(|| self.document.assertions(schema));
        if let Some(validator) = validator
            && !validator.is_valid(at.value)
        {
            for error in validator.iter_errors(at.value) {
                found.add(fault_from(&error, at));
            }
        }
    }

    fn union(&mut self, schemas: &'a [Value], at: Place<'a>, union: Union) -> Faults<'a> {
        let mut refusals = Vec::new();
        for schema in schemas {
            let faults = self.faults(schema, at);
            if !faults.is_empty() {
                refusals.push(Branch { schema, faults });
            } else if union == Union::AnyOf {
                return Faults::default();
            }
        }
        match schemas.len() - refusals.len() {
            0 => faults_of_the_meant(self.document, &refusals, at),
            1 => Faults::default(),
            _ => Faults::one(Fault::new(at, "the value fits more than one of its forms")),
        }
    }

    fn check_conditions(&mut self, schema: &'a Value, at: Place<'a>, found: &mut Faults<'a>) {
        if let Some(condition) = schema.get("if") {
            let holds = self.faults(condition, at).is_empty();
            if let Some(consequence) = schema.get(if holds { "then" } else { "else" }) {
                found.add_all(self.faults(consequence, at));
            }
        }
        for keyword in ["dependentSchemas", "dependencies"] {
            for (name, consequence) in entries(&schema[keyword]) {
                if at.value.get(name).is_some() {
                    found.add_all(self.faults(consequence, at));
                }
            }
        }
    }

    fn check_fields(
        &mut self,
        schema: &'a Value,
        fields: &'a Map<String, Value>,
        at: Place<'a>,
        found: &mut Faults<'a>,
    ) {
        for (name, field) in fields {
            for rule in self.rules_for(schema, name) {
                if found.is_full() {
                    return;
                }
                found.add_all(self.faults(rule, at.child(field)));
            }
        }
    }

    /// The schemas that `schema` has for the field `name`.
    fn rules_for(&mut self, schema: &'a Value, name: &str) -> Vec<&'a Value> {
        let mut rules = self.evaluating(schema, name);
        if let Some(rest) = schema.get("unevaluatedProperties") {
            let parts = self.document.parts(schema);
            let is_evaluated = |part| !self.evaluating(part, name).is_empty();
            if !parts.into_iter().any(is_evaluated) {
                rules.push(rest);
            }
        }
        rules
    }

    /// Those of them that name the field, match its name, or take all other fields.
    fn evaluating(&mut self, schema: &'a Value, name: &str) -> Vec<&'a Value> {
        let mut rules = Vec::new();
        if let Some(rule) = schema["properties"].get(name) {
            rules.push(rule);
        }
        for (pattern, rule) in entries(&schema["patternProperties"]) {
            let compile = || self.document.assertions(&json!({"pattern": pattern}));
            if let Some(matcher) = self.patterns.entry(pattern).or_insert_with(compile)
                && matcher.is_valid(&json!(name))
            {
                rules.push(rule);
            }
        }
        if rules.is_empty()
            && let Some(rest) = schema.get("additionalProperties")
        {
            rules.push(rest);
        }
        rules
    }

    fn check_items(
        &mut self,
        schema: &'a Value,
        items: &'a [Value],
        at: Place<'a>,
        found: &mut Faults<'a>,
    ) {
        // Before draft 2020-12, a tuple was a list under `items`.
        let (tuple, rest) = match schema.get("items") {
            Some(Value::Array(tuple)) => (tuple.as_slice(), schema.get("additionalItems")),
            rest => (elements(&schema["prefixItems"]), rest),
        };
        for (index, item) in items.iter().enumerate() {
            match tuple.get(index).or(rest) {
                Some(rule) if !found.is_full() => found.add_all(self.faults(rule, at.child(item))),
                _ => return,
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Union {
    AnyOf,
    OneOf,
}

fn fault_from<'a>(error: &ValidationError<'_>, at: Place<'a>) -> Fault<'a> {
    let is_wrong_type = match error.kind() {
        Kind::Type { .. } => true,
        // Constants are nearly always strings, numbers or null.
        Kind::Constant { .. } | Kind::Enum { .. } => at.value.is_object() || at.value.is_array(),
        _ => false,
    };
    // The value is left out: it is already in the call, and it may be huge.
    let message = error.masked_with("the value").to_string();
    Fault {
        is_wrong_type,
        ..Fault::new(at, &message)
    }
}
