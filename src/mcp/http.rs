//! Streamable HTTP: rmcp's transport, on a client that sends each message once.
//!
//! Left to itself, rmcp opens a new session after a 404 and posts again, without a look at the
//! tools. If the 404 comes while it resumes a broken answer, it reports a JSON-RPC error, as if the
//! call had failed. So every error becomes a [`Fault`] before rmcp sees it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::BoxStream;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::redirect::{Action, Attempt, Policy};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, RequestId};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};
use sse_stream::Sse;
use tierline_providers::internal::{Access, with_causes};

use super::fault::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 3;
/// How often in a row, and how far apart, the rest of an answer that broke off is asked for.
const RESUME_TRIES: usize = 3;
const RESUME_INTERVAL: Duration = Duration::from_millis(250);
const MAX_ERROR_BYTES: usize = 300;

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<Fault>;

#[derive(Clone)]
pub(super) struct Client {
    pub(super) access: Arc<Access>,
    http: reqwest::Client,
}

impl Client {
    pub(super) fn new(access: Access) -> Result<Self, String> {
        let builder = access
            .client_builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(Policy::custom(within_origin));
        Ok(Self {
            http: builder.build().map_err(|error| with_causes(&error))?,
            access: Arc::new(access),
        })
    }

    pub(super) fn transport(&self) -> StreamableHttpClientTransport<Self> {
        let mut resuming = FixedInterval::default();
        resuming.max_times = Some(RESUME_TRIES);
        resuming.duration = RESUME_INTERVAL;
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.access.url().as_str())
            .reinit_on_expired_session(false)
            // A write that timed out in a queue here would be `unknown`, and never be done.
            .max_concurrent_requests(usize::MAX);
        config.retry_config = Arc::new(resuming);
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }

    async fn authorized(&self, mut headers: Headers) -> Result<Headers, HttpError> {
        match self.access.authorization().await {
            Ok(Some(token)) => drop(headers.insert(AUTHORIZATION, token)),
            Ok(None) => {}
            Err(error) => return Err(self.masked(Fault::Refused(error.to_string()))),
        }
        Ok(headers)
    }

    /// rmcp logs the errors that it is given.
    fn masked(&self, mut fault: Fault) -> HttpError {
        let message = fault.message_mut();
        self.access.mask_error(message);
        message.truncate(message.floor_char_boundary(MAX_ERROR_BYTES));
        StreamableHttpError::Client(fault)
    }
}

/// The methods of rmcp's own client that these call read at most 16 MiB of one message.
impl StreamableHttpClient for Client {
    type Error = Fault;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let request = match &message {
            JsonRpcMessage::Request(request) => Some(request.id.clone()),
            _ => None,
        };
        let headers = self.authorized(headers).await?;
        let posting = self.http.post_message(url, message, session, None, headers);
        let response = posting.await.map_err(|error| self.masked(sort(error)))?;
        if let Some(request) = request {
            check_answers(&response, &request).map_err(|fault| self.masked(fault))?;
        }
        Ok(response)
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, HttpError> {
        // Only answers are resumed. A stream of the server's own would have nothing to bring.
        if last_event.is_none() {
            return Err(StreamableHttpError::ServerDoesNotSupportSse);
        }
        let headers = self.authorized(headers).await?;
        let getting = self
            .http
            .get_stream(url, session, last_event, None, headers);
        getting.await.map_err(|error| self.masked(sort(error)))
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let headers = self.authorized(headers).await?;
        let deleting = self.http.delete_session(url, session, None, headers);
        deleting.await.map_err(|error| self.masked(sort(error)))
    }
}

/// Servers often redirect `/mcp` to `/mcp/`. A 307 or a 308 says that the request was not acted on.
fn within_origin(attempt: Attempt<'_>) -> Action {
    let origin = attempt.url().origin();
    if attempt.previous().iter().any(|url| url.origin() != origin) {
        let origin = origin.ascii_serialization();
        return attempt.error(format!("it leads to another origin, {origin}"));
    }
    let asks_for_the_same = matches!(
        attempt.status(),
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
    );
    if asks_for_the_same && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// rmcp would go on waiting after a response that is not the request's answer.
fn check_answers(response: &StreamableHttpPostResponse, request: &RequestId) -> Result<(), Fault> {
    // Some servers send a number back as a string.
    let is_the_request = |id: &RequestId| id.to_string() == request.to_string();
    match response {
        StreamableHttpPostResponse::Sse(..) => Ok(()),
        StreamableHttpPostResponse::Json(JsonRpcMessage::Response(answer), _)
            if is_the_request(&answer.id) =>
        {
            Ok(())
        }
        StreamableHttpPostResponse::Json(JsonRpcMessage::Error(answer), _) => match &answer.id {
            Some(id) if is_the_request(id) => Ok(()),
            _ => Err(Fault::InDoubt(answer.error.message.to_string())),
        },
        _ => Err(Fault::InDoubt("its response holds no answer".to_owned())),
    }
}

fn sort(error: StreamableHttpError<reqwest::Error>) -> Fault {
    match error {
        StreamableHttpError::Client(error) if error.is_connect() => {
            Fault::Undelivered(with_causes(&error.without_url()))
        }
        StreamableHttpError::Client(error) => Fault::InDoubt(with_causes(&error.without_url())),
        StreamableHttpError::SessionExpired => {
            Fault::Undelivered("it does not know the session".to_owned())
        }
        StreamableHttpError::AuthRequired(_) => by_status("HTTP 401 Unauthorized".to_owned()),
        StreamableHttpError::InsufficientScope(_) => by_status("HTTP 403 Forbidden".to_owned()),
        StreamableHttpError::HttpStatus(status) => by_status(status.to_string()),
        StreamableHttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP ") => {
            by_status(text.trim_end_matches([':', ' ']).to_owned())
        }
        // The text quotes the start of the body, and a token that is cut short cannot be masked.
        StreamableHttpError::UnexpectedServerResponse(_) => {
            Fault::InDoubt("its answer is not JSON-RPC".to_owned())
        }
        StreamableHttpError::ResponseBodyTooLarge { .. } => Fault::too_large(),
        other => Fault::InDoubt(other.to_string()),
    }
}

/// Any status but these can come from a handler that is part of the way through its work.
fn by_status(message: String) -> Fault {
    let refusals = ["HTTP 401", "HTTP 403", "HTTP 413", "HTTP 429"];
    if refusals.iter().any(|status| message.starts_with(status)) {
        Fault::Refused(message)
    } else {
        Fault::InDoubt(message)
    }
}
