//! Who we are to the API server. It is settled once for a process, so a plugin is asked once.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderValue;
use kube::Config;
use kube::client::ConfigExt;
use kube::client::middleware::{AuthLayer, ExtraHeadersLayer};
use kube::config::AuthInfo;
use serde_json::Value;

/// A pod's token is replaced well before it expires.
const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(50);

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error(transparent)]
    Kube(#[from] Box<kube::Error>),
    #[error("cannot read the token in {0}: {1}")]
    TokenFile(PathBuf, io::Error),
    /// A refresh token often works only once, and only kubectl saves its successor.
    #[error(
        "the kubeconfig's OIDC token has expired; run any kubectl command to renew it, or log in with an exec plugin"
    )]
    OidcExpired,
}

pub struct Credentials {
    pub tls: rustls::ClientConfig,
    pub authorization: Option<AuthLayer>,
    pub token_file: Option<TokenFile>,
    /// Whom the kubeconfig impersonates. It must not add to the rights of a config's account.
    pub impersonation: ExtraHeadersLayer,
}

impl Credentials {
    pub fn of(mut config: Config) -> Result<Self, CredentialsError> {
        let user = &mut config.auth_info;
        if has_expired_oidc_token(user) {
            return Err(CredentialsError::OidcExpired);
        }
        let path = user.token_file.take().filter(|path| !path.is_empty());
        let token_file = match path {
            Some(path) if user.token.is_none() && user.auth_provider.is_none() => {
                user.exec = None;
                Some(TokenFile::open(path.into())?)
            }
            _ => None,
        };
        let authorization = config.auth_layer().map_err(Box::new)?;
        // kube would run the plugin again, to see whether it gives a certificate.
        if authorization.is_some() {
            config.auth_info.exec = None;
            config.auth_info.auth_provider = None;
        }
        Ok(Self {
            tls: config.rustls_client_config().map_err(Box::new)?,
            impersonation: config.extra_headers_layer().map_err(Box::new)?,
            authorization,
            token_file,
        })
    }
}

fn has_expired_oidc_token(user: &AuthInfo) -> bool {
    let Some(provider) = user
        .auth_provider
        .as_ref()
        .filter(|provider| provider.name == "oidc")
    else {
        return false;
    };
    let Some(token) = provider.config.get("id-token") else {
        return true;
    };
    expiry_of(token).is_some_and(|expiry| expiry <= jiff::Timestamp::now().as_second() as f64)
}

fn expiry_of(token: &str) -> Option<f64> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()
}

/// kube's own reader takes a final newline for a part of the token.
pub struct TokenFile {
    path: PathBuf,
    latest: Mutex<(HeaderValue, Instant)>,
}

impl TokenFile {
    fn open(path: PathBuf) -> Result<Self, CredentialsError> {
        match read_token(&path) {
            Ok(header) => Ok(Self {
                path,
                latest: Mutex::new((header, Instant::now())),
            }),
            Err(error) => Err(CredentialsError::TokenFile(path, error)),
        }
    }

    /// The last token that could be read.
    pub fn header(&self) -> HeaderValue {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let (header, read_at) = &mut *latest;
        if read_at.elapsed() > TOKEN_FILE_PERIOD {
            *read_at = Instant::now();
            if let Ok(next) = read_token(&self.path) {
                *header = next;
            }
        }
        header.clone()
    }
}

fn read_token(path: &std::path::Path) -> io::Result<HeaderValue> {
    let text = fs::read_to_string(path)?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() {
        return Err(io::Error::other("the file is empty"));
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).map_err(io::Error::other)?;
    header.set_sensitive(true);
    Ok(header)
}
