//! Which proxy leads to the API server, by the rules of Go's HTTP client.

use std::net::IpAddr;

use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

/// Opens a stream to the API server, on which TLS has yet to start.
pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// It does not quote the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("the proxy in {0} is not an http, https or socks5 URL")]
pub struct ProxyError(&'static str);

pub struct Proxy(Intercept);

impl Proxy {
    /// The kubeconfig's own proxy always holds. That of the environment is not for loopback or NO_PROXY.
    pub fn choose(
        server: &Uri,
        stated: Option<String>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, ProxyError> {
        let setting = |name: &str| {
            let spellings = [variable(name), variable(&name.to_lowercase())];
            spellings
                .into_iter()
                .flatten()
                .find(|value| !value.is_empty())
        };
        if let Some(url) = stated.filter(|url| !url.is_empty()) {
            return Self::parse(&url, server, "the kubeconfig").map(Some);
        }
        let is_plain = server.scheme_str() == Some("http");
        let name = if is_plain {
            "HTTP_PROXY"
        } else {
            "HTTPS_PROXY"
        };
        let exempt = setting("NO_PROXY").unwrap_or_default();
        match setting(name) {
            Some(url) if !is_loopback(server) && !is_listed(server, &exempt) => {
                Self::parse(&url, server, name).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn parse(url: &str, server: &Uri, source: &'static str) -> Result<Self, ProxyError> {
        let found = Matcher::builder().all(url).build_lossy().intercept(server);
        let is_known = |found: &Intercept| {
            matches!(
                found.uri().scheme_str(),
                Some("http" | "https" | "socks5" | "socks5h")
            )
        };
        found.filter(is_known).map(Self).ok_or(ProxyError(source))
    }

    pub fn dialer(&self, connector: HttpsConnector<HttpConnector>, tcp: HttpConnector) -> Dialer {
        let address = self.0.uri().clone();
        if matches!(address.scheme_str(), Some("http" | "https")) {
            let mut tunnel = Tunnel::new(address, connector);
            if let Some(credentials) = self.0.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            return Dialer::new(tunnel.map_err(BoxError::from));
        }
        let mut socks = SocksV5::new(address, tcp);
        if let Some((user, password)) = self.0.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        Dialer::new(
            socks
                .map_response(MaybeHttpsStream::Http)
                .map_err(BoxError::from),
        )
    }
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// hyper's matcher knows addresses, ranges and domains, but neither ports nor `*.`.
fn is_listed(server: &Uri, no_proxy: &str) -> bool {
    let usual_port = if server.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    no_proxy.split(',').map(str::trim).any(|entry| {
        let host = entry
            .strip_suffix(&port)
            .unwrap_or(entry)
            .trim_matches(['[', ']']);
        let host = host.strip_prefix("*.").unwrap_or(host);
        let matcher = Matcher::builder()
            .all("http://proxy")
            .no(host)
            .build_lossy();
        entry == "*" || (!host.is_empty() && matcher.intercept(server).is_none())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(server: &str, stated: Option<&str>, proxy: &str, no_proxy: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some(proxy.to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        let chosen = Proxy::choose(&server.parse().unwrap(), stated.map(Into::into), variable);
        chosen.unwrap().map(|proxy| proxy.0.uri().to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("https://api.corp.example", "", false),
            ("https://api.corp.example", "a b,,10.0.0.0/99,", false),
            ("https://api.corp.example", "other, corp.example,", true),
            ("https://api.corp.example", "orp.example", false),
            ("https://api.corp.example", ".corp.example", true),
            ("https://api.corp.example", "*.corp.example", true),
            ("https://api.corp.example", "API.corp.example:443", true),
            (
                "https://api.corp.example:6443",
                "api.corp.example:443",
                false,
            ),
            ("https://192.0.2.7:6443", "192.0.2.0/24", true),
            ("https://192.0.2.7:6443", "192.0.2.7:6443", true),
            ("https://192.0.2.7:6443", "other,*", true),
            ("https://[2001:db8::1]:6443", "2001:db8::/32", true),
            ("https://127.0.0.2:6443", "", true),
            ("https://[::1]:6443", "", true),
            ("https://localhost", "", true),
            ("http://api.corp.example", "", true),
        ] {
            let expected = (!is_direct).then_some("http://proxy:3128/");
            let found = choice(server, None, "proxy:3128", no_proxy);
            assert_eq!(found.as_deref(), expected, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_has_no_exceptions() {
        let found = choice(
            "https://localhost",
            Some("socks5://tunnel:1080"),
            "proxy",
            "*",
        );
        assert_eq!(found.as_deref(), Some("socks5://tunnel:1080/"));
    }
}
