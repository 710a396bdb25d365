//! The arguments of `serve`.

use std::net::IpAddr;

use clap::Args;

/// The port that the documentation's examples use.
const USUAL_PORT: u16 = 8787;

/// Answer OpenAI's and Anthropic's SDKs with the file's chain, and run its agent's turns, over HTTP
///
/// It prints its address as the first line. SIGHUP reads the file again. SIGTERM or Ctrl-C lets
/// requests finish, and then exits.
#[derive(Args)]
#[command(after_help = "\
Examples:
  tierline serve
  tierline serve --host 0.0.0.0 --port 8080   (this needs a [[client]] in the file)")]
pub(crate) struct Serve {
    /// The IP address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = host)]
    pub(crate) host: IpAddr,
    /// The port, or 0 for any that is free
    #[arg(long, default_value_t = USUAL_PORT)]
    pub(crate) port: u16,
}

#[derive(Args)]
pub(crate) struct Demo {
    /// Serve a simulated chain instead, for an SDK to be pointed at
    #[arg(long)]
    pub(crate) serve: bool,
    /// The port for that, or 0 for any that is free
    #[arg(long, default_value_t = USUAL_PORT, requires = "serve")]
    pub(crate) port: u16,
}

fn host(text: &str) -> Result<IpAddr, &'static str> {
    let address = match text {
        "localhost" => "127.0.0.1",
        _ => text.trim_matches(['[', ']']),
    };
    address
        .parse()
        .map_err(|_| "expected an IP address, such as 127.0.0.1, 0.0.0.0 or ::")
}
