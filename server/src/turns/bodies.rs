//! What clients send to the turn routes. These comments are also the OpenAPI description's.

use axum::body::Body;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tierline::providers::{Content, Input};
use tierline::{Decision, ToolError};

use super::Problem;
use crate::body;

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// A turn to start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTurn {
    /// What the user says.
    pub(super) input: Said,
    /// The turn's id. Sending the same id and input again gives the stored result.
    pub(super) id: Option<String>,
    /// The id of the turn whose conversation this one carries on.
    pub(super) after: Option<String>,
    /// On whose instruction it runs.
    pub(super) actor: Option<String>,
    /// Added to the system prompt, for this turn alone.
    pub(super) instructions: Option<String>,
    /// With `false`, the response is a 202 as soon as the turn is stored.
    pub(super) wait: Option<bool>,
}

/// Text, or a list of parts.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected text, or a list of parts such as {\"type\": \"text\", \"text\"}, \
        {\"type\": \"image\", \"media_type\", \"data\"} and {\"type\": \"pdf\", \"data\"}"
)]
pub(super) enum Said {
    Text(String),
    Parts(Vec<Part>),
}

/// Text, an image or a PDF.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Part {
    Text {
        text: String,
    },
    Image {
        /// `image/png`, `image/jpeg`, `image/gif` or `image/webp`.
        media_type: String,
        /// The file in base64.
        data: String,
    },
    Pdf {
        /// The file in base64.
        data: String,
    },
}

/// The answer to a held call. It has exactly one of `approve`, `result` and `error`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Answer")]
pub(crate) struct AnswerBody {
    /// Whether the call may run. This needs a client with `may_decide`.
    approve: Option<bool>,
    /// With an approval, what runs in the place of all the model's arguments.
    #[schemars(with = "Option<Map<String, Value>>")]
    arguments: Option<Box<RawValue>>,
    /// With a denial, what the model is told.
    reason: Option<String>,
    /// Who decided. The default is the client's id.
    by: Option<String>,
    /// The result of a call to a supplied tool.
    result: Option<Said>,
    /// Why a call to a supplied tool failed.
    error: Option<String>,
}

pub(super) enum Answer {
    Decision(Decision),
    Result(Result<Input, ToolError>),
}

pub(super) async fn read<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let bytes = body::read(body).await?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let unusable = |error| Problem::new(400, format!("the body cannot be used: {error:.500}"));
    serde_json::from_slice(json).map_err(unusable)
}

impl Said {
    pub(super) fn into_input(self) -> Result<Input, Problem> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Parts(parts) => {
                let content = parts.into_iter().map(Part::into_content);
                Ok(content.collect::<Result<Vec<_>, _>>()?.into())
            }
        }
    }
}

impl Part {
    fn into_content(self) -> Result<Content, Problem> {
        let decode = |data: String| {
            let not_base64 = |error| Problem::new(400, format!("`data` is not base64: {error}"));
            BASE64.decode(data).map_err(not_base64)
        };
        match self {
            Self::Text { text } => Ok(Content::text(text)),
            Self::Pdf { data } => Ok(Content::pdf(decode(data)?)),
            Self::Image { media_type, data } if IMAGE_TYPES.contains(&&*media_type) => {
                Ok(Content::image(&media_type, decode(data)?))
            }
            Self::Image { .. } => {
                let types = IMAGE_TYPES.join(", ");
                Err(Problem::new(
                    400,
                    format!("`media_type` must be one of {types}"),
                ))
            }
        }
    }
}

impl AnswerBody {
    pub(super) fn into_answer(self, client: Option<&str>) -> Result<Answer, Problem> {
        self.check_fields()?;
        let by = self.by.as_deref().or(client).unwrap_or("unnamed");
        Ok(match (self.approve, self.result, self.error) {
            (Some(true), None, None) => Answer::Decision(match self.arguments {
                Some(arguments) => Decision::approve_with(by, arguments),
                None => Decision::approve(by),
            }),
            (Some(false), None, None) => {
                let mut denial = Decision::deny(by, "");
                denial.reason = self.reason;
                Answer::Decision(denial)
            }
            (None, Some(result), None) => Answer::Result(Ok(result.into_input()?)),
            (None, None, Some(why)) => Answer::Result(Err(why.into())),
            _ => {
                let why = "the body needs exactly one of `approve`, `result` and `error`";
                return Err(Problem::new(400, why));
            }
        })
    }

    /// A field that would have no effect is an error.
    fn check_fields(&self) -> Result<(), Problem> {
        let fault = if self.arguments.is_some() && self.approve != Some(true) {
            "`arguments` goes only with an approval"
        } else if self.reason.is_some() && self.approve != Some(false) {
            "`reason` goes only with a denial"
        } else if self.by.is_some() && self.approve.is_none() {
            "`by` goes only with `approve`"
        } else {
            return Ok(());
        };
        Err(Problem::new(400, fault))
    }
}
