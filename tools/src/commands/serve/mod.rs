mod advice;
mod hosts;
mod listing;
mod query;
mod site;
mod visitors;

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::output;
use crate::select::Scope;
use crate::traffic::Catalog;
use crate::view::Shape;
use crate::web::ReportOptions;
use hosts::Hosts;
use site::Site;

const DEFAULT_PORT: u16 = 7763;
/// Each may hold a whole merged profile in memory.
const MAX_PAGES_AT_ONCE: usize = 4;

/// Show the traffic in a browser as it arrives: endpoints, comparisons, and each profile's report
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The same as --dir
    #[arg(value_name = "DIR", conflicts_with = "dir")]
    directory: Option<PathBuf>,
    /// The port to listen on; 0 for any [default: 7763, or any if that is taken]
    #[arg(short, long)]
    port: Option<u16>,
    /// The address to listen on. Off loopback, whoever can connect can read the profiles
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    bind: IpAddr,
    /// Also answer requests for this host name, such as a proxy's. May be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Answer every user of this machine, such as a proxy's, and not only you and root
    #[arg(long)]
    any_user: bool,
    #[command(flatten)]
    options: ReportOptions,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    shape: Shape,
}

const EXAMPLES: &str = "\
Examples:
  prof serve                                          Every default directory, at http://127.0.0.1:7763/
  prof serve profiles --source --path-map /app=.      A container's profiles, with source from this checkout
  ssh -tL 7763:127.0.0.1:7763 web1 prof serve         A server's profiles in your own browser";

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.scope.dirs.dir = args.directory.or(args.scope.dirs.dir);
    let dirs = args.scope.dirs.clone();
    let catalog = Catalog::watching(args.scope)?;
    let listener = listen(args.bind, args.port)?;
    let address = listener.local_addr()?;
    // Only Linux tells whose a connection is.
    let is_private = args.bind.is_loopback() && !args.any_user && cfg!(target_os = "linux");
    if !is_private {
        warning!("anyone who can reach {address} can read the profiles");
    }
    let hosts = Hosts { any_address: !args.bind.is_loopback(), names: args.allow_host };
    let site = Site { catalog: catalog.into(), dirs, hosts, shape: args.shape, options: args.options };
    let ip = if args.bind.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { args.bind };
    output::print(&format!("Serving profiles at http://{}/ (Ctrl-C stops it)\n", SocketAddr::new(ip, address.port())))?;

    // The first page then has less to wait for.
    let site = Arc::new(site);
    let early = Arc::clone(&site);
    std::thread::spawn(move || early.catalog.lock().map(|mut catalog| catalog.refresh()).is_ok());

    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(MAX_PAGES_AT_ONCE).build()?;
    runtime.block_on(answer_forever(listener, site, is_private))
}

fn listen(ip: IpAddr, port: Option<u16>) -> Result<TcpListener> {
    let address = SocketAddr::new(ip, port.unwrap_or(DEFAULT_PORT));
    let listener = match TcpListener::bind(address) {
        Err(cause) if port.is_none() && cause.kind() == ErrorKind::AddrInUse => TcpListener::bind((ip, 0)),
        other => other,
    };
    listener.with_context(|| format!("cannot listen on {address} (pass another --port or --bind)"))
}

async fn answer_forever(listener: TcpListener, site: Arc<Site>, is_private: bool) -> Result<ExitCode> {
    let server = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            // Out of descriptors, most likely, until some connections have closed.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        // The kernel's table of connections may be long, so it is read where waiting holds up no other visitor.
        let is_welcome = Arc::new(LazyLock::new(move || !is_private || visitors::is_ours(client, server)));
        let site = Arc::clone(&site);
        let service = service_fn(move |request: hyper::Request<_>| {
            let (site, is_welcome, (head, _)) = (Arc::clone(&site), Arc::clone(&is_welcome), request.into_parts());
            tokio::task::spawn_blocking(move || site.answer(&head, **is_welcome))
        });
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}
