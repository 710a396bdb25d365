//! Passing a reply on as it arrives, with no key in it, however the key is split between deltas.

use crate::Exchange;
use crate::adapter::Channel;
use crate::secrets::Secrets;

pub(super) struct Live<'a> {
    exchange: &'a Exchange<'a>,
    secrets: &'a Secrets,
    text: Outlet,
    reasoning: Outlet,
    /// In the order of the reply's calls.
    calls: Vec<CallOutlet>,
}

struct Outlet {
    channel: Channel,
    /// What may turn out to be the start of a key.
    held_back: String,
}

struct CallOutlet {
    /// How the decoder refers to the call.
    key: Option<u64>,
    /// Until the tool is named, everything is held back.
    is_named: bool,
    outlet: Outlet,
}

impl<'a> Live<'a> {
    pub(super) fn new(exchange: &'a Exchange<'a>, secrets: &'a Secrets) -> Self {
        Self {
            exchange,
            secrets,
            text: Outlet::new(Channel::Text),
            reasoning: Outlet::new(Channel::Reasoning),
            calls: Vec::new(),
        }
    }

    /// Shows text, and counts it as output. The other methods leave the counting to their callers.
    pub(super) fn text(&mut self, delta: &str) {
        self.text
            .show(delta, delta.len(), self.exchange, self.secrets);
    }

    pub(super) fn reasoning(&mut self, delta: &str) {
        if self.exchange.is_live && !delta.is_empty() {
            self.reasoning.show(delta, 0, self.exchange, self.secrets);
        }
    }

    pub(super) fn open_call(&mut self, key: Option<u64>) {
        if self.exchange.is_live {
            self.calls.push(CallOutlet {
                key,
                is_named: false,
                outlet: Outlet::new(Channel::Text),
            });
        }
    }

    /// Adds to the call with this `key`, or to the newest if there is none. `tool` is empty where
    /// it is not known.
    pub(super) fn arguments(&mut self, key: Option<u64>, tool: &str, delta: &str) {
        let is_meant = |call: &CallOutlet| key.is_none() || call.key == key;
        let Some(index) = self.calls.iter().rposition(is_meant) else {
            return;
        };
        let call = &mut self.calls[index];
        if !call.is_named && !tool.is_empty() {
            let mut tool = tool.to_owned();
            self.secrets.mask(&mut tool);
            let tool = tool.into();
            call.outlet.channel = Channel::Arguments { index, tool };
            call.is_named = true;
        }
        if !call.is_named {
            call.outlet.held_back.push_str(delta);
        } else if !delta.is_empty() {
            call.outlet.show(delta, 0, self.exchange, self.secrets);
        }
    }

    pub(super) fn calls(&self) -> usize {
        self.calls.len()
    }

    /// Shows what was held back, now that no more can follow it.
    pub(super) fn finish(self) {
        let named = self.calls.into_iter().filter(|call| call.is_named);
        let calls = named.map(|call| call.outlet);
        for mut outlet in [self.reasoning, self.text].into_iter().chain(calls) {
            if !outlet.held_back.is_empty() {
                self.secrets.mask(&mut outlet.held_back);
                self.exchange.pass_on(0, &outlet.channel, &outlet.held_back);
            }
        }
    }
}

impl Outlet {
    fn new(channel: Channel) -> Self {
        Self {
            channel,
            held_back: String::new(),
        }
    }

    fn show(&mut self, delta: &str, new_bytes: usize, exchange: &Exchange<'_>, secrets: &Secrets) {
        let is_safe = || !secrets.could_be_in_a_reply() || secrets.cannot_start_in(delta);
        if !exchange.is_live || (self.held_back.is_empty() && is_safe()) {
            return exchange.pass_on(new_bytes, &self.channel, delta);
        }
        self.held_back.push_str(delta);
        secrets.mask(&mut self.held_back);
        let safe = secrets.safe_prefix(&self.held_back);
        let shown = self.held_back.drain(..safe);
        exchange.pass_on(new_bytes, &self.channel, shown.as_str());
    }
}
