//! The listener that lets `prof attach` start profiles in this process, even while PHP is blocked.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use prof_profile::Summary;
use prof_profile::attach::{self, Reply, Request};
use prof_profile::dir::{self, Identity};
use prof_recorder::CpuDebt;
use prof_zend::guard;

use crate::modes;
use crate::per_process::{PerProcess, lock};
use crate::session::{Mode, Pace, Plan, Services, Session, Start, Target};
use crate::settings::Settings;
use crate::storage::Destination;
use crate::threads::descriptors::{self, ClosedInChildren};
use crate::threads::{Wakeup, spawn};

const MAX_DURATION: Duration = Duration::from_secs(24 * 3600);
const BETWEEN_REQUESTS: &str =
    "it is between two requests, when PHP's heap is empty. For the end of a request, use --mode alloc";

/// A running request that may be attached to.
pub struct Standby {
    target: Target,
    pub settings: Settings,
    summary: Summary,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// While set, no profile may be offered: the settings have given the request one, or it has ended.
    is_taken: bool,
    /// The last profile that was started from outside, and the same until PHP's thread has taken it over.
    attached: Weak<Session>,
    offer: Option<Arc<Session>>,
    /// The run for which a snapshot of the heap is wanted, and until when.
    snapshot: Option<(String, Instant)>,
}

static REQUESTS: PerProcess<Mutex<Requests>> = PerProcess::new();

#[derive(Default)]
struct Requests {
    has_listener: bool,
    running: Vec<Arc<Standby>>,
    /// Of the latest request, for when none is running.
    settings: Option<Settings>,
    /// What was asked for, and until when.
    window: Option<(Request, Instant)>,
}

/// Makes a request attachable, and starts the listener if need be. If someone is attached already, the request finds
/// an offer at once, unless it `is_taken`.
pub fn stand_by(target: Target, settings: Settings, summary: Summary, is_taken: bool) -> io::Result<Arc<Standby>> {
    // The lock keeps a new listener from answering before it knows this request.
    let mut requests = lock(REQUESTS.get());
    if !requests.has_listener {
        listen()?;
        requests.has_listener = true;
    }
    let standby =
        Arc::new(Standby { target, settings, summary, state: Mutex::new(State { is_taken, ..State::default() }) });
    requests.running.push(Arc::clone(&standby));
    requests.settings = Some(standby.settings.clone());
    if let Some((request, until)) = requests.window.as_ref().filter(|(_, until)| *until > Instant::now()) {
        let _ = standby.offer(request, *until, standby.pace().unhurried());
    }
    Ok(standby)
}

impl Standby {
    /// The profile that was started for this request, for PHP's thread to take over. If `is_taken`, no other
    /// is offered until [`Standby::release`].
    pub fn take_offer(&self, is_taken: bool) -> Option<Arc<Session>> {
        let mut state = lock(&self.state);
        state.is_taken |= is_taken;
        state.offer.take()
    }

    /// The run for which PHP's thread should now take a snapshot of the heap.
    pub fn take_wish_for_snapshot(&self) -> Option<String> {
        lock(&self.state).snapshot.take().filter(|(_, until)| *until > Instant::now()).map(|(run, _)| run)
    }

    fn wish_for_snapshot(&self, request: &Request, until: Instant) -> Result<(), String> {
        let mut state = lock(&self.state);
        self.target.probe.look(|running| match running {
            Some(running) if running.can_interrupt => {
                state.snapshot = Some((request.run.clone(), until));
                running.interrupt();
                Ok(())
            }
            Some(_) => {
                Err("a snapshot needs an interrupt, which is not safe in this release of PHP with its JIT".into())
            }
            None => Err(BETWEEN_REQUESTS.into()),
        })
    }

    pub fn release(&self) {
        lock(&self.state).is_taken = false;
    }

    /// For the end of the request, after `take_offer(true)`.
    pub fn withdraw(self: Arc<Self>) {
        lock(REQUESTS.get()).running.retain(|other| !Arc::ptr_eq(other, &self));
    }

    fn pace(&self) -> Pace {
        Pace::on_demand(self.settings.period, false)
    }

    fn offer(&self, request: &Request, until: Instant, pace: Pace) -> Result<(), String> {
        let mut state = lock(&self.state);
        if state.is_taken || state.attached.upgrade().is_some_and(|earlier| !earlier.profile.is_finished()) {
            return Err("it is being profiled already".to_owned());
        }
        let mode = mode_of(request)?;
        if mode.needs_interrupt() && !self.target.probe.look(|it| it.is_some_and(|it| it.can_interrupt)) {
            let name = mode.id().name();
            return Err(format!(
                "{name} mode needs an interrupt, which is not safe in this release of PHP with its JIT"
            ));
        }
        let run = Some(request.run.clone());
        let settings = Settings { mode: mode.id(), run, min_duration: Duration::ZERO, ..self.settings.clone() };
        let (target, facts) = (self.target.clone(), self.summary.clone());
        let plan = Plan { target, settings, mode, facts, pace, cpu_debt: CpuDebt::NONE, until: Some(until) };
        let session = Session::start(plan)?;
        (state.attached, state.offer) = (Arc::downgrade(&session), Some(session));
        self.target.probe.look(|request| request.map(|request| request.interrupt()));
        Ok(())
    }
}

