//! Which branch of a union a value was meant for, when it fits none.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::document::{Document, entries};
use super::fault::{Fault, Faults, Place};

/// A branch that refused the value.
pub(super) struct Branch<'a> {
    pub(super) schema: &'a Value,
    pub(super) faults: Faults<'a>,
}

/// The faults of the branch that was meant. Several branches are named only if nothing in the value
/// chooses between them.
pub(super) fn faults_of_the_meant<'a>(
    document: Document<'a>,
    branches: &[Branch<'a>],
    at: Place<'a>,
) -> Faults<'a> {
    let mut candidates: Vec<Candidate<'_, 'a>> = branches
        .iter()
        .map(|branch| Candidate::new(document, branch, at))
        .collect();
    keep_best(&mut candidates, |candidate| candidate.is_for_its_type(at));

    // A tag outweighs all other fields, and a constant is surer to be a tag than an enum is.
    let accepted: BTreeSet<&str> = candidates
        .iter()
        .flat_map(|candidate| &candidate.tags)
        .filter(|(_, tag)| tag.matches())
        .map(|(name, _)| *name)
        .collect();
    keep_best(&mut candidates, |candidate| {
        Reverse(candidate.refused_tags(&accepted, |tag| tag.is_constant))
    });
    keep_best(&mut candidates, |candidate| {
        Reverse(candidate.refused_tags(&accepted, |tag| !tag.is_constant))
    });
    keep_best(&mut candidates, Candidate::matches_a_constant);
    if let Some(fault) = unknown_tag(&candidates, at) {
        return Faults::one(fault);
    }

    keep_best(&mut candidates, |candidate| candidate.known_fields.len());
    keep_best(&mut candidates, Candidate::depth_of_fit);
    faults_of_equals(&candidates, at)
}

/// What a branch makes of the value's own fields.
struct Candidate<'b, 'a> {
    faults: &'b Faults<'a>,
    known_fields: BTreeSet<&'a str>,
    tags: BTreeMap<&'a str, Tag<'a>>,
}

/// A field that a branch limits to a few values.
struct Tag<'a> {
    given: &'a Value,
    choices: Vec<&'a Value>,
    is_constant: bool,
}

impl Tag<'_> {
    fn matches(&self) -> bool {
        self.choices.contains(&self.given)
    }
}

impl<'b, 'a> Candidate<'b, 'a> {
    fn new(document: Document<'a>, branch: &'b Branch<'a>, at: Place<'a>) -> Self {
        let mut known_fields = BTreeSet::new();
        let mut tags = BTreeMap::new();
        for part in document.parts(branch.schema) {
            for (name, rule) in entries(&part["properties"]) {
                let Some(given) = at.value.get(name) else {
                    continue;
                };
                known_fields.insert(name);
                if let Some(choices) = document.choices(rule) {
                    let tag = tags.entry(name).or_insert(Tag {
                        given,
                        choices: Vec::new(),
                        is_constant: false,
                    });
                    tag.choices.extend(choices);
                    tag.is_constant |= choices.len() == 1;
                }
            }
        }
        Self {
            faults: &branch.faults,
            known_fields,
            tags,
        }
    }

    fn is_for_its_type(&self, at: Place<'a>) -> bool {
        let rules_out = |fault: &Fault<'a>| fault.is_wrong_type && fault.at == at;
        !self.faults.all().iter().any(rules_out)
    }

    /// How many tags of one kind this branch refuses though another has `accepted` them.
    fn refused_tags(&self, accepted: &BTreeSet<&str>, is_of_kind: fn(&Tag<'_>) -> bool) -> usize {
        let contested = accepted.iter().filter_map(|name| self.tags.get(name));
        contested
            .filter(|tag| is_of_kind(tag) && !tag.matches())
            .count()
    }

    fn matches_a_constant(&self) -> bool {
        let mut tags = self.tags.values();
        tags.any(|tag| tag.is_constant && tag.matches())
    }

    /// How deep the value fits before its first fault.
    fn depth_of_fit(&self) -> Option<usize> {
        self.faults.all().iter().map(|fault| fault.at.depth).min()
    }
}

fn keep_best<T, Score: Ord>(candidates: &mut Vec<T>, score: impl Fn(&T) -> Score) {
    if let Some(best) = candidates.iter().map(&score).max() {
        candidates.retain(|candidate| score(candidate) == best);
    }
}

/// Lists the values of a tag that several branches have and none of them accepts.
fn unknown_tag<'a>(candidates: &[Candidate<'_, 'a>], at: Place<'a>) -> Option<Fault<'a>> {
    let [first, _, ..] = candidates else {
        return None;
    };
    let is_refused_by_all = |name: &str| {
        let mut tags = candidates.iter().map(|candidate| candidate.tags.get(name));
        tags.all(|tag| tag.is_some_and(|tag| !tag.matches()))
    };
    let (name, tag) = first
        .tags
        .iter()
        .find(|(name, _)| is_refused_by_all(name))?;
    let choices = candidates
        .iter()
        .flat_map(|candidate| &candidate.tags[name].choices)
        .map(ToString::to_string);
    let message = format!("the value is not one of {}", distinct(choices).join(", "));
    Some(Fault::new(at.child(tag.given), &message))
}

/// The faults that equally likely branches agree on, and then what each of them would need.
fn faults_of_equals<'a>(candidates: &[Candidate<'_, 'a>], at: Place<'a>) -> Faults<'a> {
    let is_shared = |fault: &Fault<'a>| {
        let mut lists = candidates.iter().map(|candidate| candidate.faults.all());
        lists.all(|faults| faults.contains(fault))
    };
    let mut told = Faults::default();
    let mut differences = Vec::new();
    for candidate in candidates {
        let faults = candidate.faults.all();
        for fault in faults.iter().filter(|fault| is_shared(fault)) {
            told.add(fault.clone());
        }
        if let Some(own) = faults.iter().find(|fault| !is_shared(fault)) {
            differences.push(own);
        }
    }
    // A fault in the value itself may be a missing tag, which would settle the rest.
    let may_lack_its_tag = told.all().iter().any(|fault| fault.at == at);
    if differences.len() == candidates.len()
        && !may_lack_its_tag
        && let Some(fault) = alternatives(&differences)
    {
        told.add(fault);
    }
    told
}

/// The first of `faults`, with the others that are about the same value.
fn alternatives<'a>(faults: &[&Fault<'a>]) -> Option<Fault<'a>> {
    let first = *faults.first()?;
    let rivals = faults.iter().filter(|fault| fault.at == first.at);
    let messages = distinct(rivals.clone().map(|fault| fault.message.to_string()));
    if messages.len() == 1 {
        return Some(first.clone());
    }
    let message = format!("the value fits none of its forms ({})", messages.join("; "));
    Some(Fault {
        is_wrong_type: rivals.clone().all(|fault| fault.is_wrong_type),
        ..Fault::new(first.at, &message)
    })
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts.filter(|text| seen.insert(text.clone())).collect()
}
