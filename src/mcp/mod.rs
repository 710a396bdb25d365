//! An MCP server's tools, as ordinary [`Tool`]s that pass the same gates.
//!
//! ```no_run
//! use std::process::Command;
//! use std::time::Duration;
//!
//! use tierline::{Effect, Tool, mcp};
//!
//! # async fn tools() -> Result<Vec<Tool>, tierline::Error> {
//! let command = Command::new("mcp-files");
//! let files = mcp::Server::start("files", command, Duration::from_secs(30)).await?;
//! let tools = vec![
//!     files.tool("read_file", Effect::Read)?,
//!     files.tool("write_file", Effect::Consequential)?.grant("write-source"),
//! ];
//! # Ok(tools) }
//! ```

mod process;

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{self, CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceError, ServiceExt as _};
use serde_json::{Value, json};
use tokio::time::timeout;

use self::process::Process;
pub use self::process::wait_for_dropped_servers;
use crate::providers::ToolSpec;
use crate::{Context, Effect, Error, Tool, ToolError, facts};

const MAX_NAME_CHARS: usize = 64;
/// How long a server that hung up gets to exit, so that the error can give its status.
const EXIT_WAIT: Duration = Duration::from_millis(500);

/// A running MCP server, and the tools that it listed when it started.
///
/// It is stopped once this and all its tools are dropped: its input ends, two seconds later its
/// process group gets SIGTERM, and after two more SIGKILL. That wait holds up no task.
pub struct Server {
    connection: Arc<Connection>,
    listed: Vec<model::Tool>,
    prefix: String,
}

struct Connection {
    id: String,
    client: RunningService<RoleClient, model::ClientConfig>,
    _process: Process,
}

impl Server {
    /// Starts `command`, speaks MCP over its standard input and output, and lists its tools, all
    /// within `limit`. The `id` names the server in errors.
    ///
    /// The process inherits standard error and the environment, keys included, unless `command`
    /// says otherwise.
    pub async fn start(
        id: impl Into<String>,
        command: Command,
        limit: Duration,
    ) -> Result<Self, Error> {
        let (id, program) = (id.into(), command.get_program().display().to_string());
        let failed =
            |why: String| Error::setup(format!("the MCP server `{id}` (`{program}`) {why}"));
        let mut process = Process::spawn(command.into())
            .map_err(|error| failed(format!("could not start: {error}")))?;
        let pipes = process.pipes();
        let greeting = async {
            let client = introduction()
                .serve(pipes)
                .await
                .map_err(|error| error.to_string())?;
            let listed = client
                .list_all_tools()
                .await
                .map_err(|error| error.to_string())?;
            Ok::<_, String>((client, listed))
        };
        match timeout(limit, greeting).await {
            Ok(Ok((client, listed))) => {
                let connection = Arc::new(Connection {
                    id,
                    client,
                    _process: process,
                });
                Ok(Self {
                    connection,
                    listed,
                    prefix: String::new(),
                })
            }
            Ok(Err(cause)) => Err(failed(match timeout(EXIT_WAIT, process.exited()).await {
                Ok(Some(status)) if !status.success() => {
                    format!("ended before it listed its tools ({status})")
                }
                _ => format!("did not list its tools: {cause}"),
            })),
            Err(_elapsed) => Err(failed(format!("did not list its tools within {limit:?}"))),
        }
    }

