//! How each family of models on Bedrock wants its requests. The family is read from a model's id.

use crate::Effort;
use crate::rules::{self, Rules, Sampling};

pub(in crate::wire) struct Habits {
    pub(super) forces: Forces,
    pub(super) dial: Dial,
    pub(super) caching: Caching,
    /// The settings that it refuses here, besides those that its catalog entry names.
    pub(super) rules: Rules,
    pub(super) streams_tools: bool,
    /// Whether it misreads a `$ref` in a tool's schema.
    pub(in crate::wire) flat_schemas: bool,
    /// Whether the user's text and images may share a turn with results.
    pub(super) text_beside_results: bool,
    pub(super) images_in_results: bool,
    pub(super) pdfs_in_results: bool,
    pub(super) result_status: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Forces {
    Always,
    WithoutReasoning,
    Never,
}

/// Where a model is told how hard to reason, among the fields that only some models have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dial {
    Claude,
    ReasoningEffort,
    /// `reasoning.effort`
    Nested,
    ReasoningConfig,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caching {
    AfterAnyBlock,
    AfterText,
    /// Nothing is known, so only the user can say that it caches.
    IfAsked,
    /// It answers a cache point with a 403.
    Never,
}

/// The plainest request, for an id that does not show its family, as many ARNs do not.
const UNKNOWN: Habits = Habits {
    forces: Forces::Always,
    dial: Dial::Unknown,
    caching: Caching::IfAsked,
    rules: rules::UNKNOWN,
    streams_tools: true,
    flat_schemas: false,
    text_beside_results: false,
    images_in_results: false,
    pdfs_in_results: false,
    result_status: false,
};
const UNCACHED: Habits = Habits {
    caching: Caching::Never,
    ..UNKNOWN
};
const UNFORCED: Habits = Habits {
    forces: Forces::Never,
    ..UNCACHED
};

const NO_STOP: Rules = Rules {
    takes_stop: false,
    ..rules::UNKNOWN
};
const ALWAYS_REASONS: Rules = Rules {
    refused_efforts: &[Effort::None],
    ..NO_STOP
};
const HIGH_OR_NONE: Rules = Rules {
    refused_efforts: &[Effort::Low, Effort::Medium],
    ..NO_STOP
};

const CLAUDE: Habits = Habits {
    dial: Dial::Claude,
    caching: Caching::AfterAnyBlock,
    text_beside_results: true,
    images_in_results: true,
    pdfs_in_results: true,
    result_status: true,
    ..UNKNOWN
};
const EARLY_CLAUDE: Habits = Habits {
    caching: Caching::Never,
    ..CLAUDE
};
const NOVA: Habits = Habits {
    caching: Caching::AfterText,
    text_beside_results: true,
    images_in_results: true,
    result_status: true,
    ..UNKNOWN
};
const LLAMA_4: Habits = Habits {
    streams_tools: false,
    images_in_results: true,
    pdfs_in_results: true,
    ..UNFORCED
};
const PIXTRAL: Habits = Habits {
    pdfs_in_results: true,
    ..UNFORCED
};
const GPT_OSS: Habits = Habits {
    dial: Dial::ReasoningEffort,
    rules: ALWAYS_REASONS,
    flat_schemas: true,
    ..UNFORCED
};
const GPT: Habits = Habits {
    dial: Dial::Nested,
    rules: Rules {
        sampling: Sampling::Never,
        ..NO_STOP
    },
    ..UNCACHED
};
const GROK: Habits = Habits {
    rules: Rules {
        sampling: Sampling::Never,
        ..ALWAYS_REASONS
    },
    ..GPT
};
const DEEPSEEK_3_2: Habits = Habits {
    rules: HIGH_OR_NONE,
    ..GPT_OSS
};
const GLM: Habits = Habits {
    forces: Forces::WithoutReasoning,
    dial: Dial::ReasoningEffort,
    rules: HIGH_OR_NONE,
    ..UNCACHED
};
const QWEN: Habits = Habits {
    dial: Dial::ReasoningConfig,
    rules: NO_STOP,
    ..UNFORCED
};
const KIMI: Habits = Habits {
    rules: NO_STOP,
    ..UNCACHED
};
const MINIMAX: Habits = Habits {
    flat_schemas: true,
    ..KIMI
};

/// Words in an id, and the family that they show. The first row that matches counts.
const FAMILIES: [(&str, &Habits); 16] = [
    (
        "claude-3-haiku claude-3-sonnet claude-3-opus claude-3-5-sonnet",
        &EARLY_CLAUDE,
    ),
    ("claude", &CLAUDE),
    ("amazon.nova", &NOVA),
    ("meta.llama4", &LLAMA_4),
    ("mistral.pixtral", &PIXTRAL),
    ("deepseek.v3.2", &DEEPSEEK_3_2),
    ("meta.llama mistral. deepseek.", &UNFORCED),
    ("openai.gpt-oss", &GPT_OSS),
    ("openai.gpt", &GPT),
    ("xai.grok", &GROK),
    // It always reasons, so it cannot be forced.
    ("zai.glm-5.3", &GPT_OSS),
    ("zai.glm", &GLM),
    ("qwen.", &QWEN),
    ("moonshot. moonshotai.", &KIMI),
    ("minimax.", &MINIMAX),
    ("writer.palmyra", &UNCACHED),
];

impl Habits {
    pub(in crate::wire) fn of(model: &str) -> &'static Self {
        rules::by_words(&FAMILIES, model).unwrap_or(&UNKNOWN)
    }

    pub(in crate::wire) fn is_claude(&self) -> bool {
        self.dial == Dial::Claude
    }
}
