//! What a relayed request owes its client: a valid call, or output that fits a schema.

use std::sync::Arc;

use tierline_providers::internal::{self, Original, ToolDemand, View};

use crate::providers::{Finish, Message, Reply, Setting, ToolCall, ToolResult, ToolSpec};
use crate::record::{CallOutcome, Cause, Event};
use crate::tool::Input;
use crate::{Error, facts};

pub(crate) struct Demand {
    owed: Owed,
    tools: Vec<Input>,
}

enum Owed {
    Call(ToolDemand),
    /// A call to any of the request's tools will also do.
    Output(Input),
}

/// Why a reply did not deliver, in the words that the model is told.
pub(crate) enum Shortfall {
    /// One for each of its calls.
    Results(Vec<(Cause, ToolResult)>),
    /// It has no call.
    Notice(String),
}

impl Demand {
    /// `None` if any reply will do. The error names a schema that nothing can be held against.
    pub(crate) fn of(request: View<'_>, tool: Option<ToolDemand>) -> Result<Option<Self>, Error> {
        let schema = request.settings.iter().find_map(|setting| match setting {
            Setting::OutputSchema(output) => Some(output),
            _ => None,
        });
        let owed = match (tool, schema) {
            (Some(tool), _) => Owed::Call(tool),
            (None, Some(output)) => {
                let spec = ToolSpec::new(output.name(), "", output.schema().clone());
                Owed::Output(Input::untyped(spec))
            }
            (None, None) => return Ok(None),
        };
        let tools = request.tools.iter().cloned().map(Input::untyped).collect();
        let demand = Self { owed, tools };
        match &demand.owed {
            Owed::Output(output) => {
                output.validator().map_err(|fault| {
                    Error::bad_input(format!("the schema of the output is not valid: {fault}"))
                })?;
            }
            Owed::Call(_) => {
                for tool in demand.allowed_tools() {
                    tool.compile()?;
                }
            }
        }
        Ok(Some(demand))
    }

    /// What a tier that cannot force is told, if a call is owed.
    pub(crate) fn notice(&self) -> Option<String> {
        matches!(self.owed, Owed::Call(_)).then(|| facts::must_call(self.names()))
    }

    pub(crate) fn judge(&self, reply: &Reply, original: &Original) -> Result<(), Shortfall> {
        if reply.calls().next().is_some() {
            return self.judge_calls(reply, original);
        }
        let notice = match &self.owed {
            Owed::Call(_) if self.called_a_hosted_tool(reply, original) => return Ok(()),
            Owed::Call(_) => facts::nothing_called(self.names()),
            Owed::Output(_) if reply.finish() == Finish::Length => facts::OUTPUT_CUT_OFF.to_owned(),
            Owed::Output(output) => match output.admit(&reply.text()) {
                Ok(_) => return Ok(()),
                Err(why) => facts::invalid_output(&why),
            },
        };
        Err(Shortfall::Notice(notice))
    }

    fn judge_calls(&self, reply: &Reply, original: &Original) -> Result<(), Shortfall> {
        let faults = reply.calls().map(|call| self.fault(call, reply, original));
        let faults: Vec<Option<(Cause, String)>> = faults.collect();
        if faults.iter().all(Option::is_none) {
            return Ok(());
        }
        let results = reply.calls().zip(faults).map(|(call, fault)| {
            let (cause, fact) =
                fault.unwrap_or((Cause::Rejected, facts::BESIDE_REFUSED.to_owned()));
            (cause, ToolResult::error(call, fact))
        });
        Err(Shortfall::Results(results.collect()))
    }

    fn fault(
        &self,
        call: &ToolCall,
        reply: &Reply,
        original: &Original,
    ) -> Option<(Cause, String)> {
        if reply.finish() == Finish::Length {
            return Some((Cause::Truncated, facts::CUT_OFF.to_owned()));
        }
        let name = call.name();
        let is_passed_through = internal::written(reply).is_some();
        let Some(tool) = self.allowed_tools().find(|tool| tool.spec.name() == name) else {
            // Only their provider knows the names and the schemas of its own tools.
            let may_be_hosted = is_passed_through && original.has_hosted_tools && self.allows(name);
            let known = self.allowed_tools().map(|tool| tool.spec.name());
            return (!may_be_hosted)
                .then(|| (Cause::UnknownTool, facts::unknown_tool(name, known)));
        };
        let is_free_text = is_passed_through && original.is_custom(name);
        if is_free_text || matches!(self.owed, Owed::Output(_)) {
            return None;
        }
        let why = tool.admit(call.arguments()).err()?;
        Some((Cause::Invalid, facts::invalid(&why)))
    }

    /// Its provider has run such a call already, so the reply has only what came of it.
    fn called_a_hosted_tool(&self, reply: &Reply, original: &Original) -> bool {
        let is_hosted = |name: &String| self.tools.iter().all(|tool| tool.spec.name() != name);
        let allows_one = self.names().is_empty() || self.names().iter().any(is_hosted);
        let has_one = internal::written(reply).is_some_and(|written| written.has_other_output);
        original.has_hosted_tools && allows_one && has_one
    }

    /// The tools that may be called. There are none here if all may be.
    fn names(&self) -> &[String] {
        match &self.owed {
            Owed::Call(ToolDemand::OneOf(names)) => names,
            Owed::Call(ToolDemand::Any) | Owed::Output(_) => &[],
        }
    }

    fn allows(&self, tool: &str) -> bool {
        self.names().is_empty() || self.names().iter().any(|name| name == tool)
    }

    fn allowed_tools(&self) -> impl Iterator<Item = &Input> {
        self.tools.iter().filter(|it| self.allows(it.spec.name()))
    }
}

impl Shortfall {
    /// The events that record it.
    pub(crate) fn settlements(&self) -> Vec<Event> {
        let Self::Results(results) = self else {
            return Vec::new();
        };
        let settle = |(cause, result): &(Cause, ToolResult)| Event::Settled {
            call: result.call.clone(),
            outcome: CallOutcome::Refused,
            cause: Some(*cause),
            result: result.text.clone(),
            files: Vec::new(),
            elapsed_ms: None,
        };
        results.iter().map(settle).collect()
    }

    pub(crate) fn notice(&self) -> Option<Arc<str>> {
        match self {
            Self::Results(_) => None,
            Self::Notice(notice) => Some(notice.as_str().into()),
        }
    }

    /// The first thing that was wrong.
    pub(crate) fn gist(&self) -> &str {
        match self {
            Self::Notice(notice) => notice.trim_start_matches("[Notice] "),
            Self::Results(results) => {
                let mut texts = results.iter().map(|(_, result)| &*result.text);
                let fault = texts.find(|text| *text != facts::BESIDE_REFUSED);
                fault.unwrap_or_default()
            }
        }
    }

    /// The message that follows the reply in a recovery round.
    pub(crate) fn into_message(self) -> Message {
        match self {
            Self::Results(results) => Message::Tool(results.into_iter().map(|it| it.1).collect()),
            Self::Notice(notice) => Message::user(notice),
        }
    }
}
