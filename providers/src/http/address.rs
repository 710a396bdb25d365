//! Where a model's requests go.

use reqwest::Url;
use secrecy::ExposeSecret as _;

use super::provider::Account;
use crate::SetupError;
use crate::wire::row::Platform;
use crate::wire::{Target, segment};

impl Account {
    pub(super) fn address(&self, target: &Target) -> Result<Url, SetupError> {
        self.check_place()?;
        let base = match &self.base_url {
            Some(url) => url.expose_secret().to_owned(),
            None => self.usual_url()?,
        };
        let illegal = "base_url is not a URL that starts with http:// or https://";
        let mut url = Url::parse(&base)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| SetupError::new(illegal))?;
        let below = self.host.protocol.path(target);
        let base_path = url.path().trim_end_matches('/');
        url.set_path(&format!("{base_path}{}/{}", self.place()?, below.path));
        url.set_fragment(None);
        if let Some((name, value)) = below.query {
            url.query_pairs_mut().append_pair(name, value);
        }
        Ok(url)
    }

    /// It becomes part of a host's name, so nothing in it may lead to another host.
    pub(super) fn region(&self) -> Result<&str, SetupError> {
        let is_legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        match self.region.as_deref() {
            None => Err(self.lacks("region")),
            Some(region) if !region.is_empty() && region.bytes().all(is_legal) => Ok(region),
            Some(_) => Err(SetupError::new(
                "region must be lower-case letters, digits and hyphens",
            )),
        }
    }

    fn project(&self) -> Result<&str, SetupError> {
        match self.project.as_deref() {
            None => Err(self.lacks("project")),
            Some(project) if project.contains(char::is_alphanumeric) => Ok(project),
            Some(_) => Err(SetupError::new("project must be a project's id or number")),
        }
    }

    /// The error names all that is wrong with the region and the project.
    fn check_place(&self) -> Result<(), SetupError> {
        let name = self.host.name;
        let unwanted = |what: &str| SetupError::new(format!("`{name}` takes no {what}"));
        let region = match (self.host.platform, &self.region) {
            (Platform::Standalone, Some(_)) => Some(unwanted("region")),
            // Bedrock needs one only for its usual address and for a signature.
            (Platform::Standalone | Platform::Bedrock, None) => None,
            _ => self.region().err(),
        };
        let project = if self.host.is_on_vertex() {
            self.project().err()
        } else {
            self.project.as_ref().map(|_| unwanted("project"))
        };
        match (region, project) {
            (None, None) => Ok(()),
            (Some(fault), None) | (None, Some(fault)) => Err(fault),
            (Some(region), Some(project)) => Err(SetupError::new(format!("{region}; {project}"))),
        }
    }

    fn usual_url(&self) -> Result<String, SetupError> {
        Ok(match self.host.platform {
            Platform::Standalone => {
                let url = self.host.url.ok_or_else(|| self.lacks("base_url"))?;
                url.to_owned()
            }
            Platform::Bedrock => {
                format!("https://bedrock-runtime.{}.amazonaws.com", self.region()?)
            }
            Platform::Vertex { .. } => match self.region()? {
                "global" => "https://aiplatform.googleapis.com/v1".to_owned(),
                area @ ("us" | "eu") => format!("https://aiplatform.{area}.rep.googleapis.com/v1"),
                region => format!("https://{region}-aiplatform.googleapis.com/v1"),
            },
        })
    }

    /// What goes between the base URL and the protocol's own path.
    fn place(&self) -> Result<String, SetupError> {
        let Platform::Vertex { publisher } = self.host.platform else {
            return Ok(String::new());
        };
        let (project, region) = (segment(self.project()?), self.region()?);
        Ok(format!(
            "/projects/{project}/locations/{region}/publishers/{publisher}"
        ))
    }

    fn lacks(&self, what: &str) -> SetupError {
        SetupError::new(format!("`{}` needs a {what}", self.host.name))
    }
}

#[cfg(all(feature = "bedrock", feature = "vertex"))]
#[cfg(test)]
mod tests {
    use crate::catalog::{ClaudeHaiku45, Gemini38Flash};
    use crate::host::{Bedrock, Host, Vertex};
    use crate::{Model, Provider};

    fn address(provider: &Provider<impl Host>, model: impl Model) -> String {
        let target = provider.model(model).target().unwrap();
        provider.account.address(&target).unwrap().into()
    }

    #[test]
    fn a_region_gives_a_clouds_usual_address() {
        assert_eq!(
            address(&Provider::new(Bedrock).region("eu-west-1"), ClaudeHaiku45),
            "https://bedrock-runtime.eu-west-1.amazonaws.com\
             /model/anthropic.claude-haiku-4-5-20251001-v1%3A0/converse-stream"
        );
        for (region, host) in [
            ("global", "aiplatform.googleapis.com"),
            ("eu", "aiplatform.eu.rep.googleapis.com"),
            ("us-east5", "us-east5-aiplatform.googleapis.com"),
        ] {
            let vertex = Provider::new(Vertex).project("p").region(region);
            let expected = format!(
                "https://{host}/v1/projects/p/locations/{region}/publishers/google\
                 /models/gemini-3.8-flash:streamGenerateContent?alt=sse"
            );
            assert_eq!(address(&vertex, Gemini38Flash), expected);
        }
    }
}
