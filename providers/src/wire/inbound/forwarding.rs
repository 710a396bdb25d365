//! A client's request, as a tier of the same protocol is sent it.

use serde_json::Value;

use super::marks::Mark;
use super::{Object, inbound};
use crate::original::{Original, issuer_number};
use crate::wire::target::merge;
use crate::wire::{Json, Replay, Target};
use crate::{Exchange, Setting, ToolChoice};

/// The fields in which any of the protocols says how hard to reason.
const REASONING_FIELDS: [&str; 4] = ["reasoning_effort", "reasoning", "thinking", "output_config"];

/// The tier that a request is forwarded to.
pub(crate) struct Forwarding<'a> {
    pub(crate) target: &'a Target,
    pub(crate) exchange: &'a Exchange<'a>,
    original: &'a Original,
    mark: Mark,
}

pub(crate) fn forward(original: &Original, target: &Target, exchange: &Exchange<'_>) -> String {
    let to = Forwarding {
        target,
        exchange,
        original,
        mark: Mark::new(exchange.issuer, true),
    };
    let protocol = inbound(original.api);
    // It was parsed when it was received.
    let mut body = Object::parse(&original.body).unwrap_or_default();
    body.set("model", target.name());
    if original.streams && !target.streams(exchange) {
        body.remove("stream");
        body.remove("stream_options");
    }
    to.add_tiers_settings(&mut body);
    protocol.forward(&mut body, &to);
    to.add_later_messages(&mut body, protocol.history_field());
    to.add_tiers_body(&mut body);
    body.to_string()
}

impl Forwarding<'_> {
    /// The output limit to send, if there is to be one.
    pub(crate) fn output_limit(&self) -> Option<u32> {
        let options = &self.target.options;
        let own = (!options.omits_output_limit).then_some(options.max_output_tokens);
        self.exchange.max_output_tokens().or(own)
    }

    /// Whether the client demands a tool, and this tier is only told so.
    pub(crate) fn is_only_told(&self) -> bool {
        let required = Setting::ToolChoice(ToolChoice::Required);
        let is_forced =
            self.exchange.forced_tool().is_some() || self.exchange.settings().contains(&required);
        self.original.demand_notice.is_some() && !is_forced
    }

    /// Whether the gate has put messages after the client's.
    pub(crate) fn has_later_messages(&self) -> bool {
        self.exchange.messages().len() > self.original.messages
    }

    /// Whether this tier issued the id.
    pub(crate) fn issued(&self, id: &str) -> bool {
        Mark::on_id(id).is_some_and(|(mark, _)| mark == self.mark)
    }

    /// Whether another tier issued the id.
    pub(crate) fn is_anothers(&self, id: &str) -> bool {
        Mark::on_id(id).is_some_and(|(mark, _)| mark != self.mark)
    }

    /// Takes the mark off the id in a field.
    pub(crate) fn unmark_id(&self, object: &mut Object<'_>, field: &str) {
        if let Some((_, bare)) = Mark::on_id(&object.text(field)) {
            let bare = bare.to_owned();
            object.set(field, bare);
        }
    }

    /// Gives the call in a field the id that this tier issued. Another tier's call gets nine
    /// alphanumerics, which suit every provider.
    pub(crate) fn restore_call_id(&self, object: &mut Object<'_>, field: &str) {
        let id = object.text(field);
        if self.is_anothers(&id) {
            let id = format!("c{:08x}", issuer_number(&id));
            object.set(field, id);
        } else {
            self.unmark_id(object, field);
        }
    }

    /// Takes the mark off the signature in a field if this tier issued it, and says whether it did.
    pub(crate) fn restore_signature(&self, object: &mut Object<'_>, field: &str) -> bool {
        let bare = match Mark::on_signature(&object.text(field)) {
            Some((mark, bare)) if mark == self.mark => bare.to_owned(),
            _ => return false,
        };
        object.set(field, bare);
        true
    }

    /// The tier's own settings stand where the client has said nothing.
    fn add_tiers_settings(&self, body: &mut Object<'_>) {
        let options = &self.target.options;
        for (name, own) in [
            ("temperature", options.temperature),
            ("top_p", options.top_p),
        ] {
            if own.is_some() && !body.has(name) {
                body.set(name, own);
            }
        }
        let has_own = options.effort.is_some() || options.thinking_budget.is_some();
        if !has_own || self.client_set_reasoning(body) {
            return;
        }
        let own = self.target.host.protocol.fields(self.target);
        for name in REASONING_FIELDS {
            if !own[name].is_null() {
                patch(body, name, &own[name]);
            }
        }
    }

    fn client_set_reasoning(&self, body: &Object<'_>) -> bool {
        let mut settings = self.exchange.settings().iter();
        body.has("thinking") || settings.any(|setting| matches!(setting, Setting::Reasoning(_)))
    }

    fn add_later_messages(&self, body: &mut Object<'_>, field: &str) {
        if !self.has_later_messages() {
            return;
        }
        let later = self.original.messages..self.exchange.messages().len();
        let history = body.json(field).unwrap_or("[]");
        let unclosed = history.strip_suffix(']').unwrap_or("[").trim_end();
        let mut out = Json(unclosed.into());
        for message in later.filter_map(|index| Replay::of(self.exchange, index)) {
            let protocol = self.target.host.protocol;
            protocol.message(&mut out, self.target, self.exchange, message);
        }
        out.raw("]");
        body.set_json(field, String::from_utf8_lossy(&out.0).into_owned());
    }

    fn add_tiers_body(&self, body: &mut Object<'_>) {
        for (name, change) in &self.target.options.body {
            patch(body, name, change);
        }
    }
}

fn patch(body: &mut Object<'_>, name: &str, change: &Value) {
    if change.is_null() {
        return body.remove(name);
    }
    let mut value = body.get(name).unwrap_or_default();
    merge(&mut value, change);
    body.set(name, value);
}
