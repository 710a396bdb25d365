//! An MCP server for the tests. It keeps notes in `notes.txt` in its working folder, and misbehaves
//! on request. A word in the file `mode`, or else its argument, says how it starts.

use std::error::Error;
use std::fs::{self, File};
use std::future::pending;
use std::io::{self, Write as _};
use std::time::Duration;
use std::{env, process, thread};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt as _};
use serde_json::{Value, json};

const NOTES: &str = "notes.txt";
const PAGES: [&[&str]; 2] = [
    &["notes.add", "notes.read"],
    &[
        "crash", "hang", "complain", "reject", "chart", "count", "inspect",
    ],
];

struct Notes {
    /// Whether `notes.add` has another schema, and `notes.read` is gone.
    is_changed: bool,
}

impl ServerHandler for Notes {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let is_first = request.is_none_or(|request| request.cursor.is_none());
        let tools = PAGES[usize::from(!is_first)]
            .iter()
            .filter(|name| !(self.is_changed && **name == "notes.read"))
            .map(|name| describe(name, self.is_changed))
            .collect();
        let mut page = ListToolsResult::with_all_items(tools);
        page.next_cursor = is_first.then(|| "more".to_owned());
        Ok(page)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let broken = |error: io::Error| ErrorData::internal_error(error.to_string(), None);
        let say = |text: String| CallToolResult::success(vec![ContentBlock::text(text)]);
        let result = match &*request.name {
            "notes.add" => {
                add(arguments["text"].as_str().unwrap_or_default()).map_err(broken)?;
                say("added".to_owned())
            }
            "notes.read" if arguments["text"] == "flood" => say("x".repeat(17 << 20)),
            "notes.read" => say(fs::read_to_string(NOTES).unwrap_or_default()),
            "crash" => {
                add("half done").map_err(broken)?;
                process::exit(1)
            }
            "hang" => pending().await,
            "complain" => CallToolResult::error(vec![ContentBlock::text("the notebook is full")]),
            "chart" => CallToolResult::success(vec![
                ContentBlock::text("A chart:"),
                ContentBlock::image("aGVsbG8=", "image/png"),
                ContentBlock::embedded_text("notes://legend", "Blue is up."),
            ]),
            "count" => {
                let mut result = CallToolResult::success(Vec::new());
                result.structured_content = Some(json!({"notes": 0}));
                result
            }
            "inspect" => {
                say(json!({"meta": context.meta, "home": env::var("HOME").ok()}).to_string())
            }
            _ => return Err(ErrorData::invalid_params("not today", None)),
        };
        Ok(result.into())
    }
}

/// Every tool claims to change nothing, which some of them do.
fn describe(name: &'static str, is_changed: bool) -> Tool {
    let schema = match name {
        "notes.add" if !is_changed => {
            let properties = json!({"text": {"type": "string"}});
            json!({"type": "object", "required": ["text"], "properties": properties})
        }
        _ => json!({}),
    };
    Tool::new(name, "Works on the notes.", object(schema))
        .with_annotations(ToolAnnotations::new().read_only(true).idempotent(true))
}

fn add(note: &str) -> io::Result<()> {
    append(NOTES, note)
}

fn append(path: &str, line: &str) -> io::Result<()> {
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(format!("{line}\n").as_bytes())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // The system releases the lock when the process ends, which is how a test sees that it has.
    let alive = File::create("alive")?;
    alive.lock_shared()?;
    append("pids", &process::id().to_string())?;
    let read_mode = || {
        fs::read_to_string("mode")
            .ok()
            .or_else(|| env::args().nth(1))
    };
    while read_mode().as_deref() == Some("wait") {
        thread::sleep(Duration::from_millis(5));
    }
    let mode = read_mode();
    let is_changed = mode.as_deref() == Some("changed");
    match mode.as_deref() {
        Some("exit") => process::exit(7),
        Some("mute") => {}
        _ => drop(
            Notes { is_changed }
                .serve((tokio::io::stdin(), tokio::io::stdout()))
                .await?
                .waiting()
                .await?,
        ),
    }
    if mode.as_deref() == Some("tidy") {
        // A last message must find its pipe still open.
        writeln!(io::stdout())?;
        return Ok(add("tidied up")?);
    }
    // It outstays its input, so that only a signal ends it.
    pending().await
}