    /// Puts `prefix` before the names that the model sees, for servers whose tools have the same
    /// names.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self {
            prefix: prefix.into(),
            ..self
        }
    }

    /// The server's own names for its tools.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.listed.iter().map(|listed| &*listed.name)
    }

    /// All the tools, each one consequential. What a server says about its own effects is not
    /// trusted.
    pub fn tools<Ctx: Send + Sync + 'static>(&self) -> Vec<Tool<Ctx>> {
        self.listed
            .iter()
            .map(|listed| self.adopt(listed, Effect::Consequential))
            .collect()
    }

    /// The tool that the server calls `name`, with the effect that you know it to have.
    pub fn tool<Ctx: Send + Sync + 'static>(
        &self,
        name: &str,
        effect: Effect,
    ) -> Result<Tool<Ctx>, Error> {
        let missing = || {
            let (id, names) = (&self.connection.id, Vec::from_iter(self.names()));
            Error::setup(format!(
                "the MCP server `{id}` has no tool {name:?}: it has {names:?}"
            ))
        };
        let listed = self
            .listed
            .iter()
            .find(|listed| listed.name == name)
            .ok_or_else(missing)?;
        Ok(self.adopt(listed, effect))
    }

    fn adopt<Ctx: Send + Sync + 'static>(&self, listed: &model::Tool, effect: Effect) -> Tool<Ctx> {
        let mut schema = (*listed.input_schema).clone();
        schema.entry("type").or_insert_with(|| json!("object"));
        let name = legal_name(&format!("{}{}", self.prefix, listed.name));
        let spec = ToolSpec::new(
            name,
            listed.description.as_deref().unwrap_or_default(),
            schema.into(),
        );
        let (connection, name) = (self.connection.clone(), listed.name.to_string());
        Tool::from_spec(spec, effect, move |context, arguments| {
            connection.clone().call(name.clone(), context, arguments)
        })
    }
}

impl Connection {
    async fn call<Ctx>(
        self: Arc<Self>,
        name: String,
        context: Context<Ctx>,
        arguments: Value,
    ) -> Result<String, ToolError> {
        if self.client.is_transport_closed() {
            return Err(facts::mcp_stopped(&self.id).into());
        }
        let meta = json!({
            "tierline/idempotency-key": context.idempotency_key(),
            "tierline/actor": context.actor(),
        });
        let mut request =
            CallToolRequestParams::new(name).with_arguments(serde_json::from_value(arguments)?);
        request.meta = Some(serde_json::from_value(meta)?);
        // The peer sends exactly one request. The client's own `call_tool` sends more if the server
        // asks.
        match self.client.peer().call_tool(request).await {
            Ok(result) if result.is_error == Some(true) => Err(to_text(result).into()),
            Ok(result) => Ok(to_text(result)),
            Err(ServiceError::McpError(error)) => Err(error.message.into()),
            Err(lost) => Err(ToolError::unknown(facts::mcp_gave_no_result(
                &self.id,
                &lost.to_string(),
            ))),
        }
    }
}

fn introduction() -> model::ClientConfig {
    let mut config = model::ClientConfig::default();
    config.client_info = model::Implementation::new("tierline", env!("CARGO_PKG_VERSION"));
    config
}

/// MCP allows names that providers reject, such as `files.read`.
fn legal_name(name: &str) -> String {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    let mut legal = String::from(if starts_well { "" } else { "_" });
    for next in name.chars() {
        let is_legal = next.is_ascii_alphanumeric() || next == '-';
        legal.push(if is_legal { next } else { '_' });
    }
    legal.truncate(MAX_NAME_CHARS);
    legal
}

fn to_text(result: CallToolResult) -> String {
    // A server should repeat structured content as text, and not every server does.
    let has_text = result.content.iter().any(|block| block.as_text().is_some());
    let mut lines = Vec::new();
    if !has_text && let Some(structured) = result.structured_content {
        lines.push(structured.to_string());
    }
    let blocks = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(content) => content.text,
        ContentBlock::Image(image) => facts::left_out(&image.mime_type),
        ContentBlock::Audio(audio) => facts::left_out(&audio.mime_type),
        ContentBlock::ResourceLink(link) => link.uri,
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            ResourceContents::BlobResourceContents { uri, .. } => facts::left_out(&uri),
            _ => facts::left_out("a resource"),
        },
        _ => facts::left_out("of an unknown kind"),
    });
    lines.extend(blocks);
    lines.join("\n")
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("id", &self.connection.id)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::proptest;
    use tierline_providers::internal::is_legal_name;

    use super::legal_name;

    proptest! {
        #[test]
        fn any_name_becomes_legal_and_a_legal_one_is_kept(name in "[a-c0-2_.é/ -]{0,70}") {
            assert!(is_legal_name(&legal_name(&name)));
            assert_eq!(legal_name(&name) == name, is_legal_name(&name));
        }
    }
}
