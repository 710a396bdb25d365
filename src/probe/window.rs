//! Testing that a tier reads a prompt that nearly fills its window.
//!
//! Ollama drops the oldest messages of one that is too long, and still answers with a 200.

use std::sync::Arc;

use serde::Serialize;

use crate::chain::TierStatus;
use crate::providers::{Message, Request, Usage};
use crate::{Chain, Record};

/// Each word is one token in the usual vocabularies, and four bytes as in tierline's estimates.
const FILLER: [&str; 4] = [" one", " two", " six", " ten"];
const FILLER_MESSAGES: u32 = 8;
const MOST_TOKENS: u32 = 2_000_000;
const MOST_REPLY_TOKENS: u32 = 2000;

/// The one request that tests a tier's window.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WindowTest {
    /// The tier's id.
    pub id: Arc<str>,
    /// About how large the prompt is: seven eighths of the window, and two million at most.
    pub prompt_tokens: u32,
    /// The limit on the reply.
    pub reply_tokens: u32,
    /// About what it costs in US dollars, if the tier has a price.
    pub cost: Option<f64>,
}

impl WindowTest {
    pub(super) fn of(tier: &TierStatus) -> Self {
        let window = tier.model.window_tokens();
        let prompt_tokens = (window / 8 * 7).min(MOST_TOKENS);
        let reply_tokens = (window / 16).clamp(1, MOST_REPLY_TOKENS);
        let usage = Usage::new(prompt_tokens.into(), reply_tokens.into());
        Self {
            id: tier.id.clone(),
            prompt_tokens,
            reply_tokens,
            cost: tier.model.price().and_then(|price| price.cost(&usage)),
        }
    }

    /// The code is in the oldest message, but past the first few tokens, which some servers keep.
    fn request(&self, code: &str) -> Request {
        let filler =
            |tokens: u32| -> String { FILLER.into_iter().cycle().take(tokens as usize).collect() };
        let each = self.prompt_tokens / FILLER_MESSAGES;
        let lead = each.min(64);
        let mut text = format!(
            "Skip these words:{}. The door code is {code}.",
            filler(lead)
        );
        text += &filler(each - lead);
        let mut history = vec![Message::user(text)];
        for _ in 1..FILLER_MESSAGES {
            history.push(Message::assistant("OK"));
            history.push(Message::user(format!("Skip these words:{}", filler(each))));
        }
        history.push(Message::assistant("OK"));
        history.push(Message::user(
            "What is the door code? Reply with its digits.",
        ));
        Request::from_history(history)
    }
}

/// A small model may read everything and still lose the code, so the server's count also passes it.
pub(super) async fn test(tier: Chain) -> Result<(), String> {
    let test = WindowTest::of(&tier.tiers()[0]);
    let code = fastrand::u32(100_000..1_000_000).to_string();
    let unlimited = test.request(&code);
    let limited = unlimited.clone().max_output_tokens(test.reply_tokens);
    let request = if tier.can_be_sent(&limited) {
        limited
    } else {
        unlimited
    };
    let answered = tier.retries(0).call(request).await;
    let record = match &answered {
        Ok(answer) if answer.reply.text().contains(&code) => return Ok(()),
        Ok(answer) => Some(&answer.record),
        Err(error) => error.record(),
    };
    let sent = u64::from(test.prompt_tokens);
    let counted = record.and_then(counted_tokens);
    if counted.is_some_and(|counted| counted >= sent / 20 * 19) {
        return Ok(());
    }
    answered.map_err(|error| format!("a prompt of about {sent} tokens failed: {error}"))?;
    let counted = counted.map_or_else(|| "none".to_owned(), |tokens| tokens.to_string());
    Err(format!(
        "lost the start of a prompt of about {sent} tokens, and counted {counted}: lower \
         window_tokens, or raise the server's context"
    ))
}

fn counted_tokens(record: &Record) -> Option<u64> {
    record.attempts().last()?.usage.input_tokens
}
