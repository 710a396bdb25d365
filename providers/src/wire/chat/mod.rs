//! OpenAI Chat Completions, and the hosts that copy it.

mod calls;
mod decode;
mod encode;
mod envelope;
#[cfg(feature = "inbound")]
mod inbound;
mod refused;
mod think;

pub(super) use self::envelope::Envelope;
pub(super) use self::think::Opening;
use super::{Kind, Protocol, RequestPath, Target};
use crate::model::ChatTools;
use crate::{Effort, SetupError, ToolSpec};

pub(crate) struct Chat;

impl Protocol for Chat {
    fn kind(&self) -> Kind {
        Kind::Chat
    }

    fn path(&self, _: &Target) -> RequestPath {
        RequestPath::of("chat/completions")
    }

    fn check(&self, target: &Target, tools: &[ToolSpec]) -> Result<(), SetupError> {
        let reasons = target
            .options
            .effort
            .is_some_and(|effort| effort != Effort::None);
        if reasons && !tools.is_empty() && target.spec.chat_tools == ChatTools::WithoutReasoning {
            return Err(SetupError::new(format!(
                "`{}` takes tools over Chat Completions only without reasoning; \
                 use the provider `openai`",
                target.spec.name()
            )));
        }
        let can_cache = target.host.chat.cache_marks || target.family.caches_unasked;
        if target.options.prompt_caching == Some(true) && !can_cache {
            return Err(SetupError::new(format!(
                "`{}` has no way to ask for the prompt_caching of `{}`",
                target.host.name,
                target.spec.name()
            )));
        }
        Ok(())
    }
}