fn listen() -> io::Result<()> {
    // Starting a thread calls `malloc`, so the listener could not start these later.
    Services::start()?;
    let start = Arc::new((Wakeup::default(), Mutex::new(None)));
    let shared = Arc::clone(&start);
    spawn(c"prof-attach", move || {
        descriptors::take_own_table();
        let mut socket = bind().map_err(|cause| *lock(&shared.1) = Some(cause)).ok();
        shared.0.call();
        while let Some(bound) = socket {
            accept_while_ours(bound);
            socket = bind().ok();
        }
    })?;
    start.0.wait_at_most(Duration::from_secs(1));
    lock(&start.1).take().map_or(Ok(()), Err)
}

fn bind() -> io::Result<(Identity, UnixListener)> {
    let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(attach::socket_name(std::process::id()))?)?;
    let socket = UnixListener::from(OwnedFd::from(dir::set_apart(OwnedFd::from(socket).into())?));
    Ok((Identity::of(&socket)?, socket))
}

/// Returns if the program has closed the socket's descriptor, as it can where we share its table.
fn accept_while_ours((identity, socket): (Identity, UnixListener)) {
    let _registration = ClosedInChildren::of(&socket, identity);
    while Identity::of(&socket).is_ok_and(|found| found == identity) {
        match socket.accept() {
            Ok((peer, _)) => _ = guard::contain("serve prof attach", || serve(&peer)),
            // Out of descriptors, most likely.
            Err(_) => std::thread::sleep(Duration::from_secs(1)),
        }
    }
    std::mem::forget(socket);
}

fn serve(peer: &UnixStream) -> io::Result<()> {
    let _registration = ClosedInChildren::new(peer);
    let is_allowed = [0, dir::current_user()].contains(&user_of(peer)?);
    // Strangers cannot hold the listener up for long.
    peer.set_read_timeout(Some(Duration::from_millis(if is_allowed { 2000 } else { 20 })))?;
    let outcome = if is_allowed {
        begin(attach::receive(peer)?)
    } else {
        let _ = io::Read::read(&mut &*peer, &mut [0; 1024]);
        Err("only its own user or root may attach".to_owned())
    };
    let reply = match outcome {
        Ok(settings) => Reply {
            dir: Destination::new(&settings, 0).dir().into_os_string().into_encoded_bytes(),
            ..Reply::default()
        },
        Err(refusal) => Reply { refusal, ..Reply::default() },
    };
    attach::send(&reply, peer)
}

/// Its process id is 0 if it is outside our container, which rustix's wrapper of this call refuses.
fn user_of(peer: &UnixStream) -> io::Result<u32> {
    let (mut who, mut len) = (libc::ucred { pid: 0, uid: u32::MAX, gid: 0 }, size_of::<libc::ucred>() as _);
    // SAFETY: it writes at most `len` bytes to `who`.
    match unsafe {
        libc::getsockopt(peer.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut who).cast(), &mut len)
    } {
        0 => Ok(who.uid),
        _ => Err(io::Error::last_os_error()),
    }
}

fn mode_of(request: &Request) -> Result<&'static dyn Mode, String> {
    let mode = request.mode.try_into().ok().and_then(modes::of).ok_or("it does not know that mode")?;
    mode.refusal(Start::Outside)
        .map_or(Ok(mode), |why| Err(format!("{} mode cannot start from outside, as {why}", mode.id().name())))
}

fn begin(request: Request) -> Result<Settings, String> {
    let duration = Duration::from_nanos(request.duration_ns);
    let is_snapshot = request.mode == prof_profile::Mode::Heap as i32;
    if !is_snapshot {
        mode_of(&request)?;
    }
    if duration > MAX_DURATION {
        return Err("it can be profiled for at most a day".to_owned());
    }
    let until = Instant::now() + duration;
    let mut requests = lock(REQUESTS.get());
    if is_snapshot {
        // Each thread has a heap of its own, and the request that has run longest is the likeliest to leak.
        let oldest = requests.running.first().ok_or(BETWEEN_REQUESTS)?;
        return oldest.wish_for_snapshot(&request, until).map(|()| oldest.settings.clone());
    }
    let offers = Vec::from_iter(requests.running.iter().map(|standby| standby.offer(&request, until, standby.pace())));
    if offers.iter().all(Result::is_err) {
        offers.into_iter().next().transpose()?;
    }
    requests.window = Some((request, until));
    requests.settings.clone().ok_or_else(|| "it has not run any request yet".to_owned())
}
