//! What every client sends, what its tools return, and what it must get back.

use std::iter;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde_json::{Value, json};

/// As long as a real key, so that a client which looks for it in replies pays for that.
pub const API_KEY: &str = "sk-stub-0123456789012345678901234567890123456789012";
pub const MODEL: &str = "stub-model";
pub const USER_MESSAGE: &str = "Why does the nightly build fail?";

pub static SYSTEM_PROMPT: LazyLock<String> = LazyLock::new(|| {
    repeat_to(
        "You are a careful engineer. Read the code before you answer, and cite what you read. ",
        1024,
    )
});

pub const TOOLS: [Tool; 8] = [
    Tool {
        name: "read_file",
        description: "Read the lines of a file that mention a pattern.",
    },
    Tool {
        name: "list_files",
        description: "List the files whose names match a pattern.",
    },
    Tool {
        name: "search_code",
        description: "Search source files for a pattern.",
    },
    Tool {
        name: "search_docs",
        description: "Search the documentation for a pattern.",
    },
    Tool {
        name: "search_logs",
        description: "Search the build logs for a pattern.",
    },
    Tool {
        name: "find_symbol",
        description: "Find where a matching symbol is defined.",
    },
    Tool {
        name: "show_history",
        description: "Show the commits whose messages match a pattern.",
    },
    Tool {
        name: "run_tests",
        description: "Run the tests whose names match a pattern.",
    },
];

/// The arguments of every tool call that the stub asks for.
pub const TOOL_ARGUMENTS: &str = r#"{"path":"src/main.rs","pattern":"error","limit":20}"#;

/// Quotes and newlines make the encoder escape, as real tool output does.
const TOOL_RESULT_LINE: &str =
    "error: could not find \"config\" in the crate root, see the notes\n";

const ANSWER_WORDS: [&str; 8] = [
    " The",
    " build",
    " fails",
    " because",
    " one",
    " module",
    " is",
    " missing.",
];

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
}

impl Tool {
    pub fn parameters(&self) -> Value {
        json!({
            "type": "object",
            "properties": {
                "path": { "type": "string", "description": "The file or directory to look in." },
                "pattern": { "type": "string", "description": "The regular expression to look for." },
                "limit": { "type": "integer", "description": "The most results to return." },
            },
            "required": ["path", "pattern", "limit"],
        })
    }
}

/// The model's side of a turn: tool calls, one in each reply, and then an answer.
#[derive(Clone, Copy, Debug)]
pub struct Script {
    pub tool_calls: usize,
    pub words: usize,
}

impl Script {
    pub fn model_calls(self) -> usize {
        self.tool_calls + 1
    }

    /// The answer as a stream delivers it, one word in each delta.
    pub fn deltas(self) -> impl Iterator<Item = &'static str> {
        // No space at either end, because some clients trim the answer.
        let first = ANSWER_WORDS[0].trim_start();
        iter::once(first)
            .chain(ANSWER_WORDS.into_iter().cycle().skip(1))
            .take(self.words)
    }

    pub fn answer(self) -> String {
        self.deltas().collect()
    }
}

/// One kind of turn to measure.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub name: &'static str,
    pub script: Script,
    pub streamed: bool,
    pub tool_result_bytes: usize,
}

impl Workload {
    pub const SHORT: Self = Self {
        name: "short",
        script: Script {
            tool_calls: 2,
            words: 8,
        },
        streamed: false,
        tool_result_bytes: 200,
    };
    pub const STEPS_40: Self = Self {
        name: "40-step",
        script: Script {
            tool_calls: 40,
            words: 8,
        },
        streamed: false,
        tool_result_bytes: 4096,
    };
    pub const STREAM: Self = Self {
        name: "stream",
        script: Script {
            tool_calls: 0,
            words: 1000,
        },
        streamed: true,
        tool_result_bytes: 0,
    };
    pub const STEPS_400: Self = Self {
        name: "400-step",
        script: Script {
            tool_calls: 400,
            words: 8,
        },
        ..Self::STEPS_40
    };
    pub const SHORT_STREAMED: Self = Self {
        name: "short-streamed",
        streamed: true,
        ..Self::SHORT
    };

    /// The workloads that run unless others are named.
    pub const STANDARD: [Self; 3] = [Self::SHORT, Self::STEPS_40, Self::STREAM];

    pub fn toolbox(self) -> Toolbox {
        Toolbox {
            result: repeat_to(TOOL_RESULT_LINE, self.tool_result_bytes),
        }
    }
}

impl ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::SHORT,
            Self::STEPS_40,
            Self::STREAM,
            Self::STEPS_400,
            Self::SHORT_STREAMED,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

/// The body that all the [`TOOLS`] share.
#[derive(Clone, Debug)]
pub struct Toolbox {
    pub result: String,
}

impl Toolbox {
    /// Takes decoded arguments, so that no client saves time by leaving them as text.
    pub fn call(&self, arguments: &Value) -> Result<String> {
        ensure!(
            arguments["limit"] == 20,
            "wrong tool arguments: {arguments}"
        );
        Ok(self.result.clone())
    }
}

fn repeat_to(ascii: &str, bytes: usize) -> String {
    ascii.chars().cycle().take(bytes).collect()
}
