//! Histories that share their beginnings, so that a conversation takes linear space.

use std::collections::HashMap;
use std::hash::{BuildHasher as _, RandomState};
use std::iter::successors;
use std::sync::{Arc, Mutex, Weak};

use crate::lock;
use crate::providers::Message;

/// Every history in a store. A message lasts as long as a [`History`] holds it.
#[derive(Debug, Default)]
pub(super) struct Histories {
    /// First messages, by their hash.
    firsts: HashMap<u64, Vec<Weak<Node>>>,
    hasher: RandomState,
}

#[derive(Debug, Default)]
pub(super) struct History {
    last: Option<Arc<Node>>,
}

#[derive(Debug)]
struct Node {
    message: Message,
    previous: Option<Arc<Node>>,
    next: Mutex<Vec<Weak<Node>>>,
}

impl Histories {
    pub(super) fn share(&mut self, messages: &[Message]) -> History {
        let Some((first, rest)) = messages.split_first() else {
            return History::default();
        };
        let json = serde_json::to_string(first).unwrap_or_default();
        let firsts = self.firsts.entry(self.hasher.hash_one(json)).or_default();
        let mut last = find_or_add(firsts, first, None);
        for message in rest {
            let next = find_or_add(&mut lock(&last.next), message, Some(&last));
            last = next;
        }
        History { last: Some(last) }
    }

    /// Forgets the first messages that no history holds any more.
    pub(super) fn sweep(&mut self) {
        self.firsts
            .retain(|_, nodes| nodes.iter().any(|node| node.strong_count() > 0));
    }
}

fn find_or_add(
    siblings: &mut Vec<Weak<Node>>,
    message: &Message,
    previous: Option<&Arc<Node>>,
) -> Arc<Node> {
    let mut live = siblings.iter().filter_map(Weak::upgrade);
    if let Some(same) = live.find(|node| node.message == *message) {
        return same;
    }
    let node = Arc::new(Node {
        message: message.clone(),
        previous: previous.cloned(),
        next: Mutex::default(),
    });
    siblings.retain(|sibling| sibling.strong_count() > 0);
    siblings.push(Arc::downgrade(&node));
    node
}

impl History {
    pub(super) fn messages(&self) -> Vec<Message> {
        let newest_first = successors(self.last.as_deref(), |node| node.previous.as_deref());
        let mut messages: Vec<_> = newest_first.map(|node| node.message.clone()).collect();
        messages.reverse();
        messages
    }
}

/// One node at a time, since a long history would overflow the stack.
impl Drop for History {
    fn drop(&mut self) {
        while let Some(node) = self.last.take().and_then(Arc::into_inner) {
            self.last = node.previous;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_beginning_is_shared_and_lasts_as_long_as_a_history_holds_it() {
        let messages: Vec<_> = (0..20_000).map(|n| Message::user(n.to_string())).collect();
        let mut histories = Histories::default();
        let short = histories.share(&messages[..2]);
        let long = histories.share(&messages);
        assert_eq!(Arc::strong_count(short.last.as_ref().unwrap()), 2);
        assert_eq!(long.messages(), messages);

        drop(long);
        assert_eq!(Arc::strong_count(short.last.as_ref().unwrap()), 1);
        assert_eq!(short.messages(), messages[..2]);
        drop(short);
        histories.sweep();
        assert!(histories.firsts.is_empty());
    }
}
