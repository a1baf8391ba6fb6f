//! `prof.per_job`: one profile for each job of a queue's worker.
//!
//! Only the few files that the rules for workers and jobs are about are compiled with a call before each statement. A
//! job begins at the first statement of a worker's function, and has ended at the first one that runs without its frame.

use prof_recorder::context::{Effect, Role, Source};
use prof_vm::Frame;
use prof_zend::{Live, statements};

use crate::session::{Services, Start};
use crate::settings::Settings;
use crate::{log, request};

prof_zend::per_thread! {
    /// The addresses of the frame and the function that are running a job.
    fn with_job: Option<(usize, usize)> = None
}

struct Hooks;

impl statements::Hooks for Hooks {
    fn is_wanted(path: &[u8]) -> bool {
        Services::start().is_ok_and(|services| services.symbols.rules.is_about_jobs(path))
    }

    fn statement(frame: Frame<Live>) {
        let plan = frame.function().filter(|it| it.is_at_first_statement(frame.opline()));
        let plan = plan.and_then(|function| Services::start().ok()?.symbols.of(function).ok()??.plan.clone());
        let begins_job = plan.as_ref().is_some_and(|plan| plan.has(|role| *role == Role::Worker));
        let place = |frame: Frame<Live>| (frame.address(), frame.function_address());
        if let Some(job) = with_job(|job| *job).flatten()
            && frame.stack().skip(begins_job.into()).all(|(frame, _)| place(frame) != job)
        {
            with_job(Option::take);
            request::stop_own();
            log::flush();
        }
        if begins_job && with_job(|job| job.is_none()) == Some(true) {
            with_job(|job| *job = Some(place(frame)));
            if let Err(fault) = Settings::read(&[]).and_then(|settings| request::start(settings, Start::Script)) {
                log::line(format!("{fault}. The job is not profiled"));
            }
        }
        if let Some(Effect::Tag(_, name)) =
            plan.filter(|it| it.has(Role::is_job)).and_then(|it| it.read(Source::Frame(frame))?.effect())
        {
            name_profile(&name);
        }
    }
}

/// A job that runs another at once keeps its own name.
fn name_profile(job: &[u8]) -> Option<()> {
    let session = with_job(|job| *job)?.and_then(|_| request::own_session())?;
    let endpoint = &mut session.profile.state()?.recorder.summary.endpoint;
    endpoint.is_empty().then(|| *endpoint = String::from_utf8_lossy(job).into_owned())
}

/// Only for the start of the command line's request.
pub fn hook(extension: &std::ffi::CStr) {
    statements::hook::<Hooks>(extension);
}
