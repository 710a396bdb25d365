//! What sets one model apart from another: where the catalog describes it, and what it takes.

use crate::Effort;

/// The rules of a catalog model.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Rules {
    /// The hosts that its catalog entry describes.
    pub(crate) homes: &'static [&'static str],
    /// The hosts on which all of that holds but the price.
    pub(crate) resellers: &'static [&'static str],
    pub(crate) thinks_unasked: bool,
    pub(crate) refused_efforts: &'static [Effort],
    pub(crate) off_switch: OffSwitch,
    pub(crate) takes_thinking_budget: bool,
    pub(crate) sampling: Sampling,
    pub(crate) takes_stop: bool,
    /// Whether Responses caches its `instructions`. If not, they go in a message.
    pub(crate) caches_instructions: bool,
}

/// How a model is told not to reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffSwitch {
    Usual,
    /// Claude's `between_tools`.
    BetweenTools,
    /// Gemini's lowest level.
    Minimal,
}

/// When a model takes `temperature` and `top_p`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sampling {
    Always,
    OneOfThem,
    WithoutReasoning,
    Never,
}

/// Nothing is refused for a model that is not known.
pub(crate) const UNKNOWN: Rules = Rules {
    homes: &[],
    resellers: &[],
    thinks_unasked: false,
    refused_efforts: &[],
    off_switch: OffSwitch::Usual,
    takes_thinking_budget: true,
    sampling: Sampling::Always,
    takes_stop: true,
    caches_instructions: true,
};

pub(crate) const GPT_5: Rules = Rules {
    homes: &["openai", "openai-chat"],
    resellers: &["azure", "azure-responses"],
    sampling: Sampling::WithoutReasoning,
    ..UNKNOWN
};
pub(crate) const TERRA: Rules = Rules {
    thinks_unasked: true,
    ..GPT_5
};
pub(crate) const LUNA: Rules = Rules {
    takes_stop: false,
    ..TERRA
};
pub(crate) const SOL_6_1: Rules = Rules {
    refused_efforts: &[Effort::None],
    sampling: Sampling::Never,
    ..TERRA
};
pub(crate) const GPT_6_2: Rules = Rules {
    caches_instructions: false,
    ..SOL_6_1
};
pub(crate) const GPT_6_3: Rules = Rules {
    takes_stop: false,
    ..GPT_6_2
};

pub(crate) const HAIKU_4_5: Rules = Rules {
    homes: &["anthropic"],
    refused_efforts: &[Effort::Low, Effort::Medium, Effort::High],
    sampling: Sampling::OneOfThem,
    ..UNKNOWN
};
pub(crate) const CLAUDE_5: Rules = Rules {
    homes: &["anthropic"],
    thinks_unasked: true,
    takes_thinking_budget: false,
    sampling: Sampling::Never,
    ..UNKNOWN
};
pub(crate) const SONNET_5_5: Rules = Rules {
    off_switch: OffSwitch::BetweenTools,
    ..CLAUDE_5
};
/// The Claude models that cannot stop thinking.
pub(crate) const THINKER: Rules = Rules {
    refused_efforts: &[Effort::None],
    ..CLAUDE_5
};

pub(crate) const GEMINI: Rules = Rules {
    homes: &["gemini"],
    resellers: &["vertex"],
    thinks_unasked: true,
    refused_efforts: &[Effort::None],
    ..UNKNOWN
};
pub(crate) const LITE: Rules = Rules {
    refused_efforts: &[],
    off_switch: OffSwitch::Minimal,
    ..GEMINI
};

pub(crate) const DEEPSEEK: Rules = Rules {
    homes: &["deepseek"],
    thinks_unasked: true,
    ..UNKNOWN
};
pub(crate) const MISTRAL: Rules = Rules {
    homes: &["mistral"],
    refused_efforts: &[Effort::Low, Effort::Medium],
    ..UNKNOWN
};
pub(crate) const GPT_OSS: Rules = Rules {
    homes: &["groq"],
    thinks_unasked: true,
    refused_efforts: &[Effort::None],
    ..UNKNOWN
};

/// What the models of one maker need on any host. It is read from a model's name, so it decides
/// only the form of a request, and never what a model can do.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    /// Whether its chat template takes a user message straight after tool results.
    pub(crate) user_after_tool: bool,
    pub(crate) caches_unasked: bool,
}

impl Family {
    const USUAL: Self = Self {
        user_after_tool: true,
        caches_unasked: true,
    };

    /// Words in a model's name, and the family that they show.
    const KNOWN: [(&str, Self); 2] = [
        (
            "mistral mixtral ministral magistral devstral codestral pixtral voxtral",
            Self {
                user_after_tool: false,
                ..Self::USUAL
            },
        ),
        (
            "claude",
            Self {
                caches_unasked: false,
                ..Self::USUAL
            },
        ),
    ];

    pub(crate) fn of(model: &str) -> Self {
        by_words(&Self::KNOWN, model).unwrap_or(Self::USUAL)
    }
}

/// The value of the first row that has a word which is in the model's name.
pub(crate) fn by_words<T: Copy>(table: &[(&str, T)], model: &str) -> Option<T> {
    let model = model.to_lowercase();
    let mut rows = table.iter();
    let row = rows.find(|(words, _)| words.split(' ').any(|word| model.contains(word)));
    row.map(|(_, value)| *value)
}
