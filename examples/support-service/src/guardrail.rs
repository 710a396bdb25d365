//! A tenant's rules, which hold around every request and call of both agents.

use tierline::ToolError;
use tierline::hook::{AfterReply, BeforeCall, BeforeRequest, Hook, TurnContext};

use crate::desk::Desk;

pub(crate) struct Guardrail;

impl Hook<Desk> for Guardrail {
    async fn before_request(
        &self,
        desk: &TurnContext<Desk>,
        _: &mut BeforeRequest,
    ) -> Result<(), ToolError> {
        in_good_standing(desk)
    }

    /// An approved refund runs before any further request, so calls are checked too.
    async fn before_call(
        &self,
        desk: &TurnContext<Desk>,
        _: &mut BeforeCall,
    ) -> Result<(), ToolError> {
        in_good_standing(desk)
    }

    async fn after_reply(
        &self,
        desk: &TurnContext<Desk>,
        after: &mut AfterReply,
    ) -> Result<(), ToolError> {
        let text = after.reply().text().to_lowercase();
        match &desk.tenant.banned_word {
            Some(word) if text.contains(&word.to_lowercase()) => {
                Err("the reply has a banned word".into())
            }
            _ => Ok(()),
        }
    }
}

fn in_good_standing(desk: &Desk) -> Result<(), ToolError> {
    if desk.tenant.is_suspended {
        return Err("the shop's account is suspended".into());
    }
    Ok(())
}
