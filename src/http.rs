//! The one way in which dyno speaks HTTP.

use std::net::IpAddr;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

pub fn is_loopback_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

pub fn is_loopback(url: &str) -> bool {
    url.parse()
        .is_ok_and(|uri: Uri| uri.host().is_some_and(is_loopback_host))
}

/// Trusts the system's certificates, and leaves every status to the caller.
pub fn config(url: &str) -> ConfigBuilder<AgentScope> {
    let config = ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
        .http_status_as_error(false)
        .user_agent(concat!("dyno/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(20)));

    if is_loopback(url) {
        config.proxy(None)
    } else {
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        assert!(
            [
                "http://localhost:80/v1",
                "http://127.0.0.2/v1",
                "https://[::1]:8/v1"
            ]
            .into_iter()
            .all(is_loopback)
        );
        assert!(
            ![
                "http://localhost.example.com/v1",
                "http://127.0.0.1.example.com",
                "http://localhost@example.com/"
            ]
            .into_iter()
            .any(is_loopback)
        );
    }
}
