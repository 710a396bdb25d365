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

mod connection;
mod fault;
mod http;
mod output;
mod pace;
mod process;
mod session;

use std::fmt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{self, CallToolRequestParams};
use serde_json::{Value, json};
use tierline_providers::internal::Access;

use self::connection::Connection;
pub use self::process::wait_for_dropped_servers;
use self::session::{Route, Session};
use crate::providers::{Content, Key, ToolSpec};
use crate::tool::Output;
use crate::{Context, Effect, Error, Tool, ToolError};

const MAX_NAME_CHARS: usize = 64;
/// What rmcp reads of one message on either transport. All pages of the list of tools share it.
const MAX_MESSAGE_BYTES: usize = rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;

/// An MCP server, and the tools that it listed at first.
///
/// If it dies or loses its session, the next call restarts it or connects again. A call that may
/// have reached it is never sent twice.
///
/// A process is stopped once this and all its tools are dropped: its input ends, two seconds later
/// its group gets SIGTERM, and after two more SIGKILL. That wait holds up no task.
pub struct Server {
    connection: Arc<Connection>,
    listed: Arc<[model::Tool]>,
    prefix: String,
    passes_files: bool,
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
        let program = command.get_program().display().to_string();
        let route = Route::Stdio(Box::new(Mutex::new(command.into())));
        Self::open(id.into(), &program, route, limit).await
    }

    /// Speaks MCP over streamable HTTP to the server at `url`, and lists its tools, all within
    /// `limit`. The `id` names the server in errors.
    ///
    /// The `token` is sent as a bearer token, to that origin alone, and appears in no output.
    pub async fn connect(
        id: impl Into<String>,
        url: &str,
        token: Option<Key>,
        limit: Duration,
    ) -> Result<Self, Error> {
        let id = id.into();
        let access = Access::new(url, token)
            .map_err(|error| Error::setup(format!("the MCP server `{id}`: {error}")))?;
        Self::reach(id, access, limit).await
    }

    pub(crate) async fn reach(id: String, access: Access, limit: Duration) -> Result<Self, Error> {
        // Some hosts put a key in the path.
        let origin = access.url().origin().ascii_serialization();
        let client = http::Client::new(access)
            .map_err(|error| Error::setup(format!("the MCP server `{id}`: {error}")))?;
        Self::open(id, &origin, Route::Http(client), limit).await
    }

    async fn open(id: String, place: &str, route: Route, limit: Duration) -> Result<Self, Error> {
        let route = Arc::new(route);
        let session = Session::open(route.clone(), limit)
            .await
            .map_err(|why| Error::setup(format!("the MCP server `{id}` (`{place}`) {why}")))?;
        Ok(Self {
            listed: session.tools(),
            connection: Arc::new(Connection::new(id, route, limit, session)),
            prefix: String::new(),
            passes_files: false,
        })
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

    /// Passes the images and PDFs in its results on to the model. By default they are left out.
    ///
    /// Once a conversation has one, a tier that cannot take it is skipped.
    #[must_use]
    pub fn pass_files(self) -> Self {
        Self {
            passes_files: true,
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
        let remote = Arc::new(RemoteTool {
            connection: self.connection.clone(),
            listed: listed.clone(),
            effect,
            passes_files: self.passes_files,
        });
        Tool::from_spec(spec, effect, move |context, arguments| {
            remote.clone().call(context, arguments)
        })
    }
}

struct RemoteTool {
    connection: Arc<Connection>,
    listed: model::Tool,
    effect: Effect,
    passes_files: bool,
}

impl RemoteTool {
    async fn call<Ctx>(
        self: Arc<Self>,
        context: Context<Ctx>,
        arguments: Value,
    ) -> Result<Vec<Content>, ToolError> {
        let meta = json!({
            "tierline/idempotency-key": context.idempotency_key(),
            "tierline/actor": context.actor(),
        });
        let mut request = CallToolRequestParams::new(self.listed.name.clone())
            .with_arguments(serde_json::from_value(arguments)?);
        request.meta = Some(serde_json::from_value(meta)?);

        let connection = &self.connection;
        let result = connection.call(&self.listed, self.effect, request).await?;
        let is_error = result.is_error == Some(true);
        let Output {
            mut text,
            mut files,
        } = output::read(result, self.passes_files && !is_error);
        if is_error {
            connection.route.mask_error(&mut text);
            return Err(text.into());
        }
        connection.route.mask(&mut text);
        files.insert(0, Content::text(text));
        Ok(files)
    }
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
