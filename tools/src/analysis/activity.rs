//! How the time divides into computing, waiting, compiling, collecting and being short of CPU.
//!
//! PHP code and most built-in functions cannot block. Time that such a stack spent off the processor was therefore
//! taken from it by the scheduler, and is no wait of the program's.

use prof_profile::{Kind, Metric};

use super::Analysis;
use super::words::NameList;
use crate::view::{View, add};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    CannotBlock,
    MayBlock,
    Compiling,
    Collecting,
}

/// Built-in functions that only compute. Any other is taken to be able to block.
const COMPUTING: &str = "array_* str* preg_* mb_* substr* json_* ctype_* iconv* grapheme_* bc* gmp_* sodium_* \
    *sort in_array count range min max abs round floor ceil sqrt pow exp log sin cos intdiv fmod *rand rand* \
    md5 sha1 crc32 hash hash_hmac hash_pbkdf2 hash_update hash_final password_* crypt openssl_*crypt openssl_pbkdf2 \
    implode explode join *trim sprintf vsprintf number_format levenshtein similar_text soundex metaphone ucfirst \
    ucwords lcfirst wordwrap nl2br addslashes html* *urlencode *urldecode base64_* bin2hex hex2bin pack unpack ord chr \
    serialize unserialize token_get_all PhpToken::* gzcompress gzuncompress gzdeflate gzinflate gzencode gzdecode \
    date gmdate mktime microtime hrtime time DateTime* Reflection* SplObjectStorage::* SplFixedArray::* Spl*Heap::* \
    ArrayObject::* ArrayIterator::* DOMXPath::* iterator_* debug_backtrace call_user_func* func_get_args extract compact";
/// Functions that are there to wait, however short each wait is, and whatever the names above say.
const BLOCKING: &str = "sleep usleep time_nanosleep time_sleep_until flock sem_acquire msg_receive stream_* socket_* \
    curl_* pcntl_*wait* session_start mail mb_send_mail";

/// For each node, what PHP was doing while that stack ran.
pub fn activities(view: &View) -> Vec<Activity> {
    let [computing, blocking] = [COMPUTING, BLOCKING].map(NameList::new);
    let mut of_function =
        Vec::from_iter(view.function_ids().map(|id| match (view.stacks[id].kind, &*view.stacks[id].name) {
            (Kind::Engine, b"[compile]") => Activity::Compiling,
            (Kind::Engine, b"[gc]") => Activity::Collecting,
            (Kind::Builtin, _) if computing.has(view, id) && !blocking.has(view, id) => Activity::CannotBlock,
            (Kind::Builtin | Kind::Engine, _) => Activity::MayBlock,
            (kind, _) if kind.is_external() => Activity::MayBlock,
            // A filter or the plain module may have folded a wait into its caller.
            _ if view.hides_builtins() => Activity::MayBlock,
            _ => Activity::CannotBlock,
        }));
    find_more_computing(view, &blocking, &mut of_function);
    let of_node = |node| match view.is_being_compiled(node) {
        true => Activity::Compiling,
        false => of_function[view.function_at(node).index()],
    };
    view.node_ids().map(of_node).collect()
}

/// On a crowded machine, a built-in function that was off the processor no more than PHP code was has not waited.
fn find_more_computing(view: &View, blocking: &NameList, activities: &mut [Activity]) {
    /// How much the shares of two functions that only compute may differ.
    const MARGIN: f64 = 0.15;
    let (Some(wall), Some(cpu)) = (view.values(Metric::Wall), view.values(Metric::Cpu)) else { return };
    let (mut times, mut of_code) = (vec![[0; 2]; activities.len()], [0; 2]);
    for (node, (&wall, &cpu)) in view.node_ids().zip(wall.iter().zip(cpu)) {
        let function = view.function_at(node).index();
        let is_code = activities[function] == Activity::CannotBlock && !view.is_being_compiled(node);
        let [wall_sum, cpu_sum] = if is_code { &mut of_code } else { &mut times[function] };
        add(wall_sum, wall);
        add(cpu_sum, cpu);
    }
    let off_share = |[wall, cpu]: [u64; 2]| wall.saturating_sub(cpu) as f64 / wall.max(1) as f64;
    if off_share(of_code) < MARGIN || of_code[0] < view.time_per_sample_ns().saturating_mul(20) {
        return;
    }
    let most = (off_share(of_code) + MARGIN).min(1.0 - MARGIN);
    for ((activity, times), function) in activities.iter_mut().zip(times).zip(view.function_ids()) {
        if view.stacks[function].kind == Kind::Builtin
            && !blocking.has(view, function)
            && times[1] > 0
            && off_share(times) <= most
        {
            *activity = Activity::CannotBlock;
        }
    }
}

/// In nanoseconds, summed over the runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSplit {
    pub computing: u64,
    pub waiting: u64,
    pub compiling: u64,
    pub collecting: u64,
    pub starved: u64,
}

impl TimeSplit {
    /// The parts add up to the wall time of the stacks.
    pub fn of(view: &View, activities: &[Activity]) -> Self {
        let wall = view.values(Metric::Wall).unwrap_or_default();
        let cpu = view.values(Metric::Cpu).unwrap_or(wall);
        let mut sums = [[0; 2]; 4];
        for ((&activity, &wall), &cpu) in activities.iter().zip(wall).zip(cpu) {
            add(&mut sums[activity as usize][0], wall);
            add(&mut sums[activity as usize][1], cpu);
        }
        let [[busy, busy_cpu], [blocking, blocking_cpu], [compiling, _], [collecting, _]] = sums;
        let (starved, waiting) = (busy.saturating_sub(busy_cpu), blocking.saturating_sub(blocking_cpu));
        let computing = (busy - starved).saturating_add(blocking - waiting);
        Self { computing, waiting, compiling, collecting, starved }
    }

    pub fn parts(self) -> [(&'static str, u64); 5] {
        let Self { computing, waiting, compiling, collecting, starved } = self;
        [
            ("computing", computing),
            ("waiting", waiting),
            ("compiling", compiling),
            ("collecting", collecting),
            ("short of CPU", starved),
        ]
    }
}

impl Analysis<'_> {
    pub fn time_split(&self) -> TimeSplit {
        TimeSplit::of(self.view, &self.activities)
    }
}
