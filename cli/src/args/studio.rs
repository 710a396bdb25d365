//! The arguments of `studio`.

use clap::Args;

/// Serve a web view of the store, and print its address
#[derive(Args)]
#[command(after_help = "\
Examples:
  tierline studio --store postgres://localhost/agents --port 0
  tierline studio --decide --actor supervisor")]
pub(crate) struct Studio {
    /// The address to listen on. Beyond loopback, whoever can reach it can read every turn
    #[arg(long, default_value = "127.0.0.1")]
    pub(crate) host: String,
    /// The port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8437)]
    pub(crate) port: u16,
    /// Also approve, edit, deny and supply in the page. It needs the file, and loopback
    #[arg(long)]
    pub(crate) decide: bool,
    /// Who decides [default: $USER]
    #[arg(long, value_name = "NAME", requires = "decide")]
    pub(crate) actor: Option<String>,
}
