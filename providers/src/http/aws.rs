//! AWS's usual credentials, and the signature that they put on a request. AWS's own crates do both.

use std::sync::Arc;
use std::time::SystemTime;

use aws_config::Region;
use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials as _;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use http::header::{CONTENT_TYPE, HOST, HeaderName};
use secrecy::SecretString;

use super::causes::with_causes;
use super::refresher::{CLOUD_LIFETIME, Credential, FetchError, Fetched, Refresher};
use super::sender::sensitive;
use super::transport::Request;

/// The host is `bedrock-runtime`, but the signature must not say so.
const SERVICE: &str = "bedrock";

pub(super) fn refresher(region: &str) -> Refresher {
    let region = Region::new(region.to_owned());
    Refresher::new(Some(CLOUD_LIFETIME), move || fetch(region.clone()))
}

/// The chain is made afresh, since it reads the profile files only once.
async fn fetch(region: Region) -> Result<Fetched, FetchError> {
    let chain = DefaultCredentialsChain::builder().region(region.clone());
    let found = chain.build().await.provide_credentials().await;
    let credentials = found.map_err(|error| format!("AWS credentials: {}", with_causes(&error)))?;
    Ok(Fetched {
        expires: credentials.expiry(),
        credential: Credential::Aws(Signer {
            credentials,
            region,
        }),
    })
}

pub(super) struct Signer {
    credentials: Credentials,
    region: Region,
}

impl Signer {
    pub(super) fn secrets(&self) -> Vec<Arc<SecretString>> {
        let credentials = &self.credentials;
        [credentials.access_key_id(), credentials.secret_access_key()]
            .into_iter()
            .chain(credentials.session_token())
            .map(|secret| Arc::new(secret.into()))
            .collect()
    }

    /// Adds the headers of Signature Version 4 to a request that is otherwise complete.
    pub(super) fn sign(&self, request: &mut Request, now: SystemTime) -> Result<(), FetchError> {
        let identity = self.credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(self.region.as_ref())
            .name(SERVICE)
            .time(now)
            .settings(SigningSettings::default())
            .build()?;
        let mut headers = Vec::new();
        for (name, value) in request.headers() {
            if must_be_signed(name) {
                headers.push((name.as_str(), str::from_utf8(value.as_bytes())?));
            }
        }
        let signable = SignableRequest::new(
            request.method().as_str(),
            request.uri().to_string(),
            headers.into_iter(),
            SignableBody::Bytes(request.body()),
        )?;
        let (added, _) = sign(signable, &parameters.into())?.into_parts();
        for (name, value) in added.headers() {
            let value = sensitive(value, "an AWS credential")?;
            request
                .headers_mut()
                .insert(HeaderName::try_from(name)?, value);
        }
        Ok(())
    }
}

/// No other header is, since a proxy may change it.
fn must_be_signed(name: &HeaderName) -> bool {
    name == CONTENT_TYPE || name == HOST || name.as_str().starts_with("x-amz")
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    /// The expected signature is botocore's for the same request.
    #[test]
    fn a_request_is_signed_as_botocore_signs_it() {
        let token = Some("dummy/token+==".to_owned());
        let signer = Signer {
            credentials: Credentials::new("DUMMYID", "dummy-secret", token, None, "test"),
            region: Region::new("eu-west-1"),
        };
        let url = "http://localhost:8000/model/arn%3Aaws%2Fm-v1%3A0/converse";
        let mut request = http::Request::post(url)
            .body(r#"{"text":"é"}"#.into())
            .unwrap();
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, "application/json".parse().unwrap());
        headers.insert("x-team", "support".parse().unwrap());
        let now = UNIX_EPOCH + Duration::from_secs(1_798_761_600);
        signer.sign(&mut request, now).unwrap();

        let headers = request.headers();
        assert_eq!(headers["x-amz-date"], "20270101T000000Z");
        assert_eq!(headers["x-amz-security-token"], "dummy/token+==");
        assert_eq!(
            headers["authorization"],
            "AWS4-HMAC-SHA256 Credential=DUMMYID/20270101/eu-west-1/bedrock/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date;x-amz-security-token, \
             Signature=28ff640f82c5c788c1664305abe1bc4db7d9ced9419b9fbc9a725f2d13a29e31"
        );
    }
}
