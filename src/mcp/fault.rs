//! Why a request to a server has no result, sorted by what the server can have done with it.

use std::io;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::MAX_MESSAGE_BYTES;

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    /// It reached no session, so it can be sent to a new one.
    #[error("{0}")]
    Undelivered(String),
    /// It was not acted on, and a new session would not help.
    #[error("{0}")]
    Refused(String),
    /// The server answered with a JSON-RPC error.
    #[error("{0}")]
    Answered(String),
    /// It may have been acted on.
    #[error("{0}")]
    InDoubt(String),
}

impl Fault {
    pub(super) fn too_large() -> Self {
        let most = MAX_MESSAGE_BYTES >> 20;
        Self::InDoubt(format!("its answer is larger than {most} MiB"))
    }

    pub(super) fn message_mut(&mut self) -> &mut String {
        let (Self::Undelivered(message)
        | Self::Refused(message)
        | Self::Answered(message)
        | Self::InDoubt(message)) = self;
        message
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Answered(error.message.into()),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::ResponseTooLarge { .. } => Self::too_large(),
            ServiceError::TransportClosed => Self::InDoubt("its answer broke off".to_owned()),
            other => Self::InDoubt(other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Fault {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => error.into(),
            other => Self::InDoubt(other.to_string()),
        }
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(DynamicTransportError { error, .. }: DynamicTransportError) -> Self {
        if let Some(StreamableHttpError::<Self>::Client(fault)) = error.downcast_ref() {
            return fault.clone();
        }
        match error.downcast_ref().map(io::Error::kind) {
            // Nothing reads the pipe any more, and the message's line was never ended.
            Some(io::ErrorKind::BrokenPipe) => Self::Undelivered("its input is closed".to_owned()),
            _ => Self::InDoubt(error.to_string()),
        }
    }
}
